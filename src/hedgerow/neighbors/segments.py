"""Rows that can be added and removed, as a few segments with a search each (Bentley and Saxe 1980).

Adding only appends to a list. The next query merges the newest segments until each is over twice as
large as the one after it. So there are few, and a row is indexed again only when its segment has
grown by half. A removed row stays in its segment, and a filter hides it from every query.
"""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, enlarged
from hedgerow._runtime.threads import ThreadPool
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.search.exact import Search, announce_work
from hedgerow.neighbors.search.filters import AnySearch, Filter
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.points import LazyPoints, directions, on_sphere, scales_of
from hedgerow.neighbors.search.postings import Matrix, sparse_directions
from hedgerow.neighbors.search.radius import Matches, check_size, sorted_per_query
from hedgerow.neighbors.search.sparse import SparseSearch

_WORK_PER_VALUE = 25
"""The work that indexing a value counts for, so that a large index starts with the scan.

A kd-tree would hold its rows a second time.
"""


class IndexSettings(NamedTuple):
    """An index's distance, and the form of its rows."""

    metric: str
    p: float
    n_columns: int
    is_sparse: bool

    @property
    def width(self) -> int:
        """The number of columns of the rows that are kept."""
        has_one_more = self.metric == "haversine" or (self.metric == "cosine" and self.is_sparse)
        return self.n_columns + has_one_more

    @property
    def is_dense_cosine(self) -> bool:
        """Whether the rows that are kept must still be scaled to length 1."""
        return self.metric == "cosine" and not self.is_sparse

    def search_metric(self) -> Metric:
        """The distance as a search takes it."""
        cosine = self.metric == "cosine"
        width = 0 if self.is_sparse else self.width + cosine
        kinds = {"dot": self.metric == "dot", "haversine": self.metric == "haversine"}
        return Metric(self.p, np.ones(width), width, cosine, self.p == 2, **kinds)

    def kept(self, rows: Matrix, n_jobs: int | None) -> Matrix:
        """Convert a user's rows to those that are kept."""
        if self.metric == "haversine":
            return on_sphere(rows, n_jobs)
        return sparse_directions(rows) if self.metric == "cosine" and self.is_sparse else rows

    def queries(self, kept: Matrix, n_jobs: int | None) -> Matrix:
        """Convert rows in the form that is kept to the points that a search takes."""
        return directions(kept, n_jobs) if self.is_dense_cosine else kept

    def lazy_queries(self, kept: Matrix, n_jobs: int | None) -> Matrix:
        """The same points as ``queries`` gives, made a chunk at a time as a search reads them."""
        with ThreadPool(n_jobs, kept.size) as pool:
            return LazyPoints(kept, scales_of(kept, pool)) if self.is_dense_cosine else kept

    def search(self, kept: Matrix, n_jobs: int | None) -> AnySearch:
        """Index rows in the form that is kept."""
        if self.is_sparse:
            return SparseSearch(kept, self.search_metric())
        announce_work(_WORK_PER_VALUE * kept.size)
        return Search(kept, self.search_metric(), n_jobs, merges_all=False)

    def stacked(self, parts: list[Matrix]) -> Matrix:
        """Join sets of rows."""
        if len(parts) == 1:
            return parts[0]
        if self.is_sparse:
            from scipy import sparse

            return sparse.vstack(parts, "csr")
        return np.concatenate(parts)


class _Segment(NamedTuple):
    first_row: int
    search: AnySearch


class _Filtered(NamedTuple):
    """The segments that have any allowed row, as their first rows and searches among those."""

    segments: list[_Segment]
    allowed: Flags
    searches: list[tuple[int, AnySearch | Filter]]


