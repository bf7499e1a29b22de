"""Votes and means from lists of neighbours. Nothing here depends on the order of rows.

Rows tied with the k-th share the votes that are left. With distance weights, exact matches take
all the weight. A tied vote goes to the class with the nearest member, then to the first class.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline, kernel
from hedgerow.neighbors.search.duplicates import Groups
from hedgerow.neighbors.search.nearest import Lists

_TIED = 1e-12


class Ballots(NamedTuple):
    """What each point brings: an amount for each of its classes, or the sum of its targets."""

    starts: Ints
    labels: Ints
    amounts: Floats
    sizes: Ints
    """The number of rows at each point."""
    class_weights: Floats
    """What a vote for each class counts for. Empty for regression."""


class Absent(NamedTuple):
    """For each query, the training row that must not vote. The point is -1 for none."""

    points: Ints
    labels: Ints
    amounts: Floats


class Count(NamedTuple):
    """Room for counting one query's votes."""

    answers: Floats
    """For each k asked for: the probabilities, or the mean."""
    winners: Ints
    sums: Floats
    tied: Floats
    rounding: Floats
    nearest: Floats


def ballots_for(groups: Groups, targets: Floats, class_weights: Floats) -> Ballots:
    sizes, regression = np.diff(groups.starts), not len(class_weights)
    if regression:
        order = (
            groups.rows if len(sizes) == len(targets) else np.lexsort((targets, groups.point_of))
        )
        sums = np.add.reduceat(targets[order], groups.starts[:-1])
        return Ballots(
            np.arange(len(sizes) + 1), np.zeros(len(sizes), np.int64), sums, sizes, class_weights
        )
    pairs, amounts = np.unique(
        groups.point_of * len(class_weights) + targets.astype(np.int64), return_counts=True
    )
    starts = np.searchsorted(pairs, np.arange(len(sizes) + 1) * len(class_weights))
    return Ballots(
        starts, pairs % len(class_weights), amounts.astype(np.float64), sizes, class_weights
    )


def count_for(ballots: Ballots, n_ks: int) -> Count:
    width = max(1, len(ballots.class_weights))
    return Count(np.empty((n_ks, width)), np.empty(n_ks, np.int64), *np.empty((4, width)))


@kernel
def answer_all(
    lists: Lists,
    first: int,
    last: int,
    numbers: Ints,
    ballots: Ballots,
    k: int,
    weighted: bool,
    count: Count,
    answers: Floats,
    winners: Ints,
) -> None:
    nobody: Any = np.int64(-1)
    for query in range(first, last):
        _count_votes(lists, query, ballots, nobody, nobody, np.float64(0), k, weighted, count)
        winners[numbers[query]] = count.winners[0]
        for label in range(answers.shape[1]):
            answers[numbers[query], label] = count.answers[0, label]


@kernel
def score_all(
    lists: Lists,
    first: int,
    last: int,
    numbers: Ints,
    ballots: Ballots,
    absent: Absent,
    least_k: int,
    weighted: bool,
    count: Count,
    winners: Ints,
    squares: Floats,
) -> None:
    """Leave-one-out, for each k from ``least_k``: the winner, and squared error or Brier score."""
    for query in range(first, last):
        row = numbers[query]
        own, amount = absent.labels[row], absent.amounts[row]
        _count_votes(
            lists, query, ballots, absent.points[row], own, amount, least_k, weighted, count
        )
        for place in range(len(count.winners)):
            square = 0.0
            for label in range(len(count.sums)):
                square += (count.answers[place, label] - (amount if label == own else 0.0)) ** 2
            winners[row, place], squares[row, place] = count.winners[place], square


@helper
def _count_votes(
    lists: Lists,
    query: int,
    ballots: Ballots,
    own_point: int,
    own_label: int,
    own_amount: float,
    least_k: int,
    weighted: bool,
    count: Count,
) -> None:
    """Take the list a distance at a time, and answer for each k that falls among those rows."""
    for label in range(len(count.sums)):
        count.sums[label], count.nearest[label] = 0.0, np.inf
    place, stop, n_rows = lists.starts[query], lists.starts[query + 1], 0
    done: Any = np.int64(0)
    closest, all_weight = -1.0, 0.0
    while place < stop and done < len(count.winners):
        distance, n_tied = lists.distances[place], 0
        for label in range(len(count.sums)):
            count.tied[label] = count.rounding[label] = 0.0
        while place < stop and lists.distances[place] == distance:
            point = lists.points[place]
            n_tied += ballots.sizes[point] - int(point == own_point)
            for ballot in range(ballots.starts[point], ballots.starts[point + 1]):
                label = ballots.labels[ballot]
                own = own_amount if point == own_point and label == own_label else 0.0
                _add_exactly(count, label, ballots.amounts[ballot] - own)
            place += 1
        if n_tied == 0:
            continue
        closest = distance if closest < 0 else closest
        weight = closest / distance if weighted and distance > closest else 1.0
        for label in range(len(count.sums)):
            count.tied[label] += count.rounding[label]
            if count.tied[label] != 0:
                count.nearest[label] = min(count.nearest[label], distance)
        while done < len(count.winners) and least_k + done <= n_rows + n_tied:
            n_voting = least_k + done - n_rows
            _answer(
                ballots.class_weights,
                count,
                done,
                weight * (n_voting / n_tied),
                all_weight + weight * n_voting,
            )
            done += 1
        for label in range(len(count.sums)):
            count.sums[label] += weight * count.tied[label]
        n_rows, all_weight = n_rows + n_tied, all_weight + weight * n_tied


@inline
def _add_exactly(count: Count, label: int, amount: float) -> None:
    """Keep what each addition rounds away, so that the order of tied points cannot show."""
    before = count.tied[label]
    count.tied[label] = before + amount
    taken = count.tied[label] - before
    count.rounding[label] += (before - (count.tied[label] - taken)) + (amount - taken)


@inline
def _answer(
    class_weights: Floats, count: Count, place: int, tied_weight: float, all_weight: float
) -> None:
    answer, winner = count.answers[place], 0
    if not len(class_weights):
        answer[0] = (count.sums[0] + tied_weight * count.tied[0]) / all_weight
        count.winners[place] = 0
        return
    votes = 0.0
    for label in range(len(answer)):
        answer[label] = (count.sums[label] + tied_weight * count.tied[label]) * class_weights[label]
        votes += answer[label]
    for label in range(len(answer)):
        answer[label] /= votes
        lead = answer[label] - answer[winner]
        if lead > _TIED or (lead >= -_TIED and count.nearest[label] < count.nearest[winner]):
            winner = label
    count.winners[place] = winner
