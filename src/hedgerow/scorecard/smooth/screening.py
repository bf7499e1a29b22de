"""Testing each feature on its own: whether any bears on the target, and which to keep of too many.

The test is a Bayes factor, of the feature's prior against no effect. If the feature is noise, the
factor has a mean of 1. So does the mean of all the features' factors, however they are correlated.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses import LOG_LOSS
from hedgerow.scorecard.binning import starts_of
from hedgerow.scorecard.likelihood import Likelihood, ScaledTarget, without_intercept
from hedgerow.scorecard.quantiles import FeatureBins
from hedgerow.scorecard.rows import BinnedRows, Sums
from hedgerow.scorecard.smooth.priors import FIRST_VARIANCES, Basis, Design, feature_basis

MOST_FEATURES = 64
_MOST_BINS = 2_000
"""A fit takes this many features and bins at most, since its time grows as their square."""
_PRIOR_SCALES = np.array([0.03, 0.3, 3.0, 30.0])[:, None]
"""A factor is averaged over priors of these multiples of the first variances."""
_CLEAR_FACTOR = 3.0
"""The Bayes factor that shows a signal. Pure noise reaches it about once in 30 times."""
_TAME_ROWS = 3.0
"""A bin's squared errors may exceed what is expected by those of this many rows, and not count as
wild. In a small table, a strong signal itself makes them that large."""


class Screened(NamedTuple):
    features: list[FeatureBins]
    """The features that the fit is to use, in the table's order."""
    bases: list[Basis]
    has_signal: bool
    """Whether the features clearly bear on the target, without any pairs."""


def screen(likelihood: Likelihood, features: list[FeatureBins]) -> Screened:
    """Drop constant features and, if the rest are too many, those that say least."""
    terms = [(bins.binning,) for bins in features]
    starts = starts_of(terms)
    effects = np.append(likelihood.intercept, np.zeros(starts[-1] - 1))
    sums = likelihood.rows.total(terms, partial(_sums, likelihood.target, effects))
    gradient, information, squared_gradient, counts, pearson = sums
    dispersion = likelihood.dispersion(float(pearson), 1)
    # A bin with one wild target shows less than its information suggests.
    wild = squared_gradient / dispersion - _TAME_ROWS * information / counts.clip(1)
    variances = np.maximum(information, wild) / dispersion
    freedom = np.inf if likelihood.target.loss == LOG_LOSS else likelihood.n_observations
    varying, bases, log_factors = [], [], []
    for bins, start, stop in zip(features, starts, starts[1:], strict=False):
        if np.count_nonzero(information[start:stop]) > 1:
            basis = feature_basis(bins, information[start:stop])
            own = gradient[start:stop] / dispersion, variances[start:stop]
            varying.append(bins)
            bases.append(basis)
            log_factors.append(_single_log_factor(basis, *own, freedom))
    if not varying:
        return Screened([], [], False)
    ranked = np.argsort(-np.round(log_factors, 6), kind="stable")
    n_bins = np.cumsum([varying[index].binning.n_bins for index in ranked])
    n_kept = min(MOST_FEATURES, int((n_bins <= _MOST_BINS).sum()))
    if n_kept < len(ranked):
        # The best of many features look good by chance, which the fit would not allow for.
        needed = np.log(len(ranked) / np.arange(1, n_kept + 1))
        passed = np.flatnonzero(np.take(log_factors, ranked[:n_kept]) >= needed)
        n_kept = 1 + int(passed.max(initial=0))
    kept = np.sort(ranked[:n_kept])
    features = [varying[index] for index in kept]
    bases = [bases[index] for index in kept]
    has_signal = np.logaddexp.reduce(log_factors) >= np.log(_CLEAR_FACTOR * len(ranked))
    if not has_signal and n_kept == len(ranked):
        has_signal = _joint_log_factor(likelihood, features, bases, dispersion) >= np.log(
            _CLEAR_FACTOR
        )
    return Screened(features, bases, bool(has_signal))


def _sums(target: ScaledTarget, effects: Floats, rows: BinnedRows) -> Sums:
    gradients, informations, squares = target.row_terms(rows, effects)
    squared_gradients = gradients * gradients / rows.counts
    by_bin = map(rows.by_bin, (gradients, informations, squared_gradients, rows.counts))
    return *by_bin, squares.sum()


def _single_log_factor(basis: Basis, gradient: Floats, variances: Floats, freedom: float) -> float:
    """The log Bayes factor of one feature, given each bin's gradient and that sum's variance."""
    shapes = basis.shapes * np.sqrt(FIRST_VARIANCES[basis.sorts])
    shapes -= variances @ shapes / variances.sum()
    return _log_bayes_factor(gradient @ shapes, shapes.T @ (variances[:, None] * shapes), freedom)


def _joint_log_factor(
    likelihood: Likelihood, features: list[FeatureBins], bases: list[Basis], dispersion: float
) -> float:
    """The log Bayes factor of all the features at once, which sees many weak effects."""
    design = Design(bases)
    effects = np.append(likelihood.intercept, np.zeros(design.n_effects - 1))
    derivatives = likelihood.derivatives([(bins.binning,) for bins in features], effects)
    scales = np.sqrt(FIRST_VARIANCES[design.sorts[design.groups]])
    information = without_intercept(design.information(derivatives.information))
    gradient = scales * design.by_coefficient(derivatives.gradient)[1:]
    return _log_bayes_factor(
        gradient / dispersion, information * np.outer(scales, scales) / dispersion
    )


def _log_bayes_factor(gradient: Floats, information: Floats, freedom: float = np.inf) -> float:
    """Integrate a Gaussian likelihood over the priors of coefficients whose first variance is 1.

    A dispersion that was estimated from ``freedom`` rows is integrated out, as in Student's t.
    """
    sizes, directions = np.linalg.eigh(information)
    scores = gradient @ directions
    spreads = 1 + _PRIOR_SCALES * sizes.clip(0)
    chi_squares = (_PRIOR_SCALES * scores**2 / spreads).sum(axis=1)
    if freedom < np.inf:
        chi_squares = -freedom * np.log1p(-(chi_squares / freedom).clip(max=0.999))
    log_factors = (chi_squares - np.log(spreads).sum(axis=1)) / 2
    return float(np.logaddexp.reduce(log_factors) - np.log(len(log_factors)))
