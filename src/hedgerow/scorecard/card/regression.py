"""Fitting a card's numbers: a generalised linear model on the indicators of its own lines.

The coefficients are the *steps* from each line to the next. The likelihood is penalised by::

    ridge / 2 * step²  +  SHRINKAGE / 2 * log(step² + standard error²)

for each step. The first term keeps a step finite where a line has one class or no claims. The
second shrinks a step that is two standard errors from 0 by about a third, and one that is ten away
by under 2%. That undoes the flattery of having chosen the steps on the same rows.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.core.losses import IDENTITY, LOG, LOGIT
from hedgerow.scorecard.binning import Term, n_bins_of, starts_of
from hedgerow.scorecard.card.lines import BOTH, Figures
from hedgerow.scorecard.likelihood import Descent, Likelihood, ScaledTarget
from hedgerow.scorecard.rows import BinnedRows, Sums

RIDGES = {IDENTITY.name: 0.1, LOGIT.name: 0.1, LOG.name: 1.0}
"""By link. A tariff's is the largest: a small group without claims must not be insured for free."""
SHRINKAGE = 1.5
_MOST_PASSES = 30
_CONVERGED = 3e-3
"""Newton's method stops after a step that moves the rows' predictors less than this."""
_REWEIGHTINGS = 12


class Outline(NamedTuple):
    """The lines of one column or pair, before they have numbers."""

    term: Term
    signs: Ints
    """For each step between ordinary lines, or a pair's one step: the sign it must have, or 0."""
    effects: Floats
    """A guess at each bin's effect, up to a constant, which spares some passes over the rows."""


class Regression(NamedTuple):
    """The fitted model, in the units of the likelihood's target."""

    figures: Figures
    """By effect: those of all the rows, and then those of each bin."""
    design: Floats
    """The matrix that turns the coefficients into effects."""
    coefficients: Floats
    """The intercept, and then the steps."""
    signs: Ints
    information: Floats
    """The coefficients' Fisher information, divided by the dispersion."""


def fit_regression(
    likelihood: Likelihood, outlines: Sequence[Outline], least_saving: float = 0.0
) -> Regression:
    """Fit the lines' numbers, and set to 0 the steps that save less than ``least_saving``.

    A saving is a chi-square that is not divided by the dispersion, which differs between fits.
    """
    terms = [outline.term for outline in outlines]
    figures = Figures(*likelihood.rows.total(terms, sum_figures))
    design, signs, may_vanish = _design(outlines, figures.weights)
    ridge = np.append(0, np.full(len(signs) - 1, RIDGES[likelihood.target.loss.link.name]))
    start = _first_guess(likelihood, outlines, design, figures.weights)
    descent = Descent(likelihood, terms, partial(np.matmul, design.T))
    maximised = partial(_maximised, likelihood, descent, design)

    def unshrunk(_steps: Floats, curvature: Floats, slope: Floats) -> Floats:
        return _solved(curvature + np.diag(ridge), slope, 0 * signs)

    plain, information, dispersion = maximised(start, unshrunk)
    ridged = information + np.diag(ridge)
    variances = np.linalg.inv(ridged).diagonal()
    kept = _worth_keeping(plain, ridged, may_vanish, least_saving / dispersion)

    def shrunk(steps: Floats, curvature: Floats, slope: Floats) -> Floats:
        """Minimise a quadratic loss with the penalty, by treating that as a changing ridge."""
        steps = steps * kept
        for _ in range(_REWEIGHTINGS):
            precisions = ridge + np.append(0, SHRINKAGE / (steps[1:] ** 2 + variances[1:]))
            penalised = (curvature + np.diag(precisions))[kept][:, kept]
            steps[kept] = _solved(penalised, slope[kept], signs[kept])
        return steps

    start = np.where(kept & (signs * plain >= 0), plain, 0)
    coefficients, information, _ = maximised(start, shrunk)
    return Regression(figures, design, coefficients, signs, information)


def _worth_keeping(
    coefficients: Floats, curvature: Floats, may_vanish: Flags, least_chi_square: float
) -> Flags:
    """Take out the weakest step for as long as its chi-square is too low. Mark those that stay."""
    kept = np.ones(len(coefficients), np.bool_)
    slope = curvature @ coefficients
    while least_chi_square and (kept & may_vanish).any():
        covariance = np.linalg.inv(curvature[kept][:, kept])
        chi_squares = np.full(len(kept), np.inf)
        chi_squares[kept] = (covariance @ slope[kept]) ** 2 / covariance.diagonal()
        weakest = np.where(may_vanish, chi_squares, np.inf).argmin()
        if chi_squares[weakest] >= least_chi_square:
            break
        kept[weakest] = False
    return kept


