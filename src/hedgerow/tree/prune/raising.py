"""The kernels of C4.5's error-based pruning, with subtree raising (Quinlan 1993, chapter 4)::

    prune(node, rows):
        prune each child with its rows
        estimate the errors of the node as a leaf, as it is, and if all its rows went down its
            largest branch
        take the simplest that is within ``SLACK`` of the rest
        if that is the largest branch: raise it to replace the node, and prune(node, rows) again

The recursion runs on a stack, so that it can pause and resume. A *visit* is one call on that stack:
a node, and the range of rows that reach it. A ``Descent`` holds the stack and those rows. A visit
starts ``NEW``, is ``ENTERED`` once its rows are in place and counted, ``OPENED`` once its
children's visits are pushed, and ``FINISHED`` once its node is decided.

A raised subtree gets rows that it was not grown on, so its nodes are counted again, and its
categorical splits may gain categories. A visit with the rows of a category that has no branch yet
has ``NEW_BRANCH`` in place of a node. ``descent`` shows how the rows are moved into buckets.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Indices, Record, Records, helper, inline, kernel
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, clear, total
from hedgerow.tree.prune.descent import (
    NEW_BRANCH,
    Descent,
    RowSorter,
    add_counts,
    enter_child,
    fill_buckets,
    has_room,
    leave_child,
    open_node,
)
from hedgerow.tree.prune.pessimism import SLACK, Pessimism, estimated_errors

PAUSED, NEEDS_STACK, NEEDS_NODES, DELEGATES = 0, 1, 2, 3
"""The reasons why ``prune_some`` returns. ``DELEGATES`` leaves the top visit to another thread."""
NEW, ENTERED, OPENED, FINISHED = 0, 1, 2, 3
"""The stages of a visit."""

NODE_STATE = jit.record(
    is_pruned=np.bool_,  # the node and all below it are pruned
    rows_changed=np.bool_,  # raising has sent it other rows, so its children must be counted again
    has_missing=np.bool_,  # some split at or below it is on a feature with missing values
    needs_recount=np.bool_,  # its own counts are out of date
    estimate=np.float64,  # the estimated errors of the leaves below it
    start=np.int64,  # while its parent is open: its rows, without the parent's missing rows
    stop=np.int64,
    share=np.float64,  # its share of the parent's missing rows
)
JOB_STATE = jit.record(
    n_visits=np.int64,
    next_node=np.int64,  # new branches go in these ranges of the tree's arrays
    node_stop=np.int64,
    next_member=np.int64,
    member_stop=np.int64,
    max_rows=np.int64,  # a node with more rows is opened, but not decided
    min_delegated=np.int64,  # a node with from this many to max_rows goes to another thread
)

_ROWS_PER_CALL = 10_000_000
"""A kernel returns after about this much work, so that Ctrl-C is heard."""


class Pruning(NamedTuple):
    """The tree being pruned and its training rows. Threads share it, each on its own subtrees."""

    tree: Nodes
    node_states: Records
    values: Floats
    labels: Indices
    has_missing: Flags
    pessimism: Pessimism


class PruneJob(NamedTuple):
    """One thread's arrays for pruning one subtree."""

    state: Records
    descent: Descent
    raised: Descent
    """A copy of a node's rows, to send down its largest branch as if that were raised."""
    sorter: RowSorter
    counts: Floats


@kernel
def prune_from_counts(pruning: Pruning, n_nodes: int, may_raise: bool) -> None:
    """Prune the nodes that can be decided from their counts, without sending rows down.

    A node can be if its largest branch is a leaf, since raising that just makes a leaf.
    """
    for index in range(n_nodes - 1, -1, -1):
        node, ready = pruning.tree.nodes[index], True
        if node.column != LEAF and may_raise:
            for child in range(node.first_child, node.first_child + node.n_children):
                ready = ready and pruning.node_states[child].is_pruned
            ready = ready and pruning.tree.nodes[_largest_child(pruning.tree, node)].column == LEAF
        if ready:
            _decide(pruning, index, np.inf)


