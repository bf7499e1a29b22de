"""Dividing a table's rows into the groups or periods that are scored one by one."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from hedgerow import limits
from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Hints, as_frame
from hedgerow.codebook.frames.cells import Cells
from hedgerow.codebook.infer import infer_column
from hedgerow.codebook.parse.spellings import fold
from hedgerow.codebook.target import target_cells
from hedgerow.core.learner import check_choice
from hedgerow.errors import DataError, HedgerowError, count, quote
from hedgerow.schema import SECONDS_A_DAY, Column, Schema, Value, plain_label

Period = Literal["month", "quarter", "year"]

_MONTHS_IN: dict[Period, int] = {"month": 1, "quarter": 3, "year": 12}
_MOST_PERIODS = 24
"""Dates go by the shortest period of which they span at most this many, so as to fit a screen."""


@dataclass(frozen=True)
class Grouping:
    column: str
    period: Period | None
    labels: tuple[Value | None, ...]
    """The groups in order. The last is None, for the rows whose value is missing."""
    codes: Ints
    """The index in ``labels`` of each row of the user's table."""


def read_grouping(
    X: Any, by: Any, period: Period | None, hints: Hints, schema: Schema | None = None
) -> Grouping | None:
    """Read the column or array ``by``, if there is one. A fitted model's schema helps to."""
    check_choice("period", period, (None, *_MONTHS_IN))
    if by is None:
        if period:
            raise HedgerowError("period (--period) needs a column of dates in by (--by).")
        return None
    column, values = _read_column(_cells_of(X, by), hints, schema)
    if period and column.kind != "date":
        raise DataError(f"A {period} needs dates, which {quote(column.name)} does not hold.")
    is_missing = np.isnan(values)
    known = values[~is_missing] if column.gaps else values
    labels: list[Value]
    if column.kind == "date":
        period, labels, positions = _periods(known, period)
    elif column.categories:
        labels = list(column.categories)
        positions = known.astype(np.int64)
    else:
        labels, positions = _distinct_values(column, known)
    if len(labels) > limits.SCORED_GROUPS:  # some periods and declared categories may be empty
        _check_size(column.name, len(np.unique(positions)))
    codes = positions
    if column.gaps:
        codes = np.full(len(values), len(labels))
        codes[~is_missing] = positions
    return Grouping(column.name, period, (*labels, None), codes)


def _cells_of(X: Any, by: Any) -> Cells:
    frame = as_frame(X)
    if isinstance(by, str):
        return frame.column(frame.find([by])[0])
    if np.shape(by) != (frame.n_rows,):
        raise HedgerowError(
            "by must be the name of one column, or a value for each of the "
            f"{count(frame.n_rows, 'row')}, not {quote(by)}."
        )
    cells = target_cells(frame, by)[0]
    return replace(cells, name="group") if cells.name == "y" else cells


def _read_column(cells: Cells, hints: Hints, schema: Schema | None) -> tuple[Column, Floats]:
    """Describe and encode a column, of the kind that the user or the training table gave it."""
    name = fold(cells.name)
    trained = [each for each in schema.features if fold(each.name) == name] if schema else []
    kinds = [kind for key, kind in (hints.kinds or {}).items() if fold(str(key)) == name]
    kinds += [each.kind for each in trained]
    kind = next((each for each in kinds if each != "ignore"), None)
    values = np.empty(len(cells.data))
    found = infer_column(cells, kind, hints, trained[0].style if trained else None, values)
    if found.column.identifier:
        found = infer_column(cells, "category", hints, None, values)
    if found.doubt:
        raise found.doubt
    if found.column.kind == "ignore":
        raise DataError(f"Column {quote(cells.name)} has no values to group the rows by.")
    return found.column, values


def _periods(seconds: Floats, period: Period | None) -> tuple[Period, list[Value], Ints]:
    """Give the length of period, the names of those that the dates span, and each date's index."""
    days = np.floor(seconds / SECONDS_A_DAY).astype(np.int64)
    first_day = days.min()
    calendar = np.arange(first_day, days.max() + 1).astype("datetime64[D]")
    months = calendar.astype("datetime64[M]").astype(np.int64) + 12 * 1970
    if period is None:
        spans = {name: months[-1] // n - months[0] // n + 1 for name, n in _MONTHS_IN.items()}
        period = next((name for name, span in spans.items() if span <= _MOST_PERIODS), "year")
    length = _MONTHS_IN[period]
    numbers = months // length
    starts = range(numbers[0] * length, months[-1] + 1, length)
    labels: list[Value] = [_period_name(start, period) for start in starts]
    return period, labels, (numbers - numbers[0])[days - first_day]


def _period_name(months: int, period: Period) -> str:
    """Name the period that starts so many months after the year 0, as in 2024-07 or 2024-Q3."""
    year, month = divmod(months, 12)
    suffixes = {"month": f"-{month + 1:02}", "quarter": f"-Q{month // 3 + 1}", "year": ""}
    return f"{year}{suffixes[period]}"


def _distinct_values(column: Column, known: Floats) -> tuple[list[Value], Ints]:
    """Give the distinct numbers, times or durations in order, and each row's index among them."""
    distinct = np.unique(known)
    _check_size(column.name, len(distinct))
    labels = [plain_label(column.value(code)) for code in distinct.tolist()]
    if column.kind == "number" and (distinct % 1 == 0).all() and np.abs(distinct).max() < 2**53:
        labels = list(map(int, labels))
    return labels, np.searchsorted(distinct, known)


def _check_size(name: str, n_groups: int) -> None:
    if n_groups > limits.SCORED_GROUPS:
        raise DataError(
            f"Column {quote(name)} divides the rows into {n_groups:,} groups; the limit is "
            f"{limits.SCORED_GROUPS:,}. Put its values into bands, or choose another column."
        )