def _first_guess(
    likelihood: Likelihood, outlines: Sequence[Outline], design: Floats, weights: Floats
) -> Floats:
    """Start from the outlines' effects, with an intercept that suits them."""
    effects = np.concatenate([[0], *(outline.effects for outline in outlines)])
    # Each term gets a constant of its own, which its steps cannot express.
    starts = starts_of([outline.term for outline in outlines])
    constants = np.eye(len(starts))[np.searchsorted(starts, np.arange(len(effects)), "right")]
    coefficients = np.linalg.lstsq(np.hstack([design, constants]), effects)[0][: design.shape[1]]
    coefficients[0] = 0
    coefficients[0] = likelihood.intercept - weights @ design @ coefficients / weights[0]
    return coefficients


def best_intercept(likelihood: Likelihood, terms: Sequence[Term], effects: Floats) -> float:
    """Fit the intercept again, with the other effects as they are."""
    effects = effects.copy()
    for _ in range(_MOST_PASSES):
        gradient, information = likelihood.rows.total(
            terms, partial(_totals, likelihood.target, effects)
        )
        move = gradient / information
        effects[0] += move * likelihood.step_share(move)
        if abs(move) < 1e-3:
            break
    return float(effects[0])


def _totals(target: ScaledTarget, effects: Floats, rows: BinnedRows) -> Sums:
    gradients, informations, _ = target.row_terms(rows, effects)
    return gradients.sum(), informations.sum()


def sum_figures(rows: BinnedRows) -> Sums:
    return tuple(map(rows.by_bin, (rows.counts, rows.weights, rows.weights * rows.targets)))


def _design(outlines: Sequence[Outline], weights: Floats) -> tuple[Floats, Ints, Flags]:
    """Give the matrix from steps to effects, the sign that each coefficient must have, and whether
    each is a pair or a step between ordinary lines.

    A line outside a column's order, as for missing values, is a step from its heaviest line.
    """
    starts = starts_of([outline.term for outline in outlines])
    blocks = [np.eye(starts[-1], 1)]
    signs = [np.zeros(1, np.int64)]
    are_ordinary = [np.zeros(1, np.bool_)]
    for (term, own_signs, _), start, stop in zip(outlines, starts, starts[1:], strict=False):
        lines = np.arange(n_bins_of(term))
        if len(term) == 2:
            holds = (lines == BOTH)[:, None]
        else:
            n_ordinary = len(own_signs) + 1
            ranks = np.where(
                lines < n_ordinary, lines, weights[start : start + n_ordinary].argmax()
            )
            holds = np.hstack(
                [ranks[:, None] >= lines[1:n_ordinary], lines[:, None] == lines[n_ordinary:]]
            )
        blocks.append(np.zeros((starts[-1], holds.shape[1])))
        blocks[-1][start:stop] = holds
        signs += [own_signs, np.zeros(holds.shape[1] - len(own_signs), np.int64)]
        are_ordinary.append(np.arange(holds.shape[1]) < len(own_signs))
    return np.hstack(blocks), np.concatenate(signs), np.concatenate(are_ordinary)


def _maximised(
    likelihood: Likelihood,
    descent: Descent,
    design: Floats,
    coefficients: Floats,
    minimum: Callable[[Floats, Floats, Floats], Floats],
) -> tuple[Floats, Floats, float]:
    """Run Newton's method. Give the coefficients, their information and the dispersion.

    ``minimum`` takes the coefficients, and the curvature and the slope at 0 of a quadratic that
    stands for the loss. It gives the coefficients that are best with the penalty.
    """
    for _ in range(_MOST_PASSES):
        gradient, pearson = descent.gradient(design @ coefficients)
        dispersion = likelihood.dispersion(pearson, len(coefficients))
        information = descent.information / dispersion
        slope = gradient / dispersion + information @ coefficients
        move = minimum(coefficients, information, slope) - coefficients
        step = move * likelihood.step_share(move)
        coefficients = coefficients + step
        if descent.moved(step) < _CONVERGED:
            break
    return coefficients, information, dispersion


def _solved(curvature: Floats, slope: Floats, signs: Ints) -> Floats:
    """Minimise a quadratic, keeping each coefficient to its sign."""
    free = np.linalg.solve(curvature, slope).astype(float)
    if (signs * free >= 0).all():
        return free
    from scipy.optimize import lsq_linear

    root = np.linalg.cholesky(curvature).T
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    return lsq_linear(root, root @ free, bounds, "bvls").x.clip(*bounds)
