"""Choosing each split's threshold between two neighbouring training values.

The grower leaves ``below``, the highest value that goes left, and ``above``, the lowest that goes
right. Any threshold from ``below`` up to but excluding ``above`` splits the node's rows alike.
Each function here takes arrays with one element per split.
"""

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, Ints, Records, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.thresholds import midpoints
from hedgerow.tree.arrays import LEAF


def numeric_splits(nodes: Records) -> Ints:
    return ((nodes["column"] != LEAF) & (nodes["n_members"] == 0)).nonzero()[0]


def tidy_midpoints(below: Floats, above: Floats) -> Floats:
    """The midpoints rounded to 15 digits, as 2.4499999999999997 to 2.45, if that splits alike."""
    middle = midpoints(below, above)
    tidy = np.array([float(f"{value:.15g}") for value in middle.tolist()])
    return np.where((below <= tidy) & (tidy < above), tidy, middle)


def observed_thresholds(
    middle: Floats,
    features: Ints,
    n_categories: Ints,
    values: Floats,
    order: Indices,
    pool: ThreadPool,
) -> Floats:
    """Lower each midpoint to the highest training value that is not above it, as C4.5 does."""
    features = features.astype(np.int64)
    in_kind = (n_categories == 0).nonzero()[0].searchsorted(features)
    found = np.zeros(len(middle), np.int64)
    pool.map(
        lambda s: run(_search_sorted, middle[s], features[s], in_kind[s], values, order, found[s]),
        slices(len(middle), 1000),
    )
    return values[features, order[in_kind, found]]


@kernel
def _search_sorted(
    thresholds: Floats, features: Ints, in_kind: Ints, values: Floats, order: Indices, found: Ints
) -> None:
    """For each split, find the last position in ``order`` whose value is within its threshold.

    ``in_kind`` is each feature's index among the numeric ones. The binary searches all advance a
    step at a time, so that their memory reads overlap.
    """
    last, step = order.shape[1] - 1, 1
    while step <= last:
        step *= 2
    while step > 1:
        step //= 2
        for split in range(len(found)):
            position = min(found[split] + step, last)
            within = values[features[split], order[in_kind[split], position]] <= thresholds[split]
            found[split] += (position - found[split]) * int(within)


def covering_decimals(thresholds: Floats, above: Floats) -> Floats:
    """Raise each threshold that is a float32 value to the decimal that it stands for.

    A float32 0.7 is 0.69999999. Its threshold becomes 0.7, so that a float64 0.7 goes the same way.
    """
    if not np.count_nonzero(has_fraction := thresholds != np.floor(thresholds)):
        return thresholds
    singles = np.where(has_fraction, thresholds, 0).astype(np.float32)
    inexact = np.flatnonzero((singles == thresholds) & has_fraction)
    decimals = singles[inexact].astype(str).astype(float)
    covering = thresholds.copy()
    fits = (thresholds[inexact] < decimals) & (decimals < above[inexact])
    covering[inexact[fits]] = decimals[fits]
    return covering
