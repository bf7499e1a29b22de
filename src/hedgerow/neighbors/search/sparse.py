"""Exact search over sparse rows, by an inverted index. It filters cheaply, then verifies.

For p = 1 or 2, a reduced distance is the sum of the two rows' own terms, less an *overlap* in each
column where both have a value::

    p = 2:  sum(x**2) + sum(q**2) - sum(2 * x * q)
    p = 1:  sum(|x|) + sum(|q|) - sum(|x| + |q| - |x - q|)

A query subtracts its overlaps from every row's term, through the *postings* of its columns. That
cancels digits, so the terms are first made smaller by more than rounding can add, and the result is
only a lower bound. Rows that it leaves within the radius get their distance from the differences,
as in a dense search.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, inline, kernel, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import (
    Metric,
    exact_distance,
    rdist_bound,
    reported_distances,
)
from hedgerow.neighbors.search.nearest import (
    NeighborLists,
    allocate_lists,
    heap_push,
    heap_radius,
    heap_reset,
    heap_sort,
)
from hedgerow.neighbors.search.radius import Matches, within_radius

Sparse = Any
"""A SciPy CSR array of float64, with sorted columns and no stored zeros or repeated entries."""

_BLOCK = 64
"""The bounds of this many rows are tested at once."""
_MARGIN = 1e-8
"""More than the relative rounding error of a sum of ten million terms."""
_WORK_PER_TASK = 50_000_000


class _SparseRows(NamedTuple):
    starts: Ints
    columns: Ints
    values: Floats
    terms: Floats
    """A little less than each row's own term, or minus infinity if sums with it might overflow."""


class _Postings(NamedTuple):
    columns: Ints
    """The columns that hold any value, in ascending order."""
    starts: Ints
    rows: Indices
    values: Floats


class _SparseScratch(NamedTuple):
    bounds: Floats
    """For each row: its term less its overlaps with the query."""
    differences: Floats
    zeros: Floats
    ones: Floats


def sparse_directions(matrix: Sparse) -> Sparse:
    """The sparse form of ``metric.directions``."""
    from scipy import sparse

    n_rows, sizes = matrix.shape[0], np.diff(matrix.indptr)
    owners, largest = np.arange(n_rows).repeat(sizes), np.zeros(n_rows)
    np.maximum.at(largest, owners, np.abs(matrix.data))
    values = matrix.data / largest[owners]
    values *= 1 / np.sqrt(np.bincount(owners, values * values))[owners]
    units = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    return sparse.hstack([units, sparse.csr_array(1.0 * (sizes == 0)[:, None])], "csr")


def _rows_of(matrix: Sparse, p: float) -> _SparseRows:
    starts, values = matrix.indptr.astype(np.int64), np.array(matrix.data)
    owners = np.arange(matrix.shape[0]).repeat(np.diff(starts))
    with np.errstate(over="ignore"):
        sums = np.bincount(owners, np.abs(values) ** p, matrix.shape[0])
    terms = sums.astype(np.float64) * (1 - _MARGIN)
    terms[terms > 1e300] = -np.inf
    return _SparseRows(starts, matrix.indices.astype(np.int64), values, terms)


