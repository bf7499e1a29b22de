"""What each kind of model knows of how far its predictions may be from the outcomes."""

from functools import singledispatch

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.model import Model
from hedgerow.neighbors.model import Neighbors
from hedgerow.rules.model import RuleList
from hedgerow.scorecard.card.model import PointsCard
from hedgerow.tree import Tree
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.regression import DEVIATION, MEAN, WEIGHT, RegressionTree


@singledispatch
def class_weights_of(model: Model) -> Floats:
    """Give the class weights that a model's probabilities include, or none."""
    return np.empty(0)


@class_weights_of.register
def _weights_of_outputs(model: Tree | RuleList) -> Floats:
    return model.outputs.class_weights


@class_weights_of.register
def _own_weights(model: Neighbors | PointsCard) -> Floats:
    return model.class_weights


@singledispatch
def n_parameters(model: Model) -> float:
    """Count the numbers that a model fitted to its training targets."""
    return model.size[0]


@n_parameters.register
def _terms_in_leaves(model: LinearTree) -> float:
    return model.n_leaves * (1 + len(model.used))


@n_parameters.register
def _neighbourhoods(model: Neighbors) -> float:
    return model.schema.n_rows / model.choices.k


@singledispatch
def error_variance(model: Model, unit: float) -> float:
    """Give a regressor's mean squared error in training, in ``unit`` squared, or 0 if unknown."""
    return 0.0


@error_variance.register
def _variance_in_leaves(model: RegressionTree, unit: float) -> float:
    """A row's variance is about its mean deviance times the loss's power of its mean."""
    leaves = model.arrays.stats[model.is_leaf]
    squares = (
        leaves[:, DEVIATION] * leaves[:, MEAN] ** (model.loss.variance_power / 2) / unit
    ) ** 2
    return float(np.average(squares, weights=leaves[:, WEIGHT]))


@error_variance.register
def _variance_of_targets(model: Neighbors, unit: float) -> float:
    """Neighbours keep no error, so the targets' own variance stands in as its upper bound."""
    return float(np.var(model.targets / unit)) if len(model.targets) else 0.0
