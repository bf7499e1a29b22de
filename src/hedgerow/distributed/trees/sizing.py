"""Choosing the size of a tree on a cluster, by its loss on one held-out part of the rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.sampling import Sampling
from hedgerow.distributed.passes import (
    Lazy,
    compute,
    compute_sum,
    later,
    reduced,
    rows_per_task,
    shared,
)
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable, join, take
from hedgerow.distributed.trees.bins import survey_partitions
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.upper import TreeWeights, holdout_draws
from hedgerow.distributed.weights import SampleSize
from hedgerow.tree.fit import Recipe
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.guide import Guide, GuideRows, fit_guide
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.one_path import Plan, missing_at_splits, with_larger_defaults
from hedgerow.tree.tuning.recode import Recoding, category_weights, recoding_for
from hedgerow.tree.tuning.sizing import FoldTree, Sized, sized_tree

_HELD_OUT = 0.1
"""The largest share of rows held out, as in one fold of ten. They must also fit on one worker."""
_ROWS_FOR_ERRORS = 50_000
"""Enough held-out rows for the quantiles of the errors, and few enough to send to the client."""

_Pairs = dict[int, tuple[Tree, Tree]]
"""By selection, the tree of all the rows and that of the rows which are not held out."""


def sized_on_cluster(
    learner: SelfSizingLearner,
    table: DistributedTable,
    objective: Objective,
    sample_size: SampleSize,
) -> Sized:
    """Grow a tree on all the rows, and prune it to the size that does best on held-out rows."""
    schema = table.schema
    row_weight = sample_size.row_weight
    total = sample_size.total_weight / row_weight
    recoding = _recoding(table, row_weight)
    plan = learner.plan(objective, recoding, total, row_weight, sample_size.mean_weight)
    grower = _grower(table, plan, learner.n_jobs)
    share = min(_HELD_OUT, rows_per_task(len(schema.features)) / schema.n_rows)
    factors = np.array([1 / row_weight])
    every = TreeWeights(factors, 0.0, sample_size.has_copied_rows, sample_size.are_counts)
    rest = replace(every, held_share=share)
    pieces = [
        later(_held_out, part, tree_weights=rest, first_row=int(first))
        for part, first in zip(table.parts(), table.survey.first_rows, strict=True)
    ]
    held = later(join, pieces)

    def with_held_out_fold(grower: ClusterGrower, selections: Sequence[int]) -> _Pairs:
        """For each selection, grow the tree of all the rows and that of the rows not held out."""
        recipes = [Recipe(plan.settings(selection), "round") for selection in selections]
        grown = grower.grow(list(product(recipes, (every, rest))))
        return {
            selection: (plan.tree_of(whole, selection), plan.tree_of(fold, selection))
            for selection, whole, fold in zip(selections, grown[::2], grown[1::2], strict=True)
        }

    def size() -> Sized:
        pairs = with_held_out_fold(grower, objective.selections[: None if plan.max_leaves else 1])
        if plan.may_be_guided and (guide := _guide(table, objective, sample_size)):
            pairs |= with_held_out_fold(_guided(grower, table, plan, guide), [BY_GUIDE])
        sized = later(_size, held, shared((plan, pairs)), sample_size=sample_size)
        return compute("Choosing the tree's size", sized, pieces)

    def stump() -> Tree:
        (nodes,) = grower.grow([(Recipe(plan.stump_settings(), "round"), every)])
        return plan.tree_of(nodes, BY_GAIN)

    sized = plan.sized(size, stump)
    n_missing = np.zeros(len(sized.tree))
    if any(schema.features[feature].gaps for feature in sized.tree.used):
        tree = shared(sized.tree)
        counted = [later(_missing, part, tree) for part in table.parts()]
        n_missing = compute_sum("Counting missing values", counted)
    sized = sized._replace(tree=with_larger_defaults(sized.tree, n_missing))
    if sized.tree.selection != BY_GUIDE:
        return sized
    guided = shared((sized.tree, objective))
    counted = [later(_node_stats, part, guided) for part in table.parts()]
    return sized.counted(compute_sum("Counting the leaves", counted) / row_weight, objective)


def _guide(table: DistributedTable, objective: Objective, sample_size: SampleSize) -> Guide | None:
    """Fit a guide to the sample that one machine would take.

    It also guides the tree that held-out rows judge, since the sample has very few of those.
    """
    if objective.guide_loss is None:
        return None
    parts = [later(_sampled, part, sample_size=sample_size) for part in table.parts()]
    fitted = later(fit_guide, shared(objective), reduced(GuideRows.joined, parts), row_weight=1.0)
    return compute("Fitting the guide", fitted, parts)


def _sampled(part: Partition, sample_size: SampleSize) -> GuideRows:
    counts = part.weights if sample_size.are_counts else np.ones(len(part.weights))
    weights = part.weights / sample_size.row_weight
    return GuideRows(part.values, part.labels, weights, counts).sampled()


def _guided(
    grower: ClusterGrower, table: DistributedTable, plan: Plan, guide: Guide
) -> ClusterGrower:
    """Copy a grower, to grow on a guide's blended targets, which are numbers."""
    assert grower.schema.target
    schema = replace(grower.schema, target=replace(grower.schema.target, classes=()))
    lazy = shared((plan, guide))
    return replace(
        grower, schema=schema, parts=lambda: [later(_blended, part, lazy) for part in table.parts()]
    )


