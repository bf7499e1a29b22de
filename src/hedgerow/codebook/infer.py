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
from hedgerow.codebook.parse.patterns import matches
from hedgerow.codebook.parse.spellings import MISSING_MARKERS, are_markers
from hedgerow.codebook.parse.styles import Known
from hedgerow.codebook.parse.units import unit_of
from hedgerow.errors import DataError, quote
from hedgerow.io.cells import EXACT_INTEGERS
from hedgerow.schema import ORDERED_KINDS, Column, Kind

_IDENTIFIER_ROWS = 10  # In fewer rows, any column's values may all differ.
_NEARLY_UNIQUE = 0.9  # An identifier has this share of distinct values, allowing for repeats.
_IDENTIFIER_NAME = re.compile(
    r"(?i:|#|unnamed: \d+|index|row(num|id|names?)?|no\.?|nr\.?|pk|key"
    r"|id[\W_].*|(.*[\W_])?(id|uid)|.*[\W_](no\.?|nr\.?|number|key)"
    r"|(?!.*([aou]|br|gr|ap|ip|al|ol|um|ov|ac|b)id$).{3,}id)"
    r"|.*[a-z](Id|ID|No|Number|Key)"
)
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
"""The names that pandas and Dask give to an unnamed index in Arrow or Parquet."""
_NOTHING_KNOWN = Known()
_FEW_VALUES = 10  # A column with no more distinct values may be a rating scale or a set of codes.


@dataclass(frozen=True)
class Inferred:
    column: Column
    notices: tuple[str, ...] = ()
    doubt: DataError | None = None
    """The error to raise for ambiguous text, unless the table's other columns resolve it."""
    n_ambiguous: int = 0
    """The number of rows with ambiguous text."""
    proven_style: tuple[str, int] | None = None
    """The style that the column's own text proves, and by how many distinct texts."""
    may_be_thousands: bool = False
    """Whether every point in the column is as in 1.250, and was taken for a decimal point."""


def infer_column(
    cells: Cells, given: Kind | None, hints: Hints, fallback: str | None, out: NDArray[np.float64]
) -> Inferred:
    """Describe a column and write its codes to ``out``.

    ``given`` is the user's choice of kind, and ``fallback`` the style that other columns prove.
    """
    form = form_of(cells)
    known = Known(fallback=fallback) if fallback else _NOTHING_KNOWN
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
    if not given:
        if reading.leading_zeros and _are_padded_codes(reading.distinct or distinct_of(cells)):
            note = "kept leading zeros"
            return _as_categories(cells, distinct_of(cells), given, hints, out, note)
        may_be_mixed = reading.distinct and not _unreadable_are_dates(kind, reading)
        if may_be_mixed and _is_mixed(reading, out, cells.count(~np.isnan(out))):
            notice = f"mixes {kind}s with other text, so it is read as categories"
            return _as_categories(cells, distinct_of(cells), given, hints, out, notice=notice)
    ordered.refuse_unreadable(cells, kind, hints, reading, training=True)

    if not len(out):  # as in a cluster's summary of a column without values
        return _left_out(cells, "empty")
    low, high = float(np.minimum.reduce(out)), float(np.maximum.reduce(out))
    n_missing = 0
    if math.isnan(low):
        low, high = float(np.fmin.reduce(out)), float(np.fmax.reduce(out))
        n_missing = cells.count(np.isnan(out))
    if math.isnan(low):
        return _left_out(cells, "empty")
    if math.isinf(low) or math.isinf(high):
        ordered.refuse_infinity(cells, out)
    if not given and kind == "number":
        # An identifier's range holds a different integer for nearly every row.
        has_room = high - low + 1 >= _NEARLY_UNIQUE * (cells.count() - n_missing)
        if has_room and _is_numeric_identifier(cells, out):
            return _left_out_identifier(cells)
        if max(-low, high) >= EXACT_INTEGERS and _rounding_merges(distinct := distinct_of(cells)):
            notice = "has too many digits to compare as numbers, so it is read as categories"
            return _as_categories(cells, distinct, given, hints, out, notice=notice)
    parsed = reading.parsed
    skipped = reading.skipped_notice()
    notices = [skipped, None if given else value_labels.unused_labels_notice(cells, hints)]
    if kind == "duration" and parsed.ambiguous is not None:
        notices.append(parsed.note)
    column = Column(
        cells.name,
        kind,
        low=low + 0.0,  # never -0
        high=high + 0.0,
        gaps=n_missing,
        style=parsed.style if parsed.holds_for_new_rows else None,
        unit=parsed.unit,
        notes=tuple(filter(None, (parsed.note, skipped))),
        converted=parsed.note is not None,
    )
    proved = parsed.style is not None and parsed.ambiguous is None
    n_proofs = 0 if parsed.proofs is None else int(parsed.proofs.sum())
    return Inferred(
        column,
        tuple(filter(None, notices)),
        ordered.ambiguity_error(cells, kind, reading),
        reading.n_rows(parsed.ambiguous),
        (parsed.style, n_proofs) if proved and parsed.style else None,
        parsed.may_be_thousands,
    )


def _are_padded_codes(distinct: Distinct) -> bool:
    """Whether leading zeros pad codes to one width, as in 02134, and are not just typos."""
    texts = pc.utf8_trim_whitespace(distinct.values.cast(pa.large_string()))
    whole = matches(texts, "^[0-9]+$")
    padded = matches(texts, "^0[0-9]+$")
    if not padded.any():
        return False
    lengths = pc.binary_length(texts).to_numpy()
    width = lengths[padded].min()
    n_short = distinct.counts[whole & (lengths < width)].sum()
    if width == 2:  # months run from 01, but ages may start at 09
        return bool(not n_short and (padded.sum() > 1 or len(texts) <= _FEW_VALUES))
    return bool(n_short <= distinct.counts[padded].sum())


