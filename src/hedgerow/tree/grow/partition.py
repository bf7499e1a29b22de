"""Splitting the node on top of the stack, and partitioning its rows among its children::

    choose the best of the features' candidates
    put each row in a *bucket*: 0 if its value is missing, else 1 plus its category or side
    add a child for each bucket that has rows; share out the statistics of bucket 0 among them
    give each child that may be split again a *segment*: a range of positions for its rows
    move the rows to their segments, and replace the node on the stack by those children
    partition each numeric feature's sorted entries in the same way, keeping their order

Segment 0 begins where the node's rows began and goes to the largest child, so that a split which
peels off a few rows moves few. The rows of children that are leaves at once are dropped.

A row with a missing value is copied into every segment, with that child's share of its weight.
When those copies would more than double the rows, the later children wait in segment 0, and the
node stays on the stack for another round. A two-way split never needs one.

``criteria.entries`` describes entries, and ``SplitPlan`` the *route* that moves each of them.
"""

from typing import Any

import numpy as np

from hedgerow._runtime.intrinsics import AHEAD, prefetch
from hedgerow._runtime.jit import Floats, Ints, Record, helper, inline, kernel
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, clear
from hedgerow.tree.criteria.entries import MISSING_ENTRY, ROW_MASK, is_constant
from hedgerow.tree.criteria.interface import FeatureSet, RowArrays, add_row, is_impure, weight_of
from hedgerow.tree.grow.candidates import choose_feature
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.workspace import UNSCORED, SplitPlan, ThreadScratch, Workspace

DONE, NEEDS_NODES, NEEDS_ROWS = 0, 1, 2

_IN_FIRST, _IN_LATER = 1, 2
"""The two low bits of a route: whether the row goes to segment 0, and whether to a later one."""
_DROPPED = -1
_CACHED_ROUTES = 250_000
"""More routes than this do not fit in the CPU's cache, and are prefetched."""


@kernel
def may_split(stats: Floats, depth: int, settings: GrowSettings) -> bool:
    """Whether a node is heavy, impure and shallow enough to be split."""
    criterion = settings.criterion
    heavy = 2 * settings.min_branch_weight - weight_of(criterion, stats) <= EPSILON
    return (
        heavy
        and is_impure(criterion, stats, settings.max_leaf_errors)
        and depth < settings.max_depth
    )


@inline
def row_range(rows: RowArrays, start: int, stop: int) -> RowArrays:
    return RowArrays(rows.indices[start:stop], rows.targets[start:stop], rows.weights[start:stop])


@helper
def split_node(
    features: FeatureSet, settings: GrowSettings, work: Workspace, plan: SplitPlan
) -> int:
    """Split the top node and partition its rows, or return what room is needed first.

    ``partition_entries`` must follow.
    """
    state = work.state[0]
    top = work.stack[state.stack_size - 1]
    state.n_segments, node, is_new = 0, work.tree.nodes[top.node], top.next_branch == UNSCORED
    if is_new:
        node.column = choose_feature(work.candidates, features.n_categories, settings)[0]
        node.first_member = state.n_members
    if node.column == LEAF:
        state.stack_size -= 1
        return DONE
    if is_new and features.n_categories[node.column] == 0:
        pos = work.candidates[node.column].split_pos
        values = features.values[node.column]
        entries = work.entries[features.index_in_kind[node.column]][top.start :]
        node.threshold = values[work.rows.indices[top.start + (entries[pos - 1] & ROW_MASK)]]
        node.above = values[work.rows.indices[top.start + (entries[pos] & ROW_MASK)]]
    n_filled = _fill_buckets(features, settings, work, top, plan)
    status = NEEDS_NODES
    if (
        state.n_nodes + n_filled <= len(work.tree.nodes)
        and state.n_members + n_filled <= len(work.tree.members)
        and state.stack_size + n_filled <= len(work.stack)
    ):
        is_multiway = features.n_categories[node.column] > 0
        if is_multiway and settings.category_subsets:
            n_filled = _merge_buckets(features, work, top, plan, n_filled)
            is_multiway = False
        if is_new:
            _add_children(settings, work, plan, n_filled, is_multiway)
        status = _partition_rows(settings, work, top, plan, n_filled)
    plan.bucket_sizes[0] = 0
    clear(plan.bucket_stats[0])
    for i in range(n_filled):
        plan.bucket_sizes[plan.filled[i]] = 0
        clear(plan.bucket_stats[plan.filled[i]])
    return status


