"""Exact search over sparse rows, by an inverted index. It filters cheaply, then verifies.

For p = 1 or 2, a reduced distance is the sum of the two rows' own terms, less an *overlap* in each
column where both have a value::

    p = 2:  sum(x**2) + sum(q**2) - sum(2 * x * q)
    p = 1:  sum(|x|) + sum(|q|) - sum(|x| + |q| - |x - q|)

A query subtracts its overlaps from every row's term, through the *postings* of its columns. That
cancels digits, so the terms are first made smaller by more than rounding can add, and the result is
only a lower bound. Rows that it leaves within the radius get their distance from the differences,
as in a dense search. A query with few postings looks at the other rows only if it must.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from hedgerow.neighbors.search.sorting import SortSpace, allocate_sort_space, sort_neighbors

Sparse = Any
"""A SciPy CSR array of float64, with sorted columns and no stored zeros or repeated entries."""

_BLOCK = 64
"""The bounds of this many rows are tested at once."""
_MAX_RARE = 300
"""A column is rare if at most this many rows have a value in it."""
_COMMON_SHARE = 50
"""It is common if more than one row in this many has."""
_MAX_HELD = 96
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
    largest: Floats
    """The largest magnitude in each list."""
    least_term: float
    """The smallest of the rows' terms."""


class _SparseScratch(NamedTuple):
    bounds: Floats
    """For each row: its term less its overlaps with the query."""
    seen_by: NDArray[np.int32]
    """For each row: the last query that met it in the postings."""
    held_rows: Ints
    held_bounds: Floats
    n_held: Ints
    """Rows that wait for their distances, with their bounds. The last array holds their number."""
    spare: SortSpace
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
    starts = np.concatenate([[0], np.cumsum(np.maximum(sizes, 1))])
    empty = matrix.indptr[:-1][sizes == 0]
    columns = np.insert(matrix.indices.astype(np.int64), empty, matrix.shape[1])
    return sparse.csr_array(
        (np.insert(values, empty, 1.0), columns, starts), (n_rows, matrix.shape[1] + 1)
    )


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
        if max(matrix.shape[1], len(rows.columns)) < 2**31:  # sorting values is far quicker
            order = np.sort(rows.columns << 32 | np.arange(len(rows.columns))) & 0xFFFFFFFF
        else:
            order = np.argsort(rows.columns, kind="stable")
        columns = rows.columns[order]
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        owners = np.arange(self.n_rows, dtype=np.uint32).repeat(np.diff(rows.starts))
        values = rows.values[order]
        self._postings = _Postings(
            columns[starts],
            np.append(starts, len(order)),
            owners[order],
            values,
            np.maximum.reduceat(np.abs(values), starts),
            float(rows.terms.min()),
        )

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
            seen_by, spare = np.full(self.n_rows, -1, np.int32), allocate_sort_space(_MAX_HELD)
            held = np.empty(_MAX_HELD, np.int64), np.empty(_MAX_HELD), np.zeros(1, np.int64)
            scratch = _SparseScratch(self._rows.terms.copy(), seen_by, *held, spare, *room)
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
    for query in range(first, last):
        heap_reset(lists, query, radii[query])
        entries = slice(queries.starts[query], queries.starts[query + 1])
        columns, values = found[entries], queries.values[entries]
        n_postings, longest, commonest = 0, len(rows.terms) // _COMMON_SHARE, -1
        for i in range(len(columns)):
            size = len(postings.rows[_entries_of(postings, columns[i])])
            n_postings += size
            longest, commonest = (size, i) if size > longest else (longest, commonest)
        commonest = commonest if 2 * longest > n_postings else -1  # only if it outweighs the rest
        has_few = 4 * (n_postings - longest * (commonest >= 0)) < len(rows.terms)
        for i in range(len(columns)):
            if not (has_few and i == commonest):
                _subtract_overlaps(postings, columns[i], values[i], metric.p, scratch.bounds)
        if has_few:
            _follow_postings(
                rows, postings, columns, commonest, queries, query, metric, lists, scratch
            )
        else:
            _push_unseen(rows, queries, query, metric, lists, scratch)
        heap_sort(lists, query)


