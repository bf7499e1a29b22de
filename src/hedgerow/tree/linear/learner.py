"""The learner of linear trees."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.core.decisions import Outputs, no_costs
from hedgerow.core.intervals import FoldErrors, HeldOutErrors, errors_of_folds, held_out_errors
from hedgerow.core.learner import Learner, check_min_leaf, check_whole
from hedgerow.core.samples import samples_of
from hedgerow.core.weights import rescaled
from hedgerow.repeats.counting import count_table, in_standard_form
from hedgerow.repeats.effective import EffectiveRows, effective_rows_of, leaf_weight
from hedgerow.schema import Schema
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.linear.grower import LinearLimits, grow_linear, linear_splits
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.linear.splits import Split
from hedgerow.tree.regression import RegressionTree, target_moments

_ROWS_PER_NUMBER = 12
"""With fewer rows than this for each node and coefficient, intervals come from inner folds.
Leave-one-out errors would be too small, since they undo neither splits nor the choice of terms."""
_INNER_FOLDS = 5
"""Each fold grows a whole linear tree, which is slow, so there are fewer than for other trees."""
_ROWS_TO_CALIBRATE = 1_000
"""This many held-out errors are enough for intervals, so no more folds are then grown."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearTreeLearner(Learner):
    name: ClassVar[str] = "LinearTreeRegressor"
    model_kind: ClassVar[str] = "linear_tree"

    max_leaves: int | None = None
    max_depth: int | None = None
    min_leaf: float | None = None
    max_terms: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_leaves", self.max_leaves, 1)
        check_whole("max_depth", self.max_depth, 0)
        check_whole("max_terms", self.max_terms, 0)
        check_min_leaf(self.min_leaf)

    def _limits(self, effective: EffectiveRows) -> LinearLimits:
        total = effective.samples.weights.sum()
        unit = effective.mean_weight / effective.row_weight
        min_weight = leaf_weight(self.min_leaf, float(total), unit)
        return LinearLimits(self.max_leaves, self.max_depth, min_weight, self.max_terms)

    def splits(self, table: Training, n_leaves: int) -> list[Split | None]:
        """Grow the tree again, and list each node's split with every feature's gain, or None.

        ``n_leaves`` is the size of the fitted tree, which groups or times may have kept smaller.
        """
        rows = count_table(table)
        table = in_standard_form(table, rows)
        effective = effective_rows_of(samples_of(table), table.sampling, rows.has_repeats)
        samples = effective.samples
        limits = self._limits(effective)
        with ThreadPool(self.n_jobs, samples.values.size) as pool:
            found = linear_splits(samples, limits, pool)
            for budget in _budgets_below(found.count(None)):
                if found.count(None) != n_leaves and budget >= n_leaves:
                    found = linear_splits(samples, limits._replace(max_leaves=budget), pool)
        return found

    def _learn(self, training: Training, may_have_copies: bool) -> LinearTree:
        schema = training.schema
        effective = effective_rows_of(samples_of(training), training.sampling, may_have_copies)
        tree, errors = self._tree_of(schema, effective)
        samples = effective.samples
        n_numbers = len(tree) + len(tree.formulas.terms) + len(tree.formulas.effects)
        is_optimistic = _ROWS_PER_NUMBER * n_numbers > samples.weights.sum()
        are_dependent = effective.sampling.has_dependent_rows
        folds = effective.held_out_shares(_INNER_FOLDS) if are_dependent or is_optimistic else []
        if folds and are_dependent:
            return self._sized_on_folds(tree, effective, folds)
        if folds:
            held = self._errors_on_folds(schema, effective, folds, _ROWS_TO_CALIBRATE)
            return tree.with_bands(held)
        predicted = samples.labels - errors
        return tree.with_bands(
            held_out_errors(samples.values, predicted, errors, samples.weights, effective.sampling)
        )

    def _sized_on_folds(
        self, grown: LinearTree, effective: EffectiveRows, folds: list[Floats]
    ) -> LinearTree:
        """Choose the number of leaves that best predicts other groups, or later rows, and refit.

        Pruning by leave-one-out is not enough here: the rest of a row's group leaks its target.
        """
        learners = [replace(self, max_leaves=budget) for budget in _budgets_below(grown.n_leaves)]
        learners.append(self)
        schema = grown.schema
        errors = [each._errors_on_folds(schema, effective, folds, np.inf) for each in learners]
        unit = np.abs(errors[0].errors).max() or 1.0
        losses = [np.average((each.errors / unit) ** 2, weights=each.weights) for each in errors]
        best = int(np.argmin(np.round(losses, 9)))
        tree = grown if learners[best] is self else learners[best]._tree_of(schema, effective)[0]
        return tree.with_bands(errors[best])

    def _errors_on_folds(
        self, schema: Schema, effective: EffectiveRows, folds: list[Floats], enough: float
    ) -> HeldOutErrors:
        """Collect held-out errors from inner folds, stopping once there are ``enough`` rows."""
        samples = effective.samples
        parts = []
        n_held = 0
        for shares in folds:
            if n_held >= enough:
                break
            rest = effective._replace(samples=samples.weighted(samples.weights * (1 - shares)))
            held, sampling = effective.held_out(shares)
            predicted = self._tree_of(schema, rest)[0].predict(held.values, True, 1).values[:, 0]
            errors = held.labels - predicted
            parts.append(FoldErrors(held.values, predicted, errors, held.weights, sampling))
            n_held += len(predicted)
        return errors_of_folds(parts, are_rates=False)

    def _tree_of(self, schema: Schema, effective: EffectiveRows) -> tuple[LinearTree, Floats]:
        """Grow a linear tree without intervals, and return it with the leave-one-out errors."""
        samples, row_weight = effective.samples, effective.row_weight
        values, targets, weights = samples.values, samples.labels, samples.weights
        mean, unit = target_moments(targets, weights)
        unit = unit or 1.0
        limits = self._limits(effective)
        is_temporal = np.array([column.is_temporal for column in schema.features], np.bool_)
        with ThreadPool(self.n_jobs, values.size) as pool:
            nodes, formulas, errors = grow_linear(samples, limits, pool, is_temporal)

        splits = RegressionTree(
            schema, nodes, Outputs(np.ones((len(nodes.nodes), 1)), no_costs()), routing=ONE_PATH
        )
        leaves = splits.leaves_of(values)
        scaled = (targets - mean) / unit
        residuals = (targets - formulas.predict(values, leaves)) / unit
        terms = (
            np.bincount(leaves, weights * each, len(splits))
            for each in (1, scaled, scaled**2, residuals**2)
        )
        sums = splits.subtree_sums(np.column_stack(list(terms)))
        means, squares, squared_errors = (sums[:, 1:] / sums[:, :1]).T
        deviations = unit * np.sqrt((squares - means**2).clip(0))
        stats = np.column_stack([rescaled(sums[:, 0], row_weight), mean + unit * means, deviations])
        unknown = np.full((len(values), len(splits)), np.nan)
        outputs = np.where(
            splits.is_leaf, formulas.predict(unknown, np.arange(len(splits))), stats[:, 1]
        )
        tree = LinearTree(
            schema,
            nodes._replace(stats=stats),
            Outputs(outputs[:, None].copy(), no_costs()),
            routing=ONE_PATH,
            row_weight=row_weight,
            formulas=formulas,
            training_errors=unit * np.sqrt(squared_errors),
            term_variances=row_weight * formulas.term_variances(values, weights, leaves, unit),
        )
        return tree, errors


def _budgets_below(n_leaves: int) -> list[int]:
    """The budgets of leaves that are tried for a smaller tree: 1, 2, 4 and so on."""
    return [2**power for power in range((n_leaves - 1).bit_length())]
