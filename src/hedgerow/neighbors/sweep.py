"""Long neighbour lists among few points, by brute force. Votes and tuning mostly ask for these.

An index updates a heap many times for each neighbour that it keeps. The sweep needs no heap::

    1. compute the query's rough reduced distance to every point, in float32
    2. find a limit that k of them are within, by bisection on the minima of groups of points
    3. widen the limit by what rounding can hide, and list the points within it
    4. compute the exact distances of those, and sort them

So a list holds the k nearest points, all that tie with the last, and perhaps a few farther ones.
Tuning compares distances on *rough* lists, which keep the distances of step 1. Those too are the
same on every CPU and in any order of the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, inline, kernel, run
from hedgerow.neighbors.search.metric import Metric, exact_distance, reported_distances
from hedgerow.neighbors.search.nearest import NeighborLists

Float32s = NDArray[np.float32]

_COLUMNS_AT_ONCE = 4
_CELLS_PER_NEIGHBOUR = 8_000
"""Sweeping this many cells takes as long as an index spends on each neighbour."""
_GROUPS_PER_NEIGHBOUR, _GROUP_MULTIPLE = 3, 64
"""With three groups for each neighbour, few neighbours share one. Multiples of 64 vectorise."""
_ROUNDING = 2.0**-23
"""Twice float32's relative rounding error."""
_UNDERFLOW, _FARTHEST = 1e-18, 1e15
"""Between these, in units of the points' extent, squares and their sums fit in float32."""
_WIDEST = 1e100
"""With coordinates beyond this, or an extent below its inverse, exact distances may overflow."""


class _Table(NamedTuple):
    points: Floats
    columns: Float32s
    """The centred and scaled points, with shape (column, point) and padded with zero columns."""
    caps: Float32s
    """The largest difference in each column. Different categories are farther apart than it."""


class _Queries(NamedTuple):
    points: Floats
    scaled: Float32s
    slacks: Floats
    """The most that rounding the coordinates to float32 changes a distance from each query."""


class _Scratch(NamedTuple):
    rough: Float32s
    """Each point's rough reduced distance, padded with infinity to a multiple of the groups."""
    minima: NDArray[np.int32]
    """Each group's least ``rough``, as bits, which order alike.

    Point i is in group i % n_groups.
    """
    groups: Indices
    points: Indices
    distances: Floats
    buckets: Indices


def sweeping_pays(points: Floats, metric: Metric, k: int, rough: bool) -> bool:
    """Whether brute force suits this metric, and should find ``k`` neighbours before an index."""
    n_points, n_columns = points.shape
    # An index prunes badly by the Manhattan distance between categories.
    allowed = _CELLS_PER_NEIGHBOUR * (16 if metric.p == 1 and metric.n_numeric < n_columns else 1)
    return metric.p in (1, 2) and (rough or n_points * (n_columns + 4) < allowed * (k + 8))


