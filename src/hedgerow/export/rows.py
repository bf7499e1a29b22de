"""The rows that an export is verified on, as a program or a database would hold them.

A cell is None, a float, a datetime in UTC, a time, a timedelta, or a category's text as it came.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.cells import is_text
from hedgerow.codebook.distinct import distinct_of
from hedgerow.codebook.frame import Frame
from hedgerow.io.cells import as_text
from hedgerow.schema import Column
from hedgerow.tasks.fitted import Fitted


class RawColumn(NamedTuple):
    """A column as its distinct cells and, for each row, the position of its own among them."""

    distinct: list[Any]
    positions: Ints
    missing_word: str = ""
    """One of the words, such as NA, that stood for a missing number or date."""

    def cells(self, convert: Callable[[Any], Any] | None = None) -> list[Any]:
        """Each row's cell. ``convert`` is called once for each distinct one."""
        converted = map(convert, self.distinct) if convert else self.distinct
        return np.fromiter(converted, object)[self.positions].tolist()


@dataclass(frozen=True)
class Rows:
    """A column for each of a model's inputs. Iterating gives a tuple of cells for each row."""

    columns: list[RawColumn]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        return tuple(column.distinct[column.positions[row]] for column in self.columns)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self.zipped([column.cells() for column in self.columns])

    def zipped(self, columns: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        """Rows from converted columns, of which a model may have none."""
        return zip(*columns, strict=True) if columns else iter([()] * self.n_rows)


def rows_of(fitted: Fitted, frame: Frame, values: Floats, columns: list[Column]) -> Rows:
    """These columns of a table whose codes are ``values``."""
    return Rows([_raw(fitted, frame, values, column) for column in columns], frame.n_rows)


def _raw(fitted: Fitted, frame: Frame, values: Floats, column: Column) -> RawColumn:
    schema = fitted.schema
    if (feature := schema.feature_index[column.name]) not in fitted.model.used:
        return RawColumn([None], np.zeros(frame.n_rows, np.int64))
    by_name = frame.named and schema.named
    position = frame.find([column.name])[0] if by_name else schema.columns.index(column)
    if column.categories:
        as_read = replace(frame, stored_numbers=True) if schema.stored_numbers else frame
        distinct = distinct_of(as_read.column(position))
        texts = [None if value is None else as_text(value) for value in distinct.as_list()]
        return RawColumn([*texts, None], distinct.positions)
    codes, word = values[feature], ""
    stored = replace(frame, stored_numbers=True).column(position).data
    if isinstance(stored, np.ndarray) or pa.types.is_floating(stored.type):
        if column.kind == "number":  # the model reads a float32 by its digits; a database widens it
            codes = np.where(np.isnan(codes), np.nan, np.asarray(stored, float))
    elif is_text(stored.type):
        words = stored.filter(np.isnan(codes)).unique().drop_null().to_pylist()
        word = next(filter(str.strip, words), "")
    numbered = pa.array(codes).dictionary_encode()
    cells = list(map(column.value, numbered.dictionary.to_numpy().tolist()))
    return RawColumn(cells, numbered.indices.to_numpy(), word)
