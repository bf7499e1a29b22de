"""The many spellings of one category, and of a gap."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow._cells import as_text
from hedgerow.schema import UNSEEN, Value

GAP_MARKERS = frozenset(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""In lower case. "None" is not among them: as a category it is a real answer."""

NUMBER_GAP_MARKERS = GAP_MARKERS | {"none", "nat", "n.a.", "-nan"}

_SHORT_CODE = 2
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}
_NUMERAL = re.compile(r"-?\d{1,30}([.,]\d{1,30})?")


def tidy(text: str) -> str:
    """Composed accents, single plain spaces, and nothing invisible at the ends."""
    trimmed = unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
    return re.sub(r"[^\S\r\n\t]+", " ", trimmed)


def fold(text: str) -> str:
    """What all spellings of one word have in common."""
    return " ".join(tidy(text).split()).casefold()


def are_markers(texts: pa.Array, markers: frozenset[str]) -> NDArray[np.bool_]:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return pc.is_in(words, pa.array(markers, words.type)).to_numpy(zero_copy_only=False)


def look_alikes(words: Sequence[str]) -> tuple[str, str] | None:
    """Two that differ only by a last full stop or the form of their letters, which may matter."""
    seen: dict[str, str] = {}
    for word in words:
        other = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if other.casefold() != word.casefold():
            return other, word
    return None


def are_short_codes(words: Sequence[str]) -> bool:
    """Whether case may carry meaning, as in AA, Aa and aa."""
    return all(len(word) <= _SHORT_CODE for word in words)


def na_is_a_code(words: Sequence[str]) -> bool:
    """Whether NA, beside these other words, is a code like NO and DE rather than a gap."""
    two_letters = [word for word in words if len(word) == _SHORT_CODE and word.isalpha()]
    return are_short_codes(words) and len(two_letters) >= max(2, len(words) / 2)


class Lookup:
    """Finds the code of a new value among a column's categories, however it is spelled."""

    def __init__(self, categories: Sequence[Value]) -> None:
        self.exact: dict[object, float] = {
            value: float(code) for code, value in enumerate(categories)
        }
        self._categories = categories
        self._loose: list[dict[object, float]] | None = None

    def code(self, value: object, markers: frozenset[str]) -> float:
        """The category's code, NaN for a gap, or ``UNSEEN``."""
        text = as_text(value)
        if markers and text.strip().lower() in markers:
            return float("nan")
        if value in self.exact:
            return self.exact[value]
        for key, codes in zip(_keys(text), self._loose_codes(), strict=True):
            if key in codes:
                return codes[key]
        return float("nan") if fold(text) in GAP_MARKERS else UNSEEN

    def _loose_codes(self) -> list[dict[object, float]]:
        if self._loose is None:
            keys = [_keys(as_text(value)) for value in self._categories]
            loose = []
            for level in range(len(_keys(""))):
                pairs = [(key[level], float(code)) for code, key in enumerate(keys)]
                pairs = [pair for pair in pairs if pair[0] is not None]
                # Where two categories differ only in this way, the difference has a meaning.
                loose.append(dict(pairs) if len(dict(pairs)) == len(pairs) else {})
            self._loose = loose
        return self._loose


def _keys(text: str) -> tuple[object, object, object]:
    """Ever looser forms of a value. The last finds 02134 after a spreadsheet made it 2134."""
    folded = fold(text)
    number = (
        Decimal(folded.replace(",", ".")) if _NUMERAL.fullmatch(folded) else _TRUTHS.get(folded)
    )
    return tidy(text), folded, number
