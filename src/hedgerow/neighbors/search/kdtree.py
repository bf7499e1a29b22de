"""A kd-tree: the search for few columns, and for small jobs."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline, kernel, run
from hedgerow._runtime.prefetch import prefetch
from hedgerow._runtime.progress import Advance
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search import shortlist
from hedgerow.neighbors.search.metric import (
    Metric,
    Points,
    add_term,
    distance_from,
    most_power,
    power_between,
)
from hedgerow.neighbors.search.nearest import Lists, begin, finish, offer, reach_of
from hedgerow.neighbors.search.partition import block_boxes, partition, visiting_order
from hedgerow.neighbors.search.shortlist import Shortlist, add_within, crowded, in_order, tightened

_LEAF_SIZE = 32
_CELLS_PER_CALL = 30_000_000
"""The kernel returns after about this much work, so that Ctrl-C is heard."""


class _Boxes(NamedTuple):
    points: Points
    numbers: Ints
    """The points in the tree's order."""
    leaves: Points
    """For each leaf and column, a line of its points' values."""
    lows: Floats
    highs: Floats
    columns: Ints
    thresholds: Floats


class _Turns(NamedTuple):
    numbers: Ints
    homes: Ints
    """The leaf that each query falls in."""


class _Scratch(NamedTuple):
    nodes: Ints
    powers: Floats
    """A stack of the boxes to visit, and how far each is."""
    leaf_powers: Floats
    found: Shortlist


