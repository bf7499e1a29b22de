"""Reading a column as numbers or dates, the same way for training and for scoring."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow._cells import TWO_WAYS
from hedgerow.codebook import dates, numerals
from hedgerow.codebook.distinct import Distinct, distinct_of
from hedgerow.codebook.frame import Cells, as_data, form_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.spelling import NUMBER_GAP_MARKERS, are_markers
from hedgerow.codebook.strings import number_strings
from hedgerow.codebook.units import without_unit
from hedgerow.errors import DataError, quote
from hedgerow.schema import Kind

_PROBE = 200


@dataclass(frozen=True)
class Reading:
    """What came of reading a column. The values themselves are in the caller's array."""

    style: str | None = None
    doubtful_row: int | None = None
    """A row that reads two ways, if nothing in the column settles which."""
    unit: str = ""
    note: str | None = None
    leading_zeros: bool = False
    distinct: Distinct | None = None
    strays: NDArray[np.bool_] | None = None
    """Which of the distinct texts are neither gaps nor of the wanted kind, if any are."""


def read_ordered(
    cells: Cells,
    kind: Kind,
    hints: Hints,
    prefer: str | None,
    out: NDArray[np.float64],
    unit: str = "",
) -> Reading:
    """Write a column's numbers, or its dates as seconds, to ``out``. ``unit`` may follow them."""
    if form_of(cells) == "declared":
        cells = replace(
            cells, data=as_data(cells.data.cast(cells.data.type.value_type), cells.name)
        )
    form, reading = form_of(cells), Reading()
    if form == "text" and unit and unit not in numerals.SIGNS:
        reading = _read_text(without_unit(cells, unit), kind, hints, prefer, out)
        if reading.unit:
            raise DataError(
                f"Column {quote(cells.name)} is in {unit}, but has {reading.unit} signs."
            )
        reading = replace(reading, unit=unit, note=f"{reading.note or 'read as numbers'} in {unit}")
    elif form == "text":
        reading = _read_clean(cells, kind, hints, out) or _read_text(
            cells, kind, hints, prefer, out
        )
    elif isinstance(cells.data, np.ndarray):
        out[:] = cells.data
    elif form == "date":
        out[:] = dates.seconds_of(cells.data)
    else:
        out[:] = cells.data.cast(pa.float64(), safe=False).to_numpy()
    if form != "text" and (form == "date") != (kind == "date") and not np.isnan(out).all():
        raise DataError(f"{cells.at(int(np.argmin(np.isnan(out))))} is not a {kind}.")
    if kind == "number" and hints.number_markers:
        out[np.isin(out, hints.number_markers)] = np.nan
    if kind == "date" and (far := (out < dates.FIRST_SECOND) | (out > dates.LAST_SECOND)).any():
        row = cells.row_numbers[int(far.argmax())]
        raise DataError(f"Column {quote(cells.name)}, row {row}: the year is not from 1 to 9999.")
    return reading


def refuse_infinity(cells: Cells, values: NDArray[np.float64]) -> None:
    if (infinite := np.isinf(values)).any():
        raise DataError(
            f"{cells.at(int(infinite.argmax()))} is infinity. Use a large number or a gap."
        )


def refuse_strays(cells: Cells, kind: Kind, reading: Reading, training: bool) -> None:
    if reading.strays is None or reading.distinct is None:
        return
    row = reading.distinct.first_row(reading.strays)
    advice = "Correct it, or if it means a gap say so with missing= or --missing."
    if kind == "date" and dates.looks_like_date(str(cells.value(row)).strip()):
        advice = (
            "The day must exist, in the column's order, and years 45 to 68 need four digits. "
            f"{advice}"
        )
    if cells.row_numbers[row] == 1 and cells.delimiter is not None and cells.repeats is None:
        advice += " If this is a row of units, leave it out with skip_rows=[1] or --skip-row 1."
    if reading.unit:
        advice = f"The column is in {reading.unit}. {advice}"
    if training:
        advice += (
            f" If the column holds categories, say so with kinds={{{quote(cells.name)}: "
            f"'category'}} or --kind {quote(cells.name + '=category')}."
        )
    raise DataError(f"{cells.at(row)} cannot be read as a {kind}. {advice}")


def needs_settling(cells: Cells, kind: Kind, row: int) -> bool:
    """1.250 is a plain decimal, unless something suggests a country with decimal commas.

    That is a file with semicolons, a euro sign, or 950 beside 1.050, as no program writes them.
    """
    if kind == "date" or cells.delimiter == b";" or re.search("[,€]", str(cells.value(row))):
        return True
    texts = cells.data.cast(pa.large_string())
    return all(
        pc.any(pc.match_substring_regex(texts, sign)).as_py()
        for sign in (r"^\s*[1-9]\d\d\s*$", r"\.\d\d0\s*$")
    )


