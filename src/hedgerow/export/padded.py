"""Categories that are numbers or dates, which a typed column prints with trailing zeros.

The category 1 is ``1.00`` in a ``DECIMAL(10,2)``, and a day is followed by ``00:00:00`` in a
timestamp. An export that does not know a cell's spelling drops all its trailing zeros, and looks
up the stem that is left. Every stem has a point or a colon, so 10 is never taken for 1.
"""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.export.inputs import MISSING, Input
from hedgerow.schema import UNSEEN

_NUMERAL = re.compile(r"-?[0-9]{1,38}([.,][0-9]{1,38})?(e-[0-9]{2})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CLOCK = re.compile(rf"({_DATE.pattern} )?[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}([.][0-9]+)?")


class Stem(NamedTuple):
    """A spelling without its trailing zeros, and the code of its category or ``MISSING``."""

    text: str
    code: int
    needs_number: bool
    """Whether only a typed number matches. As text, 3.10 and 3.1 may be two versions."""


def stems_of(item: Input, format_1: bool) -> tuple[Stem, ...]:
    """List an input's numbers, dates and times as spelled without trailing zeros, with codes."""
    if not item.column.categories:
        return ()
    stems = [*_of_numbers(item, format_1), *_of_dates_and_times(item)]
    return tuple({stem.text: stem for stem in stems}.values())


def _of_numbers(item: Input, format_1: bool) -> Iterator[Stem]:
    """Yield the stems of numeric categories, read by the codebook as numbers and as text."""
    lookup = Lookup(item.column.categories, item.column.kind == "exact", format_1)
    markers = frozenset(text for text, code in item.spellings if code == MISSING)

    def code_of(cell: object) -> int:
        code = lookup.code(cell, markers)
        return MISSING if math.isnan(code) else int(code)

    numerals = (text for text, _ in item.spellings if _NUMERAL.fullmatch(text))
    for number in dict.fromkeys(Decimal(text.replace(",", ".")) for text in numerals):
        code = code_of(int(number) if number == int(number) else float(number))
        if code != UNSEEN:
            stem = _stem(f"{number:f}")
            yield Stem(stem, code, needs_number=code_of(f"{stem}000") != code)


def _of_dates_and_times(item: Input) -> Iterator[Stem]:
    for text, code in item.spellings:
        if _DATE.fullmatch(text):
            yield Stem(f"{text} 00:00:", code, needs_number=False)
            yield Stem(f"{text} 00:00:00.", code, needs_number=False)
        elif _CLOCK.fullmatch(text):
            yield Stem(_stem(text), code, needs_number=False)


def _stem(text: str) -> str:
    """Drop the trailing zeros of a fraction, or add a point to a text that has none."""
    return text.rstrip("0") if "." in text else f"{text}."
