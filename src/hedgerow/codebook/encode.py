"""Reading new rows by a model's schema."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._cells import as_text
from hedgerow._threads import Team, slices
from hedgerow.codebook import ordered
from hedgerow.codebook.distinct import distinct_of
from hedgerow.codebook.frame import Cells, Frame, as_frame, single_row
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.spelling import Lookup
from hedgerow.errors import DataError, count, notify, quote, quote_some
from hedgerow.schema import UNSEEN, Column, Schema

_EXAMPLES = 5
_STYLE_NAMES = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}


@dataclass
class Tally:
    """What the chunks of one table have shown so far."""

    n_rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[object]] = field(default_factory=dict)
    styles: dict[str, str] = field(default_factory=dict)
    """The decimal mark or date order of each column, proved or assumed."""
    assumptions: dict[str, str] = field(default_factory=dict)
    respelled: set[str] = field(default_factory=set)
    """The columns whose text was more than plain numerals or ISO dates."""

    def add(self, other: "Tally") -> None:
        """Take in what another part of the table showed."""
        self.unseen += other.unseen
        self.examples = other.examples | self.examples
        self.assumptions |= other.assumptions

    def messages(self) -> list[str]:
        unseen = [
            f"Column {quote(name)}: unseen categories in {count(rows, 'row')}, such as "
            f"{quote_some(self.examples[name])}. Training never saw them; strict=True or --strict "
            "refuses them."
            for name, rows in sorted(self.unseen.items())
        ]
        return unseen + [
            f"Column {quote(name)}: {text}." for name, text in sorted(self.assumptions.items())
        ]

    def announce(self) -> None:
        for message in self.messages():
            notify(message)


class Encoder:
    """Encodes the features that a model uses. Several threads may share one."""

    def __init__(
        self, schema: Schema, used: Sequence[int] | None = None, owner: str = "The model"
    ) -> None:
        self.schema = schema
        self._owner = owner
        self._used = list(range(len(schema.features)) if used is None else used)
        self._columns = [schema.features[line] for line in self._used]
        self._unused = sorted(set(range(len(schema.features))) - set(self._used))
        self._lookups = {
            column.name: Lookup(column.categories)
            for column in self._columns
            if column.kind == "category"
        }
        places = {column.name: place for place, column in enumerate(schema.columns)}
        self._places = [places[column.name] for column in self._columns]
        # A date or a percentage has no known values, so it always takes the careful way.
        self._plan = [
            (
                line,
                column.name,
                place,
                None
                if column.kind == "number" and column.unit != "%"
                else Lookup(column.categories).exact,
            )
            for line, column, place in zip(self._used, self._columns, self._places, strict=True)
        ]
        self._all_numbers = all(
            column.kind == "number" and column.unit != "%" for column in schema.columns
        )

    def encode(
        self, table: Any, hints: Hints, n_jobs: int | None = None, tally: Tally | None = None
    ) -> NDArray[np.float64]:
        """One line of codes per feature. Lines that the model does not use mean nothing.

        For a table in chunks, pass one ``tally`` with each and announce it at the end.
        """
        if (
            tally is None
            and not hints.markers
            and (row := self._encode_clean_row(table)) is not None
        ):
            return row
        own = tally or Tally()
        frame = as_frame(table, one_row=True)
        if own.n_rows:
            frame = replace(frame, numbers=range(own.n_rows + 1, own.n_rows + 1 + frame.n_rows))
        places = self._find(frame)
        with Team(n_jobs, frame.n_rows * len(places)) as team:
            values = self._as_matrix(frame, places, hints, team)
            if values is None:
                values = np.empty((len(self.schema.features), frame.n_rows))
                values[self._unused] = 0
                self._read_columns(frame, places, hints, own, values, team)
        own.n_rows += frame.n_rows
        if tally is None:
            own.announce()
        return values

    def unseen_values(
        self, frame: Frame, values: NDArray[np.float64], rows: Sequence[int]
    ) -> list[dict[str, Any]]:
        """For these rows of a table and their codes: what each has that training never saw."""
        found: list[dict[str, Any]] = [{} for _ in rows]
        for line, column, place in zip(self._used, self._columns, self._find(frame), strict=True):
            if column.categories and (unseen := np.flatnonzero(values[line] == UNSEEN)).size:
                cells = frame.column(place)
                for turn in unseen.tolist():
                    found[turn][column.name] = cells.value(rows[turn])
        return found

    def raw_rows(
        self, frame: Frame, values: NDArray[np.float64], names: Sequence[str]
    ) -> list[tuple[Any, ...]]:
        """Rows as a program would hold them: numbers and dates typed, categories as they came."""
        places = dict(
            zip((column.name for column in self._columns), self._find(frame), strict=True)
        )
        columns: list[list[Any]] = []
        for name in names:
            line = self.schema.lines[name]
            column = self.schema.features[line]
            if name not in places:
                columns.append([None] * frame.n_rows)
            elif column.categories:
                distinct = distinct_of(frame.column(places[name]))
                texts = [None if value is None else as_text(value) for value in distinct.as_list()]
                columns.append(np.array([*texts, None], object)[distinct.places].tolist())
            else:
                columns.append(list(map(column.value, values[line].tolist())))
        return list(zip(*columns, strict=True)) if columns else [()] * frame.n_rows

    def _encode_clean_row(self, table: Any) -> NDArray[np.float64] | None:
        """The quick way for a single row of plain numbers and known categories."""
        cells, codes = single_row(table), [0.0] * len(self.schema.features)
        by_name = type(cells) is dict
        if cells is None or (by_name and not self.schema.named):
            return None
        if not by_name and len(cells) != len(self.schema.columns):
            return None
        try:
            for line, name, place, known in self._plan:
                cell = cells[name if by_name else place]  # type: ignore[index]
                if cell is None or (type(cell) is float and cell != cell):
                    codes[line] = math.nan
                elif known is not None:
                    codes[line] = known[cell]
                elif isinstance(cell, float | int) and math.isfinite(cell):
                    codes[line] = cell
                else:
                    return None
        except (KeyError, TypeError, OverflowError):
            return None
        return np.array(codes, np.float64).reshape(len(codes), 1)

    def _find(self, frame: Frame) -> list[int]:
        if frame.named and self.schema.named:
            return frame.find([column.name for column in self._columns])
        if len(frame.names) != len(self.schema.columns):
            raise DataError(
                f"X has {len(frame.names)} features, but {self._owner} is expecting "
                f"{len(self.schema.columns)} features as input."
            )
        return self._places

    def _as_matrix(
        self, frame: Frame, places: list[int], hints: Hints, team: Team
    ) -> NDArray[np.float64] | None:
        """The quick way for one array of finite numbers: a view of it, where it is float64."""
        if not self._all_numbers or hints.markers or places != self._places:
            return None
        matrix = frame.matrix()
        if matrix is None or matrix.shape[1] != len(self.schema.features):
            return None
        matrix = np.asarray(matrix, np.float64)
        cells = matrix.ravel("K")
        infinite = team.map_evenly(
            lambda part: np.isinf(cells[part]).any(), slices(len(cells), 1 << 19)
        )
        return None if any(infinite) else matrix.T

    def _read_columns(
        self,
        frame: Frame,
        places: list[int],
        hints: Hints,
        tally: Tally,
        values: NDArray[np.float64],
        team: Team,
    ) -> None:
        def read(item: int, prefer: str | None = None) -> ordered.Reading:
            column = self._columns[item]
            cells = frame.column(places[item])
            out = values[self._used[item]]
            if column.kind == "category":
                self._read_categories(column, cells, hints, tally, out)
                return ordered.Reading()
            return _read_ordered(column, cells, hints, prefer, tally, out)

        readings = team.map_evenly(read, range(len(places)))
        for item, reading in enumerate(readings):
            if reading.doubtful_row is not None:
                column = self._columns[item]
                shown = {tally.styles.get(c.name) for c in self._columns if c.kind == column.kind}
                cells = frame.column(places[item])
                read(item, _settle(column, cells, reading.doubtful_row, hints, shown, tally))

    def _read_categories(
        self, column: Column, cells: Cells, hints: Hints, tally: Tally, out: NDArray[np.float64]
    ) -> None:
        lookup, distinct = self._lookups[column.name], distinct_of(cells)
        found = distinct.as_list()
        codes = np.array([np.nan if v is None else lookup.code(v, hints.markers) for v in found])
        distinct.spread(codes, out)
        if UNSEEN in codes and (unseen := (codes == UNSEEN) & (distinct.counts > 0)).any():
            if hints.strict:
                raise DataError(
                    f"{cells.at(distinct.first_row(unseen))} is an unseen category, which strict "
                    f"mode refuses. Training saw {quote_some(column.categories, 10)}."
                )
            tally.unseen[column.name] += int(distinct.counts[unseen].sum())
            examples = [found[place] for place in np.flatnonzero(unseen)[:_EXAMPLES]]
            earlier = tally.examples.get(column.name, [])
            tally.examples[column.name] = list(dict.fromkeys(earlier + examples))[:_EXAMPLES]


def _read_ordered(
    column: Column,
    cells: Cells,
    hints: Hints,
    prefer: str | None,
    tally: Tally,
    out: NDArray[np.float64],
) -> ordered.Reading:
    reading = ordered.read_ordered(cells, column.kind, hints, prefer, out, column.unit)
    ordered.refuse_strays(cells, column.kind, reading, training=False)
    ordered.refuse_infinity(cells, out)
    if reading.style and tally.styles.setdefault(column.name, reading.style) != reading.style:
        earlier = _STYLE_NAMES[tally.styles[column.name]]
        raise DataError(
            f"Column {quote(cells.name)} has {_STYLE_NAMES[reading.style]} from about row "
            f"{cells.row_numbers[0]:,}, but was read with {earlier} "
            "above it. Spell it one way, or set decimal (--decimal) or date_order (--date-order)."
        )
    if reading.unit and column.unit and reading.unit != column.unit:
        raise DataError(
            f"Column {quote(cells.name)} is in {reading.unit}, but in training it was in "
            f"{column.unit}. Convert the values."
        )
    if column.kind == "number" and (reading.unit == "%") != (column.unit == "%"):
        _match_percentages(column, cells, reading.unit == "%", tally, out)
    if reading.note:
        tally.respelled.add(column.name)
    return reading


def _match_percentages(
    column: Column, cells: Cells, has_signs: bool, tally: Tally, out: NDArray[np.float64]
) -> None:
    """One table has percent signs and the other has none, where 12% may be 12 or 0.12."""
    low, high, known = column.low or 0, column.high or 0, out[~np.isnan(out)]
    largest = max(abs(low), abs(high))
    if has_signs:
        as_is, divided = (np.count_nonzero((low <= v) & (v <= high)) for v in (known, known / 100))
        shifts = largest <= 1 or divided > as_is
        if shifts:  # moving the decimal point gives the float that 0.123 would; dividing may not
            out[:] = [float(Decimal(repr(value)).scaleb(-2)) for value in out.tolist()]
        reading = f"12% is read as {0.12 if shifts else 12}, which suits the training values"
        if tally.assumptions.setdefault(column.name, reading) != reading:
            raise DataError(
                f"Column {quote(column.name)}: cannot tell if 12% is 12 or 0.12. Remove the signs."
            )
    elif largest > 2 and np.abs(known).max(initial=0) <= 1 and (known % 1).any():
        raise DataError(
            f"{cells.at(int(np.argmax(out % 1 > 0)))} is ambiguous: training had percent signs, "
            "and these look like fractions, as a workbook stores them. Add the percent signs."
        )


def _settle(
    column: Column, cells: Cells, row: int, hints: Hints, shown: set[str | None], tally: Tally
) -> str | None:
    """How to read two-way values: as the user says, as this table shows, or as trained."""
    style = (
        hints.style(column.kind) or tally.styles.get(column.name) or ordered.style_of_table(shown)
    )
    if style is None:
        unclear = ordered.needs_settling(cells, column.kind, row)
        # Plain decimals in training say nothing of what a comma means in this table.
        if column.style and (column.notes or not unclear):
            style = column.style
            if unclear or style != ".":
                tally.assumptions[column.name] = (
                    f"{quote(cells.value(row))} reads two ways, and is read as in "
                    f"training, with {_STYLE_NAMES[style]}"
                )
        elif unclear:
            raise ordered.ambiguity(cells, column.kind, row)
    tally.styles[column.name] = style or "."
    return style
