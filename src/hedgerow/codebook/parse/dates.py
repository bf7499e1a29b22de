"""Dates as people write them, read as seconds since 1970 (UTC)."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.parse.patterns import lowered, matches
from hedgerow.codebook.parse.styles import CELLS_PER_PROOF, STYLE_NAMES, Known, Parsed

_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
]  # fmt: skip
_MONTH_NUMBERS = {
    spelling: number
    for number, month in enumerate(_MONTHS, 1)
    for spelling in (month, month[:3], month[:4])
}
_DAY, _MONTH, _YEAR = r"(?P<day>[0-9]{1,2})", r"(?P<month>[0-9]{1,2})", r"(?P<year>[0-9]{4})"
_SHORT_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_NAME = rf"(?P<name>{'|'.join(_MONTH_NUMBERS)})\.?"
_TH = "(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<micro>[0-9]{1,6})[0-9]*)?)? ?(?P<half>am|pm)?"
    r" ?(?:z|utc|gmt)?(?:(?P<east>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
_EITHER_ORDER = rf"^{_DAY}[-/]{_MONTH}[-/]{_SHORT_YEAR}{_TIME}$"
_FORMS = [
    f"^{date}{_TIME}$"
    for date in (
        rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",  # nobody writes the month first with dots
        r"(?P<day>[0-9]{2})\.(?P<month>[0-9]{2})\.(?P<year>[0-9]{2})",
        rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])",
        rf"(?:[a-z]{{3,9}}, )?{_DAY}{_TH}[-. /]+{_NAME}[-, /]+{_SHORT_YEAR}",
        rf"(?:[a-z]+day,? )?{_NAME}[- ]{_DAY}{_TH}[-, ]+{_YEAR}",
        rf"{_NAME}[- ]{_YEAR}",
        rf"{_YEAR}[- /]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[- /]?{_YEAR}",
        rf"{_YEAR}-{_MONTH}-{_DAY}/[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}",  # a week, as pandas writes it
    )
]
_ANY_SHAPE = re.compile(re.sub(r"\?P<\w+>", "?:", "|".join((_EITHER_ORDER, *_FORMS))))
_UNCLEAR_YEARS = range(45, 69)
"""The two-digit years that may be births or due dates. Lower ones are 20xx, and higher 19xx."""


def looks_like_date(text: str) -> bool:
    return _ANY_SHAPE.match(text.lower()) is not None


def parse_dates(texts: pa.Array, counts: NDArray[np.int64], known: Known) -> Parsed:
    """Parse trimmed texts as dates, each held by ``counts`` rows. A period is its first day."""
    texts = lowered(texts)
    readings = _in_each_order(texts, year_first=known.style == "ymd")
    fits = {order: ~np.isnan(seconds) for order, seconds in readings.items()}
    best_order = max(_ORDERS, key=lambda order: counts[fits[order]].sum())
    every = np.array(list(readings.values()))
    ambiguous = np.fmax.reduce(every) > np.fmin.reduce(every)
    proofs = {order: fits[best_order] & ~fits[order] for order in _ORDERS if order != best_order}
    n_proofs = {order: counts[proof].sum() for order, proof in proofs.items()}
    proved = all(
        counts[fits[best_order] & fits[order] & (readings[order] != readings[best_order])].sum()
        <= CELLS_PER_PROOF * n_proofs[order]
        for order in proofs
    )

    style = best_order if proved and (ambiguous.any() or all(n_proofs.values())) else None
    if ambiguous.any():
        style = known.style or style or known.fallback
    note = f"read as dates with {STYLE_NAMES[style]}" if style else "read as dates"
    iso = pc.all(pc.match_substring_regex(texts, r"^(\d{4}-\d\d-\d\d([t ]|$)|$)")).as_py()
    return Parsed(
        readings[style or best_order],
        style,
        ambiguous=ambiguous if ambiguous.any() and not (proved and style == best_order) else None,
        is_unresolved=style is None and bool(ambiguous.any()),
        proofs=np.logical_and(*proofs.values()) if style in (best_order, None) else None,
        note=None if iso else note,
    )


def _in_each_order(texts: pa.Array, year_first: bool) -> dict[str, NDArray[np.float64]]:
    """Parse the texts to seconds in each date order, with NaN where one does not fit.

    24/12/01 is read with the year first only if ``year_first`` is set.
    """
    readings = {order: np.full(len(texts), np.nan) for order in _ORDERS}
    unmatched = np.arange(len(texts))
    for form in (_EITHER_ORDER, *_FORMS):
        parts = pc.extract_regex(texts.take(unmatched), form)
        fits = parts.is_valid().to_numpy(zero_copy_only=False)
        if not fits.any():
            continue
        fields = _fields(parts.filter(fits))
        found = unmatched[fits]
        unmatched = unmatched[~fits]
        seconds = _seconds(fields)
        for reading in readings.values():
            reading[found] = seconds
        if form == _EITHER_ORDER:
            day, month, year = fields["day"], fields["month"], fields["year"]
            readings["mdy"][found] = _seconds(fields | {"day": month, "month": day})
            mark = "[-/]" if year_first else "-"
            short = matches(texts.take(found), rf"^\d\d({mark}\d\d){{2}}(\D|$)")
            backward = _seconds(fields | {"day": year, "year": day})
            readings["ymd"][found] = np.where(short, backward, np.nan)
    return readings


def _fields(parts: pa.StructArray) -> dict[str, NDArray[Any]]:
    """Convert the matched groups of a date pattern to integer arrays, such as year and month."""
    texts = {field.name: parts.field(field.name) for field in parts.type}

    def position_in(name: str, words: list[str]) -> NDArray[np.int64]:
        positions = pc.index_in(texts.pop(name), pa.array(words, parts.type[0].type))
        return positions.to_numpy().astype(np.int64)

    fields = {
        "half": position_in("half", ["", "am", "pm"]),
        "east": position_in("east", ["-", "", "+"]) - 1,
    }
    if "name" in texts:
        numbers = np.array(list(_MONTH_NUMBERS.values()))
        fields["month"] = numbers[position_in("name", list(_MONTH_NUMBERS))]
    texts["micro"] = pc.utf8_rpad(texts["micro"], 6, "0")
    for name, digits in texts.items():
        fields[name] = pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()
    if "quarter" in fields:
        fields["month"] = 3 * fields["quarter"] - 2
    fields.setdefault("day", np.ones(len(parts), np.int64))
    fields["short"] = pc.binary_length(texts["year"]).to_numpy() == 2
    return fields


def _seconds(fields: dict[str, NDArray[Any]]) -> NDArray[np.float64]:
    """Convert date fields to seconds since 1970 (UTC), or to NaN if there is no such moment."""
    year, month, day, hour = (fields[name] for name in ("year", "month", "day", "hour"))
    clear = ~fields["short"] | (year < _UNCLEAR_YEARS.start) | (year >= _UNCLEAR_YEARS.stop)
    year = year + fields["short"] * np.where(year < _UNCLEAR_YEARS.start, 2000, 1900)
    start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    date = start.astype("M8[D]") + (day - 1)
    exists = clear & (year > 0) & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
    exists &= (hour < np.where(fields["half"], 13, 24)) & (fields["minute"] < 60)
    exists &= fields["second"] <= 60
    hour = np.where(fields["half"], hour % 12 + 12 * (fields["half"] - 1), hour)
    offset = fields["east"] * (60 * fields["zone_hour"] + fields["zone_minute"])
    minutes = (date.astype(np.int64) * 24 + hour) * 60 + fields["minute"] - offset
    microseconds = (minutes * 60 + fields["second"]) * 10**6 + fields["micro"]
    return np.where(exists, microseconds / 1e6, np.nan)
