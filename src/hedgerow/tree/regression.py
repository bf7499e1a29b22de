"""A tree with a number in each leaf."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.figures import rows_text
from hedgerow.core.intervals import ErrorBands, HeldOutErrors, calibrated_bands
from hedgerow.core.losses import SQUARED, Loss
from hedgerow.core.model import Predictions
from hedgerow.errors import DataError
from hedgerow.io.text import number_text
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.model import Tree
from hedgerow.tree.node import Node

WEIGHT, MEAN, DEVIATION = range(3)
"""The columns of a node's statistics. ``DEVIATION`` is the root of its mean deviance."""

_ROWS_FOR_A_SCALE = 20.0
"""A node's mean absolute error is shrunk toward its parent's by this many rows, since a small leaf
has too few held-out errors of its own."""


@dataclass(frozen=True, repr=False)
class NumberNode(Node):
    """A node of a regression tree. It has no classes, and adds these attributes to ``Node``.

    Attributes
    ----------
    mean, deviation : float
        The mean and standard deviation of the node's training targets. Under a loss other than
        squared, the deviation is the root of the mean deviance.
    output : float
        The number that it predicts: its mean, shrunk toward those of its ancestors.
    """

    tree: "RegressionTree"

    @property
    def mean(self) -> float:
        root, own = self.tree.arrays.stats[[0, self.index], MEAN].tolist()
        return own if abs(own) > self._rounding * abs(root) else 0.0

    @property
    def deviation(self) -> float:
        stats = self.tree.arrays.stats
        deviation = float(stats[self.index, DEVIATION])
        noise = math.sqrt(self._rounding) * abs(stats[self.index, MEAN] - stats[0, MEAN])
        return 0.0 if self.tree.loss == SQUARED and deviation <= noise else deviation

    @property
    def _rounding(self) -> float:
        """The relative error that the node's sums may have, which are taken about the root's mean.

        A mean or a variance within it cannot be told from 0.
        """
        n_rows = self.tree.schema.n_rows * self.weight / self.tree.weights[0]
        return float(max(n_rows, 100) * math.ulp(1.0))

    @property
    def output(self) -> float:
        return float(self.outputs.values[self.index, 0])

    @property
    def answer(self) -> float | str:
        """The node's entry in the ``prediction`` column of a table of rules."""
        return self.output

    @property
    def training_error(self) -> float:
        """The RMSE of the node's prediction on its training rows, or NaN under other losses."""
        if self.tree.loss != SQUARED:
            return math.nan
        return math.hypot(self.deviation, self.mean - self.output)

    @property
    def departure(self) -> None:
        return None

    @property
    def adjustments(self) -> list[str]:
        return ["answer moved by the constraints"] if self.is_constrained else []

    @property
    def prediction_text(self) -> str:
        return self.tree.text_of(self.output)

    @property
    def branch_figures(self) -> str:
        if self.tree.loss.takes_exposure and self.tree.schema.has_weighted_figures:
            return f"exposure {number_text(self.weight)}, rate {number_text(self.mean)}"
        return f"{rows_text(self.weight, self.tree.schema)}, mean {self.tree.text_of(self.mean)}"

    def figures(self, most: int = 10) -> str:
        """Describe the node's training rows: their number and spread, or their mean or rate."""
        if self.tree.loss.takes_exposure:
            return self.branch_figures
        text = f"{rows_text(self.weight, self.tree.schema)}, sd {number_text(self.deviation)}"
        if self.is_constrained:
            return f"{text}; moved from a mean of {self.tree.text_of(self.mean)} by the constraints"
        return text


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTree(Tree):
    """A regression tree, as a fitted estimator's ``tree_`` holds it. See ``Tree``."""

    importance_meaning: ClassVar[str] = "error that the tree's splits remove"

    loss: Loss = SQUARED
    bands: ErrorBands = field(default_factory=lambda: ErrorBands(np.empty(0), np.empty(0)))

    def node(self, index: int) -> NumberNode:
        return NumberNode(self, self.outputs, index)

    def text_of(self, number: float) -> str:
        """Format a target value with enough digits to tell the leaves apart, even far from 0."""
        spread = self.arrays.stats[0, DEVIATION]
        if self.loss.takes_exposure or not 1e-9 < spread < abs(number) / 100 < 1e13:
            return number_text(number)
        return f"{number:,.{max(0, 2 - int(np.floor(np.log10(spread))))}f}"

    @cached_property
    def weights(self) -> Floats:
        return self.arrays.stats[:, WEIGHT]

    @cached_property
    def proportions(self) -> Floats:
        """Each node's mean target, as one column, in place of class proportions."""
        return self.arrays.stats[:, MEAN, None].copy()

    @cached_property
    def losses(self) -> Floats:
        """Each node's deviance as a leaf, in units of the root's mean deviance."""
        deviations = self.arrays.stats[:, DEVIATION]
        return self.weights * (deviations / (deviations[0] or 1)) ** 2

    def shrunk(self, shrinkage: float | Floats, own: float = 0.0) -> Floats:
        return self.shrunk_toward(self.proportions[0], shrinkage, own)

    def variances_around(self, outputs: Floats) -> Floats:
        """Give each node's variance, but no less than its parent's, since a small node's is noisy.

        That of rates is taken as infinite, since the deviance of rare claims far understates it.
        """
        deviations = self.arrays.stats[:, DEVIATION, None]
        variances = np.maximum(deviations, deviations[self.parents]) ** 2
        return variances if self.loss == SQUARED else np.full_like(variances, np.inf)

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        return super().predict(values, True, n_jobs)

    def rearranged(self, arrays: Nodes, sources: Ints) -> Self:
        scales = self.bands.scales
        bands = replace(self.bands, scales=scales[sources] if len(scales) else scales)
        return replace(super().rearranged(arrays, sources), bands=bands)

    @property
    def spread_features(self) -> set[int]:
        return self.bands.spread_features

    def interval(
        self, values: Floats, coverage: float, n_jobs: int | None, with_spread: bool = True
    ) -> Floats:
        predicted = self.predict(values, True, n_jobs).values[:, 0]
        bands = self.bands if with_spread else self.bands.without_spread()
        bounds = bands.around(predicted, self.leaves_of(values), values, coverage)
        return bounds.clip(self.loss.lowest_target)

    def with_bands(self, held: HeldOutErrors) -> Self:
        """Copy the tree, with prediction intervals calibrated on these held-out errors."""
        leaves = self.leaves_of(held.values)
        errors = held.errors
        weights = held.weights
        sizes = weights * np.abs(errors)
        by_leaf = [np.bincount(leaves, amounts, len(self)) for amounts in (sizes, weights)]
        sums, counts = self.subtree_sums(np.column_stack(by_leaf)).T
        scales = np.full(len(self), sums[0] / counts[0])
        for level in self.levels[1:]:
            prior = _ROWS_FOR_A_SCALE * scales[self.parents[level]]
            scales[level] = (sums[level] + prior) / (counts[level] + _ROWS_FOR_A_SCALE)
        # Each error is measured against a scale that it had no part in.
        total = counts[leaves] + _ROWS_FOR_A_SCALE
        others = (scales[leaves] * total - sizes) / (total - weights)
        ratios = np.divide(errors, others, out=np.zeros(len(errors)), where=others > 0)
        bands = calibrated_bands(scales, held._replace(errors=ratios), self.schema.n_categories)
        own = self.predict(held.values, True, 1).values[:, 0]
        ratios = held.predicted + errors - own
        ratios /= np.where(scales > 0, scales, np.inf)[leaves]
        return replace(self, bands=bands.covering(held._replace(predicted=own, errors=ratios)))


def target_moments(targets: Floats, weights: Floats) -> tuple[float, float]:
    """The targets' weighted mean and standard deviation, the same for any order of the rows."""
    unequal_weights = None
    if np.ptp(weights):
        order = np.lexsort((weights, targets))
        targets, unequal_weights = targets[order], weights[order]
    else:
        targets = np.sort(targets)
    low = targets[0]
    span = float(targets[-1]) - float(low) or 1.0
    if not span < 1e300:
        raise DataError("The target's values are too far apart to average. Rescale it.")
    targets -= low  # the sorted copy is worked on in place, since it may be large
    targets /= span
    mean = np.average(targets, weights=unequal_weights)
    targets -= mean
    variance = np.average(np.square(targets, out=targets), weights=unequal_weights)
    return float(low + span * mean), span * float(variance) ** 0.5
