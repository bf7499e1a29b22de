"""The errors that a model made on held-out rows, and how many independent ones they amount to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.sampling import Sampling, joined

N_QUANTILES = 401
LEVELS = np.linspace(0, 1, N_QUANTILES)
_MOST_REPEATS = 50_000
"""Counts are written out up to this many rows, and beyond it in proportion."""


class HeldOutErrors(NamedTuple):
    """A model's errors on rows that it was not trained on, with those rows' features."""

    values: Floats
    predicted: Floats
    errors: Floats
    """The target less the prediction."""
    weights: Floats
    """The weight of each error. They add up to the effective number of independent errors."""
    are_forecasts: bool = False
    """Whether these are errors on later rows than the models were trained on, as with ``time=``.
    The width of the intervals is then not allowed to depend on the prediction."""

    def take(self, rows: Ints) -> "HeldOutErrors":
        values, predicted, errors, weights = (each.take(rows, axis=-1) for each in self[:4])
        return HeldOutErrors(values, predicted, errors, weights, self.are_forecasts)


def held_out_errors(
    values: Floats, predicted: Floats, errors: Floats, weights: Floats, sampling: Sampling
) -> HeldOutErrors:
    """Collect held-out errors, one for each observation, and weigh them as independent ones.

    Unequal weights, and errors that go together within groups, count as fewer errors.
    """
    held = HeldOutErrors(values, predicted, errors, weights, sampling.times is not None)
    groups = sampling.groups
    if (counts := sampling.counts) is not None:
        ends = np.floor(np.cumsum(counts) * min(1, _MOST_REPEATS / counts.sum()) + 0.5)
        rows = np.arange(len(counts)).repeat(np.diff(ends, prepend=0).astype(np.int64))
        held = held._replace(weights=weights / counts).take(rows)
        groups = None if groups is None else groups[rows]
    relative = held.weights / held.weights.max()
    # A long dot product would wake BLAS's threads, which then spin on the next fit's cores.
    n_errors = relative.sum() ** 2 / np.square(relative).sum()
    if groups is not None:
        n_errors = min(n_errors, n_independent(held.errors, groups))
    return held._replace(weights=relative * (n_errors / relative.sum()))


class FoldErrors(NamedTuple):
    """The rows that one fold held out, and the errors that its model made on them."""

    values: Floats
    predicted: Floats
    errors: Floats
    weights: Floats
    sampling: Sampling


def errors_of_folds(folds: Sequence[FoldErrors], are_rates: bool) -> HeldOutErrors:
    """Do as ``held_out_errors`` does, for the rows of several folds together."""
    *arrays, samplings = zip(*folds, strict=True)
    values, predicted, errors, weights = map(np.hstack, arrays)
    sampling = joined(samplings)
    if are_rates:  # a range is to cover a share of the rows, not of the exposure
        weights = sampling.counts_of(len(weights))
    return held_out_errors(values, predicted, errors, weights, sampling)


def n_independent(errors: Floats, groups: Ints) -> float:
    """Estimate how many independent errors these amount to, given that groups err together."""
    codes = np.unique(groups, return_inverse=True)[1]
    deviations = errors - errors.mean()
    deviations /= np.abs(deviations).max() or 1
    sums = np.bincount(codes, deviations)
    design_effect = np.square(sums).sum() / (np.square(deviations).sum() or 1)
    return max(len(sums), len(errors) / max(1.0, float(design_effect)))


def error_quantiles(errors: Floats, weights: Floats, unit: float = 1.0) -> Floats:
    """Give the weighted quantiles of the errors at each of ``LEVELS``.

    The k-th of n errors stands at level k / (n + 1), so that few rows give wider bands. ``unit`` is
    the weight of one independent error.
    """
    if np.ptp(weights):
        order = np.lexsort((weights, errors))
        errors, weights = errors[order], weights[order]
    else:
        errors = np.sort(errors)
    running = np.cumsum(weights)
    levels = (running - (weights - unit) / 2) / (running[-1] + unit)
    return np.interp(LEVELS, levels, errors)