class Sweep:
    """A brute-force search over some points. Several threads may ask for lists at once."""

    def __init__(self, points: Floats, metric: Metric, centre: Floats) -> None:
        """Prepare the points in float32, with their numeric columns centred on ``centre``."""
        self._metric, self._centre = metric, centre.copy()
        self._centre[metric.n_numeric :] = 0
        scaled = self._scaled(points)
        apart = metric.factors[metric.n_numeric :]
        self._unit = max(_largest(scaled[: metric.n_numeric]), _largest(apart))
        self.is_usable = _largest(points) < _WIDEST and 1 / _WIDEST < self._unit < _WIDEST
        if self.is_usable:
            scaled /= self._unit
            columns = _padded(scaled)
            caps = np.full(len(columns), np.inf, np.float32)
            caps[metric.n_numeric : len(scaled)] = apart / self._unit
            self._table = _Table(points, columns, caps)

    def _scaled(self, points: Floats) -> Floats:
        """Centre and scale the points, and return them with shape (column, point).

        Category codes are doubled, so that rounding leaves them apart.
        """
        with np.errstate(over="ignore"):
            scaled = np.subtract(points.T, self._centre[:, None], order="C")
            scaled *= self._metric.factors[:, None]
            scaled[self._metric.n_numeric :] *= 2
        return scaled

    def lists(self, queries: Floats, k: int, rough: bool) -> Iterator[tuple[Ints, NeighborLists]]:
        """Yield query indices and their neighbour lists, in batches that overwrite each other."""
        metric, n_points = self._metric, len(self._table.points)
        k, farthest = min(k, n_points), _FARTHEST * self._unit
        scaled = self._scaled(queries).clip(-farthest, farthest) / self._unit
        lengths = np.linalg.norm(scaled[: metric.n_numeric], metric.p, axis=0)
        slacks = _ROUNDING * lengths + _UNDERFLOW * len(scaled)
        asked = _Queries(np.array(queries, order="C"), _padded(scaled).T.copy(), slacks)
        scratch = _allocate_scratch(n_points, k)
        room = n_points + len(queries) * (3 * k // 2 + 8)
        starts = np.zeros(len(queries) + 1, np.int64)
        distances = np.empty(room)
        lists = NeighborLists(starts, distances, np.empty(room, np.int64), starts[:0])
        jit.expect(len(queries) * self._table.columns.size)
        first = 0
        while first < len(queries):
            n_done = run(_sweep, self._table, metric, asked, first, k, rough, scratch, lists)
            reported = reported_distances(distances[: starts[n_done]], metric)
            yield np.arange(first, first + n_done), lists._replace(distances=reported)
            first += n_done


def _largest(values: Floats) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _padded(columns: Floats) -> Float32s:
    padded = np.zeros(
        (len(columns) + -len(columns) % _COLUMNS_AT_ONCE, columns.shape[1]), np.float32
    )
    padded[: len(columns)] = columns
    return padded


def _allocate_scratch(n_points: int, k: int) -> _Scratch:
    n_groups = min(n_points, max(_GROUPS_PER_NEIGHBOUR * k, n_points // 64))
    n_groups += -n_groups % _GROUP_MULTIPLE
    size = n_points + -n_points % n_groups
    groups, points, buckets = np.empty((3, size + 1), np.uint32)
    rough = np.full(size, np.inf, np.float32)
    minima = np.empty(n_groups, np.int32)
    return _Scratch(rough, minima, groups, points, np.empty(size), buckets)


@kernel
def _sweep(
    table: _Table,
    metric: Metric,
    queries: _Queries,
    first: int,
    k: int,
    rough: bool,
    scratch: _Scratch,
    lists: NeighborLists,
) -> int:
    """Fill lists for the queries from ``first`` on while there is room, and return how many."""
    for done in range(len(queries.points) - first):
        query, start = first + done, lists.starts[done]
        if start + len(table.points) > len(lists.points):
            return done
        _rough_distances(table, queries.scaled[query], metric.p == 2, scratch.rough)
        limit = _limit(scratch, k)
        if not rough:
            radius = np.sqrt(np.float64(limit)) if metric.p == 2 else np.float64(limit)
            radius += 2 * queries.slacks[query]
            radius *= 1 + 3 * _ROUNDING * (len(table.caps) + 8)
            limit = np.float32(radius * radius if metric.p == 2 else radius)
        size = _list_within(scratch, limit)
        for i in range(size):
            point = scratch.points[i]
            if rough:
                rdist = np.float64(scratch.rough[point])
                scratch.distances[i] = np.sqrt(rdist) if metric.p == 2 else rdist
            else:
                distance = exact_distance(table.points[point], queries.points[query], metric)
                scratch.distances[i] = distance
        lists.starts[done + 1] = stop = start + size
        _sort_into(scratch, lists.distances[start:stop], lists.points[start:stop])
    return len(queries.points) - first


@helper
def _rough_distances(table: _Table, query: Float32s, squared: bool, rough: Float32s) -> None:
    """Set ``rough`` to each point's reduced distance in float32 (step 1), four columns a pass."""
    for point in range(len(table.points)):
        rough[point] = 0
    for first in range(0, len(query), _COLUMNS_AT_ONCE):
        a = _column(table, query, first)
        b = _column(table, query, first + 1)
        c = _column(table, query, first + 2)
        d = _column(table, query, first + 3)
        for i in range(len(table.points)):
            one, two, three, four = _apart(a, i), _apart(b, i), _apart(c, i), _apart(d, i)
            if squared:
                rough[i] += (one * one + two * two) + (three * three + four * four)
            else:
                rough[i] += (one + two) + (three + four)


@inline
def _column(table: _Table, query: Float32s, column: int) -> tuple[Float32s, np.float32, np.float32]:
    return table.columns[column], query[column], table.caps[column]


@inline
def _apart(column: tuple[Float32s, np.float32, np.float32], point: int) -> np.float32:
    values, own, cap = column
    difference = abs(values[point] - own)
    return difference if difference < cap else cap


@helper
def _limit(scratch: _Scratch, k: int) -> np.float32:
    """Find a rough reduced distance within which at least ``k`` groups have a point (step 2)."""
    bits, minima = scratch.rough.view(np.int32), scratch.minima
    for group in range(len(minima)):
        minima[group] = bits[group]
    for start in range(len(minima), len(bits), len(minima)):
        members = bits[start:]
        for group in range(len(minima)):
            minima[group] = min(minima[group], members[group])
    low, high = -1, 0x7E00_0000  # beyond every point, and short of the padding
    while high - low > 1:
        middle, n_within = np.int32((low + high) // 2), np.int32(0)
        for group in range(len(minima)):
            n_within = np.int32(n_within + np.int32(minima[group] <= middle))
        low, high = (int(middle), high) if n_within < k else (low, int(middle))
        if k <= n_within <= k + k // 32:
            break
    return np.int32(high).view(np.float32)


@helper
def _list_within(scratch: _Scratch, limit: np.float32) -> int:
    """List the points within the limit in ``scratch.points``, and return their number (step 3)."""
    minima, n_groups, size = scratch.minima.view(np.float32), 0, 0
    for group in range(len(minima)):
        scratch.groups[np.uint64(n_groups)] = group
        n_groups += int(minima[group] <= limit)
    for start in range(0, len(scratch.rough), len(minima)):
        members = scratch.rough[start:]
        for i in range(n_groups):
            scratch.points[np.uint64(size)] = start + scratch.groups[i]
            size += int(members[scratch.groups[i]] <= limit)
    return size


@helper
def _sort_into(scratch: _Scratch, distances: Floats, points: Ints) -> None:
    """Write the listed points and their distances, nearest first, by bucket and Shell sort."""
    size = len(points)
    buckets = scratch.buckets
    ends = scratch.groups
    low, high = np.inf, 0.0
    for i in range(size):
        low = min(low, scratch.distances[i])
        high = max(high, scratch.distances[i])
        ends[i] = 0
    per_unit = (size - 1) / (high - low) if _UNDERFLOW / _WIDEST < high - low < np.inf else 0.0
    for i in range(size):
        buckets[i] = int((scratch.distances[i] - low) * per_unit) if per_unit else 0
        ends[buckets[i]] += 1
    total = fullest = 0
    for bucket in range(size):
        total = total + int(ends[bucket])
        fullest = max(fullest, int(ends[bucket]))
        ends[bucket] = total
    for i in range(size):
        ends[buckets[i]] -= 1
        position = ends[buckets[i]]
        distances[position], points[position] = scratch.distances[i], scratch.points[i]
    gap = 1
    while 8 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        _insertion_sort(distances, points, gap)
        gap //= 3


@inline
def _insertion_sort(distances: Floats, points: Ints, gap: int) -> None:
    """Sort every run of entries that are ``gap`` apart."""
    for i in range(gap, len(points)):
        hole, distance, point = i, distances[i], points[i]
        while hole >= gap and distances[np.uint64(hole - gap)] > distance:
            to, before = np.uint64(hole), np.uint64(hole - gap)
            distances[to], points[to], hole = distances[before], points[before], hole - gap
        distances[np.uint64(hole)], points[np.uint64(hole)] = distance, point
