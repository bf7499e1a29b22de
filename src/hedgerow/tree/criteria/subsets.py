"""The best two-way split of a column's categories at one node, from its class counts.

Categories are ordered along the main direction in which their class proportions differ, and the
order is cut in two. With two classes that finds the best split. With more, single categories then
change sides while that helps.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Record, helper, inline
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import clear, total
from hedgerow.tree.criteria.entropy import information, xlogx
from hedgerow.tree.criteria.histogram import Histogram
from hedgerow.tree.grow.candidates import offer
from hedgerow.tree.grow.settings import GrowSettings

_MANY, _RARE = 16, 3.0
"""Among more than 16 categories, those with a weight under 3 move as one."""
_POWER_STEPS = 6
_PASSES = 3
_PRICES = np.log2(np.maximum(2.0 ** np.arange(-1, 49) - 1, 1))
"""For a number of items, the bits that it takes to say which of all their splits was chosen."""
_EMPTY = -1


class Items(NamedTuple):
    """Room to work in. An item is a category, or all the rare ones."""

    counts: Floats
    weights: Floats
    keys: Floats
    order: Ints
    right: Flags
    item_of: Ints
    deviations: Floats
    """For each class, its share of each item less its share of all."""
    left: Floats
    direction: Floats


def items_for(n_categories: int, n_classes: int) -> Items:
    return Items(
        np.empty((n_categories, n_classes)),
        np.empty(n_categories),
        np.empty(n_categories),
        np.empty(n_categories, np.int64),
        np.empty(n_categories, np.bool_),
        np.empty(n_categories, np.int64),
        np.empty((n_classes, n_categories)),
        *np.empty((2, n_classes)),
    )


@inline
def score_groups(
    tally: Histogram,
    line: int,
    known: Floats,
    weight: float,
    table: Floats,
    settings: GrowSettings,
    items: Items,
    sides: Flags,
    candidate: Record,
) -> None:
    """As ``score_branches``. ``sides[bin]`` says if it goes right."""
    candidate.offered = False
    start, stop = tally.starts[line] + 1, tally.starts[line + 1]
    finest, n_filled, n_common = 0.0, 0, 0
    for place in range(start, stop):
        finest += tally.information[place]
        n_filled += int(tally.weights[place] > 0)
        n_common += int(tally.weights[place] >= _RARE - EPSILON)
    n_items = min(n_filled, n_common + 1) if n_filled > _MANY else n_filled
    if n_items < 2:
        return
    price = _PRICES[n_items] if n_items < len(_PRICES) else n_items - 1.0
    before = information(known, table)
    if before - finest <= price:  # no two sets leave less information than a branch for each
        return
    _gather(tally, start, stop, n_filled > _MANY, len(known), items)
    left = items.left[: len(known)]
    cost = _divide(items, n_items, known, left, table, settings.min_cases)
    if before - cost - price > EPSILON * weight:
        gaps, left_weight = tally.weights[start - 1], total(left)
        branches = xlogx(left_weight, table) + xlogx(weight - gaps - left_weight, table)
        split = xlogx(weight, table) - branches - xlogx(gaps, table)
        offer(candidate, before - cost - price, split, weight)
        _record_sides(tally.bins[start:stop], items, sides)


@helper
def _gather(
    tally: Histogram, start: int, stop: int, merge: bool, n_classes: int, items: Items
) -> None:
    n_items, rare = 0, _EMPTY
    for place in range(start, stop):
        item, weight = _EMPTY, tally.weights[place]
        if weight > 0:
            is_rare = merge and weight < _RARE - EPSILON
            item = rare if is_rare and rare != _EMPTY else n_items
            counts, is_new = items.counts[item], item == n_items
            for label in range(n_classes):
                counts[label] = tally.counts[label, place] + (0.0 if is_new else counts[label])
            items.weights[item] = weight + (0.0 if is_new else items.weights[item])
            n_items, rare = n_items + int(is_new), item if is_rare else rare
        items.item_of[place - start] = item


@helper
def _divide(
    items: Items, n_items: int, known: Floats, left: Floats, table: Floats, least: float
) -> float:
    """Put each item on a side. Gives the information that remains."""
    _order_items(items, n_items, known)
    cost = _cut_order(items, n_items, known, left, table, least)
    if len(known) > 2 and cost < math.inf:
        cost = _move_items(items, n_items, known, left, table, least, cost)
    return cost


@inline
def _record_sides(bins: Indices, items: Items, sides: Flags) -> None:
    """The first category always goes left, so that the tree reads in order."""
    first = -1
    for place in range(len(bins)):
        if items.item_of[place] != _EMPTY and (first < 0 or bins[place] < bins[first]):
            first = place
    for place in range(len(bins)):
        item = items.item_of[place]
        sides[bins[place]] = (
            item != _EMPTY and items.right[item] != items.right[items.item_of[first]]
        )


@inline
def _order_items(items: Items, n_items: int, known: Floats) -> None:
    whole, keys, weights = total(known), items.keys[:n_items], items.weights
    for label in range(len(known)):
        items.direction[label], share = 1 / (1.0 + label), known[label] / whole
        for item in range(n_items):
            items.deviations[label, item] = items.counts[item, label] / weights[item] - share
    for steps_left in range(_POWER_STEPS if len(known) > 2 and n_items > 2 else 1, 0, -1):
        clear(keys)
        for label in range(len(known)):
            for item in range(n_items):
                keys[item] += items.direction[label] * items.deviations[label, item]
        size = 1e-300
        for label in range(len(known) if steps_left > 1 else 0):
            turned = 0.0
            for item in range(n_items):
                turned += keys[item] * weights[item] * items.deviations[label, item]
            items.direction[label], size = turned, size + abs(turned)
        for label in range(len(known)):
            items.direction[label] /= size
    order, gap = items.order, n_items
    for item in range(n_items):
        order[item] = item
    while gap > 1:  # Shell's sort
        gap = max(1, gap * 3 // 7)
        for place in range(gap, n_items):
            item, hole = order[place], place
            while hole >= gap and items.keys[order[hole - gap]] > items.keys[item]:
                order[hole], hole = order[hole - gap], hole - gap
            order[hole] = item


@helper
def _cost(left: Floats, known: Floats, table: Floats, least: float) -> float:
    """The information that remains after a split, or infinity if a side is too light."""
    weight, whole, terms = total(left), total(known), 0.0
    if least - min(weight, whole - weight) >= EPSILON:
        return math.inf
    for label in range(len(known)):
        terms += xlogx(left[label], table) + xlogx(known[label] - left[label], table)
    return xlogx(weight, table) + xlogx(whole - weight, table) - terms


@inline
def _change_side(items: Items, item: int, left: Floats) -> None:
    sign = 1.0 if items.right[item] else -1.0
    items.right[item] = not items.right[item]
    for label in range(len(left)):
        left[label] += sign * items.counts[item, label]


@inline
def _cut_order(
    items: Items, n_items: int, known: Floats, left: Floats, table: Floats, least: float
) -> float:
    clear(left)
    best, n_left = math.inf, 0
    for item in range(n_items):
        items.right[item] = True
    for place in range(n_items - 1):
        _change_side(items, items.order[place], left)
        cost = _cost(left, known, table, least)
        if cost < best - EPSILON:
            best, n_left = cost, place + 1
    for place in range(n_left, n_items - 1):
        _change_side(items, items.order[place], left)
    return best


@inline
def _move_items(
    items: Items,
    n_items: int,
    known: Floats,
    left: Floats,
    table: Floats,
    least: float,
    best: float,
) -> float:
    for _ in range(_PASSES if n_items > 2 else 0):
        before = best
        for item in range(n_items):
            _change_side(items, item, left)
            cost = _cost(left, known, table, least)
            if cost < best - EPSILON:
                best = cost
            else:
                _change_side(items, item, left)
        if best == before:
            break
    return best
