"""The arrays that the grower works in. Python makes and enlarges them; kernels fill them.

The nodes that are still to be split form a stack. Each owns one range of positions, the same in
the row arrays and in every numeric feature's sorted entries, above that of the node below it::

    stack        | node 4          | node 9    | node 10 |  <- top
    rows         | . . . . . . . . | . . . . . | . . . . |  free ...
    entries[0]   | . . . . . . . . | . . . . . | . . . . |  free ...
    entries[1]   | . . . . . . . . | . . . . . | . . . . |  free ...

A row whose split feature is missing goes to every child with a fraction of its weight, as in
C4.5. So the children may need more positions than their parent, and take them from the free end.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Records, enlarged, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import LEAF, Nodes, blank, with_room
from hedgerow.tree.criteria.entries import ROW_MASK
from hedgerow.tree.criteria.interface import Criterion, FeatureSet, RowArrays, Targets
from hedgerow.tree.grow.candidates import CANDIDATE
from hedgerow.tree.grow.sorting import sort_features

UNSCORED = -1
_CELLS_PER_SORT = 50_000
"""Features are sorted in tasks of about this many cells, so that small ones share a task."""
_SMALL_WHOLE_WEIGHT = 16
"""Whole weights are small up to this mean. A criterion may keep a table as long as their sum."""

_STACK_RECORD = jit.record(
    node=np.int64,
    start=np.int64,  # the node's range of positions
    stop=np.int64,
    depth=np.int64,
    unit_weights=np.bool_,  # whether every row weighs 1
    whole_weights=np.bool_,
    next_branch=np.int64,  # UNSCORED, or the first branch that has not been given its rows
    largest_branch=np.int64,  # among the children to be split further; its rows stay at `start`
)
_STATE = jit.record(
    stack_size=np.int64,
    n_nodes=np.int64,
    n_members=np.int64,
    rows_needed=np.int64,
    # The last split, by which the sorted entries have yet to be partitioned:
    start=np.int64,
    stop=np.int64,
    n_segments=np.int64,
)


class Binned(NamedTuple):
    """The categorical part of a ``FeatureSet``, which pruning reuses as it is quick to read."""

    bins: NDArray[np.unsignedinteger]
    index_in_kind: Ints
    first_bin: Ints


class Workspace(NamedTuple):
    """A tree being grown, and the stack of its nodes that are still to be split."""

    tree: Nodes
    """The nodes so far, whose ``stats`` are the criterion's."""
    state: Records
    stack: Records
    rows: RowArrays
    entries: Ints
    """Each numeric feature's sorted entries, of shape (n_numeric, capacity)."""
    candidates: Records
    goes_right: Flags
    """For each category's bin, whether its feature's best two-set split sends it right."""


class SplitPlan(NamedTuple):
    """The destination of each row under the current split. ``partition`` defines the terms."""

    spare_rows: RowArrays
    buckets: Indices
    """Each row's bucket and, once the rows have moved, its segment."""
    routes: Indices
    """Each row's position in its segment times 4, plus 1 if in segment 0, plus 2 if in a later."""
    bucket_stats: Floats
    bucket_sizes: Ints
    bucket_segments: Ints
    filled: Ints
    """The buckets that hold rows, without the one for missing values."""
    segment_starts: Ints
    missing_shares: Floats
    """For each segment, the factor on the weight of a row whose value is missing."""
    cursors: Ints


class ThreadScratch(NamedTuple):
    """One thread's working arrays for scoring features and partitioning their entries."""

    for_criterion: Any
    entries: Ints
    cursors: Ints


