"""The leaves of a regression tree as rules, and their table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.rules.rule import Rule, Rules
from hedgerow.tree.regression import NumberNode


@dataclass(frozen=True, repr=False)
class NumberRule(Rule):
    """A rule that predicts a number. Its ``counts`` and ``probabilities`` are empty.

    Attributes
    ----------
    leaf : NumberNode
        The leaf, with the ``weight``, ``mean`` and ``deviation`` of its training rows.
    """

    leaf: NumberNode

    def _output_text(self) -> str:
        return self.leaf.prediction_text


class NumberRules(Rules):
    def table(self, counts: Floats | None = None, totals: Floats | None = None) -> pa.Table:
        """Tabulate each rule's rows, mean and RMSE on the training rows."""
        figures = [
            (rule.leaf.weight, rule.leaf.mean, rule.leaf.training_error) for rule in self.leaf_rules
        ]
        return self._table(*np.array(figures).T)

    def measured(
        self, rules: Ints, targets: Floats, predicted: Floats, weights: Floats
    ) -> pa.Table:
        """Tabulate each rule's rows, mean and RMSE on other rows, given each row's rule index."""
        unit = np.abs(targets - predicted).max() or 1.0  # keeps squares finite
        rows, sums, squares = (
            np.bincount(rules, weights * amounts, len(self)).astype(float)
            for amounts in (1, targets, ((targets - predicted) / unit) ** 2)
        )
        with np.errstate(invalid="ignore"):
            return self._table(rows, sums / rows, unit * np.sqrt(squares / rows))

    @property
    def leaf_rules(self) -> list[NumberRule]:
        return list(self[:])

    def _table(self, rows: Floats, means: Floats, errors: Floats) -> pa.Table:
        return pa.table(
            {
                "rule": np.arange(1, len(self) + 1),
                "conditions": [rule.premise or "otherwise" for rule in self],
                "prediction": [rule.leaf.answer for rule in self.leaf_rules],
                "rows": rows,
                "support": rows / rows.sum(),
                "mean": pa.array(means, from_pandas=True),
                "rmse": pa.array(errors, from_pandas=True),
            }
        )
