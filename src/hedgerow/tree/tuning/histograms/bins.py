"""Binning a table once, for all the trees that are grown on it.

A number is cut at the quantiles of a sample, and more finely in its tails. Its commonest values
each get a bin of their own. The other bins are *mixed*: they may hold several values. A category's
bin is 1 more than its recoded code. Bin 0 of a number holds its missing values.

The bins are those of the user's features, so the three recoded forms of a number that has missing
values share one histogram, and the table is never copied.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.scorecard.binning import Binning
from hedgerow.tree.tuning.recode import Recoding

Bins = NDArray[np.uint16]

N_QUANTILES = 255
"""A number with no more distinct values in the sample gets a bin for each."""
_N_COMMONEST = 32
"""Of any other number, this many values get a bin of their own, if they repeat in the sample."""
_ROWS_PER_TASK = 50_000


class Layout(NamedTuple):
    """The bins of a histogram. A *source* is a user's feature, and a *feature* a recoded one."""

    starts: Ints
    """The number of each source's first bin, and then the number of bins."""
    only_values: Floats
    """The one value that each bin holds, or NaN for a mixed bin."""
    n_values: Floats
    """The estimated number of distinct values in each bin."""
    sources: Ints
    n_categories: Ints
    fills: Floats
    are_flags: Flags
    """These last four describe each feature, as ``Recoding`` does."""


class BinnedTable(NamedTuple):
    """Some rows, with their bins as counted from the first of each source."""

    layout: Layout
    values: Floats
    by_row: Bins
    """The bins, of shape (n_rows, n_sources)."""


class TreeBins(NamedTuple):
    """The bins of every source, as they were chosen for a whole table."""

    binnings: list[Binning]
    layout: Layout

    def table_of(self, values: Floats, pool: ThreadPool) -> BinnedTable:
        """Bin some of the table's encoded rows, or all."""
        values = writable(values, float)
        by_row = np.empty(values.shape[::-1], np.uint16)

        def fill(rows: slice) -> None:
            by_source = np.full(by_row[rows].shape[::-1], 0, np.uint16)
            for bins, binning in zip(by_source, self.binnings, strict=True):
                binning.add_to(bins, values[:, rows])
            run(_transpose, by_source, by_row[rows])

        pool.map(fill, slices(len(by_row), _ROWS_PER_TASK))
        return BinnedTable(self.layout, values, by_row)


def tree_bins(recoding: Recoding, sample: Floats, n_rows: int, pool: ThreadPool) -> TreeBins:
    """Choose the bins of a table of ``n_rows`` rows, from the encoded rows of a sample."""

    def bins_of(source: int) -> tuple[Binning, Floats, Floats]:
        is_categorical = source in recoding.categories_of
        if is_categorical:
            size, codes = len(recoding.categories_of[source]), 1 + recoding.new_codes(source)
            thresholds, only_values, n_values = np.empty(0), np.zeros(size), np.ones(size)
            slots = np.append(codes, codes[-1])
        else:
            thresholds, only_values, n_values = _number_bins(sample[source], n_rows)
            slots = np.append(1 + np.arange(len(n_values)), [0, 0])
        binning = Binning(source, is_categorical, thresholds, np.empty(0), slots.astype(np.uint16))
        return binning, np.append(0, only_values), np.append(1, n_values)

    binnings, only_values, n_values = zip(*pool.map(bins_of, range(len(sample))), strict=True)
    layout = Layout(
        np.cumsum([0, *map(len, only_values)]),
        np.concatenate(only_values),
        np.concatenate(n_values),
        recoding.sources,
        recoding.schema.n_categories.copy(),
        recoding.fills,
        recoding.are_flags,
    )
    return TreeBins(list(binnings), layout)


def _number_bins(sample: Floats, n_rows: int) -> tuple[Floats, Floats, Floats]:
    """Choose a number's thresholds. Give them, each bin's only value, and its number of values."""
    ordered = np.sort(sample[~np.isnan(sample)]) + 0.0
    firsts = np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))
    distinct, counts = ordered[firsts], np.diff(firsts, append=len(ordered))
    alone = quantiles = distinct
    if len(distinct) > N_QUANTILES:
        repeated = np.flatnonzero(counts > 2)
        alone = distinct[repeated[np.argsort(-counts[repeated], kind="stable")[:_N_COMMONEST]]]
        tail = 2 ** np.arange((len(ordered) // N_QUANTILES).bit_length()) - 1
        even = np.arange(1, N_QUANTILES) * len(ordered) // N_QUANTILES
        quantiles = ordered[np.concatenate([tail, even, -1 - tail])]
    tops = np.unique(np.concatenate([quantiles, alone, np.nextafter(alone, -np.inf), [np.inf]]))
    only_values = np.full(len(tops), np.nan)
    only_values[tops.searchsorted(alone)] = alone
    # A value that occurs once in the sample stands for others that the sample has missed.
    stands_for = np.where(counts == 1, n_rows / len(sample), 1.0)
    running = np.append(0, stands_for.cumsum())[distinct.searchsorted(tops, "right")]
    n_values = np.where(np.isnan(only_values), np.diff(running, prepend=0).clip(2), 1)
    return tops[:-1], only_values, n_values


@kernel
def _transpose(by_source: Bins, by_row: Bins) -> None:
    for start in range(0, len(by_row), 256):  # so that these rows stay in the cache
        block = by_row[start : start + 256]
        for source in range(len(by_source)):
            bins = by_source[source][start:]
            for row in range(len(block)):
                block[row, source] = bins[row]
