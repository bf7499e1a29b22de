"""A neighbour search joined to the training targets: predictions, and leave-one-out for every k.

``values`` is an encoded table with shape (feature, row). The voting rules are in ``vote_kernels``.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import product

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.row_weights import RowWeights, unweighted
from hedgerow.neighbors.search.nearest import NeighborLists
from hedgerow.neighbors.search.sweep import Sweep, sweeping_pays
from hedgerow.neighbors.space import Space
from hedgerow.neighbors.vote_kernels import (
    HeldOutRows,
    PointTargets,
    allocate_vote_scratch,
    predict_from_lists,
    score_held_out,
    sum_targets,
)

_WORK_PER_TASK = 1 << 20
"""The votes that one task counts, roughly. Short tasks keep all the threads busy."""

HeldOutScores = tuple[Ints, Floats, Floats]
"""The winning class, the squared error and the true class's share, each by (variant, row, k).

For a numeric target, the last is the prediction.
"""

_Scoring = tuple[PointTargets, HeldOutRows]
"""The targets that vote, and for each query its own target and the row that must not vote."""

_ListBatch = tuple[NeighborLists, int, int, Ints]
"""Neighbour lists, the start and stop of those to process, and the query index of each list."""


class Voting:
    """Finds the neighbours of queries among the training rows, and counts their votes."""

    def __init__(
        self,
        space: Space,
        values: Floats,
        targets: Floats,
        class_weights: Floats,
        n_jobs: int | None,
        weights: RowWeights | None = None,
    ) -> None:
        """Index the rows. ``class_weights`` has a weight for each class, or none for regression."""
        self.space, self.targets = space, targets
        self.search = space.search(values, n_jobs)
        self.weights = weights or unweighted(len(targets))
        self.point_targets = sum_targets(self.search.groups, targets, self.weights, class_weights)

    def averaging(self, numbers: Floats) -> "Voting":
        """A copy that shares this search but averages ``numbers``, one for each training row."""
        other = copy(self)
        other.targets = numbers
        other.point_targets = sum_targets(self.search.groups, numbers, self.weights, np.empty(0))
        return other

    def predict(
        self, values: Floats, k: int, weighted: bool, n_jobs: int | None
    ) -> tuple[Ints, Floats]:
        """Each row's winning class and its probabilities, or for regression a column of means."""
        return self.predict_each(values, [(self, k, weighted)], n_jobs)[0]

    def predict_each(
        self, values: Floats, wanted: list[tuple["Voting", int, bool]], n_jobs: int | None
    ) -> list[tuple[Ints, Floats]]:
        """Do as ``predict`` does for several votes on one search, each with its k and weighting.

        Each vote is this one, or a copy from ``averaging``.
        """
        n_rows, width = values.shape[1], max(1, len(self.point_targets.class_weights))
        results = [(np.empty(n_rows, np.int64), np.empty((n_rows, width))) for _ in wanted]

        def count_votes(batch: _ListBatch) -> None:
            for (voting, k, weighted), (winners, outputs) in zip(wanted, results, strict=True):
                targets = voting.point_targets
                scratch = allocate_vote_scratch(targets, [k])
                run(predict_from_lists, *batch, targets, weighted, scratch, outputs, winners)

        most = max(k for _, k, _ in wanted)
        self._map_neighbor_lists(self.space.points(values), most, count_votes, n_jobs)
        return results

    def nearest_rows_with_ties(
        self, values: Floats, k: int, n_jobs: int | None
    ) -> tuple[Ints, Floats]:
        """The indices and distances of one row's ``k`` nearest rows, and any tied with them."""
        *_, (_, found) = self.search.nearest_points(self.space.points(values), k, n_jobs)
        groups = self.search.groups
        rows = np.concatenate(
            [groups.rows[groups.starts[point] : groups.starts[point + 1]] for point in found.points]
        )
        distances = np.repeat(found.distances, self.search.rows_per_point[found.points])
        order = np.lexsort((rows, distances))
        kth = np.searchsorted(np.cumsum(self.weights.repeats[rows[order]]), k)
        order = order[distances[order] <= distances[order[: kth + 1][-1]]]
        return rows[order], distances[order]

    def leave_one_out(
        self, rows: Ints, ks: Ints, votes: list[bool], n_jobs: int | None, rough: bool = False
    ) -> HeldOutScores:
        """Predict each of ``rows`` from all the other training rows, and score it for each k.

        ``votes`` says for each variant whether votes are weighted by distance. The results have
        the shape (variant, row, k). For classes, the squared error is the Brier score.
        With ``rough``, distances may be rounded to float32.
        """
        queries = self.search.points[self.search.groups.point_of[rows]]
        return self._scores(queries, [self._without_own(rows)], ks, votes, n_jobs, rough)

    def score_others(
        self, values: Floats, targets: Floats, ks: Ints, votes: list[bool], n_jobs: int | None
    ) -> HeldOutScores:
        """Predict and score encoded rows that are not training rows, as in ``leave_one_out``."""
        return self._scores(self.space.points(values), [self._against(targets)], ks, votes, n_jobs)

    def means_without_own(
        self, rows: Ints, numbers: Floats, ks: Ints, votes: list[bool], n_jobs: int | None
    ) -> Floats:
        """Average several sets of ``numbers`` over the other training rows near each of ``rows``.

        One search serves them all. The result has the shape (set, variant, row, k).
        """
        queries = self.search.points[self.search.groups.point_of[rows]]
        scorings = [self.averaging(each)._without_own(rows) for each in numbers]
        means = self._scores(queries, scorings, ks, votes, n_jobs)[2]
        return np.array(np.split(means, len(numbers)))

    def means_around(
        self, values: Floats, numbers: Floats, ks: Ints, votes: list[bool], n_jobs: int | None
    ) -> Floats:
        """Average ``numbers`` as ``means_without_own`` does, around rows that are new."""
        scorings = [self.averaging(each)._against(np.zeros(values.shape[1])) for each in numbers]
        means = self._scores(self.space.points(values), scorings, ks, votes, n_jobs)[2]
        return np.array(np.split(means, len(numbers)))

    def _without_own(self, rows: Ints) -> _Scoring:
        points = self.search.groups.point_of[rows]
        return self._scoring(points, self.targets[rows], self.weights.votes[rows])

    def _against(self, targets: Floats) -> _Scoring:
        return self._scoring(np.full(len(targets), -1), targets, np.zeros(len(targets)))

    def _scoring(self, points: Ints, targets: Floats, masses: Floats) -> _Scoring:
        if len(self.point_targets.class_weights):
            held_out = HeldOutRows(points, targets.astype(np.int64), np.ones(len(points)), masses)
        else:
            held_out = HeldOutRows(points, np.zeros(len(points), np.int64), targets, masses)
        return self.point_targets, held_out

    def _scores(
        self,
        queries: Floats,
        scorings: list[_Scoring],
        ks: Ints,
        votes: list[bool],
        n_jobs: int | None,
        rough: bool = False,
    ) -> HeldOutScores:
        variants = list(product(scorings, votes))
        shape = (len(variants), queries.shape[0], len(ks))
        winners, squared_errors, shares = np.empty(shape, np.int64), *np.empty((2, *shape))

        def score(batch: _ListBatch) -> None:
            scratch = allocate_vote_scratch(self.point_targets, ks)
            for i, (scoring, weighted) in enumerate(variants):
                outputs = winners[i], squared_errors[i], shares[i]
                run(score_held_out, *batch, *scoring, weighted, scratch, *outputs)

        k = min(int(ks[-1]) + 1, len(self.targets))
        self._map_neighbor_lists(queries, k, score, n_jobs, rough)
        return winners, squared_errors, shares

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self.search.points, self.space.metric, self.space.centre)

    def _map_neighbor_lists(
        self,
        queries: Floats,
        k: int,
        task: Callable[[_ListBatch], None],
        n_jobs: int | None,
        rough: bool = False,
    ) -> None:
        """Search, and run ``task`` on batches of the neighbour lists in a pool of threads."""
        work_per_query = k * (4 + len(self.point_targets.class_weights))
        work, space = queries.shape[0] * work_per_query, self.space
        jit.expect(work)
        may_sweep = space.is_dense and sweeping_pays(self.search.points, space.metric, k, rough)
        if may_sweep and self._sweep.is_usable:
            self._sweep.map(
                lambda ids, lists: task((lists, 0, len(ids), ids)), queries, k, rough, n_jobs
            )
            return
        with ThreadPool(n_jobs, work) as pool:
            for query_ids, lists in self.search.nearest_points(queries, k, n_jobs):
                parts = slices(len(query_ids), 1 + _WORK_PER_TASK // work_per_query)
                pool.map(task, [(lists, part.start, part.stop, query_ids) for part in parts])