class KDTree:
    def __init__(self, points: Points, metric: Metric, pool: ThreadPool) -> None:
        self._metric = metric
        self._tree = tree = partition(points, metric.factors, _LEAF_SIZE, pool)
        n_leaves, first_leaf = -(-len(points) // _LEAF_SIZE), 1 << tree.height
        padded = np.pad(tree.order, (0, n_leaves * _LEAF_SIZE - len(points)), "edge")
        ordered = points.take(padded, axis=0)
        shape = (2 * first_leaf, points.shape[1])
        lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
        filled = slice(first_leaf, first_leaf + n_leaves)
        lows[filled], highs[filled] = block_boxes(ordered, _LEAF_SIZE)
        for level in range(tree.height, 0, -1):
            start = 1 << level
            for bounds, outer in ((lows, np.minimum), (highs, np.maximum)):
                left, right = bounds[start : 2 * start : 2], bounds[start + 1 : 2 * start : 2]
                outer(left, right, out=bounds[start // 2 : start])
        leaves = ordered.reshape(n_leaves, _LEAF_SIZE, points.shape[1]).transpose(0, 2, 1).copy()
        self._boxes = _Boxes(points, tree.order, leaves, lows, highs, tree.columns, tree.thresholds)

    def search(
        self, queries: Floats, reaches: Floats, lists: Lists, pool: ThreadPool, advance: Advance
    ) -> None:
        order, homes = visiting_order(self._tree, queries)  # neighbouring queries share the cache

        def search_part(part: slice) -> None:
            stack = np.empty(64, np.int64), np.empty(64)
            scratch, start = _Scratch(*stack, np.empty(_LEAF_SIZE), shortlist.empty()), part.start
            while start < part.stop:
                pool.check()
                turns = _Turns(order[start : part.stop], homes[start : part.stop])
                done = run(
                    _search, self._boxes, self._metric, queries, reaches, turns, lists, scratch
                )
                start += done
                advance(done)

        pool.map(search_part, slices(len(order), 16 + len(order) // (16 * pool.size)))


@kernel
def _search(
    boxes: _Boxes,
    metric: Metric,
    queries: Floats,
    reaches: Floats,
    turns: _Turns,
    lists: Lists,
    scratch: _Scratch,
) -> int:
    """Gives the number of turns done."""
    cells = 0
    for turn in range(len(turns.numbers)):
        if cells > _CELLS_PER_CALL:
            return turn
        _fetch_ahead(queries, reaches, turns.numbers, turn, lists)
        number = turns.numbers[turn]
        begin(lists, number, reaches[number])
        n_leaves = _climb(boxes, metric, queries[number], number, turns.homes[turn], lists, scratch)
        finish(lists, number)
        cells += n_leaves * _LEAF_SIZE * (queries.shape[1] + 1)
    return len(turns.numbers)


@inline
def _fetch_ahead(queries: Floats, reaches: Floats, numbers: Ints, turn: int, lists: Lists) -> None:
    """Queries are taken out of order, so what belongs to each lies all over memory."""
    prefetch(lists.starts, numbers[min(turn + 4, len(numbers) - 1)])
    number = numbers[min(turn + 2, len(numbers) - 1)]
    prefetch(queries, number * queries.shape[1])
    prefetch(reaches, number)
    prefetch(lists.ties, number)
    first, last = lists.starts[number], lists.starts[number + 1] - 1
    for place in (first, (first + last) // 2, last):
        prefetch(lists.distances, place)
        prefetch(lists.points, place)


@inline
def _climb(
    boxes: _Boxes,
    metric: Metric,
    query: Floats,
    number: int,
    home: int,
    lists: Lists,
    scratch: _Scratch,
) -> int:
    """Search a query's own leaf, then the sibling of each node above. Counts the leaves seen."""
    first_leaf, found = len(boxes.lows) // 2, scratch.found
    k = lists.starts[number + 1] - lists.starts[number]
    limit, top = most_power(reach_of(lists, number), metric.p), first_leaf + home
    scratch.nodes[0], scratch.powers[0], depth = top, 0.0, 1
    n_leaves = n_found = 0
    for place in range(min(k, len(found.least))):
        found.least[place] = np.inf
    while depth:
        depth -= 1
        node, power = scratch.nodes[depth], scratch.powers[depth]
        while node < first_leaf and power <= limit:
            left = _power_to_box(boxes, 2 * node, query, metric)
            right = _power_to_box(boxes, 2 * node + 1, query, metric)
            node, power = 2 * node + int(right < left), min(left, right)
            scratch.nodes[depth], scratch.powers[depth] = node ^ 1, max(left, right)
            depth += int(scratch.powers[depth] <= limit)
        leaf = node - first_leaf
        if power <= limit and leaf < len(boxes.leaves):
            _fill_powers(boxes.leaves[leaf], query, metric, scratch.leaf_powers)
            start, n_before = leaf * _LEAF_SIZE, n_found
            powers = scratch.leaf_powers[: len(boxes.numbers) - start]
            n_found = add_within(found, n_found, powers, start, limit)
            limit = min(limit, tightened(found, n_before, n_found, k, metric.p))
            n_leaves += 1
        while not depth and top > 1:
            if _power_to_plane(boxes, top >> 1, query, metric) <= limit:
                scratch.nodes[0], depth = top ^ 1, 1
                scratch.powers[0] = _power_to_box(boxes, top ^ 1, query, metric)
            top >>= 1
        if not depth or crowded(found, n_found + _LEAF_SIZE):
            for place in found.ordered[: in_order(found, n_found, limit)]:
                point = boxes.points[boxes.numbers[place]]
                distance = distance_from(power_between(point, query, metric), point, query, metric)
                offer(lists, number, distance, boxes.numbers[place])
            limit, n_found = min(limit, most_power(reach_of(lists, number), metric.p)), 0
    return n_leaves


@helper
def _fill_powers(leaf: Points, query: Floats, metric: Metric, powers: Floats) -> None:
    """A column at a time, so that vector instructions take many points at once."""
    for place in range(_LEAF_SIZE):
        powers[place] = 0.0
    for column in range(len(query)):
        values, value, factor = leaf[column], query[column], metric.factors[column]
        most = np.inf if column < metric.n_numbers else 1.0  # codes are whole numbers
        if metric.p == 2:
            for place in range(_LEAF_SIZE):
                step = min(abs(values[place] - value), most) * factor
                powers[place] += step * step
        else:
            for place in range(_LEAF_SIZE):
                step = min(abs(values[place] - value), most) * factor
                powers[place] = add_term(powers[place], step, metric.p)


@inline
def _power_to_plane(boxes: _Boxes, node: int, query: Floats, metric: Metric) -> float:
    """No point beyond a node's split, on the side away from the query, is nearer than this."""
    column = boxes.columns[np.uint64(node)]
    outside = abs(boxes.thresholds[np.uint64(node)] - query[column])
    if column >= metric.n_numbers:
        outside = min(outside, 1.0)
    return add_term(0.0, outside * metric.factors[column], metric.p)


@helper
def _power_to_box(boxes: _Boxes, node: int, query: Floats, metric: Metric) -> float:
    low, high, power = boxes.lows[np.uint64(node)], boxes.highs[np.uint64(node)], 0.0
    for column in range(len(query)):
        value = query[column]
        nearest = low[column] if value < low[column] else value
        outside = abs((high[column] if nearest > high[column] else nearest) - value)
        if column >= metric.n_numbers:
            outside = min(outside, 1.0)
        power = add_term(power, outside * metric.factors[column], metric.p)
    return power
