"""Deciding what one column of a training table is, and encoding it."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.codebook import ordered
from hedgerow.codebook.categories import find_categories
from hedgerow.codebook.dates import looks_like_date
from hedgerow.codebook.distinct import Distinct, distinct_of
from hedgerow.codebook.frame import Cells, form_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.spelling import GAP_MARKERS, are_markers
from hedgerow.codebook.units import unit_of
from hedgerow.errors import DataError, quote
from hedgerow.schema import IDENTIFIER, Column, Kind

_IDENTIFIER_ROWS = 10
_NEARLY_UNIQUE = 0.9
_IDENTIFIER_NAME = re.compile(
    r"(?i:|#|unnamed: \d+|index|__index_level_\d+__|row(num|id|names?)?|no\.?|nr\.?|pk|key"
    r"|id[\W_].*|(.*[\W_])?(id|uid)|.*[\W_](no\.?|nr\.?|number|key)"
    r"|(?!.*([aou]|br|gr|ap|ip|al|ol|um|ov|ac|b)id$).{3,}id)"
    r"|.*[a-z](Id|ID|No|Number|Key)"
)
_FEW = 10
_EXACT = 2**53
"""Floats cannot tell all whole numbers apart from here on."""


@dataclass(frozen=True)
class Inferred:
    column: Column
    notices: tuple[str, ...] = ()
    doubtful_row: int | None = None
    """A row that reads two ways. The rest of the table or the user has to settle it."""


def infer_column(
    cells: Cells, given: Kind | None, hints: Hints, prefer: str | None, out: NDArray[np.float64]
) -> Inferred:
    """Describe a column and write its codes to ``out``. ``given`` is the user's choice of kind."""
    form = form_of(cells)
    guesses: dict[str, Kind] = {"number": "number", "date": "date"}
    kind = given or (ordered.guess_kind(cells, hints) if form == "text" else guesses.get(form))
    if kind in ("number", "date"):
        return _as_ordered(cells, kind, "", given, hints, prefer, out)
    distinct = distinct_of(cells)
    if form == "text" and not given and (unit := unit_of(distinct.values, hints.markers)):
        return _as_ordered(cells, "number", unit, given, hints, prefer, out)
    return _as_categories(cells, distinct, given, hints, out)


def _as_ordered(
    cells: Cells,
    kind: Kind,
    unit: str,
    given: Kind | None,
    hints: Hints,
    prefer: str | None,
    out: NDArray[np.float64],
) -> Inferred:
    reading = ordered.read_ordered(cells, kind, hints, prefer, out, unit)
    if (
        given == "number"
        and reading.distinct
        and reading.strays is not None
        and (unit := unit_of(reading.distinct.values, hints.markers, are_numbers=True))
    ):
        reading = ordered.read_ordered(cells, kind, hints, prefer, out, unit)
    if not given and reading.leading_zeros:
        return _as_categories(cells, distinct_of(cells), given, hints, out, "kept leading zeros")
    if (
        not given
        and reading.distinct
        and not _all_dates(kind, reading)
        and _is_mixed(reading, out, cells.count(~np.isnan(out)))
    ):
        notice = f"mixes {kind}s with other text, so it is read as categories"
        return _as_categories(cells, distinct_of(cells), given, hints, out, notice=notice)
    ordered.refuse_strays(cells, kind, reading, training=True)

    low, high = np.fmin.reduce(out), np.fmax.reduce(out)
    if np.isnan(low):
        return _left_out(cells, "empty")
    if np.isinf(low) or np.isinf(high):
        ordered.refuse_infinity(cells, out)
    gaps = cells.count(np.isnan(out))
    if not given and kind == "number" and _numbers_identify(cells, out):
        return _left_out(cells, IDENTIFIER)
    if not given and max(-low, high) >= _EXACT and _rounding_merges(distinct := distinct_of(cells)):
        notice = "has too many digits to compare as numbers, so it is read as categories"
        return _as_categories(cells, distinct, given, hints, out, notice=notice)
    column = Column(
        cells.name,
        kind,
        low=float(low) + 0.0,  # never -0
        high=float(high) + 0.0,
        gaps=gaps,
        style=reading.style or (prefer if reading.doubtful_row is not None else None),
        unit=reading.unit,
        notes=(reading.note,) if reading.note else (),
    )
    return Inferred(column, doubtful_row=reading.doubtful_row)


