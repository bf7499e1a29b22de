"""Reading a column as numbers, dates, times or durations, the same for training and scoring."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook import value_labels
from hedgerow.codebook.frames.cells import Cells, as_data, form_of, seconds_of
from hedgerow.codebook.frames.distinct import Distinct, distinct_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.markers import UNREADABLE
from hedgerow.codebook.parse import dates, numbers, times
from hedgerow.codebook.parse.spellings import NUMBER_MISSING_MARKERS, are_markers
from hedgerow.codebook.parse.strings import dictionary_encode_strings
from hedgerow.codebook.parse.styles import CELLS_PER_PROOF, STYLE_NAMES, Known, Parsed
from hedgerow.codebook.parse.units import unit_of, without_unit
from hedgerow.errors import DataError, count, quote, quote_some
from hedgerow.io.cells import AMBIGUOUS_NUMERAL
from hedgerow.schema import CODE_RANGES, SECONDS_A_DAY, Kind

_SAMPLE_SIZE = 200  # A sample is enough to guess a kind, since every cell is checked later.
_FEW_VALUES = 10  # Among no more distinct texts than this, 401k may be a word.
_EXAMPLES = 3
_PLAIN_NUMERAL = re.compile(r"-?[0-9]+\.?[0-9]*")
_MAY_BE_ORDERED = re.compile("(?i)[0-9]|inf")
_PARSERS = {
    "number": numbers.parse_numbers,
    "date": dates.parse_dates,
    "time": times.parse_times,
    "duration": times.parse_durations,
}
_REMEDIES = {
    "number": "Set decimal (--decimal) to the decimal mark, '.' or ','.",
    "date": "Set date_order (--date-order) to 'dmy', 'mdy' or 'ymd'.",
    "duration": "Write hours, minutes and seconds, as in 0:12:30. To train on times of day, "
    "give the column the kind 'time' (kinds= or --kind).",
}
_AMBIGUITIES = {
    "number": "its mark may separate thousands or decimals",
    "date": "every date in the column reads in two orders, such as day-first and month-first",
    "duration": "it may be hours and minutes, or minutes and seconds",
}


@dataclass(frozen=True)
class Reading:
    """The outcome of parsing a column, apart from the codes, which go to the caller's array."""

    parsed: Parsed = Parsed(np.empty(0))  # noqa: RUF009
    distinct: Distinct | None = None
    """The texts that ``parsed`` describes. None where they were all plain, or were not text."""
    unreadable: NDArray[np.bool_] | None = None
    """A mask of the distinct texts that are neither missing nor of the wanted kind, if any."""
    leading_zeros: bool = False
    skipped: NDArray[np.bool_] | None = None
    """A mask of the unreadable texts that were taken for missing values, as the user asked."""

    def first_row(self, chosen: NDArray[np.bool_] | None) -> int:
        assert self.distinct
        assert chosen is not None
        return self.distinct.first_row(chosen)

    def n_rows(self, chosen: NDArray[np.bool_] | None) -> int:
        return 0 if chosen is None or not self.distinct else int(self.distinct.counts[chosen].sum())

    def skipped_notice(self) -> str | None:
        """The notice that unreadable cells were taken for missing values, or None if none were."""
        if self.distinct is None or self.skipped is None:
            return None
        examples = self.distinct.values.filter(self.skipped)[:_EXAMPLES].to_pylist()
        return f"took unreadable cells such as {quote_some(examples)} for missing values"


def read_ordered(
    cells: Cells, kind: Kind, hints: Hints, known: Known, out: NDArray[np.float64]
) -> Reading:
    """Parse a column as numbers, dates, times or durations, and write its codes to ``out``.

    The caller must refuse any unreadable or ambiguous text that the result reports.
    """
    hints = value_labels.with_both_forms(cells, hints)
    cells = value_labels.as_codes(cells)
    if form_of(cells) == "declared":
        decoded = cells.data.cast(cells.data.type.value_type)
        cells = replace(cells, data=as_data(decoded, cells.name))
    if form_of(cells) == "text":
        reading = _read_text_with_unit(cells, kind, hints, known, out)
    else:
        reading = Reading()
        _read_typed(cells, kind, out)

    if codes := hints.missing_codes(kind):
        out[np.isin(out, codes)] = np.nan
    if kind in CODE_RANGES:
        _keep_in_range(cells, kind, out)
    return reading