def ambiguity(cells: Cells, kind: Kind, row: int) -> DataError:
    if kind == "date":
        return DataError(
            f"{cells.at(row)} is ambiguous: every date in the column reads in two orders, such as "
            "day-first and month-first. Set date_order (--date-order) to 'dmy', 'mdy' or 'ymd'."
        )
    return DataError(
        f"{cells.at(row)} is ambiguous: its mark may separate thousands or decimals. "
        "Set decimal (--decimal) to the decimal mark, '.' or ','."
    )


def guess_kind(cells: Cells, hints: Hints) -> Kind:
    """What a spread of a text column's values looks like. Reading it all has the last word."""
    data, markers = cells.data, NUMBER_GAP_MARKERS | hints.markers

    def words(texts: list[str | None]) -> set[str]:
        return {text.strip() for text in set(texts) if text and text.strip().lower() not in markers}

    def fits(texts: set[str]) -> dict[Kind, int]:
        return {
            "date": sum(map(dates.looks_like_date, texts)),
            "number": sum(map(numerals.looks_like_number, texts)),
        }

    found = fits(sample := words(_spread(data)))
    if len(sample) < 2 or 0 < max(found.values()) < len(sample):
        # A mixture is judged in a way that does not depend on the order of the rows.
        found = fits(sample := words(_spread(pc.unique(data).sort())))
    return next((kind for kind, n in found.items() if n and 3 * n >= len(sample)), "category")


def _spread(data: pa.Array | pa.ChunkedArray) -> list[str | None]:
    """A few short runs from all over a column. Arrow's ``take`` would first join its chunks."""
    if len(data) <= _PROBE:
        return data.to_pylist()
    starts = range(0, len(data), len(data) // 8 + 1)
    return [text for start in starts for text in data.slice(start, _PROBE // 8).to_pylist()]


def _read_clean(cells: Cells, kind: Kind, hints: Hints, out: NDArray[np.float64]) -> Reading | None:
    """The quick way, for plain numerals and ISO dates. None if the column needs more care."""
    if hints.markers and kind == "date":
        return None  # a marker may itself be a date
    numbered, markers = number_strings(cells.data), NUMBER_GAP_MARKERS | hints.markers
    data = pa.chunked_array([numbered[0]]) if numbered else cells.data
    sample = [text for text in _spread(data) if text is not None]
    if gaps := {text for text in sample if text.strip().lower() in markers}:
        data = pc.if_else(pc.is_in(data, pa.array(gaps, data.type)), None, data)
    try:
        values = (
            dates.seconds_of(data.cast(pa.timestamp("us")))
            if kind == "date"
            else data.cast(pa.float64()).to_numpy()
        )
    except pa.ArrowInvalid:
        return None
    if kind == "date" or not _has_point(data):
        reading = Reading(leading_zeros=kind == "number" and numerals.has_leading_zeros(data))
    elif all(TWO_WAYS.fullmatch(text) for text in sample if "." in text and text not in gaps):
        return None
    else:
        reading = Reading(style=".")
    if numbered:
        Distinct(*numbered).spread(values, out)
    else:
        out[:] = values
    return reading


def _has_point(data: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[2] for chunk in data.chunks)
    return any(text and (np.frombuffer(text, np.uint8) == ord(".")).any() for text in texts)


def _read_text(
    cells: Cells, kind: Kind, hints: Hints, prefer: str | None, out: NDArray[np.float64]
) -> Reading:
    distinct = distinct_of(cells)
    texts = pc.utf8_trim_whitespace(distinct.values)
    gaps = are_markers(texts, NUMBER_GAP_MARKERS | hints.markers)
    texts = pc.if_else(gaps, pa.scalar("", texts.type), texts)
    parsed = (dates.parse_dates if kind == "date" else numerals.parse_numbers)(
        texts, prefer, hints.style(kind)
    )
    distinct.spread(parsed.values, out)
    strays = np.isnan(parsed.values) & ~gaps
    return Reading(
        parsed.style,
        None if parsed.doubtful is None else distinct.first_row(parsed.doubtful),
        parsed.unit,
        parsed.note,
        kind == "number" and numerals.has_leading_zeros(texts),
        distinct,
        strays if strays.any() else None,
    )


def style_of_table(shown: set[str | None]) -> str | None:
    """The style that a table's other columns prove, if they agree.

    A decimal point elsewhere does not settle 1,250: programs write one in every country.
    """
    styles = shown - {None}
    return styles.pop() if len(styles) == 1 and styles != {"."} else None
