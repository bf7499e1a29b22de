"""Whether the actual outcomes of new rows have moved away from the model's predictions.

Two things are tested, for the number or for each class. The *level* has moved if the mean outcome
is not the mean prediction. The *slope* has fallen if outcomes no longer rise with the predictions.
A change counts only if it is large, and beyond the chance of both the new and the training rows.

Both statistics are weighted sums of the terms 1, y, p, yp and p², for the outcome y and the
prediction p. So the terms' sums, and the sums of their products, are all that a chunk leaves.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.decisions import reweighted
from hedgerow.core.fitted import Fitted
from hedgerow.drift.calibration import class_weights_of, error_variance, n_parameters
from hedgerow.drift.shift import DRIFTED
from hedgerow.io.text import number_text, percent
from hedgerow.schema import Label, printable

GROUP_BUCKETS = 1_024
"""Groups are hashed to this many buckets. Unions of independent groups are independent too."""
_LARGE_CHANGE = 0.1
"""As a share of a rate or of its odds, or else of the outcomes' standard deviation."""
_LOW_SLOPE = 0.75
_OPTIMISM = 10
"""The degrees of freedom that one parameter may use up, since it was the best of many tried."""
_CELLS_AT_ONCE = 500_000
_N_TERMS = 5


@dataclass(frozen=True)
class OutcomeDrift:
    """The new rows' outcomes beside the predictions for them. The figures are weighted.

    Attributes
    ----------
    label : label or None
        The class that the figures are for: the positive one of two, or else the one that is
        furthest from its prediction. None for a numeric target.
    actual, predicted : float
        The class's rate and its mean probability without class weights, or the two means.
    slope : float or None
        How much the outcome rises for each unit that the prediction does. It is 1 for a
        calibrated model, and None if all the predictions are equal.
    level_moved : bool
        Whether ``actual`` is far from ``predicted``, and by more than chance.
    slope_fell : bool
        Whether ``slope`` is low, and by more than chance or overfitting explains.
    finding : str
        The figures in words.
    """

    label: Label | None
    actual: float
    predicted: float
    slope: float | None
    level_moved: bool
    slope_fell: bool
    finding: str

    @property
    def drifted(self) -> bool:
        return self.level_moved or self.slope_fell


class Observed(NamedTuple):
    """What a chunk's rows have beside their features. Each is None if they lack it."""

    targets: Floats | None
    """Class codes or numbers. With exposures, they are rates."""
    weights: Floats | None
    """The sample weights, times any exposures."""
    exposures: Floats | None = None


