"""Growing a tree depth first, from features that are sorted once. The loop is::

    while the stack is not empty:
        score:      the criterion finds each feature's best split of the node on top
        split:      choose a feature, add the children, partition the rows, and push the children
        partition:  partition each numeric feature's sorted entries in the same way

``workspace`` describes the arrays. Threads share the features of a large node, in the first and
last stages. Small nodes are copied out in batches; one thread grows all the subtrees of a batch.
Every sum runs over one node's rows in one order, so the tree is the same for any thread count.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Records, kernel, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import Nodes, graft
from hedgerow.tree.criteria import interface
from hedgerow.tree.criteria.interface import (
    FeatureSet,
    NodeView,
    SplitRules,
    Targets,
    score_features,
)
from hedgerow.tree.grow import partition, workspace
from hedgerow.tree.grow.candidates import choose_feature
from hedgerow.tree.grow.partition import DONE, partition_entries, row_range, split_node
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.workspace import UNSCORED, Binned, SplitPlan, Workspace

_SCORE, _SPLIT, _PARTITION, _ALL_STAGES = 1, 2, 4, 7

STEPS_PER_CELL = 12
"""The rough number of inner-loop steps that growing takes for one feature of one row."""
_CELLS_PER_CALL = 30_000_000
"""A kernel returns after about this much work, a tenth of a second, so that Ctrl-C is heard."""
_MAX_BATCH_CELLS = 4_000_000
"""The most cells in a batch of small nodes. Batches are copies, so this bounds their memory."""
CELLS_TO_SHARE_A_TREE = 400_000
"""On fewer cells than this, several threads grow one tree more slowly than one thread does."""
_MOST_COUNTS_SIDE_BY_SIDE = 25_000_000
"""Above this many rows times classes, trees grow one at a time: each may take over 200 MB."""
_CELLS_HELD_TOGETHER = 4_000_000
"""With fewer cells and class counts in all, the arrays of every fold's tree are held at once."""

Finished = TypeVar("Finished")


class Grown(NamedTuple):
    tree: Nodes
    """The nodes, with children after parents. Thresholds are the highest values that go left."""
    order: Indices
    """For each numeric feature, the rows in order of value."""
    binned: Binned


class Fold(NamedTuple):
    """The weight of each row that a tree is grown without, and the targets that it is grown on."""

    held: Floats
    targets: Targets


def grow(samples: Samples, settings: GrowSettings, pool: ThreadPool) -> Grown:
    """Grow a full tree with ``settings.criterion``, whose statistics become its ``stats``."""
    jit.expect(samples.values.size * STEPS_PER_CELL)
    features, work, order = workspace.start_tree(samples, settings.criterion, pool)
    with task("Growing the tree", float(samples.weights.sum())) as advance:
        tree = _Grower(features, settings, work, pool, advance).grow(pool.size)
    return Grown(tree, order, Binned(features.bins, features.index_in_kind, features.first_bin))


def has_many_counts(samples: Samples) -> bool:
    """Whether the class counts of a full tree may be too large to grow several trees at once."""
    return len(samples.labels) * samples.n_classes > _MOST_COUNTS_SIDE_BY_SIDE


