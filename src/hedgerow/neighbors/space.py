"""Imputing and scaling: how the rows of an encoded table become points with a distance.

``values`` is an encoded table with shape (feature, row), in which a missing value is NaN.
``n_categories`` is 0 for a numeric feature, and for ordered categories, whose codes are ranks.
"""

from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.outliers import find_outliers, median_of
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.points import directions
from hedgerow.schema import UNSEEN, Schema

SCALES = ("standard", "range", "robust-standard", "robust-range", "none")
"""The robust scales are the standard deviation and the range of a column without its outliers."""

_CATEGORY_DISTANCE = {
    "standard": 1.5,
    "range": 1.0,
    "robust-standard": 1.5,
    "robust-range": 1.0,
    "none": 1.0,
}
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
    robust_deviations: Floats
    robust_ranges: Floats
    """The deviations and ranges without each column's outliers, where those were looked for."""
    ordered: Ints
    """The indices of the features that are ordered categories."""

    @property
    def scales(self) -> tuple[str, ...]:
        """The ways of scaling that tuning tries, with the plain one first."""
        if np.array_equal(self.ranges, self.robust_ranges):
            return "standard", "range"
        return "robust-standard", "robust-range", "standard", "range"

    @property
    def space_type(self) -> type["Space"]:
        return Space


@singledispatch
def row_keys(values: Any, n_categories: Ints) -> tuple[Floats, Ints]:
    """A dense table whose rows are equal where those of ``values`` are, with ``n_categories``."""
    return values, n_categories


def feature_kinds(schema: Schema) -> tuple[Ints, Ints]:
    """Each feature's ``n_categories``, and the indices of the ordered categories."""
    is_ordered = np.array([column.ordered for column in schema.features], bool)
    return np.where(is_ordered, 0, schema.n_categories), np.flatnonzero(is_ordered)


def may_be_robust(scale: str | None) -> bool:
    """Whether outliers must be looked for under this scale. None stands for "auto"."""
    return scale in (None, "robust-standard", "robust-range")


