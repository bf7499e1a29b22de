"""The learners of regression trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast

import numpy as np

from hedgerow.codebook import Hints
from hedgerow.errors import DataError, quote
from hedgerow.schema import Schema
from hedgerow.tasks.learner import check_choice
from hedgerow.tree.evidence import Evidence, evidence_in
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.regression import RegressionTree, target_moments
from hedgerow.tree.tuning.objectives import NumberObjective, Objective
from hedgerow.tree.tuning.sizing import Sized, held_out_errors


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

    def evidence(self, samples: Samples, may_have_copies: bool) -> Evidence:
        """Under Poisson loss a weight is an exposure, in any unit, and not a number of rows."""
        if self.loss != "poisson":
            return evidence_in(samples, may_have_copies)
        row_weight = float(samples.weights.mean())
        return Evidence(samples._replace(weights=samples.weights / row_weight), row_weight)

    def objective_for(self, schema: Schema, evidence: Evidence) -> NumberObjective:
        targets, weights = evidence.samples.labels, evidence.samples.weights
        return self.objective(schema, targets.min(), *target_moments(targets, weights))

    def answering(self, sized: Sized, objective: Objective, row_weight: float) -> RegressionTree:
        """A stump has no trials of its own, and must be given some of its training rows."""
        leaves, errors, weights = held_out_errors(sized)
        if self.loss == "poisson":  # a range is to cover a share of the rows, not of the exposure
            weights = np.ones(len(weights))
        tree = cast(RegressionTree, sized.tree).with_bands(leaves, errors, weights)
        return cast(NumberObjective, objective).in_own_units(tree, sized.shrinkage, row_weight)