@helper
def _fill_buckets(
    features: FeatureSet, settings: GrowSettings, work: Workspace, top: Record, plan: SplitPlan
) -> int:
    """Put each row in its bucket, sum the buckets' statistics, and count the filled buckets."""
    feature = work.tree.nodes[top.node].column
    rows = row_range(work.rows, top.start, top.stop)
    n_categories = features.n_categories[feature]
    in_kind = features.index_in_kind[feature]
    # Both branches read what scoring has just brought into the cache, not the feature's values.
    if n_categories:
        for row in range(len(rows.indices)):
            row_bin = features.bins[rows.indices[row], np.uint64(in_kind)]
            plan.buckets[row] = row_bin - features.first_bin[in_kind]
    else:
        entries = work.entries[in_kind][top.start : top.stop]
        pos = work.candidates[feature].split_pos
        for i in range(len(entries)):
            is_known = int(entries[i] < MISSING_ENTRY)
            plan.buckets[entries[i] & ROW_MASK] = (1 + int(i >= pos)) * is_known
    for row in range(len(rows.indices)):
        bucket = plan.buckets[row]
        plan.bucket_sizes[bucket] += 1
        add_row(settings.criterion, plan.bucket_stats[bucket], rows.targets[row], rows.weights[row])
    n_filled = 0
    for nonmissing in range(1, 1 + max(n_categories, 2)):
        if plan.bucket_sizes[nonmissing]:
            plan.filled[n_filled] = nonmissing
            n_filled += 1
    return n_filled


@helper
def _merge_buckets(
    features: FeatureSet, work: Workspace, top: Record, plan: SplitPlan, n_filled: int
) -> int:
    """Merge the categories' buckets into one for each side, record the members, and return 2."""
    state, stats, sizes = work.state[0], plan.bucket_stats, plan.bucket_sizes
    first_bin = features.first_bin[features.index_in_kind[work.tree.nodes[top.node].column]]
    merged_into = plan.bucket_segments  # borrowed: the segments are not laid out yet
    for i in range(n_filled):
        bucket = plan.filled[i]
        # Buckets come in order and the first goes left, so a bucket only moves down or stays.
        side = merged_into[bucket] = 1 + int(work.goes_right[first_bin + bucket] and i > 0)
        member = work.tree.members[state.n_members]
        member.category, member.branch = bucket - 1, side - 1
        state.n_members += 1
        if side != bucket:
            sizes[side], sizes[bucket] = sizes[side] + sizes[bucket], 0
            for k in range(stats.shape[1]):
                stats[side, k] = stats[side, k] + stats[bucket, k]
                stats[bucket, k] = 0.0
    merged_into[0], plan.filled[0], plan.filled[1] = 0, 1, 2
    for row in range(top.stop - top.start):
        plan.buckets[row] = merged_into[plan.buckets[row]]
    return 2


@helper
def _add_children(
    settings: GrowSettings, work: Workspace, plan: SplitPlan, n_filled: int, is_multiway: bool
) -> None:
    """Add a child for each filled bucket, with its statistics and its share of the missing rows."""
    state, tree, stats = work.state[0], work.tree, plan.bucket_stats
    top = work.stack[state.stack_size - 1]
    node, known_weight = tree.nodes[top.node], 0.0
    for i in range(n_filled):
        known_weight += weight_of(settings.criterion, stats[plan.filled[i]])
    node.first_child, top.next_branch, top.largest_branch, largest = state.n_nodes, 0, -1, 0
    for i in range(n_filled):
        bucket, child = plan.filled[i], state.n_nodes
        weight = weight_of(settings.criterion, stats[bucket])
        size = plan.bucket_sizes[bucket]
        if is_multiway:
            if weight < EPSILON:
                continue
            member = tree.members[state.n_members]
            member.category, member.branch = bucket - 1, child - node.first_child
            state.n_members += 1
        share = _share(weight, known_weight)
        for k in range(stats.shape[1]):
            tree.stats[child, k] = stats[bucket, k] + share * stats[0, k]
        tree.nodes[child].column = LEAF
        state.n_nodes += 1
        if size > largest and may_split(tree.stats[child], top.depth + 1, settings):
            top.largest_branch, largest = child - node.first_child, size
    node.n_children = state.n_nodes - node.first_child
    node.n_members = state.n_members - node.first_member


