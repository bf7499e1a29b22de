"""A search joined to its rows' targets: predictions, and leave-one-out results for every k."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.ballots import Absent, answer_all, ballots_for, count_for, score_all
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.nearest import Lists
from hedgerow.neighbors.space import Space

_VOTES_PER_TASK = 1 << 20


class Voting:
    def __init__(
        self,
        space: Space,
        values: Floats,
        targets: Floats,
        class_weights: Floats,
        n_jobs: int | None,
    ) -> None:
        """``class_weights`` has a weight for each class, and is empty for regression."""
        self.space, self._targets = space, targets
        self.search = Search(space.points(values), space.metric, n_jobs)
        self.ballots = ballots_for(self.search.groups, targets, class_weights)

    def answers(
        self, values: Floats, k: int, weighted: bool, n_jobs: int | None
    ) -> tuple[Ints, Floats]:
        """Each row's class and probabilities, or for regression a column of means."""
        queries, ballots = self.space.points(values), self.ballots
        winners = np.empty(len(queries), np.int64)
        answers = np.empty((len(queries), max(1, len(ballots.class_weights))))

        def count(lists: Lists, part: slice, numbers: Ints) -> None:
            run(
                answer_all,
                lists,
                part.start,
                part.stop,
                numbers,
                ballots,
                k,
                weighted,
                count_for(ballots, 1),
                answers,
                winners,
            )

        self._each_list(queries, k, count, n_jobs)
        return winners, answers

    def rows_around(self, codes: Floats, k: int, n_jobs: int | None) -> tuple[Ints, Floats]:
        """One row's ``k`` nearest rows and all that tie with the last, and their distances."""
        *_, (_, found) = self.search.nearest_points(self.space.points(codes[:, None]), k, n_jobs)
        groups = self.search.groups
        rows = np.concatenate(
            [groups.rows[groups.starts[point] : groups.starts[point + 1]] for point in found.points]
        )
        distances = np.repeat(found.distances, self.search.sizes[found.points])
        order = np.lexsort((rows, distances))[: np.count_nonzero(distances <= distances[:k][-1])]
        return rows[order], distances[order]

    def leave_one_out(
        self, rows: Ints, ks: range, votes: list[bool], n_jobs: int | None
    ) -> tuple[Ints, Floats]:
        """Winners and squared errors, by way of voting (weighted or not), row and k."""
        ballots = self.ballots
        targets = self._targets[rows]
        points = self.search.groups.point_of[rows]
        if len(ballots.class_weights):
            absent = Absent(points, targets.astype(np.int64), np.ones(len(rows)))
        else:
            absent = Absent(points, np.zeros(len(rows), np.int64), targets)
        shape = (len(votes), len(rows), len(ks))
        winners, squares = np.empty(shape, np.int64), np.empty(shape)

        def count(lists: Lists, part: slice, numbers: Ints) -> None:
            room = count_for(ballots, len(ks))
            for way, weighted in enumerate(votes):
                run(
                    score_all,
                    lists,
                    part.start,
                    part.stop,
                    numbers,
                    ballots,
                    absent,
                    ks[0],
                    weighted,
                    room,
                    winners[way],
                    squares[way],
                )

        self._each_list(self.search.points[points], ks[-1] + 1, count, n_jobs)
        return winners, squares

    def _each_list(
        self,
        queries: Floats,
        k: int,
        count: Callable[[Lists, slice, Ints], None],
        n_jobs: int | None,
    ) -> None:
        def count_part(lists: Lists, numbers: Ints, part: slice) -> None:
            count(lists, part, numbers)

        votes = k * (4 + len(self.ballots.class_weights))
        jit.expect(len(queries) * votes)
        with ThreadPool(n_jobs, len(queries) * votes) as pool:
            for numbers, lists in self.search.nearest_points(queries, k, n_jobs):
                parts = slices(len(numbers), 1 + _VOTES_PER_TASK // votes)
                pool.map(partial(count_part, lists, numbers), parts)
