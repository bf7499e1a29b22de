"""Numbers as people write them: 1875,25 and 52 000.5 and $1,200 and 12%."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.parsed import Parsed

_SPACE = "[ \xa0\u202f\u2009]"
_MINUS = "-\u2212\u2013"
SIGNS = "$€£¥₹%"
_UNIT = f"[{SIGNS}]"
_PARTS = (
    rf"^(?P<open>\(?)(?P<sign>[{_MINUS}+]?)(?P<before>{_UNIT}?){_SPACE}?(?P<late>[{_MINUS}]?)"
    rf"(?P<body>[.,]?[0-9](?:(?:[0-9.,'’]|{_SPACE}[0-9])*)(?:[eE][{_MINUS}+]?[0-9]+)?"
    rf"|(?i:inf|infinity)){_SPACE}?(?P<after>{_UNIT}?)(?P<close>\)?)$"
)
_SHAPE = re.compile(_PARTS)
_ACCOUNTING = {
    rf"^({_UNIT}){_SPACE}*\(": r"(\1",
    rf"^({_UNIT}){_SPACE}*-$": r"\1 0",
    rf"^({_UNIT}){_SPACE}+": r"\1",
}
"""A spreadsheet's accounting format pads the sign, and writes ``$ (5)`` and, for 0, ``$ -``."""


def _grammar(mark: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{group}'’]|{_SPACE})[0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else grouped
    digits = rf"(?:[0-9]+|{grouped}|{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"^(?:(?:{digits})(?:[eE][{_MINUS}+]?[0-9]+)?|(?i:inf|infinity))$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def looks_like_number(text: str) -> bool:
    if re.match(_UNIT, text):
        for pattern, plain in _ACCOUNTING.items():
            text = re.sub(pattern, plain, text)
    return _SHAPE.match(text) is not None


def has_leading_zeros(texts: pa.Array | pa.ChunkedArray) -> bool:
    """Whether some text is like 02134, whose zero a number would lose."""
    zeros = texts.filter(pc.starts_with(texts, "0"))
    return bool(pc.any(pc.match_substring_regex(zeros, "^0[0-9]+$")).as_py())


def parse_numbers(texts: pa.Array, prefer: str | None, given: str | None) -> Parsed:
    """Read trimmed texts. ``prefer`` is the decimal mark to use if they show none.

    The user's own mark, ``given``, wins wherever some text reads both ways.
    """
    if _matches(texts, f"^{_UNIT}[^0-9]").any():
        for pattern, plain in _ACCOUNTING.items():
            texts = pc.replace_substring_regex(texts, pattern, plain)
    parts = pc.extract_regex(texts, _PARTS)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    body = part("body")
    units = pc.binary_join_element_wise(part("before"), part("after"), pa.scalar("", body.type))
    fits = {mark: _matches(body, grammar) for mark, grammar in _GRAMMARS.items()}
    # A dollar or pound sign goes with a decimal point, so $1,200 is not in doubt.
    fits[","] &= ~(fits["."] & _matches(units, "[$£¥₹]"))
    marked = _matches(body, "[.,]")
    proof = {mark: int((fits[mark] & ~fits[other] & marked).sum()) for mark, other in (".,", ",.")}
    style = max(proof, key=proof.__getitem__) if any(proof.values()) else None
    two_ways, lone_commas = (
        fits["."] & fits[","] & marked,
        fits[","] & ~fits["."] & _matches(body, "^[0-9]*,"),
    )
    # One 2,5 among many like 1.125 may be a slip, and does not make thousands of them all.
    thin = (
        style == "," and proof[","] == lone_commas.sum() < (two_ways & _matches(body, "[.]")).sum()
    )
    style = given if given and two_ways.any() else None if thin else style
    mark = style or prefer or ("," if thin else ".")
    good = fits[mark] & (_filled(part("open")) == _filled(part("close")))

    plain = pc.replace_substring_regex(body, f"[{'.' if mark == ',' else ','}'’]|{_SPACE}", "")
    plain = pc.replace_substring_regex(pc.replace_substring(plain, ",", "."), "[\u2212\u2013]", "-")
    values = np.full(len(texts), np.nan)
    values[good] = plain.filter(good).cast(pa.float64()).to_numpy()
    minus = _matches(part("sign"), f"[{_MINUS}]") | _filled(part("late")) | _filled(part("open"))
    values[minus] *= -1

    unit = _common_unit(units, values)
    doubtful = lone_commas if thin else good & marked
    said = ["a decimal comma"] * (mark == "," and bool(doubtful.any()))
    said += [f"{unit} signs"] * bool(unit)
    if not said and not _matches(texts.filter(good), "^[-+0-9.eE]+$").all():
        said = ["separators or signs"]
    note = f"read as numbers with {' and '.join(said)}" if said else None
    return Parsed(values, style, None if style or not doubtful.any() else doubtful, unit, note)


def _common_unit(units: pa.Array, values: NDArray[np.float64]) -> str:
    """The column's sign, such as $. Values in another unit become NaN: they do not compare."""
    found = pc.value_counts(units.filter(_filled(units) & ~np.isnan(values))).to_pylist()
    if not found:
        return ""
    unit = max(found, key=lambda item: item["counts"])["values"]
    other = ~pc.equal(units, unit).to_numpy(zero_copy_only=False)
    # Beside 12%, a bare 0.15 may be 15% or 0.15%. Beside $12, a bare 15 is $15.
    values[other & ((values != 0) if unit == "%" else _filled(units))] = np.nan
    return unit


def _matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False).copy()


def _filled(texts: pa.Array) -> NDArray[np.bool_]:
    return pc.binary_length(texts).to_numpy() > 0
