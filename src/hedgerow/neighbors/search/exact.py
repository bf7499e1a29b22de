"""Exact search over rows: picks the method and bounds memory. It knows nothing of voting."""

import threading
from collections.abc import Iterator

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.duplicates import distinct_points, expand
from hedgerow.neighbors.search.kdtree import KDTree
from hedgerow.neighbors.search.metric import Metric, Points
from hedgerow.neighbors.search.nearest import Lists, lists_for
from hedgerow.neighbors.search.scan import Scan

_FEW_COLUMNS = 5
_WORTH_A_GRID = 20_000_000
"""Up to this many cell comparisons, a kd-tree is done before a grid is designed."""
_WORTH_COMPILING = 500_000_000
"""And up to this many in a process, before the grid's kernels are compiled or loaded."""
_CELLS_AT_ONCE = 1 << 22
"""Queries are converted, and lists are held, in pieces of about this size."""

_cells_foreseen = 0


def foresee(cells: int) -> None:
    """Announce searches of this many cell comparisons. Once they add up, grids are used."""
    global _cells_foreseen
    _cells_foreseen += cells


class Search:
    """Several threads may search at once. The caller gives up ``rows``, which must be finite."""

    def __init__(self, rows: Points, metric: Metric, n_jobs: int | None) -> None:
        jit.expect(rows.size)
        self.metric, self.n_rows = metric, len(rows)
        with ThreadPool(n_jobs, rows.size) as pool:
            self.points, self.groups = distinct_points(rows, pool)
        self.sizes = np.diff(self.groups.starts)
        self._method: KDTree | Scan | None = None
        self._cells, self._lock = 0, threading.Lock()

    def nearest_rows(self, queries: Points, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The ``k`` nearest rows to each query, with equal distances in order of row."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part, _, found, _ in self._pieces(queries, k, n_jobs):
            if len(self.points) < self.n_rows:
                points, found = found, lists_for(np.full(len(found.ties), k))
                run(expand, points, self.groups, found)
            answers = found.distances.reshape(-1, k), found.points.reshape(-1, k)
            if len(found.ties) == len(queries):
                distances, rows = answers
            else:
                distances[part], rows[part] = answers
        return distances, rows

    def nearest_points(
        self, queries: Points, k: int, n_jobs: int | None
    ) -> Iterator[tuple[Ints, Lists]]:
        """Lists that hold the ``k`` nearest rows' points and every point tied with the last.

        They come in pieces, each with its queries' numbers. A later list replaces an earlier.
        """
        for part, piece, found, pool in self._pieces(queries, k, n_jobs):
            numbers = np.arange(part.start, part.stop)
            yield numbers, found
            distances = found.distances.reshape(len(piece), -1)
            tied = np.flatnonzero(found.ties)
            nearer = distances[tied] < distances[tied, -1:]
            points = found.points.reshape(len(piece), -1)[tied]
            tied = tied[(self.sizes[points] * nearer).sum(axis=1) < k]
            sizes = distances.shape[1] + found.ties[tied]
            breaks = np.flatnonzero(np.diff(np.cumsum(sizes) // _CELLS_AT_ONCE)) + 1
            for some, lengths in zip(np.split(tied, breaks), np.split(sizes, breaks), strict=True):
                if len(some):
                    yield numbers[some], self._fill(piece[some], distances[some, -1], lengths, pool)

    def _pieces(
        self, queries: Points, k: int, n_jobs: int | None
    ) -> Iterator[tuple[slice, Floats, Lists, ThreadPool]]:
        k, work = min(k, len(self.points)), len(queries) * self.points.size
        jit.expect(work + len(queries) * k)
        # Large pieces keep neighbouring queries together.
        size = max(1, 2 * _CELLS_AT_ONCE // (k + queries.shape[1]))
        with (
            ThreadPool(n_jobs, work + 200 * self.points.size * (self._method is None)) as pool,
            task("Finding neighbours", len(queries)) as advance,
        ):
            self._prepare(work, k, pool)
            for part in slices(len(queries), size):
                piece = np.array(queries[part], np.float64, order="C")
                reaches, sizes = np.full(len(piece), np.inf), np.full(len(piece), k)
                yield part, piece, self._fill(piece, reaches, sizes, pool, advance), pool

    def _fill(
        self,
        queries: Floats,
        reaches: Floats,
        sizes: Ints,
        pool: ThreadPool,
        advance: Advance = ignore,
    ) -> Lists:
        assert self._method
        lists = lists_for(sizes)
        self._method.search(queries, reaches, lists, pool, advance)
        return lists

    def _prepare(self, work: int, k: int, pool: ThreadPool) -> None:
        with self._lock:
            if isinstance(self._method, Scan):
                return
            n_points, n_columns = self.points.shape
            self._cells += work * (1 if self.metric.p in (1, 2, np.inf) else 20)
            # A kd-tree pays while it has several splits to spend on each column.
            few = n_columns <= _FEW_COLUMNS and (
                self.metric.n_numbers == n_columns or n_points < 4096
            )
            if not few:
                foresee(work)
            if (
                not few
                and self._cells > _WORTH_A_GRID
                and max(_cells_foreseen, self._cells) > _WORTH_COMPILING
            ):
                self._method = Scan(self.points, self.metric, pool, k)
            elif self._method is None:
                self._method = KDTree(self.points, self.metric, pool)
