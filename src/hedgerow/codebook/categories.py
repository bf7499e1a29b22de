"""Finding a column's categories, with the spellings of each merged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.codebook.frames.distinct import Distinct
from hedgerow.codebook.parse.spellings import (
    MISSING_MARKERS,
    are_short_codes,
    case_key,
    fold,
    look_alikes,
    na_is_a_code,
    tidy,
)
from hedgerow.errors import quote, quote_some
from hedgerow.io.cells import as_text
from hedgerow.schema import Value

_MAX_MERGE_NOTES = 20  # Further merges are only counted, to keep the report short.


@dataclass(frozen=True)
class Categories:
    values: tuple[Value, ...]
    codes: NDArray[np.float64]
    """The category code of each distinct value, or NaN if it means a missing value."""
    notes: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    """The notes that are also given as warnings."""


def find_categories(
    distinct: Distinct, form: str, markers: frozenset[str], exact: bool = False, trim: bool = True
) -> Categories:
    """Find a column's categories, and the category code of each of its distinct values.

    Declared categories keep their order. Others are sorted, and spellings of one word are merged
    unless ``exact`` is set. Without ``trim``, a category keeps the white space of its commonest
    spelling.
    """
    found: list[Any] = distinct.as_list()
    if markers:
        found = [None if as_text(cell).strip().lower() in markers else cell for cell in found]
    if form == "text" and not exact:
        return _merge(found, distinct.counts, trim)
    kept = [cell for cell in dict.fromkeys(found) if cell is not None and (cell != "" or not exact)]
    return _categories(found, kept if form == "declared" else sorted(kept))


def _categories(found: list[Any], values: list[Any], **messages: tuple[str, ...]) -> Categories:
    positions = {value: position for position, value in enumerate(values)}
    codes = np.array([positions.get(cell, np.nan) for cell in found], float)
    return Categories(tuple(values), codes, **messages)


def _merge(texts: list[str | None], counts: NDArray[np.int64], trim: bool) -> Categories:
    """Merge the spellings of each category under the commonest, and drop missing-value markers."""
    tidied = {text: tidy(text) for text in texts if text is not None}
    markers = {word for word in tidied.values() if word.lower() in MISSING_MARKERS}
    words = list(set(tidied.values()) - markers)
    notes = []
    notices = []
    if codes := {word for word in markers if word.lower() == "na" and na_is_a_code(word, words)}:
        markers -= codes
        words += codes
        notices.append(
            f"{quote(min(codes))} is taken for a code like the others, not for a missing value"
        )
    if markers - {""}:
        notes.append(f"read {quote_some(sorted(markers - {''}))} as missing values")
    by_case = are_short_codes(words)
    if codes_differ_in_case := by_case and len(set(map(fold, words))) < len(words):
        notices.append("short codes that differ only in case are kept apart")

    groups: dict[str, dict[str, int]] = {}
    keys: list[str | None] = []
    for text, times in zip(texts, counts.tolist(), strict=True):
        if text is None or tidied[text] in markers:
            keys.append(None)
            continue
        key = tidied[text] if by_case else case_key(text)
        spellings = groups.setdefault(key, {})
        spelling = tidied[text] if trim else text
        spellings[spelling] = spellings.get(spelling, 0) + times
        keys.append(key)
    names = {key: max(sorted(group), key=group.__getitem__) for key, group in groups.items()}
    merges = [
        f"merged {quote_some(sorted(set(group) - {names[key]}))} into {quote(names[key])}"
        for key, group in sorted(groups.items())
        if len(group) > 1
    ]
    if len(merges) > _MAX_MERGE_NOTES:
        merges[_MAX_MERGE_NOTES:] = [f"merged spellings of {len(merges) - _MAX_MERGE_NOTES:,} more"]
    if not codes_differ_in_case and (pair := look_alikes(sorted(names.values()))):
        notices.append(f"{quote(pair[0])} and {quote(pair[1])} look alike, but are kept apart")
    found = [None if key is None else names[key] for key in keys]
    return _categories(
        found, sorted(names.values()), notes=(*notes, *merges), notices=tuple(notices)
    )
