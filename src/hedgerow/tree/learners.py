"""The tree learners. Each is a recipe for the one grower."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.codebook.learn import Task
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.decisions import Outputs
from hedgerow.core.folds import N_FOLDS
from hedgerow.core.learner import (
    ClassLearner,
    Learner,
    check_between,
    check_choice,
    check_min_leaf,
    check_whole,
)
from hedgerow.core.model import Model
from hedgerow.core.monotone import check_monotone, directions_of
from hedgerow.core.samples import Samples, samples_of
from hedgerow.core.weights import Weighting, rescaled
from hedgerow.errors import HedgerowError
from hedgerow.repeats.effective import EffectiveRows, effective_rows_of, leaf_weight
from hedgerow.schema import Schema
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.fit import Recipe, depth_limit, fit_nodes
from hedgerow.tree.grow.grower import CELLS_TO_SHARE_A_TREE
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, BY_GAIN_RATIO, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.monotone import AnyTree, constrained, without_redundant_splits
from hedgerow.tree.prune.pessimism import max_errors_always_pruned
from hedgerow.tree.structure import Structure
from hedgerow.tree.tuning.fold_trees import FoldTree
from hedgerow.tree.tuning.guide import blended_targets
from hedgerow.tree.tuning.objectives import ClassObjective, Objective
from hedgerow.tree.tuning.one_path import sized_locally
from hedgerow.tree.tuning.plan import Plan
from hedgerow.tree.tuning.recode import Recoding, recoding_of
from hedgerow.tree.tuning.refine import refined
from hedgerow.tree.tuning.sizing import Sized

_ENOUGH_OF_EACH_CLASS = 250.0
"""A tree of two classes is mostly guided, and pruned by a rule. Its folds then only check it
against the unguided tree, for which this many held-out rows of each class are enough."""
_MANY_VALUES_SHARE = 0.3
"""As in J48, a feature with this many categories per row is left out of the average gain."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TextbookLearner(ClassLearner):
    model_kind: ClassVar[str] = "tree"

    max_depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_depth", self.max_depth, 0)

    def recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> Recipe:
        raise NotImplementedError

    def row_weight(self, mean_weight: float) -> float:
        """The sample weight that counts as one row: 1 as in J48, unless importance is declared."""
        return mean_weight if self.weight_kind == "importance" else 1.0

    def _learn(self, training: Training, may_have_copies: bool) -> Tree:
        schema = training.schema
        weighting = self.weighting(schema.classes, training.totals)
        row_weight = self.row_weight(training.mean_weight)
        samples = samples_of(training)._replace(weights=training.weights / row_weight)
        lightest = float(samples.weights.min())
        recipe = self.recipe(schema, training.total_weight / row_weight, lightest)
        is_large = training.values.size >= CELLS_TO_SHARE_A_TREE
        with ThreadPool(self.n_jobs if is_large else 1) as pool:
            nodes = fit_nodes(recipe, schema, samples, weighting, pool)
        return self.tree_of(schema, nodes, weighting, row_weight)

    def tree_of(
        self, schema: Schema, nodes: Nodes, weighting: Weighting, row_weight: float
    ) -> Tree:
        """Build a ``Tree`` from grown nodes, with its counts back in the user's sample weights."""
        nodes = nodes._replace(stats=rescaled(nodes.stats, row_weight))
        outputs = Outputs(Structure(schema, nodes).proportions, weighting.costs)
        if (weighting.class_weights != 1).any():  # they stay in the predictions, not the counts
            nodes = nodes._replace(stats=rescaled(nodes.stats, 1 / weighting.class_weights))
            outputs = replace(outputs, class_weights=weighting.class_weights)
        return Tree(schema, nodes, outputs, row_weight=row_weight)


