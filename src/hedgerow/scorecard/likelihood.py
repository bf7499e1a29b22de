"""The likelihood of an additive model: its gradient and its Fisher information, by bin."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses import IDENTITY, LOG_LOSS, Loss
from hedgerow.errors import DataError
from hedgerow.scorecard.binning import Term
from hedgerow.scorecard.rows import BinnedRows, Rows, Sums

_LARGEST_PREDICTOR = 30.0
"""Log-odds and log rates are clipped here, so that no row's variance is 0."""
_LEAST_DISPERSION = 1e-6
"""A fit that is exact is taken to leave this share of the target's variance."""
_SHORT_EXPOSURE = 0.01
"""In the dispersion, a row with less than this share of the mean exposure counts in proportion.
Otherwise one claim on a moment's exposure would make all the other rows look like noise."""
_CONSTANT_SCALE = 1e-9
"""The unit of a target that never varies, as a share of its value."""
_STALE_DISTANCE = 0.2
"""The information is stale once the rows' predictors have moved this far, in root mean square."""
_LARGEST_STEP = 2.0
"""Unless the link is the identity, one Newton step moves no effect further than this."""


class Derivatives(NamedTuple):
    """Sums over all the rows, and then over each bin, not yet divided by the dispersion."""

    gradient: Floats
    """The derivative of the log-likelihood by each effect."""
    pearson: float
    """The sum of the rows' squared errors, each divided by its variance function."""
    information: Floats
    """The Fisher information of the effects, as a matrix. It is empty if it was not asked for."""


class Likelihood(NamedTuple):
    """A loss over some rows, whose targets it standardises and whose weights it rescales."""

    rows: Rows
    target: "ScaledTarget"
    n_rows: float
    n_observations: float
    """The effective sample size."""
    intercept: float
    """The linear predictor of a model without terms."""

    def derivatives(
        self, terms: Sequence[Term], effects: Floats, with_information: bool = True
    ) -> Derivatives:
        measure = partial(_derivatives, self.target, effects, with_information)
        gradient, pearson, *tables = self.rows.total(terms, measure)
        information = np.empty((0, 0))
        if with_information:
            by_bin, by_two_bins = tables
            information = by_two_bins + by_two_bins.T
            information[0] = information[:, 0] = by_bin
            np.fill_diagonal(information, by_bin)
        return Derivatives(gradient, float(pearson), information)

    def dispersion(self, pearson: float, n_parameters: float) -> float:
        """Estimate the variance of a row of weight 1, as a multiple of its variance function."""
        if self.target.loss == LOG_LOSS:
            return 1.0
        freedom = max(self.n_observations - n_parameters, self.n_observations / 10)
        return max(pearson / freedom, _LEAST_DISPERSION)

    def step_share(self, change: Floats) -> float:
        """The share of a Newton step that it is safe to take, given its change to each effect."""
        if self.target.loss.link == IDENTITY:
            return 1.0
        return _LARGEST_STEP / max(_LARGEST_STEP, float(np.abs(change).max()))


