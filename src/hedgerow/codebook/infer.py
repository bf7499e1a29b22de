"""Deciding what one column of a training table is, and encoding it."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.codebook import value_labels
from hedgerow.codebook.categories import find_categories
from hedgerow.codebook.frames.cells import Cells, form_of
from hedgerow.codebook.frames.distinct import Distinct, distinct_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.parse import ordered
from hedgerow.codebook.parse.dates import looks_like_date
from hedgerow.codebook.parse.spellings import MISSING_MARKERS, are_markers
from hedgerow.codebook.parse.styles import Known
from hedgerow.codebook.parse.units import unit_of
from hedgerow.errors import DataError, quote
from hedgerow.schema import ORDERED_KINDS, Column, Kind

_IDENTIFIER_ROWS = 10
_NEARLY_UNIQUE = 0.9
_IDENTIFIER_NAME = re.compile(
    r"(?i:|#|unnamed: \d+|index|row(num|id|names?)?|no\.?|nr\.?|pk|key"
    r"|id[\W_].*|(.*[\W_])?(id|uid)|.*[\W_](no\.?|nr\.?|number|key)"
    r"|(?!.*([aou]|br|gr|ap|ip|al|ol|um|ov|ac|b)id$).{3,}id)"
    r"|.*[a-z](Id|ID|No|Number|Key)"
)
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
"""What pandas and Dask call an index that has no name, when they write it to Arrow or Parquet."""
_NOTHING_KNOWN = Known()
_FEW = 10
_EXACT = 2**53
"""Floats cannot tell all whole numbers apart from here on."""


@dataclass(frozen=True)
class Inferred:
    column: Column
    notices: tuple[str, ...] = ()
    doubt: DataError | None = None
    """Set where text reads two ways. Other columns or the user have to settle it."""
    n_two_way: int = 0
    """The rows that are in doubt."""
    shown: tuple[str, int] | None = None
    """The style that the column's own text proves, and by how many distinct texts."""
    may_be_thousands: bool = False
    """As in ``Parsed``."""


def infer_column(
    cells: Cells, given: Kind | None, hints: Hints, fallback: str | None, out: NDArray[np.float64]
) -> Inferred:
    """Describe a column and write its codes to ``out``.

    ``given`` is the user's choice of kind, and ``fallback`` the style that other columns prove.
    """
    form, known = form_of(cells), Known(fallback=fallback) if fallback else _NOTHING_KNOWN
    hints = hints.for_column(cells.name)
    if given == "exact" and hints.own_markers:
        raise DataError(
            f"Column {quote(cells.name)} has the kind 'exact', which takes every cell as it is, so "
            "it can have no markers in missing (--missing). Give it the kind 'category'."
        )
    hints = value_labels.with_both_forms(cells, hints)
    if not given and _PANDAS_INDEX.fullmatch(cells.name):
        return _left_out(cells, "a pandas index")
    may_be_words = form == "text" and not given and ordered.begins_with_word(cells)
    distinct = distinct_of(cells) if may_be_words else None
    if distinct and ordered.are_words(distinct.values):
        return _as_categories(cells, distinct, given, hints, out)
    kind: Any = given or (ordered.guess_kind(cells, hints) if form == "text" else form)
    if kind in ORDERED_KINDS:
        return _as_ordered(cells, kind, given, hints, known, out)
    distinct = distinct or distinct_of(cells)
    if form == "text" and not given and (unit := column_unit(distinct, hints)):
        return _as_ordered(cells, "number", given, hints, replace(known, unit=unit), out)
    return _as_categories(cells, distinct, given, hints, out)


def column_unit(distinct: Distinct, hints: Hints) -> str:
    """The unit, such as kg, that makes a text column of no given kind a column of numbers."""
    return unit_of(distinct, hints.markers, are_numbers=hints.skips_unreadable)


def _as_ordered(
    cells: Cells,
    kind: Kind,
    given: Kind | None,
    hints: Hints,
    known: Known,
    out: NDArray[np.float64],
) -> Inferred:
    read = ordered.read_with_any_unit if given or hints.skips_unreadable else ordered.read_ordered
    reading = read(cells, kind, hints, known, out)
    if (
        not given
        and reading.leading_zeros
        and _are_padded_codes(reading.distinct or distinct_of(cells))
    ):
        return _as_categories(cells, distinct_of(cells), given, hints, out, "kept leading zeros")
    if (
        not given
        and reading.distinct
        and not _all_dates(kind, reading)
        and _is_mixed(reading, out, cells.count(~np.isnan(out)))
    ):
        notice = f"mixes {kind}s with other text, so it is read as categories"
        return _as_categories(cells, distinct_of(cells), given, hints, out, notice=notice)
    ordered.refuse_strays(cells, kind, hints, reading, training=True)

    low, high, gaps = float(np.minimum.reduce(out)), float(np.maximum.reduce(out)), 0
    if math.isnan(low):
        low, high = float(np.fmin.reduce(out)), float(np.fmax.reduce(out))
        gaps = cells.count(np.isnan(out))
    if math.isnan(low):
        return _left_out(cells, "empty")
    if math.isinf(low) or math.isinf(high):
        ordered.refuse_infinity(cells, out)
    if not given and kind == "number":
        # The range must have room for a whole number to nearly every row.
        has_room = high - low + 1 >= _NEARLY_UNIQUE * (cells.count() - gaps)
        if has_room and _numbers_identify(cells, out):
            return _identifier(cells)
        if max(-low, high) >= _EXACT and _rounding_merges(distinct := distinct_of(cells)):
            notice = "has too many digits to compare as numbers, so it is read as categories"
            return _as_categories(cells, distinct, given, hints, out, notice=notice)
    parsed, skipped = reading.parsed, reading.skipped_notice()
    notices = [skipped, None if given else value_labels.unused_labels_notice(cells, hints)]
    if kind == "duration" and parsed.two_way is not None:
        notices.append(parsed.note)
    column = Column(
        cells.name,
        kind,
        low=low + 0.0,  # never -0
        high=high + 0.0,
        gaps=gaps,
        style=parsed.style if parsed.lasting else None,
        unit=parsed.unit,
        notes=tuple(filter(None, (parsed.note, skipped))),
        converted=parsed.note is not None,
    )
    proved = parsed.style is not None and parsed.two_way is None
    n_proofs = 0 if parsed.proofs is None else int(parsed.proofs.sum())
    return Inferred(
        column,
        tuple(filter(None, notices)),
        ordered.doubt_of(cells, kind, reading),
        reading.n_rows(parsed.two_way),
        (parsed.style, n_proofs) if proved and parsed.style else None,
        parsed.may_be_thousands,
    )


