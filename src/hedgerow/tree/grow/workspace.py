"""The arrays that the grower works in. Python makes and enlarges them; kernels fill them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import (
    Flags,
    Floats,
    Indices,
    Ints,
    Records,
    enlarged,
    kernel,
    record,
    run,
)
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.tree.arrays import LEAF, Nodes, blank, with_room
from hedgerow.tree.criteria.entropy import fill_table
from hedgerow.tree.criteria.histogram import Histogram, tally_for
from hedgerow.tree.criteria.numeric import Blocks, blocks_for
from hedgerow.tree.criteria.subsets import Items, items_for
from hedgerow.tree.grow.candidates import CANDIDATE
from hedgerow.tree.grow.sorting import N_TAGS, sort_column

UNSCORED = -1

TASK = record(
    node=np.int64,
    start=np.int64,  # the node's rows are start to stop in `rows` and in every list
    stop=np.int64,
    depth=np.int64,
    whole=np.bool_,  # whether every row weighs 1
    next_branch=np.int64,  # UNSCORED, or the first branch that has not been given its rows
    keeper=np.int64,  # the branch whose rows stay where they are
)
STATE = record(
    n_tasks=np.int64,
    n_nodes=np.int64,
    n_members=np.int64,
    rows_wanted=np.int64,
    # The last split, which the lists have yet to follow:
    start=np.int64,
    stop=np.int64,
    n_parts=np.int64,
)


class Samples(NamedTuple):
    """The training set."""

    values: Floats
    """A line of codes for each column."""
    n_categories: Ints
    """0 for a numeric column."""
    has_missing: Flags
    labels: Indices
    weights: Floats
    n_classes: int

    def weighted(self, weights: Floats) -> "Samples":
        """With other weights, and without the rows that then weigh nothing."""
        kept = weights > 0
        if kept.all():
            return self._replace(weights=weights)
        rows = np.flatnonzero(kept)
        return self._replace(
            values=self.values.take(rows, axis=1), labels=self.labels[rows], weights=weights[rows]
        )


class Columns(NamedTuple):
    """The training table, arranged for growing. It never changes, and all threads share it."""

    values: Floats
    n_categories: Ints
    numeric: Ints
    """The numeric columns, in the order of a workspace's lists."""
    categorical: Ints
    line_of: Ints
    """A column's place in ``numeric`` or in ``categorical``."""
    bins: NDArray[np.unsignedinteger]
    """For each row, its histogram bin in each categorical column."""
    first_bin: Ints
    """Each categorical column's bins start here, with the one for gaps."""
    table: Floats
    """For ``xlogx``."""


class Rows(NamedTuple):
    numbers: Indices
    labels: Indices
    weights: Floats


class Workspace(NamedTuple):
    """A tree being grown, and a stack of the nodes that are still to be split.

    Each task's rows lie above those of the task below it. A row with a gap is in several.
    """

    tree: Nodes
    state: Records
    tasks: Records
    rows: Rows
    lists: Ints
    """For each numeric column, each task's rows as sorted entries."""
    candidates: Records
    sides: Flags
    """For each bin: whether its column's two-way candidate sends it right."""


class Moves(NamedTuple):
    """Where a split sends each row. A slot is 0 for a gap, else a category or side plus 1."""

    spare: Rows
    slots: Indices
    routes: Indices
    """A row's new place times 4, plus 1 if it is in part 0, plus 2 if it is in a later part."""
    slot_counts: Floats
    slot_sizes: Ints
    slot_parts: Ints
    filled: Ints
    """The slots that hold rows."""
    part_starts: Ints
    part_shares: Floats
    cursors: Ints


class Scratch(NamedTuple):
    """What one thread needs to score columns and to move their entries."""

    blocks: Blocks
    items: Items
    tally: Histogram
    labels: Indices
    label_of: Indices
    counts: Floats
    entries: Ints
    cursors: Ints


