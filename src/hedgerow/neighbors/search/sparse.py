"""Exact search over sparse rows, by an inverted index. It filters cheaply, then verifies.

For p = 1 or 2, a reduced distance is the sum of the two rows' own terms, less an *overlap* in each
column where both have a value::

    p = 2:  sum(x**2) + sum(q**2) - sum(2 * x * q)
    p = 1:  sum(|x|) + sum(|q|) - sum(|x| + |q| - |x - q|)

Minus twice the inner product is the overlaps of p = 2 alone, with no terms.

A query subtracts its overlaps from every row's term, through the *postings* of its columns. That
cancels digits, so the terms are first made smaller by more than rounding can add, and the result is
only a lower bound. Rows that it leaves within the radius get their distance from the differences,
as in a dense search. A query with few postings looks at the other rows only if it must.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, helper, inline, kernel, run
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
from hedgerow.neighbors.search.postings import InvertedIndex, Postings, Sparse, SparseRows, rows_of
from hedgerow.neighbors.search.radius import Matches, within_radius
from hedgerow.neighbors.search.sorting import SortSpace, allocate_sort_space, sort_neighbors

_BLOCK = 64
"""The bounds of this many rows are tested at once."""
_MAX_RARE = 300
"""A column is rare if at most this many rows have a value in it."""
_MAX_HELD = 96
"""This many rows wait to be verified together, so that the likeliest can go first."""
_WORK_PER_TASK = 50_000_000
"""The values that one task reads at most, so that Ctrl-C is heard."""


class _SparseScratch(NamedTuple):
    bounds: Floats
    """For each row: its term less its overlaps with the query."""
    seen_by: NDArray[np.int32]
    """For each row: the last query that found it in a posting list."""
    allowed: Flags
    """For each row: whether it may be a neighbour. Empty if all may."""
    held_rows: Ints
    held_bounds: Floats
    n_held: Ints
    """Rows that wait for their distances, with their bounds. The last array holds their number."""
    spare: SortSpace
    differences: Floats
    zeros: Floats
    ones: Floats


class SparseSearch:
    """An index over a sparse matrix, with the methods of ``Search``. ``metric.p`` is 1 or 2."""

    def __init__(self, matrix: Sparse, metric: Metric) -> None:
        self.metric, self.n_rows = metric, matrix.shape[0]
        self._rows = rows_of(matrix, metric)
        self._index = InvertedIndex(matrix, self._rows)
        self._longest_row = np.diff(self._rows.starts).max()
        self._matrix = matrix
        self._allowed = np.empty(0, np.bool_)

    def rows_at(self, which: Ints | slice) -> Sparse:
        """Some of the rows."""
        return self._matrix[which]

    def among(self, allowed: Flags) -> "SparseSearch":
        """A search that shares this index, and finds only the allowed rows."""
        masked = copy(self)
        masked._allowed = allowed
        return masked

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
        queries = rows_of(matrix, self.metric)
        job = self._rows, self._index.postings, self.metric, queries
        found = self._index.lists_of(queries.columns)
        longest = self._longest_row + np.diff(queries.starts).max(initial=0)
        work_per_query = self.n_rows + len(self._rows.values)
        jit.expect(len(radii) * work_per_query)
        idle: list[_SparseScratch] = []

        def search(part: slice) -> None:
            pool.check()
            scratch = idle.pop()
            run(_search, *job, found, radii, part.start, part.stop, lists, scratch)
            idle.append(scratch)
            advance(part.stop - part.start)

        with ThreadPool(n_jobs, len(radii) * work_per_query) as pool:
            parts = slices(len(radii), 1 + _WORK_PER_TASK // work_per_query)
            idle += [self._scratch(longest) for _ in range(min(pool.size, len(parts)))]
            pool.map(search, parts)

    def _scratch(self, longest: int) -> _SparseScratch:
        """Allocate one thread's arrays.

        A row and a query have at most ``longest`` values together.
        """
        seen_by = np.full(self.n_rows, -1, np.int32)
        spare = allocate_sort_space(_MAX_HELD)
        held = np.empty(_MAX_HELD, np.int64), np.empty(_MAX_HELD), np.zeros(1, np.int64)
        room = np.empty(longest), np.zeros(longest), np.ones(longest)
        return _SparseScratch(self._rows.terms.copy(), seen_by, self._allowed, *held, spare, *room)


@kernel
def _search(
    rows: SparseRows,
    postings: Postings,
    metric: Metric,
    queries: SparseRows,
    found: Ints,
    radii: Floats,
    first: int,
    last: int,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> None:
    """Find the neighbours of the queries ``first:last``, and write them to ``lists``.

    ``found`` has the posting list of each of the queries' entries, or -1.
    """
    for query in range(first, last):
        heap_reset(lists, query, radii[query])
        entries = slice(queries.starts[query], queries.starts[query + 1])
        columns, values = found[entries], queries.values[entries]
        n_postings, longest, commonest = 0, 0, -1
        for i in range(len(columns)):
            size = len(postings.rows[_entries_of(postings, columns[i])])
            n_postings += size
            if size > longest and postings.largest[columns[i]] > 0:
                longest, commonest = size, i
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
    rows: SparseRows,
    postings: Postings,
    columns: Ints,
    commonest: int,
    queries: SparseRows,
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
    unread = abs(values[commonest]) if commonest >= 0 else 0.0
    n_seen = 0
    most = _overlap(unread, postings.largest[columns[commonest]], metric.p) if unread else 0.0
    for is_rare_turn in (True, False):  # the rows of rare columns tend to be nearer
        for i in range(len(columns)):
            met = postings.rows[_entries_of(postings, columns[i])]
            if i != commonest and (len(met) <= _MAX_RARE) == is_rare_turn:
                n_seen += _push_met(
                    rows, postings, met, unread, queries, query, metric, lists, scratch
                )
    limit = _verify(rows, queries, query, metric, lists, scratch)
    if commonest >= 0 and not postings.least_term - most > limit:
        column, value = columns[commonest], values[commonest]
        n_seen += _push_common(
            rows, postings, column, value, queries, query, metric, lists, scratch
        )
        limit = _verify(rows, queries, query, metric, lists, scratch)
    if not postings.least_term > limit:
        if metric.cosine or metric.dot:
            _push_orthogonal(lists, query, metric, scratch, len(rows.terms) - n_seen)
        else:
            _push_unseen(rows, queries, query, metric, lists, scratch)


@inline
def _entries_of(postings: Postings, column: int) -> slice:
    """The slice that holds a column's posting list. For the column -1 it is empty."""
    return slice(postings.starts[max(column, 0)], postings.starts[column + 1])


