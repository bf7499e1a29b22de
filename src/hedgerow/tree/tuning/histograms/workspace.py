"""The arrays that a tree grows in from histograms. Python makes and enlarges them."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Records, inline
from hedgerow.tree.arrays import Nodes, blank, with_room
from hedgerow.tree.grow.settings import NO_LIMIT, GrowSettings
from hedgerow.tree.tuning.histograms.amounts import Amounts
from hedgerow.tree.tuning.histograms.bins import BinnedTable
from hedgerow.tree.tuning.histograms.held import Histograms, new_histograms
from hedgerow.tree.tuning.interactions import carried_over
from hedgerow.tree.tuning.recode import Recoding

_FEWEST_SLOTS = 8
"""The histograms that may be held at once take about half the bins' memory, or are this many."""
_SLOTS_FOR_SMALLEST_FIRST = 36
"""If the smallest node is always split first, no table of 2 ** 32 rows has this many open."""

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
    """Each row's two amounts."""
    rows: Indices
    spare_rows: Indices
    histograms: Histograms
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
        codes = recoding.codes_of(feature, table.values)
        stump, goes_right = carried_over(stump, codes)
        last_left = np.argmax(codes == stump.nodes[0].threshold)
        return cls(stump, goes_right, table.by_row[last_left, recoding.sources[feature]])


def open_root(first: FirstSplit, settings: GrowSettings, work: Workspace) -> None:
    """Give the root a split, unless a side would be too light."""
    sides = np.bincount(first.goes_right[work.rows], work.amounts[work.rows, 0], 2)
    if sides.min() < settings.min_branch_weight:
        return
    nodes, members, _ = first.stump
    work.tree.nodes[0], work.places[0].last_bin = nodes[0], first.last_bin
    work.tree.members[: len(members)] = members
    state = work.state[0]
    state.n_members, state.n_searched, state.n_open = len(members), 1, 1
    work.open_nodes[0] = 0


def new_workspace(
    table: BinnedTable, amounts: Amounts, rows: Indices, n_stats: int, max_leaves: int | None
) -> Workspace:
    n_planes, n_bins = amounts.n_classes or 2, int(table.layout.starts[-1])
    max_nodes, most_slots = NO_LIMIT, _SLOTS_FOR_SMALLEST_FIRST
    if max_leaves:
        max_nodes, most_slots = 2 * max_leaves - 1, max_leaves + 3
    n_slots = min(most_slots, max(_FEWEST_SLOTS, table.by_row.nbytes // (16 * n_planes * n_bins)))
    n_nodes = 4 + min(len(rows) // 16, max_nodes)
    places, state = np.zeros(n_nodes, _PLACE), np.zeros(1, _STATE)
    places["stop"][0], state["n_free"] = len(rows), n_slots
    n_members = 4 * (n_nodes + int(table.layout.n_categories.max()))
    return Workspace(
        blank(n_nodes, n_members, n_stats),
        places,
        state,
        np.empty(most_slots, np.int64),
        max_nodes,
        amounts.pairs,
        rows,
        np.empty_like(rows),
        new_histograms(table.layout, n_planes, n_slots),
        np.arange(n_slots),
        np.empty(n_bins, np.uint8),
    )


@inline
def is_full(work: Workspace, n_categories: int) -> bool:
    """Whether the tree's arrays may lack room for two more children, and their splits' members."""
    state = work.state[0]
    lacks_members = state.n_members + 2 * n_categories > len(work.tree.members)
    return lacks_members or state.n_nodes + 2 > len(work.tree.nodes)


def enlarged(work: Workspace) -> Workspace:
    """Double the tree's room for nodes or for members, whichever is full."""
    state, (nodes, members, _) = work.state[0], work.tree
    if state.n_nodes + 2 <= len(nodes):
        return work._replace(
            tree=work.tree._replace(members=jit.enlarged(members, 2 * len(members)))
        )
    tree = with_room(work.tree, len(nodes), 0)
    return work._replace(tree=tree, places=jit.enlarged(work.places, len(tree.nodes)))
