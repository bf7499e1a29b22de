"""C4.5's error-based pruning."""

from concurrent.futures import Future

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, enlarged, run
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.tree.arrays import LEAF, Nodes, compact, with_room
from hedgerow.tree.grow.settings import NO_LIMIT
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.prune import raising
from hedgerow.tree.prune.descent import Binned, descent_for, sorter_for, with_taller_stacks
from hedgerow.tree.prune.pessimism import pessimism_at
from hedgerow.tree.prune.raising import Job, Pruning

_WAVES = ((0.08, 500_000), (0.6, 20_000))
"""Subtrees with up to such a share of the rows are pruned side by side, from such a table size.

Waves do not depend on the thread count, so neither does the order of any sum.
"""


def prune(
    tree: Nodes,
    samples: Samples,
    binned: Binned,
    grouped: bool,
    confidence: float,
    pool: ThreadPool,
) -> Nodes:
    """Prune a compact tree on the rows that it was grown from, with subtree raising."""
    n_rows = len(samples.labels)
    pruner = _Pruner(tree, samples, binned, grouped, confidence, pool)
    with task("Pruning the tree", len(_WAVES) + 1) as advance:
        for share, fewest_rows in _WAVES:
            if n_rows >= fewest_rows:
                pruner.wave(int(share * n_rows))
            advance(1)
        pruner.finish()
    return compact(pruner.pruning.tree)


def prune_by_counts(tree: Nodes, confidence: float) -> Nodes:
    """Prune a compact tree, which is given up, without raising. That would need its rows."""
    no_rows = (
        np.empty((0, 0)),
        np.empty(0, np.uint32),
        np.zeros(tree.nodes["column"].max() + 1, np.bool_),
    )
    marks = np.zeros(len(tree.nodes), raising.MARK)
    run(
        raising.settle_from_counts,
        Pruning(tree, marks, *no_rows, pessimism_at(confidence)),
        len(marks),
        False,
    )
    del marks
    return compact(tree)


class _Pruner:
    def __init__(
        self,
        tree: Nodes,
        samples: Samples,
        binned: Binned,
        grouped: bool,
        confidence: float,
        pool: ThreadPool,
    ) -> None:
        self.samples, self.binned, self.grouped, self.pool = samples, binned, grouped, pool
        marks = np.zeros(len(tree.nodes), raising.MARK)
        pruning = Pruning(
            tree,
            marks,
            samples.values,
            samples.labels,
            samples.has_missing,
            pessimism_at(confidence),
        )
        run(raising.settle_from_counts, pruning, len(marks), True)
        self.n_nodes, self.n_members = len(tree.nodes), len(tree.members)
        # Only tests on categories that are still there can gain branches.
        spare = 3 * int(tree.nodes["n_members"][tree.nodes["column"] != LEAF].sum())
        self.pruning = pruning._replace(
            tree=with_room(tree, spare, spare), marks=enlarged(marks, len(marks) + spare)
        )
        self.spare_per_row = spare / (len(_WAVES) * 1.5 * len(samples.labels))

    def wave(self, most_rows: int) -> None:
        """Prune subtrees of up to ``most_rows``. One that runs out of room waits for later."""
        job = self._job(
            0,
            np.arange(len(self.samples.labels), dtype=np.uint32),
            self.samples.weights.copy(),
            0.2,
        )
        state, futures = job.state[0], list[Future[int]]()
        state.most_rows, state.fewest_handed = most_rows, most_rows // 32
        while state.n_visits:
            status, job = self._run(job)
            if status == raising.NEEDS_NODES:
                break
            if status == raising.HANDS_OVER:
                visit = job.descent.visits[state.n_visits - 1]
                visit.stage, rows = raising.FINISHED, slice(visit.start, visit.stop)
                part = self._job(
                    visit.node, job.descent.rows[rows].copy(), job.descent.weights[rows].copy()
                )
                futures.append(self.pool.submit(lambda part: self._run(part)[0], part))
        for future in futures:
            future.result()

    def finish(self) -> None:
        job = self._job(
            0, np.arange(len(self.samples.labels), dtype=np.uint32), self.samples.weights.copy()
        )
        while job.state[0].n_visits:
            tree, state = self.pruning.tree, job.state[0]
            state.last_node, state.last_member = len(tree.nodes), len(tree.members)
            status, job = self._run(job)
            if status == raising.NEEDS_NODES:
                extra = len(tree.nodes) + len(job.sorter.sizes)
                marks = enlarged(self.pruning.marks, len(tree.nodes) + extra)
                self.pruning = self.pruning._replace(
                    tree=with_room(tree, extra, extra), marks=marks
                )

    def _job(self, node: int, rows: Indices, weights: Floats, room: float = 1.0) -> Job:
        """A job for one subtree, with a range of free nodes that is all its own."""
        tree, size = self.pruning.tree, len(rows)
        spare = min(int(room * self.spare_per_row * size), len(tree.nodes) - self.n_nodes)
        ranges = (self.n_nodes, self.n_nodes + spare, self.n_members, self.n_members + spare)
        self.n_nodes, self.n_members = self.n_nodes + spare, self.n_members + spare
        job = Job(
            np.array([(1, *ranges, NO_LIMIT, NO_LIMIT)], raising.STATE),
            descent_for(rows, weights),
            descent_for(np.empty_like(rows), np.empty_like(weights)),
            sorter_for(size, self.samples.n_categories, self.binned, self.grouped),
            np.empty(self.samples.n_classes),
        )
        job.descent.visits[0].node, job.descent.visits[0].stop = node, size
        return job

    def _run(self, job: Job) -> tuple[int, Job]:
        """Run a job until it ends, hands a subtree over, or needs more nodes."""
        status = raising.PAUSED
        while job.state[0].n_visits and status in (raising.PAUSED, raising.NEEDS_STACK):
            self.pool.check()
            status = run(raising.prune_some, self.pruning, job)
            if status == raising.NEEDS_STACK:
                job = job._replace(
                    descent=with_taller_stacks(job.descent), trial=with_taller_stacks(job.trial)
                )
        return status, job
