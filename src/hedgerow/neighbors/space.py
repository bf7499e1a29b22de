"""Imputing and scaling: how the rows of an encoded table become points with a distance.

``values`` is an encoded table with shape (feature, row), in which a missing value is NaN.
``n_categories`` is 0 for a numeric feature.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Metric

SCALES = ("standard", "range", "none")

_CATEGORY_DISTANCE = {"standard": 1.5, "range": 1.0, "none": 1.0}
"""The distance between two different categories, under each way of scaling."""


@dataclass(frozen=True)
class ColumnStats:
    """Column statistics. They are computed from sorted values, so row order cannot change them."""

    n_categories: Ints
    imputed: Floats
    """The value imputed for a missing one: the median, or for categories a code of its own."""
    deviations: Floats
    ranges: Floats
    """The standard deviation, and the maximum less the minimum."""


def column_stats(values: Floats, n_categories: Ints, pool: ThreadPool) -> ColumnStats:
    """The column statistics of a table in memory."""

    def measure(feature: int) -> list[float]:
        known = np.zeros(1) if n_categories[feature] else np.sort(values[feature])
        known = known[: np.searchsorted(known, np.inf)]
        order_stats = known[[0, (len(known) - 1) // 2, len(known) // 2, -1]]
        return [*order_stats, *moments(known, *order_stats)]

    measured = np.array(pool.map_evenly(measure, range(len(values)))).reshape(-1, 7)
    return column_stats_from(measured, n_categories)


def _median_and_unit(low: Any, left: Any, right: Any, high: Any) -> tuple[Any, Any]:
    """The median, and a power of two near half the range. Halves keep huge values finite."""
    median = np.where(left == right, left, left / 2 + right / 2)
    return median, np.ldexp(0.5, np.frexp(high / 2 - low / 2)[1])


def moments(known: Floats, low: float, left: float, right: float, high: float) -> Floats:
    """The count, sum and sum of squares of some of a column's values, centred and scaled.

    The moments of partitions add up. The other arguments are the whole column's order statistics:
    its minimum, its two middle values and its maximum.
    """
    median, unit = _median_and_unit(low, left, right, high)
    scaled = (known / 2 - median / 2) / unit
    return np.array([len(known), scaled.sum(), (scaled * scaled).sum()])


def column_stats_from(measured: Floats, n_categories: Ints) -> ColumnStats:
    """Column statistics, from each feature's four order statistics and three ``moments``."""
    low, left, right, high, size, sums, squares = measured.T
    median, unit = _median_and_unit(low, left, right, high)
    # Rounding to forty bits hides how the sums were partitioned among machines.
    fraction, exponent = np.frexp(np.sqrt((squares / size - (sums / size) ** 2).clip(0)))
    with np.errstate(over="ignore"):
        scales = np.ldexp(np.rint(fraction * 2**40), exponent - 39) * unit, high - low
    imputed = np.where(n_categories, n_categories, median)
    return ColumnStats(n_categories, imputed, *np.minimum(scales, np.finfo(float).max))


@dataclass(frozen=True, eq=False)
class Space:
    """The imputation, scaling and distance that a neighbours model compares rows by."""

    p: float
    n_categories: Ints
    imputed: Floats
    factors: Floats
    """For each feature, what its difference is multiplied by. With 0 it is not used."""

    @cached_property
    def features(self) -> Ints:
        """The indices of the features that make up a point: numeric first, then categorical."""
        used = np.flatnonzero(self.factors)
        return used[np.argsort(self.n_categories[used] > 0, kind="stable")]

    @cached_property
    def metric(self) -> Metric:
        n_numeric = int((self.n_categories[self.features] == 0).sum())
        return Metric(self.p, self.factors[self.features], n_numeric)

    def points(self, values: Floats) -> Floats:
        """The rows as points with shape (row, used feature), with missing values imputed."""
        points = np.empty((values.shape[1], len(self.features)))
        imputed = self.imputed[self.features]
        for rows in slices(len(points), 16 + 2**16 // (1 + len(imputed))):
            block = values[self.features, rows].T
            points[rows] = np.where(np.isnan(block), imputed, block)
        return points


def space_for(stats: ColumnStats, p: float, scale: str, feature_weights: Floats) -> Space:
    """The space for a way of scaling, which is one of ``SCALES``.

    A feature's weight multiplies its term of the distance: its scaled difference to the power p.
    """
    n_categories = stats.n_categories
    by_scale = {"standard": stats.deviations, "range": stats.ranges}
    units = by_scale.get(scale, np.ones(len(n_categories)))
    factors = np.where(units > 0, 1 / np.maximum(units, 1e-300), 0.0)
    factors[n_categories > 0] = _CATEGORY_DISTANCE[scale]
    with np.errstate(over="ignore"):
        factors *= feature_weights ** (1 / p if p < np.inf else 1)
    return Space(p, n_categories, stats.imputed, np.minimum(factors, np.finfo(float).max))