def read_with_any_unit(
    cells: Cells, kind: Kind, hints: Hints, known: Known, out: NDArray[np.float64]
) -> Reading:
    """Parse a column with ``read_ordered``. If cells fail, find a unit such as kg and retry."""
    reading = read_ordered(cells, kind, hints, known, out)
    all_read = reading.unreadable is None and reading.skipped is None
    if all_read or kind != "number" or known.unit or reading.distinct is None:
        return reading
    unit = unit_of(reading.distinct, hints.markers, are_numbers=True)
    return read_ordered(cells, kind, hints, replace(known, unit=unit), out) if unit else reading


def _keep_in_range(cells: Cells, kind: Kind, out: NDArray[np.float64]) -> None:
    """Refuse codes beyond their kind's range, but move dates that are only just beyond it inside.

    Databases write the calendar's first and last moment for "never" and "for ever". A time zone,
    or rounding to a float, can carry those into the year 0 or 10000.
    """
    low, high = CODE_RANGES[kind]
    if not (far := (out < low) | (out > high)).any():
        return
    if kind == "date":
        far = (out < low - SECONDS_A_DAY) | (out > high + SECONDS_A_DAY)
        if form_of(cells) == "date" and not getattr(cells.data.type, "tz", None):
            years = pc.year(cells.data).to_numpy()
            far |= (years < dt.MINYEAR) | (years > dt.MAXYEAR)
    if far.any():
        limit = "the year is not from 1 to 9999" if kind == "date" else f"it is too long a {kind}"
        row = cells.row_numbers[int(far.argmax())]
        raise DataError(f"Column {quote(cells.name)}, row {row}: {limit}.")
    out.clip(low, high, out=out)


def _read_text_with_unit(
    cells: Cells, kind: Kind, hints: Hints, known: Known, out: NDArray[np.float64]
) -> Reading:
    style = hints.style(kind) or known.style
    known = replace(known, style=style, semicolons=cells.delimiter == b";")
    if not (unit := known.unit) or unit in numbers.SIGNS:
        clean = _read_clean(cells, kind, hints, known, out)
        return clean or _read_text(cells, kind, hints, known, out)
    reading = _read_text(without_unit(cells, unit), kind, hints, known, out)
    if reading.parsed.unit:  # the unit stood before the numbers, as in CHF 40
        return reading
    note = f"{reading.parsed.note or 'read as numbers'} in {unit}"
    return replace(reading, parsed=replace(reading.parsed, unit=unit, note=note))


def _read_typed(cells: Cells, kind: Kind, out: NDArray[np.float64]) -> None:
    form = form_of(cells)
    if isinstance(cells.data, np.ndarray):
        out[:] = cells.data
    elif form in ("number", "boolean"):
        form = "number"
        is_float = cells.data.type == pa.float64()  # even a cast to the same type takes time
        out[:] = (cells.data if is_float else cells.data.cast(pa.float64(), safe=False)).to_numpy()
    else:
        out[:] = seconds_of(cells.data)
    # A workbook may store a time of day as a duration, or the reverse.
    alike = {form, kind} == {"time", "duration"}
    if form != kind and not alike and not np.isnan(out).all():
        raise DataError(f"{cells.at(int(np.argmin(np.isnan(out))))} is not a {kind}.")


def refuse_infinity(cells: Cells, values: NDArray[np.float64]) -> None:
    if (infinite := np.isinf(values)).any():
        raise DataError(
            f"{cells.at(int(infinite.argmax()))} is infinity. Use a large number or no value."
        )