def _all_dates(kind: Kind, reading: ordered.Reading) -> bool:
    """Whether the strays of a date column are meant as dates too, and so must not pass as words."""
    if kind != "date" or reading.distinct is None or reading.strays is None:
        return False
    strays = reading.distinct.values.filter(reading.strays)[:100].to_pylist()
    return all(looks_like_date(text.strip()) for text in strays)


def _is_mixed(reading: ordered.Reading, values: NDArray[np.float64], n_fitting: int) -> bool:
    """Whether text among numbers belongs there, as in 1, 2, 3+ or in ticket codes."""
    if reading.strays is None or reading.distinct is None:
        return False
    strays = reading.distinct.counts[reading.strays]
    n_rows, n_numbers = n_fitting + strays.sum(), len(np.unique(values[~np.isnan(values)]))
    scale = n_numbers <= _FEW and strays.min() >= max(2, n_rows / 20)
    codes = len(strays) > _FEW and strays.sum() > n_rows / 10 and reading.style is None
    return bool(scale or codes or (len(strays) >= n_numbers and strays.sum() >= n_fitting))


def _rounding_merges(distinct: Distinct) -> bool:
    """Whether long codes fall together as floats. A few timestamps in nanoseconds may."""
    texts = distinct.values.filter(distinct.counts > 0).cast(pa.large_string())
    codes = texts.filter(pc.match_substring_regex(texts, r"^-?[1-9][0-9]{15,}$"))
    return len(pc.unique(codes.cast(pa.float64()))) < _NEARLY_UNIQUE * len(codes)


def named_like_identifier(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name.strip()) is not None


def _numbers_identify(cells: Cells, values: NDArray[np.float64]) -> bool:
    if not named_like_identifier(cells.name):
        return False
    known, n_rows = values[~np.isnan(values)], cells.count(~np.isnan(values))
    if n_rows < _IDENTIFIER_ROWS or (known != np.floor(known)).any():
        return False
    if np.abs(known).max() >= _EXACT:
        return len(distinct_of(cells).values) >= n_rows
    return len(np.unique(known)) == n_rows


def _texts_identify(distinct: Distinct, hints: Hints) -> bool:
    counts = distinct.counts
    if np.count_nonzero(counts) < _NEARLY_UNIQUE * _IDENTIFIER_ROWS:
        return False
    texts = distinct.values.cast(pa.large_string())
    counts = counts[~are_markers(texts, GAP_MARKERS | hints.markers)]
    return bool(
        np.count_nonzero(counts)
        >= _NEARLY_UNIQUE * counts.sum()
        >= _NEARLY_UNIQUE * _IDENTIFIER_ROWS
    )


def _as_categories(
    cells: Cells,
    distinct: Distinct,
    given: Kind | None,
    hints: Hints,
    out: NDArray[np.float64],
    note: str = "",
    notice: str = "",
) -> Inferred:
    if not given and _texts_identify(distinct, hints):
        return _left_out(cells, IDENTIFIER)
    if len(distinct.values) > limits.CATEGORIES:
        raise DataError(
            f"Column {quote(cells.name)} has {len(distinct.values):,} categories; the limit is "
            f"{limits.CATEGORIES:,}. Give it the kind 'ignore' (kinds= or --ignore)."
        )
    found = find_categories(distinct, form_of(cells), hints)
    if np.inf in found.values or -np.inf in found.values:
        raise DataError(f"Column {quote(cells.name)} holds infinity. Use a gap or a word.")
    gaps = cells.count() - int(distinct.counts[~np.isnan(found.codes)].sum())
    if gaps == cells.count():
        return _left_out(cells, "empty")
    distinct.spread(found.codes, out)
    notices = tuple(filter(None, (notice, *found.notices)))
    notes = tuple(filter(None, (note, *notices, *found.notes)))
    declared = form_of(cells) == "declared"
    column = Column(cells.name, "category", found.values, gaps=gaps, notes=notes, declared=declared)
    return Inferred(column, notices)


def _left_out(cells: Cells, reason: str) -> Inferred:
    notices: tuple[str, ...] = ()
    if reason == IDENTIFIER:
        notices = (
            "left out as an identifier, as its rows (nearly) all differ. "
            "To use it, give its kind with kinds= or --kind",
        )
    return Inferred(Column(cells.name, "ignore", notes=(reason,)), notices)
