"""The rows that a tree on a cluster holds out, by the draws that one machine gives them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import hash_unlabelled, scrambled
from hedgerow._runtime.jit import Floats
from hedgerow.core.folds import Fractions, draws_of, fractions_of, is_in_fold
from hedgerow.distributed.reading import Partition

_LOW_BITS = np.uint64(2**32 - 1)


class Drawing(NamedTuple):
    """What a table's partitions must know of the whole, to give each row its random number."""

    lowest_target: float
    highest_target: float
    has_repeats: bool
    has_copies: bool


def drawn(part: Partition, first_row: int, drawing: Drawing) -> Partition:
    """Give a partition's rows their draws.

    Equal rows are told apart by their positions. But copies are held out together.
    """
    draws = draws_of(part.values, part.labels, drawing.lowest_target, drawing.highest_target)
    if drawing.has_repeats:
        draws = scrambled(draws + np.arange(first_row, first_row + len(draws), dtype=np.uint64))
    if drawing.has_copies:
        by_features = hash_unlabelled(part.values)
        draws = by_features & ~_LOW_BITS | draws & _LOW_BITS
    return replace(part, draws=draws)


@dataclass(frozen=True)
class TreeWeights:
    """The rule that gives each row its training weight in one tree, less any part held out."""

    training_weights: Floats
    """The factor on the rows of each class, or a single factor for all the rows."""
    held_share: float = 0.0
    fold: int = 0
    are_counts: bool = False
    """Whether each weight is a number of observations, which are held out one by one."""

    def held(self, weights: Floats, fractions: Fractions) -> Floats:
        """The part of each row's weight that is held out."""
        if not self.held_share:
            return np.zeros(len(weights))
        if not self.are_counts:
            return weights * is_in_fold(fractions, self.fold, self.held_share)
        from scipy.stats import binom

        return binom.isf(fractions.clip(1e-7, 1 - 1e-7), weights, self.held_share)

    def __call__(self, weights: Floats, labels: NDArray[Any], fractions: Fractions) -> Floats:
        factors = self.training_weights
        by_class = factors[labels.astype(np.int64)] if len(factors) > 1 else factors[0]
        return (weights - self.held(weights, fractions)) * by_class


def weighted(part: Partition, tree_weights: TreeWeights) -> Partition:
    """Give a partition the weights that one tree is grown with."""
    return replace(part, weights=tree_weights(part.weights, part.labels, fractions_of(part.draws)))