def refuse_unreadable(
    cells: Cells, kind: Kind, hints: Hints, reading: Reading, training: bool
) -> None:
    """Raise an error, with advice, at the first cell that could not be read as ``kind``."""
    if reading.unreadable is None or reading.distinct is None:
        return
    row = reading.first_row(reading.unreadable)
    parsed = reading.parsed
    cell = str(cells.value(row)).strip()
    advice = []
    unreadable = reading.distinct.values.filter(reading.unreadable).to_pylist()
    if others := [text for text in unreadable if text.strip() != cell]:
        advice.append(f"Nor can {quote_some(others)}.")
    if parsed.unit:
        advice.append(f"The column is in {parsed.unit}.")
    if parsed.style and parsed.ambiguous is not None:
        example = quote(cells.value(reading.first_row(parsed.ambiguous)))
        source = "as asked" if training else "as asked or as in training"
        advice.append(
            f"The column is read with {STYLE_NAMES[parsed.style]}, {source}, because {example} "
            f"reads two ways. If that is wrong: {_REMEDIES[kind]}"
        )
    elif kind == "date" and dates.looks_like_date(cell):
        advice.append(
            "The day must exist, in the column's order, and years 45 to 68 need four digits."
        )
    elif kind == "number" and numbers.looks_like_number(cell):
        advice.append("If its decimal mark is the cause, set decimal (--decimal).")
    advice.append("Correct it, or if it means a missing value say so with missing= or --missing.")
    if not hints.skips_unreadable:
        advice.append(
            f"To make all such cells missing, use missing={{{quote(cells.name)}: "
            f"{UNREADABLE!r}}} or --missing {quote(f'{cells.name}={UNREADABLE}')}."
        )
    if cells.row_numbers[row] == 1 and cells.delimiter is not None and cells.repeats is None:
        advice.append("If this is a row of units, leave it out with skip_rows=[1] or --skip-row 1.")
    if training:
        advice.append(
            f"If the column holds categories, say so with kinds={{{quote(cells.name)}: "
            f"'category'}} or --kind {quote(cells.name + '=category')}."
        )
    raise DataError(f"{cells.at(row)} cannot be read as a {kind}. {' '.join(advice)}")


def ambiguity_error(cells: Cells, kind: Kind, reading: Reading) -> DataError | None:
    """The error to raise for ambiguous text that nothing resolves, or None if there is none."""
    parsed = reading.parsed
    if not parsed.is_unresolved:
        return None
    row = reading.first_row(parsed.ambiguous)
    if not (n_proofs := reading.n_rows(parsed.proofs)):
        return DataError(f"{cells.at(row)} is ambiguous: {_AMBIGUITIES[kind]}. {_REMEDIES[kind]}")
    return DataError(
        f"{cells.at(reading.first_row(parsed.proofs))} is ambiguous: it may be a typo, and "
        f"{count(n_proofs, 'such cell')} cannot settle how to read "
        f"{count(reading.n_rows(parsed.ambiguous), 'cell')} such as {quote(cells.value(row))}. "
        f"Correct it. Or: {_REMEDIES[kind]}"
    )


def begins_with_word(cells: Cells) -> bool:
    """Whether a text column's first cell has no digit, and does not mean a missing value."""
    first = ((len(cells.data) and cells.value(0)) or "").strip().lower()
    return first not in NUMBER_MISSING_MARKERS and not _MAY_BE_ORDERED.search(first)


def are_words(texts: pa.Array) -> bool:
    """Whether the distinct texts are few, and none has a digit or "inf" as a number would."""
    if len(texts) > _SAMPLE_SIZE:
        return False
    return not _MAY_BE_ORDERED.search(" ".join(filter(None, texts.to_pylist())))


def guess_kind(cells: Cells, hints: Hints) -> Kind:
    """Guess a text column's kind from a sample. Parsing the whole column may overturn the guess."""
    data = cells.data
    markers = NUMBER_MISSING_MARKERS | hints.markers

    def words(texts: list[str | None]) -> set[str]:
        return set(map(str.strip, filter(None, set(texts) - _markers_among(texts, markers))))

    def fits(texts: set[str]) -> dict[Kind, int]:
        return {
            "date": sum(map(dates.looks_like_date, texts)),
            "number": sum(map(numbers.looks_like_number, texts)),
        }

    sample = words(_spread_sample(data).unique().to_pylist())
    if len(sample) > 1 and all(map(_PLAIN_NUMERAL.fullmatch, sample)):
        return "number"
    if len(sample) > 1 and not _MAY_BE_ORDERED.search(" ".join(sample)):
        return "category"
    found = fits(sample)
    if len(sample) < 2 or 0 < max(found.values()) < len(sample) or times.temporal_kind(sample):
        # A mixture is judged in a way that does not depend on the order of the rows.
        sample = words(_spread_sample(pc.unique(data).sort()).to_pylist())
        found = fits(sample)
    if found["number"] < len(sample) <= _FEW_VALUES:  # beside a few words, 401k is a word too
        found["number"] = fits({text for text in sample if text[-1] != "k"})["number"]
    guesses = (kind for kind, n in found.items() if n and 3 * n >= len(sample))
    kind = next(guesses, None) or times.temporal_kind(sample) or "category"
    return "category" if kind in ("time", "duration") and times.are_codes(pc.unique(data)) else kind


