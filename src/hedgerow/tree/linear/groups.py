"""Putting a node's rows into a few ordered *groups* by each feature, for a split to cut between.

A numeric feature is cut into fine *bins* once for the whole tree, and a category is a bin of its
own. Each node merges those, at its own quantiles and at the best step in its residuals. Missing
values are group 0.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.intrinsics import add_pair
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, kernel, run
from hedgerow._runtime.sorting import argsort
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.scorecard.binning import MOST_BINS, UNSEEN_SLOT, Binning, Bins
from hedgerow.scorecard.quantiles import SAMPLE_ROWS, sampled_rows
from hedgerow.tree.criteria.deviance import PRIOR_ROWS
from hedgerow.tree.linear.designs import Groups

_QUANTILES = 8
"""A node merges the bins into about this many groups, since each cut costs two regressions."""
_TIE = 1e-6
"""Shares and steps this close count as equal, so that rounding error decides no cut."""


class Groupings(NamedTuple):
    """How each feature groups a node's rows."""

    groups: Groups
    last_groups: Ints
    steps: Floats
    """The residual sum of squares that the best step in the residuals would remove."""
    costs: Floats
    """The further cost of a split in the BIC, which is 1 for each category beyond two."""


class _Scratch(NamedTuple):
    bins: Indices
    """1 plus each row's bin, or 0 for a missing value."""
    histogram: Floats
    """Each bin's weight and excess, of shape (n_bins, 2)."""
    present: Ints
    """The bins that have rows."""
    order: Ints
    keys: Floats
    group_of: Ints


def bin_numbers(samples: Samples, pool: ThreadPool) -> Bins:
    """Find each known value's bin, for every numeric feature."""
    values = samples.values
    bins = np.zeros(values.shape, np.uint8)
    sample = np.arange(values.shape[1])
    if len(sample) > SAMPLE_ROWS:
        sample = sampled_rows(values, np.zeros(len(sample)))[0]

    def fill(feature: int) -> None:
        thresholds = _thresholds(values[feature], samples.weights, sample)
        bin_of_slot = np.zeros(len(thresholds) + 1 - UNSEEN_SLOT, np.uint8)
        bin_of_slot[:UNSEEN_SLOT] = np.arange(len(thresholds) + 1)
        Binning(feature, False, thresholds, np.empty(0), bin_of_slot).add_to(bins[feature], values)

    pool.map(fill, np.flatnonzero(samples.n_categories == 0).tolist())
    return bins


def _thresholds(values: Floats, weights: Floats, sample: Ints) -> Floats:
    """Give each value a bin if there are enough, and else cut at the quantiles of a sample."""
    sampled = values[sample]
    levels = _levels(sampled)
    if len(levels) <= MOST_BINS:
        # The sample may have missed a rare value.
        every = _levels(values) if len(sample) < len(values) else levels
        return (every if len(every) <= MOST_BINS else levels)[:-1]
    order = sampled.argsort()
    running = np.append(0, weights[sample][order].cumsum())
    sizes = np.diff(running[sampled[order].searchsorted(levels, "right")], prepend=0)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    quantiles = np.minimum((middles * MOST_BINS + _TIE).astype(np.int64), MOST_BINS - 1)
    return levels[:-1][quantiles[1:] > quantiles[:-1]]


def _levels(values: Floats) -> Floats:
    return np.unique(values[values == values])


def group_rows(samples: Samples, residuals: Floats, bins: Bins, rows: Ints) -> Groupings:
    """Group a node's samples by each feature. They are these ``rows`` of the tree's ``bins``."""
    n_features = len(bins)
    n_bins = 1 + samples.n_categories.max(initial=MOST_BINS)
    groups = np.empty((n_features, len(rows)), np.uint8)
    out = Groupings(groups, np.zeros(n_features, np.int64), *np.zeros((2, n_features)))
    present, order, group_of = np.zeros((3, n_bins), np.int64)
    histogram = np.zeros((n_bins, 2))
    scratch = _Scratch(
        np.empty(len(rows), np.uint32), histogram, present, order, np.empty(n_bins), group_of
    )
    jit.expect(groups.size * 3)
    arrays = samples.values, writable(samples.n_categories), samples.weights
    run(_group_rows, *arrays, residuals, bins, rows, scratch, out)
    return out


@kernel
def _group_rows(
    values: Floats,
    all_categories: Ints,
    weights: Floats,
    residuals: Floats,
    bins: Bins,
    rows: Ints,
    scratch: _Scratch,
    out: Groupings,
) -> None:
    own, histogram = scratch.bins, scratch.histogram
    for feature in range(len(bins)):
        n_categories, codes = all_categories[feature], values[feature]
        n_bins = 1 + (n_categories if n_categories else MOST_BINS)
        for each in range(n_bins):
            histogram[each, 0] = histogram[each, 1] = 0.0
        for row in range(len(rows)):
            if codes[row] != codes[row]:
                own[row] = 0
            elif n_categories:
                own[row] = 1 + int(codes[row])
            else:
                own[row] = 1 + np.int64(bins[feature, np.uint64(rows[row])])
            add_pair(histogram, own[row], weights[row], weights[row] * residuals[row])
        order = scratch.order[: _order_bins(scratch, n_bins, n_categories > 0)]
        out.steps[feature], out.last_groups[feature] = _merge(histogram, order, scratch)
        out.costs[feature] = len(order) - 2.0 if n_categories else 0.0
        for row in range(len(rows)):
            out.groups[feature, row] = scratch.group_of[own[row]]


@helper
def _order_bins(scratch: _Scratch, n_bins: int, is_categorical: bool) -> int:
    """List in ``order`` the bins that have rows, and count them.

    Categories are in the order of their shrunk mean residuals.
    """
    _, histogram, present, order, keys, _ = scratch
    count = 0
    for each in range(1, n_bins):
        present[count] = order[count] = each
        count += int(histogram[each, 0] > 0)
    if is_categorical:
        for i in range(count):
            mean = histogram[present[i], 1] / (histogram[present[i], 0] + PRIOR_ROWS)
            keys[i] = np.rint(mean * 1e9)  # so that ties are ties
        argsort(keys[:count], present, order)
        for i in range(count):
            order[i] = present[order[i]]
    return count


@helper
def _merge(histogram: Floats, order: Ints, scratch: _Scratch) -> tuple[float, int]:
    """Set the group of each ordered bin. Returns what the best step saves, and the last group."""
    steps = scratch.keys
    weight = excess = 0.0
    for each in order:
        weight += histogram[each, 0]
        excess += histogram[each, 1]
    left = left_excess = best = 0.0
    for i in range(len(order) - 1):
        left += histogram[order[i], 0]
        left_excess += histogram[order[i], 1]
        surplus = left_excess - left * (excess / weight)
        steps[i] = surplus * surplus * weight / (left * (weight - left)) if left < weight else 0.0
        best = max(best, steps[i])
    best_cut = 0
    while best_cut < len(order) - 2 and steps[best_cut] < best * (1 - _TIE):
        best_cut += 1
    group, previous, left = 0, -1, 0.0
    for i in range(len(order)):
        size = histogram[order[i], 0]
        quantile = min(int((left + size / 2) / weight * _QUANTILES + _TIE), _QUANTILES - 1)
        group += int(quantile > previous or i == best_cut + 1 or len(order) <= _QUANTILES)
        scratch.group_of[order[i]] = group
        previous, left = quantile, left + size
    return best, group
