"""Exact k-nearest-neighbour search over rows: chooses the method and bounds the memory.

Duplicate rows are merged into one *point* before the search, and expanded again after it. A
kd-tree serves few columns and small jobs, and the quantised scan serves the rest. Both give the
same bits, so a ``Search`` may start with the tree and switch once enough work has been asked of it.
Likewise it builds the scan again, with principal components, once queries would repay those.
Until there is a scan, a batch of queries in more than a few columns is swept (see ``sweep``).

*Work* is counted as queries times points times columns: the steps of a brute-force search.
"""

import math
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Ints, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread, slices
from hedgerow.neighbors.search.duplicates import (
    DuplicateGroups,
    distinct_points,
    expand_to_rows,
    has_many_duplicates,
    single_rows,
)
from hedgerow.neighbors.search.kdtree import KDTree
from hedgerow.neighbors.search.metric import Metric, Points, reported_distances, search_radii
from hedgerow.neighbors.search.nearest import NeighborLists, allocate_lists
from hedgerow.neighbors.search.points import AnyPoints, LazyPoints, as_lazy, scales_of
from hedgerow.neighbors.search.quantized.cost_model import queries_to_repay_rotation
from hedgerow.neighbors.search.quantized.quantizer import train_quantizer
from hedgerow.neighbors.search.quantized.scan import QuantizedScan
from hedgerow.neighbors.search.radius import Matches, within_radius
from hedgerow.neighbors.search.sweep import Sweep

QUERIES_PER_BUILD = 200
"""Building a method costs about as much as this many queries."""
_MAX_KDTREE_COLUMNS = 5
_MIN_VALUES_TO_SAVE = 1_000_000
"""With fewer values, a method is built so soon after loading that a file needs none."""
_MIN_WORK_TO_QUANTIZE = 20_000_000
"""With less work than this in one ``Search``, a kd-tree finishes before a quantiser is trained."""
_MIN_WORK_TO_COMPILE = 500_000_000
"""With less work in the process, a kd-tree finishes before the scan is compiled or loaded."""
_VALUES_PER_CHUNK = 1 << 22
"""Queries are converted, and results are held, in chunks of about this many values."""
_MIN_QUERIES_TO_PREPARE, _MAX_SINGLES = 8, 16
"""After 8 queries, single queries reuse their arrays, which are kept for up to 16 values of k."""
_POINTS_PER_SWEPT_QUERY = 32
"""A sweep takes longer to build than a kd-tree, which one query for so many points repays."""
_ROWS_FOR_A_CENTRE = 64
"""A sweep is centred on the medians of this many points. A rough centre costs only speed."""
_TYPICAL_K = 10
"""The k that a quantiser is tuned for, if a radius query is the first to need it."""

_announced_work = 0


def announce_work(work: int) -> None:
    """Add to the process's total search work, which decides when the scan is worth compiling."""
    global _announced_work
    _announced_work += work


class _SingleQuery(NamedTuple):
    """A search that is ready to run on the query in ``values``."""

    method: KDTree | QuantizedScan
    values: Floats
    search: Callable[[], None]
    expand: Callable[[], None]
    """The call that turns the nearest points into ``rows``, if duplicates were merged."""
    rows: NeighborLists