def grow_each(
    samples: Samples,
    settings: GrowSettings,
    folds: Sequence[Fold],
    pool: ThreadPool,
    finish: Callable[[Nodes], Finished],
    meanwhile: Callable[[], object],
) -> list[Finished]:
    """Grow a tree without each fold's held-out weights, and a last tree on all the rows.

    The features are sorted only once. A large tree goes to ``finish`` as soon as it is grown, so
    that its arrays can be freed. ``meanwhile`` may be called while small trees grow.
    """
    n_trees = len(folds) + 1
    jit.expect(n_trees * samples.values.size * STEPS_PER_CELL)
    features, start = workspace.start_tree(samples, settings.criterion, pool)[:2]

    def without(fold: Fold) -> Workspace:
        weights = samples.weights - fold.held
        return workspace.reweighted(features, start, fold.targets, weights, settings.criterion)

    def grower_of(work: Workspace) -> _Grower:
        return _Grower(features, settings, work, pool, advance)

    def grown(work: Workspace, n_threads: int = 1) -> Finished:
        return finish(grower_of(work).grow(n_threads))

    whole = Fold(np.zeros(1), samples.labels)
    total = n_trees * samples.weights.sum() - sum(fold.held.sum() for fold in folds)
    with task("Choosing the tree's size", float(total)) as advance:
        if has_many_counts(samples):
            return [grown(without(fold), pool.size) for fold in [*folds, whole]]
        n_counts = len(samples.labels) * samples.n_classes
        if n_trees * (samples.values.size + n_counts) < _CELLS_HELD_TOGETHER:
            # Two threads in Python only hand its lock to and fro, so the kernels are kept apart.
            jobs = [partial(grower_of(work).grow, 1) for work in [*map(without, folds), start]]
            everything: list[Callable[[], Any]] = [meanwhile, *jobs]
            results = pool.map(lambda job: job(), everything)
            return list(map(finish, results[1:]))
        if n_trees == pool.size:  # the last needs no copy once the others have theirs
            return pool.map(grown, [*map(without, folds), start])
        if n_trees > pool.size > 1 or samples.values.size < CELLS_TO_SHARE_A_TREE:
            return pool.map(lambda fold: grown(without(fold)), [*folds, whole])
        return [*(grown(without(fold), pool.size) for fold in folds), grown(start, pool.size)]


def candidates_at_root(
    samples: Samples, settings: GrowSettings
) -> tuple[Records, int, float, Flags]:
    """Score the root: each feature's best split, the best feature, and the least gain allowed.

    The last result is ``Workspace.goes_right``, the side of each category in a split into sets.
    """
    jit.expect(samples.values.size * 3)
    features, work, _ = workspace.start_tree(samples, settings.criterion, ThreadPool())
    _Grower(features, settings, work, ThreadPool(), ignore).run_stages(_SCORE)
    best, min_gain = run(choose_feature, work.candidates, samples.n_categories, settings)
    return work.candidates, best, min_gain, work.goes_right


def _results(subtrees: list[tuple[Ints, Future[Nodes]]]) -> Iterator[tuple[Ints, Nodes]]:
    """Wait for each subtree, and empty the list, so that it keeps none of them in memory."""
    while subtrees:
        roots, future = subtrees.pop(0)
        yield roots, future.result()


