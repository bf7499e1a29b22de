"""The kernels of error-based pruning: from the leaves up, each node stays, becomes a leaf, or
is replaced by its largest branch.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import (
    Flags,
    Floats,
    Indices,
    Record,
    Records,
    helper,
    inline,
    kernel,
    record,
)
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, clear, total
from hedgerow.tree.prune.descent import (
    NEW_BRANCH,
    Descent,
    Sorter,
    add_counts,
    enter,
    fill_slots,
    has_room,
    heavier_branch,
    leave,
    open_node,
)
from hedgerow.tree.prune.pessimism import SLACK, Pessimism, estimated_errors

PAUSED, NEEDS_STACK, NEEDS_NODES, HANDS_OVER = 0, 1, 2, 3
NEW, ENTERED, OPENED, FINISHED = 0, 1, 2, 3

MARK = record(
    settled=np.bool_,  # the node and all below it are pruned
    stale=np.bool_,  # raising has sent it other rows, so its children must be counted again
    gappy=np.bool_,  # some test at or below it is on a column with gaps
    recount=np.bool_,  # its own counts are out of date
    estimate=np.float64,  # the estimated errors of the leaves below it
    start=np.int64,  # while its parent is open: where its rows are, without the parent's gaps
    stop=np.int64,
    share=np.float64,
)
STATE = record(
    n_visits=np.int64,
    next_node=np.int64,  # new branches go in these ranges of the tree's arrays
    last_node=np.int64,
    next_member=np.int64,
    last_member=np.int64,
    most_rows=np.int64,  # a node with more rows is opened, but not decided
    fewest_handed=np.int64,  # a node with between this many and most_rows is handed over
)

_ROWS_PER_CALL = 10_000_000


class Pruning(NamedTuple):
    """What all threads share. Each works on subtrees of its own."""

    tree: Nodes
    marks: Records
    values: Floats
    labels: Indices
    has_missing: Flags
    pessimism: Pessimism


class Job(NamedTuple):
    state: Records
    descent: Descent
    trial: Descent
    """For trying a node's rows on its largest branch."""
    sorter: Sorter
    counts: Floats


@kernel
def settle_from_counts(pruning: Pruning, n_nodes: int, may_raise: bool) -> None:
    """Prune what needs no rows. Raising a branch that is a leaf is the same as making a leaf."""
    for index in range(n_nodes - 1, -1, -1):
        node, ready = pruning.tree.nodes[index], True
        if node.column != LEAF and may_raise:
            for child in range(node.first_child, node.first_child + node.n_children):
                ready = ready and pruning.marks[child].settled
            ready = ready and pruning.tree.nodes[_largest_child(pruning.tree, node)].column == LEAF
        if ready:
            _decide(pruning, index, np.inf)


@kernel
def prune_some(pruning: Pruning, job: Job) -> int:
    """Work through the job's visits. Every return leaves a state that a new call can resume."""
    state, descent, tree = job.state[0], job.descent, pruning.tree
    rows_seen = 0
    while state.n_visits > 0 and rows_seen < _ROWS_PER_CALL:
        visit = descent.visits[state.n_visits - 1]
        size = visit.stop - visit.start
        if visit.stage == NEW:
            if visit.node == NEW_BRANCH or (
                pruning.marks[visit.node].settled and not pruning.marks[visit.node].recount
            ):
                state.n_visits -= 1
                continue
            enter(descent, visit)
            _recount(pruning, descent, visit)
            visit.stage = ENTERED if tree.nodes[visit.node].column != LEAF else OPENED
            if visit.stage == ENTERED and state.fewest_handed <= size <= state.most_rows:
                return HANDS_OVER
        elif visit.stage == ENTERED:
            rows_seen += size
            status = _open(pruning, job, visit)
            if status != PAUSED:
                return status
        elif visit.stage == OPENED and (
            size <= state.most_rows or tree.nodes[visit.node].column == LEAF
        ):
            rows_seen += 8 * size
            if_raised = _errors_if_raised(pruning, job, visit)
            if if_raised < 0:
                return NEEDS_STACK
            visit.stage = FINISHED if _decide(pruning, visit.node, if_raised) else ENTERED
        else:
            leave(descent, visit, pruning.values)
            state.n_visits -= 1
    return PAUSED