def _unreadable_are_dates(kind: Kind, reading: ordered.Reading) -> bool:
    """Whether a date column's unreadable cells look like dates too, and so are not categories."""
    if kind != "date" or reading.distinct is None or reading.unreadable is None:
        return False
    unreadable = reading.distinct.values.filter(reading.unreadable)[:100].to_pylist()
    return all(looks_like_date(text.strip()) for text in unreadable)


def _is_mixed(reading: ordered.Reading, values: NDArray[np.float64], n_fitting: int) -> bool:
    """Whether the words among a column's numbers are real values, so that it is categorical.

    They are if each is frequent on a short scale (1, 2, 3+), if they are many and varied (ticket
    codes), or if they are the majority.
    """
    if reading.unreadable is None or reading.distinct is None:
        return False
    unreadable = reading.distinct.counts[reading.unreadable]
    n_rows = n_fitting + unreadable.sum()
    n_numeric = len(np.unique(values[~np.isnan(values)]))
    is_scale = n_numeric <= _FEW_VALUES and unreadable.min() >= max(2, n_rows / 20)
    are_varied = len(unreadable) > _FEW_VALUES and unreadable.sum() > n_rows / 10
    are_majority = len(unreadable) >= n_numeric and unreadable.sum() >= n_fitting
    return bool(is_scale or (are_varied and reading.parsed.style is None) or are_majority)


def _rounding_merges(distinct: Distinct) -> bool:
    """Whether conversion to float merges over a tenth of a column's integers of 16 digits or more.

    A few collisions are allowed, as among timestamps in nanoseconds.
    """
    texts = distinct.values.filter(distinct.counts > 0).cast(pa.large_string())
    codes = texts.filter(pc.match_substring_regex(texts, r"^-?[1-9][0-9]{15,}$"))
    return len(pc.unique(codes.cast(pa.float64()))) < _NEARLY_UNIQUE * len(codes)


def named_like_identifier(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name.strip()) is not None


def _is_numeric_identifier(cells: Cells, values: NDArray[np.float64]) -> bool:
    if not named_like_identifier(cells.name):
        return False
    known = values[~np.isnan(values)]
    n_rows = cells.count(~np.isnan(values))
    if n_rows < _IDENTIFIER_ROWS or (known != np.floor(known)).any():
        return False
    if np.abs(known).max() >= EXACT_INTEGERS:
        return len(distinct_of(cells).values) >= _NEARLY_UNIQUE * n_rows
    return len(np.unique(known)) >= _NEARLY_UNIQUE * n_rows


def _is_text_identifier(distinct: Distinct, hints: Hints) -> bool:
    counts = distinct.counts
    if len(counts) < _NEARLY_UNIQUE * _IDENTIFIER_ROWS or _repeat_too_often(distinct, hints):
        return False
    texts = distinct.values.cast(pa.large_string())
    counts = counts[~are_markers(texts, MISSING_MARKERS | hints.markers)]
    n_rows = int(counts.sum())
    return n_rows >= _IDENTIFIER_ROWS and int(np.count_nonzero(counts)) >= _NEARLY_UNIQUE * n_rows


def _repeat_too_often(distinct: Distinct, hints: Hints) -> bool:
    """Whether the commonest value is so frequent that the column cannot be an identifier."""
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
    if not given and _is_text_identifier(distinct, hints):
        return _left_out_identifier(cells)
    if cells.value_labels:
        cells = value_labels.as_labels(cells)
        distinct = distinct_of(cells)
    if len(distinct.values) > limits.CATEGORIES:
        raise DataError(
            f"Column {quote(cells.name)} has {len(distinct.values):,} categories; the limit is "
            f"{limits.CATEGORIES:,}. Give it the kind 'ignore' (kinds= or --ignore)."
        )
    exact = given == "exact"
    form = form_of(cells)
    n_rows = cells.count()
    found = find_categories(distinct, form, frozenset() if exact else hints.markers, exact)
    if np.inf in found.values or -np.inf in found.values:
        raise DataError(
            f"Column {quote(cells.name)} holds infinity. Use a missing value or a word."
        )
    n_missing = n_rows - int(distinct.counts @ (found.codes >= 0))
    if n_missing == n_rows:
        return _left_out(cells, "empty")
    distinct.expand(found.codes, out)
    notices = tuple(filter(None, (notice, *found.notices)))
    notes = tuple(filter(None, (note, *notices, *found.notes)))
    declared = form == "declared"
    column = Column(
        cells.name,
        given or "category",
        found.values,
        gaps=n_missing,
        notes=notes,
        declared=declared,
        ordered=declared and cells.data.type.ordered,
    )
    return Inferred(column, notices)


def _left_out(cells: Cells, reason: str) -> Inferred:
    return Inferred(Column(cells.name, "ignore", notes=(reason,)))


def _left_out_identifier(cells: Cells) -> Inferred:
    notice = (
        "left out as an identifier, as its rows (nearly) all differ. "
        "To use it, give its kind with kinds= or --kind"
    )
    column = Column(cells.name, "ignore", notes=("an identifier",), identifier=True)
    return Inferred(column, (notice,))
