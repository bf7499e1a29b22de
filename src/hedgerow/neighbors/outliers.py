"""Finding the values of a numeric column that lie far from all its others.

One mistyped value or stray code can make up most of a column's standard deviation or range. Divided
by that, the differences between all the other rows vanish, and the column stops counting.

A value's *offset* is its distance from the column's median. An *outlier* has an offset of more than
``_FENCE`` times the column's typical large offset, which is the 90th percentile of those above 0.
Offsets of 0 are left out so that a column that is mostly one value keeps its other values.
"""

from typing import Any

import numpy as np

from hedgerow._runtime.jit import Flags, Floats

_FENCE = 5.0
"""An outlier's least offset, in typical large offsets.

For a normal distribution this is 8 standard deviations, which chance does not reach.
"""


def median_of(left: Any, right: Any) -> Any:
    """The median, given the two middle values. Halves keep huge values finite."""
    return np.where(left == right, left, left / 2 + right / 2)


def half_offsets(values: Floats, median: Any) -> Floats:
    """Half of each value's distance from the median. The whole distance could overflow."""
    return np.abs(values / 2 - median / 2)


def typical_rank(n_offsets: Any) -> Any:
    """The rank, from 0, of the 90th percentile of so many offsets. Up to six, it is the last."""
    return (9 * (n_offsets - 1) + 5) // 10


def are_outliers(offsets: Floats, typical: Any) -> Flags:
    """Flag the offsets that belong to outliers, given the column's typical large offset."""
    return offsets / _FENCE > typical


def find_outliers(values: Floats) -> Flags:
    """Flag the outliers among a whole column's values. A missing value is not an outlier."""
    known = values[~np.isnan(values)]
    if not len(known):
        return np.zeros(len(values), np.bool_)
    middle = [(len(known) - 1) // 2, len(known) // 2]
    offsets = half_offsets(values, median_of(*np.partition(known, middle)[middle]))
    positive = offsets[offsets > 0]
    rank = typical_rank(len(positive))
    return are_outliers(offsets, np.partition(positive, rank)[rank] if len(positive) else 0.0)
