"""The best two-way split of a column's categories at one node, from its class counts.

Categories are ordered along the main direction in which their class proportions differ, and the
order is cut in two. With two classes that finds the best split. With more, single categories then
change sides while that helps.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._jit import Flags, Floats, Indices, Ints, Record, helper, inline
from hedgerow.decide import EPSILON
from hedgerow.tree.choose import offer
from hedgerow.tree.entropy import information, log2, xlogx
from hedgerow.tree.nodes import clear, total
from hedgerow.tree.settings import Settings

_MANY, _RARE = 16, 3.0
"""Among more than 16 categories, those with a weight under 3 move as one."""
_POWER_STEPS = 6
_PASSES = 3


class Items(NamedTuple):
    """Room to work in. An item is a category, or all the rare ones."""

    counts: Floats
    weights: Floats
    keys: Floats
    order: Ints
    right: Flags
    item_of: Ints
    known: Floats
    left: Floats
    direction: Floats
    turned: Floats


def items_for(n_categories: int, n_classes: int) -> Items:
    return Items(
        np.empty((n_categories, n_classes)),
        np.empty(n_categories),
        np.empty(n_categories),
        np.empty(n_categories, np.int64),
        np.empty(n_categories, np.bool_),
        np.empty(n_categories, np.int64),
        *np.empty((4, n_classes)),
    )


@helper
def score_groups(
    bins: Floats,
    filled: Indices,
    counts: Floats,
    table: Floats,
    settings: Settings,
    items: Items,
    sides: Flags,
    candidate: Record,
) -> None:
    """``bins`` and ``filled`` are as for ``score_branches``.

    ``sides[bin]`` says if it goes right.
    """
    candidate.offered = False
    known, left = items.known[: len(counts)], items.left[: len(counts)]
    n_items = _gather(bins, filled, known, items)
    if n_items < 2:
        return
    # The price is the bits that it takes to say which of all the splits was chosen.
    price = log2(2.0 ** (n_items - 1) - 1) if n_items < 50 else n_items - 1.0
    before, weight = information(known, table), total(counts)
    finest = 0.0  # no two sets can leave less information than a branch for each item
    for item in range(n_items):
        finest += information(items.counts[item][: len(known)], table)
    if before - finest <= price:
        return
    _order_items(items, n_items, known)
    cost = _cut_order(items, n_items, known, left, table, settings.min_cases)
    if len(counts) > 2 and cost < math.inf:
        cost = _move_items(items, n_items, known, left, table, settings.min_cases, cost)
    if before - cost - price > EPSILON * weight:
        known_weight, left_weight = total(known), total(left)
        branches = xlogx(left_weight, table) + xlogx(known_weight - left_weight, table)
        split = xlogx(weight, table) - branches - xlogx(weight - known_weight, table)
        offer(candidate, before - cost - price, split, weight)
        first = 0  # the first category always goes left, so that the tree reads in order
        for place in range(len(filled)):
            first = place if filled[place] < filled[first] else first
        for place in range(len(filled)):
            sides[filled[place]] = (
                items.right[items.item_of[place]] != items.right[items.item_of[first]]
            )


@inline
def _gather(bins: Floats, filled: Indices, known: Floats, items: Items) -> int:
    clear(known)
    n_items, rare = 0, -1
    for place in range(len(filled)):
        counts = bins[filled[place]][: len(known)]
        weight = total(counts)
        is_rare = len(filled) > _MANY and _RARE - weight > EPSILON
        item = rare if is_rare and rare >= 0 else n_items
        if item == n_items:
            clear(items.counts[item][: len(known)])
            items.weights[item], n_items, rare = 0.0, n_items + 1, item if is_rare else rare
        items.item_of[place] = item
        items.weights[item] += weight
        for label in range(len(known)):
            items.counts[item, label] += counts[label]
            known[label] += counts[label]
    return n_items


@helper
def _order_items(items: Items, n_items: int, known: Floats) -> None:
    direction = items.direction[: len(known)]
    turned = items.turned[: len(known)]
    whole = total(known)
    for label in range(len(known)):
        direction[label] = 1 / (1.0 + label)
    for _ in range(_POWER_STEPS if len(known) > 2 and n_items > 2 else 1):
        clear(turned)
        for item in range(n_items):
            key = 0.0
            for label in range(len(known)):
                key += direction[label] * (
                    items.counts[item, label] / items.weights[item] - known[label] / whole
                )
            items.keys[item] = key
            for label in range(len(known)):
                turned[label] += key * (
                    items.counts[item, label] - items.weights[item] * known[label] / whole
                )
        size = 1e-300
        for label in range(len(known)):
            size += abs(turned[label])
        for label in range(len(known)):
            direction[label] = turned[label] / size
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