@kernel
def prune_some(pruning: Pruning, job: PruneJob) -> int:
    """Prune the job's subtree for a while, and return why it stopped. A new call resumes it."""
    state, descent, tree = job.state[0], job.descent, pruning.tree
    rows_seen = 0
    while state.n_visits > 0 and rows_seen < _ROWS_PER_CALL:
        visit = descent.visits[state.n_visits - 1]
        size = visit.stop - visit.start
        if visit.stage == NEW:
            own = pruning.node_states[max(visit.node, 0)]
            if visit.node == NEW_BRANCH or (own.is_pruned and not own.needs_recount):
                state.n_visits -= 1
                continue
            enter_child(descent, visit)
            _recount(pruning, descent, visit)
            visit.stage = ENTERED if tree.nodes[visit.node].column != LEAF else OPENED
            if visit.stage == ENTERED and state.min_delegated <= size <= state.max_rows:
                return DELEGATES
        elif visit.stage == ENTERED:
            rows_seen += size
            status = _open_visit(pruning, job, visit)
            if status != PAUSED:
                return status
        elif visit.stage == OPENED and (
            size <= state.max_rows or tree.nodes[visit.node].column == LEAF
        ):
            rows_seen += 8 * size
            if_raised = _errors_if_raised(pruning, job, visit)
            if if_raised < 0:
                return NEEDS_STACK
            visit.stage = FINISHED if _decide(pruning, visit.node, if_raised) else ENTERED
        else:
            leave_child(descent, visit, pruning.values)
            state.n_visits -= 1
    return PAUSED


@inline
def _recount(pruning: Pruning, descent: Descent, visit: Record) -> None:
    """Count a node's classes afresh, if raising has changed the rows that reach it."""
    own = pruning.node_states[visit.node]
    if own.needs_recount:
        clear(pruning.tree.stats[visit.node])
        add_counts(descent, visit, pruning.labels, pruning.tree.stats[visit.node])
        own.needs_recount, own.rows_changed, own.is_pruned = False, True, False


@helper
def _open_visit(pruning: Pruning, job: PruneJob, visit: Record) -> int:
    """Push visits to a node's children, or first give it branches for any unseen categories."""
    state, tree, own = job.state[0], pruning.tree, pruning.node_states[visit.node]
    node = tree.nodes[visit.node]
    n_buckets = fill_buckets(tree, pruning.values, job.descent, visit, job.sorter)
    n_new = 0
    for bucket in range(node.n_children + 1, n_buckets):
        n_new += int(job.sorter.totals[bucket] >= EPSILON)
    if own.rows_changed and n_new:  # the visit stays, to be opened again with these branches
        return _add_branches(pruning, job, node, n_buckets)
    if not has_room(job.descent, state.n_visits, visit, job.sorter, n_buckets):
        return NEEDS_STACK
    visit.stage, first = OPENED, state.n_visits
    state.n_visits = open_node(tree, job.descent, first, visit, job.sorter, n_buckets)
    for i in range(first, state.n_visits):
        child = job.descent.visits[i]
        if child.node != NEW_BRANCH:
            below = pruning.node_states[child.node]
            below.start, below.stop = child.start + child.n_missing, child.stop
            below.share = child.share
            below.needs_recount = below.needs_recount or own.rows_changed
    own.rows_changed = False
    return PAUSED


@helper
def _add_branches(pruning: Pruning, job: PruneJob, node: Record, n_buckets: int) -> int:
    """Move a multiway split's children to free nodes, with a leaf for each unseen category."""
    state, tree = job.state[0], pruning.tree
    if n_buckets > min(state.node_stop - state.next_node, state.member_stop - state.next_member):
        return NEEDS_NODES
    children, members = tree.nodes[state.next_node :], tree.members[state.next_member :]
    size = 0
    for bucket in range(1, n_buckets):
        is_new = bucket > node.n_children
        if is_new and job.sorter.totals[bucket] < EPSILON:
            continue
        if is_new:
            category = job.sorter.unseen[bucket - node.n_children]
        else:
            category = tree.members[node.first_member + bucket - 1].category
        i = size
        while i > 0 and members[i - 1].category > category:
            members[i].category = members[i - 1].category
            children[i] = children[i - 1]
            i -= 1
        members[i].category, members[size].branch = category, size
        if is_new:
            children[i].column = LEAF
        else:
            children[i] = tree.nodes[node.first_child + bucket - 1]
        size += 1
    node.first_child, node.first_member = state.next_node, state.next_member
    node.n_children = node.n_members = size
    state.next_node += size
    state.next_member += size
    return PAUSED


@inline
def _largest_child(tree: Nodes, node: Record) -> int:
    """The index of the child with the most weight. Of tied ones the last wins, as in C4.5."""
    largest: Any = np.int64(node.first_child)
    heaviest = 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        weight = total(tree.stats[child])
        if heaviest - weight < EPSILON:
            largest, heaviest = child, weight
    return largest