@dataclass(frozen=True, kw_only=True, eq=False)
class ID3Learner(TextbookLearner):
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
class C45Learner(TextbookLearner):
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
        tolerated = max_errors_always_pruned(self.confidence, self.min_cases)
        settings = GrowSettings(
            BY_C45,
            float(self.min_cases),
            depth_limit(self.max_depth),
            mdl_penalty=True,
            n_declared_classes=schema.target.n_declared,
            many_categories=_MANY_VALUES_SHARE * total_weight,
            max_leaf_errors=tolerated if self.prune else 0.0,
        )
        return Recipe(settings, "seen", self.confidence if self.prune else None, collapses=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class SelfSizingLearner(Learner):
    """The base of the learners whose trees choose their own size, for classes and for numbers."""

    model_kind: ClassVar[str] = "tree"

    max_leaves: int | None = None
    max_depth: int | None = None
    min_leaf: float | None = None
    monotone: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_leaves", self.max_leaves, 1)
        check_whole("max_depth", self.max_depth, 0)
        check_min_leaf(self.min_leaf)
        check_monotone(self.monotone)

    def finished(self, model: Model, totals: Floats) -> Model:
        tree = cast(Tree, super().finished(model, totals))
        if not self.monotone or tree.monotone:
            return tree
        if len(tree.schema.classes) > 2:
            raise HedgerowError(f"monotone needs two classes, not {len(tree.schema.classes)}.")
        return without_redundant_splits(self.constrained(tree))

    def constrained(self, tree: AnyTree) -> AnyTree:
        """Move a tree's predictions to satisfy ``monotone``, if it is set. No node is removed."""
        if not self.monotone:
            return tree
        return constrained(replace(tree, monotone=directions_of(self.monotone, tree.schema)))

    def effective(
        self, samples: Samples, sampling: Sampling, may_have_copies: bool
    ) -> EffectiveRows:
        return effective_rows_of(samples, sampling, may_have_copies, self.predicts_rates)

    def objective_for(self, schema: Schema, effective: EffectiveRows) -> Objective:
        raise NotImplementedError

    def with_predictions(self, sized: Sized, objective: Objective, row_weight: float) -> Tree:
        """Set a sized tree's final predictions, and restore the user's own units and weights."""
        raise NotImplementedError

    def _learn(self, training: Training, may_have_copies: bool) -> Tree:
        schema = training.schema
        effective = self.effective(samples_of(training), training.sampling, may_have_copies)
        objective = self.objective_for(schema, effective)
        samples = effective.samples
        recoding = recoding_of(schema, samples)
        total = float(samples.weights.sum())
        plan = self.plan(objective, recoding, total, effective.row_weight, effective.mean_weight)
        with ThreadPool(self.n_jobs, N_FOLDS * samples.values.size) as pool:
            sized = sized_locally(plan, effective, pool)
        samples = samples._replace(labels=objective.scaled(samples.labels))
        is_guided = sized.tree.selection == BY_GUIDE
        if self.monotone and not schema.classes and sized.fold_trees:
            monotone = directions_of(self.monotone, schema)
            targets = (
                blended_targets(objective, effective, samples) if is_guided else samples.labels
            )
            sized = sized._replace(
                tree=refined(sized, monotone, plan, samples._replace(labels=targets))
            )
        if is_guided:
            leaves = sized.tree.leaves_of(samples.values)
            stats = objective.node_stats(sized.tree, leaves, samples.labels, samples.weights)
            sized = sized.counted(stats, objective)
        rows = FoldTree(
            sized.tree, samples.values, samples.labels, samples.weights, effective.sampling
        )
        return self.with_predictions(
            sized._replace(fold_trees=sized.fold_trees or [rows]), objective, effective.row_weight
        )

    def plan(
        self,
        objective: Objective,
        recoding: Recoding,
        total: float,
        row_weight: float,
        mean_weight: float,
    ) -> Plan:
        """Gather the settings for growing a tree, with ``min_leaf`` converted to a weight.

        ``total`` is the effective sample size, and the last two are as in ``EffectiveRows``.
        ``min_leaf`` is in rows of the mean weight or, for rates, in units of exposure.
        """
        is_in_exposure = recoding.original.has_exposure or (
            self.predicts_rates and self.weight_kind != "importance"
        )
        unit = 1.0 if is_in_exposure else mean_weight
        min_weight = leaf_weight(self.min_leaf, total, unit / row_weight)
        enough = _ENOUGH_OF_EACH_CLASS if len(recoding.original.classes) == 2 else None
        return Plan(objective, recoding, self.max_leaves, self.max_depth, min_weight, enough)


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassTreeLearner(SelfSizingLearner, ClassLearner):
    """The learner of ``TreeClassifier``. Class weights and costs apply only after growing."""

    name: ClassVar[str] = "TreeClassifier"
    task: ClassVar[Task] = "classes"

    def objective(self, schema: Schema, totals: Floats) -> Objective:
        """Build the objective that sizes the tree, given the total weight of each class.

        It ignores the weights of two classes, since they cannot change how the rows are ranked.
        """
        weights = self.weighting(schema.classes, totals).training_weights
        return ClassObjective(schema, weights if len(weights) > 2 else np.ones(len(weights)))

    def objective_for(self, schema: Schema, effective: EffectiveRows) -> Objective:
        samples = effective.samples
        return self.objective(
            schema, np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
        )

    def with_predictions(self, sized: Sized, objective: Objective, row_weight: float) -> Tree:
        tree = sized.tree
        weighting = self.weighting(tree.schema.classes, tree.arrays.stats[0])
        outputs = weighting.outputs(sized.outputs())
        arrays = tree.arrays._replace(stats=rescaled(tree.arrays.stats, row_weight))
        return replace(
            tree, arrays=arrays, outputs=outputs, row_weight=row_weight, shrinkage=sized.shrinkage
        )
