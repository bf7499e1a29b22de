"""The rows that an export is verified on, as a program or a database would hold them.

A cell is None, a float, a datetime in UTC, a time, a timedelta, or a category's text as it came.
Targets that take typed cells ask for ``Rows.typed``, which keeps decimals, and the type of any
category that is a number, a Boolean or a date.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.frames.cells import ArrowColumn, is_text
from hedgerow.codebook.frames.distinct import distinct_of
from hedgerow.codebook.frames.frame import Frame
from hedgerow.core.fitted import Fitted
from hedgerow.io.cells import as_column, as_text
from hedgerow.schema import Column


class RawColumn(NamedTuple):
    """A column as its distinct cells and, for each row, the position of its cell among them."""

    distinct: list[Any]
    positions: Ints
    missing_word: str = ""
    """One of the words, such as NA, that stood for a missing number or date."""
    stored: pa.Array | None = None
    """Each row's cell in the table's own type, where ``distinct`` has lost that."""

    @property
    def holds_decimals(self) -> bool:
        return self.stored is not None and pa.types.is_decimal(self.stored.type)

    def typed(self) -> "RawColumn":
        """Give this column with its cells in the type that the user's table stores."""
        if self.stored is None:
            return self
        numbered = self.stored.dictionary_encode(null_encoding="encode")
        cells = [cell if cell == cell else None for cell in numbered.dictionary.to_pylist()]
        return self._replace(distinct=cells, positions=numbered.indices.to_numpy())

    def cells(self, convert: Callable[[Any], Any] | None = None) -> list[Any]:
        """List each row's cell, passed through ``convert``, which sees each distinct cell once."""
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

    def typed(self) -> "Rows":
        """Give these rows with their cells in the types that the user's table stores."""
        return Rows([column.typed() for column in self.columns], self.n_rows)

    def zipped(self, columns: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        """Zip columns of cells into rows, which are empty tuples if there are no columns."""
        return zip(*columns, strict=True) if columns else iter([()] * self.n_rows)


def rows_of(fitted: Fitted, frame: Frame, values: Floats, columns: list[Column]) -> Rows:
    """Take the raw cells of ``columns`` from a table, whose encoded form is ``values``."""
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
        typed = _decimals(frame, position)
        if typed is None and _is_typed_category(distinct.values.type):
            is_missing = np.array([*(text is None for text in texts), True])[distinct.positions]
            typed = distinct.values.take(pa.array(distinct.positions, mask=is_missing))
        return RawColumn([*texts, None], distinct.positions, stored=typed)
    codes = values[feature]
    word = ""
    stored = replace(frame, stored_numbers=True).column(position).data
    if isinstance(stored, np.ndarray) or pa.types.is_floating(stored.type):
        if column.kind == "number":  # the model reads a float32 by its digits; a database widens it
            codes = np.where(np.isnan(codes), np.nan, np.asarray(stored, float))
    elif is_text(stored.type):
        words = stored.filter(np.isnan(codes)).unique().drop_null().to_pylist()
        word = next(filter(str.strip, words), "")
    numbered = pa.array(codes).dictionary_encode()
    cells = list(map(column.value, numbered.dictionary.to_numpy().tolist()))
    decimals = _decimals(frame, position) if column.kind == "number" else None
    return RawColumn(cells, numbered.indices.to_numpy(), word, decimals)


def _is_typed_category(kind: pa.DataType) -> bool:
    types = pa.types
    is_number = types.is_integer(kind) or types.is_float64(kind) or types.is_decimal128(kind)
    is_date = types.is_date(kind) or (types.is_timestamp(kind) and kind.tz is None)
    return is_number or is_date or types.is_boolean(kind)


def _decimals(frame: Frame, position: int) -> pa.Array | None:
    """Fetch a column as the table holds it, if that is as decimals. The codebook reads doubles."""
    read = frame.column(position).data
    if isinstance(read, np.ndarray) or not pa.types.is_floating(read.type):
        return None
    cells = frame.fetch(position)
    if isinstance(cells, ArrowColumn):
        cells = cells.cells
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = as_column(list(cells))
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    return cells if pa.types.is_decimal128(cells.type) else None
