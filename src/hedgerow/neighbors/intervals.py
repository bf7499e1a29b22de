"""Prediction intervals for neighbours, by normalised conformal prediction (Papadopoulos 2011).

A row's *spread* is the root mean squared difference between its prediction and the targets of the
rows around it. Held-out errors are divided by their spreads, and their quantiles give the bounds.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow._runtime.hashing import hash_labelled
from hedgerow._runtime.jit import Floats
from hedgerow.neighbors.space import row_keys
from hedgerow.neighbors.voting import Voting
from hedgerow.tasks.intervals import ErrorBands, error_quantiles

_FOLDS, _ERRORS_WANTED = 10, 2_000
_SPREAD_ROWS = 20
"""A spread is taken over at least this many neighbours."""


@dataclass(frozen=True, eq=False)
class LocalBands:
    k: int
    by_distance: bool
    floor: float
    """Every spread is raised to at least this, as neighbours may agree by chance."""
    quantiles: Floats

    def around(self, voting: Voting, values: Floats, coverage: float, n_jobs: int | None) -> Floats:
        """A lower and an upper bound for each encoded row."""
        predicted, spreads = _predict(voting, values, self.k, self.by_distance, n_jobs)
        bands = ErrorBands(np.hypot(spreads, self.floor), self.quantiles)
        return bands.around(predicted, slice(None), coverage)


def local_bands(voting: Voting, values: Floats, k: int, by_distance: bool) -> LocalBands:
    """Calibrate on held-out folds of the training rows. Rows with equal features share a fold."""
    targets, weights = voting.targets, voting.weights
    keys = row_keys(values, voting.space.n_categories)[0]
    hashes = hash_labelled(keys, np.zeros(len(targets)), range(len(keys)))
    folds = np.unique(hashes, return_inverse=True)[1] % _FOLDS
    parts = []
    for fold in np.unique(folds)[: 1 + _ERRORS_WANTED * _FOLDS // len(targets)]:
        held = np.flatnonzero(folds == fold)
        rest = np.flatnonzero(folds != fold) if folds.any() else held
        held = held[np.argsort(hashes[held], kind="stable")[: 2 * _ERRORS_WANTED]]
        rows = values.take(rest, axis=1), targets[rest]
        others = Voting(voting.space, *rows, np.empty(0), None, weights.take(rest))
        predicted, spreads = _predict(others, values.take(held, axis=1), k, by_distance, None)
        parts.append([targets[held] - predicted, spreads, weights.votes[held]])
    errors, spreads, votes = np.hstack(parts)
    floor = float(np.sort(spreads).mean()) / 8 or 1.0
    return LocalBands(
        k, by_distance, floor, error_quantiles(errors / np.hypot(spreads, floor), votes)
    )


def _predict(
    voting: Voting, values: Floats, k: int, by_distance: bool, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """The prediction and the spread of each encoded row."""
    targets, n_rows = voting.targets, int(voting.weights.repeats.sum())
    predicted = voting.answers(values, min(k, n_rows), by_distance, n_jobs)[1][:, 0]
    centre, unit = np.median(targets), np.ptp(targets) or 1.0
    scaled, own = (targets - centre) / unit, (predicted - centre) / unit
    n_around = min(max(k, _SPREAD_ROWS), n_rows)
    mean, mean_square = (
        voting.averaging(numbers).answers(values, n_around, False, n_jobs)[1][:, 0]
        for numbers in (scaled, scaled * scaled)
    )
    return predicted, unit * np.sqrt((mean_square - mean * mean).clip(0) + (mean - own) ** 2)
