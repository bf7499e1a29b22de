"""How a table's columns, with their gaps and categories, become points with a distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._jit import Floats, Ints
from hedgerow._threads import Team, slices
from hedgerow.neighbors.metric import Metric

SCALES = ("standard", "range", "none")

_CATEGORY_DISTANCE = {"standard": 1.5, "range": 1.0, "none": 1.0}


@dataclass(frozen=True)
class Spreads:
    """Statistics of each feature, taken from sorted values so that row order cannot show."""

    fills: Floats
    """What stands in for a gap: the median, or for categories a code of its own."""
    deviations: Floats
    ranges: Floats


def spreads_of(values: Floats, n_categories: Ints, team: Team) -> Spreads:
    def measure(line: int) -> tuple[float, float, float]:
        known = np.sort(values[line])
        known = known[: np.searchsorted(known, np.inf)]
        if n_categories[line] or not len(known):
            return n_categories[line], 0.0, 0.0
        low, high = known[(len(known) - 1) // 2], known[len(known) // 2]
        median = low if low == high else low / 2 + high / 2
        # Halving and dividing by a power of two are exact, and keep huge values from overflowing.
        halves = known / 2 - median / 2
        unit = 2.0 ** (np.frexp(np.abs(halves).max())[1] - 1) or 1.0
        with np.errstate(over="ignore"):
            return median, (halves / unit).std() * unit * 2, known[-1] - known[0]

    measured = np.array(team.map_evenly(measure, range(len(values))), float).reshape(-1, 3)
    return Spreads(*np.minimum(measured.T, np.finfo(float).max).copy())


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


def space_for(
    spreads: Spreads, n_categories: Ints, p: float, scale: str, feature_weights: Floats
) -> Space:
    """A feature's weight multiplies its term: its scaled difference to the power ``p``."""
    units = {"standard": spreads.deviations, "range": spreads.ranges}.get(
        scale, np.ones(len(n_categories))
    )
    factors = np.where(units > 0, 1 / np.maximum(units, 1e-300), 0.0)
    factors[n_categories > 0] = _CATEGORY_DISTANCE[scale]
    with np.errstate(over="ignore"):
        factors *= feature_weights ** (1 / p if p < np.inf else 1)
    return Space(p, n_categories, spreads.fills, np.minimum(factors, np.finfo(float).max))
