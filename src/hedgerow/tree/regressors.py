"""The learners of regression trees."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

from hedgerow.core.intervals import FoldErrors, errors_of_folds
from hedgerow.core.losses import Loss, loss_for
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.schema import Schema
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.regression import RegressionTree, target_moments
from hedgerow.tree.tuning.fold_trees import held_out_predictions
from hedgerow.tree.tuning.objectives import NumberObjective, Objective
from hedgerow.tree.tuning.sizing import Sized


@dataclass(frozen=True, kw_only=True, eq=False)
class NumberTreeLearner(SelfSizingLearner):
    name: ClassVar[str] = "TreeRegressor"
    model_kind: ClassVar[str] = "regression_tree"

    loss: str | float = "squared"

    def __post_init__(self) -> None:
        loss_for(self.loss)
        super().__post_init__()

    @property
    def loss_function(self) -> Loss:
        return loss_for(self.loss)

    def objective(
        self, schema: Schema, lowest: float, mean: float, deviation: float
    ) -> NumberObjective:
        """Check a target's lowest value for the loss, and standardise by its mean and deviation."""
        assert schema.target
        self.loss_function.check_domain(schema.target.name, lowest)
        return NumberObjective.of(schema, self.loss_function, mean, deviation)

    def objective_for(self, schema: Schema, effective: EffectiveRows) -> NumberObjective:
        targets, weights = effective.samples.labels, effective.samples.weights
        return self.objective(schema, targets.min(), *target_moments(targets, weights))

    def with_predictions(
        self, sized: Sized, objective: Objective, row_weight: float
    ) -> RegressionTree:
        """Set a sized tree's final predictions, and calibrate its intervals on the folds' errors.

        A stump has no folds, so the caller must give it some training rows as one.
        """
        objective = cast(NumberObjective, objective)
        tree = objective.in_original_units(
            cast(RegressionTree, sized.tree), sized.outputs(), row_weight
        )
        tree = replace(tree, shrinkage=sized.shrinkage)
        final = self.constrained(tree)
        moves = (final.outputs.values - tree.outputs.values)[:, 0] / objective.scale
        folds = []
        for fold in sized.fold_trees:
            predicted = held_out_predictions(fold, sized.alpha, sized.shrinkage)
            if moves.any():  # the folds' trees are not constrained, and so err less
                predicted += moves[tree.leaves_of(fold.values)]
            errors = objective.scale * (fold.targets - predicted)
            predicted = objective.centre + objective.scale * predicted
            folds.append(FoldErrors(fold.values, predicted, errors, fold.weights, fold.sampling))
        bands = final.with_bands(errors_of_folds(folds, self.predicts_rates)).bands
        return replace(tree, bands=bands)
