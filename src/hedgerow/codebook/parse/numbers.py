"""Numbers as people write them: 1875,25 and 52 000.5 and $1,200 and 12% and $18k."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.parse import currencies
from hedgerow.codebook.parse.patterns import matches
from hedgerow.codebook.parse.styles import CELLS_PER_PROOF, Known, Parsed

_SPACE = "[ \xa0\u202f\u2009]"
_MINUS = "-\u2212\u2013"
SIGNS = f"{currencies.SYMBOLS}%"
_BEFORE = f"(?:{currencies.BEFORE_AMOUNT}|%)"
_POWERS = {"k": "e3", "K": "e3", "M": "e6", "m": "e6", "mn": "e6", "B": "e9", "bn": "e9"}
"""The exponent of each suffix for a multiple.

All but k count only beside a currency sign. Elsewhere they may be kelvins, metres or bytes.
"""
MAY_BE_MULTIPLES = frozenset(_POWERS) - {"m"}
_CELLS_PER_LONE_PROOF = 5  # A single proof is the likeliest to be a typo, so it resolves fewer.
_PARTS = (
    rf"^(?P<open>\(?)(?P<sign>[{_MINUS}+]?)(?P<before>{_BEFORE}?){_SPACE}?(?P<late>[{_MINUS}]?)"
    rf"(?P<body>[.,]?[0-9](?:(?:[0-9.,'’]|{_SPACE}[0-9])*)(?:[eE][{_MINUS}+]?[0-9]+)?"
    rf"|(?i:inf|infinity))(?:{_SPACE}?(?P<scale>{'|'.join(_POWERS)}))?"
    rf"{_SPACE}?(?P<after>[{SIGNS}]?)(?P<close>\)?)$"
)
_SHAPE = re.compile(_PARTS)
_ACCOUNTING = {
    rf"^({_BEFORE}){_SPACE}*\(": r"(\1",
    rf"^({_BEFORE}){_SPACE}*-$": r"\1 0",
    rf"^({_BEFORE}){_SPACE}+": r"\1 ",
    rf"^({_BEFORE}.*[0-9])[.,/]-$": r"\1",
}
"""Rewrites of a spreadsheet's accounting format, which pads the sign, into plain amounts.

It writes ``$ (5)`` for -5 and ``$ -`` for 0. A dash also ends a whole amount, as in ``CHF 40.-``
and ``Rs. 900/-``.
"""
_MAY_BE_ACCOUNTING = f"{_SPACE}{{2}}|.[(]|-$"


def _grammar(mark: str, group: str) -> str:
    """The pattern of an unsigned number with this decimal ``mark`` and thousands separator."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{group}'’]|{_SPACE})[0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else grouped
    digits = rf"(?:[0-9]+|{grouped}|{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"^(?:(?:{digits})(?:[eE][{_MINUS}+]?[0-9]+)?|(?i:inf|infinity))$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def looks_like_number(text: str) -> bool:
    if re.fullmatch(currencies.MAY_BE_A_CODE, text):
        return False
    if re.search(_MAY_BE_ACCOUNTING, text):
        for pattern, plain in _ACCOUNTING.items():
            text = re.sub(pattern, plain, text)
    parts = _SHAPE.match(text)
    return bool(parts and (parts["scale"] in (None, "k") or parts["before"] or parts["after"]))


def has_leading_zeros(texts: pa.Array | pa.ChunkedArray) -> bool:
    """Whether some text is like 02134, whose zero a number would lose."""
    zeros = texts.filter(pc.starts_with(texts, "0"))
    digits = zeros.filter(pc.ascii_is_decimal(zeros))
    return bool(len(digits) and pc.max(pc.binary_length(digits)).as_py() > 1)


