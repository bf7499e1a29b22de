"""A kd-tree: the search method for few columns, and for small jobs.

The tree is implicit: node 1 is the root and node ``n`` has children ``2n`` and ``2n + 1``. Each
node has a bounding box, and each leaf holds 32 points. A query's *radius* is the distance of its
k-th nearest point so far, so it shrinks as the search goes on. A query is searched from the bottom
up::

    start at the leaf that contains the query
    for each ancestor of that leaf whose splitting plane is within the radius:
        search its other child depth first, nearer box first, skipping boxes beyond the radius
    at each leaf: add its points within the radius to a candidate list, and shrink the radius
    push the remaining candidates on the query's heap, with their exact distances

Comparisons use the reduced distance, ``rdist``: the distance before its p-th root is taken.
``limit`` is the radius as a reduced distance, rounded up so that no true neighbour is lost.
``metric.factors`` holds what each column's difference is multiplied by: its scaling and its weight.

Minus an inner product is its own reduced distance. A box bounds it by its best corner, but a plane
does not, so that search starts at the root.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.intrinsics import prefetch
from hedgerow._runtime.jit import Flags, Floats, Ints, bound, helper, inline, kernel, run
from hedgerow._runtime.progress import Advance
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.candidates import (
    CAPACITY,
    CandidateList,
    add_candidates,
    allocate_candidates,
    kth_rdist_bound,
    select_candidates,
)
from hedgerow.neighbors.search.metric import Metric, Points, add_term, exact_distance, rdist_bound
from hedgerow.neighbors.search.nearest import (
    MAX_SORTED_LENGTH,
    NeighborLists,
    heap_push_all,
    heap_radius,
    heap_reset,
    heap_sort,
)
from hedgerow.neighbors.search.sorting import SortSpace, allocate_sort_space
from hedgerow.neighbors.search.split_tree import (
    bound_rows,
    build_split_tree,
    find_leaves,
    flags_by_leaf,
    node_boxes,
    sort_by_leaf,
)

_LEAF_SIZE = 32
_WORK_PER_CALL = 30_000_000
"""The kernel returns after comparing about this many values, so that Ctrl-C is heard."""


class _KDArrays(NamedTuple):
    points: Points
    order: Ints
    """The points' indices, leaf by leaf."""
    leaves: Points
    """The points' values, with shape (leaf, column, position in the leaf)."""
    lows: Floats
    highs: Floats
    """The corners of each node's bounding box, with shape (node, column)."""
    columns: Ints
    thresholds: Floats
    """Each inner node's split."""
    allowed: Flags
    occupied: Flags
    """Under a filter: the allowed positions in ``order``, and the nodes with any. Else empty."""


class _QueryOrder(NamedTuple):
    ids: Ints
    """Indices of queries, in the order in which they are searched."""
    leaves: Ints
    """The leaf that contains each of them."""


class _KDScratch(NamedTuple):
    stack_nodes: Ints
    stack_rdists: Floats
    """The nodes still to visit, and the reduced distance to the box of each."""
    leaf_rdists: Floats
    candidates: CandidateList
    spare: SortSpace


