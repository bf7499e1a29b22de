"""Fitting the smooth model: a generalised linear model whose priors are learned from the rows.

::

    repeat:  take a Newton step on the coefficients
             set each group's variance from its coefficients, by empirical Bayes (MacKay 1992)
    then, for a few rounds:  add the pairs that the residuals show, and repeat the above

Nothing is held out, and the rows are seen only through sums.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses import LOG
from hedgerow.scorecard.binning import Term, summed_effects
from hedgerow.scorecard.likelihood import Descent, Likelihood, ScaledTarget
from hedgerow.scorecard.quantiles import FeatureBins
from hedgerow.scorecard.smooth.algebra import solved
from hedgerow.scorecard.smooth.pairs import find_pairs, pair_basis
from hedgerow.scorecard.smooth.priors import FIRST_VARIANCES, Design
from hedgerow.scorecard.smooth.screening import screen

_FIRST_STEPS = 8
_LATER_STEPS = 3
"""The Newton steps of the first fit, and of each fit that follows new pairs."""
_FIRST_STEPS_TO_RATES = 30
"""A step lowers a logarithm by about 1 at most, so rates that lie far apart take more of them."""
_PAIR_ROUNDS = 2
_CLEAR_PAIR = 4.0
"""The margin by which a pair shows a signal where no feature does by itself."""
_SETTLED = 0.01
"""A fit ends early after a step that moves the rows' predictors less than this, as on many rows."""


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """An effect for each fine bin of some features, and for the quadrants of some pairs."""

    features: list[FeatureBins]
    pairs: list[Term]
    effects: Floats
    """In the units of ``target``."""
    target: ScaledTarget
    information: Floats
    """The Fisher information of the effects. A squared distance by it is a chi-square."""
    dispersion: float
    design: Design
    coefficients: Floats
    variances: Floats
    """The prior variance of each of the design's groups."""

    @property
    def terms(self) -> list[Term]:
        return [(bins.binning,) for bins in self.features] + self.pairs

    def predict(self, values: Floats) -> Floats:
        """Predict each encoded row's number, or its probability of class 1."""
        predicted = self.target.predicted(summed_effects(self.terms, self.effects, values))
        return self.target.centre + self.target.scale * predicted


class _State(NamedTuple):
    coefficients: Floats
    variances: Floats
    """The prior variance of each group."""
    information: Floats = np.empty((0, 0))
    """By effect, and not divided by the dispersion."""
    dispersion: float = 1.0


def fit_smooth(
    likelihood: Likelihood, features: list[FeatureBins], with_pairs: bool = True
) -> SmoothFit:
    """Fit the smooth model. It has no terms if nothing clearly bears on the target."""
    features, bases, has_signal = screen(likelihood, features)
    terms: list[Term] = [(bins.binning,) for bins in features]
    design = Design(bases)
    first = _State(np.array([likelihood.intercept]), np.empty(0))
    n_steps = _FIRST_STEPS_TO_RATES if likelihood.target.loss.link == LOG else _FIRST_STEPS
    state = _improved(likelihood, terms, design, first, n_steps)
    for _ in range(_PAIR_ROUNDS if with_pairs else 0):
        effects = design.effects(state.coefficients)
        found = find_pairs(
            likelihood, features, terms, effects, state.information, state.dispersion
        )
        has_signal = has_signal or any(pair.margin > _CLEAR_PAIR for pair in found)
        if not (found and has_signal):
            break
        terms += [pair.term for pair in found]
        bases += [pair_basis()] * len(found)
        design = Design(bases)
        state = _improved(likelihood, terms, design, state, _LATER_STEPS)
    if not has_signal:
        features, terms, design = [], [], Design([])
        state = _improved(likelihood, terms, design, first, 1)
    return SmoothFit(
        features,
        terms[len(features) :],
        design.effects(state.coefficients),
        likelihood.target,
        state.information / state.dispersion,
        state.dispersion,
        design,
        state.coefficients,
        state.variances,
    )


def _improved(
    likelihood: Likelihood, terms: list[Term], design: Design, state: _State, n_steps: int
) -> _State:
    """Take Newton steps from a state, which may lack the last of the design's terms."""
    coefficients = np.zeros(design.n_coefficients)
    coefficients[: len(state.coefficients)] = state.coefficients
    variances = np.append(state.variances, FIRST_VARIANCES[design.sorts[len(state.variances) :]])
    n_parameters = 1.0
    descent = Descent(likelihood, terms, design.by_coefficient)
    for _ in range(n_steps):
        gradient, pearson = descent.gradient(design.effects(coefficients))
        dispersion = likelihood.dispersion(pearson, n_parameters)
        precisions = np.append(0, dispersion / variances[design.groups])
        information = descent.information + np.diag(precisions)
        step, uncertainties = solved(information, gradient - precisions * coefficients)
        step *= likelihood.step_share(design.effects(step))
        coefficients += step
        freedoms = 1 - precisions * uncertainties
        n_parameters = freedoms.sum()
        variances = _next_variances(design, variances, coefficients[1:], freedoms[1:])
        if descent.moved(step) < _SETTLED:
            break
    return _State(coefficients, variances, descent.by_effect, dispersion)


def _next_variances(
    design: Design, variances: Floats, coefficients: Floats, freedoms: Floats
) -> Floats:
    """Estimate each group's variance, drawn by one degree of freedom toward those of its sort."""
    sorts = design.sorts
    typical = np.exp(np.bincount(sorts, np.log(variances)) / np.bincount(sorts).clip(1))
    squares = np.bincount(design.groups, coefficients**2)
    return (squares + typical[sorts]) / (np.bincount(design.groups, freedoms) + 1)
