"""Class votes and regression means from lists of neighbours.

The search merges duplicate rows into one *point*, so a neighbour may stand for several rows.
``PointTargets`` holds each point's class counts, or its sum of targets. One pass over a query's
list predicts for several values of k::

    for each distinct distance in the list, nearest first:
        add up the votes of the rows at that distance
        for each k that falls among those rows:
            output = the nearer rows' votes + these votes * (k - nearer rows) / rows here

So rows tied with the k-th share the votes that are left, and nothing depends on the order of rows.
With distance weights, exact matches take all the weight. A tied vote goes to the class with the
nearest member, and then to the first class.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline, kernel
from hedgerow.neighbors.row_weights import RowWeights
from hedgerow.neighbors.search.duplicates import DuplicateGroups
from hedgerow.neighbors.search.nearest import NeighborLists

_TIE_TOLERANCE = 1e-9
"""Probabilities that differ by no more than this are tied."""


class PointTargets(NamedTuple):
    """The targets of the training rows, summed for each point, laid out like a CSR matrix."""

    starts: Ints
    """Point ``p`` has the entries from ``starts[p]`` to ``starts[p + 1]``."""
    labels: Ints
    amounts: Floats
    """A class and its number of rows. For regression: 0, and the sum of the rows' targets."""
    sizes: Ints
    """The number of rows at each point."""
    masses: Floats
    """Their total sample weight, by which ``amounts`` are weighted too."""
    class_weights: Floats
    """The weight of a vote for each class. Empty for regression."""


class HeldOutRows(NamedTuple):
    """For each leave-one-out query, the training row that must not vote."""

    points: Ints
    labels: Ints
    truths: Floats
    """The correct output for the row's label: a probability of 1, or for regression its target."""
    masses: Floats
    """The row's sample weight."""


class VoteScratch(NamedTuple):
    """Scratch arrays and results for one query. Regression uses them as if with one class."""

    ks: Ints
    """The values of k to predict for, in ascending order."""
    outputs: Floats
    """For each k: the class probabilities, or the mean."""
    winners: Ints
    sums: Floats
    """For each class: the weighted votes of the rows nearer than the current distance."""
    tied: Floats
    rounding: Floats
    """The unweighted votes at the current distance, and the rounding error of that sum."""
    nearest: Floats
    """The distance of each class's nearest row."""


def sum_targets(
    groups: DuplicateGroups, y: Floats, weights: RowWeights, class_weights: Floats
) -> PointTargets:
    """Sum the targets ``y`` of each point's rows. ``class_weights`` is empty for regression."""
    n_classes = len(class_weights)
    points = np.arange(len(groups.starts))
    firsts = groups.starts[:-1]
    # Duplicates are summed in order of target and weight, so that row order cannot change a sum.
    has_duplicates = len(firsts) < len(y)
    order = np.lexsort((weights.votes, y, groups.point_of)) if has_duplicates else groups.rows
    y, (repeats, votes) = y[order], weights.take(order)
    sizes, masses = np.add.reduceat(repeats, firsts), np.add.reduceat(votes, firsts)
    if not n_classes:
        labels = np.zeros(len(sizes), np.int64)
        sums = np.add.reduceat(y * votes, firsts)
        return PointTargets(points, labels, sums, sizes, masses, class_weights)
    pairs = groups.point_of[order] * n_classes + y.astype(np.int64)
    entries = np.flatnonzero(np.diff(pairs, prepend=-1))
    pairs = pairs[entries]
    amounts = np.add.reduceat(votes, entries)
    starts = np.searchsorted(pairs, points * n_classes)
    return PointTargets(starts, pairs % n_classes, amounts, sizes, masses, class_weights)


def allocate_vote_scratch(targets: PointTargets, ks: Sequence[int] | Ints) -> VoteScratch:
    """Allocate the scratch arrays for predicting one query at each of ``ks``."""
    width = max(1, len(targets.class_weights))
    results = np.empty((len(ks), width)), np.empty(len(ks), np.int64)
    return VoteScratch(np.array(ks, np.int64), *results, *np.empty((4, width)))


@kernel
def predict_from_lists(
    lists: NeighborLists,
    first: int,
    last: int,
    query_ids: Ints,
    targets: PointTargets,
    weighted: bool,
    scratch: VoteScratch,
    outputs: Floats,
    winners: Ints,
) -> None:
    """Predict from the lists ``first:last``: probabilities or a mean, and the winning class.

    The results of list ``q`` go to row ``query_ids[q]`` of ``outputs`` and ``winners``.
    """
    none: Any = np.int64(-1)
    zero = np.float64(0)
    for query in range(first, last):
        _count_votes(lists, query, targets, none, none, zero, zero, weighted, scratch)
        winners[query_ids[query]] = scratch.winners[0]
        for label in range(outputs.shape[1]):
            outputs[query_ids[query], label] = scratch.outputs[0, label]


@kernel
def score_held_out(
    lists: NeighborLists,
    first: int,
    last: int,
    query_ids: Ints,
    targets: PointTargets,
    held_out: HeldOutRows,
    weighted: bool,
    scratch: VoteScratch,
    winners: Ints,
    squared_errors: Floats,
    true_shares: Floats,
) -> None:
    """Score the lists ``first:last`` without each query's own row, for each k.

    It writes the winning class, the squared error or Brier score, and the true class's share of
    the vote, each with shape (query, k).
    """
    for query in range(first, last):
        row = query_ids[query]
        point, own, truth = held_out.points[row], held_out.labels[row], held_out.truths[row]
        mass = held_out.masses[row]
        _count_votes(lists, query, targets, point, own, truth * mass, mass, weighted, scratch)
        for i in range(len(scratch.winners)):
            error = 0.0
            for label in range(len(scratch.sums)):
                error += (scratch.outputs[i, label] - (truth if label == own else 0.0)) ** 2
            winners[row, i], squared_errors[row, i] = scratch.winners[i], error
            true_shares[row, i] = scratch.outputs[i, own]


