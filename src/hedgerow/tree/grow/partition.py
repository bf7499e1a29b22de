"""Splitting the node on top of the stack: its test, its children, and their rows.

The rows are dealt into parts. Part 0 stays where the node's rows began and goes to the largest
child, so that a split which peels off a few rows moves few. A row with a gap goes into every
part. When those copies would more than double the rows, the later children wait in part 0 for
another round. Rows of children that are leaves at once are dropped.
"""

from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, Record, helper, inline, kernel
from hedgerow._runtime.prefetch import AHEAD, prefetch
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, clear, errors, total
from hedgerow.tree.grow.candidates import verdict
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.sorting import GAP_ENTRY, PLACE_MASK
from hedgerow.tree.grow.workspace import UNSCORED, Columns, Moves, Rows, Scratch, Workspace

DONE, NEEDS_NODES, NEEDS_ROWS = 0, 1, 2

_STAYS, _LEAVES = 1, 2
_DROPPED = -1
_CACHED_ROUTES = 250_000


@kernel
def may_split(counts: Floats, depth: int, settings: GrowSettings) -> bool:
    heavy = 2 * settings.min_cases - total(counts) <= EPSILON
    return heavy and errors(counts) - settings.few_errors >= EPSILON and depth < settings.max_depth


@helper
def split_node(columns: Columns, settings: GrowSettings, work: Workspace, moves: Moves) -> int:
    """Choose a test and deal out the rows, or say what room is needed first.

    ``move_entries`` must follow, for every list.
    """
    state = work.state[0]
    task = work.tasks[state.n_tasks - 1]
    state.n_parts = 0
    if task.next_branch == UNSCORED and not _set_test(columns, settings, work, task):
        state.n_tasks -= 1
        return DONE
    n_filled = _fill_slots(columns, work, task, moves)
    status = NEEDS_NODES
    if (
        state.n_nodes + n_filled <= len(work.tree.nodes)
        and state.n_members + n_filled <= len(work.tree.members)
        and state.n_tasks + n_filled <= len(work.tasks)
    ):
        node = work.tree.nodes[task.node]
        if task.next_branch == UNSCORED:
            node.first_member = state.n_members
        if settings.grouped and columns.n_categories[node.column]:
            n_filled = _merge_slots(columns, work, task, moves, n_filled)
        if task.next_branch == UNSCORED:
            _add_children(columns, settings, work, task, moves, n_filled)
        status = _deal(settings, work, task, moves, n_filled)
    moves.slot_sizes[0] = 0
    clear(moves.slot_counts[0])
    for place in range(n_filled):
        moves.slot_sizes[moves.filled[place]] = 0
        clear(moves.slot_counts[moves.filled[place]])
    return status


@inline
def _set_test(columns: Columns, settings: GrowSettings, work: Workspace, task: Record) -> bool:
    node = work.tree.nodes[task.node]
    node.column = verdict(work.candidates, columns.n_categories, settings)[0]
    if node.column != LEAF and columns.n_categories[node.column] == 0:
        cut = task.start + work.candidates[node.column].cut
        entries, values = work.lists[columns.line_of[node.column]], columns.values[node.column]
        node.threshold = values[work.rows.numbers[task.start + (entries[cut - 1] & PLACE_MASK)]]
        node.above = values[work.rows.numbers[task.start + (entries[cut] & PLACE_MASK)]]
    return node.column != LEAF


@helper
def _fill_slots(columns: Columns, work: Workspace, task: Record, moves: Moves) -> int:
    node = work.tree.nodes[task.node]
    n_categories, line = columns.n_categories[node.column], columns.line_of[node.column]
    rows = _rows_of(work.rows, task.start, task.stop)
    # Both ways read what scoring has just brought into the cache, not the table's values.
    if n_categories:
        for place in range(len(rows.numbers)):
            moves.slots[place] = (
                columns.bins[rows.numbers[place], np.uint64(line)] - columns.first_bin[line]
            )
    else:
        entries, cut = work.lists[line][task.start : task.stop], work.candidates[node.column].cut
        for place in range(len(entries)):
            moves.slots[entries[place] & PLACE_MASK] = (1 + int(place >= cut)) * int(
                entries[place] < GAP_ENTRY
            )
    for place in range(len(rows.numbers)):
        moves.slot_sizes[moves.slots[place]] += 1
        moves.slot_counts[moves.slots[place], rows.labels[place]] += rows.weights[place]
    n_filled = 0
    for slot in range(1, 1 + max(n_categories, 2)):
        if moves.slot_sizes[slot]:
            moves.filled[n_filled] = slot
            n_filled += 1
    return n_filled