@singledispatch
def column_stats(values: Any, schema: Schema, pool: ThreadPool, scale: str | None) -> ColumnStats:
    """The column statistics that ``scale`` needs, for a table in memory."""
    n_categories = feature_kinds(schema)[0]

    def measure(feature: int) -> list[list[float]]:
        known = np.zeros(1) if n_categories[feature] else np.sort(values[feature])
        known = known[: np.searchsorted(known, np.inf)]
        middle = known[[(len(known) - 1) // 2, len(known) // 2]]
        whole = _summary(known, middle)
        if may_be_robust(scale) and (is_outlier := find_outliers(known)).any():
            return [whole, _summary(known[~is_outlier], middle)]
        return [whole, whole]

    measured = np.array(pool.map_evenly(measure, range(len(values)))).reshape(-1, 2, 7)
    return column_stats_from(measured[:, 0], measured[:, 1], schema)


def _summary(ascending: Floats, middle: Floats) -> list[float]:
    """The minimum, two middle values, maximum and three ``moments`` of sorted values."""
    order_stats = [ascending[0], *middle, ascending[-1]]
    return [*order_stats, *moments(ascending, *order_stats)]


def _median_and_unit(low: Any, left: Any, right: Any, high: Any) -> tuple[Any, Any]:
    """The median, and a power of two near half the range. Halves keep huge values finite."""
    return median_of(left, right), np.ldexp(0.5, np.frexp(high / 2 - low / 2)[1])


def moments(known: Floats, low: float, left: float, right: float, high: float) -> Floats:
    """The count, sum and sum of squares of some of a column's values, centred and scaled.

    The moments of partitions add up. The other arguments are the whole column's order statistics:
    its minimum, its two middle values and its maximum.
    """
    median, unit = _median_and_unit(low, left, right, high)
    scaled = (known / 2 - median / 2) / unit
    return np.array([len(known), scaled.sum(), (scaled * scaled).sum()])


def column_stats_from(measured: Floats, without_outliers: Floats, schema: Schema) -> ColumnStats:
    """Column statistics, from each feature's four order statistics and three ``moments``.

    ``without_outliers`` has the same middle values, and the rest for the values that remain.
    """
    n_categories, ordered = feature_kinds(schema)
    imputed = np.where(n_categories, n_categories, median_of(measured[:, 1], measured[:, 2]))
    return ColumnStats(
        n_categories, imputed, *_spreads(measured), *_spreads(without_outliers), ordered
    )


def _spreads(measured: Floats) -> tuple[Floats, Floats]:
    """Each feature's standard deviation and range."""
    low, left, right, high, size, sums, squares = measured.T
    unit = _median_and_unit(low, left, right, high)[1]
    # Rounding to forty bits hides how the sums were partitioned among machines.
    fraction, exponent = np.frexp(np.sqrt((squares / size - (sums / size) ** 2).clip(0)))
    with np.errstate(over="ignore"):
        scales = np.ldexp(np.rint(fraction * 2**40), exponent - 39) * unit, high - low
    deviations, ranges = np.minimum(scales, np.finfo(float).max)
    return deviations, ranges


@dataclass(frozen=True, eq=False)
class Space:
    """The imputation, scaling and distance that a neighbours model compares rows by."""

    p: float
    n_categories: Ints
    imputed: Floats
    factors: Floats
    """For each feature, what its difference is multiplied by. With 0 it is not used."""
    ordered: Ints = field(default_factory=lambda: np.arange(0))
    """The features that are ordered categories. An unseen one has no rank, and so is imputed."""
    cosine: bool = False

    is_dense: ClassVar[bool] = True

    @cached_property
    def features(self) -> Ints:
        """The indices of the features that make up a point: numeric first, then categorical."""
        used = np.flatnonzero(self.factors)
        return used[np.argsort(self.n_categories[used] > 0, kind="stable")]

    @cached_property
    def metric(self) -> Metric:
        if self.cosine:
            return Metric(2.0, np.ones(len(self.features) + 1), len(self.features) + 1, True)
        n_numeric = int((self.n_categories[self.features] == 0).sum())
        return Metric(self.p, self.factors[self.features], n_numeric)

    @cached_property
    def centre(self) -> Floats:
        """A typical point: the imputed values, or the origin under the cosine."""
        return np.zeros(self.metric.n_numeric) if self.cosine else self.imputed[self.features]

    def points(self, values: Floats) -> Floats:
        """The rows as points with shape (row, used feature), with missing values imputed."""
        points = np.empty((values.shape[1], len(self.features)))
        imputed = self.imputed[self.features]
        ordered = self._ordered_positions
        for rows in slices(len(points), 16 + 2**16 // (1 + len(imputed))):
            block = values[self.features, rows].T
            is_unknown = np.isnan(block)
            if len(ordered):
                is_unknown[:, ordered] |= block[:, ordered] == UNSEEN
            points[rows] = np.where(is_unknown, imputed, block)
        if self.cosine:
            factors = self.factors[self.features]
            return directions(points * (factors / factors.max(initial=0)))
        return points

    def search(self, values: Floats, n_jobs: int | None) -> Search:
        """Build a nearest-neighbour search over these encoded rows."""
        return Search(self.points(values), self.metric, n_jobs)

    @cached_property
    def _ordered_positions(self) -> Ints:
        return np.flatnonzero(np.isin(self.features, self.ordered))


def space_for(
    stats: ColumnStats, p: float, scale: str, feature_weights: Floats, cosine: bool = False
) -> Space:
    """Build the space with these feature weights and this scale, which is one of ``SCALES``.

    A feature's weight multiplies its term of the distance: its scaled difference to the power p.
    """
    n_categories = stats.n_categories
    by_scale = {
        "standard": stats.deviations,
        "range": stats.ranges,
        "robust-standard": stats.robust_deviations,
        "robust-range": stats.robust_ranges,
    }
    units = by_scale.get(scale, np.ones(len(n_categories)))
    factors = np.where(units > 0, 1 / np.maximum(units, 1e-300), 0.0)
    factors[n_categories > 0] = _CATEGORY_DISTANCE[scale]
    with np.errstate(over="ignore"):
        factors *= feature_weights ** (1 / p if p < np.inf else 1)
    factors = np.minimum(factors, np.finfo(float).max)
    return stats.space_type(p, n_categories, stats.imputed, factors, stats.ordered, cosine)
