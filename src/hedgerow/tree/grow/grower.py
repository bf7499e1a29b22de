"""Growing a tree: threads share the columns of large nodes, and take small subtrees whole.

Every sum runs over one node's rows in one order, so the tree is the same for any thread count.
"""

from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Indices, Ints, Records, kernel, run
from hedgerow._runtime.progress import Advance, ignore, task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.tree.arrays import Nodes, graft
from hedgerow.tree.criteria.scoring import score_columns
from hedgerow.tree.grow import workspace
from hedgerow.tree.grow.candidates import verdict
from hedgerow.tree.grow.partition import (
    DONE,
    NEEDS_NODES,
    NEEDS_ROWS,
    may_split,
    move_entries,
    split_node,
)
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.workspace import UNSCORED, Columns, Moves, Rows, Samples, Scratch, Workspace
from hedgerow.tree.prune.descent import Binned

_SCORE, _SPLIT, _MOVE, _EVERYTHING = 1, 2, 4, 7

STEPS_PER_CELL = 12
_CELLS_PER_CALL = 30_000_000
"""A kernel returns after about this much work, a tenth of a second, so that Ctrl-C is heard."""
_LARGEST_BATCH = 4_000_000
"""In cells. Batches are copies, and this keeps them small beside a large table."""


class Grown(NamedTuple):
    tree: Nodes
    """Children come after their parents. Thresholds are the highest values that go left."""
    order: Indices
    """For each numeric column, the rows in order of value."""
    binned: Binned


def grow(samples: Samples, settings: GrowSettings, pool: ThreadPool) -> Grown:
    jit.expect(samples.values.size * STEPS_PER_CELL)
    columns, work, order = workspace.arrange(samples, pool)
    counts, n_rows = work.tree.counts[0], len(samples.labels)
    if not run(may_split, counts, 0, settings):
        work.state["n_tasks"] = 0
    batch_rows = min(
        n_rows // (3 * pool.size), max(n_rows // 64, _LARGEST_BATCH // max(1, len(samples.values)))
    )
    with task("Growing the tree", float(counts.sum())) as advance:
        grower = _Grower(columns, settings, work, pool, advance)
        tree = grower.finish() if pool.size == 1 else grower.share_out(batch_rows)
    return Grown(tree, order, Binned(columns.bins, columns.line_of, columns.first_bin))


def candidates_at_root(samples: Samples, settings: GrowSettings) -> tuple[Records, int, float]:
    """The test that each column offers for these rows, the winner, and the least gain allowed."""
    jit.expect(samples.values.size * 3)
    columns, work, _ = workspace.arrange(samples, ThreadPool())
    _Grower(columns, settings, work, ThreadPool(), ignore)._run(_SCORE)
    return work.candidates, *run(verdict, work.candidates, samples.n_categories, settings)


class _Grower:
    """One workspace, and the loops that empty its stack."""

    def __init__(
        self,
        columns: Columns,
        settings: GrowSettings,
        work: Workspace,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        self.columns, self.settings, self.pool, self.advance = columns, settings, pool, advance
        self._adopt(work)

    def _adopt(self, work: Workspace) -> None:
        self.work, self.state = work, work.state[0]
        self.moves = workspace.moves_for(self.columns, work)
        self.scratch = [workspace.scratch_for(self.columns, work)]

    def _make_room(self, status: int) -> None:
        if status == NEEDS_NODES:
            self.work = workspace.with_more_nodes(self.columns, self.work)
        elif status == NEEDS_ROWS:
            self._adopt(workspace.with_more_rows(self.work))

    def _tree(self) -> Nodes:
        nodes, members, counts = self.work.tree
        n_nodes = self.state.n_nodes
        return Nodes(nodes[:n_nodes], members[: self.state.n_members], counts[:n_nodes])

    def _weight_to_go(self) -> float:
        return float(self.work.tree.counts[self.work.tasks["node"][: self.state.n_tasks]].sum())

    def finish(self) -> Nodes:
        """Grow everything in this thread."""
        while self.state.n_tasks:
            self.pool.check()
            before = self._weight_to_go()
            self._make_room(self._run(_EVERYTHING))
            self.advance(before - self._weight_to_go())
        return self._tree()

    def share_out(self, batch_rows: int) -> Nodes:
        """Split nodes of over ``batch_rows`` with the whole team, and hand out the rest."""
        shoots: list[tuple[Ints, Future[Nodes]]] = []
        while self.state.n_tasks:
            tasks = self.work.tasks[: self.state.n_tasks]
            fits = (tasks["start"] >= tasks[-1].stop - batch_rows) & (
                tasks["next_branch"] == UNSCORED
            )
            n_small = int(np.logical_and.accumulate(fits[::-1]).sum())
            if not n_small:
                self._split_together()
                continue
            waiting = [future for _, future in shoots if not future.done()]
            if len(waiting) > self.pool.size:
                waiting[-self.pool.size - 1].result()
            batch = tasks[-n_small:].copy()
            self.state.n_tasks -= n_small
            shoots.append(
                (batch["node"].copy(), self.pool.submit(self._finish_batch, self._copy_out(batch)))
            )
        return graft(self._tree(), [(places, future.result()) for places, future in shoots])

    def _run(self, stage: int, part: int = 0, n_parts: int = 1) -> int:
        return run(
            _work,
            self.columns,
            self.settings,
            self.work,
            self.moves,
            self.scratch[part],
            stage,
            part,
            n_parts,
        )

    def _run_together(self, stage: int) -> None:
        while len(self.scratch) < self.pool.size:
            self.scratch.append(workspace.scratch_for(self.columns, self.work))
        self.pool.together(lambda part: self._run(stage, part, self.pool.size))

    def _split_together(self) -> None:
        self._run_together(_SCORE)
        while (status := self._run(_SPLIT)) != DONE:
            self._make_room(status)
        if len(self.columns.numeric) and self.state.n_parts:
            self._run_together(_MOVE)

    def _copy_out(self, batch: Records) -> Workspace:
        start, stop = int(batch[0].start), int(batch[-1].stop)
        counts = self.work.tree.counts[batch["node"]]
        batch["node"] = np.arange(len(batch))
        batch["start"] -= start
        batch["stop"] -= start
        rows = Rows._make(array[start:stop] for array in self.work.rows)
        work = workspace.workspace_for(self.columns, counts, batch, rows)
        work.lists[:, : stop - start] = self.work.lists[:, start:stop]
        return work

    def _finish_batch(self, work: Workspace) -> Nodes:
        return _Grower(self.columns, self.settings, work, self.pool, self.advance).finish()


@kernel
def _work(
    columns: Columns,
    settings: GrowSettings,
    work: Workspace,
    moves: Moves,
    scratch: Scratch,
    stages: int,
    part: int,
    n_parts: int,
) -> int:
    """Take the top task through some stages. Given all three, go on to the next task too.

    One kernel serves both ways so that the stages are compiled only once.
    """
    state, cells = work.state[0], 0
    while state.n_tasks > 0 and cells < _CELLS_PER_CALL:
        top = work.tasks[state.n_tasks - 1]
        cells += (top.stop - top.start + 16) * (len(columns.values) + 4)
        if stages & _SCORE and top.next_branch == UNSCORED:
            score_columns(columns, settings, work, scratch, part, n_parts)
        if stages & _SPLIT:
            status = split_node(columns, settings, work, moves)
            if status != DONE:
                return status
        if stages & _MOVE:
            move_entries(work, moves, scratch, part, n_parts)
        if stages != _EVERYTHING:
            break
    return DONE