@helper
def _count_votes(
    lists: NeighborLists,
    query: int,
    targets: PointTargets,
    own_point: int,
    own_label: int,
    own_amount: float,
    own_mass: float,
    weighted: bool,
    scratch: VoteScratch,
) -> None:
    """Set ``scratch.outputs`` and ``scratch.winners`` for one query, for each k.

    The ``own`` arguments describe a row to leave out. ``own_point`` is -1 if there is none.
    """
    for label in range(len(scratch.sums)):
        scratch.sums[label], scratch.nearest[label] = 0.0, np.inf
    i = lists.starts[query]
    stop = lists.starts[query + 1]
    n_rows = 0
    n_done: Any = np.int64(0)
    closest, total_weight = -1.0, 0.0
    while i < stop and n_done < len(scratch.winners):
        distance, point = lists.distances[i], lists.points[i]
        # Inverse distance, relative to the closest row. If that is at 0, all others weigh 0.
        weight = closest / distance if weighted and 0 <= closest < distance else 1.0
        is_alone = i + 1 < stop and lists.distances[i + 1] != distance and point != own_point
        if is_alone and closest >= 0 and n_rows + targets.sizes[point] < scratch.ks[n_done]:
            _add_point(targets, point, distance, weight, scratch)
            n_rows, i = n_rows + targets.sizes[point], i + 1
            total_weight += weight * targets.masses[point]
            continue
        n_tied, mass, mass_rounding = 0, 0.0, 0.0
        for label in range(len(scratch.sums)):
            scratch.tied[label] = scratch.rounding[label] = 0.0
        while i < stop and lists.distances[i] == distance:
            point = lists.points[i]
            n_tied += targets.sizes[point] - int(point == own_point)
            more = targets.masses[point] - (own_mass if point == own_point else 0.0)
            mass, mass_rounding = mass + more, mass_rounding + _rounding_error(mass, more)
            for entry in range(targets.starts[point], targets.starts[point + 1]):
                label = targets.labels[entry]
                own = own_amount if point == own_point and label == own_label else 0.0
                _add_compensated(scratch, label, targets.amounts[entry] - own)
            i += 1
        mass += mass_rounding
        if n_tied == 0:  # only the held-out row was at this distance
            continue
        closest = distance if closest < 0 else closest
        for label in range(len(scratch.sums)):
            scratch.tied[label] += scratch.rounding[label]
            if scratch.tied[label] != 0:
                scratch.nearest[label] = min(scratch.nearest[label], distance)
        while n_done < len(scratch.winners) and scratch.ks[n_done] <= n_rows + n_tied:
            n_voting = scratch.ks[n_done] - n_rows
            tied_weight = weight * (n_voting / n_tied)
            total = total_weight + weight * (n_voting * (mass / n_tied))
            _predict(targets.class_weights, scratch, n_done, tied_weight, total)
            n_done += 1
        for label in range(len(scratch.sums)):
            scratch.sums[label] += weight * scratch.tied[label]
        n_rows, total_weight = n_rows + n_tied, total_weight + weight * mass


@inline
def _add_point(
    targets: PointTargets, point: int, distance: float, weight: float, scratch: VoteScratch
) -> None:
    """Add one point's votes to the sums.

    It must tie with no other point, and no k may fall on it.
    """
    for entry in range(targets.starts[point], targets.starts[point + 1]):
        label = targets.labels[entry]
        scratch.sums[label] += weight * targets.amounts[entry]
        scratch.nearest[label] = min(scratch.nearest[label], distance)


@inline
def _add_compensated(scratch: VoteScratch, label: int, amount: float) -> None:
    """Add to a class's tied votes, and track the rounding error so that order cannot matter."""
    scratch.rounding[label] += _rounding_error(scratch.tied[label], amount)
    scratch.tied[label] += amount


@inline
def _rounding_error(before: float, amount: float) -> float:
    """What the sum of two numbers loses to rounding, by Knuth's two-sum."""
    total = before + amount
    taken = total - before
    return (before - (total - taken)) + (amount - taken)


@inline
def _predict(
    class_weights: Floats, scratch: VoteScratch, i: int, tied_weight: float, total_weight: float
) -> None:
    """Set the output and winner for the ``i``-th k, giving each tied vote ``tied_weight``."""
    output, winner = scratch.outputs[i], 0
    if not len(class_weights):
        output[0] = (scratch.sums[0] + tied_weight * scratch.tied[0]) / total_weight
        scratch.winners[i] = 0
        return
    votes = 0.0
    for label in range(len(output)):
        class_votes = scratch.sums[label] + tied_weight * scratch.tied[label]
        output[label] = class_votes * class_weights[label]
        votes += output[label]
    for label in range(len(output)):
        output[label] /= votes
        lead = output[label] - output[winner]
        is_nearer = scratch.nearest[label] < scratch.nearest[winner]
        if lead > _TIE_TOLERANCE or (lead >= -_TIE_TOLERANCE and is_nearer):
            winner = label
    scratch.winners[i] = winner