class OutcomeSums:
    """Running sums of outcomes and predictions over the chunks of a new table."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        n_classes = len(fitted.schema.classes)
        self._codes = [fitted.schema.positive or 0] if n_classes <= 2 else list(range(n_classes))
        loss = fitted.learner.loss_function
        self._power = loss.variance_power if loss else 1.0
        self._n_rows = 0.0
        self._scale = 0.0, 1.0
        width = len(self._codes)
        self._sums = np.zeros((width, _N_TERMS))
        self._squares = np.zeros(width)
        self._products = np.zeros((width, _N_TERMS, _N_TERMS))
        self._group_sums: Floats | None = None
        # The sums of the variance that the model implies for each row, times 1, p and p².
        self._implied = np.zeros((width, 3))
        self._implied_errors = np.zeros(width)

    def add(self, values: Floats, observed: Observed, buckets: Ints | None) -> None:
        """Add the labelled rows of an encoded chunk. ``buckets`` keeps groups of rows together."""
        if observed.targets is None:
            return
        ones = np.ones(values.shape[1])
        weights = ones if observed.weights is None else observed.weights
        exposures = ones if observed.exposures is None else observed.exposures
        labelled = np.flatnonzero(~np.isnan(observed.targets) & (weights > 0))
        step = max(1, _CELLS_AT_ONCE // len(self._codes))
        for start in range(0, len(labelled), step):
            rows = labelled[start : start + step]
            block = observed.targets[rows], weights[rows], exposures[rows]
            self._add(values.take(rows, axis=1), *block, None if buckets is None else buckets[rows])

    def _add(
        self,
        values: Floats,
        targets: Floats,
        weights: Floats,
        exposures: Floats,
        buckets: Ints | None,
    ) -> None:
        fitted = self._fitted
        outputs = fitted.predict(values).values
        if fitted.schema.classes:
            p = reweighted(outputs, 1 / class_weights_of(fitted.model)).T[self._codes]
            y = (targets == np.array(self._codes)[:, None]).astype(float)
            variances = p * (1 - p)
        else:
            if not self._n_rows:
                self._scale = self._scale_of(targets, outputs)
            origin, unit = self._scale
            p = (outputs.T - origin) / unit
            y = (targets[None] - origin) / unit
            variances = p**self._power / exposures
        counts = weights / exposures if fitted.schema.weight_kind == "counts" else 1.0
        self._n_rows += float(np.broadcast_to(counts, len(weights)).sum())
        terms = weights[:, None] * np.stack([np.ones_like(p), y, p, y * p, p * p], axis=-1)
        self._sums += terms.sum(axis=1)
        self._squares += y**2 @ weights
        self._products += terms.transpose(0, 2, 1) / counts @ terms
        self._implied_errors += variances @ weights
        for power in range(3):
            self._implied[:, power] += (variances * p**power) @ (weights**2 / counts)
        if buckets is not None:
            if self._group_sums is None:
                self._group_sums = np.zeros((GROUP_BUCKETS, *self._sums.shape))
            np.add.at(self._group_sums, buckets, terms.transpose(1, 0, 2))

    def _scale_of(self, targets: Floats, predicted: Floats) -> tuple[float, float]:
        """Choose an origin and a unit that keep the products of the terms finite and precise."""
        origin = 0.0 if self._power else float(predicted[0, 0])
        return origin, float(np.abs(np.append(targets, predicted) - origin).max()) or 1.0

    def drift(self, n_training_rows: float) -> OutcomeDrift | None:
        """Test the sums, and give the figures of the class that is furthest from its prediction."""
        if not self._n_rows:
            return None
        tests = [self._test(position, n_training_rows) for position in range(len(self._codes))]
        return max(tests, key=lambda each: (each.drifted, abs(each.actual - each.predicted)))

    def _test(self, position: int, n_training_rows: float) -> OutcomeDrift:
        total = self._sums[position, 0]
        _, y, p, yp, pp = (self._sums[position] / total).tolist()
        spread_y = max(0.0, self._squares[position] / total - y * y)
        spread_p = pp - p * p
        covariance = yp - y * p
        # The predictions have the training rows' own sampling error, which new rows do not lessen.
        share_of_training = self._n_rows / n_training_rows
        z = -NormalDist().inv_cdf(DRIFTED.significance / (2 * len(self._codes)))
        margin = z * math.sqrt(1 + share_of_training) / total

        level_variance = self._level_variance(position, y, p)
        chance = margin * math.sqrt(level_variance)
        level_moved = abs(y - p) > max(chance, _LARGE_CHANGE * self._size(p, spread_y), 1e-9)
        if spread_p <= 1e-12 * max(pp, spread_y):
            return self._worded(position, y, p, None, bool(level_moved), False)

        # These terms add up to (p - mean p) * (y - mean y - _LOW_SLOPE * (p - mean p)).
        mix = [p * y - _LOW_SLOPE * p * p, -p, 2 * _LOW_SLOPE * p - y, 1, -_LOW_SLOPE]
        implied = self._implied[position]
        least = level_variance * float(implied @ [p * p, -2 * p, 1]) / (implied[0] or 1)
        chance = margin * math.sqrt(max(self._variance(position, mix), least))
        n_effective = total**2 / self._variance(position, [1, 0, 0, 0, 0]) / share_of_training
        optimism = _OPTIMISM * n_parameters(self._fitted.model) * spread_y / n_effective
        slope_fell = covariance + optimism + chance < _LOW_SLOPE * spread_p
        slope = _rounded(covariance / spread_p)
        return self._worded(position, y, p, slope, bool(level_moved), bool(slope_fell))

    def _level_variance(self, position: int, y: float, p: float) -> float:
        """Estimate the variance that the sum of y - p would have if nothing had moved.

        Rows that happen to lack the rare events, or the largest amounts, seem steadier than they
        are, just when their mean is too low. So the variance is at least that which the
        training errors and the predictions imply.
        """
        origin, unit = self._scale
        variance = self._variance(position, [0, 1, -1, 0, 0])
        implied = float(self._implied[position, 0])
        # For classes and counts, the mean alone gives the least variance.
        least = implied / unit if self._power == 1 else 0.0
        if self._fitted.schema.classes:
            return max(variance, least)
        errors = error_variance(self._fitted.model, unit) * self._sums[position, 0]
        variance = max(variance, least, implied * errors / (self._implied_errors[position] or 1))
        actual, predicted = (origin + unit * mean for mean in (y, p))
        is_amount = self._power or self._fitted.target.never_negative
        if not is_amount or not 1e-9 * predicted < actual < predicted:
            return variance
        # Any further variance of amounts grows as the square of their mean.
        ratio = predicted / actual
        further = (self._variance(position, [-y, 1, 0, 0, 0]) - least / ratio) * ratio**2
        return max(variance, least + further - self._variance(position, [-p, 0, 1, 0, 0]))

    def _variance(self, position: int, coefficients: list[float]) -> float:
        """Estimate the variance of the sum of a mix of the terms, if each row's mean is 0."""
        mix = np.array(coefficients, float)
        variance = max(0.0, float(mix @ self._products[position] @ mix))
        if self._group_sums is None:
            return variance
        by_group = self._group_sums[:, position] @ mix
        return max(variance, float(by_group @ by_group))

    def _size(self, predicted: float, variance: float) -> float:
        """The amount of which a large change in the level is a share."""
        if self._fitted.schema.classes:
            return predicted * (1 - predicted)
        return predicted if self._power else math.sqrt(variance)

    def _worded(
        self, position: int, y: float, p: float, slope: float | None, moved: bool, fell: bool
    ) -> OutcomeDrift:
        origin, unit = self._scale
        actual, predicted = (_rounded(origin + unit * mean) for mean in (y, p))
        target = self._fitted.target
        label = target.classes[self._codes[position]] if target.classes else None
        if target.classes:
            subject = f"the rate of {printable(label)}"
        else:
            subject = f"the actual {'rate' if self._fitted.schema.has_exposure else 'mean'}"
        as_text = percent if target.classes else number_text
        finding = f"{subject} is {as_text(actual)}, against {as_text(predicted)} predicted"
        if fell:
            finding += f"; it rises by only {slope:.2f} for each 1 that the prediction does"
        return OutcomeDrift(label, actual, predicted, slope, moved, fell, finding)


def _rounded(figure: float) -> float:
    """Drop the last digits, which depend on how the table was divided into chunks."""
    return float(f"{figure:.10g}")