@inline
def _recount(pruning: Pruning, descent: Descent, visit: Record) -> None:
    mark = pruning.marks[visit.node]
    if mark.recount:
        clear(pruning.tree.counts[visit.node])
        add_counts(descent, visit, pruning.labels, pruning.tree.counts[visit.node])
        mark.recount, mark.stale, mark.settled = False, True, False


@helper
def _open(pruning: Pruning, job: Job, visit: Record) -> int:
    state, tree, mark = job.state[0], pruning.tree, pruning.marks[visit.node]
    node = tree.nodes[visit.node]
    n_slots = fill_slots(tree, pruning.values, job.descent, visit, job.sorter)
    n_new = 0
    for slot in range(node.n_children + 1, n_slots):
        n_new += int(job.sorter.totals[slot] >= EPSILON)
    if mark.stale and n_new:  # the visit stays as it is, to be opened again with these branches
        return _add_branches(pruning, job, node, n_slots)
    if job.sorter.grouped and job.sorter.categories[0]:
        return _add_members(pruning, job, node)
    if not has_room(job.descent, state.n_visits, visit, job.sorter, n_slots):
        return NEEDS_STACK
    visit.stage, first = OPENED, state.n_visits
    state.n_visits = open_node(tree, job.descent, first, visit, job.sorter, n_slots)
    for place in range(first, state.n_visits):
        child = job.descent.visits[place]
        if child.node != NEW_BRANCH:
            below = pruning.marks[child.node]
            below.start = child.start + child.n_gaps
            below.stop = child.stop
            below.share = child.share
            below.recount = below.recount or mark.stale
    mark.stale = False
    return PAUSED


@helper
def _add_branches(pruning: Pruning, job: Job, node: Record, n_slots: int) -> int:
    """Move a node's children to free places, with a leaf for each category that is new to it."""
    state, tree = job.state[0], pruning.tree
    if (
        state.next_node + n_slots > state.last_node
        or state.next_member + n_slots > state.last_member
    ):
        return NEEDS_NODES
    children, members = tree.nodes[state.next_node :], tree.members[state.next_member :]
    size = 0
    for slot in range(1, n_slots):
        is_new = slot > node.n_children
        if is_new and job.sorter.totals[slot] < EPSILON:
            continue
        category = (
            job.sorter.categories[slot - node.n_children]
            if is_new
            else tree.members[node.first_member + slot - 1].category
        )
        place = size
        while place > 0 and members[place - 1].category > category:
            members[place].category = members[place - 1].category
            children[place] = children[place - 1]
            place -= 1
        members[place].category, members[size].branch = category, size
        if is_new:
            children[place].column = LEAF
        else:
            children[place] = tree.nodes[node.first_child + slot - 1]
        size += 1
    node.first_child, node.first_member = state.next_node, state.next_member
    node.n_children = node.n_members = size
    state.next_node += size
    state.next_member += size
    return PAUSED


@helper
def _add_members(pruning: Pruning, job: Job, node: Record) -> int:
    """Move a two-way test's members to free places, with the categories that are new to it."""
    state, members, slot_of = job.state[0], pruning.tree.members, job.sorter.slot_of
    new = job.sorter.categories[1 : 1 + job.sorter.categories[0]]
    if state.next_member + node.n_members + len(new) > state.last_member:
        return NEEDS_NODES
    for place in range(node.first_member, node.first_member + node.n_members):
        slot_of[members[place].category] = members[place].branch + 1
    for place in range(len(new)):
        slot_of[new[place]] = heavier_branch(pruning.tree, node) + 1
    node.first_member, node.n_members, category = state.next_member, node.n_members + len(new), 0
    while state.next_member < node.first_member + node.n_members:
        if slot_of[category]:
            member = members[state.next_member]
            member.category, member.branch, slot_of[category] = category, slot_of[category] - 1, 0
            state.next_member += 1
        category += 1
    return PAUSED


