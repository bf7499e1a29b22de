"""A regression tree with a formula in each leaf."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.figures import rows_text
from hedgerow.core.intervals.extrapolation import clipped_features
from hedgerow.core.model import Predictions
from hedgerow.io.text import number_text
from hedgerow.tree.linear.formulas import Formula, Formulas
from hedgerow.tree.linear.text import formula_tables, formula_text
from hedgerow.tree.regression import NumberNode, RegressionTree


@dataclass(frozen=True, repr=False)
class LinearNode(NumberNode):
    """A node of a linear tree, which adds these attributes to ``NumberNode``.

    Attributes
    ----------
    formula : Formula
        A leaf's ``intercept``, ``terms`` and ``effects``, and its output's ``low`` and ``high``.
    output : float
        An inner node's mean, or a leaf's prediction for a row whose values are all missing.
    """

    tree: "LinearTree"

    @property
    def formula(self) -> Formula:
        return self.tree.formulas[self.index]

    @property
    def prediction_text(self) -> str:
        return (
            formula_text(self.formula, self.tree.schema)
            if self.is_leaf
            else super().prediction_text
        )

    @property
    def has_terms(self) -> bool:
        return bool(len(self.formula.terms) or len(self.formula.effects))

    @property
    def printed_prediction(self) -> str:
        return f"formula {self.number}" if self.has_terms else self.prediction_text

    @property
    def answer(self) -> str:
        return self.prediction_text

    @property
    def training_error(self) -> float:
        return float(self.tree.training_errors[self.index])

    def figures(self, most: int = 10) -> str:
        if not self.is_leaf:
            return super().figures()
        return (
            f"{rows_text(self.weight, self.tree.schema)}, rmse {number_text(self.training_error)}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class LinearTree(RegressionTree):
    """A linear tree, as a fitted estimator's ``tree_`` holds it. See ``Tree``."""

    importance_meaning: ClassVar[str] = "variance that the splits and the formulas account for"

    formulas: Formulas = field(kw_only=True)
    training_errors: Floats = field(kw_only=True)
    """Each leaf's root mean squared error on its training rows."""
    term_variances: Floats = field(kw_only=True)
    """For each feature, how much its terms vary within the leaves, in the units of ``losses``."""

    def node(self, index: int) -> LinearNode:
        return LinearNode(self, self.outputs, index)

    @cached_property
    def used(self) -> list[int]:
        in_formulas = self.formulas.terms["feature"], self.formulas.effects["feature"]
        return np.unique(np.concatenate([np.array(super().used, np.int64), *in_formulas])).tolist()

    @cached_property
    def importances(self) -> Floats:
        by_splits = (self.losses[0] - self.losses[self.is_leaf].sum()) * super().importances
        totals = by_splits.clip(0) + self.term_variances
        return totals / (totals.sum() or 1)

    @property
    def leaves(self) -> list[LinearNode]:
        """The leaf nodes, in the order of their numbers."""
        return list(map(self.node, np.argsort(self.leaf_numbers)[-self.n_leaves :].tolist()))

    @property
    def n_terms(self) -> Ints:
        formulas = (leaf.formula for leaf in self.leaves)
        return np.array([len(each.terms) + len({*each.effects["feature"]}) for each in formulas])

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        outputs = self.formulas.predict(values, self.leaves_of(values))
        return Predictions(np.zeros(len(outputs), np.int64), outputs[:, None])

    def interval(
        self, values: Floats, coverage: float, n_jobs: int | None, with_spread: bool = True
    ) -> Floats:
        """Compute prediction intervals, widened to cover the unclipped formula where it differs.

        Nothing in the training rows says whether the clipped or the unclipped prediction is right.
        """
        bounds = super().interval(values, coverage, n_jobs, with_spread)
        if self.bands.n_errors is None:  # a format 2 file keeps the ranges that it gave
            return bounds
        leaves = self.leaves_of(values)
        with np.errstate(over="ignore", invalid="ignore"):
            unclipped = self.formulas.without_clipping().predict(values, leaves)
            shifts = unclipped - self.formulas.predict(values, leaves)
        return bounds + np.column_stack([np.fmin(shifts, 0), np.fmax(shifts, 0)])

    def text_lines(self) -> Iterator[str]:
        yield from super().text_lines()
        formulas = {f"[{leaf.number}]": leaf.formula for leaf in self.leaves if leaf.has_terms}
        if formulas:
            yield from formula_tables(formulas, self.schema)


@clipped_features.register
def _features_in_terms(model: LinearTree) -> list[int]:
    return np.unique(model.formulas.terms["feature"]).tolist()
