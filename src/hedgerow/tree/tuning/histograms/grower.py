"""Growing a two-way tree from histograms. The loop is::

    while a node is open, and the tree is not large enough:
        take the open node that gains most, and partition its rows
        sum the smaller child's histogram, and subtract it from the parent's for the larger child
        search each child for a split (``search``), and open it if there is one

Without a limit on the leaves, the smallest open node comes first, so that few histograms are held.
The rows' amounts are rounded so that every sum and difference is exact. So a bin that subtraction
empties is exactly empty, and the order of the rows plays no part.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.intrinsics import AHEAD, prefetch
from hedgerow._runtime.jit import (
    Floats,
    Indices,
    Record,
    Records,
    helper,
    inline,
    kernel,
    run,
)
from hedgerow.core.samples import Samples
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, Nodes, clear, total
from hedgerow.tree.criteria.deviance import SquaredError, Tweedie, new_category_list
from hedgerow.tree.criteria.interface import SplitRules, weight_of
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.grow.settings import NO_LIMIT, GrowSettings
from hedgerow.tree.tuning.histograms.bins import BinnedTable
from hedgerow.tree.tuning.histograms.search import Search, best_feature, new_search
from hedgerow.tree.tuning.histograms.sums import (
    BinnedNode,
    ClassSums,
    NumberSums,
    add_to_bin,
    square_of,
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

FEWEST_ROWS = 50_000
_MOST_CLASSES = 8
_MOST_CATEGORIES = 1_000
"""Every node pays for a whole histogram, so with fewer rows or longer histograms sorting wins."""
_CELLS_PER_CALL = 100_000_000
"""The kernel returns after about this much work, a tenth of a second, so that Ctrl-C is heard."""
_NO_SLOT = -1
_ROUNDING = 1e-12
"""A squared error below this share of the root's sum of squares is taken for rounding error."""
_LEFT, _RIGHT, _DIVIDED = 0, 1, 2


def suits_histograms(schema: Schema, n_rows: int, settings: GrowSettings) -> bool:
    """Whether a tree on these recoded features grows sooner from histograms than by sorting."""
    return (
        n_rows > FEWEST_ROWS
        and not isinstance(settings.criterion, Tweedie)
        and len(schema.classes) <= _MOST_CLASSES
        and len(schema.features) > 0
        and schema.n_categories.max() <= _MOST_CATEGORIES
    )


def grow_binned(
    table: BinnedTable,
    samples: Samples,
    settings: GrowSettings,
    first: FirstSplit | None,
    max_leaves: int | None,
    check: Callable[[], None],
) -> Nodes:
    """Grow a tree by entropy or squared error, with sets of categories, as ``grow`` would.

    The samples are those that were binned, and may have weights of 0. The root takes the split
    ``first``, if there is one. ``check`` is called now and then, and may stop the job.
    """
    targets, weights, n_classes = samples.labels, samples.weights, samples.n_classes
    jit.expect(table.by_row.size)
    work = new_workspace(table, targets, weights, n_classes, max_leaves)
    if first:
        open_root(first, weights, settings, work)
    n_categories, n_bins = int(table.n_categories.max(initial=0)), int(table.starts[-1])
    sums: Any
    if n_classes:
        whole_total = int(weights.sum()) if (weights == np.floor(weights)).all() else 0
        lookup = settings.criterion.precompute(whole_total * (whole_total <= 2 * len(weights)))
        sums = ClassSums.of(lookup, n_categories, n_bins, n_classes)
    else:
        sums = NumberSums(SquaredError(), new_category_list(n_categories))
        rounding = _ROUNDING * float(np.einsum("r,r->", work.amounts[:, 1], targets))
        settings = settings._replace(max_leaf_errors=max(settings.max_leaf_errors, rounding))
    search = new_search(table, work.histograms.shape[1])
    while not run(_grow, sums, table, settings, work, search, n_categories):
        check()
        work = enlarged(work) if is_full(work, n_categories) else work
    state = work.state[0]
    nodes, members, stats = work.tree
    tree = Nodes(nodes[: state.n_nodes], members[: state.n_members], stats[: state.n_nodes])
    tree.nodes["column"][tree.nodes["n_children"] == 0] = LEAF
    if not n_classes:
        run(_recount, tree, work.places, work.rows, targets, weights)
    return tree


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
        _sum_rows(sums, table, work, state.n_nodes)
        state.n_nodes = 1
    while state.n_nodes < work.max_nodes:
        if is_full(work, n_categories) or cells > _CELLS_PER_CALL:
            return False
        for index in range(state.n_searched, state.n_nodes):
            _search_node(sums, table, settings, work, search, index)
        state.n_searched = state.n_nodes
        if state.n_open == 0:
            break
        index = _pop_best(work)
        _split(sums, table, work, index)
        place = work.places[index]
        cells += (place.stop - place.start + 1_000) * (len(table.sources) + 4)
    return True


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
        binned = BinnedNode(stats, work.histograms[place.slot], search.weights, weight, rules)
        rows = work.rows[place.start : place.stop]
        feature = best_feature(sums, table, settings, binned, rows, work.amounts, search)
    if feature == LEAF or state.n_free < 2:  # a split may need a slot for each child
        work.free_slots[state.n_free], place.slot = place.slot, _NO_SLOT
        state.n_free += 1
    if feature == LEAF:
        return
    _write_split(table, work, search, index, feature)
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
def _write_split(
    table: BinnedTable, work: Workspace, search: Search, index: int, feature: int
) -> None:
    state, node, cut = work.state[0], work.tree.nodes[index], search.cuts[feature]
    node.column, node.first_member = feature, state.n_members
    node.threshold, node.above, work.places[index].last_bin = cut.below, cut.above, cut.last_bin
    first = table.starts[table.sources[feature]] + 1
    for category in range(table.n_categories[feature]):
        if search.weights[first + category] > 0:
            member = work.tree.members[state.n_members]
            member.category, member.branch = category, search.goes_right[first + category]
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
    _sum_rows(sums, table, work, smaller)
    if place.slot == _NO_SLOT:
        _sum_rows(sums, table, work, larger)
        return
    work.places[larger].slot = place.slot
    stats = work.tree.stats
    for k in range(stats.shape[1]):
        stats[larger, k] = stats[index, k] - stats[smaller, k]
    for plane in range(work.histograms.shape[1]):
        whole = work.histograms[place.slot, plane]
        part = work.histograms[work.places[smaller].slot, plane]
        for i in range(len(whole)):
            whole[i] -= part[i]