@inline
def _follow_postings(
    rows: _SparseRows,
    postings: _Postings,
    columns: Ints,
    commonest: int,
    queries: _SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> None:
    """Push the rows that share a column with the query, and then any others that may be near.

    The overlaps in ``columns[commonest]`` have not been subtracted, unless that index is -1. They
    are read only if the largest of them could bring a row within the radius.
    """
    values = queries.values[queries.starts[query] :]
    most, n_seen = 0.0, 0
    if commonest >= 0:
        value, largest = abs(values[commonest]), postings.largest[columns[commonest]]
        most = 2 * (value * largest if metric.p == 2 else min(value, largest))
    for is_rare_turn in (True, False):  # the rows of rare columns tend to be nearer
        for i in range(len(columns)):
            met = postings.rows[_entries_of(postings, columns[i])]
            if i != commonest and (len(met) <= _MAX_RARE) == is_rare_turn:
                n_seen += _push_met(rows, met, most, queries, query, metric, lists, scratch)
    limit = _verify(rows, queries, query, metric, lists, scratch)
    if commonest >= 0 and not postings.least_term - most > limit:
        column = columns[commonest]
        _subtract_overlaps(postings, column, values[commonest], metric.p, scratch.bounds)
        met = postings.rows[_entries_of(postings, column)]
        n_seen += _push_met(rows, met, 0.0, queries, query, metric, lists, scratch)
        limit = _verify(rows, queries, query, metric, lists, scratch)
    if not postings.least_term > limit:
        if metric.cosine:
            _push_orthogonal(lists, query, scratch.seen_by, len(rows.terms) - n_seen)
        else:
            _push_unseen(rows, queries, query, metric, lists, scratch)


@inline
def _entries_of(postings: _Postings, column: int) -> slice:
    """Where a posting list is. For -1 it is empty."""
    return slice(postings.starts[max(column, 0)], postings.starts[column + 1])


@inline
def _limit(queries: _SparseRows, query: int, metric: Metric, lists: NeighborLists) -> float:
    """The largest bound of a row that may be within a query's radius."""
    return rdist_bound(heap_radius(lists, query), metric.p) - queries.terms[query]


@helper
def _push_met(
    rows: _SparseRows,
    met: Indices,
    unread: float,
    queries: _SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> int:
    """Push the rows of a posting list that the query has not seen, and return their number.

    Their bounds may lack an overlap of up to ``unread``. It resets them.
    """
    limit, n_new = _limit(queries, query, metric, lists) + unread, 0
    for row in met:
        is_new = scratch.seen_by[row] != query
        passes = not scratch.bounds[row] > limit and is_new
        if passes and _hold(scratch, np.int64(row), scratch.bounds[row] - unread):
            limit = _verify(rows, queries, query, metric, lists, scratch) + unread
        scratch.bounds[row], scratch.seen_by[row] = rows.terms[row], query
        n_new += int(is_new)
    return n_new


@helper
def _push_unseen(
    rows: _SparseRows,
    queries: _SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> None:
    """Go through all the bounds, push the rows that the query has not seen, and reset them."""
    limit = _limit(queries, query, metric, lists)
    for start in range(0, len(rows.terms), _BLOCK):
        block, n_beyond = scratch.bounds[start : start + _BLOCK], 0
        for i in range(len(block)):
            n_beyond += int(block[i] > limit)
        for i in range(len(block) if n_beyond < len(block) else 0):
            # A bound that overflowed to NaN passes too.
            passes = not block[i] > limit and scratch.seen_by[start + i] != query
            if passes and _hold(scratch, start + i, block[i]):
                limit = _verify(rows, queries, query, metric, lists, scratch)
        own_terms = rows.terms[start : start + _BLOCK]
        for i in range(len(block)):
            block[i] = own_terms[i]
    _verify(rows, queries, query, metric, lists, scratch)


@inline
def _push_orthogonal(
    lists: NeighborLists, query: int, seen_by: NDArray[np.int32], n_unseen: int
) -> None:
    """Push the directions that share no column with the query. They are all at a right angle."""
    distance = math.sqrt(2)
    for row in range(len(seen_by)):
        if seen_by[row] != query:
            n_unseen -= 1
            if not heap_push(lists, query, distance, row) and not lists.collects:
                # The later rows would lose the same tie.
                lists.n_ties[query] += n_unseen * int(heap_radius(lists, query) == distance)
                return


@helper
def _subtract_overlaps(
    postings: _Postings, column: int, value: float, p: float, bounds: Floats
) -> None:
    """Take one column's overlap with a query's ``value`` off the bound of each row that has it."""
    entries = _entries_of(postings, column)
    rows, values = postings.rows[entries], postings.values[entries]
    if p == 2:
        for i in range(len(rows)):
            bounds[rows[i]] -= 2 * value * values[i]
    else:
        for i in range(len(rows)):
            bounds[rows[i]] -= abs(value) + abs(values[i]) - abs(value - values[i])


@inline
def _hold(scratch: _SparseScratch, row: int | np.int64, bound: float) -> bool:
    """Hold a row back until ``_verify``, and return whether that is now due."""
    size = scratch.n_held[0]
    scratch.held_rows[size] = row
    scratch.held_bounds[size] = bound if abs(bound) < 1e300 else -1e300  # finite, to be sorted
    scratch.n_held[0] += 1
    return size + 1 == len(scratch.held_rows)


@helper
def _verify(
    rows: _SparseRows,
    queries: _SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> float:
    """Push the held rows in the order of their bounds, which spares most. Returns the new limit."""
    held, bounds = scratch.held_rows[: scratch.n_held[0]], scratch.held_bounds[: scratch.n_held[0]]
    if not lists.collects:
        sort_neighbors(bounds, held, scratch.spare)
    limit, scratch.n_held[0] = _limit(queries, query, metric, lists), 0
    for i in range(len(held)):
        if bounds[i] == -1e300 or not bounds[i] > limit:
            heap_push(
                lists, query, _distance(rows, held[i], queries, query, metric, scratch), held[i]
            )
            limit = _limit(queries, query, metric, lists)
    return limit


@inline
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
    while i < i_stop and j < j_stop:  # without branches, as neither side can be predicted
        own, other = rows.columns[np.uint64(i)], queries.columns[np.uint64(j)]
        in_row, in_query = int(own <= other), int(other <= own)
        difference = in_row * rows.values[np.uint64(i)] - in_query * queries.values[np.uint64(j)]
        scratch.differences[np.uint64(size)] = difference
        i, j, size = i + in_row, j + in_query, size + 1
    for value in rows.values[i:i_stop] if i < i_stop else queries.values[j:j_stop]:
        scratch.differences[np.uint64(size)] = value  # its sign does not matter
        size += 1
    unscaled = Metric(metric.p, scratch.ones, size, metric.cosine, metric.p == 2)
    return exact_distance(scratch.differences[:size], scratch.zeros[:size], unscaled)
