"""Fitting a learner on a table whose rows stay on the workers."""

from functools import singledispatch
from typing import Any

from hedgerow.codebook import Frame, Training
from hedgerow.distributed.neighbors.sharded import ShardedNeighbors, fit_sharded
from hedgerow.distributed.passes import compute, later, rows_per_task
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.sketch import with_distributed_sketch
from hedgerow.distributed.table import DistributedTable, join, read_distributed, with_giveaways
from hedgerow.distributed.trees.growing import ClusterTrees
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.learners import NeighborsLearner
from hedgerow.schema import Schema
from hedgerow.tasks.learner import Learner
from hedgerow.tasks.model import Model
from hedgerow.tasks.recognition import with_sketch
from hedgerow.tree import Tree
from hedgerow.tree.learners import SelfSizingLearner, TreeLearner


@singledispatch
def fit_distributed(learner: Learner, X: Any, y: Any, sample_weight: Any) -> Model:
    raise HedgerowError(
        f"{learner.name} (--model {learner.model_kind}) is not supported on a cluster. "
        "Fit it on a sample, or read a tree's rules."
    )


@fit_distributed.register
def _fit_neighbors(
    learner: NeighborsLearner, X: Any, y: Any, sample_weight: Any
) -> Model:
    table = read_distributed(X, y, learner.task, learner.hints, None)
    weighting = learner.weighting(table.schema.classes, table.survey.totals)
    model = fit_sharded(table, learner.user_settings(table.schema), weighting, learner.n_jobs)
    return learner.finished(model, table.survey.totals)


@fit_distributed.register
def _fit_tree(learner: TreeLearner, X: Any, y: Any, sample_weight: Any) -> Model:
    table = read_distributed(X, y, learner.task, learner.hints, sample_weight)
    schema, parts = table.schema, table.parts()
    if schema.n_rows <= rows_per_task(len(schema.features)) or not schema.features:
        whole = later(join, parts), with_giveaways(table, parts)
        tree = later(_fit_on_one_worker, *whole, learner=learner, total_weight=table.total_weight)
        return compute("Growing the tree", tree, parts)
    weighting = learner.weighting(schema.classes, table.survey.totals)
    cluster = ClusterTrees(table, weighting, learner.n_jobs)
    model = learner.finished(_grow(learner, cluster, table), table.survey.totals)
    return with_distributed_sketch(model, table, table.parts())


def _fit_on_one_worker(
    part: Partition, schema: Schema, learner: Learner, total_weight: float
) -> Model:
    no_columns = Frame([], 0, lambda _: [])
    training = Training(
        schema, part.values, part.labels, part.weights, part.rows, total_weight, no_columns
    )
    return with_sketch(learner.fit(training), part.values, part.labels)


@singledispatch
def _grow(learner: TreeLearner, cluster: ClusterTrees, table: DistributedTable) -> Tree:
    return cluster.by_recipe(
        learner.recipe(table.schema, table.total_weight, table.survey.lightest)
    )


@_grow.register
def _grow_and_size(
    learner: SelfSizingLearner, cluster: ClusterTrees, table: DistributedTable
) -> Tree:
    return cluster.recommended(learner.max_leaves, learner.max_depth)