@inline
def _share(weight: float, total_weight: float) -> float:
    """The fraction of a missing row that a child gets: its fraction of the weight, unless tiny."""
    return weight / total_weight if weight / total_weight > EPSILON else 0.0


@helper
def _partition_rows(
    settings: GrowSettings, work: Workspace, top: Record, plan: SplitPlan, n_filled: int
) -> int:
    """Move the split node's rows to its children's segments, and push the children on the stack.

    Returns ``DONE``, or ``NEEDS_ROWS`` if the row arrays must be enlarged first.
    """
    state = work.state[0]
    tree = work.tree
    starts = plan.segment_starts
    criterion = settings.criterion
    node = tree.nodes[top.node]
    size = top.stop - top.start
    n_missing = plan.bucket_sizes[0]
    if top.largest_branch < 0:  # every child is a leaf
        state.stack_size -= 1
        return DONE
    for i in range(n_filled):
        plan.bucket_segments[plan.filled[i]] = _DROPPED

    # Until they are summed, `starts[segment + 1]` holds the size of a segment.
    n_segments: Any = np.int64(1)
    first_waiting = node.n_children
    weight = weight_of(criterion, tree.stats[top.node])
    starts[0], starts[1], depth = 0, n_missing, top.depth + 1
    for branch in range(node.n_children):
        child, bucket = node.first_child + branch, 1 + branch
        if node.n_members > 0 and not settings.category_subsets:
            bucket = 1 + tree.members[node.first_member + branch].category
        is_open = branch >= top.next_branch and may_split(tree.stats[child], depth, settings)
        if is_open and branch != top.largest_branch and n_segments * n_missing <= size:
            plan.bucket_segments[bucket] = n_segments
            starts[n_segments + 1] = n_missing + plan.bucket_sizes[bucket]
            child_weight = weight_of(criterion, tree.stats[child])
            plan.missing_shares[n_segments] = _share(child_weight, weight)
            work.stack[state.stack_size - 1 + n_segments].node = child
            n_segments += 1
        elif is_open or branch == top.largest_branch:
            plan.bucket_segments[bucket] = 0
            starts[1] += plan.bucket_sizes[bucket]
            if branch != top.largest_branch:
                first_waiting = min(first_waiting, branch)
    for i in range(n_filled):
        if plan.bucket_segments[plan.filled[i]] == _DROPPED:
            plan.bucket_segments[plan.filled[i]] = n_segments
    for segment in range(n_segments):
        starts[segment + 1] += starts[segment]
    state.rows_needed = top.start + starts[n_segments]
    if state.rows_needed > len(work.rows.indices):
        return NEEDS_ROWS

    is_last_round = first_waiting == node.n_children
    if is_last_round:  # the largest child takes the node's record
        top.node = node.first_child + top.largest_branch
        plan.missing_shares[0] = _share(weight_of(criterion, tree.stats[top.node]), weight)
    else:
        top.next_branch, plan.missing_shares[0] = first_waiting, 1.0
    state.start, state.stop, state.n_segments = top.start, top.stop, n_segments
    _move_rows(work.rows, top.start, top.stop, plan, n_segments)
    unit_weights = top.unit_weights and n_missing == 0
    whole_weights = top.whole_weights and n_missing == 0
    for segment in range(n_segments):
        pushed = work.stack[state.stack_size - 1 + segment]
        pushed.start, pushed.stop = state.start + starts[segment], state.start + starts[segment + 1]
        if segment > 0 or is_last_round:
            pushed.depth, pushed.next_branch = depth, UNSCORED
            pushed.unit_weights, pushed.whole_weights = unit_weights, whole_weights
    state.stack_size += n_segments - 1
    return DONE


