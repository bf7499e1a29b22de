"""Fitting a learner on a table whose rows stay on the workers."""

import math
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Frame, Training
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.core.model import Model
from hedgerow.core.weights import rescaled
from hedgerow.distributed.neighbors.sharded import fit_sharded
from hedgerow.distributed.passes import compute, later, rows_per_task
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.sketch import with_distributed_left_out, with_distributed_sketch
from hedgerow.distributed.table import DistributedTable, join, read_distributed, with_giveaways
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.sizing import sized_on_cluster, trial_of
from hedgerow.distributed.trees.upper import Weighing
from hedgerow.distributed.weights import WeightSums, evidence_in, weight_sums, with_weight_kind
from hedgerow.errors import HedgerowError
from hedgerow.fitting import fit_encoded
from hedgerow.neighbors.learners import NeighborsLearner
from hedgerow.schema import Schema
from hedgerow.tree import Tree
from hedgerow.tree.learners import ClassTreeLearner, SelfSizingLearner, TextbookLearner
from hedgerow.tree.regression import target_moments
from hedgerow.tree.regressors import NumberTreeLearner


@singledispatch
def fit_distributed(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Model:
    raise HedgerowError(
        f"{learner.name} (--model {learner.model_kind.replace('_', '-')}) is not supported on a "
        "cluster. Fit it on a sample, or use a tree."
    )


@fit_distributed.register
def _fit_neighbors(learner: NeighborsLearner, X: Any, y: Any, metadata: Metadata) -> Model:
    metadata.check(learner)
    if metadata.sample_weight is not None:
        raise HedgerowError(f"sample_weight is not supported for {learner.name} on a cluster.")
    table = read_distributed(X, y, learner.task, learner.hints, metadata)
    weighting = learner.weighting(table.schema.classes, table.survey.totals)
    model = fit_sharded(table, learner.user_settings(table.schema), weighting, learner.n_jobs)
    return with_distributed_left_out(learner.finished(model, table.survey.totals), table)


@fit_distributed.register(TextbookLearner)
@fit_distributed.register(SelfSizingLearner)
def _fit_tree(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Model:
    metadata.check(learner)
    table = read_distributed(X, y, learner.task, learner.hints, metadata)
    sums = weight_sums(table)
    table = with_weight_kind(table, sums, learner)
    schema, parts = table.schema, table.parts()
    if schema.n_rows <= rows_per_task(len(schema.features)):
        whole = later(join, parts), with_giveaways(table, parts)
        tree = later(_fit_on_one_worker, *whole, learner=learner, total_weight=table.total_weight)
        return with_distributed_left_out(compute("Growing the tree", tree, parts), table)
    noted = compute("Looking for giveaways", with_giveaways(table, parts), parts)
    grown = replace(_grow(learner, table, sums), schema=noted)
    model = learner.finished(grown, table.survey.totals)
    return with_distributed_left_out(with_distributed_sketch(model, table, table.parts()), table)


def _fit_on_one_worker(
    part: Partition, schema: Schema, learner: Learner, total_weight: float
) -> Model:
    no_columns = Frame([], 0, lambda _: [])
    sampling = Sampling()
    if schema.weight_kind == "counts":
        sampling = Sampling(part.weights, are_counts_given=True)
    rows = part.values, part.labels, part.weights, part.rows
    return fit_encoded(learner, Training(schema, *rows, total_weight, no_columns, sampling))


@singledispatch
def _grow(learner: Learner, table: DistributedTable, sums: WeightSums) -> Tree:
    raise NotImplementedError


@_grow.register
def _grow_textbook(learner: TextbookLearner, table: DistributedTable, sums: WeightSums) -> Tree:
    schema, surveyed = table.schema, table.survey
    weighting = learner.weighting(schema.classes, surveyed.totals)
    row_weight = learner.row_weight(sums.total / schema.n_rows)
    recipe = learner.recipe(schema, table.total_weight / row_weight, surveyed.lightest / row_weight)
    grower = ClusterGrower(schema, surveyed, table.parts, learner.n_jobs)
    weighing = Weighing(weighting.training_weights / row_weight, 0.0, False)
    (nodes,) = grower.grow([(recipe, weighing)])
    nodes = nodes._replace(stats=rescaled(nodes.stats, 1 / weighting.cost_weights))
    return learner.tree_of(schema, nodes, weighting, row_weight)


@_grow.register
def _grow_for_classes(learner: ClassTreeLearner, table: DistributedTable, sums: WeightSums) -> Tree:
    objective = learner.objective(table.schema, table.survey.totals)
    evidence = evidence_in(table, sums)
    sized = sized_on_cluster(learner, table, objective, evidence)
    return learner.answering(sized, objective, evidence.row_weight)


@_grow.register
def _grow_for_numbers(
    learner: NumberTreeLearner, table: DistributedTable, sums: WeightSums
) -> Tree:
    measured = [later(_target_figures, part) for part in table.parts()]
    weights, lows, means, deviations = np.hstack(
        compute("Measuring the target", measured, measured)
    )
    mean, between = target_moments(means, weights)
    deviation = math.hypot(between, *(deviations * np.sqrt(weights / weights.sum())))
    objective = learner.objective(table.schema, lows.min(), mean, deviation)
    evidence = evidence_in(table, sums)
    sized = sized_on_cluster(learner, table, objective, evidence)
    if not sized.trials:
        rows = np.arange(0, table.schema.n_rows, 1 + table.schema.n_rows // 20_000)
        some = compute("Sampling the rows", table.sample(rows, table.parts()), [])
        sized = sized._replace(trials=[trial_of(sized.tree, some, objective, evidence)])
    return learner.answering(sized, objective, evidence.row_weight)


def _target_figures(part: Partition) -> Floats:
    """The weight, the lowest target, the mean and the deviation as a column, if there are rows."""
    if not len(part.labels):
        return np.empty((4, 0))
    return np.array(
        [[part.weights.sum(), part.labels.min(), *target_moments(part.labels, part.weights)]]
    ).T