def _markers_among(texts: list[Any], markers: frozenset[str]) -> set[str]:
    distinct = set(filter(None, texts)) | {""}.intersection(texts)
    if markers.isdisjoint(map(str.lower, map(str.strip, distinct))):
        return set()
    return {text for text in distinct if text.strip().lower() in markers}


def _spread_sample(data: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Sample a few short runs from all over a column. Arrow's ``take`` would join its chunks."""
    if len(data) <= _SAMPLE_SIZE:
        return data
    runs = [
        data.slice(start, _SAMPLE_SIZE // 8) for start in range(0, len(data), len(data) // 8 + 1)
    ]
    if isinstance(data, pa.ChunkedArray):
        runs = [chunk for run in runs for chunk in run.chunks]
    return pa.concat_arrays(runs)


def _read_clean(
    cells: Cells, kind: Kind, hints: Hints, known: Known, out: NDArray[np.float64]
) -> Reading | None:
    """Parse plain numerals or ISO dates by Arrow's fast cast. Return None for any other column."""
    if kind != "number" and (kind != "date" or hints.markers):  # a marker may itself be a date
        return None
    encoded = dictionary_encode_strings(cells.data)
    markers = NUMBER_MISSING_MARKERS | hints.markers
    data = pa.chunked_array([encoded[0]]) if encoded else cells.data
    sample = [text for text in _spread_sample(data).to_pylist() if text is not None]
    if missing := _markers_among(sample, markers):
        data = pc.if_else(pc.is_in(data, pa.array(missing, data.type)), None, data)
    try:
        if kind == "date":
            values = seconds_of(data.cast(pa.timestamp("us")))
        else:
            values = data.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if kind == "number" and _has_point(data):
        decimals = [text for text in sample if "." in text and text not in missing]
        proofs = filterfalse(AMBIGUOUS_NUMERAL.fullmatch, decimals)
        has_enough_proofs = any(islice(proofs, len(decimals) // CELLS_PER_PROOF, None))
        if known.style == "," or not has_enough_proofs:
            return None
        reading = Reading(Parsed(np.empty(0), ".", holds_for_new_rows=False))
    else:
        may_be_codes = kind == "number" and known.training_range is None
        reading = Reading(leading_zeros=may_be_codes and numbers.has_leading_zeros(data))
    if encoded:
        Distinct(*encoded).expand(values, out)
    else:
        out[:] = values
    return reading


def _has_point(data: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[2] for chunk in data.chunks)
    return any(text and (np.frombuffer(text, np.uint8) == ord(".")).any() for text in texts)


def _read_text(
    cells: Cells, kind: Kind, hints: Hints, known: Known, out: NDArray[np.float64]
) -> Reading:
    distinct = distinct_of(cells)
    texts = pc.utf8_trim_whitespace(distinct.values)
    missing = are_markers(texts, NUMBER_MISSING_MARKERS | hints.markers)
    texts = pc.if_else(missing, pa.scalar("", texts.type), texts)
    parsed = _PARSERS[kind](texts, distinct.counts, known)
    distinct.expand(parsed.values, out)
    unreadable = np.isnan(parsed.values) & ~missing
    leading_zeros = kind == "number" and numbers.has_leading_zeros(texts)
    reading = Reading(parsed, distinct, unreadable if unreadable.any() else None, leading_zeros)
    if not (hints.skips_unreadable and unreadable.any()):
        return reading
    # A cell in another style could be read if it came alone. It is still refused, so that a row's
    # value never depends on the rows that come with it.
    alone = replace(known, unit=known.unit or parsed.unit)
    values = _PARSERS[kind](texts.filter(unreadable), distinct.counts[unreadable], alone).values
    skipped = unreadable.copy()
    skipped[unreadable] = np.isnan(values)
    unreadable &= ~skipped
    return replace(
        reading,
        parsed=replace(parsed, note=parsed.note or f"read as {kind}s"),
        unreadable=unreadable if unreadable.any() else None,
        skipped=skipped if skipped.any() else None,
    )
