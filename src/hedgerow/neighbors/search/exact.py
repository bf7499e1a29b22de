"""Exact k-nearest-neighbour search over rows: chooses the method and bounds the memory.

Duplicate rows are merged into one *point* before the search, and expanded again after it. A
kd-tree serves few columns and small jobs, and the quantised scan serves the rest. Both give the
same bits, so a ``Search`` may start with the tree and switch once enough work has been asked of it.

*Work* is counted as queries times points times columns: the steps of a brute-force search.
"""

import threading
from collections.abc import Iterator

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.duplicates import distinct_points, expand_to_rows
from hedgerow.neighbors.search.kdtree import KDTree
from hedgerow.neighbors.search.metric import Metric, Points, reported_distances, search_radii
from hedgerow.neighbors.search.nearest import NeighborLists, allocate_lists
from hedgerow.neighbors.search.radius import Matches, within_radius
from hedgerow.neighbors.search.scan import QuantizedScan

_MAX_KDTREE_COLUMNS = 5
_MIN_WORK_TO_QUANTIZE = 20_000_000
"""With less work than this in one ``Search``, a kd-tree finishes before a quantiser is trained."""
_MIN_WORK_TO_COMPILE = 500_000_000
"""With less work than this in the process, it finishes before the scan is compiled or loaded."""
_VALUES_PER_CHUNK = 1 << 22
"""Queries are converted, and results are held, in chunks of about this many values."""
_TYPICAL_K = 10
"""What a quantiser is tuned for, if a radius query is the first to need it."""

_announced_work = 0


def announce_work(work: int) -> None:
    """Announce this much work to come. Once enough adds up, the scan is worth compiling."""
    global _announced_work
    _announced_work += work


class Search:
    """An index over ``rows``, which must be finite and which the caller must not change later.

    Several threads may search at once.
    """

    def __init__(self, rows: Points, metric: Metric, n_jobs: int | None) -> None:
        jit.expect(rows.size)
        self.metric, self.n_rows = metric, len(rows)
        with ThreadPool(n_jobs, rows.size) as pool:
            self.points, self.groups = distinct_points(rows, pool)
        self.rows_per_point = np.diff(self.groups.starts)
        self._method: KDTree | QuantizedScan | None = None
        self._method_is_final, self._work, self._lock = False, 0, threading.Lock()

    def use(self, method: KDTree | QuantizedScan) -> None:
        """Answer all later queries with this method, which was built on ``self.points``."""
        self._method, self._method_is_final = method, True

    def nearest_rows(self, queries: Points, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part, chunk, found, _ in self._search_chunks(queries, k, n_jobs):
            if len(self.points) < self.n_rows:
                points, found = found, allocate_lists(np.full(len(chunk), k))
                run(expand_to_rows, points, self.groups, found)
            results = found.distances.reshape(-1, k), found.points.reshape(-1, k)
            if len(chunk) == len(queries):
                return results
            distances[part], rows[part] = results
        return distances, rows

    def rows_within(self, queries: Points, radius: float, n_jobs: int | None) -> list[Matches]:
        """The rows within ``radius`` of each query, for consecutive chunks of the queries."""

        def fill(ids: Ints, radii: Floats, lists: NeighborLists) -> None:
            assert self._method
            chunk = np.ascontiguousarray(queries[ids], np.float64)
            self._method.search(chunk, radii, lists, pool, ignore)

        work = len(queries) * self.points.size
        jit.expect(work)
        with ThreadPool(n_jobs, work + 200 * self.points.size * (self._method is None)) as pool:
            self._choose_method(work, min(_TYPICAL_K, len(self.points)), pool)
            groups = self.groups if len(self.points) < self.n_rows else None
            return within_radius(fill, len(queries), radius, self.metric, groups)

    def nearest_points(
        self, queries: Points, k: int, n_jobs: int | None
    ) -> Iterator[tuple[Ints, NeighborLists]]:
        """The points of each query's ``k`` nearest rows, and every point tied with the k-th row.

        Yields query indices and their neighbour lists, a chunk at a time. A query whose ties did
        not fit is searched again with a longer list, which replaces the one yielded earlier.
        """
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
        self, queries: Points, k: int, n_jobs: int | None
    ) -> Iterator[tuple[slice, Floats, NeighborLists, ThreadPool]]:
        """For each chunk: its slice, its queries in float64, their nearest points, and the pool."""
        k, work = min(k, len(self.points)), len(queries) * self.points.size
        jit.expect(work + len(queries) * k)
        # In a large chunk, more queries lie near each other and so share the cache.
        chunk_size = max(1, 2 * _VALUES_PER_CHUNK // (k + queries.shape[1]))
        with (
            ThreadPool(n_jobs, work + 200 * self.points.size * (self._method is None)) as pool,
            task("Finding neighbours", len(queries)) as advance,
        ):
            self._choose_method(work, k, pool)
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

    def _choose_method(self, work: int, k: int, pool: ThreadPool) -> None:
        """Build the scan if the work so far makes it worthwhile, and otherwise a kd-tree."""
        with self._lock:
            if self._method_is_final:
                return
            n_points, n_columns = self.points.shape
            self._work += work * (1 if self.metric.p in (1, 2, np.inf) else 20)
            # A kd-tree prunes well only if it can split each column several times.
            all_numeric = self.metric.n_numeric == n_columns
            if n_columns > _MAX_KDTREE_COLUMNS or not (all_numeric or n_points < 4096):
                announce_work(work)
                worth_compiling = max(_announced_work, self._work) > _MIN_WORK_TO_COMPILE
                if worth_compiling and self._work > _MIN_WORK_TO_QUANTIZE:
                    self.use(QuantizedScan(self.points, self.metric, pool, k))
            self._method = self._method or KDTree(self.points, self.metric, pool)