class Search:
    """An index over ``rows``, which must be finite and which the caller must not change later.

    Several threads may search at once.
    """

    def __init__(
        self, rows: Points, metric: Metric, n_jobs: int | None, merges_all: bool = True
    ) -> None:
        """Merge duplicate rows: always with ``merges_all``, otherwise only if there are many.

        Under the cosine, ``rows`` are directions, or lack their last column and are scaled here.
        """
        jit.expect(rows.size)
        points: AnyPoints
        with ThreadPool(n_jobs, rows.size) as pool:
            if merges_all or has_many_duplicates(rows):
                points, groups = distinct_points(rows, pool)
            else:
                points, groups = rows, single_rows(len(rows))
            if metric.cosine and rows.shape[1] < metric.n_numeric:
                points = LazyPoints(points, scales_of(points, pool))
        self._start(points, groups, metric)

    @classmethod
    def of(cls, points: AnyPoints, groups: DuplicateGroups, metric: Metric) -> Self:
        """The search over points that were merged earlier."""
        search = cls.__new__(cls)
        search._start(points, groups, metric)
        return search

    def _start(self, points: AnyPoints, groups: DuplicateGroups, metric: Metric) -> None:
        self.points, self.groups, self.metric = points, groups, metric
        self.n_rows = len(groups.point_of)
        self._n_findable = len(points)
        self._method: KDTree | QuantizedScan | None = None
        self._singles: dict[int, list[_SingleQuery]] = {}
        self._n_queries, self._lock = 0, threading.Lock()
        self._work_per_query = self.points.size * (1 if metric.p in (1, 2, np.inf) else 20)
        # A kd-tree prunes well only if it can split each column several times.
        n_points, n_columns = self.points.shape
        is_numeric = metric.n_numeric == n_columns
        suits_tree = n_columns <= _MAX_KDTREE_COLUMNS and (is_numeric or n_points < 4096)
        self._scan_from = math.inf if suits_tree else _MIN_WORK_TO_QUANTIZE / self._work_per_query

    @cached_property
    def rows_per_point(self) -> Ints:
        """The number of rows that each point stands for."""
        return np.diff(self.groups.starts)

    def use(self, method: KDTree | QuantizedScan) -> None:
        """Answer all later queries with this method, which was built on ``self.points``."""
        self._method, self._scan_from = method, math.inf

    def rows_at(self, which: Ints | slice) -> Points:
        """Some of the rows, as they were given."""
        is_merged = len(self.points) < self.n_rows
        return as_lazy(self.points).rows_at(self.groups.point_of[which] if is_merged else which)

    def among(self, allowed: Flags) -> "Search":
        """A search that shares this index, and finds only the allowed rows."""
        return _MaskedSearch(self, allowed)

    def scan_to_save(self, n_jobs: int | None) -> QuantizedScan | None:
        """The scan that many queries would lead to, or None if a file is as well without one."""
        with self._lock, ThreadPool(n_jobs, self.points.size) as pool:
            if self._scan_from < math.inf and self.points.size >= _MIN_VALUES_TO_SAVE:
                self._build_scan(min(_TYPICAL_K, len(self.points)), pool, math.inf)
            return self._method if isinstance(self._method, QuantizedScan) else None

    def nearest_rows(self, queries: AnyPoints, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        self._count(len(queries))
        is_busy = self._n_queries > _MIN_QUERIES_TO_PREPARE
        if len(queries) == 1 and is_busy and self._method and not self._wants_scan():
            return self._nearest_to_one(queries, k)
        if sweep := self._sweep_for(len(queries)):
            chunk = np.array(queries[:], np.float64, order="C")
            return self._rows_of(sweep.nearest(chunk, min(k, len(self.points)), n_jobs), k)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part, chunk, found, _ in self._search_chunks(queries, k, n_jobs):
            results = self._rows_of(found, k)
            if len(chunk) == len(queries):
                return results
            distances[part], rows[part] = results
        return distances, rows

    def _rows_of(self, found: NeighborLists, k: int) -> tuple[Floats, Ints]:
        """The distances and indices of the first ``k`` rows at each query's nearest points."""
        if len(self.points) < self.n_rows:
            points, found = found, allocate_lists(np.full(len(found.n_ties), k))
            run(expand_to_rows, points, self.groups, found)
        return found.distances.reshape(-1, k), found.points.reshape(-1, k)

    def _sweep_for(self, n_queries: int) -> Sweep | None:
        """Build a sweep for one batch, where a kd-tree would otherwise stand in for the scan."""
        metric = self.metric
        has_scan = isinstance(self._method, QuantizedScan) or self._wants_scan()
        suits = metric.p in (1, 2) and not metric.dot and self._scan_from < math.inf
        repaid_from = max(QUERIES_PER_BUILD, len(self.points) / _POINTS_PER_SWEPT_QUERY)
        if has_scan or not suits or n_queries < repaid_from:
            return None
        points = writable(self.points[:], float)
        sample = np.sort(points[:: 1 + len(points) // _ROWS_FOR_A_CENTRE], axis=0)
        sweep = Sweep(points, metric, sample[len(sample) // 2])
        return sweep if sweep.is_usable else None

    def rows_within(self, queries: AnyPoints, radius: float, n_jobs: int | None) -> list[Matches]:
        """The rows within ``radius`` of each query, for consecutive chunks of the queries."""

        def fill(ids: Ints, radii: Floats, lists: NeighborLists) -> None:
            assert self._method
            chunk = np.ascontiguousarray(queries[ids], np.float64)
            self._method.search(chunk, radii, lists, pool, ignore)

        self._count(len(queries))
        jit.expect(len(queries) * self.points.size)
        with self._pool(len(queries), n_jobs) as pool:
            self._choose_method(min(_TYPICAL_K, len(self.points)), pool)
            groups = self.groups if len(self.points) < self.n_rows else None
            return within_radius(fill, len(queries), radius, self.metric, groups)

    def nearest_points(
        self, queries: AnyPoints, k: int, n_jobs: int | None
    ) -> Iterator[tuple[Ints, NeighborLists]]:
        """The points of each query's ``k`` nearest rows, and every point tied with the k-th row.

        Yields query indices and their neighbour lists, a chunk at a time. A query whose ties did
        not fit is searched again with a longer list, which replaces the one yielded earlier.
        """
        self._count(len(queries))
        for part, chunk, found, pool in self._search_chunks(queries, k, n_jobs):
            query_ids = np.arange(part.start, part.stop)
            yield query_ids, found
            distances = found.distances.reshape(len(chunk), -1)
            tied = np.flatnonzero(found.n_ties)
            nearer = distances[tied] < distances[tied, -1:]
            points = found.points.reshape(len(chunk), -1)[tied]
            # The ties do not matter if the points nearer than them already hold k rows.
            tied = tied[(self.rows_per_point[points] * nearer).sum(axis=1) < k]
            sizes = distances.shape[1] + found.n_ties[tied]
            breaks = np.flatnonzero(np.diff(np.cumsum(sizes) // _VALUES_PER_CHUNK)) + 1
            for ids, lengths in zip(np.split(tied, breaks), np.split(sizes, breaks), strict=True):
                if len(ids):
                    radii = distances[ids, -1]
                    yield query_ids[ids], self._search(chunk[ids], radii, lengths, pool)

    def _search_chunks(
        self, queries: AnyPoints, k: int, n_jobs: int | None
    ) -> Iterator[tuple[slice, Floats, NeighborLists, ThreadPool]]:
        """Search chunk by chunk.

        Yield each one's slice, queries, nearest points and thread pool.
        """
        k = min(k, self._n_findable)
        work = len(queries) * self.points.size
        jit.expect(work + len(queries) * k)
        # In a large chunk, more queries lie near each other and so share the cache.
        chunk_size = max(1, 2 * _VALUES_PER_CHUNK // (k + queries.shape[1]))
        with (
            self._pool(len(queries), n_jobs) as pool,
            task("Finding neighbours", len(queries)) as advance,
        ):
            self._choose_method(k, pool)
            for part in slices(len(queries), chunk_size):
                chunk = np.array(queries[part], np.float64, order="C")
                radii, sizes = np.full(len(chunk), np.inf), np.full(len(chunk), k)
                yield part, chunk, self._search(chunk, radii, sizes, pool, advance), pool

    def _search(
        self,
        queries: Floats,
        radii: Floats,
        sizes: Ints,
        pool: ThreadPool,
        advance: Advance = ignore,
    ) -> NeighborLists:
        """The ``sizes[q]`` nearest points within ``radii[q]`` of each query ``q``."""
        assert self._method
        lists = allocate_lists(sizes)
        self._method.search(queries, search_radii(radii, self.metric), lists, pool, advance)
        return lists._replace(distances=reported_distances(lists.distances, self.metric))

    def _nearest_to_one(self, query: Points, k: int) -> tuple[Floats, Ints]:
        """Find one query's ``k`` nearest rows, reusing arrays since allocating takes longest."""
        jit.expect(self.points.size)
        if len(self._singles) > _MAX_SINGLES:
            self._singles.clear()
        idle = self._singles.setdefault(k, [])
        try:
            single = idle.pop()  # no other thread can use it until it is put back
        except IndexError:
            single = None
        if single is None or single.method is not self._method:
            single = self._prepare_single(k)
        single.values[:] = query
        single.search()
        single.expand()
        distances = single.rows.distances[None].copy()
        rows = single.rows.points[None].copy()
        idle.append(single)
        return reported_distances(distances, self.metric), rows

    def _prepare_single(self, k: int) -> _SingleQuery:
        method = self._method
        assert method
        values = np.zeros((1, self.points.shape[1]))
        found = allocate_lists(np.array([min(k, self._n_findable)]))
        search = method.prepare(values, np.array([np.inf]), found)
        if len(self.points) == self.n_rows:
            return _SingleQuery(method, values, search, lambda: None, found)
        rows = allocate_lists(np.array([k]))
        expand = jit.bound(expand_to_rows, found, self.groups, rows)
        return _SingleQuery(method, values, search, expand, rows)

    def _count(self, n_queries: int) -> None:
        """Count queries toward building the scan."""
        self._n_queries += n_queries
        if self._scan_from < math.inf and not isinstance(self._method, QuantizedScan):
            announce_work(n_queries * self._work_per_query)

    def _wants_scan(self) -> bool:
        """Whether the queries so far make it worthwhile to build the scan, or to build it anew."""
        return self._n_queries > self._scan_from and _announced_work > _MIN_WORK_TO_COMPILE

    def _pool(self, n_queries: int, n_jobs: int | None) -> ThreadPool:
        """Make a thread pool for this many queries, and for building a method if that is due."""
        builds = self._method is None or self._wants_scan()
        return ThreadPool(n_jobs, (n_queries + QUERIES_PER_BUILD * builds) * self.points.size)

    def _choose_method(self, k: int, pool: ThreadPool) -> None:
        """Build the scan if that is due, and otherwise a kd-tree if there is no method yet."""
        with self._lock:
            if self._wants_scan():
                self._build_scan(k, pool, self._n_queries)
            self._method = self._method or KDTree(self.points[:], self.metric, pool)

    def _build_scan(self, k: int, pool: ThreadPool, n_queries: float) -> None:
        """Build the scan that suits this many queries, unless it would be the one in use."""
        repaid_from = queries_to_repay_rotation(*self.points.shape) if self.metric.p == 2 else 0
        may_rotate = n_queries >= repaid_from
        if not isinstance(self._method, QuantizedScan) or self._would_rotate(k):
            self._method = QuantizedScan(self.points, self.metric, pool, k, may_rotate)
        self._scan_from = math.inf if may_rotate else 2 * repaid_from

    def _would_rotate(self, k: int) -> bool:
        with blas_on_one_thread():
            return len(train_quantizer(self.points, self.metric, k).rotation) > 0


class _MaskedSearch(Search):
    """A search among the allowed rows of another, which follows that one's choice of method."""

    def __init__(self, whole: Search, allowed: Flags) -> None:
        is_merged = len(whole.points) < whole.n_rows
        groups = whole.groups.among(allowed) if is_merged else whole.groups
        self._start(whole.points, groups, whole.metric)
        self._whole = whole
        self._allowed_points = np.diff(groups.starts) > 0 if is_merged else allowed
        self._n_findable = int(np.count_nonzero(self._allowed_points))
        self._followed: KDTree | QuantizedScan | None = None

    def nearest_rows(self, queries: AnyPoints, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest allowed rows.

        Merged points are not in the order of their first allowed rows, so any tied one may count.
        """
        if len(self.points) == self.n_rows:
            return super().nearest_rows(queries, k, n_jobs)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for ids, points in self.nearest_points(queries, k, n_jobs):
            found = allocate_lists(np.full(len(ids), k))
            run(expand_to_rows, points, self.groups, found)
            distances[ids], rows[ids] = found.distances.reshape(-1, k), found.points.reshape(-1, k)
        return distances, rows

    def _count(self, n_queries: int) -> None:
        self._n_queries += n_queries
        self._whole._count(n_queries)

    def _sweep_for(self, n_queries: int) -> None:
        """A sweep takes no mask."""

    def _wants_scan(self) -> bool:
        return self._whole._wants_scan() or self._followed is not self._whole._method

    def _choose_method(self, k: int, pool: ThreadPool) -> None:
        self._whole._choose_method(k, pool)
        with self._lock:
            method = self._whole._method
            if method and method is not self._followed:
                self._method = method.among(self._allowed_points)
                self._followed = method