def parse_numbers(texts: pa.Array, counts: NDArray[np.int64], known: Known) -> Parsed:
    """Parse trimmed texts as numbers. ``counts`` has the number of rows that hold each text."""
    if matches(texts, _MAY_BE_ACCOUNTING).any():
        for pattern, plain in _ACCOUNTING.items():
            texts = pc.replace_substring_regex(texts, pattern, plain)
    parts = pc.extract_regex(texts, _PARTS)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    body = part("body")
    scale = part("scale")
    units = pc.replace_substring_regex(_joined(part("before"), part("after")), "[. ]", "")
    valid = _has_text(part("open")) == _has_text(part("close"))
    if (scaled := _has_text(scale)).any():
        multiple = matches(units, "[^%]") | (matches(scale, "k") & ~_has_text(units))
        valid &= ~scaled | (multiple & ~matches(body, "[a-zA-Z]"))
        powers = pa.array(_POWERS.values(), body.type)
        scale = powers.take(pc.index_in(scale, pa.array(_POWERS, body.type))).fill_null("")
    fits = {mark: valid & matches(body, grammar) for mark, grammar in _GRAMMARS.items()}
    _settle_by_currency(fits, body, units, known.style)
    minus = matches(part("sign"), f"[{_MINUS}]") | _has_text(part("late")) | _has_text(part("open"))

    def values_with(mark: str) -> NDArray[np.float64]:
        plain = pc.replace_substring_regex(body, f"[{'.' if mark == ',' else ','}'’]|{_SPACE}", "")
        plain = pc.replace_substring_regex(pc.replace_substring(plain, ",", "."), "[−–]", "-")
        values = np.full(len(texts), np.nan)
        values[fits[mark]] = _joined(plain, scale).filter(fits[mark]).cast(pa.float64()).to_numpy()
        return np.where(minus, -values, values)

    parsed = _with_decimal_mark(body, units, fits, counts, known, values_with)
    unit = _common_unit(units, parsed.values, known.unit)
    changes = ["a decimal comma"] if parsed.style == "," else []
    if unit:
        changes.append(f"{unit} signs")
    if (scaled & ~np.isnan(parsed.values)).any():
        changes.append("letters such as k for thousands")
    if not changes and not matches(texts.filter(~np.isnan(parsed.values)), "^[-+0-9.eE]+$").all():
        changes = ["separators or signs"]
    note = f"read as numbers with {' and '.join(changes)}" if changes else None
    return replace(parsed, unit=unit, note=note)


def _settle_by_currency(
    fits: dict[str, NDArray[np.bool_]], body: pa.Array, units: pa.Array, style: str | None
) -> None:
    """Leave one decimal mark in ``fits`` for amounts such as $1,200 and Rp 15.000.

    The euro settles nothing, since its countries differ. A known ``style`` is never ruled out.
    """
    ambiguous = fits["."] & fits[","] & matches(units, "[^€%]")
    if not ambiguous.any():
        return
    ambiguous &= matches(body, "[.,]")
    points = matches(body, "[.]")
    grouped = points & matches(units, currencies.POINT_SEPARATES_THOUSANDS)
    in_euros = points & matches(units, "EUR")
    if style != ".":
        fits["."] &= ~(ambiguous & grouped)
    if style != ",":
        fits[","] &= ~(ambiguous & ~grouped & ~in_euros)