@inline
def _errors_below(pruning: Pruning, node: Record) -> float:
    """The estimated errors of a node's subtree, whose children are already pruned."""
    estimate = 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        estimate += pruning.node_states[child].estimate
    return estimate


@helper
def _decide(pruning: Pruning, index: int, if_raised: float) -> bool:
    """Keep a node, make it a leaf, or raise its largest branch. Returns False if it raised.

    Its children must be pruned already. ``if_raised`` is the estimated errors after raising.
    """
    tree = pruning.tree
    own = pruning.node_states[index]
    node = pruning.tree.nodes[index]
    as_leaf = estimated_errors(tree.stats[index], pruning.pessimism)
    as_tree = np.inf if node.column == LEAF else _errors_below(pruning, node)
    own.has_missing = own.rows_changed = False
    if as_leaf - (min(as_tree, if_raised) + SLACK) < EPSILON:
        node.column, own.estimate = LEAF, as_leaf
    elif if_raised - (as_tree + SLACK) < EPSILON:
        tree.nodes[index] = tree.nodes[_largest_child(tree, node)]
        own.rows_changed = True
        return False
    else:
        own.estimate, own.has_missing = as_tree, pruning.has_missing[node.column]
        for child in range(node.first_child, node.first_child + node.n_children):
            own.has_missing = own.has_missing or pruning.node_states[child].has_missing
    own.is_pruned = True
    return True


@helper
def _errors_if_raised(pruning: Pruning, job: PruneJob, visit: Record) -> float:
    """Estimate the errors if all of a node's rows went down its largest branch.

    Returns infinity once raising has clearly lost, and -1 if the stacks need more room.
    """
    tree, raised, node = pruning.tree, job.raised, pruning.tree.nodes[visit.node]
    if node.column == LEAF:
        return np.inf
    largest = _largest_child(tree, node)
    if tree.nodes[largest].column == LEAF:
        return np.inf
    # Without missing values below, the branch's own rows end where they did: send just the others.
    only_new = not pruning.node_states[largest].has_missing
    top = raised.visits[0]
    top.node, top.start, top.n_missing, top.n_saved = largest, 0, 0, 0
    top.stop = _copy_for_raising(pruning, job, visit, largest, only_new)
    estimate = pruning.node_states[largest].estimate if only_new else 0.0
    limit = _errors_below(pruning, node) + 2 * SLACK
    n_visits: Any = np.int64(1)
    while n_visits > 0 and estimate <= limit:
        n_visits -= 1
        step = raised.visits[n_visits]
        if step.start == step.stop:
            continue
        enter_child(raised, step)
        if step.node != NEW_BRANCH and tree.nodes[step.node].column != LEAF:
            n_buckets = fill_buckets(tree, pruning.values, raised, step, job.sorter)
            if not has_room(raised, n_visits, step, job.sorter, n_buckets):
                return -1.0
            n_visits = open_node(tree, raised, n_visits, step, job.sorter, n_buckets)
            continue
        clear(job.counts)
        if only_new and step.node != NEW_BRANCH:
            estimate -= pruning.node_states[step.node].estimate
            for label in range(len(job.counts)):
                job.counts[label] = tree.stats[step.node, label]
        add_counts(raised, step, pruning.labels, job.counts)
        estimate += estimated_errors(job.counts, pruning.pessimism)
    return max(estimate, 0.0) if estimate <= limit else np.inf


@inline
def _copy_for_raising(
    pruning: Pruning, job: PruneJob, visit: Record, largest: int, only_new: bool
) -> int:
    """Copy a node's rows to ``job.raised``, and return their number.

    ``only_new`` leaves out the rows and weight that the largest branch has already.
    """
    branch, descent, size = pruning.node_states[largest], job.descent, 0
    missing_stop = pruning.node_states[pruning.tree.nodes[visit.node].first_child].start
    for start, stop, share in (
        (visit.start, missing_stop, 1 - branch.share if only_new else 1.0),
        (missing_stop, branch.start if only_new else branch.stop, 1.0),
        (branch.stop, visit.stop, 1.0),
    ):
        rows, weights = descent.rows[start:stop], descent.weights[start:stop]
        new_rows, new_weights = job.raised.rows[size:], job.raised.weights[size:]
        for i in range(len(rows)):
            new_rows[i], new_weights[i] = rows[i], weights[i] * share
        size += len(rows)
    return size
