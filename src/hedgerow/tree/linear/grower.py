"""Growing a tree with a formula in each leaf, best split first and with no inner folds::

    fit the root's formula                                                      (regression)
    while some leaf has a split that is worth its cost:                 (groups, splits)
        take the split that removes the most squared error
        fit each child's own formula, drawn toward its parent's                 (regression)
    undo the splits that do not clearly lower the leave-one-out errors
    replace the tree by a formula of all the columns, or the mean, if better    (ridge)
    round each leaf's formula, and estimate its errors on new rows              (rounding)

A weight counts as that many rows throughout. Fitting sees the target standardised.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.decisions import EPSILON
from hedgerow.core.samples import Samples
from hedgerow.core.thresholds import round_thresholds
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, Nodes, link
from hedgerow.tree.criteria.deviance import SquaredError
from hedgerow.tree.linear.columns import sum_of_squares
from hedgerow.tree.linear.designs import ONE_THREAD
from hedgerow.tree.linear.formulas import Formula, Formulas
from hedgerow.tree.linear.groups import bin_numbers, group_rows
from hedgerow.tree.linear.regression import Fit, expected_error, fit_formula, optimism
from hedgerow.tree.linear.ridge import better_ridge
from hedgerow.tree.linear.rounding import formula_predictions, rounded_formula
from hedgerow.tree.linear.splits import Split, best_split, split_cost

_MIN_LEAF = 25.0
"""The default least weight of a leaf, which needs enough rows to fit a formula."""
_MAX_LEAVES = 400
"""By default a leaf also has at least one part in this many of the weight, to bound the size."""
_MIN_SHARE = 0.004
"""A split must remove this share of the tree's residual sum of squares (RSS) to be worth reading,
however significant many rows make it."""
_OPTIMISM = 2.0
"""Each split above a leaf hides about this many rows' errors from leave-one-out, which does not
undo the splits."""
_MOST_OPTIMISM = 10.0
"""The cap on the exponent of the charge for choosing terms, lest a very light node overflow."""
_ROWS_FOR_THREADS = 10_000
"""A node with fewer rows spends its time in Python, where threads only wait for each other."""


class LinearLimits(NamedTuple):
    """The user's limits on a linear tree. Each that is None is left to the grower."""

    max_leaves: int | None = None
    max_depth: int | None = None
    min_leaf_weight: float | None = None
    max_terms: int | None = None
    """The most features in one formula. None allows as many as pay for themselves."""


@dataclass(eq=False)
class _GrowingNode:
    rows: Ints
    depth: int
    fit: Fit
    rss: float
    losses: Floats
    """Each row's squared leave-one-out error, were the node a leaf."""
    split: Split | None = None
    children: list["_GrowingNode"] = field(default_factory=list)


def grow_linear(
    samples: Samples, limits: LinearLimits, pool: ThreadPool, is_temporal: Flags
) -> tuple[Nodes, Formulas, Floats]:
    """Grow a linear tree, and return its nodes, its formulas and each row's held-out residual.

    Every weight must be positive. The statistics are those of the target less its mean.
    """
    order, centred, scale = _grown_nodes(samples, limits, pool)
    formulas = [Formula()] * len(order)
    errors = np.empty(len(centred))
    for index, node in enumerate(order):
        if not node.children:
            own = samples.take(node.rows)
            formula = formulas[index] = rounded_formula(node.fit, own, scale, is_temporal)
            residuals = own.labels - formula_predictions(formula, own)
            held_out = node.fit.held_out(own.values, residuals, own.weights)
            errors[node.rows] = held_out * (1 + _OPTIMISM * node.depth / own.weights.sum())
    tree = _as_nodes(order, samples._replace(labels=centred), is_temporal)
    return tree, Formulas.of(formulas), errors


def linear_splits(samples: Samples, limits: LinearLimits, pool: ThreadPool) -> list[Split | None]:
    """Grow a linear tree, and list each node's split in breadth-first order, or None for a leaf."""
    return [
        node.split if node.children else None for node in _grown_nodes(samples, limits, pool)[0]
    ]


def _grown_nodes(
    samples: Samples, limits: LinearLimits, pool: ThreadPool
) -> tuple[list[_GrowingNode], Floats, float]:
    """Grow and prune a linear tree on standardised targets.

    Returns its nodes in breadth-first order, the centred targets, and the scale that divided them.
    """
    y, weights = samples.labels, writable(samples.weights)
    centred = y - (y[0] + np.average(y - y[0], weights=weights))
    peak = float(np.abs(centred).max()) or 1.0
    scale = peak * math.sqrt(sum_of_squares(centred / peak, weights) / weights.sum()) or 1.0
    standard = samples._replace(
        values=writable(samples.values), labels=centred / scale, weights=weights
    )
    jit.foresee(samples.values.size * 100)
    order = [_grow(standard, limits, pool)]
    _prune(order[0], weights, np.zeros(len(y)))
    for node in order:
        order += node.children
    return _tree_or_single_leaf(order, standard, limits), centred, scale


