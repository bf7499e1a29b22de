"""Sending training rows down an existing tree, in place and without recursion.

A *visit* is a node and the range of positions that its rows occupy. Visits wait on a stack.
Opening a node sorts its rows into *buckets*: first those whose split feature is missing, then
those of each branch in turn. Every child also needs the missing rows, with its share of their
weight. So they are written over the rows just before its own, which are saved meanwhile::

    open_node      | missing | branch 0           | branch 1 |     saved: missing
    enter_child 1  | missing | branch 0 | missing | branch 1 |     saved: missing, end of branch 0
    leave_child 1  | missing | branch 0           | branch 1 |     saved: missing

A categorical split is stored as *members*: pairs of a category and the branch that it takes.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Indices, Ints, Record, Records, enlarged, helper, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.grow.workspace import Binned

NEW_BRANCH = -1
"""The stand-in for the node of a visit whose rows have a category with no branch yet."""

VISIT = jit.record(
    node=np.int64,
    start=np.int64,  # the first n_missing positions are for the parent's missing rows
    stop=np.int64,
    n_missing=np.int64,
    share=np.float64,  # the factor on the weights of those rows
    feature=np.int64,  # that of the parent's split
    n_saved=np.int64,  # the height of the saved stack, whose top 2 * n_missing are this visit's
    stage=np.int64,  # for the caller's use
)


class Descent(NamedTuple):
    """Rows on their way down a tree, the stack of visits, and the stack of saved rows."""

    rows: Indices
    weights: Floats
    visits: Records
    saved_rows: Indices
    saved_weights: Floats


class RowSorter(NamedTuple):
    """Working arrays for sorting one node's rows by bucket."""

    binned: Binned
    rows: Indices
    weights: Floats
    buckets: Indices
    """Each row's bucket."""
    bucket_of: Indices
    """Each category's bucket while a node is being sorted, and otherwise 0."""
    unseen: Ints
    """The categories that the split has no branch for, from index 1. Index 0 holds their number."""
    sizes: Ints
    """The number of rows in each bucket."""
    totals: Floats
    """The weight of each bucket."""
    cursors: Ints


def new_descent(rows: Indices, weights: Floats) -> Descent:
    size = 64 + len(rows) // 2
    return Descent(rows, weights, np.zeros(256, VISIT), np.empty(size, np.uint32), np.empty(size))


def with_larger_stacks(descent: Descent) -> Descent:
    return Descent(descent.rows, descent.weights, *(enlarged(a, 2 * len(a)) for a in descent[2:]))


def new_sorter(n_rows: int, n_categories: Ints, binned: Binned) -> RowSorter:
    n_buckets = 1 + int(n_categories.max(initial=2))
    return RowSorter(
        binned,
        np.empty(n_rows, np.uint32),
        np.empty(n_rows),
        np.empty(n_rows, np.uint32),
        np.zeros(n_buckets, np.uint32),
        np.empty(n_buckets, np.int64),
        np.empty(n_buckets, np.int64),
        np.empty(n_buckets),
        np.empty(n_buckets, np.int64),
    )


@inline
def enter_child(descent: Descent, visit: Record) -> None:
    """Save the rows just before a child's own, and write the parent's missing rows over them."""
    for i in range(visit.n_missing):
        position, saved = visit.start + i, visit.n_saved - visit.n_missing + i
        descent.saved_rows[saved] = descent.rows[position]
        descent.saved_weights[saved] = descent.weights[position]
        descent.rows[position] = descent.saved_rows[saved - visit.n_missing]
        descent.weights[position] = descent.saved_weights[saved - visit.n_missing] * visit.share


@helper
def leave_child(descent: Descent, visit: Record, values: Floats) -> None:
    """Undo ``enter_child``: drop the missing rows, wherever they now lie, and restore the saved."""
    if visit.n_missing == 0:
        return
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    column, to = values[visit.feature], len(rows) - 1
    for i in range(len(rows) - 1, -1, -1):
        row = rows[i]
        rows[to], weights[to] = row, weights[i]
        to -= int(column[row] == column[row])
    for i in range(visit.n_missing):
        saved = visit.n_saved - visit.n_missing + i
        rows[i], weights[i] = descent.saved_rows[saved], descent.saved_weights[saved]


@helper
def fill_buckets(
    tree: Nodes, values: Floats, descent: Descent, visit: Record, sorter: RowSorter
) -> int:
    """Find each row's bucket, and each bucket's size and weight. Returns the number of buckets."""
    node = tree.nodes[visit.node]
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    n_buckets: Any = 1 + np.int64(node.n_children)
    sorter.unseen[0] = 0
    if node.n_members:
        n_buckets = _fill_by_category(tree, node, rows, sorter)
    else:
        _fill_by_threshold(values[node.column], node.threshold, rows, sorter)
    for bucket in range(n_buckets):
        sorter.totals[bucket] = 0.0
    if sorter.sizes[0] or sorter.unseen[0]:  # only missing and unseen values need the weights
        for i in range(len(rows)):
            sorter.totals[sorter.buckets[i]] += weights[i]
    return n_buckets


