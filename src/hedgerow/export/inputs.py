"""How an export reads a raw value, worked out here with the codebook's own rules.

An export trims ASCII white space, joins runs of spaces, lowers the ASCII letters unless case
matters in the column, and looks the result up. The table holds each category in its other usual
spellings as well.
"""

import math
import re
import string
import unicodedata
from dataclasses import dataclass

from hedgerow.codebook import Hints
from hedgerow.codebook.parse.spellings import (
    MISSING_MARKERS,
    NUMBER_MISSING_MARKERS,
    Lookup,
    fold,
    tidy,
)
from hedgerow.errors import HedgerowError, quote
from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN, Column

MISSING = -2
"""The code that a table of spellings gives a missing value."""

WHITE_SPACE = " \t\r\n"

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Input:
    """A column that an export reads, with the rules for cleaning and looking up its text."""

    column: Column
    trims: bool = True
    lowers: bool = True
    spellings: tuple[tuple[str, int], ...] = ()
    """Cleaned texts with their codes, sorted by UTF-8 bytes. Other text is an unseen category."""
    missing_numbers: tuple[float, ...] = ()
    """Numbers that mean a missing value, such as -999."""
    beyond_ascii: tuple[tuple[str, int], ...] = ()
    """Spellings with capitals beyond ASCII, not lowered, for targets that would lower those."""
    missing_categories: frozenset[str] = frozenset()
    """Categories that the user has since declared to mean a missing value."""

    @property
    def name(self) -> str:
        return self.column.name


def input_for(column: Column, hints: Hints, format_1: bool) -> Input:
    """Work out how an export reads a column. ``format_1`` marks a model of format 1."""
    if "\0" in column.name or any("\0" in str(value) for value in column.categories):
        raise HedgerowError(
            f"Column {quote(column.name)} holds a NUL character, which no export can carry."
        )
    hints = hints.for_column(column.name)
    if not column.categories:
        markers = sorted(NUMBER_MISSING_MARKERS | hints.markers)
        missing = tuple((marker, MISSING) for marker in markers)
        numbers = tuple(hints.missing_codes(column.kind))
        return Input(column, spellings=missing, missing_numbers=numbers)
    texts = list(map(as_text, column.categories))
    trims, lowers = (
        column.kind != "exact" and len(set(map(form, texts))) == len(texts) for form in (tidy, fold)
    )
    spellings, beyond_ascii = {}, {}
    found = all_spellings(column, hints.markers, format_1)
    for text, code in found.items():
        key = re.sub(" +", " ", text.strip(WHITE_SPACE)) if trims else text
        spellings[key.translate(_LOWER) if lowers else key] = code
        if lowers and key.lower() != key.translate(_LOWER):
            beyond_ascii[key] = code
    return Input(
        column,
        trims,
        lowers,
        tuple(sorted(spellings.items(), key=lambda item: item[0].encode())),
        beyond_ascii=tuple(beyond_ascii.items()),
        missing_categories=frozenset(text for text in texts if found.get(text) == MISSING),
    )


def widened(text: str) -> list[str]:
    """List a text's forms with one or all spaces doubled, for targets that cannot join spaces."""
    spaces = [found.start() for found in re.finditer(" ", text)]
    return [text.replace(" ", "  "), *(f"{text[:at]} {text[at:]}" for at in spaces)]


def all_spellings(
    column: Column, markers: frozenset[str], format_1: bool = False
) -> dict[str, int]:
    """Map the usual spellings of a column's categories and of missing values to their codes."""
    lookup = Lookup(column.categories, column.kind == "exact", format_1)
    found = {}
    for value in (*sorted(MISSING_MARKERS | markers), "NaN", *column.categories):
        text = as_text(value)
        forms = [text, tidy(text), text.replace(" ", "\xa0"), unicodedata.normalize("NFD", text)]
        forms.append(text[:-1] if text.endswith(".") else f"{text}.")
        number = {"false": "0", "true": "1"}.get(text.lower()) or text.lstrip("0") or "0"
        if number.removeprefix("-").isdecimal():
            forms += [number, f"{number}.0", {"0": "false", "1": "true"}.get(number, number)]
        for form in dict.fromkeys(forms):
            for spelling in (form.lower(), form.upper(), form.title(), form.capitalize(), form):
                code = lookup.code(spelling, markers)
                if code != UNSEEN:
                    found[spelling] = MISSING if math.isnan(code) else int(code)
    return found
