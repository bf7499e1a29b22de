"""The training rows, as a fit sees them: only through sums over their bins.

Every sum can be taken over blocks of rows and added up, so the blocks may as well be the partitions
of a table on a cluster.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, expect, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.scorecard.binning import Bins, Term, bins_of, starts_of, sum_over_bins

BLOCK_ROWS = 32_768
"""The rows in a block. A few numbers for each of them fit in a core's own cache."""
_BLOCKS_AT_ONCE = 16
"""The sums of this many blocks are held at a time, which bounds memory."""


class BinnedRows(NamedTuple):
    """A block of rows, with their bins in each of some terms."""

    bins: Bins
    starts: Ints
    targets: Floats
    weights: Floats
    counts: Floats
    """The number of observations that each row stands for."""

    def predictor(self, effects: Floats) -> Floats:
        """Add up the intercept and the effects of each row's bins."""
        return sum_over_bins(self.bins, self.starts, effects)

    def by_bin(self, amounts: Floats) -> Floats:
        """Sum an amount of each row over all the rows, and then over the rows of each bin."""
        sums = np.zeros(self.starts[-1])
        sums[0] = amounts.sum()
        expect(self.bins.size)
        run(_sum_by_bin, self.bins, self.starts, amounts, sums)
        return sums

    def by_two_bins(self, amounts: Floats) -> Floats:
        """Sum an amount over the rows that two bins share, if the first is of an earlier term."""
        sums = np.zeros((self.starts[-1], self.starts[-1]))
        expect(self.bins.size * len(self.bins) / 2)
        run(_sum_by_two_bins, self.bins, self.starts, amounts, sums)
        return sums


Sums = tuple[Floats, ...]
Measure = Callable[[BinnedRows], Sums]


class Rows(Protocol):
    def total(self, terms: Sequence[Term], measure: Measure) -> Sums:
        """Bin each block of rows by the terms, measure it, and add up the blocks' results."""


@dataclass(frozen=True, eq=False)
class Block:
    """Some encoded rows. It keeps their bins in the terms that it was last asked for."""

    values: Floats
    targets: Floats
    weights: Floats
    counts: Floats
    _known: dict[Term, Bins] = field(default_factory=dict)

    def binned(self, terms: Sequence[Term]) -> BinnedRows:
        bins = np.empty((len(terms), len(self.targets)), np.uint8)
        for index, term in enumerate(terms):
            known = self._known.get(term)
            bins[index] = bins_of(term, self.values) if known is None else known
        self._known.clear()
        self._known.update(zip(terms, bins, strict=True))
        return BinnedRows(bins, starts_of(terms), self.targets, self.weights, self.counts)


def added(parts: Sequence[Sums]) -> Sums:
    """Add up the results of several blocks, in their order."""
    return tuple(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True))


class LocalRows:
    """Rows in this machine's memory. Their blocks are the same on any number of threads."""

    def __init__(
        self, values: Floats, targets: Floats, weights: Floats, counts: Floats, pool: ThreadPool
    ) -> None:
        self._pool = pool
        self._blocks = [
            Block(values[:, rows], targets[rows], weights[rows], counts[rows])
            for rows in slices(len(targets), BLOCK_ROWS)
        ]

    def total(self, terms: Sequence[Term], measure: Measure) -> Sums:
        so_far: list[Sums] = []
        for some in slices(len(self._blocks), _BLOCKS_AT_ONCE):
            parts = self._pool.map(lambda block: measure(block.binned(terms)), self._blocks[some])
            so_far = [added(so_far + parts)]
        return so_far[0]


@kernel
def _sum_by_bin(bins: Bins, starts: Ints, amounts: Floats, sums: Floats) -> None:
    for term in range(len(bins)):
        own_bins = bins[term]
        own_sums = sums[starts[term] :]
        for row in range(len(amounts)):
            own_sums[own_bins[row]] += amounts[row]


@kernel
def _sum_by_two_bins(bins: Bins, starts: Ints, amounts: Floats, sums: Floats) -> None:
    for first in range(len(bins)):
        first_bins = bins[first]
        for second in range(first + 1, len(bins)):
            second_bins = bins[second]
            table = sums[starts[first] :, starts[second] :]
            for row in range(len(amounts)):
                table[first_bins[row], second_bins[row]] += amounts[row]