@helper
def _merge_slots(
    columns: Columns, work: Workspace, task: Record, moves: Moves, n_filled: int
) -> int:
    """Turn a slot for each category into one for each side, and record the sides as members."""
    state, counts, sizes = work.state[0], moves.slot_counts, moves.slot_sizes
    sides = work.sides[columns.first_bin[columns.line_of[work.tree.nodes[task.node].column]] :]
    for place in range(n_filled):
        slot = moves.filled[place]
        # Slots come in order and the first goes left, so a slot only ever moves down or stays.
        side = 1 + int(sides[slot] and place > 0)
        moves.slot_parts[slot] = side
        if task.next_branch == UNSCORED:
            member = work.tree.members[state.n_members]
            member.category, member.branch = slot - 1, side - 1
            state.n_members += 1
        if side != slot:
            sizes[side], sizes[slot] = sizes[side] + sizes[slot], 0
            for label in range(counts.shape[1]):
                counts[side, label] += counts[slot, label]
                counts[slot, label] = 0.0
    moves.slot_parts[0], moves.filled[0], moves.filled[1] = 0, 1, 2
    for place in range(task.stop - task.start):
        moves.slots[place] = moves.slot_parts[moves.slots[place]]
    return 2


@inline
def _rows_of(rows: Rows, start: int, stop: int) -> Rows:
    return Rows(rows.numbers[start:stop], rows.labels[start:stop], rows.weights[start:stop])


@helper
def _add_children(
    columns: Columns,
    settings: GrowSettings,
    work: Workspace,
    task: Record,
    moves: Moves,
    n_filled: int,
) -> None:
    state, tree, counts = work.state[0], work.tree, moves.slot_counts
    node = tree.nodes[task.node]
    node.first_child = state.n_nodes
    known = 0.0
    for place in range(n_filled):
        known += total(counts[moves.filled[place]])
    task.next_branch, task.keeper, largest = 0, -1, 0
    for place in range(n_filled):
        slot, child = moves.filled[place], state.n_nodes
        weight = total(counts[slot])
        if columns.n_categories[node.column] and not settings.grouped:
            if weight < EPSILON:
                continue
            member = tree.members[state.n_members]
            member.category, member.branch = slot - 1, child - node.first_child
            state.n_members += 1
        share = weight / known if weight / known > EPSILON else 0.0
        for label in range(counts.shape[1]):
            tree.counts[child, label] = counts[slot, label] + share * counts[0, label]
        tree.nodes[child].column = LEAF
        state.n_nodes += 1
        if moves.slot_sizes[slot] > largest and may_split(
            tree.counts[child], task.depth + 1, settings
        ):
            task.keeper, largest = child - node.first_child, moves.slot_sizes[slot]
    node.n_children = state.n_nodes - node.first_child
    node.n_members = state.n_members - node.first_member


@inline
def _slot_of(tree: Nodes, node: Record, branch: int, settings: GrowSettings) -> int:
    by_category = node.n_members > 0 and not settings.grouped
    return 1 + (tree.members[node.first_member + branch].category if by_category else branch)


@helper
def _deal(
    settings: GrowSettings, work: Workspace, task: Record, moves: Moves, n_filled: int
) -> int:
    state, tree = work.state[0], work.tree
    node, size, n_gaps = tree.nodes[task.node], task.stop - task.start, moves.slot_sizes[0]
    if task.keeper < 0:
        state.n_tasks -= 1
        return DONE
    for place in range(n_filled):
        moves.slot_parts[moves.filled[place]] = _DROPPED

    # Until they are summed, `part_starts[part + 1]` holds the size of a part.
    n_parts: Any = np.int64(1)
    waiting = node.n_children
    moves.part_starts[0], moves.part_starts[1] = 0, n_gaps
    for branch in range(node.n_children):
        child, slot = node.first_child + branch, _slot_of(tree, node, branch, settings)
        is_open = branch >= task.next_branch and may_split(
            tree.counts[child], task.depth + 1, settings
        )
        if is_open and branch != task.keeper and n_parts * n_gaps <= size:
            moves.slot_parts[slot] = n_parts
            moves.part_starts[n_parts + 1] = n_gaps + moves.slot_sizes[slot]
            moves.part_shares[n_parts] = _share(tree, task.node, child)
            work.tasks[state.n_tasks - 1 + n_parts].node = child
            n_parts += 1
        elif is_open or branch == task.keeper:
            moves.slot_parts[slot] = 0
            moves.part_starts[1] += moves.slot_sizes[slot]
            waiting = waiting if branch == task.keeper else min(waiting, branch)
    for place in range(n_filled):
        if moves.slot_parts[moves.filled[place]] == _DROPPED:
            moves.slot_parts[moves.filled[place]] = n_parts
    for part in range(n_parts):
        moves.part_starts[part + 1] += moves.part_starts[part]
    state.rows_wanted = task.start + moves.part_starts[n_parts]
    if state.rows_wanted > len(work.rows.numbers):
        return NEEDS_ROWS

    keeper, last_round = node.first_child + task.keeper, waiting == node.n_children
    moves.part_shares[0] = _share(tree, task.node, keeper) if last_round else 1.0
    state.start, state.stop, state.n_parts = task.start, task.stop, n_parts
    _move_rows(work.rows, task.start, task.stop, moves, n_parts)
    depth, whole = task.depth + 1, task.whole and n_gaps == 0
    for part in range(n_parts):
        new = work.tasks[state.n_tasks - 1 + part]
        new.start = state.start + moves.part_starts[part]
        new.stop = state.start + moves.part_starts[part + 1]
        if part > 0 or last_round:
            new.depth, new.whole, new.next_branch = depth, whole, UNSCORED
    if last_round:
        task.node = keeper
    else:
        task.next_branch = waiting
    state.n_tasks += n_parts - 1
    return DONE


