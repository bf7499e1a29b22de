"""The learners of regression trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast

import numpy as np

from hedgerow.codebook import Hints
from hedgerow.codebook.sampling import joined
from hedgerow.errors import DataError, quote
from hedgerow.schema import Schema
from hedgerow.tasks.intervals import held_out_errors
from hedgerow.tasks.learner import check_choice
from hedgerow.tree.evidence import Evidence
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.regression import RegressionTree, target_moments
from hedgerow.tree.tuning.objectives import NumberObjective, Objective
from hedgerow.tree.tuning.sizing import Sized, held_out_predictions


@dataclass(frozen=True, kw_only=True, eq=False)
class NumberTreeLearner(SelfSizingLearner):
    name: ClassVar[str] = "TreeRegressor"
    model_kind: ClassVar[str] = "regression_tree"

    loss: str = "squared"

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("squared", "poisson"))
        super().__post_init__()

    @cached_property
    def hints(self) -> Hints:
        return replace(super().hints, exposures=self.loss == "poisson")

    def objective(
        self, schema: Schema, lowest: float, mean: float, deviation: float
    ) -> NumberObjective:
        """The last three describe the training targets."""
        if self.loss == "poisson" and lowest < 0 and schema.target:
            raise DataError(
                f"Poisson loss needs rates or counts from 0, "
                f"and the target {quote(schema.target.name)} goes down to {lowest:g}."
            )
        return NumberObjective.of(schema, self.loss == "poisson", mean, deviation)

    def objective_for(self, schema: Schema, evidence: Evidence) -> NumberObjective:
        targets, weights = evidence.samples.labels, evidence.samples.weights
        return self.objective(schema, targets.min(), *target_moments(targets, weights))

    def answering(self, sized: Sized, objective: Objective, row_weight: float) -> RegressionTree:
        """A stump has no trials of its own, and must be given some of its training rows."""
        objective, trials = cast(NumberObjective, objective), sized.trials
        tree = objective.in_own_units(cast(RegressionTree, sized.tree), sized.shrinkage, row_weight)
        predicted = np.concatenate([held_out_predictions(trial, sized) for trial in trials])
        targets = np.concatenate([trial.targets for trial in trials])
        weights = np.concatenate([trial.weights for trial in trials])
        sampling = joined([trial.sampling for trial in trials])
        if self.loss == "poisson":  # a range is to cover a share of the rows, not of the exposure
            weights = sampling.counts_of(len(weights))
        values = np.hstack([trial.values for trial in trials])
        errors = objective.scale * (targets - predicted)
        predicted = objective.centre + objective.scale * predicted
        return tree.with_bands(held_out_errors(values, predicted, errors, weights, sampling))
