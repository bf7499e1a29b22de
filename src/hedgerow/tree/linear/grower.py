"""Growing a tree with a formula in each leaf, best split first and with no inner folds::

    fit the root's formula                                                      (regression)
    while some leaf has a split that is worth its cost:                         (splits)
        take the split that removes the most squared error
        fit each child's own formula, drawn toward its parent's                 (regression)
    undo the splits that do not clearly lower the leave-one-out errors
    replace the tree by a formula of all the columns, or the mean, if better    (ridge)
    round each leaf's formula, and estimate its errors on new rows              (rounding)

A weight counts as that many rows throughout. Fitting sees the target standardised.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, Nodes, link
from hedgerow.tree.criteria.deviance import SquaredError
from hedgerow.tree.grow.thresholds import round_thresholds
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.linear.formulas import Formula, Formulas
from hedgerow.tree.linear.regression import Fit, expected_error, fit_formula, spread
from hedgerow.tree.linear.ridge import better_ridge
from hedgerow.tree.linear.rounding import answers, rounded_formula
from hedgerow.tree.linear.splits import Split, best_split, bin_features, split_cost

_MIN_LEAF, _MAX_LEAVES = 25.0, 400
"""By default a leaf weighs at least 25, and at least a 400th of the whole."""
_MIN_SHARE = 0.004
"""However many the rows, a split must remove this share of the tree's RSS to be worth reading."""
_OPTIMISM = 2.0
"""Leaving a row out does not undo the splits. Each one above a leaf fits about this many rows."""
_MOST_OPTIMISM = 10.0
"""Keeps the charge for a very light node's choice of terms from overflowing."""


class LinearLimits(NamedTuple):
    """None leaves each to the grower."""

    max_leaves: int | None = None
    max_depth: int | None = None
    min_leaf_weight: float | None = None
    max_terms: int | None = None
    """The features in one formula. None allows as many as pay for themselves."""


@dataclass(eq=False)
class _GrowingNode:
    rows: Ints
    depth: int
    fit: Fit
    rss: float
    split: Split | None
    children: list["_GrowingNode"] = field(default_factory=list)


def grow_linear(
    samples: Samples, limits: LinearLimits, pool: ThreadPool, is_temporal: Flags | None = None
) -> tuple[Nodes, Formulas, Floats]:
    """The tree, its formulas, and each row's held-out error: its target less its prediction.

    Every weight must be positive. The statistics are those of the target less its mean.
    """
    if is_temporal is None:
        is_temporal = np.zeros(len(samples.values), np.bool_)
    order, centred, scale = _grown_nodes(samples, limits, pool)
    formulas, errors = [Formula()] * len(order), np.empty(len(centred))
    for index, node in enumerate(order):
        if not node.children:
            own = _subset(samples, node.rows)
            formula = formulas[index] = rounded_formula(node.fit, own, scale, is_temporal)
            held_out = node.fit.held_out(own.labels - answers(formula, own), own.weights)
            errors[node.rows] = held_out * (1 + _OPTIMISM * node.depth / own.weights.sum())
    tree = _as_nodes(order, samples._replace(labels=centred), is_temporal)
    return tree, Formulas.of(formulas), errors


def linear_splits(samples: Samples, limits: LinearLimits, pool: ThreadPool) -> list[Split | None]:
    """The split of each node of the tree that ``grow_linear`` gives, or None for a leaf."""
    return [
        node.split if node.children else None for node in _grown_nodes(samples, limits, pool)[0]
    ]


def _grown_nodes(
    samples: Samples, limits: LinearLimits, pool: ThreadPool
) -> tuple[list[_GrowingNode], Floats, float]:
    """The pruned tree in breadth-first order, the centred targets, and the scale of the fits."""
    y, weights = samples.labels, samples.weights
    centred = y - (y[0] + np.average(y - y[0], weights=weights))
    peak = float(np.abs(centred).max()) or 1.0
    scale = peak * math.sqrt(spread(centred / peak, weights) / weights.sum()) or 1.0
    standard = samples._replace(labels=centred / scale)
    jit.foresee(samples.values.size * 100)
    order = [_grow(standard, limits, pool)]
    _prune(order[0], standard, np.zeros(len(y)))
    for node in order:
        order += node.children
    return _best_of_rivals(order, standard, limits), centred, scale


def _best_of_rivals(
    nodes: list[_GrowingNode], samples: Samples, limits: LinearLimits
) -> list[_GrowingNode]:
    """Keep a tree's nodes, unless one leaf with a ridge regression or the mean is better."""
    y, weights = samples.labels, samples.weights
    error = _expected_error(nodes, samples)
    fit = better_ridge(samples, nodes[0].fit, error, limits.max_terms)
    if fit is None and error > spread(y, weights) / max(weights.sum() - 1, 1):
        fit = fit_formula(samples, None, None, 0)
    if fit is None:
        return nodes
    return [_GrowingNode(nodes[0].rows, 0, fit, spread(y - fit.predictions, weights), None)]


