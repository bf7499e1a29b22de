"""Choosing whether to adjust the neighbours, by how much, and the k and the vote that then suit.

An adjustment that has seen a row's target would flatter itself on that row. So each scored row is
adjusted by schedules that were fitted without its fold. Its neighbours are all the other rows or,
with groups or times, those outside its fold.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.neighbors.adjustment.fit import Adjuster, training_of
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.tuning.candidates import FOLDS, Rows, Validation, curve_of
from hedgerow.neighbors.tuning.significance import is_clear_gain
from hedgerow.schema import Schema

_SHARES = (0.25, 0.5, 0.75, 1.0)
"""The shares of the additive fit's effects that are tried."""


def adjuster_for(schema: Schema, table: Rows, choices: Choices, n_jobs: int | None) -> Adjuster:
    """Prepare to adjust for the features that count in the distance. Copies must be set aside."""
    features = np.flatnonzero(choices.space.factors).tolist()
    return Adjuster(training_of(schema, *table), features, False, n_jobs)


def adjusted(
    plain: Choices,
    adjuster: Adjuster,
    validation: Validation,
    n_scored: int,
    ks: Ints,
    is_required: bool,
    n_jobs: int | None,
) -> Choices:
    """Add an adjustment to the plain choices if it clearly gains, or in full if it is required."""
    if not (in_full := adjuster.fit(1.0)).schedules:
        return plain
    weights = validation.shares(n_scored)
    errors, corrections = _held_out_errors(plain, adjuster, validation, len(weights), ks, n_jobs)
    shares = (0.0, 1.0) if is_required else (0.0, *_SHARES)
    losses = np.array(
        [np.einsum("r,vrk->vk", weights, (errors - share * corrections) ** 2) for share in shares]
    )
    plain_vote, plain_k = np.unravel_index(losses[0].argmin(), losses[0].shape)
    index, vote, k = np.unravel_index(losses[1:].argmin(), losses[1:].shape)
    share = shares[1 + index]
    remaining = errors[vote, :, k] - share * corrections[vote, :, k]
    gains = weights * (errors[plain_vote, :, plain_k] ** 2 - remaining**2)
    if not (is_required or is_clear_gain(gains)):
        return plain
    return replace(
        plain,
        k=int(ks[k]),
        weights=validation.votes[int(vote)],
        curve=curve_of(ks, np.sqrt(losses[1 + index, vote]) * validation.unit),
        n_scored=len(weights),
        adjustment=in_full if share == 1 else adjuster.fit(share),
    )


def _held_out_errors(
    choices: Choices,
    adjuster: Adjuster,
    validation: Validation,
    n_scored: int,
    ks: Ints,
    n_jobs: int | None,
) -> Floats:
    """Give each row's plain error, and what a full adjustment adds to its prediction.

    Each has the shape (vote, row, k).
    """
    table = validation.table
    by_distance = [vote == "distance" for vote in validation.votes]
    whole = None if validation.held_out else validation.voting_of(choices.space, table, n_jobs)
    found = np.empty((2, len(by_distance), n_scored, len(ks)))
    for positions, rest in _folds(validation, n_scored):
        rows = validation.queue[positions]
        worth = adjuster.fit(1.0, rest).worth(table.values)
        numbers = np.array([table.targets, worth]) / validation.unit
        if whole:
            means = whole.means_without_own(rows, numbers, ks, by_distance, n_jobs)
        else:
            voting = validation.voting_of(choices.space, table.take(rest), n_jobs)
            queries = table.values.take(rows, axis=1)
            possible_ks = np.minimum(ks, len(rest))
            means = voting.means_around(queries, numbers[:, rest], possible_ks, by_distance, n_jobs)
        found[:, :, positions] = numbers[:, None, rows, None] - means
    return found


def _folds(validation: Validation, n_scored: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the positions in the queue that each fold scores, and the rows outside that fold."""
    queue = validation.queue
    if validation.held_out:
        yield from validation.last_folds(queue[:n_scored])
        return
    for fold in np.array_split(np.arange(len(queue)), min(FOLDS, len(queue))):
        if fold[0] < n_scored:
            yield fold[fold < n_scored], np.delete(queue, fold)
