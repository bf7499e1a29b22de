"""The arrays that a tree grows in from histograms. Python makes and enlarges them."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import (
    Flags,
    Floats,
    Indices,
    Ints,
    Records,
    inline,
    kernel,
    run,
)
from hedgerow.tree.arrays import Nodes, blank, with_room
from hedgerow.tree.criteria.interface import Targets
from hedgerow.tree.grow.settings import NO_LIMIT, GrowSettings
from hedgerow.tree.tuning.histograms.bins import BinnedTable
from hedgerow.tree.tuning.interactions import carried_over
from hedgerow.tree.tuning.recode import Recoding

_MOST_BEST_FIRST = 10_000
"""A limit of more leaves than this is ignored, since finding the best open node would be slow."""
_FEWEST_SLOTS = 8
"""The histograms that may be held at once take as much memory as the bins, or are this many."""

_PLACE = jit.record(
    start=np.int64,  # the node's range of positions in `rows`
    stop=np.int64,
    depth=np.int64,
    slot=np.int64,  # where its histogram is held
    last_bin=np.int64,  # of a numeric split: the bin of the highest value that goes left
    priority=np.float64,
)
_STATE = jit.record(
    n_nodes=np.int64, n_searched=np.int64, n_members=np.int64, n_open=np.int64, n_free=np.int64
)


class Workspace(NamedTuple):
    """A tree being grown."""

    tree: Nodes
    places: Records
    state: Records
    open_nodes: Ints
    max_nodes: int
    amounts: Floats
    """Each row's two amounts, as ``sums`` describes them."""
    rows: Indices
    spare_rows: Indices
    histograms: Floats
    """The held histograms, of shape (n_slots, n_planes, n_bins)."""
    free_slots: Ints
    sides: Any
    """The side of each bin of the feature that is being split."""


class FirstSplit(NamedTuple):
    """A split that the root of every tree on a binned table must take."""

    stump: Nodes
    goes_right: Flags
    last_bin: int

    @classmethod
    def of(cls, stump: Nodes, recoding: Recoding, table: BinnedTable) -> "FirstSplit":
        feature = stump.nodes[0].column
        codes = table.values[table.sources[feature]].copy()
        recoding.recode(feature, codes)
        stump, goes_right = carried_over(stump, codes)
        last_left = np.argmax(codes == stump.nodes[0].threshold)
        return cls(stump, goes_right, table.by_source[table.sources[feature], last_left])


def open_root(first: FirstSplit, weights: Floats, settings: GrowSettings, work: Workspace) -> None:
    """Give the root a split, unless a side would be too light."""
    on_right = np.einsum("r,r->", weights, first.goes_right)
    if min(on_right, weights.sum() - on_right) < settings.min_branch_weight:
        return
    nodes, members, _ = first.stump
    work.tree.nodes[0], work.places[0].last_bin = nodes[0], first.last_bin
    work.tree.members[: len(members)] = members
    state = work.state[0]
    state.n_members, state.n_searched, state.n_open = len(members), 1, 1
    work.open_nodes[0] = 0


@kernel
def _fill_amounts(
    targets: Targets, weights: Floats, are_classes: bool, amounts: Floats, rows: Indices
) -> int:
    """Write each row's amounts, list the rows that have weight, and count them.

    Adding and subtracting a number larger than any sum rounds an amount as that sum would.
    """
    weight = size = 0.0
    for row in range(len(weights)):
        weight, size = weight + weights[row], size + abs(weights[row] * targets[row])
    weight_offset, offset, n_rows = _rounding_offset(weight), _rounding_offset(size), 0
    for row in range(len(weights)):
        amounts[row, 0] = weights[row] + weight_offset - weight_offset
        product = weights[row] * targets[row] + offset - offset
        amounts[row, 1] = targets[row] if are_classes else product
        rows[np.uint64(n_rows)] = row
        n_rows += int(amounts[row, 0] > 0)
    return n_rows


@inline
def _rounding_offset(number: float) -> float:
    """Three times a power of two that is above the number, and at least 1."""
    power = 1.0
    while power < 1.001 * number:
        power *= 2
    return 3 * power


def new_workspace(
    table: BinnedTable, targets: Targets, weights: Floats, n_classes: int, max_leaves: int | None
) -> Workspace:
    amounts, rows = np.empty((len(weights), 2)), np.empty(len(weights), np.uint32)
    rows = rows[: run(_fill_amounts, targets, weights, n_classes > 0, amounts, rows)]
    shape = n_classes or 2, int(table.starts[-1])
    n_slots = max(_FEWEST_SLOTS, table.by_row.nbytes // (8 * shape[0] * shape[1]))
    n_nodes = 4 + len(rows) // 16
    places, state = np.zeros(n_nodes, _PLACE), np.zeros(1, _STATE)
    places["stop"][0], state["n_free"] = len(rows), n_slots
    return Workspace(
        blank(n_nodes, len(rows) + 2 * int(table.n_categories.max()), n_classes or 3),
        places,
        state,
        np.empty(n_nodes, np.int64),
        2 * max_leaves - 1 if max_leaves and max_leaves <= _MOST_BEST_FIRST else NO_LIMIT,
        amounts,
        rows,
        np.empty_like(rows),
        np.empty((n_slots, *shape)),
        np.arange(n_slots),
        np.empty(shape[1], np.uint8),
    )


@inline
def is_full(work: Workspace, n_categories: int) -> bool:
    """Whether the tree's arrays may lack room for two more children, and their splits' members."""
    state = work.state[0]
    lacks_members = state.n_members + 2 * n_categories > len(work.tree.members)
    return lacks_members or state.n_nodes + 2 > len(work.tree.nodes)


def enlarged(work: Workspace) -> Workspace:
    tree = with_room(work.tree, len(work.tree.nodes), len(work.tree.members))
    places = jit.enlarged(work.places, len(tree.nodes))
    open_nodes = jit.enlarged(work.open_nodes, len(tree.nodes))
    return work._replace(tree=tree, places=places, open_nodes=open_nodes)
