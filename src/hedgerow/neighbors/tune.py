"""Choosing the settings that the user left to "auto", by leave-one-out."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow import _jit
from hedgerow._jit import Floats, Ints
from hedgerow._threads import Team
from hedgerow.codebook import Training
from hedgerow.neighbors.duplicates import hash_rows
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.poll import Poll
from hedgerow.neighbors.space import space_for, spreads_of

_SCORED_ROWS = 20_000


@dataclass(frozen=True)
class Wishes:
    """The user's settings. None stands for "auto"."""

    k: int | None
    p: float | None
    weights: str | None
    scale: str | None
    feature_weights: Floats | None


def choose(training: Training, wishes: Wishes, worths: Floats, n_jobs: int | None) -> Choices:
    values, targets, n_categories = training.values, training.labels, training.schema.n_categories
    with Team(n_jobs, values.size) as team:
        spreads = spreads_of(values, n_categories, team)
    weights, scale = wishes.weights or "distance", wishes.scale or "standard"
    feature_weights = (
        np.ones(len(values)) if wishes.feature_weights is None else wishes.feature_weights
    )
    space = space_for(spreads, n_categories, wishes.p or 2.0, scale, feature_weights)
    chosen = tuple(name for name, wish in vars(wishes).items() if wish is None)
    if wishes.k or len(targets) == 1:
        return Choices(
            wishes.k or 1, weights, scale, feature_weights, space, np.empty(0), 0, chosen
        )
    rows = shuffled_rows(values, targets)[:_SCORED_ROWS]
    ks = range(1, min(len(targets) - 1, max(40, math.isqrt(len(targets)) // 5)) + 1)
    poll = Poll(space, values, targets, worths, n_jobs)
    winners, squares = poll.leave_one_out(rows, ks, [weights == "distance"], n_jobs)
    curve = (
        (winners[0] == targets[rows, None]).mean(axis=0)
        if len(worths)
        else np.sqrt(squares[0].mean(axis=0))
    )
    k = 1 + int(curve.argmax() if len(worths) else curve.argmin())
    return Choices(k, weights, scale, feature_weights, space, curve, len(rows), chosen)


def shuffled_rows(values: Floats, targets: Floats) -> Ints:
    """The rows in an order that looks random, and that depends on what they hold, not where."""
    _jit.expect(values.size)
    rows = np.nan_to_num(np.vstack([values, targets]).T, nan=np.inf) + 0.0
    hashes = hash_rows(np.ascontiguousarray(rows), Team())
    order = np.argsort(hashes)
    # Equal rows would stay together. Numbering the copies scatters them.
    copies = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    scattered = hashes[order] + copies.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return order[np.argsort(scattered)]
