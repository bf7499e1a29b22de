"""Brute force over the near blocks of points. It suits long lists, categories and small tables.

An index updates a heap many times for each neighbour that it keeps. The sweep needs no heap::

    1. compute the query's rough reduced distance, in float32, to each point of the blocks in reach
    2. find a limit that k of them are within, by bisection on the minima of groups of points
    3. widen the limit by what rounding can hide. If it is beyond the reach, extend that and repeat
    4. list the points within the limit, compute their exact distances, and sort them

The reach starts below the last query's limit. That guess affects only speed, since every block
whose box is within the final limit has been swept.

So a list holds the k nearest points, all that tie with the last, and perhaps a few farther ones.
Tuning compares distances on *rough* lists, which keep the distances of step 1. Those too are the
same on every CPU and in any order of the rows.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit, progress
from hedgerow._runtime.intrinsics import prefetch
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.blocks import (
    BLOCK_POINTS,
    COLUMNS_AT_ONCE,
    Blocks,
    Float32s,
    blocks_of,
    measure_boxes,
    measure_points,
)
from hedgerow.neighbors.search.metric import Metric, exact_distance, reported_distances
from hedgerow.neighbors.search.nearest import NeighborLists, allocate_lists
from hedgerow.neighbors.search.sorting import farther
from hedgerow.neighbors.search.split_tree import build_split_tree, sort_by_leaf

_CELLS_PER_NEIGHBOUR = 8_000
"""Sweeping this many cells takes as long as an index spends on each neighbour."""
_CATEGORY_GAINS = {1.0: 128, 2.0: 20}
"""For each p, how many times as long an index would take if all the columns were categories."""
_CELLS_PER_TASK, _CELLS_PER_LISTED = 1 << 28, 1_000
"""The most work in one task, and that of sorting and using a neighbour, in cells swept."""
_GROUPS_PER_NEIGHBOUR = 3
"""With three groups for each neighbour, few neighbours share one."""
_FIRST_REACH = 0.7
"""A query first sweeps the blocks within this share of the last query's limit."""
_ROUNDING = 2.0**-23
"""Twice float32's relative rounding error."""
_UNDERFLOW, _FARTHEST = 1e-18, 1e15
"""Between these, in units of the points' extent, squares and their sums fit in float32."""
_WIDEST = 1e100
"""With coordinates beyond this, or an extent below its inverse, exact distances may overflow."""


class _Queries(NamedTuple):
    points: Floats
    scaled: Float32s
    slacks: Floats
    """The most that rounding the coordinates to float32 changes a distance from each query."""


