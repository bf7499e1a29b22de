"""The weighted Minkowski distance. Every distance that a search returns is computed here.

    distance = (sum over columns of difference ** p) ** (1 / p)

A numeric column's difference is ``abs(a - b) * factor``. A categorical column's is ``factor`` if
the codes differ, and otherwise 0. As in scikit-learn, the sum before its root is taken is called
the reduced distance, ``rdist``. For infinite p it is the largest difference.

Differences are taken first and summed in float64 in a fixed order, so neither an offset in the
data nor the CPU changes a result.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, helper, inline
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.search.simd.summation import LANES, sum_in_lanes

Points = NDArray[Any]
"""Rows of uint8, float32 or float64."""

_TINY = 1e-280
"""A reduced distance below this may have lost terms to underflow."""


class Metric(NamedTuple):
    p: float
    factors: Floats
    """For each column, above 0: the scale of its differences, or the distance of two categories."""
    n_numeric: int
    """The number of numeric columns. They come first, and the others hold category codes."""


def check_p(p: Any) -> float:
    """``p`` as a float, or an error unless it is a number from 1 to infinity."""
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) >= 1:
        raise HedgerowError(f"p must be a number from 1 to infinity, not {p!r}.")
    return float(p)


@inline
def add_term(rdist: float, difference: float, p: float) -> float:
    """The reduced distance once one more column's difference is included."""
    if p == 2:
        return rdist + difference * difference
    if p == 1:
        return rdist + difference
    return max(rdist, difference) if p == math.inf else rdist + difference**p


@inline
def _difference(point: Points, query: Floats, column: int, metric: Metric) -> float:
    """The scaled absolute difference between a point and a query in one column."""
    if column < metric.n_numeric:
        return abs(point[column] - query[column]) * metric.factors[column]
    return metric.factors[column] if point[column] != query[column] else 0.0


@inline
def _reduced_distance(point: Points, query: Floats, metric: Metric) -> float:
    """The distance between a point and a query before its p-th root is taken."""
    rdist, n_summed = 0.0, 0
    if metric.n_numeric >= 2 * LANES and (metric.p == 2 or metric.p == 1):
        n_summed = metric.n_numeric // LANES * LANES
        rdist = sum_in_lanes(point, query, metric.factors, n_summed, metric.p == 2)
    elif metric.p == 2 and metric.n_numeric == len(query):
        for column in range(len(query)):
            scaled = (point[column] - query[column]) * metric.factors[column]
            rdist += scaled * scaled
        return rdist
    for column in range(n_summed, len(query)):
        rdist = add_term(rdist, _difference(point, query, column, metric), metric.p)
    return rdist


@inline
def rdist_bound(distance: float, p: float) -> float:
    """An upper bound on the reduced distance of any point at ``distance``, despite rounding."""
    return add_term(_TINY, distance * (1 + 1e-10), p)


@inline
def rdist_to_distance(rdist: float, p: float) -> float:
    """The p-th root of a reduced distance."""
    if p == 2:
        return math.sqrt(rdist)
    return rdist if p == 1 or p == math.inf else rdist ** (1 / p)


@inline
def exact_distance(point: Points, query: Floats, metric: Metric) -> float:
    """The distance between a point and a query, as a search returns it."""
    rdist = _reduced_distance(point, query, metric)
    if _TINY <= rdist < math.inf:
        return rdist_to_distance(rdist, metric.p)
    return _rescaled_distance(point, query, metric)


@helper
def _rescaled_distance(point: Points, query: Floats, metric: Metric) -> float:
    """The distance when the reduced one would overflow or underflow, by scaling as hypot does."""
    largest = rdist = 0.0
    for column in range(len(query)):
        largest = max(largest, _difference(point, query, column, metric))
    if largest == 0 or largest == math.inf:
        return largest
    unit = 2.0 ** math.floor(math.log(largest) / math.log(2) - 1) if metric.p <= 2 else largest
    unit = unit if unit > 0 else largest  # dividing by a power of two keeps ties exact
    for column in range(len(query)):
        rdist = add_term(rdist, _difference(point, query, column, metric) / unit, metric.p)
    return unit * rdist_to_distance(rdist, metric.p)
