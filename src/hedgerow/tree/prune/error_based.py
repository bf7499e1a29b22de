"""C4.5's error-based pruning. ``raising`` has the algorithm; this module schedules it.

Nodes that can be decided from their counts go first. Then small subtrees are pruned in parallel,
in rounds of growing size, and one thread finishes from the root.
"""

from concurrent.futures import Future

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, enlarged, run
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import LEAF, Nodes, compact, with_room
from hedgerow.tree.grow.settings import NO_LIMIT
from hedgerow.tree.grow.workspace import Binned
from hedgerow.tree.prune import raising
from hedgerow.tree.prune.descent import new_descent, new_sorter, with_larger_stacks
from hedgerow.tree.prune.pessimism import pessimism_at
from hedgerow.tree.prune.raising import PruneJob, Pruning

_ROUNDS = ((0.08, 500_000), (0.6, 20_000))
"""The rounds of parallel pruning: a subtree's largest share of the rows, and the least table size.

Rounds do not depend on the thread count, so neither does the order of any sum."""


def prune(
    tree: Nodes, samples: Samples, binned: Binned, confidence: float, pool: ThreadPool
) -> Nodes:
    """Prune a compact tree on the rows that it was grown from, with subtree raising."""
    n_rows = len(samples.labels)
    pruning = _pruned_from_counts(tree, confidence, samples)
    pruner = _Pruner(pruning, samples, binned, pool)
    with task("Pruning the tree", len(_ROUNDS) + 1) as advance:
        for share, min_rows in _ROUNDS:
            if n_rows >= min_rows:
                pruner.prune_subtrees(int(share * n_rows))
            advance(1)
        pruner.finish()
    return compact(pruner.pruning.tree)


def prune_by_counts(tree: Nodes, confidence: float) -> Nodes:
    """Prune a compact tree without raising, which would need its rows. The argument is changed."""
    return compact(_pruned_from_counts(tree, confidence, None).tree)


def _pruned_from_counts(tree: Nodes, confidence: float, samples: Samples | None) -> Pruning:
    """Prune in place the nodes that can be decided from their counts, without any rows.

    Without ``samples`` no subtree is raised, and so that is every node.
    """
    if samples is None:
        has_missing = np.zeros(tree.nodes["column"].max() + 1, np.bool_)
        rows = np.empty((0, 0)), np.empty(0, np.uint32), has_missing
    else:
        rows = samples.values, samples.labels, samples.has_missing
    node_states = np.zeros(len(tree.nodes), raising.NODE_STATE)
    pruning = Pruning(tree, node_states, *rows, pessimism_at(confidence))
    run(raising.prune_from_counts, pruning, len(node_states), samples is not None)
    return pruning


def _with_more_nodes(pruning: Pruning, extra: int) -> Pruning:
    node_states = enlarged(pruning.node_states, len(pruning.node_states) + extra)
    return pruning._replace(tree=with_room(pruning.tree, extra, extra), node_states=node_states)


class _Pruner:
    """The driver that prunes one tree: first its small subtrees in parallel, and then the rest."""

    def __init__(
        self, pruning: Pruning, samples: Samples, binned: Binned, pool: ThreadPool
    ) -> None:
        self.samples, self.binned, self.pool = samples, binned, pool
        tree = pruning.tree
        self.n_nodes, self.n_members = len(tree.nodes), len(tree.members)
        # Only categorical splits that are still there can gain branches.
        spare = 3 * int(tree.nodes["n_members"][tree.nodes["column"] != LEAF].sum())
        self.pruning = _with_more_nodes(pruning, spare) if spare else pruning
        self.spare_per_row = spare / (len(_ROUNDS) * 1.5 * len(samples.labels))

    def prune_subtrees(self, max_rows: int) -> None:
        """Prune subtrees of up to ``max_rows`` in parallel, leaving any that runs out of nodes."""
        job = self._root_job(room=0.2)
        state = job.state[0]
        futures = list[Future[int]]()
        state.max_rows, state.min_delegated = max_rows, max_rows // 32
        while state.n_visits:
            status, job = self._run(job)
            if status == raising.NEEDS_NODES:
                break
            if status == raising.DELEGATES:
                visit = job.descent.visits[state.n_visits - 1]
                visit.stage = raising.FINISHED
                own = slice(visit.start, visit.stop)
                rows, weights = job.descent.rows[own].copy(), job.descent.weights[own].copy()
                subtree = self._job(visit.node, rows, weights)
                futures.append(self.pool.submit(lambda job: self._run(job)[0], subtree))
        for future in futures:
            future.result()

    def finish(self) -> None:
        """Prune the rest of the tree from the root, in this thread."""
        job = self._root_job(room=1.0)
        while job.state[0].n_visits:
            tree = self.pruning.tree
            state = job.state[0]
            state.node_stop, state.member_stop = len(tree.nodes), len(tree.members)
            status, job = self._run(job)
            if status == raising.NEEDS_NODES:
                extra = len(tree.nodes) + len(job.sorter.sizes)
                self.pruning = _with_more_nodes(self.pruning, extra)

    def _root_job(self, room: float) -> PruneJob:
        weights = self.samples.weights.copy()
        return self._job(0, np.arange(len(weights), dtype=np.uint32), weights, room)

    def _job(self, node: int, rows: Indices, weights: Floats, room: float = 1.0) -> PruneJob:
        """Set up the pruning of one subtree, and reserve free nodes for its new branches."""
        tree = self.pruning.tree
        size = len(rows)
        spare = min(int(room * self.spare_per_row * size), len(tree.nodes) - self.n_nodes)
        ranges = (self.n_nodes, self.n_nodes + spare, self.n_members, self.n_members + spare)
        self.n_nodes, self.n_members = self.n_nodes + spare, self.n_members + spare
        job = PruneJob(
            np.array([(1, *ranges, NO_LIMIT, NO_LIMIT)], raising.JOB_STATE),
            new_descent(rows, weights),
            new_descent(np.empty_like(rows), np.empty_like(weights)),
            new_sorter(size, self.samples.n_categories, self.binned),
            np.empty(self.samples.n_classes),
        )
        job.descent.visits[0].node, job.descent.visits[0].stop = node, size
        return job

    def _run(self, job: PruneJob) -> tuple[int, PruneJob]:
        """Run a job until it ends, delegates a subtree, or needs more nodes."""
        status = raising.PAUSED
        while job.state[0].n_visits and status in (raising.PAUSED, raising.NEEDS_STACK):
            self.pool.check()
            status = run(raising.prune_some, self.pruning, job)
            if status == raising.NEEDS_STACK:
                descent, raised = with_larger_stacks(job.descent), with_larger_stacks(job.raised)
                job = job._replace(descent=descent, raised=raised)
        return status, job