@helper
def _move_rows(rows: RowArrays, start: int, stop: int, plan: SplitPlan, n_segments: int) -> None:
    """Move the rows to their segments, and record each row's route and segment.

    Rows with a missing value go first in every segment, so that each has the same position in all
    of them. Dropped rows go to one more segment, beyond the rest.
    """
    old, spare = row_range(rows, start, stop), plan.spare_rows
    starts = plan.segment_starts
    next_routes = plan.cursors
    n_missing = plan.bucket_sizes[0]
    for segment in range(n_segments):
        next_routes[segment] = n_missing << 2 | (_IN_LATER if segment else _IN_FIRST)
    next_routes[n_segments] = 0
    # At first the missing rows are a segment of their own, at the front of segment 0.
    missing = plan.bucket_segments[0] = n_segments + 1
    starts[missing], next_routes[missing] = 0, _IN_FIRST | (_IN_LATER if n_segments > 1 else 0)
    for row in range(len(old.indices)):
        own: Any = np.uint64(plan.bucket_segments[plan.buckets[row]])
        route = next_routes[own]
        plan.buckets[row], plan.routes[row], next_routes[own] = own, route, route + 4
        _copy_row(old, row, spare, starts[own] + (route >> 2), 1.0)
    for segment in range(n_segments - 1, -1, -1):
        for row in range(n_missing):
            _copy_row(spare, row, spare, starts[segment] + row, plan.missing_shares[segment])
    new = row_range(rows, start, start + starts[n_segments])
    for row in range(len(new.indices)):
        _copy_row(spare, row, new, row, 1.0)


@inline
def _copy_row(source: RowArrays, row: int, out: RowArrays, to: int, share: float) -> None:
    """Copy one row to position ``to``, with its weight multiplied by ``share``."""
    to = np.uint64(to)  # type: ignore[assignment]
    out.indices[to], out.targets[to] = source.indices[row], source.targets[row]
    out.weights[to] = source.weights[row] * share


@helper
def partition_entries(
    work: Workspace, plan: SplitPlan, scratch: ThreadScratch, thread: int, n_threads: int
) -> None:
    """Partition the sorted entries of one thread's features as the rows were last partitioned."""
    state = work.state[0]
    if state.n_segments == 0:
        return
    size = state.stop - state.start
    new_size = plan.segment_starts[state.n_segments]
    for i in range(thread, len(work.entries), n_threads):
        entries = work.entries[i][state.start :]
        if is_constant(entries[:size]):
            for pos in range(size, new_size):
                entries[pos] = entries[0]
        elif state.n_segments <= 2:
            _partition_two_ways(entries[:size], plan, scratch.entries)
            _copy(scratch.entries, entries[plan.segment_starts[1] : new_size])
        else:
            _partition_many_ways(entries[:size], plan, state.n_segments, scratch)
            _copy(scratch.entries, entries[:new_size])


@inline
def _partition_two_ways(entries: Ints, plan: SplitPlan, second: Ints) -> None:
    """Pack segment 0's entries at the front of ``entries``, and write segment 1's to ``second``.

    Each entry is written to both and counted where it belongs: there is no branch to mispredict.
    """
    n_first = n_second = 0
    for i in range(len(entries)):
        if len(entries) > _CACHED_ROUTES:
            prefetch(plan.routes, entries[min(i + 4 * AHEAD, len(entries) - 1)] & ROW_MASK)
        route: Any = np.int64(plan.routes[entries[i] & ROW_MASK])
        moved = entries[i] & ~ROW_MASK | route >> 2
        entries[np.uint64(n_first)] = second[np.uint64(n_second)] = moved
        n_first += route & 1
        n_second += route >> 1 & 1


@inline
def _partition_many_ways(
    entries: Ints, plan: SplitPlan, n_segments: int, out: ThreadScratch
) -> None:
    """Partition one feature's sorted entries among three or more segments, into ``out.entries``."""
    cursors = out.cursors
    for segment in range(n_segments + 1):
        cursors[segment] = plan.segment_starts[segment]
    for i in range(len(entries)):
        row = entries[i] & ROW_MASK
        route = np.int64(plan.routes[row])
        moved = entries[i] & ~ROW_MASK | route >> 2
        if route & 3 == _IN_FIRST | _IN_LATER:  # the value is missing
            for segment in range(n_segments):
                out.entries[np.uint64(cursors[segment])] = moved
                cursors[segment] += 1
        else:
            own = plan.buckets[row]
            to = cursors[own]
            out.entries[np.uint64(to)], cursors[own] = moved, to + 1


@inline
def _copy(source: Ints, out: Ints) -> None:
    """Fill ``out`` from the start of ``source``. Assigning a slice could allocate."""
    for i in range(len(out)):
        out[i] = source[i]
