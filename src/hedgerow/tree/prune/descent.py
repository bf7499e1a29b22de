"""Sending training rows down an existing tree, in place and without recursion.

Opening a node sorts its rows into gaps, then each branch in turn. A child needs the gaps too, so
on entering it they are written, scaled by its share, over the rows just before its own. Those
rows wait on a side stack, and leaving the child puts them back.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import (
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    enlarged,
    helper,
    inline,
    record,
)
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import Nodes, total

NEW_BRANCH = -1
"""The node of a visit whose rows have a category that the test has no branch for."""

VISIT = record(
    node=np.int64,
    start=np.int64,  # the parent's gaps take the first n_gaps places
    stop=np.int64,
    n_gaps=np.int64,
    share=np.float64,
    column=np.int64,  # that of the parent's test
    side=np.int64,  # the side stack is free from here, with 2 * n_gaps places just below
    stage=np.int64,
)


class Descent(NamedTuple):
    rows: Indices
    weights: Floats
    visits: Records
    side_rows: Indices
    side_weights: Floats


class Binned(NamedTuple):
    """The categories as the grower packed them. A row's lie together, and so are quick to read."""

    bins: NDArray[np.unsignedinteger]
    line_of: Ints
    first_bin: Ints


class Sorter(NamedTuple):
    """Room to sort one node's rows in. Slot 0 is for gaps, and slot ``branch + 1`` for a branch."""

    binned: Binned
    rows: Indices
    weights: Floats
    slots: Indices
    slot_of: Indices
    """For each category: 0, or while a node is being sorted its slot."""
    categories: Ints
    """The categories that the node has not met, from place 1. Place 0 holds their number."""
    sizes: Ints
    totals: Floats
    cursors: Ints
    grouped: bool
    """Whether a category that a node has not met joins its heavier branch, or gets its own."""


def descent_for(rows: Indices, weights: Floats) -> Descent:
    side = 64 + len(rows) // 2
    return Descent(rows, weights, np.zeros(256, VISIT), np.empty(side, np.uint32), np.empty(side))


def with_taller_stacks(descent: Descent) -> Descent:
    return Descent(descent.rows, descent.weights, *(enlarged(a, 2 * len(a)) for a in descent[2:]))


def sorter_for(n_rows: int, n_categories: Ints, binned: Binned, grouped: bool) -> Sorter:
    n_slots = 1 + int(n_categories.max(initial=2))
    return Sorter(
        binned,
        np.empty(n_rows, np.uint32),
        np.empty(n_rows),
        np.empty(n_rows, np.uint32),
        np.zeros(n_slots, np.uint32),
        np.empty(n_slots, np.int64),
        np.empty(n_slots, np.int64),
        np.empty(n_slots),
        np.empty(n_slots, np.int64),
        grouped,
    )


@inline
def enter(descent: Descent, visit: Record) -> None:
    for gap in range(visit.n_gaps):
        place, saved = visit.start + gap, visit.side - visit.n_gaps + gap
        descent.side_rows[saved] = descent.rows[place]
        descent.side_weights[saved] = descent.weights[place]
        descent.rows[place] = descent.side_rows[saved - visit.n_gaps]
        descent.weights[place] = descent.side_weights[saved - visit.n_gaps] * visit.share


@helper
def leave(descent: Descent, visit: Record, values: Floats) -> None:
    if visit.n_gaps == 0:
        return
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    column, to = values[visit.column], len(rows) - 1
    for place in range(len(rows) - 1, -1, -1):
        row = rows[place]
        rows[to], weights[to] = row, weights[place]
        to -= int(column[row] == column[row])
    for gap in range(visit.n_gaps):
        saved = visit.side - visit.n_gaps + gap
        rows[gap], weights[gap] = descent.side_rows[saved], descent.side_weights[saved]


@helper
def fill_slots(tree: Nodes, values: Floats, descent: Descent, visit: Record, sorter: Sorter) -> int:
    """Find each row's slot, and each slot's size and weight. Gives the number of slots."""
    node = tree.nodes[visit.node]
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    n_slots: Any = 1 + np.int64(node.n_children)
    sorter.categories[0] = 0
    if node.n_members:
        n_slots = _fill_by_category(tree, node, rows, sorter)
    else:
        _fill_sides(values[node.column], node.threshold, rows, sorter)
    for slot in range(n_slots):
        sorter.totals[slot] = 0.0
    if sorter.sizes[0] or sorter.categories[0]:  # only gaps and new categories need the weights
        for place in range(len(rows)):
            sorter.totals[sorter.slots[place]] += weights[place]
    return n_slots