@inline
def _share(tree: Nodes, parent: int, child: int) -> float:
    """A child's share of the gaps is its share of the known rows, and so of all rows."""
    share = total(tree.counts[child]) / total(tree.counts[parent])
    return share if share > EPSILON else 0.0


@helper
def _move_rows(rows: Rows, start: int, stop: int, moves: Moves, n_parts: int) -> None:
    """Gaps go first in every part, so that each has the same place in all of them.

    Dropped rows go to one more part, beyond the rest. ``slots`` ends up holding each row's part.
    """
    old, spare = _rows_of(rows, start, stop), moves.spare
    starts, next_routes, n_gaps = moves.part_starts, moves.cursors, moves.slot_sizes[0]
    for part in range(n_parts):
        next_routes[part] = n_gaps << 2 | (_LEAVES if part else _STAYS)
    next_routes[n_parts] = 0
    gaps = moves.slot_parts[0] = n_parts + 1  # at first a part of their own, at the front of part 0
    starts[gaps], next_routes[gaps] = 0, _STAYS | (_LEAVES if n_parts > 1 else 0)
    for place in range(len(old.numbers)):
        own: Any = np.uint64(moves.slot_parts[moves.slots[place]])
        route = next_routes[own]
        moves.slots[place], moves.routes[place], next_routes[own] = own, route, route + 4
        _copy_row(old, place, spare, starts[own] + (route >> 2), 1.0)
    for part in range(n_parts - 1, -1, -1):
        for gap in range(n_gaps):
            _copy_row(spare, gap, spare, starts[part] + gap, moves.part_shares[part])
    new = _rows_of(rows, start, start + starts[n_parts])
    for place in range(len(new.numbers)):
        _copy_row(spare, place, new, place, 1.0)


@inline
def _copy_row(source: Rows, place: int, target: Rows, to: int, share: float) -> None:
    to = np.uint64(to)  # type: ignore[assignment]
    target.numbers[to], target.labels[to] = source.numbers[place], source.labels[place]
    target.weights[to] = source.weights[place] * share


@helper
def move_entries(work: Workspace, moves: Moves, scratch: Scratch, part: int, n_parts: int) -> None:
    """Make one share of the sorted lists follow the last split. Each part stays sorted."""
    state = work.state[0]
    if state.n_parts == 0:
        return
    size, new_size = state.stop - state.start, moves.part_starts[state.n_parts]
    for line in range(part, len(work.lists), n_parts):
        entries = work.lists[line][state.start :]
        if state.n_parts <= 2:
            _move_two_ways(entries[:size], moves, scratch.entries)
            _copy(scratch.entries, entries[moves.part_starts[1] : new_size])
        else:
            _move_many_ways(entries[:size], moves, state.n_parts, scratch)
            _copy(scratch.entries, entries[:new_size])


@inline
def _move_two_ways(entries: Ints, moves: Moves, leaving: Ints) -> None:
    """Each entry is written to both sides and counted where it belongs: no branch to mispredict."""
    n_staying = n_leaving = 0
    for place in range(len(entries)):
        if len(entries) > _CACHED_ROUTES:
            prefetch(moves.routes, entries[min(place + 4 * AHEAD, len(entries) - 1)] & PLACE_MASK)
        route: Any = np.int64(moves.routes[entries[place] & PLACE_MASK])
        moved = entries[place] & ~PLACE_MASK | route >> 2
        entries[np.uint64(n_staying)] = leaving[np.uint64(n_leaving)] = moved
        n_staying += route & 1
        n_leaving += route >> 1 & 1


@inline
def _move_many_ways(entries: Ints, moves: Moves, n_parts: int, scratch: Scratch) -> None:
    cursors = scratch.cursors
    for part in range(n_parts + 1):
        cursors[part] = moves.part_starts[part]
    for place in range(len(entries)):
        row = entries[place] & PLACE_MASK
        route = np.int64(moves.routes[row])
        moved = entries[place] & ~PLACE_MASK | route >> 2
        if route & 3 == _STAYS | _LEAVES:
            for part in range(n_parts):
                scratch.entries[np.uint64(cursors[part])] = moved
                cursors[part] += 1
        else:
            own = moves.slots[row]
            to = cursors[own]
            scratch.entries[np.uint64(to)], cursors[own] = moved, to + 1


@inline
def _copy(source: Ints, target: Ints) -> None:
    for place in range(len(target)):
        target[place] = source[place]