@inline
def _limit(queries: SparseRows, query: int, metric: Metric, lists: NeighborLists) -> float:
    """The largest lower bound at which a row may still be within a query's radius."""
    radius = heap_radius(lists, query)
    bound = rdist_bound(2 * radius, 1.0) if metric.dot else rdist_bound(radius, metric.p)
    return bound - queries.terms[query]


@helper
def _push_met(
    rows: SparseRows,
    postings: Postings,
    met: Indices,
    unread: float,
    queries: SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> int:
    """Push the rows of a posting list that the query has not seen, and return their number.

    Their bounds lack the overlap in a common column where the query has a value of magnitude
    ``unread``. It resets them.
    """
    limit, n_new = _limit(queries, query, metric, lists), 0
    for row in met:
        is_new = scratch.seen_by[row] != query
        bound = scratch.bounds[row] - _overlap(unread, postings.row_largest[row], metric.p)
        if not bound > limit and is_new and _hold(scratch, np.int64(row), bound):
            limit = _verify(rows, queries, query, metric, lists, scratch)
        scratch.bounds[row], scratch.seen_by[row] = rows.terms[row], query
        n_new += int(is_new)
    return n_new


@helper
def _push_common(
    rows: SparseRows,
    postings: Postings,
    column: int,
    value: float,
    queries: SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> int:
    """Push the rows that share only this column with the query, and return how many it saw.

    It skips a row whose value is too small to bring even the least term within the limit. So it
    sees them all whenever a row that shares no column could be within it.
    """
    entries = _entries_of(postings, column)
    met, values = postings.rows[entries], postings.values[entries]
    limit, n_new = _limit(queries, query, metric, lists), 0
    for start in range(0, len(met), _BLOCK):
        block, n_beyond = values[start : start + _BLOCK], 0
        for i in range(len(block)):
            most = _overlap(abs(value), abs(block[i]), metric.p)
            n_beyond += int(postings.least_term - most > limit)
        for i in range(len(block) if n_beyond < len(block) else 0):
            row = met[start + i]
            most = _overlap(abs(value), abs(block[i]), metric.p)
            if not postings.least_term - most > limit and scratch.seen_by[row] != query:
                scratch.seen_by[row], n_new = query, n_new + 1
                bound = rows.terms[row] - _overlap(value, block[i], metric.p)
                if not bound > limit and _hold(scratch, np.int64(row), bound):
                    limit = _verify(rows, queries, query, metric, lists, scratch)
    return n_new


@helper
def _push_unseen(
    rows: SparseRows,
    queries: SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> None:
    """Push each row that the query has not seen and whose bound allows it. Reset the bounds."""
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
    lists: NeighborLists, query: int, metric: Metric, scratch: _SparseScratch, n_unseen: int
) -> None:
    """Push the rows that share no column with the query, which are all at a right angle to it."""
    distance = 0.0 if metric.dot else math.sqrt(2)
    for row in range(len(scratch.seen_by)):
        if scratch.seen_by[row] != query and _is_allowed(scratch, row):
            n_unseen -= 1
            if not heap_push(lists, query, distance, row) and not lists.collects:
                # The later rows would lose the same tie.
                lists.n_ties[query] += n_unseen * int(heap_radius(lists, query) == distance)
                return


@helper
def _subtract_overlaps(
    postings: Postings, column: int, value: float, p: float, bounds: Floats
) -> None:
    """Take one column's overlap with a query's ``value`` off the bound of each row that has it."""
    entries = _entries_of(postings, column)
    rows, values = postings.rows[entries], postings.values[entries]
    for i in range(len(rows)):
        bounds[rows[i]] -= _overlap(value, values[i], p)


@inline
def _overlap(one: float, other: float, p: float) -> float:
    """The amount that two values in one column take off the sum of their rows' own terms."""
    if p == 2:
        return 2 * one * other
    return 2 * min(abs(one), abs(other)) if (one > 0) == (other > 0) else 0.0


@inline
def _is_allowed(scratch: _SparseScratch, row: int | np.int64) -> bool:
    return not len(scratch.allowed) or scratch.allowed[row]


@inline
def _hold(scratch: _SparseScratch, row: int | np.int64, bound: float) -> bool:
    """Queue a row for ``_verify`` if it is allowed, and return whether the queue is now full."""
    if not _is_allowed(scratch, row):
        return False
    size = scratch.n_held[0]
    scratch.held_rows[size] = row
    scratch.held_bounds[size] = bound if abs(bound) < 1e300 else -1e300  # finite, to be sorted
    scratch.n_held[0] += 1
    return size + 1 == len(scratch.held_rows)


@helper
def _verify(
    rows: SparseRows,
    queries: SparseRows,
    query: int,
    metric: Metric,
    lists: NeighborLists,
    scratch: _SparseScratch,
) -> float:
    """Push the queued rows with their exact distances, and return the query's new limit.

    The lowest bounds go first, which shrinks the radius and spares most of the others.
    """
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
    rows: SparseRows,
    row: int,
    queries: SparseRows,
    query: int,
    metric: Metric,
    scratch: _SparseScratch,
) -> float:
    """The distance of a row from a query, from their differences in order of column."""
    i, i_stop = rows.starts[row], rows.starts[row + 1]
    j, j_stop = queries.starts[query], queries.starts[query + 1]
    size = 0
    minus_dot = 0.0
    while i < i_stop and j < j_stop:  # without branches, as neither side can be predicted
        own, other = rows.columns[np.uint64(i)], queries.columns[np.uint64(j)]
        in_row, in_query = int(own <= other), int(other <= own)
        x, q = in_row * rows.values[np.uint64(i)], in_query * queries.values[np.uint64(j)]
        scratch.differences[np.uint64(size)] = x - q
        minus_dot -= x * q
        i, j, size = i + in_row, j + in_query, size + 1
    if metric.dot:
        return minus_dot
    for value in rows.values[i:i_stop] if i < i_stop else queries.values[j:j_stop]:
        scratch.differences[np.uint64(size)] = value  # its sign does not matter
        size += 1
    unscaled = Metric(metric.p, scratch.ones, size, metric.cosine, metric.p == 2, False, False)
    return exact_distance(scratch.differences[:size], scratch.zeros[:size], unscaled)