@inline
def _fill_by_category(tree: Nodes, node: Record, rows: Indices, sorter: Sorter) -> int:
    members = tree.members[node.first_member : node.first_member + node.n_members]
    n_slots: Any = 1 + np.int64(node.n_children)
    n_new = 0
    slot: Any
    for slot in range(n_slots):
        sorter.sizes[slot] = 0
    for member in range(len(members)):
        sorter.slot_of[members[member].category] = members[member].branch + 1
    line = np.uint64(sorter.binned.line_of[node.column])
    bins, gap = sorter.binned.bins, sorter.binned.first_bin[line]
    for place in range(len(rows)):  # a loop of its own, so that many reads are under way at once
        sorter.slots[place] = bins[rows[place], line] - gap
    for place in range(len(rows)):
        code, slot = np.int64(sorter.slots[place]) - 1, np.uint32(0)
        if code >= 0:
            slot = sorter.slot_of[code]
            if slot == 0:
                slot = np.uint32(1 + heavier_branch(tree, node) if sorter.grouped else n_slots)
                n_new += 1
                sorter.slot_of[code], sorter.categories[n_new] = slot, code
                if not sorter.grouped:
                    sorter.sizes[slot], n_slots = 0, n_slots + 1
        sorter.slots[place] = slot
        sorter.sizes[slot] += 1
    for member in range(len(members)):
        sorter.slot_of[members[member].category] = 0
    for new in range(1, n_new + 1):
        sorter.slot_of[sorter.categories[new]] = 0
    sorter.categories[0] = n_new
    return n_slots


@inline
def heavier_branch(tree: Nodes, node: Record) -> int:
    return int(total(tree.counts[node.first_child + 1]) > total(tree.counts[node.first_child]))


@inline
def _fill_sides(column: Floats, threshold: float, rows: Indices, sorter: Sorter) -> None:
    n_left = n_right = 0
    for place in range(len(rows)):
        value = column[rows[place]]
        is_left, is_right = int(value <= threshold), int(value > threshold)
        sorter.slots[place] = is_left + 2 * is_right
        n_left, n_right = n_left + is_left, n_right + is_right
    sorter.sizes[0] = len(rows) - n_left - n_right
    sorter.sizes[1], sorter.sizes[2] = n_left, n_right


@inline
def has_room(descent: Descent, n_visits: int, visit: Record, sorter: Sorter, n_slots: int) -> bool:
    side_needed = visit.side + 2 * sorter.sizes[0]
    return n_visits + n_slots <= len(descent.visits) and side_needed <= len(descent.side_rows)


@helper
def open_node(
    tree: Nodes, descent: Descent, n_visits: int, visit: Record, sorter: Sorter, n_slots: int
) -> int:
    """Sort rows by their slots, and push a visit for each branch, the first on top.

    ``visit`` may be the top one or lie in the place above it. Gives the new number of visits.
    """
    node, start, side, n_gaps = tree.nodes[visit.node], visit.start, visit.side, sorter.sizes[0]
    rows, weights = descent.rows[start : visit.stop], descent.weights[start : visit.stop]
    known, size = 0.0, n_gaps
    sorter.cursors[0] = 0
    for slot in range(1, n_slots):
        sorter.cursors[slot] = size
        known, size = known + sorter.totals[slot], size + sorter.sizes[slot]
    for place in range(len(rows)):
        to = np.uint64(sorter.cursors[sorter.slots[place]])
        sorter.cursors[sorter.slots[place]] += 1
        sorter.rows[to], sorter.weights[to] = rows[place], weights[place]
    for place in range(len(rows)):
        rows[place], weights[place] = sorter.rows[place], sorter.weights[place]
    for gap in range(n_gaps):
        descent.side_rows[side + gap], descent.side_weights[side + gap] = rows[gap], weights[gap]

    for slot in range(n_slots - 1, 0, -1):
        child = descent.visits[n_visits + n_slots - 1 - slot]
        child.node = node.first_child + slot - 1 if slot <= node.n_children else NEW_BRANCH
        child.stop = start + sorter.cursors[slot]
        child.start = child.stop - sorter.sizes[slot] - n_gaps
        child.n_gaps = n_gaps
        child.column = node.column
        child.side = side + 2 * n_gaps
        child.stage = 0
        share = sorter.totals[slot] / known if known > 0 else 1 / (n_slots - 1)
        child.share = share if share > EPSILON else 0.0
    return n_visits + n_slots - 1


@inline
def add_counts(descent: Descent, visit: Record, labels: Indices, counts: Floats) -> None:
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    for place in range(len(rows)):
        counts[labels[rows[place]]] += weights[place]
