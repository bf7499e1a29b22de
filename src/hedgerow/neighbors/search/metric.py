"""The distance between two rows. Every answer of every search is computed here, in float64.

Differences are taken first and summed in a fixed order, so neither an offset in the data nor
the CPU changes a result.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, helper, inline
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.search.simd.lanes import LANES, sum_in_lanes

Points = NDArray[Any]
"""Rows of uint8, float32 or float64."""

_TINY = 1e-280
"""A sum of powers below this may have lost terms to underflow."""


class Metric(NamedTuple):
    p: float
    factors: Floats
    """Positive. What a number's difference is multiplied by, or how far apart categories are."""
    n_numbers: int
    """The columns after these hold codes of categories."""


def check_p(p: Any) -> float:
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) >= 1:
        raise HedgerowError(f"p must be a number from 1 to infinity, not {p!r}.")
    return float(p)


@inline
def add_term(power: float, difference: float, p: float) -> float:
    if p == 2:
        return power + difference * difference
    if p == 1:
        return power + difference
    return max(power, difference) if p == math.inf else power + difference**p


@inline
def difference(point: Points, query: Floats, column: int, metric: Metric) -> float:
    if column < metric.n_numbers:
        return abs(point[column] - query[column]) * metric.factors[column]
    return metric.factors[column] if point[column] != query[column] else 0.0


@inline
def power_between(point: Points, query: Floats, metric: Metric) -> float:
    """The distance before its root is taken."""
    power, first = 0.0, 0
    if metric.n_numbers >= 2 * LANES and (metric.p == 2 or metric.p == 1):
        first = metric.n_numbers // LANES * LANES
        power = sum_in_lanes(point, query, metric.factors, first, metric.p == 2)
    elif metric.p == 2 and metric.n_numbers == len(query):
        for column in range(len(query)):
            step = (point[column] - query[column]) * metric.factors[column]
            power += step * step
        return power
    for column in range(first, len(query)):
        power = add_term(power, difference(point, query, column, metric), metric.p)
    return power


@inline
def most_power(distance: float, p: float) -> float:
    """A power that no point at this distance exceeds, however its sum was rounded."""
    return add_term(_TINY, distance * (1 + 1e-10), p)


@inline
def root(power: float, p: float) -> float:
    if p == 2:
        return math.sqrt(power)
    return power if p == 1 or p == math.inf else power ** (1 / p)


@inline
def distance_from(power: float, point: Points, query: Floats, metric: Metric) -> float:
    if _TINY <= power < math.inf:
        return root(power, metric.p)
    return _rescaled_distance(point, query, metric)


@helper
def _rescaled_distance(point: Points, query: Floats, metric: Metric) -> float:
    """For differences whose powers a float cannot hold."""
    largest = power = 0.0
    for column in range(len(query)):
        largest = max(largest, difference(point, query, column, metric))
    if largest == 0 or largest == math.inf:
        return largest
    unit = 2.0 ** math.floor(math.log(largest) / math.log(2) - 1) if metric.p <= 2 else largest
    unit = unit if unit > 0 else largest  # dividing by a power of two keeps ties exact
    for column in range(len(query)):
        power = add_term(power, difference(point, query, column, metric) / unit, metric.p)
    return unit * root(power, metric.p)
