"""A tree that chooses its own size on a cluster, from one held-back part of the rows."""

from dataclasses import replace
from itertools import product

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook.sampling import Sampling
from hedgerow.distributed.passes import Lazy, compute, later, reduced, rows_per_task, shared, summed
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable, join, take
from hedgerow.distributed.trees.bins import merge_surveys, survey
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.upper import Weighing, draw_lots
from hedgerow.distributed.weights import Evidence
from hedgerow.tree.fit import Recipe
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.one_path import Plan, missing_at_splits, with_larger_defaults
from hedgerow.tree.tuning.recode import Recoding, category_weights, recoding_for
from hedgerow.tree.tuning.sizing import Sized, Trial, sized_tree

_HELD_BACK = 0.1
_ROWS_FOR_ERRORS = 50_000


def sized_on_cluster(
    learner: SelfSizingLearner,
    table: DistributedTable,
    objective: Objective,
    evidence: Evidence,
) -> Sized:
    schema, row_weight, by_content = table.schema, evidence.row_weight, evidence.has_copied_rows
    total, recoding = evidence.total_weight / row_weight, _recoding(table, row_weight)
    plan = learner.plan(objective, recoding, total, row_weight, evidence.mean_weight)
    grower, share = (
        _grower(table, plan, learner.n_jobs),
        min(_HELD_BACK, rows_per_task(len(schema.features)) / schema.n_rows),
    )
    factors = np.full(max(1, len(schema.classes)), 1 / row_weight)
    every = Weighing(factors, 0.0, by_content, evidence.are_counts)
    rest = replace(every, held_share=share)
    pieces = [
        later(_held_back, part, weighing=rest, first_row=int(first))
        for part, first in zip(table.parts(), table.survey.first_rows, strict=True)
    ]
    held = later(join, pieces)

    def trees(wanted: list[tuple[Recipe, Weighing]]) -> list[Tree]:
        grown = zip(grower.grow(wanted), wanted, strict=True)
        return [plan.tree_of(nodes, recipe.settings) for nodes, (recipe, _) in grown]

    def size() -> Sized:
        selections = objective.selections[: None if plan.max_leaves else 1]
        recipes = [Recipe(plan.settings(selection), "round") for selection in selections]
        grown = trees(list(product(recipes, (every, rest))))
        pairs = dict(zip(selections, zip(grown[::2], grown[1::2], strict=True), strict=True))
        sized = later(_size, held, shared((plan, pairs)), evidence=evidence)
        return compute("Choosing the tree's size", sized, pieces)

    sized = plan.sized(size, lambda: trees([(Recipe(plan.stump_settings(), "round"), every)])[0])
    n_missing = np.zeros(len(sized.tree))
    if any(schema.features[feature].gaps for feature in sized.tree.used):
        counted = [
            later(_missing, part, tree)
            for part, tree in product(table.parts(), [shared(sized.tree)])
        ]
        n_missing = compute("Counting missing values", reduced(summed, counted), counted)
    return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))


def _recoding(table: DistributedTable, row_weight: float) -> Recoding:
    n_categories = table.schema.n_categories
    weights = category_weights(np.empty((len(n_categories), 0)), np.empty(0), n_categories)
    if weights:
        counted = [
            later(_category_weights, part, n_categories=n_categories) for part in table.parts()
        ]
        sums = compute("Counting categories", reduced(summed, counted), counted) / row_weight
        weights = dict(
            zip(weights, np.split(sums, np.cumsum(n_categories[list(weights)])), strict=False)
        )
    return recoding_for(table.schema, weights)


def _category_weights(part: Partition, n_categories: np.ndarray) -> Floats:
    return np.concatenate(list(category_weights(part.values, part.weights, n_categories).values()))


def _grower(table: DistributedTable, plan: Plan, n_jobs: int | None) -> ClusterGrower:
    schema, lazy_plan, surveyed = plan.recoding.schema, shared(plan), table.survey

    def parts() -> list[Lazy]:
        return [later(_recoded, part, lazy_plan) for part in table.parts()]

    if any(column.gaps or column.ordered for column in table.schema.features):
        found = [
            later(survey, part, n_classes=len(schema.classes), n_categories=schema.n_categories)
            for part in parts()
        ]
        surveyed = compute("Surveying the values", reduced(merge_surveys, found), found)
    return ClusterGrower(schema, surveyed, parts, n_jobs)


def _recoded(part: Partition, plan: Plan) -> Partition:
    return replace(
        part, values=plan.recoding.apply(part.values), labels=plan.objective.scaled(part.labels)
    )


def _held_back(part: Partition, weighing: Weighing, first_row: int) -> Partition:
    weights = weighing.held(part.weights, draw_lots(part, first_row, weighing.by_content))
    return take(replace(part, weights=weights), np.flatnonzero(weights))


def _missing(part: Partition, tree: Tree) -> Floats:
    return missing_at_splits(tree, part.values)


def _size(
    held: Partition, grown: tuple[Plan, dict[int, tuple[Tree, Tree]]], evidence: Evidence
) -> Sized:
    plan, trees = grown

    def grower(selection: int) -> tuple[Tree, list[Trial]]:
        whole, trial = trees[selection]
        if not len(held.labels):
            return whole, []
        return whole, [trial_of(trial, held, plan.objective, evidence)]

    sized = sized_tree(grower, plan.objective, plan.max_leaves)
    return sized._replace(
        trials=[] if plan.recoding.original.classes else list(map(_thinned, sized.trials))
    )


def trial_of(tree: Tree, rows: Partition, objective: Objective, evidence: Evidence) -> Trial:
    sampling = Sampling(rows.weights if evidence.are_counts else None)
    weights = rows.weights / evidence.row_weight
    return Trial(tree, rows.values, objective.scaled(rows.labels), weights, sampling)


def _thinned(trial: Trial) -> Trial:
    """Few enough rows to go back to the client, and enough to measure the errors by."""
    rows = np.arange(0, len(trial.targets), 1 + len(trial.targets) // _ROWS_FOR_ERRORS)
    values, sampling = trial.values.take(rows, axis=1), trial.sampling.take(rows)
    return Trial(trial.tree, values, trial.targets[rows], trial.weights[rows], sampling)