class _Scratch(NamedTuple):
    boxes: Float32s
    """The rough reduced distance of each block's box."""
    swept: Indices
    """The blocks that the query has swept, in the order of ``rough``."""
    rough: Float32s
    """Each swept point's rough reduced distance, padded with infinity to whole groups."""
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
    if metric.p not in _CATEGORY_GAINS:
        return False
    gain = 1 + _CATEGORY_GAINS[metric.p] * (n_columns - metric.n_numeric) / max(1, n_columns)
    return rough or n_points * (n_columns + 4) < _CELLS_PER_NEIGHBOUR * gain * (k + 8)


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
            jit.expect(points.size)
            self._tree = build_split_tree(
                points, metric.factors, metric.n_numeric, BLOCK_POINTS, ThreadPool()
            )
            self._points = points
            self._blocks = blocks_of(columns, caps, self._tree.order)

    def map(
        self,
        task: Callable[[Ints, NeighborLists], None],
        queries: Floats,
        k: int,
        rough: bool,
        n_jobs: int | None,
    ) -> None:
        """Run ``task`` on batches of query indices and their lists, in a pool of threads."""
        # Consecutive queries are then near, and so have like limits and share the cache.
        order = sort_by_leaf(self._tree, queries)[0]

        def sweep(part: slice) -> None:
            query_ids = order[part]
            for ids, lists in self.lists(queries[query_ids], k, rough):
                task(query_ids[ids], lists)
            advance(len(query_ids))

        cells = self._points.size + _CELLS_PER_LISTED * k
        with (
            ThreadPool(n_jobs, len(queries) * cells // 100) as pool,
            progress.task("Finding neighbours", len(queries)) as advance,
        ):
            size = min(_CELLS_PER_TASK // cells, len(queries) // pool.size)
            pool.map(sweep, slices(len(queries), 1 + size))

    def nearest(self, queries: Floats, k: int, n_jobs: int | None) -> NeighborLists:
        """List exactly ``k`` points for each query, without counting further ties."""
        found = allocate_lists(np.full(len(queries), k))

        def keep(ids: Ints, lists: NeighborLists) -> None:
            kept = lists.starts[: len(ids), None] + np.arange(k)
            found.distances.reshape(-1, k)[ids] = lists.distances[kept]
            found.points.reshape(-1, k)[ids] = lists.points[kept]

        self.map(keep, queries, k, False, n_jobs)
        return found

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
        metric, n_points = self._metric, len(self._points)
        k, farthest = min(k, n_points), _FARTHEST * self._unit
        scaled = self._scaled(queries).clip(-farthest, farthest) / self._unit
        lengths = np.linalg.norm(scaled[: metric.n_numeric], metric.p, axis=0)
        slacks = _ROUNDING * lengths + _UNDERFLOW * len(scaled)
        asked = _Queries(np.array(queries, order="C"), _padded(scaled).T.copy(), slacks)
        scratch = _allocate_scratch(self._blocks)
        room = n_points + len(queries) * (3 * k // 2 + 8)
        starts = np.zeros(len(queries) + 1, np.int64)
        distances = np.empty(room)
        lists = NeighborLists(starts, distances, np.empty(room, np.int64), starts[:0])
        jit.expect(len(queries) * self._blocks.columns.size)
        first = 0
        while first < len(queries):
            n_done = run(
                _sweep, self._points, self._blocks, metric, asked, first, k, rough, scratch, lists
            )
            reported = reported_distances(distances[: starts[n_done]], metric)
            yield np.arange(first, first + n_done), lists._replace(distances=reported)
            first += n_done


def _largest(values: Floats) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _padded(columns: Floats) -> Float32s:
    padded = np.zeros(
        (len(columns) + -len(columns) % COLUMNS_AT_ONCE, columns.shape[1]), np.float32
    )
    padded[: len(columns)] = columns
    return padded


def _allocate_scratch(blocks: Blocks) -> _Scratch:
    n_blocks = blocks.lows.shape[1]
    size = n_blocks * BLOCK_POINTS
    groups, points, buckets = np.empty((3, size + 1), np.uint32)
    return _Scratch(
        np.empty(n_blocks, np.float32),
        np.empty(n_blocks + 1, np.uint32),
        np.empty(2 * size, np.float32),
        np.empty(size, np.int32),
        *(groups, points, np.empty(size), buckets),
    )


@kernel
def _sweep(
    points: Floats,
    blocks: Blocks,
    metric: Metric,
    queries: _Queries,
    first: int,
    k: int,
    rough: bool,
    scratch: _Scratch,
    lists: NeighborLists,
) -> int:
    """Fill lists for the queries from ``first`` on while there is room, and return how many."""
    limit = np.float32(0)
    for done in range(len(queries.points) - first):
        query, start = first + done, lists.starts[done]
        if start + len(points) > len(lists.points):
            return done
        slack = 0.0 if rough else queries.slacks[query]
        reach = np.float32(_FIRST_REACH * limit)
        limit, size = _sweep_near_blocks(
            blocks, queries.scaled[query], metric.p == 2, slack, k, reach, scratch
        )
        for i in range(size):
            position = np.int64(scratch.points[i])
            scratch.distances[i] = scratch.rough[np.uint64(position)]
            block = np.int64(scratch.swept[np.uint64(position // BLOCK_POINTS)])
            point = blocks.order[np.uint64(block * BLOCK_POINTS + position % BLOCK_POINTS)]
            scratch.points[i] = point
            prefetch(points, point * points.shape[1])
        for i in range(size):
            if not rough:
                values = points[scratch.points[i]]
                scratch.distances[i] = exact_distance(values, queries.points[query], metric)
            elif metric.p == 2:
                scratch.distances[i] = np.sqrt(scratch.distances[i])
        lists.starts[done + 1] = stop = start + size
        _sort_into(scratch, lists.distances[start:stop], lists.points[start:stop])
    return len(queries.points) - first


@inline
def _sweep_near_blocks(
    blocks: Blocks,
    query: Float32s,
    squared: bool,
    slack: float,
    k: int,
    reach: np.float32,
    scratch: _Scratch,
) -> tuple[np.float32, int]:
    """Take steps 1 to 3, and then list the points. Return the limit and their number.

    With a ``slack`` of 0 the limit is not widened.
    """
    measure_boxes(blocks, query, squared, scratch.boxes)
    covered = np.float32(-1)
    n_swept: Any = np.int64(0)
    while True:
        n_swept = _sweep_between(blocks, query, squared, covered, reach, n_swept, scratch)
        rough, minima = _grouped(scratch, n_swept * BLOCK_POINTS, k)
        limit = _limit(rough, minima, k)
        if slack:
            radius = np.sqrt(np.float64(limit)) if squared else np.float64(limit)
            radius = (radius + 2 * slack) * (1 + 3 * _ROUNDING * (len(query) + 8))
            limit = np.float32(radius * radius if squared else radius)
        if limit <= reach or n_swept == len(scratch.boxes):
            return limit, _list_within(rough, minima, limit, scratch)
        covered = reach
        reach = min(limit, reach + reach) if reach > 0 else limit


@helper
def _sweep_between(
    blocks: Blocks,
    query: Float32s,
    squared: bool,
    covered: np.float32,
    reach: np.float32,
    n_swept: int,
    scratch: _Scratch,
) -> int:
    """Sweep the blocks beyond ``covered`` and within ``reach``, and return the new number swept."""
    boxes, swept = scratch.boxes, scratch.swept
    stop = n_swept
    for block in range(len(boxes)):
        swept[np.uint64(stop)] = block
        stop += int(boxes[block] > covered) & int(boxes[block] <= reach)
    first = n_swept
    for last in range(n_swept, stop):
        if last + 1 < stop and swept[last + 1] == swept[last] + 1:
            continue  # consecutive blocks are measured together
        start: Any = np.int64(swept[first]) * BLOCK_POINTS
        rough = scratch.rough[first * BLOCK_POINTS : (last + 1) * BLOCK_POINTS]
        measure_points(blocks, query, squared, start, rough[: len(blocks.order) - start])
        _fill_with_infinity(rough[len(blocks.order) - start :])
        first = last + 1
    return stop


@inline
def _grouped(scratch: _Scratch, size: int, k: int) -> tuple[Float32s, NDArray[np.int32]]:
    """The first ``size`` rough distances, padded to whole groups, and room for their minima."""
    n_groups = max(1, min(size, max(_GROUPS_PER_NEIGHBOUR * k, size // 64)))
    n_groups += -n_groups % BLOCK_POINTS
    rough = scratch.rough[: max(n_groups, size + -size % n_groups)]
    _fill_with_infinity(rough[size:])
    return rough, scratch.minima[:n_groups]


@inline
def _fill_with_infinity(rough: Float32s) -> None:
    for i in range(len(rough)):
        rough[i] = np.inf


@helper
def _limit(rough: Float32s, minima: NDArray[np.int32], k: int) -> np.float32:
    """Find a rough reduced distance within which at least ``k`` groups have a point (step 2)."""
    bits = rough.view(np.int32)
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
def _list_within(
    rough: Float32s, bits: NDArray[np.int32], limit: np.float32, scratch: _Scratch
) -> int:
    """List in ``scratch.points`` the positions within the limit, and return their number."""
    minima, n_groups, size = bits.view(np.float32), 0, 0
    for group in range(len(minima)):
        scratch.groups[np.uint64(n_groups)] = group
        n_groups += int(minima[group] <= limit)
    for start in range(0, len(rough), len(minima)):
        members = rough[start:]
        for i in range(n_groups):
            scratch.points[np.uint64(size)] = start + scratch.groups[i]
            size += int(members[scratch.groups[i]] <= limit)
    return size


@helper
def _sort_into(scratch: _Scratch, distances: Floats, points: Ints) -> None:
    """Write the listed points in order of distance and then index, by bucket and Shell sort."""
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
        while hole >= gap:
            to, before = np.uint64(hole), np.uint64(hole - gap)
            if not farther(distances[before], points[before], distance, point):
                break
            distances[to], points[to], hole = distances[before], points[before], hole - gap
        distances[np.uint64(hole)], points[np.uint64(hole)] = distance, point
