"""Times of day and durations as people write them, read as seconds."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.parse.patterns import lowered, matches
from hedgerow.codebook.parse.styles import CELLS_PER_PROOF, STYLE_NAMES, Known, Parsed
from hedgerow.schema import SECONDS_A_DAY, Kind

_SIXTY = "[0-5][0-9]"
_AMOUNT = r"[0-9]{1,12}(?:\.[0-9]+)?"
_SECONDS = rf"(?P<s>{_SIXTY}(?:[.,][0-9]+)?)"
_TIME = (
    rf"^(?P<h>[01]?[0-9]|2[0-3])(?::(?P<m>{_SIXTY})(?::{_SECONDS})?)? ?(?P<half>(?:[ap]\.?m\.?)?)$"
)
_UNITS = {
    "w": ("w|wks?|weeks?", 7 * SECONDS_A_DAY),
    "d": ("d|days?", SECONDS_A_DAY),
    "h": ("h|hrs?|hours?", 3_600),
    "m": ("m|mins?|minutes?", 60),
    "s": ("s|secs?|seconds?", 1),
    "ms": ("ms", 0.001),
}
_SIGN = "(?P<minus>[-−]?)"
_WITH_UNITS = (
    f"^{_SIGN}"
    + "".join(
        rf"(?:(?P<{name}>{_AMOUNT}) ?(?:{words}),? ?)?" for name, (words, _) in _UNITS.items()
    )
    + "$"
)
_CLOCK = rf"^{_SIGN}(?P<h>[0-9]{{1,9}}):(?P<m>{_SIXTY}):{_SECONDS}$"
_SHORT_CLOCK = {
    "h:m": rf"^{_SIGN}(?P<h>[0-9]{{1,9}}):(?P<m>{_SIXTY})$",
    "m:s": rf"^{_SIGN}(?P<m>[0-9]{{1,9}}):(?P<s>{_SIXTY})$",
}
_DURATIONS = (
    _CLOCK,
    _WITH_UNITS,
    rf"^{_SIGN}(?P<m>[0-9]{{1,9}}):(?P<s>{_SIXTY}[.,][0-9]+)$",
    # As Python and pandas write it. Only the days have the sign.
    rf"^(?P<d>-?[0-9]{{1,9}}) days?,? \+?(?P<h>[0-9]{{1,2}}):(?P<m>{_SIXTY}):{_SECONDS}$",
    # ISO 8601, without years and months, whose lengths vary.
    rf"^{_SIGN}p(?:(?P<w>{_AMOUNT})w)?(?:(?P<d>{_AMOUNT})d)?"
    rf"(?:t(?:(?P<h>{_AMOUNT})h)?(?:(?P<m>{_AMOUNT})m)?(?:(?P<s>{_AMOUNT})s)?)?$",
)
_DURATION_SHAPES = [re.compile(form) for form in (*_DURATIONS, _SHORT_CLOCK["h:m"])]
_DAWN = 6  # Clock text that starts before this hour and ends before noon is a duration.
_NOON = 12
_MAJORITY = 2 / 3  # This share of texts decides the kind, so that a few typos do not.
_MAX_LENGTH_RATIO = 10
"""12:30 is not minutes and seconds if every cell that shows its seconds is this much longer."""
_PAIR = "^(?P<left>[0-9]{1,9}):(?P<right>[0-9]{1,9})$"


def temporal_kind(texts: set[str]) -> Kind | None:
    """Whether most of the trimmed texts are "time"s of day or "duration"s. None if neither.

    02:55:10 has the same seconds either way. Such a column holds durations if it starts before six
    and never reaches noon. Amounts in one unit, such as 15 min, are left to be numbers.
    """
    n_texts = len(texts)
    texts = {text.lower() for text in texts if re.search("[0-9]", text)}
    times = {text for text in texts if re.match(_TIME, text) and not text.isdecimal()}
    durations = {text for text in texts if any(shape.match(text) for shape in _DURATION_SHAPES)}
    hours = [int(found["h"]) for text in durations if (found := re.match(_CLOCK, text))]
    brief = bool(hours) and min(hours) < _DAWN and max(hours) < _NOON
    if len(times) >= len(durations) and not (brief and times <= durations):
        return "time" if len(times) > _MAJORITY * n_texts else None
    amounts = [found for text in durations if (found := re.match(_WITH_UNITS, text))]
    units = {name for found in amounts for name in _UNITS if found[name]}
    in_one_unit = len(amounts) == len(durations) and len(units) == 1
    return "duration" if len(durations) > _MAJORITY * n_texts and not in_one_unit else None


def are_codes(texts: pa.Array) -> bool:
    """Whether a column's distinct texts are codes that only look like times: 3M, 70:30 or 3:5."""
    texts = pc.utf8_trim_whitespace(texts.filter(pc.match_substring_regex(texts, "[0-9]")))
    has = partial(matches, texts)
    if has(_PAIR).all():
        pairs = pc.extract_regex(texts, _PAIR)
        left, right = (pairs.field(side).cast(pa.int64()).to_numpy() for side in range(2))
        no_clock = not has(f":{_SIXTY}$").all() and not has("^0[0-9]").any()  # 09:15 is a clock
        return no_clock or bool((left + right == 100).all())
    with_m, with_days, with_hours = (
        has(f"(?i)[0-9] ?{unit}").any() for unit in ("m([^a-z]|$)", "[dw]", "([hs:]|ms)")
    )
    may_be_months = with_m and with_days and not with_hours and not has("(?i)^-?p").any()
    return bool(may_be_months or has(f"^{_AMOUNT} ?[A-Z]$").mean() > _MAJORITY)