class ScaledTarget(NamedTuple):
    """A loss, and the units in which a fit works, so that the user's units change nothing."""

    loss: Loss
    centre: float
    scale: float
    row_weight: float
    """The sample weight that counts as one independent observation."""
    short_exposure: float = 0.0
    """The exposure below which a row counts for less in the dispersion, if there are exposures."""

    def predicted(self, predictor: Floats) -> Floats:
        """Convert linear predictors to predictions, in the fit's units."""
        if self.loss.link != IDENTITY:
            predictor = predictor.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
        return self.loss.link.inverse(predictor)

    def in_original_units(self, effects: Floats) -> Floats:
        """Convert effects, so that the inverse link of their sum is in the user's units."""
        if self.loss.link == IDENTITY:
            return np.append(self.centre + self.scale * effects[0], self.scale * effects[1:])
        return np.append(np.log(self.scale) + effects[0], effects[1:])

    def row_terms(self, rows: BinnedRows, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """Give each row's terms of the gradient, of the information and of Pearson's statistic."""
        predicted = self.predicted(rows.predictor(effects))
        errors = (rows.targets - self.centre) / self.scale - predicted
        precisions = rows.weights / self.row_weight / self.loss.variance(predicted)
        slopes = self.loss.link.slope(predicted)
        weighted_errors = precisions * errors
        squares = weighted_errors * errors
        if self.short_exposure:
            squares *= np.minimum(rows.weights / (rows.counts * self.short_exposure), 1)
        return weighted_errors * slopes, precisions * slopes * slopes, squares


def likelihood_of(rows: Rows, loss: Loss, row_weight: float) -> Likelihood:
    """Measure the target, and choose the units of the fit. Classes must be coded as 0 and 1."""
    n_rows, total_weight, total, _ = map(float, rows.total((), partial(_moments, 0.0)))
    mean = total / total_weight
    deviation = float(rows.total((), partial(_moments, mean))[-1]) / total_weight
    if not deviation < 1e290:
        raise DataError("The target's values are too far apart to average. Rescale it.")
    if loss.link == IDENTITY:
        # For a normal target, the standard deviation is 1.25 times the mean absolute one.
        centre, scale = mean, 1.25 * deviation or _CONSTANT_SCALE * abs(mean)
    else:
        centre, scale = 0.0, 1.0 if loss == LOG_LOSS else mean
    short_exposure = _SHORT_EXPOSURE * total_weight / n_rows if loss.takes_exposure else 0.0
    target = ScaledTarget(loss, centre, scale or 1.0, row_weight, short_exposure)
    with np.errstate(divide="ignore"):
        intercept = loss.link.apply(np.array((mean - target.centre) / target.scale))
    intercept = intercept.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
    return Likelihood(rows, target, n_rows, total_weight / row_weight, float(intercept))


class Descent:
    """The derivatives along a path of Newton steps, by the coefficients of some design.

    The information costs far more than the gradient, so it is summed again only once the rows'
    predictors have moved some way.
    """

    def __init__(
        self, likelihood: Likelihood, terms: Sequence[Term], project: Callable[[Floats], Floats]
    ) -> None:
        """``project`` multiplies a vector or a matrix by the transpose of the design."""
        self._derivatives = partial(likelihood.derivatives, terms)
        self._project = project
        self._distance = np.inf
        self.by_effect = self.information = np.empty((0, 0))
        """The latest information: of the effects, and of the coefficients."""

    def gradient(self, effects: Floats) -> tuple[Floats, float]:
        """Give the gradient by coefficient and Pearson's statistic, and renew the information."""
        is_stale = self._distance > _STALE_DISTANCE
        derivatives = self._derivatives(effects, is_stale)
        if is_stale:
            self.by_effect = derivatives.information
            self.information = self._project(self._project(self.by_effect).T)
            self._distance = 0.0
        return self._project(derivatives.gradient), derivatives.pearson

    def moved(self, step: Floats) -> float:
        """Record a step, and give the root mean square by which it moves the rows' predictors."""
        length = float(np.sqrt(max(0, step @ self.information @ step / self.information[0, 0])))
        self._distance += length
        return length


def without_intercept(information: Floats) -> Floats:
    """The information of the coefficients after the first, if the first is fitted to suit them."""
    return information[1:, 1:] - np.outer(
        information[0, 1:], information[0, 1:] / information[0, 0]
    )


def _moments(centre: float, rows: BinnedRows) -> Sums:
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = rows.weights * (rows.targets - centre)
        return rows.counts.sum(), rows.weights.sum(), offsets.sum(), np.abs(offsets).sum()


def _derivatives(
    target: ScaledTarget, effects: Floats, with_information: bool, rows: BinnedRows
) -> Sums:
    gradients, informations, squares = target.row_terms(rows, effects)
    sums = rows.by_bin(gradients), squares.sum()
    if not with_information:
        return sums
    return *sums, rows.by_bin(informations), rows.by_two_bins(informations)
