"""Fitting a learner on a table whose rows stay on the workers."""

import math
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Frame, Training
from hedgerow.distributed.copies import Copying, distributed_copying
from hedgerow.distributed.neighbors.sharded import fit_sharded
from hedgerow.distributed.passes import compute, later, rows_per_task
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.sketch import with_distributed_left_out, with_distributed_sketch
from hedgerow.distributed.table import DistributedTable, join, read_distributed, with_giveaways
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.sizing import sized_on_cluster
from hedgerow.distributed.trees.upper import Weighing
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.learners import NeighborsLearner
from hedgerow.schema import Schema
from hedgerow.tasks.learner import Learner
from hedgerow.tasks.model import Model
from hedgerow.tasks.recognition import with_sketch
from hedgerow.tasks.weights import rescaled
from hedgerow.tree import Tree
from hedgerow.tree.learners import ClassTreeLearner, SelfSizingLearner, TextbookLearner
from hedgerow.tree.model import textbook_tree, with_true_counts
from hedgerow.tree.regression import target_moments
from hedgerow.tree.regressors import NumberTreeLearner
from hedgerow.tree.tuning.sizing import Trial


@singledispatch
def fit_distributed(learner: Learner, X: Any, y: Any, sample_weight: Any) -> Model:
    raise HedgerowError(
        f"{learner.name} (--model {learner.model_kind.replace('_', '-')}) is not supported on a "
        "cluster. Fit it on a sample, or use a tree."
    )


@fit_distributed.register
def _fit_neighbors(learner: NeighborsLearner, X: Any, y: Any, sample_weight: Any) -> Model:
    if sample_weight is not None:
        raise HedgerowError(f"sample_weight is not supported for {learner.name} on a cluster.")
    table = read_distributed(X, y, learner.task, learner.hints, None)
    weighting = learner.weighting(table.schema.classes, table.survey.totals)
    model = fit_sharded(table, learner.user_settings(table.schema), weighting, learner.n_jobs)
    return with_distributed_left_out(learner.finished(model, table.survey.totals), table)


@fit_distributed.register(TextbookLearner)
@fit_distributed.register(SelfSizingLearner)
def _fit_tree(learner: Learner, X: Any, y: Any, sample_weight: Any) -> Model:
    table = read_distributed(X, y, learner.task, learner.hints, sample_weight)
    schema, parts = table.schema, table.parts()
    if schema.n_rows <= rows_per_task(len(schema.features)) or not schema.features:
        whole = later(join, parts), with_giveaways(table, parts)
        tree = later(_fit_on_one_worker, *whole, learner=learner, total_weight=table.total_weight)
        return with_distributed_left_out(compute("Growing the tree", tree, parts), table)
    noted = compute("Looking for giveaways", with_giveaways(table, parts), parts)
    model = learner.finished(replace(_grow(learner, table), schema=noted), table.survey.totals)
    return with_distributed_left_out(with_distributed_sketch(model, table, table.parts()), table)


def _fit_on_one_worker(
    part: Partition, schema: Schema, learner: Learner, total_weight: float
) -> Model:
    no_columns = Frame([], 0, lambda _: [])
    training = Training(
        schema, part.values, part.labels, part.weights, part.rows, total_weight, no_columns
    )
    return with_sketch(learner.fit(training), part.values, part.labels)


@singledispatch
def _grow(learner: Learner, table: DistributedTable) -> Tree:
    raise NotImplementedError


@_grow.register
def _grow_textbook(learner: TextbookLearner, table: DistributedTable) -> Tree:
    schema, surveyed = table.schema, table.survey
    weighting = learner.weighting(schema.classes, surveyed.totals)
    recipe = learner.recipe(schema, table.total_weight, surveyed.lightest)
    grower = ClusterGrower(schema, surveyed, table.parts, learner.n_jobs)
    (nodes,) = grower.grow([(recipe, Weighing(weighting.training_weights, 0.0, False))])
    nodes = nodes._replace(stats=rescaled(nodes.stats, 1 / weighting.cost_weights))
    return with_true_counts(textbook_tree(schema, nodes, weighting.costs), weighting.class_weights)


@_grow.register
def _grow_for_classes(learner: ClassTreeLearner, table: DistributedTable) -> Tree:
    totals, copying = table.survey.totals, distributed_copying(table, table.parts())
    objective = learner.objective(table.schema, totals)
    sized = sized_on_cluster(learner, table, objective, copying, totals.sum())
    return learner.answering(sized, objective, copying.row_weight)


@_grow.register
def _grow_for_numbers(learner: NumberTreeLearner, table: DistributedTable) -> Tree:
    measured = [later(_target_figures, part) for part in table.parts()]
    weights, lows, means, deviations = np.hstack(
        compute("Measuring the target", measured, measured)
    )
    mean, between = target_moments(means, weights)
    deviation = math.hypot(between, *(deviations * np.sqrt(weights / weights.sum())))
    objective = learner.objective(table.schema, lows.min(), mean, deviation)
    copying = (
        Copying(weights.sum() / table.schema.n_rows)
        if objective.is_poisson
        else distributed_copying(table, table.parts())
    )
    sized = sized_on_cluster(learner, table, objective, copying, weights.sum())
    if not sized.trials:
        rows = np.arange(0, table.schema.n_rows, 1 + table.schema.n_rows // 20_000)
        some = compute("Sampling the rows", table.sample(rows, table.parts()), [])
        trial = Trial(
            sized.tree,
            some.values,
            objective.scaled(some.labels),
            some.weights / copying.row_weight,
        )
        sized = sized._replace(trials=[trial])
    return learner.answering(sized, objective, copying.row_weight)


def _target_figures(part: Partition) -> Floats:
    """The weight, the lowest target, the mean and the deviation as a column, if there are rows."""
    if not len(part.labels):
        return np.empty((4, 0))
    return np.array(
        [[part.weights.sum(), part.labels.min(), *target_moments(part.labels, part.weights)]]
    ).T
