"""Each leaf's or rule's share of the rows and its rate, in training and in new rows."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.fitted import Fitted
from hedgerow.drift.shift import stability_index
from hedgerow.rules.numbers import NumberRule
from hedgerow.rules.table import rule_shares, rules_of
from hedgerow.schema import UNSEEN, printable


@dataclass(frozen=True)
class LeafDrift:
    """One leaf or rule, in training and in the new rows.

    Attributes
    ----------
    number : int
    rows_now : float
        The number of new rows. A row that C4.5 spreads over several leaves counts in part in each.
    share_then : float
    share_now : float or None
        The leaf's share of the rows, or of their weight if the model had sample weights. None if
        the model had weights and the new rows have none.
    rate_then, rate_now : float or None
        The share of the positive class, or with more classes of the leaf's own, or the mean of a
        numeric target. None where there is no labelled row.
    weight_now : float or None
        The new rows' weight or exposure, if the model and they have any.
    """

    number: int
    rows_now: float
    share_then: float
    share_now: float | None
    rate_then: float | None
    rate_now: float | None
    weight_now: float | None


class LeafCounts:
    """Running sums for each leaf or rule over the chunks of a new table, beside training's."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        classes = fitted.schema.classes
        rules = list(rules_of(fitted.model))
        self._n_labels = self.n_unknown_labels = 0
        self._total_weight = 0.0
        self.lacks_weights = False
        self._rows, self._weights_now, self._labelled, self._sums = np.zeros((4, len(rules)))
        if not classes:
            leaves = [cast(NumberRule, rule).leaf for rule in rules]
            self._weights = np.array([leaf.weight for leaf in leaves])
            self._rates = np.array([leaf.mean for leaf in leaves])
            return
        counts = np.array([[rule.counts.get(label, 0.0) for label in classes] for rule in rules])
        counts = counts.reshape(len(rules), len(classes))
        self._weights = counts.sum(axis=1)
        # The class whose share is each leaf's rate.
        self._codes = np.array([classes.index(rule.output) for rule in rules], np.int64)
        if len(classes) == 2:
            positive = fitted.schema.positive
            totals = counts.sum(axis=0)
            self._codes[:] = int(totals[1] <= totals[0]) if positive is None else positive
        self._rates = _ratios(counts[np.arange(len(rules)), self._codes], self._weights)

    def add(self, values: Floats, targets: Floats | None, weights: Floats | None) -> None:
        """Add a chunk of encoded rows to the sums, with its targets and weights if it has any."""
        if weights is None:
            self.lacks_weights |= self._fitted.schema.has_weighted_figures
            weights = np.ones(values.shape[1])
        self._total_weight += float(weights.sum())
        if targets is not None and self._fitted.schema.classes:
            self._n_labels += int(np.count_nonzero(~np.isnan(targets)))
            self.n_unknown_labels += int(np.count_nonzero(targets == UNSEEN))
        if not (size := len(self._rows)) or not values.shape[1]:
            return
        rows, leaves, shares = rule_shares(self._fitted.model, values)
        self._rows += np.bincount(leaves, shares, size)
        shares = shares * weights[rows]
        self._weights_now += np.bincount(leaves, shares, size)
        if targets is not None:
            known = ~np.isnan(targets[rows])
            outcomes, leaves, shares = targets[rows[known]], leaves[known], shares[known]
            if self._fitted.schema.classes:
                outcomes = outcomes == self._codes[leaves]
            self._labelled += np.bincount(leaves, shares, size)
            self._sums += np.bincount(leaves, shares * outcomes, size)

    @property
    def can_judge_outcomes(self) -> bool:
        """Whether the new rows' labels, if any, can be compared with the model's figures."""
        all_unknown = 0 < self._n_labels == self.n_unknown_labels
        return not (all_unknown or self.lacks_weights)

    @property
    def n_training_rows(self) -> float:
        """The number of training rows, with any counts written out if the leaves have them."""
        schema = self._fitted.schema
        has_counts = schema.weight_kind == "counts" and not schema.has_exposure
        return max(schema.n_rows, float(self._weights.sum()) if has_counts else 0)

    @property
    def _has_rates(self) -> bool:
        return bool(self._labelled.any()) and self.can_judge_outcomes

    def drifts(self) -> tuple[LeafDrift, ...]:
        now = self._weights_now * (np.nan if self.lacks_weights else 1)
        shares = self._weights / (self._weights.sum() or 1), now / (self._total_weight or 1)
        rates = self._rates, _ratios(self._sums, self._labelled * self._has_rates)
        weights = now * (1 if self._fitted.schema.has_weighted_figures else np.nan)
        figures = np.column_stack([self._rows, *shares, *rates, weights]).tolist()
        return tuple(
            LeafDrift(number, rows, then, *map(_or_none, others))
            for number, (rows, then, *others) in enumerate(figures, 1)
        )

    def psi(self) -> float | None:
        if self.lacks_weights or not len(self._rows):
            return None
        return float(stability_index(self._weights, self._weights_now))

    def rate_meaning(self) -> str | None:
        """Describe the leaves' rates in words, or give None if the new rows give no rates."""
        target = self._fitted.target
        if not self._has_rates:
            return None
        if len(target.classes) == 2:
            return f"the rate of {printable(target.classes[self._codes[0]])}"
        return (
            "the rate of its own class" if target.classes else f"the mean {printable(target.name)}"
        )


def _ratios(sums: Floats, weights: Floats) -> Floats:
    return np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else value
