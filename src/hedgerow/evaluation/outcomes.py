"""The predictions that are scored, beside the true targets."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.losses import SQUARED, Loss
from hedgerow.evaluation.ranking import Roc, Scored
from hedgerow.io.cells import as_text
from hedgerow.schema import Label, plain_label

Measure = Literal["accuracy", "cost", "AUC", "log-loss", "RMSE", "deviance"]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The scored rows' targets beside the predictions for them."""

    targets: Floats
    """The true numbers, or the true class codes with -1 for a class that the model never saw."""
    predicted: Ints
    values: Floats
    """The predicted probabilities, or one column of predicted numbers."""
    classes: tuple[Label, ...]
    method: str
    folds: Ints
    rows: Ints
    """The position of each scored row in the user's table."""
    n_table_rows: int
    n_rows: int
    """The number of rows that were scored, with any counts written out."""
    weights: Floats
    """Each row's sample weight, times its exposure if it has one."""
    repeats: Floats
    """The number of the user's rows that each row stands for. They add up to ``n_rows``."""
    counts: Floats | None = None
    """The number of independent observations in each row, if it is not one."""
    groups: Ints | None = None
    originals: Ints | None = None
    """If there are copies: for each row, a number that its copies share."""
    loss: Loss = SQUARED
    """The loss by which a numeric target is scored."""
    positive: int | None = None
    """The code of the positive class of two, or of the rarest class of more."""

    @cached_property
    def masses(self) -> Floats:
        """The weights, scaled to add up to the number of rows."""
        if not np.ptp(self.weights):
            return np.full(len(self.weights), self.n_rows / len(self.weights))
        return self.weights * (self.n_rows / self.weights.sum())

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the weight."""
        return self.weights / self.weights.sum()

    @cached_property
    def observations(self) -> Floats:
        return np.ones(len(self.targets)) if self.counts is None else self.counts

    @cached_property
    def class_totals(self) -> Floats:
        """The sum of ``masses`` in each class that the model knows."""
        if not self.classes:
            return np.empty(0)
        codes = self.targets.astype(np.int64) + 1
        return np.bincount(codes, self.masses, len(self.classes) + 1)[1:].astype(float)

    def by_prediction(self, n_groups: int) -> tuple[Floats, Floats]:
        """The mean prediction and target in groups of about even weight, by rising prediction.

        Rows with equal predictions stay together, so their order does not matter.
        """
        predicted = self.values[:, 0]
        shares = self.shares
        levels = np.unique(predicted, return_inverse=True)[1]
        sizes = np.bincount(levels, shares)
        starts = (np.cumsum(sizes) - sizes) * n_groups + 1e-9
        groups = np.unique(starts.astype(np.int64), return_inverse=True)[1][levels]
        parts = shares / np.bincount(groups, shares)[groups]
        means = (np.bincount(groups, parts * each) for each in (predicted, self.targets))
        return next(means).astype(float), next(means).astype(float)

    @property
    def draws(self) -> Ints | None:
        """A code that each row shares with its group or its copies, or None if it has neither."""
        return self.originals if self.groups is None else self.groups

    @cached_property
    def n_copies(self) -> int:
        if self.originals is None:
            return self.n_rows - int(self.observations.sum())
        return self.n_rows - len(np.unique(self.originals))

    @property
    def class_order(self) -> Ints:
        """The class codes in the sorted order in which users see the classes."""
        return np.argsort(np.array(self.classes, object))

    @cached_property
    def present(self) -> list[int]:
        """The codes of the classes that some but not all of the rows have, in sorted order."""
        if not np.ptp(self.targets):
            return []
        return [code for code in self.class_order.tolist() if self.class_totals[code]]

    def commonest(self, codes: list[int], most: int) -> list[int]:
        """The ``most`` commonest of these classes, in the order given."""
        kept = sorted(codes, key=lambda code: -self.class_totals[code])[:most]
        return [code for code in codes if code in kept]

    def against_rest(self, code: int) -> Scored:
        """Give each row's probability of a class, whether it has that class, and its mass."""
        return Scored(self.values[:, code], (self.targets == code).astype(float), self.masses)

    @cached_property
    def roc(self) -> Roc | None:
        """The ranking of the positive class of two, if some rows have it and some do not."""
        if len(self.classes) != 2 or self.positive is None or self.positive not in self.present:
            return None
        return Roc(self.against_rest(self.positive))

    @cached_property
    def main_measure(self) -> Measure:
        """The one measure by which groups of rows, and rival models, are compared."""
        if self.classes:
            return "AUC" if len(self.classes) == 2 else "accuracy"
        return cast(Measure, self.scoring_loss.measure)

    @cached_property
    def scoring_loss(self) -> Loss:
        """The model's loss, or squared error if some targets are outside that loss's domain."""
        return self.loss if self.loss.allows(self.targets.min()) else SQUARED

    @cached_property
    def unit(self) -> float:
        """The largest size of a numeric target. Dividing by it keeps squares finite."""
        return float(np.abs(self.targets).max()) or 1.0

    def deviances(self, predicted: Floats) -> Floats:
        """Give each row's deviance for these predictions, with both in multiples of ``unit``."""
        return self.scoring_loss.deviance(self.targets / self.unit, predicted / self.unit)

    def loss_figure(self, mean_deviance: float) -> float:
        """Convert a mean of ``deviances`` to the main measure, in the target's own unit."""
        if self.scoring_loss == SQUARED:
            return self.unit * math.sqrt(max(mean_deviance, 0))
        return self.unit ** (2 - self.scoring_loss.variance_power) * mean_deviance

    def table(self) -> pa.Table:
        """Lay the predictions out in the rows of the user's table, with nulls for the others."""
        labels = list(map(plain_label, self.classes))
        columns = {
            "prediction": pa.array(labels).take(self.predicted) if labels else self.values[:, 0],
            **{f"p_{as_text(labels[code])}": self.values[:, code] for code in self.class_order},
            "fold": self.folds,
        }
        positions = np.full(self.n_table_rows, -1)
        positions[self.rows] = np.arange(len(self.rows))
        return pa.table(columns).take(pa.array(positions, mask=positions < 0))
