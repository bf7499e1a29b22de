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
from hedgerow.distributed.scorecard import card_on_cluster
from hedgerow.distributed.sketch import with_distributed_left_out, with_distributed_sketch
from hedgerow.distributed.table import DistributedTable, join, read_distributed, with_leakage_notes
from hedgerow.distributed.trees.folds import TreeWeights
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.sizing import sized_on_cluster, validation_of
from hedgerow.distributed.weights import WeightSums, sample_size_of, weight_sums, with_weight_kind
from hedgerow.errors import HedgerowError
from hedgerow.fitting import fit_encoded
from hedgerow.neighbors.learners import NeighborsLearner
from hedgerow.schema import Schema
from hedgerow.scorecard.learners import CardLearner
from hedgerow.scorecard.special import special_codes
from hedgerow.tree import Tree
from hedgerow.tree.learners import ClassTreeLearner, SelfSizingLearner, TextbookLearner
from hedgerow.tree.regression import target_moments
from hedgerow.tree.regressors import NumberTreeLearner

_ROWS_FOR_ERRORS = 20_000
"""Enough rows for the quantiles of a tree's errors, and few enough to send to the client."""


@singledispatch
def fit_distributed(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Model:
    """Fit a model on a Dask table. Each learner that supports a cluster registers its own way."""
    raise HedgerowError(
        f"{learner.name} (--model {learner.model_kind.replace('_', '-')}) is not supported on a "
        "cluster. Fit it on a sample, or use a tree or a scorecard."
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
    # A self-sizing tree reads the values in every pass. The others read only their bins.
    table = table.kept() if isinstance(learner, SelfSizingLearner) else table
    return _fit_table(learner, table, "Growing the tree")


@fit_distributed.register
def _fit_card(learner: CardLearner, X: Any, y: Any, metadata: Metadata) -> Model:
    metadata.check(learner)
    table = read_distributed(X, y, learner.task, learner.hints, metadata)
    special_codes(learner.special, table.schema, learner.hints)  # a worker's notices are not seen
    return _fit_table(learner, table.kept(), "Fitting the card")


def _fit_table(learner: Learner, table: DistributedTable, title: str) -> Model:
    """Fit on one worker if the rows fit there, and otherwise by passes over the partitions."""
    sums = weight_sums(table)
    table = with_weight_kind(table, sums, learner)
    schema = table.schema
    parts = table.parts()
    if schema.n_rows <= rows_per_task(len(schema.features)):
        whole = later(join, parts), with_leakage_notes(table, parts)
        model = later(_fit_on_one_worker, *whole, learner=learner, total_weight=table.total_weight)
        return with_distributed_left_out(compute(title, model, parts), table)
    noted = compute("Checking for target leakage", with_leakage_notes(table, parts), parts)
    learned = replace(_fit_in_passes(learner, table, sums), schema=noted)
    model = learner.finished(learned, table.survey.totals)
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
def _fit_in_passes(learner: Learner, table: DistributedTable, sums: WeightSums) -> Model:
    raise NotImplementedError


_fit_in_passes.register(CardLearner, card_on_cluster)


@_fit_in_passes.register
def _grow_textbook(learner: TextbookLearner, table: DistributedTable, sums: WeightSums) -> Tree:
    schema = table.schema
    surveyed = table.survey
    weighting = learner.weighting(schema.classes, surveyed.totals)
    row_weight = learner.row_weight(sums.total / schema.n_rows)
    recipe = learner.recipe(schema, table.total_weight / row_weight, surveyed.lightest / row_weight)
    grower = ClusterGrower(schema, surveyed, table.parts, learner.n_jobs)
    tree_weights = TreeWeights(weighting.training_weights / row_weight)
    (nodes,) = grower.grow([(recipe, tree_weights)])
    nodes = nodes._replace(stats=rescaled(nodes.stats, 1 / weighting.cost_weights))
    return learner.tree_of(schema, nodes, weighting, row_weight)


@_fit_in_passes.register
def _grow_for_classes(learner: ClassTreeLearner, table: DistributedTable, sums: WeightSums) -> Tree:
    objective = learner.objective(table.schema, table.survey.totals)
    sample_size = sample_size_of(table, sums)
    sized = sized_on_cluster(learner, table, objective, sample_size)
    return learner.with_predictions(sized, objective, sample_size.row_weight)


@_fit_in_passes.register
def _grow_for_numbers(
    learner: NumberTreeLearner, table: DistributedTable, sums: WeightSums
) -> Tree:
    measured = [later(_target_statistics, part) for part in table.parts()]
    weights, lows, means, deviations = np.hstack(
        compute("Measuring the target", measured, measured)
    )
    mean, between = target_moments(means, weights)
    deviation = math.hypot(between, *(deviations * np.sqrt(weights / weights.sum())))
    objective = learner.objective(table.schema, lows.min(), mean, deviation)
    sample_size = sample_size_of(table, sums)
    sized = sized_on_cluster(learner, table, objective, sample_size)
    if not sized.fold_trees:  # nothing was held out, so the intervals come from training rows
        rows = np.arange(0, table.schema.n_rows, 1 + table.schema.n_rows // _ROWS_FOR_ERRORS)
        sample = compute("Sampling the rows", table.sample(rows, table.parts()), [])
        sized = sized._replace(
            fold_trees=[validation_of(sized.tree, sample, objective, sample_size)]
        )
    return learner.with_predictions(sized, objective, sample_size.row_weight)


def _target_statistics(part: Partition) -> Floats:
    """The total weight and the target's minimum, mean and standard deviation, as one column.

    A partition without rows gives no column.
    """
    if not len(part.labels):
        return np.empty((4, 0))
    return np.array(
        [[part.weights.sum(), part.labels.min(), *target_moments(part.labels, part.weights)]]
    ).T
