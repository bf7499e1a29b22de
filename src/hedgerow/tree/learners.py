"""The tree learners. Each is a recipe for the one grower."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.schema import Schema
from hedgerow.tasks.learner import ClassLearner, check_between, check_choice, check_whole
from hedgerow.tree.evidence import evidence_in
from hedgerow.tree.fit import Recipe, depth_limit, fit_nodes, samples_of, two_way
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, BY_GAIN_RATIO, GrowSettings
from hedgerow.tree.model import Tree, textbook_tree, with_true_counts
from hedgerow.tree.prune.pessimism import max_errors_always_pruned
from hedgerow.tree.sizing import local_grower, recommended_tree

_MANY_VALUES = 0.3


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeLearner(ClassLearner):
    model_kind: ClassVar[str] = "tree"

    max_depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_depth", self.max_depth, 0)

    def recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> Recipe:
        raise NotImplementedError

    def _learn(self, training: Training, may_have_copies: bool) -> Tree:
        schema, weighting = (
            training.schema,
            self.weighting(training.schema.classes, training.totals),
        )
        recipe = self.recipe(schema, training.total_weight, float(training.weights.min()))
        with ThreadPool(self.n_jobs, training.values.size) as pool:
            nodes = fit_nodes(recipe, schema, samples_of(training), weighting, pool)
        return with_true_counts(textbook_tree(schema, nodes, weighting.costs), weighting.class_weights)


@dataclass(frozen=True, kw_only=True, eq=False)
class ID3Learner(TreeLearner):
    name: ClassVar[str] = "ID3Classifier"

    criterion: str = "gain"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("criterion", self.criterion, ("gain", "gain_ratio"))

    def recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> Recipe:
        # A split must separate whole rows. Fractions of rows could be split without end.
        selection = BY_GAIN if self.criterion == "gain" else BY_GAIN_RATIO
        settings = GrowSettings(selection, min(1.0, lightest_row), depth_limit(self.max_depth))
        return Recipe(settings, "middle")


@dataclass(frozen=True, kw_only=True, eq=False)
class C45Learner(TreeLearner):
    name: ClassVar[str] = "C45Classifier"

    confidence: float = 0.25
    min_cases: float = 2
    prune: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("confidence", self.confidence, 0, 1)
        check_between("min_cases", self.min_cases, 0.001, np.inf)
        check_choice("prune", self.prune, (True, False))

    def recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> Recipe:
        assert schema.target
        settings = GrowSettings(
            BY_C45,
            float(self.min_cases),
            depth_limit(self.max_depth),
            mdl_penalty=True,
            n_declared_classes=schema.target.n_declared,
            many_categories=_MANY_VALUES * total_weight,
            max_leaf_errors=max_errors_always_pruned(self.confidence, self.min_cases)
            if self.prune
            else 0.0,
        )
        return Recipe(settings, "seen", self.confidence if self.prune else None)


@dataclass(frozen=True, kw_only=True, eq=False)
class SelfSizingLearner(TreeLearner):
    name: ClassVar[str] = "TreeClassifier"

    max_leaves: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_leaves", self.max_leaves, 1)

    def recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> Recipe:
        return two_way(schema, self.max_depth)

    def _learn(self, training: Training, may_have_copies: bool) -> Tree:
        schema, weighting = (
            training.schema,
            self.weighting(training.schema.classes, training.totals),
        )
        evidence = evidence_in(samples_of(training), may_have_copies)
        with ThreadPool(self.n_jobs, training.values.size) as pool:
            grower = local_grower(schema, evidence, weighting, pool)
            limits = self.max_leaves, self.max_depth
            return recommended_tree(grower, schema, weighting, *limits, evidence.row_weight, pool)