def _expected_error(nodes: list[_GrowingNode], samples: Samples) -> float:
    """Estimate a tree's mean squared error on new rows, charging it for its terms and splits."""
    leaves = [node for node in nodes if not node.children]
    weights = np.array([samples.weights[leaf.rows].sum() for leaf in leaves])
    errors = [
        expected_error(leaf.fit, leaf.rss, weight, len(samples.values))
        for leaf, weight in zip(leaves, weights, strict=True)
    ]
    cost = (len(leaves) - 1) * split_cost(weights.sum(), len(samples.values))
    return float(np.average(errors, weights=weights)) * math.exp(cost / weights.sum())


def _subset(samples: Samples, rows: Ints) -> Samples:
    values = samples.values.take(rows, axis=1)
    return samples._replace(
        values=values, labels=samples.labels[rows], weights=samples.weights[rows]
    )


def _grow(samples: Samples, limits: LinearLimits, pool: ThreadPool) -> _GrowingNode:
    bins, weight = bin_features(samples), float(samples.weights.sum())
    max_terms = None if limits.max_terms is None else int(limits.max_terms)
    min_leaf = max(_MIN_LEAF, weight / _MAX_LEAVES)
    if limits.min_leaf_weight is not None:
        min_leaf = max(float(limits.min_leaf_weight), 1.0)

    def new_node(rows: Ints, depth: int, parent: Fit | None, prior: Floats | None) -> _GrowingNode:
        pool.check()
        own, split = _subset(samples, rows), None
        fit = fit_formula(own, parent, prior, max_terms)
        rss = spread(own.labels - fit.predictions, own.weights)
        is_heavy = own.weights.sum() >= 2 * min_leaf - EPSILON
        if is_heavy and depth != limits.max_depth and rss > 1e-9 * weight:
            split = best_split(own, bins.take(rows, axis=1), fit, min_leaf, max_terms, pool)
        return _GrowingNode(rows, depth, fit, rss, split)

    root = new_node(np.arange(len(samples.labels)), 0, None, None)
    leaves = [root]
    while len(leaves) != limits.max_leaves:
        node = max(leaves, key=lambda leaf: leaf.split.saved if leaf.split else 0.0)
        if not node.split or node.split.saved <= _MIN_SHARE * sum(leaf.rss for leaf in leaves):
            break
        node.children = [
            new_node(node.rows[side], node.depth + 1, node.fit, node.fit.predictions[side])
            for side in (~node.split.goes_right, node.split.goes_right)
        ]
        leaves.remove(node)
        leaves += node.children
    return root


def _prune(node: _GrowingNode, samples: Samples, losses: Floats) -> None:
    """Keep a subtree if it lowers the leave-one-out ``losses`` by more than a standard error.

    The BIC assumes even, normal noise. This undoes the splits that only fit a few wild rows.
    """
    weights, residuals = (
        samples.weights[node.rows],
        samples.labels[node.rows] - node.fit.predictions,
    )
    as_leaf = node.fit.held_out(residuals, np.minimum(weights, 1)) ** 2
    as_leaf *= math.exp(min(node.fit.optimism / weights.sum(), _MOST_OPTIMISM))
    for child in node.children:
        _prune(child, samples, losses)
    gains = as_leaf - losses[node.rows]
    if not node.children or (weights * gains).sum() <= math.sqrt(spread(gains, weights)):
        node.children, losses[node.rows] = [], as_leaf


def _as_nodes(order: list[_GrowingNode], samples: Samples, is_temporal: Flags) -> Nodes:
    """The arrays of nodes in breadth-first order."""
    nodes, stats = np.zeros(len(order), NODE), np.empty((len(order), 3))
    members: list[tuple[float, bool]] = []
    nodes["column"] = LEAF
    for index, node in enumerate(order):
        weights, out = samples.weights[node.rows], nodes[index]
        with np.errstate(over="ignore"):  # the learner measures huge targets in a larger unit
            stats[index] = SquaredError().root_stats(samples.labels[node.rows], weights, 0)
        if not (node.children and node.split):
            continue
        feature, right = node.split.feature, node.split.goes_right
        values = samples.values[feature, node.rows]
        known, heavier = ~np.isnan(values), weights[right].sum() > weights[~right].sum()
        out["column"], out["n_children"], out["other_branch"] = feature, 2, heavier
        out["missing_branch"] = heavier if known.all() else right[known.argmin()]
        if samples.n_categories[feature]:
            categories, firsts = np.unique(values[known], return_index=True)
            members += zip(categories, right[known][firsts], strict=True)
            out["n_members"] = len(categories)
        else:
            below = values[known & ~right].max(keepdims=True)
            above = values[known & right].min(keepdims=True)
            out["threshold"] = round_thresholds(below, above, is_temporal[[feature]])[0]
            out["above"] = above[0]
    link(nodes)
    return Nodes(nodes, np.array(members, MEMBER), stats)