def parse_times(texts: pa.Array, _counts: NDArray[np.int64], _known: Known) -> Parsed:
    """Parse trimmed texts such as 15:27, 15:27:03.5 and 3 pm to seconds since midnight."""
    texts = lowered(texts)
    seconds = _seconds(texts, _TIME)
    half = pc.struct_field(pc.extract_regex(texts, _TIME), "half").fill_null("")
    morning, afternoon = (np.asarray(pc.starts_with(half, letter)) for letter in "ap")
    noon = _NOON * 3_600
    seconds[(morning | afternoon) & (seconds >= noon + 3_600)] = np.nan
    seconds[afternoon & (seconds < noon)] += noon
    seconds[morning & (seconds >= noon)] -= noon
    seconds[np.asarray(pc.utf8_is_decimal(texts))] = np.nan  # a bare 15 is a number
    iso = pc.all(pc.match_substring_regex(texts, r"^(\d\d:\d\d(:[\d.]+)?)?$")).as_py()
    return Parsed(np.rint(seconds * 1e6) / 1e6, note=None if iso else "read as times of day")


def parse_durations(texts: pa.Array, counts: NDArray[np.int64], known: Known) -> Parsed:
    """Parse trimmed texts such as 02:55:10, 10h 10m, 2 days 03:00:00 and PT1H30M to seconds.

    12:30 is ambiguous. Beside enough cells such as 1:02:33 or 12:30.5 it is minutes and seconds.
    Beside none, training takes it for hours and minutes, as spreadsheets do, which orders the
    values the same.
    """
    texts = lowered(texts)
    seconds = np.fmax.reduce([_seconds(texts, form) for form in _DURATIONS])
    ambiguous = matches(texts, _SHORT_CLOCK["h:m"])
    if not ambiguous.any():
        return Parsed(seconds, note="read as durations")
    proofs = np.asarray(pc.match_substring(texts, ":")) & ~np.isnan(seconds)
    longest = np.abs(_seconds(texts, _SHORT_CLOCK["m:s"])[ambiguous]).max()
    proved = (
        counts[ambiguous].sum() <= CELLS_PER_PROOF * counts[proofs].sum()
        and (np.abs(seconds[proofs]) <= _MAX_LENGTH_RATIO * longest).any()
    )
    style = known.style or ("m:s" if proved else known.fallback)
    is_unresolved = style is None and (known.training_range is not None or bool(proofs.any()))
    return Parsed(
        np.fmax(seconds, _seconds(texts, _SHORT_CLOCK[style or "h:m"])),
        style or "h:m",
        ambiguous=None if proved and style == "m:s" else ambiguous,
        is_unresolved=is_unresolved,
        proofs=proofs if is_unresolved else None,  # they do not resolve other columns
        note=f"read as durations, with 12:30 for {STYLE_NAMES[style or 'h:m']}",
    )


def _seconds(texts: pa.Array, form: str) -> NDArray[np.float64]:
    """Parse texts to seconds by a pattern whose groups are named for units. NaN if it fails."""
    parts = pc.extract_regex(texts, form)
    micros = np.zeros(len(texts))
    filled = np.zeros(len(texts), np.bool_)
    for name in _UNITS.keys() & {field.name for field in parts.type}:
        amounts = pc.replace_substring(pc.struct_field(parts, name).fill_null(""), ",", ".")
        filled |= pc.binary_length(amounts).to_numpy() > 0
        numbers = pc.utf8_lpad(amounts, 1, "0").cast(pa.float64()).to_numpy()
        micros += np.rint(numbers * (_UNITS[name][1] * 1e6))
    if parts.type[0].name == "minus":
        micros[pc.binary_length(pc.struct_field(parts, 0).fill_null("")).to_numpy() > 0] *= -1
    return np.where(filled, micros / 1e6, np.nan)
