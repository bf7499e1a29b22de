"""The sparse search as voting needs it: equal rows merged, and lists that keep their ties."""

from collections.abc import Iterator

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import slices
from hedgerow.neighbors.search.duplicates import duplicate_groups
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.nearest import NeighborLists
from hedgerow.neighbors.search.postings import Sparse
from hedgerow.neighbors.search.sparse import SparseSearch
from hedgerow.neighbors.sparse.values import SparseValues

_ENTRIES_PER_CHUNK = 1 << 22
"""The most neighbours that are held at once, which bounds memory."""


class SparsePoints:
    """A search over sparse rows, with the parts of ``Search`` that ``Voting`` uses."""

    def __init__(self, rows: Sparse, metric: Metric) -> None:
        self._rows, self.metric = rows, metric
        self.groups = duplicate_groups(
            SparseValues(rows).hashes(1)[0],
            lambda ones, others: np.diff((rows[ones] != rows[others]).indptr) > 0,
        )
        self.rows_per_point = np.diff(self.groups.starts)
        are_distinct = len(self.rows_per_point) == rows.shape[0]
        self.points = rows if are_distinct else rows[self.groups.rows[self.groups.starts[:-1]]]
        self._search = SparseSearch(self.points, metric)
        self._row_search = self._search if are_distinct else None

    def nearest_rows(self, queries: Sparse, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        self._row_search = self._row_search or SparseSearch(self._rows, self.metric)
        return self._row_search.nearest_rows(queries, k, n_jobs)

    def nearest_points(
        self, queries: Sparse, k: int, n_jobs: int | None
    ) -> Iterator[tuple[Ints, NeighborLists]]:
        """Yield query indices and their neighbour lists, with all ties, as ``Search`` does.

        Where a tie may reach beyond a list, a radius query follows and replaces that list.
        """
        n_points = len(self.rows_per_point)
        size = min(k + 1, n_points)
        for part in slices(queries.shape[0], 1 + _ENTRIES_PER_CHUNK // size):
            ids = np.arange(part.start, part.stop)
            distances, points = self._search.nearest_rows(queries[part], size, n_jobs)
            yield ids, _lists(np.full(len(ids), size), distances.ravel(), points.ravel())
            radii = distances[:, -1]
            n_nearer = (self.rows_per_point[points] * (distances < radii[:, None])).sum(axis=1)
            is_open = (n_nearer < k) & (size < n_points)
            for radius in np.unique(radii[is_open]).tolist():
                tied = ids[is_open & (radii == radius)]
                for some in slices(len(tied), 1 + _ENTRIES_PER_CHUNK // n_points):
                    yield tied[some], self._within(queries[tied[some]], radius, n_jobs)

    def _within(self, queries: Sparse, radius: float, n_jobs: int | None) -> NeighborLists:
        chunks = self._search.rows_within(queries, radius, n_jobs)
        sizes, distances, points = map(np.concatenate, zip(*chunks, strict=True))
        order = np.lexsort((distances, np.arange(len(sizes)).repeat(sizes)))
        return _lists(sizes, distances[order], points[order])


def _lists(sizes: Ints, distances: Floats, points: Ints) -> NeighborLists:
    return NeighborLists(np.append(0, np.cumsum(sizes)), distances, points, np.zeros_like(sizes))