class _Grower:
    """The driver that splits the nodes on one workspace's stack until none is left."""

    def __init__(
        self,
        features: FeatureSet,
        settings: GrowSettings,
        work: Workspace,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        self.features, self.settings, self.pool, self.advance = features, settings, pool, advance
        self._use(work)

    def _use(self, work: Workspace) -> None:
        self.work, self.state = work, work.state[0]
        self.plan = workspace.new_plan(self.features, work)
        self.scratch = [workspace.new_scratch(self.features, self.settings.criterion, work)]

    def _make_room(self, status: int) -> None:
        if status == partition.NEEDS_NODES:
            self.work = workspace.with_more_nodes(self.features, self.work)
        elif status == partition.NEEDS_ROWS:
            self._use(workspace.with_more_rows(self.work))

    def _tree(self) -> Nodes:
        (nodes, members, stats), n_nodes = self.work.tree, self.state.n_nodes
        return Nodes(nodes[:n_nodes], members[: self.state.n_members], stats[:n_nodes])

    def _weight_on_stack(self) -> float:
        stats = self.work.tree.stats[self.work.stack["node"][: self.state.stack_size]]
        return float(interface.weight_of(self.settings.criterion, stats.sum(axis=0)))

    def grow(self, n_threads: int) -> Nodes:
        """Grow from the root, in this thread alone or with all of the pool's."""
        if not run(partition.may_split, self.work.tree.stats[0], 0, self.settings):
            return self._tree()
        n_features = len(self.features.values)
        n_rows = int(self.work.stack["stop"][0])
        max_batch_rows = max(n_rows // 64, _MAX_BATCH_CELLS // max(1, n_features))
        batch_rows = min(n_rows // (3 * n_threads), max_batch_rows)
        return self.grow_serially() if n_threads == 1 else self.grow_in_parallel(batch_rows)

    def grow_serially(self) -> Nodes:
        """Split all the nodes on the stack in this thread, and return the tree."""
        is_watched = self.advance is not ignore
        left = self._weight_on_stack() if is_watched else 0.0
        while self.state.stack_size:
            self.pool.check()
            self._make_room(self.run_stages(_ALL_STAGES))
            if is_watched:
                before = left
                left = self._weight_on_stack()
                self.advance(before - left)
        return self._tree()

    def grow_in_parallel(self, batch_rows: int) -> Nodes:
        """Split nodes of over ``batch_rows`` with all threads, and submit the rest in batches."""
        subtrees: list[tuple[Ints, Future[Nodes]]] = []
        while self.state.stack_size:
            stack = self.work.stack[: self.state.stack_size]
            fits = stack["start"] >= stack[-1].stop - batch_rows
            fits &= stack["next_branch"] == UNSCORED
            n_small = int(np.logical_and.accumulate(fits[::-1]).sum())
            if not n_small:
                self._split_in_parallel()
                continue
            waiting = [future for _, future in subtrees if not future.done()]
            if len(waiting) > self.pool.size:
                waiting[-self.pool.size - 1].result()
            self.state.stack_size -= n_small
            roots = stack["node"][-n_small:].copy()
            work = self._copy_out(stack[-n_small:].copy())
            subtrees.append((roots, self.pool.submit(self._grow_batch, work)))
        return graft(self._tree(), _results(subtrees))

    def run_stages(self, stages: int, thread: int = 0, n_threads: int = 1) -> int:
        arrays = self.features, self.work, self.plan, self.scratch[thread]
        return run(_grow_nodes, self.settings, *arrays, stages, thread, n_threads)

    def _run_in_parallel(self, stage: int) -> None:
        criterion = self.settings.criterion
        while len(self.scratch) < self.pool.size:
            self.scratch.append(workspace.new_scratch(self.features, criterion, self.work))
        self.pool.together(lambda thread: self.run_stages(stage, thread, self.pool.size))

    def _split_in_parallel(self) -> None:
        self._run_in_parallel(_SCORE)
        while (status := self.run_stages(_SPLIT)) != DONE:
            self._make_room(status)
        if len(self.features.numeric) and self.state.n_segments:
            self._run_in_parallel(_PARTITION)

    def _copy_out(self, batch: Records) -> Workspace:
        """Copy some nodes of the stack, with their rows, to a new workspace, and renumber them."""
        start, stop = int(batch[0].start), int(batch[-1].stop)
        stats = self.work.tree.stats[batch["node"]]
        batch["node"] = np.arange(len(batch))
        batch["start"] -= start
        batch["stop"] -= start
        rows = jit.plain(row_range)(self.work.rows, start, stop)
        work = workspace.new_workspace(self.features, stats, batch, rows)
        work.entries[:, : stop - start] = self.work.entries[:, start:stop]
        return work

    def _grow_batch(self, work: Workspace) -> Nodes:
        return _Grower(self.features, self.settings, work, self.pool, self.advance).grow_serially()


@kernel
def _grow_nodes(
    settings: GrowSettings,
    features: FeatureSet,
    work: Workspace,
    plan: SplitPlan,
    scratch: workspace.ThreadScratch,
    stages: int,
    thread: int,
    n_threads: int,
) -> int:
    """Score, split or partition the top node, as ``stages`` says. Given all three, keep growing.

    Returns ``DONE``, or the status that says which arrays must be enlarged. One kernel serves
    serial and parallel growing so that the stages are compiled only once.
    """
    state, cells = work.state[0], 0
    rules = SplitRules(
        settings.min_branch_weight,
        settings.mdl_penalty,
        settings.category_subsets,
        settings.n_declared_classes,
    )
    while state.stack_size > 0 and cells < _CELLS_PER_CALL:
        top = work.stack[state.stack_size - 1]
        cells += (top.stop - top.start + 16) * (len(features.values) + 4)
        if stages & _SCORE and top.next_branch == UNSCORED:
            stats = work.tree.stats[top.node]
            rows = row_range(work.rows, top.start, top.stop)
            node = NodeView(
                features, rules, stats, rows, top.unit_weights, top.whole_weights,
                work.entries, top.start, top.stop, work.candidates, work.goes_right,
            )  # fmt: skip
            score_features(settings.criterion, node, scratch.for_criterion, thread, n_threads)
        if stages & _SPLIT:
            status = split_node(features, settings, work, plan)
            if status != DONE:
                return status
        if stages & _PARTITION:
            partition_entries(work, plan, scratch, thread, n_threads)
        if stages != _ALL_STAGES:
            break
    return DONE
