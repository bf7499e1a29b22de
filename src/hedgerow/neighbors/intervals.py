"""Prediction intervals for neighbours, by normalised conformal prediction (Papadopoulos 2011).

A row's *scale* is the root mean squared difference between its prediction and the targets of the
rows around it. Held-out errors are divided by their scales, and their quantiles give the bounds.
With an adjustment, those targets are the adjusted ones, and each fold has schedules of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.hashing import hash_unlabelled
from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import held_out_shares
from hedgerow.core.intervals import ErrorBands, calibrated_bands, held_out_errors
from hedgerow.core.intervals.errors import error_quantiles
from hedgerow.neighbors.adjustment.schedules import Adjustment
from hedgerow.neighbors.space import row_keys
from hedgerow.neighbors.voting import Voting

_FOLDS, _ERRORS_WANTED = 10, 2_000
"""Folds are held out until they give about this many errors, which is enough for the quantiles."""
_ROWS_FOR_A_SCALE = 20
"""A scale is taken over at least this many neighbours, since a small k gives a noisy one."""


@dataclass(frozen=True, eq=False)
class LocalBands:
    k: int
    by_distance: bool
    floor: float
    """The least scale, which is needed because neighbours may agree by chance."""
    bands: ErrorBands
    """The quantiles of the scaled errors. The scales are filled in for each batch of queries."""

    def around(
        self,
        voting: Voting,
        values: Floats,
        worth: Floats,
        coverage: float,
        n_jobs: int | None,
        with_spread: bool,
    ) -> Floats:
        """A lower and an upper bound for each encoded row, given its worth by any adjustment."""
        predicted, scales = _predict(voting, values, self.k, self.by_distance, n_jobs)
        bands = replace(self.bands, scales=np.hypot(scales, self.floor))
        bands = bands if with_spread else bands.without_spread()
        return bands.around(predicted + worth, slice(None), values, coverage)


def local_bands(
    voting: Voting,
    values: Floats,
    targets: Floats,
    sampling: Sampling,
    k: int,
    by_distance: bool,
    n_categories: Ints | None,
    adjustment_of: Callable[[Ints], Adjustment],
) -> LocalBands:
    """Calibrate prediction intervals on held-out folds of the training rows.

    ``n_categories`` describes the features that the spread may depend on. It is None for a model
    from a format 1 or 2 file, which keeps the intervals that it gave. ``adjustment_of`` fits the
    model's adjustment to some of the rows.
    """
    weights = voting.weights
    keys = row_keys(values, voting.space.n_categories)[0]
    hashes = hash_unlabelled(keys)
    parts, held_rows = [], []
    for held, rest in _folds(values, targets, weights.votes, hashes, sampling):
        held = held[np.argsort(hashes[held], kind="stable")[: 2 * _ERRORS_WANTED]]
        worth = adjustment_of(rest).worth(values)
        training = values.take(rest, axis=1), (targets - worth)[rest]
        others = Voting(voting.space, *training, np.empty(0), None, weights.take(rest))
        means, scales = _predict(others, values.take(held, axis=1), k, by_distance, None)
        parts.append((means + worth[held], scales))
        held_rows.append(held)
    (predicted, scales), rows = np.hstack(parts), np.concatenate(held_rows)
    repeats = weights.repeats[rows].astype(float)
    counted = np.ones(len(rows)) if n_categories is None else repeats
    floor = float(np.sort(scales * counted).sum() / counted.sum()) / 8 or 1.0
    ratios = (targets[rows] - predicted) / np.hypot(scales, floor)
    votes = weights.votes[rows]
    if n_categories is None:
        quantiles = error_quantiles(ratios, votes, float(votes.mean()))
        return LocalBands(k, by_distance, floor, ErrorBands(np.empty(0), quantiles))
    features = values.take(rows, axis=1) if len(n_categories) else np.empty((0, len(rows)))
    held_sampling = sampling.held_out(rows)._replace(counts=repeats)
    scaled = held_out_errors(features, predicted, ratios, votes, held_sampling)
    return LocalBands(k, by_distance, floor, calibrated_bands(np.empty(0), scaled, n_categories))


def _folds(
    values: Floats, targets: Floats, votes: Floats, hashes: Hashes, sampling: Sampling
) -> list[tuple[Ints, Ints]]:
    """The rows that each fold holds out, and the rest. Rows with equal features share a fold."""
    if sampling.has_dependent_rows:
        shares = held_out_shares(values, targets, votes, sampling)
        return [(np.flatnonzero(each), np.flatnonzero(each == 0)) for each in shares]
    folds = np.unique(hashes, return_inverse=True)[1] % _FOLDS
    if not folds.any():
        return [(np.arange(len(folds)), np.arange(len(folds)))]
    used = np.unique(folds)[: 1 + _ERRORS_WANTED * _FOLDS // len(targets)]
    return [(np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)) for fold in used]


def _predict(
    voting: Voting, values: Floats, k: int, by_distance: bool, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """The prediction and the scale of each encoded row."""
    targets = voting.targets
    n_rows = int(voting.weights.repeats.sum())
    centre, unit = np.median(targets), np.ptp(targets) or 1.0
    scaled = (targets - centre) / unit
    n_around = min(max(k, _ROWS_FOR_A_SCALE), n_rows)
    wanted = [(voting.averaging(numbers), n_around, False) for numbers in (scaled, scaled * scaled)]
    wanted.append((voting, min(k, n_rows), by_distance))
    found = voting.predict_each(values, wanted, n_jobs)
    mean, mean_square, predicted = (outputs[:, 0] for _, outputs in found)
    own = (predicted - centre) / unit
    return predicted, unit * np.sqrt((mean_square - mean * mean).clip(0) + (mean - own) ** 2)