def _tree_or_single_leaf(
    nodes: list[_GrowingNode], samples: Samples, limits: LinearLimits
) -> list[_GrowingNode]:
    """Keep a tree's nodes, unless one leaf with a ridge regression or the mean is better."""
    y, weights = samples.labels, samples.weights
    error = _expected_error(nodes, samples)
    fit = better_ridge(samples, nodes[0].fit, error, limits.max_terms)
    if fit is None and error > sum_of_squares(y, weights) / max(weights.sum() - 1, 1):
        fit = fit_formula(samples, None, 0)
    if fit is None:
        return nodes
    return [_leaf(nodes[0].rows, 0, fit, samples, fit.residuals(samples))]


def _leaf(rows: Ints, depth: int, fit: Fit, own: Samples, residuals: Floats) -> _GrowingNode:
    """Make a node with no split yet. ``own`` holds only its rows."""
    losses = fit.held_out(own.values, residuals, np.minimum(own.weights, 1)) ** 2
    weight = float(own.weights.sum())
    losses *= math.exp(min(optimism(len(own.values), weight) / weight, _MOST_OPTIMISM))
    return _GrowingNode(rows, depth, fit, sum_of_squares(residuals, own.weights), losses)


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


def _grow(samples: Samples, limits: LinearLimits, pool: ThreadPool) -> _GrowingNode:
    bins = bin_numbers(samples, pool)
    weight = float(samples.weights.sum())
    max_terms = None if limits.max_terms is None else int(limits.max_terms)
    min_leaf = max(_MIN_LEAF, weight / _MAX_LEAVES)
    if limits.min_leaf_weight is not None:
        min_leaf = max(float(limits.min_leaf_weight), 1.0)

    def pool_for(rows: Ints) -> ThreadPool:
        return pool if len(rows) >= _ROWS_FOR_THREADS else ONE_THREAD

    def new_node(parent: _GrowingNode | None, rows: Ints) -> _GrowingNode:
        pool.check()
        own = samples.take(rows) if parent else samples
        fit = fit_formula(own, parent.fit if parent else None, max_terms)
        residuals = fit.residuals(own)
        node = _leaf(rows, parent.depth + 1 if parent else 0, fit, own, residuals)
        is_heavy = own.weights.sum() >= 2 * min_leaf - EPSILON
        if is_heavy and node.depth != limits.max_depth and node.rss > 1e-9 * weight:
            groupings = group_rows(own, residuals, bins, rows)
            node.split = best_split(own, groupings, fit, min_leaf, max_terms, pool_for(rows))
        return node

    root = new_node(None, np.arange(len(samples.labels)))
    leaves = [root]
    while len(leaves) != limits.max_leaves:
        node = max(leaves, key=lambda leaf: leaf.split.saved if leaf.split else 0.0)
        if not node.split or node.split.saved <= _MIN_SHARE * sum(leaf.rss for leaf in leaves):
            break
        goes_right = node.split.goes_right
        sides = node.rows.compress(~goes_right), node.rows.compress(goes_right)
        # Each child copies its rows, so to bound the memory the largest ones take turns.
        threads = pool_for(node.rows) if 2 * len(node.rows) <= len(root.rows) else ONE_THREAD
        node.children = threads.map(partial(new_node, node), sides)
        leaves.remove(node)
        leaves += node.children
    return root


def _prune(node: _GrowingNode, weights: Floats, losses: Floats) -> None:
    """Prune the subtrees that do not lower the leave-one-out ``losses`` by a standard error.

    The BIC that chose the splits assumes normal noise of constant variance. This undoes the splits
    that only fit a few outliers.
    """
    for child in node.children:
        _prune(child, weights, losses)
    if node.children:
        gains, own = node.losses - losses[node.rows], weights[node.rows]
        if (own * gains).sum() > math.sqrt(sum_of_squares(gains, own)):
            return
    node.children = []
    losses[node.rows] = node.losses


def _as_nodes(order: list[_GrowingNode], samples: Samples, is_temporal: Flags) -> Nodes:
    """Convert growing nodes, listed in breadth-first order, to a tree's flat arrays."""
    nodes = np.zeros(len(order), NODE)
    stats = np.empty((len(order), 3))
    members: list[tuple[float, bool]] = []
    nodes["column"] = LEAF
    for index, node in enumerate(order):
        weights = samples.weights[node.rows]
        out = nodes[index]
        with np.errstate(over="ignore"):  # the learner measures huge targets in a larger unit
            stats[index] = SquaredError().root_stats(samples.labels[node.rows], weights, 0)
        if not (node.children and node.split):
            continue
        feature, right = node.split.feature, node.split.goes_right
        values = samples.values[feature][node.rows]
        known = ~np.isnan(values)
        heavier = weights.compress(right).sum() > weights.compress(~right).sum()
        out["column"] = feature
        out["n_children"] = 2
        out["other_branch"] = heavier
        out["missing_branch"] = heavier if known.all() else right[known.argmin()]
        if samples.n_categories[feature]:
            sides = np.full(samples.n_categories[feature], -1)
            sides[values[known].astype(np.int64)] = right[known]
            categories = np.flatnonzero(sides >= 0)
            members += zip(categories, sides[categories], strict=True)
            out["n_members"] = len(categories)
        else:
            below = values.compress(known & ~right).max(keepdims=True)
            above = values.compress(known & right).min(keepdims=True)
            out["threshold"] = round_thresholds(below, above, is_temporal[[feature]])[0]
            out["above"] = above[0]
    link(nodes)
    return Nodes(nodes, np.array(members, MEMBER), stats)