def start_tree(
    samples: Samples, criterion: Criterion, pool: ThreadPool
) -> tuple[FeatureSet, Workspace, Indices]:
    """Sort and bin the features, and put the root on the stack.

    The last result is, for each numeric feature, the rows in order of value.
    """
    values, targets, n_categories = samples.values, samples.labels, samples.n_categories
    sizes = n_categories.tolist()
    n_rows = len(targets)
    numeric = (n_categories == 0).nonzero()[0]
    categorical = n_categories.nonzero()[0]
    in_kind = np.empty(len(sizes), np.int64)
    in_kind[numeric], in_kind[categorical] = np.arange(len(numeric)), np.arange(len(categorical))
    first_bin = np.array([0, *accumulate(size + 1 for size in sizes if size)])
    bins = np.empty((n_rows, len(categorical)), np.uint16 if first_bin[-1] <= 2**16 else np.uint32)
    features = FeatureSet(
        values, n_categories, numeric, categorical, in_kind, bins, first_bin, None
    )

    rows = RowArrays(np.arange(n_rows, dtype=np.uint32), targets, samples.weights)
    work = _with_root(features, rows, criterion, samples.n_classes, bool(samples.has_missing.any()))
    order = np.empty((len(numeric), n_rows), np.uint32)
    tags = criterion.row_tags(targets)

    def sort(some: slice) -> None:
        sort_features(values, numeric[some], tags, work.entries[some], order[some])

    total = samples.weights.sum() if work.stack[0].whole_weights else 0
    is_small = total <= _SMALL_WHOLE_WEIGHT * n_rows
    precomputed = pool.submit(criterion.precompute, int(total) if is_small else 0)
    pool.map(sort, slices(len(numeric), 1 + _CELLS_PER_SORT // n_rows))
    if len(categorical):
        pool.map(lambda s: run(_fill_bins, features, s.start, s.stop), slices(n_rows, 50_000))
    return features._replace(precomputed=precomputed.result()), work, order


def _with_root(
    features: FeatureSet, rows: RowArrays, criterion: Criterion, n_classes: int, may_grow: bool
) -> Workspace:
    stats = criterion.root_stats(*rows[1:], n_classes)
    are_ones = not np.count_nonzero(rows.weights != 1)
    are_whole = are_ones or not np.count_nonzero(rows.weights != np.floor(rows.weights))
    root = np.array([(0, 0, len(rows.indices), 0, are_ones, are_whole, UNSCORED, 0)], _STACK_RECORD)
    return new_workspace(features, stats[None], root, rows, may_grow)


def reweighted(
    features: FeatureSet, start: Workspace, targets: Targets, weights: Floats, criterion: Criterion
) -> Workspace:
    """Copy a workspace from ``start_tree`` with new weights, dropping rows that weigh nothing.

    The targets may be new too, if their ``row_tags`` are the same.
    """
    kept, positions = np.flatnonzero(weights > 0), np.full(len(weights), -1, np.int32)
    positions[kept] = np.arange(len(kept))
    rows = RowArrays(kept.astype(np.uint32), targets[kept], weights[kept])
    work = _with_root(features, rows, criterion, start.tree.stats.shape[1], False)
    run(_keep_entries, start.entries, positions, work.entries)
    return work


@kernel
def _keep_entries(entries: Ints, positions: NDArray[np.int32], kept: Ints) -> None:
    """Copy the entries of the rows that have a new position, and give them that position."""
    for feature in range(len(entries)):
        source, out, size = entries[feature], kept[feature], 0
        for i in range(len(positions)):
            position = positions[source[i] & ROW_MASK]
            out[np.uint64(size)] = source[i] & ~ROW_MASK | position
            size += int(position >= 0)


@kernel
def _fill_bins(features: FeatureSet, start: int, stop: int) -> None:
    """Compute the histogram bin of some rows in each categorical feature."""
    for first in range(start, stop, 512):  # so that these rows' bins stay in the cache
        bins = features.bins[first : min(first + 512, stop)]
        for i in range(len(features.categorical)):
            codes = features.values[features.categorical[i]][first:]
            offset = features.first_bin[i]
            for row in range(len(bins)):
                bins[row, i] = offset + int(codes[row] + 1 if codes[row] == codes[row] else 0)


def new_workspace(
    features: FeatureSet, stats: Floats, stack: Records, rows: RowArrays, may_grow: bool = True
) -> Workspace:
    """Allocate a workspace for the nodes on ``stack``. The caller fills in its sorted entries.

    ``may_grow`` leaves room from the start for the copies of rows with missing values.
    """
    size = len(rows.indices)
    spare = 64 + max(size // 16, min(size // 2, 2_000))
    tree = blank(len(stack) + spare, spare, stats.shape[1])
    tree.stats[: len(stack)] = stats
    tree.nodes["column"][: len(stack)] = LEAF
    state = np.zeros(1, _STATE)
    state["stack_size"] = state["n_nodes"] = len(stack)
    capacity = size + 1 + (size // 4 if may_grow else 0)
    return Workspace(
        tree,
        state,
        enlarged(stack, len(stack) + 64),
        RowArrays(*(enlarged(array, capacity) for array in rows)),
        np.empty((len(features.numeric), capacity), np.int64),
        np.zeros(len(features.values), CANDIDATE),
        np.zeros(features.first_bin[-1], np.bool_),
    )


def new_plan(features: FeatureSet, work: Workspace) -> SplitPlan:
    capacity = len(work.rows.indices)
    n_buckets = _max_buckets(features)
    return SplitPlan(  # type: ignore[call-arg]
        RowArrays._make(np.empty(2 * capacity, array.dtype) for array in work.rows),
        *np.empty((2, capacity), np.uint32),
        np.zeros((n_buckets, work.tree.stats.shape[1])),
        *np.zeros((4, n_buckets + 2), np.int64),
        np.empty(n_buckets + 2),
        np.empty(n_buckets + 2, np.int64),
    )


def new_scratch(features: FeatureSet, criterion: Criterion, work: Workspace) -> ThreadScratch:
    capacity = len(work.rows.indices)
    return ThreadScratch(
        criterion.new_scratch(features, capacity, work.tree.stats.shape[1]),
        np.empty(2 * capacity + 1 if len(features.numeric) else 0, np.int64),
        np.empty(_max_buckets(features) + 2, np.int64),
    )


def _max_buckets(features: FeatureSet) -> int:
    return 1 + int(features.n_categories.max(initial=2))


def with_more_nodes(features: FeatureSet, work: Workspace) -> Workspace:
    """Enlarge the workspace's tree and stack, if they lack room for any one split."""
    extra = _max_buckets(features)
    state = work.state[0]
    tree = work.tree
    stack = work.stack
    if state.stack_size + extra > len(stack):
        stack = enlarged(stack, 2 * len(stack) + extra)
    if state.n_nodes + extra > len(tree.nodes) or state.n_members + extra > len(tree.members):
        tree = with_room(tree, state.n_nodes + extra, state.n_members + extra)
    return work._replace(tree=tree, stack=stack)


def with_more_rows(work: Workspace) -> Workspace:
    """Enlarge the workspace to hold ``state.rows_needed`` rows, and a quarter more."""
    needed, used = work.state[0].rows_needed, work.stack[work.state[0].stack_size - 1].stop
    entries = np.empty((len(work.entries), needed + needed // 4), np.int64)
    entries[:, :used] = work.entries[:, :used]
    rows = RowArrays(*(enlarged(array[:used], entries.shape[1]) for array in work.rows))
    return work._replace(rows=rows, entries=entries)
