"""Putting a node's rows into a few ordered *groups* for each feature, between which a split may cut.

A numeric feature is cut into fine *bins* once for the whole tree, and a category is a bin of its
own. Each node merges those, at its own quantiles and at the best step in its residuals. Missing
values are bin 0 and group 0.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.intrinsics import add_pair
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, kernel, run
from hedgerow._runtime.sorting import argsort
from hedgerow.core.samples import Samples
from hedgerow.scorecard.binning import MOST_BINS, Binning, Bins, bins_of
from hedgerow.scorecard.quantiles import sampled_rows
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
    """Each row's bin."""
    histogram: Floats
    """Each bin's weight and excess, of shape (n_bins, 2)."""
    present: Ints
    """The bins that have rows."""
    order: Ints
    keys: Floats
    group_of: Ints


def bin_numbers(samples: Samples) -> Bins:
    """Find each row's bin for every numeric feature: that of its value, or else of its quantile."""
    values = samples.values
    bins = np.zeros(values.shape, np.uint16)
    for feature in np.flatnonzero(samples.n_categories == 0).tolist():
        x = values[feature]
        known = np.flatnonzero(~np.isnan(x))
        levels, level_of = np.unique(x[known], return_inverse=True)
        if len(levels) > 256:
            weights = np.bincount(level_of, samples.weights[known]).astype(float)
            middles = (np.cumsum(weights) - weights / 2) / weights.sum()
            level_of = np.minimum((middles * 256 + _TIE).astype(np.int64), 255)[level_of]
        bins[feature, known] = level_of + 1
    return bins


def group_rows(samples: Samples, residuals: Floats, bins: Bins, rows: Ints) -> Groupings:
    """Group a node's samples by each feature. They are these ``rows`` of the tree's ``bins``."""
    n_features = len(bins)
    n_bins = max(MOST_BINS + 1, 1 + samples.n_categories.max(initial=0))
    groups = np.empty((n_features, len(rows)), np.uint8)
    out = Groupings(groups, np.zeros(n_features, np.int64), *np.zeros((2, n_features)))
    present, order, group_of = np.zeros((3, n_bins), np.int64)
    histogram = np.zeros((n_bins, 2))
    scratch = _Scratch(
        np.empty(len(rows), np.uint32), histogram, present, order, np.empty(n_bins), group_of
    )
    jit.expect(groups.size * 3)
    run(_group_rows, samples, residuals, bins, rows, scratch, out)
    return out


@kernel
def _group_rows(
    samples: Samples, residuals: Floats, bins: Bins, rows: Ints, scratch: _Scratch, out: Groupings
) -> None:
    own, histogram, weights = scratch.bins, scratch.histogram, samples.weights
    for feature in range(len(bins)):
        n_categories, codes = samples.n_categories[feature], samples.values[feature]
        n_bins = 1 + n_categories if n_categories else MOST_BINS + 1
        for each in range(n_bins):
            histogram[each, 0] = histogram[each, 1] = 0.0
        for row in range(len(rows)):
            if n_categories:
                own[row] = int(codes[row]) + 1 if codes[row] >= 0 else 0
            else:
                own[row] = bins[feature, np.uint64(rows[row])]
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
