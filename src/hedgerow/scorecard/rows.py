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

BLOCK_ROWS = 30_016
"""The rows in a block. A few numbers for each of them fit in a core's own cache. With a power of
two, all the terms' bins of one row would compete for the same lines of that cache."""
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
        sums = np.full((self.starts[-1], self.starts[-1]), 0.0)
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
    _last: dict[tuple[Term, ...], BinnedRows] = field(default_factory=dict)

    def binned(self, terms: Sequence[Term]) -> BinnedRows:
        terms = tuple(terms)
        if terms not in self._last:
            known = {
                term: own
                for old, rows in self._last.items()
                for term, own in zip(old, rows.bins, strict=True)
            }
            bins = np.empty((len(terms), len(self.targets)), np.uint8)
            for index, term in enumerate(terms):
                bins[index] = known[term] if term in known else bins_of(term, self.values)
            self._last.clear()
            self._last[terms] = BinnedRows(
                bins, starts_of(terms), self.targets, self.weights, self.counts
            )
        return self._last[terms]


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
            for rows in slices(len(targets), BLOCK_ROWS) or [slice(0)]
        ]

    def total(self, terms: Sequence[Term], measure: Measure) -> Sums:
        so_far: list[Sums] = []
        for some in slices(len(self._blocks), _BLOCKS_AT_ONCE):
            parts = self._pool.map(lambda block: measure(block.binned(terms)), self._blocks[some])
            so_far = [added(so_far + parts)]
        return so_far[0]


@kernel
def _sum_by_bin(bins: Bins, starts: Ints, amounts: Floats, sums: Floats) -> None:
    """The terms are the inner loop, so that no addition waits for the last one to the same bin."""
    for row in range(len(amounts)):
        amount = amounts[row]
        for term in range(len(bins)):
            sums[np.uint64(starts[term] + bins[term, row])] += amount


@kernel
def _sum_by_two_bins(bins: Bins, starts: Ints, amounts: Floats, sums: Floats) -> None:
    """Add each row's amount to ``sums``, at the row's two bins in every pair of terms.

    Each pass over the rows serves four pairs, whose sums then stay in the cache.
    """
    n_terms = len(bins)
    for first in range(n_terms - 1):
        own_bins, own_sums = bins[first], sums[starts[first] :]
        n_odd = (n_terms - first - 1) % 4
        for row in range(len(amounts) if n_odd else 0):
            for second in range(np.uint64(first + 1), np.uint64(first + 1 + n_odd)):
                other_bin = np.uint64(starts[second] + bins[second, row])
                own_sums[own_bins[row], other_bin] += amounts[row]
        for second in range(first + 1 + n_odd, n_terms, 4):
            four, offsets = bins[second:], starts[second:]
            firsts = offsets[0], offsets[1], offsets[2], offsets[3]
            for row in range(len(amounts)):
                cells, amount = own_sums[own_bins[row]], amounts[row]
                for term in range(4):
                    cells[np.uint64(firsts[term] + four[term, row])] += amount