def _are_padded_codes(distinct: Distinct) -> bool:
    """Whether leading zeros fill codes out to one width, as in 02134, and are no mere slips."""
    texts = pc.utf8_trim_whitespace(distinct.values.cast(pa.large_string()))
    whole, padded = (
        np.asarray(pc.match_substring_regex(texts, form)) for form in ("^[0-9]+$", "^0[0-9]+$")
    )
    if not padded.any():
        return False
    lengths = pc.binary_length(texts).to_numpy()
    width = lengths[padded].min()
    n_short = distinct.counts[whole & (lengths < width)].sum()
    if width == 2:  # months run from 01, but ages may start at 09
        return bool(not n_short and (padded.sum() > 1 or len(texts) <= _FEW))
    return bool(n_short <= distinct.counts[padded].sum())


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
    n_rows, n_numeric = n_fitting + strays.sum(), len(np.unique(values[~np.isnan(values)]))
    scale = n_numeric <= _FEW and strays.min() >= max(2, n_rows / 20)
    codes = len(strays) > _FEW and strays.sum() > n_rows / 10 and reading.parsed.style is None
    return bool(scale or codes or (len(strays) >= n_numeric and strays.sum() >= n_fitting))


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
        return len(distinct_of(cells).values) >= _NEARLY_UNIQUE * n_rows
    return len(np.unique(known)) >= _NEARLY_UNIQUE * n_rows


def _texts_identify(distinct: Distinct, hints: Hints) -> bool:
    counts = distinct.counts
    if len(counts) < _NEARLY_UNIQUE * _IDENTIFIER_ROWS:
        return False
    if _repeat_too_often(distinct, hints):
        return False
    texts = distinct.values.cast(pa.large_string())
    counts = counts[~are_markers(texts, MISSING_MARKERS | hints.markers)]
    return bool(
        np.count_nonzero(counts)
        >= _NEARLY_UNIQUE * counts.sum()
        >= _NEARLY_UNIQUE * _IDENTIFIER_ROWS
    )


def _repeat_too_often(distinct: Distinct, hints: Hints) -> bool:
    """Whether the commonest value alone shows that the rows do not all differ."""
    commonest = int(distinct.counts.argmax())
    word = distinct.values[commonest].as_py()
    return (
        _NEARLY_UNIQUE * distinct.counts[commonest] > len(distinct.counts)
        and isinstance(word, str)
        and word.isascii()
        and word.isprintable()
        and word.strip().lower() not in MISSING_MARKERS | hints.markers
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
        return _identifier(cells)
    if cells.value_labels:
        cells = value_labels.as_labels(cells)
        distinct = distinct_of(cells)
    if len(distinct.values) > limits.CATEGORIES:
        raise DataError(
            f"Column {quote(cells.name)} has {len(distinct.values):,} categories; the limit is "
            f"{limits.CATEGORIES:,}. Give it the kind 'ignore' (kinds= or --ignore)."
        )
    exact, form, n_rows = given == "exact", form_of(cells), cells.count()
    found = find_categories(distinct, form, frozenset() if exact else hints.markers, exact)
    if np.inf in found.values or -np.inf in found.values:
        raise DataError(
            f"Column {quote(cells.name)} holds infinity. Use a missing value or a word."
        )
    gaps = n_rows - int(distinct.counts @ (found.codes >= 0))
    if gaps == n_rows:
        return _left_out(cells, "empty")
    distinct.expand(found.codes, out)
    notices = tuple(filter(None, (notice, *found.notices)))
    notes = tuple(filter(None, (note, *notices, *found.notes)))
    declared = form == "declared"
    column = Column(
        cells.name,
        given or "category",
        found.values,
        gaps=gaps,
        notes=notes,
        declared=declared,
        ordered=declared and cells.data.type.ordered,
    )
    return Inferred(column, notices)


def _left_out(cells: Cells, reason: str) -> Inferred:
    return Inferred(Column(cells.name, "ignore", notes=(reason,)))


def _identifier(cells: Cells) -> Inferred:
    notice = (
        "left out as an identifier, as its rows (nearly) all differ. "
        "To use it, give its kind with kinds= or --kind"
    )
    column = Column(cells.name, "ignore", notes=("an identifier",), identifier=True)
    return Inferred(column, (notice,))
