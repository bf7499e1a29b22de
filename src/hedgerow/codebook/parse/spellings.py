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
"""In lower case. "None" is not among them: as a category it is a real answer."""

NUMBER_MISSING_MARKERS = MISSING_MARKERS | {"none", "nat", "n.a.", "-nan"}

_SHORT_CODE = 2
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}
_NUMERAL = re.compile(r"-?\d{1,30}([.,]\d{1,30})?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_LETTERS = re.compile(r"[^\W\d_]+")
_CODE = re.compile(r"(?!YES$|TRUE$|FALSE$)[A-Z][A-Z0-9]{1,4}")
_MOSTLY = 2 / 3


def tidy(text: str) -> str:
    """Composed accents, single plain spaces, and nothing invisible at the ends."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    trimmed = unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
    return re.sub(r"[^\S\r\n\t]+", " ", trimmed)


def fold(text: str) -> str:
    """What all spellings of one word have in common."""
    return " ".join(tidy(text).split()).casefold()


def case_key(text: str) -> str:
    """What the lower, UPPER and Title forms of a word have in common. hId has no such twins."""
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
    """Two that differ only in case, a last full stop or the form of their letters."""
    seen: dict[str, str] = {}
    for word in words:
        other = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if other != word:
            return other, word
    return None


def are_short_codes(words: Sequence[str]) -> bool:
    """Whether case may carry meaning, as in AA, Aa and aa."""
    return all(len(word) <= _SHORT_CODE for word in words)


def na_is_a_code(marker: str, words: Sequence[str]) -> bool:
    """Whether this spelling of NA is a code like the other words: NO and DE, or EMEA and APAC."""
    two_letters = [word for word in words if len(word) == _SHORT_CODE and word.isalpha()]
    if are_short_codes(words) and len(two_letters) >= max(2, len(words) / 2):
        return True
    n_codes = sum(_CODE.fullmatch(word) is not None for word in words)
    return marker == "NA" and n_codes >= max(1, _MOSTLY * len(words))


class Lookup:
    """Finds the code of a new value among a column's categories, however it is spelled.

    With ``exact``, only the very letters match, and only empty text is a missing value.
    With ``format_1``, values match as they did in the release that wrote such model files.
    """

    def __init__(
        self, categories: Sequence[Label], exact: bool = False, format_1: bool = False
    ) -> None:
        self.codes: dict[object, float] = {
            value: float(code) for code, value in enumerate(categories)
        }
        self._categories, self._exact, self._format_1 = categories, exact, format_1

    def code(self, value: object, markers: frozenset[str] = frozenset()) -> float:
        """The category's code, NaN for a missing value, or ``UNSEEN``."""
        return self.match(value, markers)[0]

    def match(self, value: object, markers: frozenset[str]) -> tuple[float, bool]:
        """The code, and whether it rests on a likeness that training would not have merged."""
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
        """As text, 3.1 and 3.10 may be two versions. 2 and 2.0 are one."""
        category = self._categories[int(code)]
        if not (isinstance(value, str) and isinstance(category, str)):
            return False
        new, old = _number(value), _number(category)
        return bool(new and old and new != new.to_integral_value() and str(new) != str(old))

    @cached_property
    def _by_form(self) -> list[tuple[Callable[[str], object], dict[object, float]]]:
        """Ever looser forms of the categories. ``_number`` finds 02134 after it became 2134."""
        forms: list[Callable[[str], object]] = [str]
        forms += [] if self._exact else [tidy, case_key, fold, _number, _without_full_stop]
        forms = [tidy, fold, _any_number] if self._format_1 else forms
        texts, usable = list(map(as_text, self._categories)), []
        for form in forms:
            keys = [(form(text), float(code)) for code, text in enumerate(texts)]
            pairs = [pair for pair in keys if pair[0] is not None]
            # Where two categories differ only in this way, the difference has a meaning.
            if len(codes := dict(pairs)) == len(pairs):
                usable.append((form, codes))
        return usable


def _number(text: str) -> Decimal | None:
    return None if _THOUSANDS.fullmatch(fold(text)) else _any_number(text)


def _any_number(text: str) -> Decimal | None:
    folded = fold(text)
    return Decimal(folded.replace(",", ".")) if _NUMERAL.fullmatch(folded) else _TRUTHS.get(folded)


def _without_full_stop(text: str) -> str | None:
    word = fold(text).removesuffix(".")
    return None if word in MISSING_MARKERS else word