class IndexSegments:
    """The rows of a ``NeighborIndex``, all dense or all sparse.

    Threads may add, remove and search at once.
    """

    def __init__(self, settings: IndexSettings) -> None:
        self.settings = settings
        self.n_numbered = 0
        self.n_removed = 0
        self._segments: list[_Segment] = []
        self._added: list[Matrix] = []
        self._removed = np.zeros(0, np.bool_)
        """A flag for each row, up to at least the last that was removed."""
        self._remaining: Flags | None = None
        self._last_filter: _Filtered | None = None
        self._lock = threading.RLock()

    @classmethod
    def of(cls, settings: IndexSettings, searches: list[AnySearch], removed: Ints) -> Self:
        """The segments that ``snapshot`` described."""
        segments = cls(settings)
        for search in searches:
            segments._segments.append(_Segment(segments.n_numbered, search))
            segments.n_numbered += search.n_rows
        segments.remove(removed)
        return segments

    def snapshot(self, n_jobs: int | None) -> tuple[list[AnySearch], Ints]:
        """The search of each segment, and the numbers of the removed rows."""
        with self._lock:
            return [search for _, search in self._indexed(n_jobs)], np.flatnonzero(self._removed)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            state = {"_added": [self.all_rows()], "_removed": self._removed.copy()}
            state |= {"n_numbered": self.n_numbered, "n_removed": self.n_removed}
        return IndexSegments, (self.settings,), state

    def add(self, rows: Matrix) -> None:
        """Keep more rows, which the caller must not change later."""
        with self._lock:
            self._added.append(rows)
            self.n_numbered += rows.shape[0]
            self._remaining = None

    def remove(self, rows: Ints) -> None:
        """Hide rows from all later queries. If any was removed before, it removes none."""
        with self._lock:
            if len(self._removed) < self.n_numbered:
                self._removed = enlarged(self._removed, 2 * self.n_numbered)
            if len(again := rows[self._removed[rows]]):
                raise HedgerowError(f"Row {again[0]} was already removed.")
            self._removed[rows] = True
            self.n_removed += len(rows)
            self._remaining = None

    def remaining(self) -> Flags:
        """Flag each row that has not been removed. The caller must not change the array."""
        with self._lock:
            if self._remaining is None:
                self._remaining = ~enlarged(self._removed[: self.n_numbered], self.n_numbered)
            return self._remaining

    def all_rows(self) -> Matrix:
        """The rows in the order in which they were added, with those that were removed."""
        with self._lock:
            indexed = [search.rows_at(slice(None)) for _, search in self._segments]
            return self.settings.stacked(indexed + self._added)

    def nearest(
        self, queries: Matrix, k: int, allowed: Flags | None, n_jobs: int | None
    ) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        found = []
        for first_row, search in self._among(allowed, n_jobs):
            distances, rows = search.nearest_rows(queries, min(k, search.n_rows), n_jobs)
            found.append((distances, rows + first_row if first_row else rows))
        if len(found) == 1:
            return found[0]
        distances, rows = map(np.hstack, zip(*found, strict=True))
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def within(
        self, queries: Matrix, radius: float, allowed: Flags | None, n_jobs: int | None
    ) -> tuple[list[Floats], list[Ints]]:
        """The distances and indices of the rows within ``radius`` of each query, nearest first."""
        chunks = [Matches(np.zeros(queries.shape[0], np.int64), np.empty(0), np.arange(0))]
        for first_row, search in self._among(allowed, n_jobs) if queries.shape[0] else ():
            more = search.rows_within(queries, radius, n_jobs)
            check_size(sum(len(chunk.rows) for chunk in chunks + more))
            chunks = [_joined(chunks, more, first_row)] if first_row else more
        with ThreadPool(n_jobs, 10 * sum(len(chunk.rows) for chunk in chunks)) as pool:
            return sorted_per_query(chunks, pool)

    def _among(
        self, allowed: Flags | None, n_jobs: int | None
    ) -> Sequence[tuple[int, AnySearch | Filter]]:
        """Each segment's first row and search, among the rows that ``allowed`` flags, if given.

        The last filter is kept, since queries often repeat it. Its mask must not change later.
        """
        segments = self._indexed(n_jobs)
        if allowed is None:
            return segments
        last = self._last_filter
        is_same = last and (last.allowed is allowed or np.array_equal(last.allowed, allowed))
        if last and is_same and last.segments is segments:
            return last.searches
        index = partial(self.settings.search, n_jobs=n_jobs)
        searches: list[tuple[int, AnySearch | Filter]] = []
        for first_row, search in segments:
            # The mask falls short if another thread has added rows since it was made.
            own = enlarged(allowed[first_row : first_row + search.n_rows], search.n_rows)
            if own.any():
                searches.append((first_row, search if own.all() else Filter(search, own, index)))
        self._last_filter = _Filtered(segments, allowed, searches)
        return searches

    def _indexed(self, n_jobs: int | None) -> list[_Segment]:
        """Index any added rows, merging small segments, and return all the segments."""
        with self._lock:
            if self._added:
                kept, parts = self._segments.copy(), self._added.copy()
                size = sum(part.shape[0] for part in parts)
                while kept and kept[-1].search.n_rows <= 2 * size:
                    size += kept[-1].search.n_rows
                    parts.insert(0, kept.pop().search.rows_at(slice(None)))
                search = self.settings.search(self.settings.stacked(parts), n_jobs)
                self._segments = [*kept, _Segment(self.n_numbered - size, search)]
                self._added, self._last_filter = [], None
            return self._segments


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
