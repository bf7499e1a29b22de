"""Reading new rows by a model's schema."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.codebook.frames.cells import column_pool, form_of
from hedgerow.codebook.frames.frame import Frame, as_frame, single_row
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.new_values import Tally, read_categories, read_ordered
from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.errors import DataError, quietly, raise_together
from hedgerow.schema import UNSEEN, Column, Schema


def _is_plain_number(column: Column) -> bool:
    return column.kind == "number" and column.unit != "%"


class Encoder:
    """The converter of new tables to the codes that a model uses. Threads may share one."""

    def __init__(
        self, schema: Schema, used: Sequence[int] | None = None, owner: str = "The model"
    ) -> None:
        self.schema = schema
        self._owner = owner
        self._used = list(range(len(schema.features)) if used is None else used)
        self._columns = [schema.features[feature] for feature in self._used]
        self._unused = sorted(set(range(len(schema.features))) - set(self._used))
        self._lookups = {
            column.name: Lookup(column.categories, column.kind == "exact", schema.stored_numbers)
            for column in self._columns
            if column.categories
        }
        positions = {column.name: position for position, column in enumerate(schema.columns)}
        self._positions = [positions[column.name] for column in self._columns]
        # The fast path for one row looks categories up. A date, a time or a percentage has none
        # to find, so it always takes the general path.
        known = [
            None if _is_plain_number(column) else Lookup(column.categories).codes
            for column in self._columns
        ]
        names = [column.name for column in self._columns]
        self._plan = list(zip(self._used, names, self._positions, known, strict=True))
        self._all_numbers = all(map(_is_plain_number, schema.columns))

    def encode(
        self, table: Any, hints: Hints, n_jobs: int | None = None, tally: Tally | None = None
    ) -> NDArray[np.float64]:
        """Encode a table as an array of features by rows. Unused features hold arbitrary values.

        For a table in chunks, pass one ``tally`` with each and announce it at the end.
        """
        may_be_fast = tally is None and not hints.given_markers
        if may_be_fast and (row := self._encode_clean_row(table)) is not None:
            return row
        own = tally or Tally()
        frame = self._as_stored(as_frame(table, one_row=True))
        if own.n_rows:
            frame = replace(frame, numbers=range(own.n_rows + 1, own.n_rows + 1 + frame.n_rows))
        positions = self._column_positions(frame)
        with column_pool(n_jobs, frame.n_rows, len(positions)) as pool:
            values = self._as_matrix(frame, positions, hints, pool)
            if values is None:
                values = np.empty((len(self.schema.features), frame.n_rows))
                values[self._unused] = 0
                self._read_columns(frame, positions, hints, own, values, pool)
        own.n_rows += frame.n_rows
        if tally is None:
            own.announce()
        return values

    def frame_of(self, table: Any, one_row: bool = False) -> Frame:
        """Wrap a table as the ``Frame`` that ``encode`` would read."""
        return as_frame(table, one_row=one_row)

    def each_row(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Transpose the result of ``encode``, so that it has one item for each row of the table."""
        return values.T.copy()

    def parses_text(self, table: Any) -> bool:
        """Whether the table holds a numeric or temporal feature as text, which must be parsed."""
        frame = as_frame(table)
        return any(
            not column.categories and form_of(frame.column(position)) in ("text", "declared")
            for column, position in zip(self._columns, self._column_positions(frame), strict=True)
        )

    def unseen_values(
        self, frame: Frame, values: NDArray[np.float64], rows: Sequence[int]
    ) -> list[dict[str, Any]]:
        """For each of ``rows``, its unseen categories by column. ``values`` has their codes."""
        found: list[dict[str, Any]] = [{} for _ in rows]
        for feature, column, position in zip(
            self._used, self._columns, self._column_positions(frame), strict=True
        ):
            if column.categories and (unseen := np.flatnonzero(values[feature] == UNSEEN)).size:
                cells = self._as_stored(frame).column(position)
                for index in unseen.tolist():
                    found[index][column.name] = cells.value(rows[index])
        return found

    def _as_stored(self, frame: Frame) -> Frame:
        return replace(frame, stored_numbers=True) if self.schema.stored_numbers else frame

    def _encode_clean_row(self, table: Any) -> NDArray[np.float64] | None:
        """Encode a single row of plain numbers and known categories fast, or else return None."""
        cells = single_row(table, self.schema.stored_numbers)
        codes = [0.0] * len(self.schema.features)
        by_name = type(cells) is dict
        # Only reading a cell shows that a dict holds one row, and not columns.
        if cells is None or not self._plan or (by_name and not self.schema.named):
            return None
        if not by_name and len(cells) != len(self.schema.columns):
            return None
        try:
            is_plain = self._all_numbers and type(table) is np.ndarray and table.dtype.kind == "f"
            if is_plain and math.isfinite(sum(cells)):
                return np.array(cells, np.float64).reshape(len(codes), 1)
            for feature, name, position, known in self._plan:
                cell = cells[name if by_name else position]  # type: ignore[index]
                if known is None and type(cell) is float and cell - cell == 0:  # it is finite
                    codes[feature] = cell
                elif cell is None or (type(cell) is float and cell != cell):
                    codes[feature] = math.nan
                elif known is not None:
                    codes[feature] = known[cell]
                elif isinstance(cell, float | int) and math.isfinite(cell):
                    codes[feature] = cell
                else:
                    return None
        except (KeyError, TypeError, OverflowError):
            return None
        return np.array(codes, np.float64).reshape(len(codes), 1)

    def _column_positions(self, frame: Frame) -> list[int]:
        if frame.named and self.schema.named:
            return frame.find([column.name for column in self._columns])
        if len(frame.names) != len(self.schema.columns):
            raise DataError(
                f"X has {len(frame.names)} features, but {self._owner} is expecting "
                f"{len(self.schema.columns)} features as input."
            )
        return self._positions

    def _as_matrix(
        self, frame: Frame, positions: list[int], hints: Hints, pool: ThreadPool
    ) -> NDArray[np.float64] | None:
        """The codes of a table that is one array of numbers, if possible as a view; or None."""
        if not self._all_numbers or hints.given_markers or positions != self._positions:
            return None
        matrix = frame.float_matrix()
        if matrix is None or matrix.shape[1] != len(self.schema.features):
            return None
        cells = matrix.ravel("K")
        infinite = pool.map_evenly(
            lambda part: np.isinf(cells[part]).any(), slices(len(cells), 1 << 19)
        )
        return None if any(infinite) else matrix.T

    def _read_columns(
        self,
        frame: Frame,
        positions: list[int],
        hints: Hints,
        tally: Tally,
        values: NDArray[np.float64],
        pool: ThreadPool,
    ) -> None:
        def read(item: int) -> DataError | None:
            column = self._columns[item]
            out = values[self._used[item]]
            try:
                cells = frame.column(positions[item])
                own = hints.for_column(column.name)
                if column.categories:
                    read_categories(column, self._lookups[column.name], cells, own, tally, out)
                else:
                    read_ordered(column, cells, own, tally, out)
            except DataError as error:
                return error
            return None

        raise_together(list(filter(None, pool.map_evenly(read, range(len(positions))))))


def encode_cells(
    schema: Schema, column: Column, cells: list[Any], hints: Hints
) -> NDArray[np.float64]:
    """Encode values that a user gave for one column, such as thresholds, without any notice."""
    alone = Encoder(replace(schema, columns=(column,), named=True))
    with quietly():
        return alone.encode({column.name: cells}, replace(hints, strict=False), 1)[0]
