"""Growing a two-way tree from histograms. The loop is::

    while a node is open, and the tree is not large enough:
        take the open node that gains most, and partition its rows
        sum the smaller child's histogram, and subtract it from the parent's for the larger child
        search each child for a split (``search``), and open it if there is one

Without a limit on the leaves, the smallest open node comes first, so that few histograms are held.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import (
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    helper,
    inline,
    kernel,
    run,
)
from hedgerow._runtime.threads import slices
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, Nodes, total
from hedgerow.tree.criteria.interface import SplitRules, add_row, weight_of
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.grow.settings import NO_LIMIT, GrowSettings
from hedgerow.tree.tuning.histograms.amounts import Amounts
from hedgerow.tree.tuning.histograms.bins import BinnedTable, Layout
from hedgerow.tree.tuning.histograms.held import add_rows, collect, subtract
from hedgerow.tree.tuning.histograms.search import (
    MOST_OPENED,
    Search,
    best_feature,
    lacks_room,
    new_search,
)
from hedgerow.tree.tuning.histograms.sums import (
    BinnedNode,
    are_stats_sums,
    measure,
    n_stats_of,
    sums_for,
    whole_gain,
)
from hedgerow.tree.tuning.histograms.workspace import (
    FirstSplit,
    Workspace,
    enlarged,
    is_full,
    new_workspace,
    open_root,
)

_MOST_CLASSES = 8
"""Every bin pays for every class, so with more classes sorting is quicker."""
_CELLS_PER_CALL = 100_000_000
"""The kernel returns after about this much work, a tenth of a second, so that Ctrl-C is heard."""
_NO_SLOT = -1
_USUALLY_OPENED = 32
"""The search starts with room to open one row in this many, and gets more when it needs it."""
_LEFT, _RIGHT, _DIVIDED = 0, 1, 2


class GrownTree(NamedTuple):
    tree: Nodes
    priorities: Floats
    """Under a limit on the leaves, the gain by which each split took its turn."""


def suits_histograms(schema: Schema) -> bool:
    """Whether a tree on these features can be grown from histograms."""
    return len(schema.classes) <= _MOST_CLASSES and len(schema.features) > 0


def grow_binned(
    table: BinnedTable,
    amounts: Amounts,
    rows: Indices,
    settings: GrowSettings,
    first: FirstSplit | None,
    max_leaves: int | None,
    check: Callable[[], None] = lambda: None,
) -> GrownTree:
    """Grow a tree on some rows with sets of categories, like ``grow``.

    ``rows`` is reordered. The root takes the split ``first``, if there is one. ``check`` is called
    now and then, and may stop the job.
    """
    work = new_workspace(
        table, amounts, rows, n_stats_of(settings.criterion, amounts.n_classes), max_leaves
    )
    if first:
        open_root(first, settings, work)
    sum_node(table, amounts, rows, settings, work.histograms.by_bin, work.tree.stats[0])
    work = _grown(table, amounts, settings, work, check)[0]
    state = work.state[0]
    nodes, members, stats = work.tree
    tree = Nodes(nodes[: state.n_nodes], members[: state.n_members], stats[: state.n_nodes])
    tree.nodes["column"][tree.nodes["n_children"] == 0] = LEAF
    if not amounts.n_classes:
        tree = tree._replace(stats=np.zeros((state.n_nodes, 3)))
        run(
            _recount,
            settings.criterion,
            tree,
            work.places,
            work.rows,
            amounts.targets,
            amounts.weights,
        )
    return GrownTree(tree, work.places["priority"][: state.n_nodes])


def sum_node(
    table: BinnedTable,
    amounts: Amounts,
    rows: Indices,
    settings: GrowSettings,
    by_bin: Floats,
    stats: Floats,
) -> None:
    """Add a node's rows to sums by bin, and write the statistics that those do not give."""
    sums = sums_for(table.layout, settings.criterion, amounts.n_classes, amounts.xlogx_table)
    jit.expect(len(rows) * len(table.values))
    for part in slices(len(rows), 1 + _CELLS_PER_CALL // len(table.values)):
        run(add_rows, sums, table, amounts.pairs, rows[part], by_bin)
    run(_measure, sums, amounts.pairs, rows, stats)


@kernel
def _measure(sums: Any, amounts: Floats, rows: Indices, stats: Floats) -> None:
    measure(sums, amounts, rows, stats)


def split_of_sums(
    by_bin: Floats, stats: Floats, table: BinnedTable, amounts: Amounts, settings: GrowSettings
) -> tuple[GrownTree, Ints]:
    """Find the split of a node whose rows are elsewhere, from what ``sum_node`` wrote.

    This gives the node alone, with the mixed bins that were opened. The split is valid only if
    ``table`` has all the node's rows in those bins. A row needs only its bin in one source.
    """
    work = new_workspace(table, amounts, amounts.rows_without(None), len(stats), 1)
    jit.expect(by_bin.size + 20 * len(work.rows))
    work.histograms.by_bin[:], work.tree.stats[0] = by_bin, stats
    work, search = _grown(table, amounts, settings, work, lambda: None)
    nodes, members, all_stats = work.tree
    if not work.state[0].n_open:
        nodes["column"] = LEAF
    node = Nodes(
        nodes[:1], members[: work.state[0].n_members], all_stats[:1, : amounts.n_classes or 3]
    )
    return GrownTree(node, work.places["priority"][:1]), np.flatnonzero(search.opened)


def _grown(
    table: BinnedTable,
    amounts: Amounts,
    settings: GrowSettings,
    work: Workspace,
    check: Callable[[], None],
) -> tuple[Workspace, Search]:
    """Grow a tree whose root has been summed by bin, enlarging the arrays as it needs."""
    settings = amounts.above_rounding(settings)
    layout, n_planes, n_rows = table.layout, amounts.n_classes or 2, len(work.rows)
    n_categories = int(layout.n_categories.max())
    sums = sums_for(layout, settings.criterion, amounts.n_classes, amounts.xlogx_table)
    search = new_search(layout, n_planes, n_rows // _USUALLY_OPENED)
    while not run(_grow, sums, table, settings, work, search, n_categories):
        check()
        if lacks_room(search):
            room = min(n_rows, 2 * int(search.counters[MOST_OPENED]))
            search = new_search(layout, n_planes, room)
        elif is_full(work, n_categories):
            work = enlarged(work)
    return work, search


@kernel
def _grow(
    sums: Any,
    table: BinnedTable,
    settings: GrowSettings,
    work: Workspace,
    search: Search,
    n_categories: int,
) -> bool:
    """Grow for a while, or until the tree's arrays are full. Returns whether it is finished."""
    state, cells = work.state[0], 0
    if state.n_nodes == 0:
        _hold_sums(table.layout, work, state.n_nodes, np.int64(_NO_SLOT))
        state.n_nodes = 1
    while True:
        if is_full(work, n_categories) or cells > _CELLS_PER_CALL:
            return False
        while state.n_searched < state.n_nodes:
            _search_node(sums, table, settings, work, search, state.n_searched)
            if lacks_room(search):
                return False
            state.n_searched += 1
        if state.n_open == 0 or state.n_nodes >= work.max_nodes:
            return True
        index = _pop_best(work)
        _split(sums, table, work, index)
        place = work.places[index]
        cells += (place.stop - place.start + 300) * (len(table.layout.sources) + 4)


@inline
def _search_node(
    sums: Any,
    table: BinnedTable,
    settings: GrowSettings,
    work: Workspace,
    search: Search,
    index: int,
) -> None:
    """Write a node's best split into the tree, and open the node, if it has such a split."""
    state, place, stats = work.state[0], work.places[index], work.tree.stats[index]
    feature = LEAF
    if may_split(stats, place.depth, settings):
        weight = weight_of(settings.criterion, stats)
        rules = SplitRules(
            settings.min_branch_weight, settings.mdl_penalty, True, settings.n_declared_classes
        )
        held, slot = work.histograms, place.slot
        starts, planes = held.starts[slot], held.planes[slot]
        weights = search.weights[: starts[-1]]
        binned = BinnedNode(stats, starts, held.bins[slot], planes, weights, weight, rules)
        rows = work.rows[place.start : place.stop]
        feature = best_feature(sums, table, settings, binned, rows, work.amounts, search)
    if lacks_room(search):
        return
    if feature != LEAF:
        _write_split(table.layout, work, search, index, feature)
    if feature == LEAF or state.n_free < 2:  # a split may need a slot for each child
        work.free_slots[state.n_free], place.slot = place.slot, _NO_SLOT
        state.n_free += 1
    if feature == LEAF:
        return
    place.priority = place.start - place.stop
    if work.max_nodes < NO_LIMIT:
        place.priority = 0.0
        for other in range(len(search.candidates)):
            candidate = search.candidates[other]
            gain = candidate.gain * whole_gain(sums, stats) if candidate.is_valid else 0.0
            place.priority = max(place.priority, gain)
    work.open_nodes[state.n_open] = index
    state.n_open += 1


@inline
def _write_split(layout: Layout, work: Workspace, search: Search, index: int, feature: int) -> None:
    state, node, cut = work.state[0], work.tree.nodes[index], search.cuts[feature]
    node.column, node.first_member = feature, state.n_members
    node.threshold, node.above, work.places[index].last_bin = cut.below, cut.above, cut.last_bin
    if layout.n_categories[feature]:
        slot, source = work.places[index].slot, layout.sources[feature]
        starts = work.histograms.starts[slot]
        for found in work.histograms.bins[slot][starts[source] + 1 : starts[source + 1]]:
            member = work.tree.members[state.n_members]
            member.category = found - layout.starts[source] - 1
            member.branch = search.goes_right[found]
            state.n_members += 1
    node.n_members = state.n_members - node.first_member


@inline
def _pop_best(work: Workspace) -> int:
    """Remove the open node of highest priority from the list, and return it."""
    state, open_nodes, best = work.state[0], work.open_nodes, 0
    for i in range(state.n_open):
        if work.places[open_nodes[i]].priority > work.places[open_nodes[best]].priority:
            best = i
    state.n_open -= 1
    index, open_nodes[best] = open_nodes[best], open_nodes[state.n_open]
    return index


@inline
def _split(sums: Any, table: BinnedTable, work: Workspace, index: int) -> None:
    """Give a node its two children, with their rows, statistics and histograms."""
    state, place, node = work.state[0], work.places[index], work.tree.nodes[index]
    middle = place.start + _partition(table, work, node, place)
    first = node.first_child = state.n_nodes
    node.n_children = 2
    state.n_nodes += 2
    left, right = work.places[first], work.places[first + 1]
    left.start, left.stop, right.start, right.stop = place.start, middle, middle, place.stop
    left.depth = right.depth = place.depth + 1
    is_left_larger = int(middle - place.start > place.stop - middle)
    smaller, larger = first + is_left_larger, first + 1 - is_left_larger
    stats, is_held = work.tree.stats, place.slot != _NO_SLOT
    for child in smaller, larger:
        rows = work.rows[work.places[child].start : work.places[child].stop]
        if child == larger and is_held:
            work.places[larger].slot = place.slot
            if not are_stats_sums(sums):
                measure(sums, work.amounts, rows, stats[larger])
            n_sums = stats.shape[1] if are_stats_sums(sums) else work.histograms.planes.shape[1]
            for k in range(n_sums):
                stats[larger, k] = stats[index, k] - stats[smaller, k]
        else:
            add_rows(sums, table, work.amounts, rows, work.histograms.by_bin)
            measure(sums, work.amounts, rows, stats[child])
            _hold_sums(table.layout, work, child, place.slot)


@helper
def _partition(table: BinnedTable, work: Workspace, node: Record, place: Record) -> int:
    """Move a node's rows that go left before the others, keeping their order, and count them."""
    layout, sides = table.layout, work.sides
    source = layout.sources[node.column]
    bins, values = table.by_row[:, source], table.values[source]
    if not node.n_members:
        for own in range(layout.starts[source + 1] - layout.starts[source]):
            sides[own] = _RIGHT if own > place.last_bin else _LEFT
        sides[0] = _RIGHT if layout.fills[node.column] > 0 else _LEFT
        if np.isnan(layout.only_values[layout.starts[source] + place.last_bin]):
            sides[place.last_bin] = _DIVIDED
    for member in range(node.first_member, node.first_member + node.n_members):
        sides[1 + work.tree.members[member].category] = work.tree.members[member].branch
    rows, spare, threshold = work.rows[place.start : place.stop], work.spare_rows, node.threshold
    n_left = n_right = 0
    for i in range(len(rows)):
        row = rows[i]
        side: Any = np.int64(sides[bins[row]])
        if side == _DIVIDED:
            side = np.int64(values[row] > threshold)
        rows[np.uint64(n_left)] = spare[np.uint64(n_right)] = row
        n_left, n_right = n_left + 1 - side, n_right + side
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return n_left


@helper
def _hold_sums(layout: Layout, work: Workspace, index: int, parent_slot: Any) -> None:
    """Make the sums by bin a node's histogram, and take them from its parent's if that is held."""
    state, place, stats = work.state[0], work.places[index], work.tree.stats[index]
    state.n_free -= 1
    place.slot, held = work.free_slots[state.n_free], work.histograms
    if parent_slot == _NO_SLOT:
        collect(held, layout.starts, place.slot)
    else:
        subtract(held, parent_slot, place.slot)
    planes = held.planes[place.slot]
    for plane in range(len(planes)):
        stats[plane] = total(planes[plane][: held.starts[place.slot, 1]])


@kernel
def _recount(
    criterion: Any, tree: Nodes, places: Records, rows: Indices, targets: Floats, weights: Floats
) -> None:
    """Sum each node's statistics again, from targets and weights that were not rounded."""
    for index in range(len(tree.nodes) - 1, -1, -1):
        stats, first = tree.stats[index], tree.nodes[index].first_child
        if tree.nodes[index].column != LEAF:
            for k in range(len(stats)):
                stats[k] = tree.stats[first, k] + tree.stats[first + 1, k]
            continue
        for row in rows[places[index].start : places[index].stop]:
            add_row(criterion, stats, targets[row], weights[row])
