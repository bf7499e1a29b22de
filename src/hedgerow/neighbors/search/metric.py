"""The weighted Minkowski distance. Every distance that a search returns is computed here.

    distance = (sum over columns of difference ** p) ** (1 / p)

A numeric column's difference is ``abs(a - b) * factor``. A categorical column's is ``factor`` if
the codes differ, and otherwise 0. As in scikit-learn, the sum before its root is taken is called
the reduced distance, ``rdist``. For infinite p it is the largest difference.

Differences are taken first and summed in float64 in a fixed order, so neither an offset in the
data nor the CPU changes a result.

The cosine distance is half the squared Euclidean distance between ``directions``. Scaling a row to
length 1 rounds it, so this distance keeps only 40 bits, and equal angles tie again.

The haversine distance is the arc over the Euclidean distance between points on the unit sphere. An
arc is never shorter than its chord, so a radius serves unchanged as a bound on chords.

Under ``dot`` the distance is minus the inner product, summed in order of column. It may be
negative, and the kd-tree and the scan each bound it in a way of their own.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, helper, inline, plain
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.search.simd.summation import LANES, sum_in_lanes

Points = NDArray[Any]
"""Rows of uint8, float32 or float64."""
ROW_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))

METRICS = ("minkowski", "cosine")
INDEX_METRICS = (*METRICS, "dot", "haversine")
"""An index has more metrics than a model, whose votes need distances between scaled columns."""

_TINY = 1e-280
"""A reduced distance below this may have lost terms to underflow."""


class Metric(NamedTuple):
    p: float
    factors: Floats
    """For each column, above 0: the scale of its differences, or the distance of two categories."""
    n_numeric: int
    """The number of numeric columns. They come first, and the others hold category codes."""
    cosine: bool = False
    """Whether the points are ``directions``. Then p is 2."""
    is_plain: bool = False
    """True promises that p is 2 and all the factors are 1. It affects only speed."""
    dot: bool = False
    """Whether the distance is minus the inner product. Then p is 2."""
    haversine: bool = False
    """Whether the points lie on the unit sphere, and the distance is the arc. Then p is 2."""


def check_metric(metric: Any, p: float | None, known: tuple[str, ...] = METRICS) -> None:
    """Check that ``metric`` is one of those ``known``, and that it suits ``p``."""
    if not isinstance(metric, str) or metric not in known:
        *others, last = map(repr, known)
        raise HedgerowError(
            f"metric must be {', '.join(others)} or {last}, not {metric!r}. "
            "With 'minkowski', p=1 is Manhattan, p=2 Euclidean and p=inf Chebyshev."
        )
    if metric != "minkowski" and p not in (None, 2):
        raise HedgerowError(f"p={p:g} does not apply to metric={metric!r}.")


def search_radii(radii: Floats, metric: Metric) -> Floats:
    """Convert the metric's radii to radii between points, rounded up. Only the cosine's differ."""
    return np.sqrt(2 * radii.clip(max=4)) * (1 + 1e-11) if metric.cosine else radii


def reported_distances(distances: Floats, metric: Metric) -> Floats:
    """Convert distances between points to the metric's, which keeps their order and ties.

    Only the cosine's differ, and not in order.
    """
    return plain(_forty_bits)(distances * distances) / 2 if metric.cosine else distances


@inline
def _forty_bits(value: Any) -> Any:
    """A value rounded to 40 significant bits, by Veltkamp's splitting."""
    scaled = value * 8193.0
    return scaled - (scaled - value)


def check_p(p: Any) -> float:
    """Check that ``p`` is a number from 1 to infinity, and return it as a float."""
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
    return metric.factors[column] * (point[column] != query[column])  # a branch would mispredict


@inline
def _reduced_distance(point: Points, query: Floats, metric: Metric) -> float:
    """The distance between a point and a query before its p-th root is taken."""
    rdist, n_summed = 0.0, 0
    if metric.n_numeric >= 2 * LANES and (metric.p == 2 or metric.p == 1):
        n_summed = metric.n_numeric // LANES * LANES
        factors = metric.factors[: 0 if metric.is_plain else n_summed]
        rdist = sum_in_lanes(point, query, factors, n_summed, metric.p == 2)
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
    return add_term(_TINY, distance + abs(distance) * 1e-10, p)


@inline
def rdist_to_distance(rdist: float, p: float) -> float:
    """The p-th root of a reduced distance."""
    if p == 2:
        return math.sqrt(rdist)
    return rdist if p == 1 or p == math.inf else rdist ** (1 / p)


@inline
def exact_distance(point: Points, query: Floats, metric: Metric) -> float:
    """The distance between a point and a query, as a search returns it."""
    if metric.dot:
        return _minus_dot(point, query)
    rdist = _reduced_distance(point, query, metric)
    if _TINY <= rdist < math.inf:
        distance = rdist_to_distance(_forty_bits(rdist) if metric.cosine else rdist, metric.p)
    else:
        distance = _rescaled_distance(point, query, metric)
    return 2 * math.asin(min(distance / 2, 1.0)) if metric.haversine else distance


@helper
def _minus_dot(point: Points, query: Floats) -> float:
    total = 0.0
    for column in range(len(query)):
        total -= point[column] * query[column]
    return total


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