def _with_decimal_mark(
    body: pa.Array,
    units: pa.Array,
    fits: dict[str, NDArray[np.bool_]],
    counts: NDArray[np.int64],
    known: Known,
    values_with: Callable[[str], NDArray[np.float64]],
) -> Parsed:
    """Choose the decimal mark and parse with it. ``fits`` masks the texts that each mark suits."""
    commas, points = matches(body, ","), matches(body, "[.]")
    ambiguous = fits["."] & fits[","] & (commas | points)
    proofs = {mark: fit & ~ambiguous & (commas | points) for mark, fit in fits.items()}
    best_mark = max(proofs, key=lambda mark: counts[proofs[mark]].sum())
    proof = proofs[best_mark]
    with_point = values_with(".")

    # Alone, a cell such as 1.250 is a plain decimal, so no other new row may make it 1250.
    plain = ambiguous & points & ~_may_be_thousands(with_point, units, known)
    grouped = bool((proof & (commas if best_mark == "." else points)).any())
    proved = _has_enough_proofs(
        counts[proof].sum(), counts[ambiguous].sum(), best_mark, grouped, bool(plain.any())
    )
    if proved and known.training_range and ambiguous.any():
        inside = {mark: _in_range(values_with(mark), known)[ambiguous].sum() for mark in fits}
        changes_plain = best_mark == "," and plain.any()
        proved = inside[best_mark] == max(inside.values()) and not changes_plain

    style: str | None = best_mark if proved else None
    if ambiguous.any():
        fallback = None if known.fallback == "," and plain.any() else known.fallback
        style = known.style or style or fallback
    all_plain = not (ambiguous & ~plain).any()
    is_unresolved = style is None and ambiguous.any()
    beside_commas = known.fallback == "," and known.training_range is None
    may_be_decimals = is_unresolved and all_plain and best_mark == "." and not beside_commas
    if may_be_decimals and not _points_group_thousands(body):
        return Parsed(with_point, ".", holds_for_new_rows=False, may_be_thousands=not proof.any())
    mark = style or best_mark
    return Parsed(
        with_point if mark == "." else values_with(mark),
        style,
        holds_for_new_rows=mark == "," or not all_plain or bool((commas & fits["."]).any()),
        ambiguous=ambiguous if ambiguous.any() and not (proved and mark == best_mark) else None,
        is_unresolved=bool(is_unresolved),
        proofs=proof if mark == best_mark else None,
    )


def _has_enough_proofs(
    n_proofs: int, n_ambiguous: int, mark: str, grouped: bool, plain: bool
) -> bool:
    """Whether enough cells need this decimal ``mark`` to resolve the ambiguous cells.

    ``grouped`` says that some separate thousands, and ``plain`` that the others are plain decimals.
    """
    if not n_proofs:
        return False
    if mark == "." and grouped:  # no typo turns a decimal comma into 1,250,000
        return True
    if mark == "," and plain and not grouped:
        return n_proofs >= n_ambiguous
    return n_ambiguous <= (_CELLS_PER_LONE_PROOF if n_proofs == 1 else CELLS_PER_PROOF * n_proofs)


def _may_be_thousands(
    values: NDArray[np.float64], units: pa.Array, known: Known
) -> NDArray[np.bool_]:
    """Whether each 1.250 may mean 1250: with semicolons, with €, or if only 1250 suits training."""
    as_thousands = ~_in_range(values, known) & _in_range(1e3 * values.clip(-1e3, 1e3), known)
    return matches(units, "€|EUR") | known.semicolons | as_thousands


def _in_range(values: NDArray[np.float64], known: Known) -> NDArray[np.bool_]:
    low, high = known.training_range or (-np.inf, np.inf)
    return (low <= values) & (values <= high)


def _points_group_thousands(body: pa.Array) -> bool:
    """Whether texts like 950 and 1.050 both occur, which suggests that points group thousands."""
    return all(matches(body, sign).any() for sign in (r"^[1-9]\d\d$", r"\.\d\d0$"))


def _common_unit(units: pa.Array, values: NDArray[np.float64], known: str) -> str:
    """The column's sign, such as $: the ``known`` one, or else the commonest, if cells have any.

    Values in another unit become NaN, since they do not compare.
    """
    found = pc.value_counts(units.filter(_has_text(units) & ~np.isnan(values))).to_pylist()
    if not found:
        return ""
    unit = known or max(found, key=lambda item: item["counts"])["values"]
    other = ~pc.equal(units, unit.removesuffix(".")).to_numpy(zero_copy_only=False)
    # Beside 12%, a bare 0.15 may be 15% or 0.15%. Beside $12, a bare 15 is $15.
    values[other & ((values != 0) if unit == "%" else _has_text(units))] = np.nan
    return unit


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(first, second, pa.scalar("", first.type))


def _has_text(texts: pa.Array) -> NDArray[np.bool_]:
    return pc.binary_length(texts).to_numpy() > 0