@inline
def _fill_by_category(tree: Nodes, node: Record, rows: Indices, sorter: RowSorter) -> int:
    """Assign each row to a bucket by its category's branch, and count the buckets."""
    members = tree.members[node.first_member : node.first_member + node.n_members]
    n_buckets: Any = 1 + np.int64(node.n_children)
    n_new = 0
    bucket: Any
    for bucket in range(n_buckets):
        sorter.sizes[bucket] = 0
    for member in range(len(members)):
        sorter.bucket_of[members[member].category] = members[member].branch + 1
    in_kind = np.uint64(sorter.binned.index_in_kind[node.column])
    bins, first_bin = sorter.binned.bins, sorter.binned.first_bin[in_kind]
    for i in range(len(rows)):  # a loop of its own, so that many reads are under way at once
        sorter.buckets[i] = bins[rows[i], in_kind] - first_bin
    for i in range(len(rows)):
        code, bucket = np.int64(sorter.buckets[i]) - 1, np.uint32(0)
        if code >= 0:
            bucket = sorter.bucket_of[code]
            if bucket == 0:
                bucket, n_new = np.uint32(n_buckets), n_new + 1
                sorter.bucket_of[code], sorter.unseen[n_new] = bucket, code
                sorter.sizes[bucket], n_buckets = 0, n_buckets + 1
        sorter.buckets[i] = bucket
        sorter.sizes[bucket] += 1
    for member in range(len(members)):
        sorter.bucket_of[members[member].category] = 0
    for new in range(1, n_new + 1):
        sorter.bucket_of[sorter.unseen[new]] = 0
    sorter.unseen[0] = n_new
    return n_buckets


@inline
def _fill_by_threshold(column: Floats, threshold: float, rows: Indices, sorter: RowSorter) -> None:
    """Fill the three buckets of a numeric split: missing, left and right."""
    n_left = n_right = 0
    for i in range(len(rows)):
        value = column[rows[i]]
        is_left, is_right = int(value <= threshold), int(value > threshold)
        sorter.buckets[i] = is_left + 2 * is_right
        n_left, n_right = n_left + is_left, n_right + is_right
    sorter.sizes[0] = len(rows) - n_left - n_right
    sorter.sizes[1], sorter.sizes[2] = n_left, n_right


@inline
def has_room(
    descent: Descent, n_visits: int, visit: Record, sorter: RowSorter, n_buckets: int
) -> bool:
    """Whether both stacks can hold what ``open_node`` would push."""
    n_saved = visit.n_saved + 2 * sorter.sizes[0]
    return n_visits + n_buckets <= len(descent.visits) and n_saved <= len(descent.saved_rows)


@helper
def open_node(
    tree: Nodes, descent: Descent, n_visits: int, visit: Record, sorter: RowSorter, n_buckets: int
) -> int:
    """Sort the rows by bucket, and push a visit for each branch, the first on top.

    ``visit`` may be the top one or lie just above it. Returns the new number of visits.
    """
    node, start, n_saved = tree.nodes[visit.node], visit.start, visit.n_saved
    rows, weights = descent.rows[start : visit.stop], descent.weights[start : visit.stop]
    n_missing = size = sorter.sizes[0]
    known_weight, sorter.cursors[0] = 0.0, 0
    for bucket in range(1, n_buckets):
        sorter.cursors[bucket] = size
        known_weight = known_weight + sorter.totals[bucket]
        size = size + sorter.sizes[bucket]
    for i in range(len(rows)):
        to = np.uint64(sorter.cursors[sorter.buckets[i]])
        sorter.cursors[sorter.buckets[i]] += 1
        sorter.rows[to], sorter.weights[to] = rows[i], weights[i]
    for i in range(len(rows)):
        rows[i], weights[i] = sorter.rows[i], sorter.weights[i]
    for i in range(n_missing):
        descent.saved_rows[n_saved + i], descent.saved_weights[n_saved + i] = rows[i], weights[i]

    for bucket in range(n_buckets - 1, 0, -1):
        child = descent.visits[n_visits + n_buckets - 1 - bucket]
        child.node = node.first_child + bucket - 1 if bucket <= node.n_children else NEW_BRANCH
        child.stop = start + sorter.cursors[bucket]
        child.start = child.stop - sorter.sizes[bucket] - n_missing
        child.n_missing, child.n_saved = n_missing, n_saved + 2 * n_missing
        child.feature, child.stage = node.column, 0
        share = sorter.totals[bucket] / known_weight if known_weight > 0 else 1 / (n_buckets - 1)
        child.share = share if share > EPSILON else 0.0
    return n_visits + n_buckets - 1


@inline
def add_counts(descent: Descent, visit: Record, labels: Indices, counts: Floats) -> None:
    """Add the weight of each class among a visit's rows to ``counts``."""
    rows = descent.rows[visit.start : visit.stop]
    weights = descent.weights[visit.start : visit.stop]
    for i in range(len(rows)):
        counts[labels[rows[i]]] += weights[i]