@helper
def _partition(table: BinnedTable, work: Workspace, node: Record, place: Record) -> int:
    """Move a node's rows that go left before the others, keeping their order, and count them."""
    source, sides = table.sources[node.column], work.sides
    bins, values = table.by_source[source], table.values[source]
    for own in range(table.starts[source + 1] - table.starts[source]):
        sides[own] = _RIGHT if own > place.last_bin else _LEFT
    sides[0] = _RIGHT if table.fills[node.column] > 0 else _LEFT
    if np.isnan(table.only_values[table.starts[source] + place.last_bin]):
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
def _sum_rows(sums: Any, table: BinnedTable, work: Workspace, index: int) -> None:
    """Sum a node's histogram in a free slot, and its statistics."""
    state, place, stats = work.state[0], work.places[index], work.tree.stats[index]
    state.n_free -= 1
    place.slot = work.free_slots[state.n_free]
    planes, rows = work.histograms[place.slot], work.rows[place.start : place.stop]
    by_row, starts, amounts, squares = table.by_row, table.starts, work.amounts, 0.0
    for plane in range(len(planes)):
        clear(planes[plane])
    width = by_row.shape[1]
    for i in range(len(rows)):
        coming = np.int64(rows[np.uint64(min(i + AHEAD, len(rows) - 1))])
        prefetch(by_row, coming * width)
        prefetch(by_row, coming * width + width - 1)
        prefetch(amounts, 2 * coming)
        bins, weight, amount = by_row[rows[i]], amounts[rows[i], 0], amounts[rows[i], 1]
        squares += square_of(sums, weight, amount)
        for source in range(width):
            add_to_bin(sums, planes, np.uint64(starts[source] + bins[source]), weight, amount)
    stats[len(stats) - 1] = squares
    for plane in range(len(planes)):
        stats[plane] = total(planes[plane][: starts[1]])


@kernel
def _recount(tree: Nodes, places: Records, rows: Indices, targets: Floats, weights: Floats) -> None:
    """Sum each node's statistics again, from targets and weights that were not rounded."""
    for index in range(len(tree.nodes) - 1, -1, -1):
        stats, first = tree.stats[index], tree.nodes[index].first_child
        if tree.nodes[index].column != LEAF:
            for k in range(len(stats)):
                stats[k] = tree.stats[first, k] + tree.stats[first + 1, k]
            continue
        weight = summed = squares = 0.0
        for row in rows[places[index].start : places[index].stop]:
            weight += weights[row]
            summed += weights[row] * targets[row]
            squares += weights[row] * targets[row] * targets[row]
        stats[0], stats[1], stats[2] = weight, summed, squares