@inline
def _largest_child(tree: Nodes, node: Record) -> int:
    """Of tied branches the last wins, as in C4.5."""
    largest: Any = np.int64(node.first_child)
    heaviest = 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        weight = total(tree.counts[child])
        if heaviest - weight < EPSILON:
            largest, heaviest = child, weight
    return largest


@inline
def _errors_below(pruning: Pruning, node: Record) -> float:
    estimate = 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        estimate += pruning.marks[child].estimate
    return estimate


@helper
def _decide(pruning: Pruning, index: int, if_raised: float) -> bool:
    """Settle a node whose children are settled, or raise its largest branch and give False."""
    tree, mark, node = pruning.tree, pruning.marks[index], pruning.tree.nodes[index]
    as_leaf = estimated_errors(tree.counts[index], pruning.pessimism)
    as_tree = np.inf if node.column == LEAF else _errors_below(pruning, node)
    mark.gappy = mark.stale = False
    if as_leaf - (min(as_tree, if_raised) + SLACK) < EPSILON:
        node.column, mark.estimate = LEAF, as_leaf
    elif if_raised - (as_tree + SLACK) < EPSILON:
        tree.nodes[index] = tree.nodes[_largest_child(tree, node)]
        mark.stale = True
        return False
    else:
        mark.estimate, mark.gappy = as_tree, pruning.has_missing[node.column]
        for child in range(node.first_child, node.first_child + node.n_children):
            mark.gappy = mark.gappy or pruning.marks[child].gappy
    mark.settled = True
    return True


@helper
def _errors_if_raised(pruning: Pruning, job: Job, visit: Record) -> float:
    """The estimated errors if all of a node's rows went down its largest branch.

    Infinity once raising has clearly lost, and -1 if the trial needs more room.
    """
    tree, trial, node = pruning.tree, job.trial, pruning.tree.nodes[visit.node]
    if node.column == LEAF:
        return np.inf
    largest = _largest_child(tree, node)
    if tree.nodes[largest].column == LEAF:
        return np.inf
    # Where no gaps are shared out, the branch's own rows end where they did: send just the others.
    on_top = not pruning.marks[largest].gappy
    top = trial.visits[0]
    top.node, top.start, top.n_gaps, top.side = largest, 0, 0, 0
    top.stop = _copy_to_trial(pruning, job, visit, largest, on_top)
    estimate = pruning.marks[largest].estimate if on_top else 0.0
    limit = _errors_below(pruning, node) + 2 * SLACK
    n_visits: Any = np.int64(1)
    while n_visits > 0 and estimate <= limit:
        n_visits -= 1
        step = trial.visits[n_visits]
        if step.start == step.stop:
            continue
        enter(trial, step)
        if step.node != NEW_BRANCH and tree.nodes[step.node].column != LEAF:
            n_slots = fill_slots(tree, pruning.values, trial, step, job.sorter)
            if not has_room(trial, n_visits, step, job.sorter, n_slots):
                return -1.0
            n_visits = open_node(tree, trial, n_visits, step, job.sorter, n_slots)
            continue
        clear(job.counts)
        if on_top and step.node != NEW_BRANCH:
            estimate -= pruning.marks[step.node].estimate
            for label in range(len(job.counts)):
                job.counts[label] = tree.counts[step.node, label]
        add_counts(trial, step, pruning.labels, job.counts)
        estimate += estimated_errors(job.counts, pruning.pessimism)
    return max(estimate, 0.0) if estimate <= limit else np.inf


@inline
def _copy_to_trial(pruning: Pruning, job: Job, visit: Record, largest: int, on_top: bool) -> int:
    mark, descent, size = pruning.marks[largest], job.descent, 0
    gaps_stop = pruning.marks[pruning.tree.nodes[visit.node].first_child].start
    for start, stop, share in (
        (visit.start, gaps_stop, 1 - mark.share if on_top else 1.0),
        (gaps_stop, mark.start if on_top else mark.stop, 1.0),
        (mark.stop, visit.stop, 1.0),
    ):
        rows, weights = descent.rows[start:stop], descent.weights[start:stop]
        new_rows, new_weights = job.trial.rows[size:], job.trial.weights[size:]
        for place in range(len(rows)):
            new_rows[place], new_weights[place] = rows[place], weights[place] * share
        size += len(rows)
    return size
