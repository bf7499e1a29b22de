"""A search among only some of the rows, which a mask allows.

There are two ways, with the same results. A *masked* search shares the whole index, and skips the
other rows as it meets them. A *gathered* one copies the allowed rows to an index of their own,
which pays if they are few. A filter starts masked, and gathers once its queries would repay that.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.neighbors.search.exact import QUERIES_PER_BUILD, Search
from hedgerow.neighbors.search.postings import Matrix
from hedgerow.neighbors.search.radius import Matches
from hedgerow.neighbors.search.sparse import SparseSearch

AnySearch = Search | SparseSearch

_MOST_GATHERED = 1 / 16
"""The largest share of the rows that is copied, which bounds the memory of a filter."""


class Filter:
    """The allowed rows of a search, with its methods and its row numbers.

    ``index`` builds the same kind of search on other rows.
    """

    def __init__(
        self, whole: AnySearch, allowed: Flags, index: Callable[[Matrix], AnySearch]
    ) -> None:
        self.n_rows = int(np.count_nonzero(allowed))
        self._whole = whole
        self._allowed = allowed
        self._index = index
        self._n_queries = 0

    def nearest_rows(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest allowed rows."""
        if not self._gathers_for(queries):
            return self._masked.nearest_rows(queries, k, n_jobs)
        distances, rows = self._gathered.nearest_rows(queries, k, n_jobs)
        return distances, self._rows[rows]

    def rows_within(self, queries: Matrix, radius: float, n_jobs: int | None) -> list[Matches]:
        """The allowed rows within ``radius`` of each query, for consecutive chunks of queries."""
        if not self._gathers_for(queries):
            return self._masked.rows_within(queries, radius, n_jobs)
        chunks = self._gathered.rows_within(queries, radius, n_jobs)
        return [chunk._replace(rows=self._rows[chunk.rows]) for chunk in chunks]

    def _gathers_for(self, queries: Matrix) -> bool:
        """Count these queries, and return whether all so far would have repaid gathering."""
        self._n_queries += queries.shape[0]
        share = self.n_rows / self._whole.n_rows
        repays = share * (QUERIES_PER_BUILD + self._n_queries) < self._n_queries
        return repays and 0 < share <= _MOST_GATHERED

    @cached_property
    def _masked(self) -> AnySearch:
        return self._whole.among(self._allowed)

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self._allowed)

    @cached_property
    def _gathered(self) -> AnySearch:
        return self._index(self._whole.rows_at(self._rows))