class SparseSearch:
    """An index over a sparse matrix, with the methods of ``Search``. ``metric.p`` is 1 or 2."""

    def __init__(self, matrix: Sparse, metric: Metric) -> None:
        self.metric, self.n_rows = metric, matrix.shape[0]
        self._rows = rows = _rows_of(matrix, metric.p)
        order = np.argsort(rows.columns, kind="stable")
        columns, starts = np.unique(rows.columns[order], return_index=True)
        owners = np.arange(self.n_rows, dtype=np.uint32).repeat(np.diff(rows.starts))
        starts = np.append(starts, len(order))
        self._postings = _Postings(columns, starts, owners[order], rows.values[order])

    def nearest_rows(self, queries: Sparse, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and indices of each query's ``k`` nearest rows. Ties go by index."""
        n_queries = queries.shape[0]
        lists = allocate_lists(np.full(n_queries, k))
        with task("Finding neighbours", n_queries) as advance:
            self._fill(queries, np.full(n_queries, np.inf), lists, n_jobs, advance)
        distances = reported_distances(lists.distances, self.metric)
        return distances.reshape(-1, k), lists.points.reshape(-1, k)

    def rows_within(self, queries: Sparse, radius: float, n_jobs: int | None) -> list[Matches]:
        """The rows within ``radius`` of each query, for consecutive chunks of the queries."""

        def fill(ids: Ints, radii: Floats, lists: NeighborLists) -> None:
            self._fill(queries[ids], radii, lists, n_jobs)

        return within_radius(fill, queries.shape[0], radius, self.metric, None)

    def _fill(
        self,
        matrix: Sparse,
        radii: Floats,
        lists: NeighborLists,
        n_jobs: int | None,
        advance: Advance = ignore,
    ) -> None:
        queries, columns = _rows_of(matrix, self.metric.p), self._postings.columns
        found = np.searchsorted(columns, queries.columns)
        found[np.append(columns, -1)[found] != queries.columns] = -1
        longest = sum(np.diff(each.starts).max(initial=0) for each in (self._rows, queries))
        work_per_query = self.n_rows + len(self._rows.values)
        jit.expect(len(radii) * work_per_query)

        def search(part: slice) -> None:
            pool.check()
            room = np.empty(longest), np.zeros(longest), np.ones(longest)
            scratch = _SparseScratch(self._rows.terms.copy(), *room)
            index = self._rows, self._postings, self.metric
            run(_search, *index, queries, found, radii, part.start, part.stop, lists, scratch)
            advance(part.stop - part.start)

        with ThreadPool(n_jobs, len(radii) * work_per_query) as pool:
            pool.map(search, slices(len(radii), 1 + _WORK_PER_TASK // work_per_query))


@kernel
def _search(
    rows: _SparseRows,
    postings: _Postings,
    metric: Metric,
    queries: _SparseRows,
    found: Ints,
    radii: Floats,
    first: int,
    last: int,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> None:
    """Fill the lists ``first:last``. ``found`` has each query entry's posting list, or -1."""
    bounds, terms = scratch.bounds, rows.terms
    for query in range(first, last):
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            if found[entry] >= 0:
                _subtract_overlaps(postings, found[entry], queries.values[entry], metric.p, bounds)
        heap_reset(lists, query, radii[query])
        limit = rdist_bound(radii[query], metric.p) - queries.terms[query]
        for start in range(0, len(bounds), _BLOCK):
            block, n_beyond = bounds[start : start + _BLOCK], 0
            for i in range(len(block)):
                n_beyond += int(block[i] > limit)
            for i in range(len(block) if n_beyond < len(block) else 0):
                if not block[i] > limit:  # a bound that overflowed to NaN passes too
                    distance = _distance(rows, start + i, queries, query, metric, scratch)
                    if heap_push(lists, query, distance, start + i):
                        radius = heap_radius(lists, query)
                        limit = rdist_bound(radius, metric.p) - queries.terms[query]
            own_terms = terms[start : start + _BLOCK]
            for i in range(len(block)):  # reset for the next query, while it is in the cache
                block[i] = own_terms[i]
        heap_sort(lists, query)


@inline
def _subtract_overlaps(
    postings: _Postings, column: int, value: float, p: float, bounds: Floats
) -> None:
    """Take one column's overlap with a query's ``value`` off the bound of each row that has it."""
    rows = postings.rows[postings.starts[column] : postings.starts[column + 1]]
    values = postings.values[postings.starts[column] : postings.starts[column + 1]]
    if p == 2:
        for i in range(len(rows)):
            bounds[rows[i]] -= 2 * value * values[i]
    else:
        for i in range(len(rows)):
            bounds[rows[i]] -= abs(value) + abs(values[i]) - abs(value - values[i])


@helper
def _distance(
    rows: _SparseRows,
    row: int,
    queries: _SparseRows,
    query: int,
    metric: Metric,
    scratch: _SparseScratch,
) -> float:
    """The distance of a row from a query, from their differences in order of column."""
    i, i_stop = rows.starts[row], rows.starts[row + 1]
    j, j_stop = queries.starts[query], queries.starts[query + 1]
    size = 0
    while i < i_stop or j < j_stop:
        in_row = j == j_stop or (i < i_stop and rows.columns[i] <= queries.columns[j])
        in_query = i == i_stop or (j < j_stop and queries.columns[j] <= rows.columns[i])
        own, other = rows.values[i] if in_row else 0.0, queries.values[j] if in_query else 0.0
        scratch.differences[size] = own - other
        i, j, size = i + int(in_row), j + int(in_query), size + 1
    unscaled = Metric(metric.p, scratch.ones, size, metric.cosine)
    return exact_distance(scratch.differences[:size], scratch.zeros[:size], unscaled)
