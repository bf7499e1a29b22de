"""Rows that can be added to, as a few segments with a search each (Bentley and Saxe 1980).

Adding only appends to a list. The next query merges the newest segments until each is over twice as
large as the one after it. So there are few, and a row is indexed again only when its segment has
grown by half.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.metric import Metric, directions
from hedgerow.neighbors.search.postings import sparse_directions
from hedgerow.neighbors.search.radius import Matches, check_size, sorted_per_query
from hedgerow.neighbors.search.sparse import SparseSearch

Matrix = Any
"""A NumPy array or a SciPy CSR array."""


class _IndexSegment(NamedTuple):
    first_row: int
    points: Matrix
    search: Search | SparseSearch


class IndexSegments:
    """The rows of a ``NeighborIndex``, all dense or all sparse.

    Threads may add and search at once.
    """

    def __init__(self, p: float, cosine: bool, is_sparse: bool) -> None:
        self.p = p
        self.cosine = cosine
        self.is_sparse = is_sparse
        self.n_rows = 0
        self._segments: list[_IndexSegment] = []
        self._added: list[Matrix] = []
        self._lock = threading.Lock()

    def points(self, rows: Matrix, n_jobs: int | None) -> Matrix:
        """Convert rows to the points that are compared: unit vectors under the cosine."""
        if not self.cosine:
            return rows
        return sparse_directions(rows) if self.is_sparse else directions(rows, n_jobs)

    def add(self, points: Matrix) -> None:
        """Keep more points, which the caller must not change later."""
        with self._lock:
            self._added.append(points)
            self.n_rows += points.shape[0]

    def all_points(self) -> Matrix:
        """The points in the order in which they were added."""
        with self._lock:
            return self._stacked([segment.points for segment in self._segments] + self._added)

    def __reduce__(self) -> tuple[Any, ...]:
        points = self.all_points()
        state = {"_added": [points], "n_rows": points.shape[0]}
        return IndexSegments, (self.p, self.cosine, self.is_sparse), state

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        found = []
        for first_row, _, search in self._indexed(n_jobs):
            distances, rows = search.nearest_rows(queries, min(k, search.n_rows), n_jobs)
            found.append((distances, rows + first_row if first_row else rows))
        if len(found) == 1:
            return found[0]
        distances, rows = map(np.hstack, zip(*found, strict=True))
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def within(
        self, queries: Matrix, radius: float, n_jobs: int | None
    ) -> tuple[list[Floats], list[Ints]]:
        """The distances and indices of the rows within ``radius`` of each query, nearest first."""
        first, *others = self._indexed(n_jobs)
        chunks = first.search.rows_within(queries, radius, n_jobs)
        for first_row, _, search in others if chunks else ():
            more = search.rows_within(queries, radius, n_jobs)
            check_size(sum(len(chunk.rows) for chunk in chunks + more))
            chunks = [_joined(chunks, more, first_row)]
        with ThreadPool(n_jobs, 10 * sum(len(chunk.rows) for chunk in chunks)) as pool:
            return sorted_per_query(chunks, pool)

    def _indexed(self, n_jobs: int | None) -> list[_IndexSegment]:
        """Index any added points, merging small segments, and return all the segments."""
        with self._lock:
            if self._added:
                kept, parts = self._segments.copy(), self._added.copy()
                size = sum(part.shape[0] for part in parts)
                while kept and kept[-1].search.n_rows <= 2 * size:
                    size += kept[-1].search.n_rows
                    parts.insert(0, kept.pop().points)
                points = self._stacked(parts)
                newest = _IndexSegment(self.n_rows - size, points, self._search(points, n_jobs))
                self._segments, self._added = [*kept, newest], []
            return self._segments

    def _search(self, points: Matrix, n_jobs: int | None) -> Search | SparseSearch:
        if self.is_sparse:
            return SparseSearch(points, Metric(self.p, np.ones(0), 0, self.cosine))
        width = points.shape[1]
        metric = Metric(self.p, np.ones(width), width, self.cosine, self.p == 2)
        return Search(points, metric, n_jobs, merges_all=False)

    def _stacked(self, parts: list[Matrix]) -> Matrix:
        if len(parts) == 1:
            return parts[0]
        if self.is_sparse:
            from scipy import sparse

            return sparse.vstack(parts, "csr")
        return np.concatenate(parts)


def _joined(earlier: list[Matches], later: list[Matches], first_row: int) -> Matches:
    """Join the matches of the same queries in two segments.

    The later one starts at ``first_row``.
    """
    one, other = (
        Matches(*map(np.concatenate, zip(*each, strict=True))) for each in (earlier, later)
    )
    ends = np.cumsum(one.sizes).repeat(other.sizes)
    distances = np.insert(one.distances, ends, other.distances)
    return Matches(
        one.sizes + other.sizes, distances, np.insert(one.rows, ends, other.rows + first_row)
    )
