"""A kd-tree: the search for few columns, and for small jobs."""

from typing import NamedTuple

import numpy as np

from hedgerow._jit import Floats, Ints, inline, kernel, run
from hedgerow._threads import Team, slices
from hedgerow.neighbors.metric import (
    Metric,
    Points,
    add_term,
    distance_from,
    most_power,
    power_between,
)
from hedgerow.neighbors.nearest import Lists, begin, finish, offer, reach_of
from hedgerow.neighbors.partition import block_boxes, partition, visiting_order

_LEAF_SIZE = 24
_CELLS_PER_CALL = 30_000_000
"""The kernel returns after about this much work, so that Ctrl-C is heard."""


class _Boxes(NamedTuple):
    points: Points
    """In the tree's order."""
    numbers: Ints
    lows: Floats
    highs: Floats


class KDTree:
    def __init__(self, points: Points, metric: Metric, team: Team) -> None:
        self._metric = metric
        self._tree = partition(points, metric.factors, _LEAF_SIZE, team)
        ordered, first_leaf = points.take(self._tree.order, axis=0), 1 << self._tree.height
        shape = (2 * first_leaf, points.shape[1])
        lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
        leaves = slice(first_leaf, first_leaf + -(-len(points) // _LEAF_SIZE))
        lows[leaves], highs[leaves] = block_boxes(ordered, _LEAF_SIZE)
        for level in range(self._tree.height, 0, -1):
            start = 1 << level
            for bounds, outer in ((lows, np.minimum), (highs, np.maximum)):
                outer(
                    bounds[start : 2 * start : 2],
                    bounds[start + 1 : 2 * start : 2],
                    out=bounds[start // 2 : start],
                )
        self._boxes = _Boxes(ordered, self._tree.order, lows, highs)

    def search(self, queries: Floats, reaches: Floats, lists: Lists, team: Team) -> None:
        order, _ = visiting_order(self._tree, queries)  # neighbouring queries share the cache

        def search_part(part: slice) -> None:
            turns, stack = order[part], (np.empty(64, np.int64), np.empty(64))
            while len(turns):
                team.check()
                turns = turns[
                    run(
                        _search, self._boxes, self._metric, queries, reaches, turns, lists, *stack
                    ) :
                ]

        team.map(search_part, slices(len(order), 16 + len(order) // (8 * team.size)))


@kernel
def _search(
    boxes: _Boxes,
    metric: Metric,
    queries: Floats,
    reaches: Floats,
    turns: Ints,
    lists: Lists,
    nodes: Ints,
    powers: Floats,
) -> int:
    """Gives the number of ``turns`` done. ``nodes`` and ``powers`` stack the boxes to visit."""
    first_leaf, cells = len(boxes.lows) // 2, 0
    for turn in range(len(turns)):
        if cells > _CELLS_PER_CALL:
            return turn
        number, query = turns[turn], queries[turns[turn]]
        begin(lists, number, reaches[number])
        limit = most_power(reaches[number], metric.p)
        nodes[0], powers[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node, power = nodes[depth], powers[depth]
            while node < first_leaf and power <= limit:
                left = _power_to_box(boxes, 2 * node, query, metric)
                right = _power_to_box(boxes, 2 * node + 1, query, metric)
                node, power = 2 * node + int(right < left), min(left, right)
                nodes[depth], powers[depth] = node ^ 1, max(left, right)
                depth += int(powers[depth] <= limit)
            if power > limit:
                continue
            start = (node - first_leaf) * _LEAF_SIZE
            points = boxes.points[start : start + _LEAF_SIZE]
            cells += _LEAF_SIZE * (len(query) + 1)
            for place in range(len(points)):
                power = power_between(points[place], query, metric)
                if power <= limit:
                    distance = distance_from(power, points[place], query, metric)
                    offer(lists, number, distance, boxes.numbers[start + place])
                    limit = most_power(reach_of(lists, number), metric.p)
        finish(lists, number)
    return len(turns)


@inline
def _power_to_box(boxes: _Boxes, node: int, query: Floats, metric: Metric) -> float:
    low, high, power = boxes.lows[np.uint64(node)], boxes.highs[np.uint64(node)], 0.0
    if metric.p == 2 and metric.n_numbers == len(query):
        for column in range(len(query)):
            value = query[column]
            nearest = low[column] if value < low[column] else value
            step = ((high[column] if nearest > high[column] else nearest) - value) * metric.factors[
                column
            ]
            power += step * step
        return power
    for column in range(len(query)):
        outside = max(low[column] - query[column], query[column] - high[column], 0.0)
        if column >= metric.n_numbers:
            outside = min(outside, 1.0)  # codes are whole numbers
        power = add_term(power, outside * metric.factors[column], metric.p)
    return power
