"""The many spellings of one category, and of a missing value."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN, Label

MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""The texts that mean a missing value, in lower case. "None" is left out: it may be a category."""

NUMBER_MISSING_MARKERS = MISSING_MARKERS | {"none", "nat", "n.a.", "-nan"}

_SHORT_CODE = 2  # In words of up to this length, such as Aa and aa, case may have a meaning.
_BOOLEANS = {"false": Decimal(0), "true": Decimal(1)}
_NUMERAL = re.compile(r"-?\d{1,30}([.,]\d{1,30})?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_LETTERS = re.compile(r"[^\W\d_]+")
_CODE = re.compile(r"(?!YES$|TRUE$|FALSE$)[A-Z][A-Z0-9]{1,4}")
_MAJORITY = 2 / 3  # NA is a code if this share of the other words are upper-case codes.


def tidy(text: str) -> str:
    """Normalise text: compose accents, collapse spaces, and trim invisible characters."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    trimmed = unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
    return re.sub(r"[^\S\r\n\t]+", " ", trimmed)


def fold(text: str) -> str:
    """Normalise text for comparison without regard to case, spacing or how accents are composed."""
    return " ".join(tidy(text).split()).casefold()


def case_key(text: str) -> str:
    """A key that a word's lower, UPPER and Title forms share. Mixed case, as in hId, is kept."""
    text = tidy(text)
    if text.isascii() and text.islower():
        return " ".join(text.split())
    words = _LETTERS.findall(text)
    usual = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return fold(text) if usual else " ".join(text.split())


def are_markers(texts: pa.Array, markers: frozenset[str]) -> NDArray[np.bool_]:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return pc.is_in(words, pa.array(markers, words.type)).to_numpy(zero_copy_only=False)


def look_alikes(words: Sequence[str]) -> tuple[str, str] | None:
    """Find two words that differ only in case, a final full stop or Unicode form, or else None."""
    seen: dict[str, str] = {}
    for word in words:
        other = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if other != word:
            return other, word
    return None


def are_short_codes(words: Sequence[str]) -> bool:
    """Whether all words have at most two letters, so that case may matter, as in AA, Aa and aa."""
    return all(len(word) <= _SHORT_CODE for word in words)


def na_is_a_code(marker: str, words: Sequence[str]) -> bool:
    """Whether this spelling of NA is a code like the other words: NO and DE, or EMEA and APAC."""
    two_letters = [word for word in words if len(word) == _SHORT_CODE and word.isalpha()]
    if are_short_codes(words) and len(two_letters) >= max(2, len(words) / 2):
        return True
    n_codes = sum(_CODE.fullmatch(word) is not None for word in words)
    return marker == "NA" and n_codes >= max(1, _MAJORITY * len(words))


class Lookup:
    """An index that finds a new value's code among a column's categories, however it is spelled.

    With ``exact``, only the very letters match, and only empty text is a missing value.
    With ``format_1``, values match as they did in the release that wrote such model files.
    """

    def __init__(
        self, categories: Sequence[Label], exact: bool = False, format_1: bool = False
    ) -> None:
        self.codes: dict[object, float] = {
            value: float(code) for code, value in enumerate(categories)
        }
        self._categories = categories
        self._exact = exact
        self._format_1 = format_1

    def code(self, value: object, markers: frozenset[str] = frozenset()) -> float:
        """The code of the value's category, NaN for a missing value, or ``UNSEEN``."""
        return self.match(value, markers)[0]

    def match(self, value: object, markers: frozenset[str]) -> tuple[float, bool]:
        """The value's code, and whether the match is looser than any that training would merge."""
        if markers and not self._exact and as_text(value).strip().lower() in markers:
            return math.nan, False
        if value in self.codes:
            return self.codes[value], False
        text = as_text(value)
        for form, codes in self._by_form:
            code = codes.get(form(text))
            if code is not None and self._format_1:
                return code, False
            if code is not None and not self._differs_in_decimals(value, code):
                return code, form in (fold, _without_full_stop)
        missing = not text if self._exact else fold(text) in MISSING_MARKERS
        return math.nan if missing else UNSEEN, False

    def _differs_in_decimals(self, value: object, code: float) -> bool:
        """Whether the value and category are texts like 3.1 and 3.10, which may be two versions."""
        category = self._categories[int(code)]
        if not (isinstance(value, str) and isinstance(category, str)):
            return False
        new, old = _unambiguous_number(value), _unambiguous_number(category)
        return bool(new and old and new != new.to_integral_value() and str(new) != str(old))

    @cached_property
    def _by_form(self) -> list[tuple[Callable[[str], object], dict[object, float]]]:
        """Ever looser normalisations, each with the codes of the categories in that form.

        The numeric form finds 02134 after a spreadsheet has made it 2134.
        """
        forms: list[Callable[[str], object]] = [str]
        if self._format_1:
            forms = [tidy, fold, _any_number]
        elif not self._exact:
            forms += [tidy, case_key, fold, _unambiguous_number, _without_full_stop]
        texts = list(map(as_text, self._categories))
        usable = []
        for form in forms:
            keys = [(form(text), float(code)) for code, text in enumerate(texts)]
            pairs = [pair for pair in keys if pair[0] is not None]
            # Where two categories differ only in this way, the difference has a meaning.
            if len(codes := dict(pairs)) == len(pairs):
                usable.append((form, codes))
        return usable


def _unambiguous_number(text: str) -> Decimal | None:
    return None if _THOUSANDS.fullmatch(fold(text)) else _any_number(text)


def _any_number(text: str) -> Decimal | None:
    folded = fold(text)
    if _NUMERAL.fullmatch(folded):
        return Decimal(folded.replace(",", "."))
    return _BOOLEANS.get(folded)


def _without_full_stop(text: str) -> str | None:
    word = fold(text).removesuffix(".")
    return None if word in MISSING_MARKERS else word