class KDTree:
    """Builds the tree, and runs the search kernel on a pool of threads."""

    def __init__(self, points: Points, metric: Metric, pool: ThreadPool) -> None:
        self._metric = metric
        self._tree = tree = build_split_tree(
            points, metric.factors, metric.n_numeric, _LEAF_SIZE, pool
        )
        n_leaves = -(-len(points) // _LEAF_SIZE)
        width = points.shape[1]
        leaves = np.empty((n_leaves, width, _LEAF_SIZE), points.dtype)
        lows, highs = np.empty((2, n_leaves, width))

        def fill(part: slice) -> None:
            order = tree.order[part.start * _LEAF_SIZE :]
            run(_fill_leaves, points, order, leaves[part], lows[part], highs[part])

        pool.map(fill, slices(n_leaves, 256 + n_leaves // (4 * pool.size)))
        boxes = node_boxes(tree, lows, highs)
        splits = tree.columns, tree.thresholds
        self._kd = _KDArrays(points, tree.order, leaves, *boxes, *splits, *np.empty((2, 0), bool))

    def among(self, allowed: Flags) -> "KDTree":
        """A tree that shares these arrays, and finds only the allowed points."""
        by_leaf = flags_by_leaf(self._tree, allowed)
        has_any = by_leaf.max(axis=1, keepdims=True).astype(np.float32)
        occupied = node_boxes(self._tree, has_any, has_any)[1].ravel() > 0
        masked = copy(self)
        masked._kd = self._kd._replace(allowed=by_leaf.ravel(), occupied=occupied)
        return masked

    def search(
        self,
        queries: Floats,
        radii: Floats,
        lists: NeighborLists,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        """Fill each query's list with the nearest points within its radius."""
        ids, leaves = sort_by_leaf(self._tree, queries)  # nearby queries then share the cache

        def search_part(part: slice) -> None:
            scratch, start = _allocate_scratch(), part.start
            while start < part.stop:
                pool.check()
                order = _QueryOrder(ids[start : part.stop], leaves[start : part.stop])
                n_done = run(_search, self._kd, self._metric, queries, radii, order, lists, scratch)
                start += n_done
                advance(n_done)

        pool.map(search_part, slices(len(ids), 16 + len(ids) // (8 * pool.size)))

    def prepare(self, query: Floats, radius: Floats, lists: NeighborLists) -> Callable[[], None]:
        """Return a function that searches for the one row that ``query`` holds at each call."""
        order = _QueryOrder(np.zeros(1, np.int64), np.empty(1, np.int64))
        locate = bound(find_leaves, self._tree, query, order.leaves)
        scratch = _allocate_scratch()
        fill = bound(_search, self._kd, self._metric, query, radius, order, lists, scratch)

        def search() -> None:
            locate()
            fill()

        return search


def _allocate_scratch() -> _KDScratch:
    stack = (np.empty(64, np.int64), np.empty(64))
    spare = allocate_sort_space(CAPACITY)
    return _KDScratch(*stack, np.empty(_LEAF_SIZE), allocate_candidates(), spare)


@kernel
def _fill_leaves(points: Points, order: Ints, leaves: Points, lows: Floats, highs: Floats) -> None:
    """Copy the first points in ``order`` to ``leaves``, and find each leaf's bounding box."""
    for leaf in range(len(leaves)):
        rows = order[leaf * _LEAF_SIZE :][:_LEAF_SIZE]
        for i in range(_LEAF_SIZE):
            values = points[rows[min(i, len(rows) - 1)]]
            for column in range(len(values)):
                leaves[leaf, column, i] = values[column]
        bound_rows(points, rows, lows[leaf], highs[leaf])


@kernel
def _search(
    tree: _KDArrays,
    metric: Metric,
    queries: Floats,
    radii: Floats,
    order: _QueryOrder,
    lists: NeighborLists,
    scratch: _KDScratch,
) -> int:
    """Search for the queries in ``order``, up to a limit of work, and return how many are done."""
    work = 0
    for i in range(len(order.ids)):
        if work > _WORK_PER_CALL:
            return i
        _prefetch_queries(queries, radii, order.ids, i, lists)
        query_id, leaf = order.ids[i], order.leaves[i]
        heap_reset(lists, query_id, radii[query_id])
        n_leaves = _search_one(tree, metric, queries[query_id], query_id, leaf, lists, scratch)
        heap_sort(lists, query_id)
        work += n_leaves * _LEAF_SIZE * (queries.shape[1] + 1)
    return len(order.ids)


@inline
def _prefetch_queries(
    queries: Floats, radii: Floats, ids: Ints, i: int, lists: NeighborLists
) -> None:
    """Prefetch the data of the queries that follow ``ids[i]``, which is scattered in memory."""
    prefetch(lists.starts, ids[min(i + 4, len(ids) - 1)])
    query_id = ids[min(i + 2, len(ids) - 1)]
    prefetch(queries, query_id * queries.shape[1])
    prefetch(radii, query_id)
    prefetch(lists.n_ties, query_id)
    first = lists.starts[query_id]
    last = lists.starts[query_id + 1] - 1
    for position in (first, (first + last) // 2, last):
        prefetch(lists.distances, position)
        prefetch(lists.points, position)


@inline
def _search_one(
    tree: _KDArrays,
    metric: Metric,
    query: Floats,
    query_id: int,
    own_leaf: int,
    lists: NeighborLists,
    scratch: _KDScratch,
) -> int:
    """Push one query's nearest points on its heap, and return the number of leaves visited."""
    first_leaf = len(tree.lows) // 2
    candidates = scratch.candidates
    k = 2**62 if lists.collects else lists.starts[query_id + 1] - lists.starts[query_id]
    p = 1.0 if metric.dot else metric.p
    limit = rdist_bound(heap_radius(lists, query_id), p)
    ancestor = 1 if metric.dot else first_leaf + own_leaf
    scratch.stack_nodes[0], scratch.stack_rdists[0], depth = ancestor, -np.inf, 1
    n_leaves, n_found, is_short = 0, 0, k <= MAX_SORTED_LENGTH
    for i in range(min(k, len(candidates.smallest))):
        candidates.smallest[i] = np.inf
    while depth:
        depth -= 1
        node, rdist = scratch.stack_nodes[depth], scratch.stack_rdists[depth]
        # Descend to the nearer child, and stack the farther one. ``node ^ 1`` is a node's sibling.
        while node < first_leaf and rdist <= limit and _is_occupied(tree, node):
            left = _rdist_to_box(tree, 2 * node, query, metric)
            right = _rdist_to_box(tree, 2 * node + 1, query, metric)
            node, rdist = 2 * node + int(right < left), min(left, right)
            scratch.stack_nodes[depth], scratch.stack_rdists[depth] = node ^ 1, max(left, right)
            depth += int(scratch.stack_rdists[depth] <= limit)
        leaf = node - first_leaf
        if rdist <= limit and leaf < len(tree.leaves) and _is_occupied(tree, node):
            _leaf_rdists(tree.leaves[leaf], query, metric, scratch.leaf_rdists)
            start, n_before = leaf * _LEAF_SIZE, n_found
            rdists = scratch.leaf_rdists[: len(tree.order) - start]
            for i in range(len(rdists) if len(tree.allowed) else 0):
                rdists[i] = rdists[i] if tree.allowed[start + i] else np.nan  # within no limit
            n_found = add_candidates(candidates, n_found, rdists, start, limit)
            limit = min(limit, kth_rdist_bound(candidates, n_before, n_found, k, p))
            n_leaves += 1
        # Once the stack is empty, climb to the next ancestor whose other side is within the limit.
        while not depth and ancestor > 1:
            if _rdist_to_plane(tree, ancestor >> 1, query, metric) <= limit:
                scratch.stack_nodes[0], depth = ancestor ^ 1, 1
                scratch.stack_rdists[0] = _rdist_to_box(tree, ancestor ^ 1, query, metric)
            ancestor >>= 1
        # Move the candidates to the heap at the end, or if another leaf's might not fit.
        if not depth or n_found + _LEAF_SIZE > len(candidates.positions):
            points = candidates.selected[: select_candidates(candidates, n_found, limit, is_short)]
            distances = candidates.rdists[: len(points)]
            for i in range(len(points)):
                points[i] = tree.order[np.uint64(points[i])]
                prefetch(tree.points, points[i] * len(query))
            for i in range(len(points)):
                distances[i] = exact_distance(tree.points[np.uint64(points[i])], query, metric)
            heap_push_all(lists, query_id, distances, points, scratch.spare)
            limit = min(limit, rdist_bound(heap_radius(lists, query_id), p))
            n_found = 0
    return n_leaves


@inline
def _is_occupied(tree: _KDArrays, node: int) -> bool:
    """Whether a node may hold a point that the filter allows."""
    return not len(tree.occupied) or tree.occupied[np.uint64(node)]


@helper
def _leaf_rdists(leaf: Points, query: Floats, metric: Metric, rdists: Floats) -> None:
    """The reduced distance to each point of a leaf, a column at a time so that it vectorises."""
    for i in range(_LEAF_SIZE):
        rdists[i] = 0.0
    for column in range(len(query)):
        values, value, factor = leaf[column], query[column], metric.factors[column]
        cap = np.inf if column < metric.n_numeric else 1.0  # unequal categories differ by 1
        if metric.dot:
            for i in range(_LEAF_SIZE):
                rdists[i] -= values[i] * value
        elif metric.p == 2:
            for i in range(_LEAF_SIZE):
                difference = min(abs(values[i] - value), cap) * factor
                rdists[i] += difference * difference
        else:
            for i in range(_LEAF_SIZE):
                difference = min(abs(values[i] - value), cap) * factor
                rdists[i] = add_term(rdists[i], difference, metric.p)


@inline
def _rdist_to_plane(tree: _KDArrays, node: int, query: Floats, metric: Metric) -> float:
    """The reduced distance to a node's splitting plane: a lower bound for the points beyond it."""
    column = tree.columns[np.uint64(node)]
    difference = abs(tree.thresholds[np.uint64(node)] - query[column])
    if column >= metric.n_numeric:
        difference = min(difference, 1.0)
    return add_term(0.0, difference * metric.factors[column], metric.p)


@helper
def _rdist_to_box(tree: _KDArrays, node: int, query: Floats, metric: Metric) -> float:
    """The reduced distance to a node's bounding box: a lower bound for the points inside it."""
    low = tree.lows[np.uint64(node)]
    high = tree.highs[np.uint64(node)]
    rdist = 0.0
    if metric.dot:
        for column in range(len(query)):
            if query[column]:  # an empty node's corners are infinite
                rdist -= (high[column] if query[column] > 0 else low[column]) * query[column]
        return rdist
    for column in range(len(query)):
        value = query[column]
        clipped = low[column] if value < low[column] else value
        difference = abs((high[column] if clipped > high[column] else clipped) - value)
        if column >= metric.n_numeric:
            difference = min(difference, 1.0)
        rdist = add_term(rdist, difference * metric.factors[column], metric.p)
    return rdist
