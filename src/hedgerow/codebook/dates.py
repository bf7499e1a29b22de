"""Dates as people write them, read as seconds since 1970 (UTC)."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.parsed import Parsed

FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799
"""The years 1 to 9999."""
ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}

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
_NAME, _TH = rf"(?P<name>{'|'.join(_MONTH_NUMBERS)})\.?", "(?:st|nd|rd|th)?"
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
    )
]
_SHAPES = [re.compile(form) for form in (_EITHER_ORDER, *_FORMS)]
_UNCLEAR_YEARS = range(45, 69)
"""Two-digit years below these are 20xx, and above them 19xx. These may be births or due dates."""


def looks_like_date(text: str) -> bool:
    return any(shape.match(text.lower()) for shape in _SHAPES)


def seconds_of(times: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    zone = getattr(times.type, "tz", None)
    micros = times.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return micros.to_numpy(zero_copy_only=False) / 1e6


def parse_dates(texts: pa.Array, prefer: str | None, given: str | None) -> Parsed:
    """Read trimmed texts. ``prefer`` is the order to use if they show none.

    The user's own order, ``given``, wins wherever some text reads in more than one.
    """
    texts = pc.replace_substring_regex(pc.utf8_lower(texts), "[\xa0\u202f]", " ")
    orders = {order: np.full(len(texts), np.nan) for order in ORDERS}
    left = np.arange(len(texts))
    for form in (_EITHER_ORDER, *_FORMS):
        parts = pc.extract_regex(texts.take(left), form)
        fits = parts.is_valid().to_numpy(zero_copy_only=False)
        if fits.any():
            fields, places = _fields(parts.filter(fits)), left[fits]
            for seconds in orders.values():
                seconds[places] = _seconds(fields)
            if form == _EITHER_ORDER:
                orders["mdy"][places] = _seconds(
                    fields | {"day": fields["month"], "month": fields["day"]}
                )
                backward = _seconds(fields | {"day": fields["year"], "year": fields["day"]})
                pattern = (
                    r"^\d\d[-/]\d\d[-/]\d\d(\D|$)" if given == "ymd" else r"^\d\d-\d\d-\d\d(\D|$)"
                )
                short = pc.match_substring_regex(texts.take(places), pattern).to_numpy(
                    zero_copy_only=False
                )
                orders["ymd"][places] = np.where(short, backward, np.nan)
            left = left[~fits]
    read = {order: int((~np.isnan(seconds)).sum()) for order, seconds in orders.items()}
    best = [order for order in ORDERS if read[order] == max(read.values())]

    def differing(among: Iterable[str]) -> NDArray[np.bool_]:
        readings = np.array([orders[order] for order in among])
        return np.fmax.reduce(readings) > np.fmin.reduce(readings)

    style = given if given and differing(ORDERS).any() else best[0] if len(best) == 1 else None
    order, differ = style or (prefer if prefer in best else None) or best[0], differing(best)
    note = (
        f"read as dates with the {ORDERS[order]} first"
        if style or differ.any()
        else "read as dates"
    )
    plain = pc.all(pc.match_substring_regex(texts, r"^(\d{4}-\d\d-\d\d|$)")).as_py()
    return Parsed(
        orders[order],
        style,
        None if style or not differ.any() else differ,
        note=None if plain else note,
    )


def _fields(parts: pa.StructArray) -> dict[str, NDArray[Any]]:
    texts = {field.name: parts.field(field.name) for field in parts.type}

    def place_in(name: str, words: list[str]) -> NDArray[np.int64]:
        places = pc.index_in(texts.pop(name), pa.array(words, parts.type[0].type))
        return places.to_numpy().astype(np.int64)

    fields = {
        "half": place_in("half", ["", "am", "pm"]),
        "east": place_in("east", ["-", "", "+"]) - 1,
    }
    if "name" in texts:
        fields["month"] = np.array(list(_MONTH_NUMBERS.values()))[
            place_in("name", list(_MONTH_NUMBERS))
        ]
    texts["micro"] = pc.utf8_rpad(texts["micro"], 6, "0")
    for name, digits in texts.items():
        fields[name] = pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()
    fields.setdefault("day", np.ones(len(parts), np.int64))
    fields["short"] = pc.binary_length(texts["year"]).to_numpy() == 2
    return fields


def _seconds(fields: dict[str, NDArray[Any]]) -> NDArray[np.float64]:
    """NaN where there is no such day or time."""
    year, month, day, hour = (fields[name] for name in ("year", "month", "day", "hour"))
    clear = ~fields["short"] | (year < _UNCLEAR_YEARS.start) | (year >= _UNCLEAR_YEARS.stop)
    year = year + fields["short"] * np.where(year < _UNCLEAR_YEARS.start, 2000, 1900)
    start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    date = start.astype("M8[D]") + (day - 1)
    real = clear & (year > 0) & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
    real &= (hour < np.where(fields["half"], 13, 24)) & (fields["minute"] < 60)
    real &= fields["second"] <= 60
    hour = np.where(fields["half"], hour % 12 + 12 * (fields["half"] - 1), hour)
    offset = fields["east"] * (60 * fields["zone_hour"] + fields["zone_minute"])
    minutes = (date.astype(np.int64) * 24 + hour) * 60 + fields["minute"] - offset
    return np.where(
        real, ((minutes * 60 + fields["second"]) * 10**6 + fields["micro"]) / 1e6, np.nan
    )
