"""How a table's columns, with their gaps and categories, become points with a distance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Metric

SCALES = ("standard", "range", "none")

_CATEGORY_DISTANCE = {"standard": 1.5, "range": 1.0, "none": 1.0}


@dataclass(frozen=True)
class Spreads:
    """Statistics of each feature, taken from sorted values so that row order cannot show."""

    n_categories: Ints
    fills: Floats
    """What stands in for a gap: the median, or for categories a code of its own."""
    deviations: Floats
    ranges: Floats


def spreads_of(values: Floats, n_categories: Ints, pool: ThreadPool) -> Spreads:
    def measure(line: int) -> list[float]:
        known = np.zeros(1) if n_categories[line] else np.sort(values[line])
        known = known[: np.searchsorted(known, np.inf)]
        marks = known[[0, (len(known) - 1) // 2, len(known) // 2, -1]]
        return [*marks, *moments(known, *marks)]

    return spreads_from(
        np.array(pool.map_evenly(measure, range(len(values)))).reshape(-1, 7), n_categories
    )


def _centre_and_unit(low: Any, left: Any, right: Any, high: Any) -> tuple[Any, Any]:
    """The median, and a power of two near half the range. Halves keep huge values finite."""
    return np.where(left == right, left, left / 2 + right / 2), np.ldexp(
        0.5, np.frexp(high / 2 - low / 2)[1]
    )


def moments(known: Floats, low: float, left: float, right: float, high: float) -> Floats:
    """The count, sum and sum of squares of some of a column's values. Those of parts add up.

    The other arguments are the whole column's least, two middle and greatest values.
    """
    centre, unit = _centre_and_unit(low, left, right, high)
    scaled = (known / 2 - centre / 2) / unit
    return np.array([len(known), scaled.sum(), (scaled * scaled).sum()])


def spreads_from(measured: Floats, n_categories: Ints) -> Spreads:
    """``measured`` has for each feature the four marks and the three sums of ``moments``."""
    low, left, right, high, size, sums, squares = measured.T
    centre, unit = _centre_and_unit(low, left, right, high)
    # Forty bits are plenty, and hide how the sums were split among machines.
    fraction, exponent = np.frexp(np.sqrt((squares / size - (sums / size) ** 2).clip(0)))
    with np.errstate(over="ignore"):
        spreads = np.ldexp(np.rint(fraction * 2**40), exponent - 39) * unit, high - low
    return Spreads(
        n_categories,
        np.where(n_categories, n_categories, centre),
        *np.minimum(spreads, np.finfo(float).max),
    )


@dataclass(frozen=True, eq=False)
class Space:
    p: float
    n_categories: Ints
    fills: Floats
    factors: Floats
    """For each feature, what its difference is multiplied by. With 0 it is not used."""

    @cached_property
    def lines(self) -> Ints:
        """The features that make up a point: the numbers, then the categories."""
        used = np.flatnonzero(self.factors)
        return used[np.argsort(self.n_categories[used] > 0, kind="stable")]

    @cached_property
    def metric(self) -> Metric:
        return Metric(
            self.p, self.factors[self.lines], int((self.n_categories[self.lines] == 0).sum())
        )

    def points(self, values: Floats) -> Floats:
        points, fills = np.empty((values.shape[1], len(self.lines))), self.fills[self.lines]
        for rows in slices(len(points), 16 + 2**16 // (1 + len(fills))):
            block = values[self.lines, rows].T
            points[rows] = np.where(np.isnan(block), fills, block)
        return points


def space_for(spreads: Spreads, p: float, scale: str, feature_weights: Floats) -> Space:
    """A feature's weight multiplies its term: its scaled difference to the power ``p``."""
    n_categories = spreads.n_categories
    units = {"standard": spreads.deviations, "range": spreads.ranges}.get(
        scale, np.ones(len(n_categories))
    )
    factors = np.where(units > 0, 1 / np.maximum(units, 1e-300), 0.0)
    factors[n_categories > 0] = _CATEGORY_DISTANCE[scale]
    with np.errstate(over="ignore"):
        factors *= feature_weights ** (1 / p if p < np.inf else 1)
    return Space(p, n_categories, spreads.fills, np.minimum(factors, np.finfo(float).max))
