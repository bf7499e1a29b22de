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
from hedgerow._runtime.jit import Flags, Floats, Ints, expect, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.tree.tuning.recode import Recoding

Bins = NDArray[np.uint16]

N_QUANTILES = 255
"""A number with no more distinct values in the sample gets a bin for each."""
_N_COMMONEST = 32
"""Of any other number, this many values get a bin of their own, if they repeat in the sample."""
_GRID = 4_096
"""The search for a value's bin starts from a grid of this many equal steps."""
_ROWS_PER_TASK = 65_536


class BinnedTable(NamedTuple):
    """The bins of a table's rows. A *source* is a user's feature, and a *feature* a recoded one."""

    values: Floats
    by_source: Bins
    """The bin of each row within each source, of shape (n_sources, n_rows)."""
    by_row: Bins
    """The same, transposed."""
    starts: Ints
    """The position in a histogram of each source's first bin, and then the histogram's length."""
    only_values: Floats
    """The one value that each bin of a histogram holds, or NaN for a mixed bin."""
    n_values: Floats
    """The estimated number of distinct values in each bin."""
    sources: Ints
    n_categories: Ints
    fills: Floats
    are_flags: Flags
    """These last four describe each feature, as ``Recoding`` does."""


def binned_table(recoding: Recoding, values: Floats, sample: Ints, pool: ThreadPool) -> BinnedTable:
    """Bin the encoded rows, with edges that are chosen from the rows in ``sample``."""
    values = writable(values, float)
    by_source = np.empty(values.shape, np.uint16)
    by_row = np.empty(values.shape[::-1], np.uint16)
    expect(values.size)

    def bin_source(source: int) -> tuple[Floats, Floats]:
        codes = values[source]
        if source in recoding.categories_of:
            run(_bin_categories, codes, recoding.new_codes(source), by_source[source])
            size = 1 + len(recoding.categories_of[source])
            return np.zeros(size), np.ones(size)
        tops, only_values, n_values = _number_bins(codes[sample], len(codes))
        run(_bin_numbers, codes, tops, *_grid(tops), by_source[source])
        return np.append(0, only_values), np.append(1, n_values)

    only_values, n_values = zip(*pool.map(bin_source, range(len(values))), strict=True)
    pool.map(
        lambda rows: run(_transpose, by_source, rows.start, by_row[rows]),
        slices(len(by_row), _ROWS_PER_TASK),
    )
    return BinnedTable(
        values,
        by_source,
        by_row,
        np.cumsum([0, *map(len, only_values)]),
        np.concatenate(only_values),
        np.concatenate(n_values),
        recoding.sources,
        recoding.schema.n_categories.copy(),
        recoding.fills,
        recoding.are_flags,
    )


def _number_bins(sample: Floats, n_rows: int) -> tuple[Floats, Floats, Floats]:
    """Choose a number's bins. Give the highest value of each, its only value, and their number."""
    ordered = np.sort(sample[~np.isnan(sample)]) + 0.0
    distinct, counts = np.unique(ordered, return_counts=True)
    alone = quantiles = distinct
    if len(distinct) > N_QUANTILES:
        repeated = np.flatnonzero(counts > 2)
        alone = distinct[repeated[np.argsort(-counts[repeated], kind="stable")[:_N_COMMONEST]]]
        tail = 2 ** np.arange((len(ordered) // N_QUANTILES).bit_length()) - 1
        even = np.arange(1, N_QUANTILES) * len(ordered) // N_QUANTILES
        quantiles = ordered[np.concatenate([tail, even, -1 - tail])]
    tops = np.unique(np.concatenate([quantiles, alone, np.nextafter(alone, -np.inf), [np.inf]]))
    is_alone = np.isin(tops, alone)
    # A value that occurs once in the sample stands for others that the sample has missed.
    stands_for = np.where(counts == 1, n_rows / len(sample), 1.0)
    n_values = np.bincount(tops.searchsorted(distinct), stands_for, len(tops))
    return tops, np.where(is_alone, tops, np.nan), np.where(is_alone, 1, n_values.clip(2))


def _grid(tops: Floats) -> tuple[float, float, Ints]:
    """Lay a grid over the bins: give its start, its steps per unit, and each step's lowest bin."""
    outliers = len(tops) // 32
    low, high = tops[outliers], tops[max(0, len(tops) - 2 - outliers)]
    with np.errstate(all="ignore"):
        scale = np.nan_to_num(_GRID / (high - low), posinf=0.0)
        steps = np.fmin(np.fmax((tops[:-1] - low) * scale, 0), _GRID).astype(np.int64)
    return float(low), float(scale), steps.searchsorted(np.arange(_GRID + 2))


@kernel
def _bin_numbers(
    codes: Floats, tops: Floats, start: float, scale: float, lowest: Ints, bins: Bins
) -> None:
    """Find each value's bin among those of its step: try three, and then a binary search."""
    for row in range(len(codes)):
        code = codes[row]
        position = (code - start) * scale
        step = int(min(position, float(_GRID)) if position > 0 else 0.0)
        low = lowest[np.uint64(step)]
        for _ in range(2):
            low += int(tops[np.uint64(low)] < code)
        high = lowest[np.uint64(step + 1)] if tops[np.uint64(low)] < code else low
        while low < high:
            middle = (low + high) >> 1
            is_above = int(tops[np.uint64(middle)] < code)
            low, high = low + is_above * (middle + 1 - low), middle + is_above * (high - middle)
        bins[row] = (low + 1) * int(code == code)


@kernel
def _bin_categories(codes: Floats, new_codes: Ints, bins: Bins) -> None:
    for row in range(len(codes)):
        code = codes[row] if codes[row] >= 0 else len(new_codes) - 1.0
        bins[row] = 1 + new_codes[np.uint32(code)]


@kernel
def _transpose(by_source: Bins, first_row: int, by_row: Bins) -> None:
    for start in range(0, len(by_row), 256):  # so that these rows stay in the cache
        block = by_row[start : start + 256]
        for source in range(len(by_source)):
            bins = by_source[source][first_row + start :]
            for row in range(len(block)):
                block[row, source] = bins[row]