def _blended(part: Partition, guided: tuple[Plan, Guide]) -> Partition:
    plan, guide = guided
    recoded = _recoded(part, plan)
    return replace(recoded, labels=guide.blends(part.values, recoded.labels)[-1])


def _node_stats(part: Partition, guided: tuple[Tree, Objective]) -> Floats:
    tree, objective = guided
    leaves = tree.leaves_of(part.values)
    return objective.node_stats(tree, leaves, objective.scaled(part.labels), part.weights)


def _recoding(table: DistributedTable, row_weight: float) -> Recoding:
    n_categories = table.schema.n_categories
    weights = category_weights(np.empty((len(n_categories), 0)), np.empty(0), n_categories)
    if weights:
        counted = [
            later(_category_weights, part, n_categories=n_categories) for part in table.parts()
        ]
        sums = compute_sum("Counting categories", counted) / row_weight
        ends = np.cumsum(n_categories[list(weights)])
        weights = dict(zip(weights, np.split(sums, ends[:-1]), strict=True))
    return recoding_for(table.schema, weights)


def _category_weights(part: Partition, n_categories: Ints) -> Floats:
    return np.concatenate(list(category_weights(part.values, part.weights, n_categories).values()))


def _grower(table: DistributedTable, plan: Plan, n_jobs: int | None) -> ClusterGrower:
    schema = plan.recoding.schema
    lazy_plan = shared(plan)
    surveyed = table.survey

    def parts() -> list[Lazy]:
        return [later(_recoded, part, lazy_plan) for part in table.parts()]

    if any(column.gaps or column.ordered for column in table.schema.features):
        surveyed = survey_partitions(parts(), schema)
    return ClusterGrower(schema, surveyed, parts, n_jobs)


def _recoded(part: Partition, plan: Plan) -> Partition:
    return replace(
        part, values=plan.recoding.apply(part.values), labels=plan.objective.scaled(part.labels)
    )


def _held_out(part: Partition, tree_weights: TreeWeights, first_row: int) -> Partition:
    draws = holdout_draws(part, first_row, tree_weights.by_content)
    weights = tree_weights.held(part.weights, draws)
    return take(replace(part, weights=weights), np.flatnonzero(weights))


def _missing(part: Partition, tree: Tree) -> Floats:
    return missing_at_splits(tree, part.values)


def _size(held: Partition, grown: tuple[Plan, _Pairs], sample_size: SampleSize) -> Sized:
    plan, trees = grown

    def grower(selection: int) -> tuple[Tree, list[FoldTree]]:
        whole, fold_tree = trees[selection]
        if not len(held.labels):
            return whole, []
        return whole, [validation_of(fold_tree, held, plan.objective, sample_size)]

    sized = sized_tree(grower, plan.objective, plan.max_leaves, BY_GUIDE in trees)
    return sized._replace(
        fold_trees=[] if plan.recoding.original.classes else list(map(_thinned, sized.fold_trees))
    )


def validation_of(
    tree: Tree, rows: Partition, objective: Objective, sample_size: SampleSize
) -> FoldTree:
    """Pair a tree with the rows that its errors are measured on, scaled as in training."""
    sampling = Sampling(rows.weights if sample_size.are_counts else None)
    weights = rows.weights / sample_size.row_weight
    return FoldTree(tree, rows.values, objective.scaled(rows.labels), weights, sampling)


def _thinned(held: FoldTree) -> FoldTree:
    """Keep at most ``_ROWS_FOR_ERRORS`` of a tree's validation rows, evenly spaced."""
    rows = np.arange(0, len(held.targets), 1 + len(held.targets) // _ROWS_FOR_ERRORS)
    values = held.values.take(rows, axis=1)
    sampling = held.sampling.take(rows)
    return FoldTree(held.tree, values, held.targets[rows], held.weights[rows], sampling)
