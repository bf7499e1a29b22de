"""What a kind of model supplies to have ranked reasons."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.model import Model

Codes = NDArray[np.integer[Any]]

NO_REASON = -1
_ROUNDING = 1e-12
"""A rise of under this share of a model's largest number may be only a rounding error."""


class Ranked(NamedTuple):
    """The reasons of some rows or leaves."""

    codes: Codes
    """A row for each rank, the strongest first. A code is a position in ``texts``, or its length
    where there is no reason."""
    texts: list[str]

    @classmethod
    def of(cls, keys: Codes, text_of: Callable[[int], str]) -> Self:
        """Write the texts of the keys that occur. Each is from 0 up, or else ``NO_REASON``."""
        occurs = np.zeros(keys.max(initial=0) + 2, np.bool_)
        occurs[keys] = True
        occurs[NO_REASON] = False
        texts = {key: text_of(key).strip() for key in np.flatnonzero(occurs).tolist()}
        distinct = {text: code for code, text in enumerate(dict.fromkeys(texts.values()))}
        codes = np.full(len(occurs), len(distinct), np.int32)
        codes[occurs] = [distinct[text] for text in texts.values()]
        return cls(codes[keys], list(distinct))

    def take(self, positions: Codes) -> "Ranked":
        return Ranked(self.codes.take(positions, axis=1), self.texts)


@singledispatch
def rank(model: Model, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    """Rank the ``n`` strongest reasons of each encoded row."""
    raise NotImplementedError


@singledispatch
def rank_by_leaf(model: Model, n: int) -> Ranked | None:
    """Rank the reasons of each leaf or rule, in printed order, if its rows all have the same."""
    return None


def reached(leaves: Ints) -> tuple[Ints, Ints]:
    """List the leaves that occur, and each one's position among them, without sorting."""
    occurs = np.bincount(leaves) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[leaves]


def reason_names(n: int) -> list[str]:
    return [f"reason_{number}" for number in range(1, n + 1)]


def least_rise(numbers: Floats) -> float:
    """The rise that a reason must exceed, in a model that has these numbers."""
    return _ROUNDING * float(np.abs(numbers).max(initial=0))