def arrange(samples: Samples, pool: ThreadPool) -> tuple[Columns, Workspace, Indices]:
    """Set up the root. Also gives each numeric column's rows in order of value."""
    n_rows, n_categories = len(samples.labels), samples.n_categories
    numeric, categorical = np.flatnonzero(n_categories == 0), np.flatnonzero(n_categories)
    whole = bool((samples.weights == 1).all())
    first_bin = np.concatenate([[0], np.cumsum(n_categories[categorical] + 1)])
    columns = Columns(
        samples.values,
        n_categories,
        numeric,
        categorical,
        np.where(n_categories, np.cumsum(n_categories > 0), np.cumsum(n_categories == 0)) - 1,
        np.empty((n_rows, len(categorical)), np.uint16 if first_bin[-1] <= 2**16 else np.uint32),
        first_bin,
        np.zeros(n_rows + 1 if whole else 0),
    )
    counts = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)[None]
    task = np.array([(0, 0, n_rows, 0, whole, UNSCORED, 0)], TASK)
    rows = Rows(np.arange(n_rows, dtype=np.uint32), samples.labels, samples.weights)
    work = workspace_for(columns, counts, task, rows)
    order = np.empty((len(numeric), n_rows), np.uint32)
    tags = (samples.labels & N_TAGS - 1).astype(np.uint8)

    def sort(line: int) -> None:
        sort_column(samples.values[numeric[line]], tags, work.lists[line, :n_rows], order[line])

    filling = pool.submit(lambda table: run(fill_table, table), columns.table)
    pool.map_evenly(sort, range(len(numeric)))
    if len(categorical):
        pool.map(
            lambda part: run(_fill_bins, columns, part.start, part.stop), slices(n_rows, 50_000)
        )
    filling.result()
    return columns, work, order


@kernel
def _fill_bins(columns: Columns, start: int, stop: int) -> None:
    for first in range(start, stop, 512):  # so that these rows' bins stay in the cache
        bins = columns.bins[first : min(first + 512, stop)]
        for line in range(len(columns.categorical)):
            codes, gap = columns.values[columns.categorical[line]][first:], columns.first_bin[line]
            for row in range(len(bins)):
                bins[row, line] = gap + int(codes[row] + 1 if codes[row] == codes[row] else 0)


def workspace_for(columns: Columns, counts: Floats, tasks: Records, rows: Rows) -> Workspace:
    """A workspace whose first nodes have these counts and tasks. Its lists are left to fill."""
    size, spare = len(rows.numbers), 64 + len(rows.numbers) // 16
    tree = blank(len(tasks) + spare, spare, counts.shape[1])
    tree.counts[: len(tasks)] = counts
    tree.nodes["column"][: len(tasks)] = LEAF
    state = np.zeros(1, STATE)
    state["n_tasks"] = state["n_nodes"] = len(tasks)
    capacity = size + size // 4  # for copies of rows with gaps; untouched pages cost nothing
    return Workspace(
        tree,
        state,
        enlarged(tasks, len(tasks) + 64),
        Rows(*(enlarged(array, capacity) for array in rows)),
        np.empty((len(columns.numeric), capacity), np.int64),
        np.zeros(len(columns.values), CANDIDATE),
        np.zeros(columns.first_bin[-1], np.bool_),
    )


def moves_for(columns: Columns, work: Workspace) -> Moves:
    capacity, n_slots = len(work.rows.numbers), _most_slots(columns)
    return Moves(  # type: ignore[call-arg]
        Rows._make(np.empty(2 * capacity, array.dtype) for array in work.rows),
        *np.empty((2, capacity), np.uint32),
        np.zeros((n_slots, work.tree.counts.shape[1])),
        *np.zeros((4, n_slots + 2), np.int64),
        np.empty(n_slots + 2),
        np.empty(n_slots + 2, np.int64),
    )


def scratch_for(columns: Columns, work: Workspace) -> Scratch:
    capacity, n_classes = len(work.rows.numbers), work.tree.counts.shape[1]
    return Scratch(
        blocks_for(capacity, n_classes),
        items_for(_most_slots(columns), n_classes),
        tally_for(columns.first_bin, n_classes),
        np.empty(capacity, np.uint32),
        np.empty(n_classes, np.uint32),
        np.empty(n_classes),
        np.empty(2 * capacity + 1 if len(columns.numeric) else 0, np.int64),
        np.empty(_most_slots(columns) + 2, np.int64),
    )


def _most_slots(columns: Columns) -> int:
    return 1 + int(columns.n_categories.max(initial=2))


def with_more_nodes(columns: Columns, work: Workspace) -> Workspace:
    """Enough for any one split, and in proportion to what there is."""
    extra, state = _most_slots(columns), work.state[0]
    tree, tasks = work.tree, work.tasks
    if state.n_tasks + extra > len(tasks):
        tasks = enlarged(tasks, 2 * len(tasks) + extra)
    if state.n_nodes + extra > len(tree.nodes) or state.n_members + extra > len(tree.members):
        tree = with_room(tree, state.n_nodes + extra, state.n_members + extra)
    return work._replace(tree=tree, tasks=tasks)


def with_more_rows(work: Workspace) -> Workspace:
    wanted, used = work.state[0].rows_wanted, work.tasks[work.state[0].n_tasks - 1].stop
    capacity = wanted + wanted // 4
    lists = np.empty((len(work.lists), capacity), np.int64)
    lists[:, :used] = work.lists[:, :used]
    return work._replace(rows=Rows(*(enlarged(a[:used], capacity) for a in work.rows)), lists=lists)
