"""Reduced-error pruning, on rows that the tree was not grown from."""

from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.decisions import EPSILON, decide_all
from hedgerow.tree.arrivals import Arrivals
from hedgerow.tree.model import Tree


def prune_on_holdout(tree: Tree, values: Floats, labels: Floats, weights: Floats) -> Tree:
    """Prune from the leaves up, making a leaf of each node where that adds no errors on these rows.

    Errors are those of whole predictions, so they never rise even where a row with a missing
    value ends in several leaves. A node that no row reaches becomes a leaf.
    """
    predicted = tree.predict(values, True, 1).values
    arrivals = Arrivals(tree, values)
    probabilities, costs = tree.outputs.values, tree.outputs.costs
    # The last row is for a class that the tree never saw, whose code is -1.
    n_classes = len(tree.schema.classes)
    losses = np.vstack([costs if len(costs) else 1 - np.eye(n_classes), np.zeros(n_classes)])

    def loss(outputs: Floats, rows: Ints) -> float:
        decided = decide_all(outputs, tree.router.payoffs)
        return float(weights[rows] @ losses[labels[rows].astype(np.int64), decided])

    collapsed = np.ones(len(tree), np.bool_)
    children_first = np.lexsort((-tree.depths, tree.depth_first_ranges[1]))
    for node in children_first[~tree.is_leaf[children_first]]:
        span, rows, owners = arrivals.below(node)
        changes = probabilities[node] - probabilities[arrivals.nodes[span]]
        as_leaf = predicted[rows]
        np.add.at(as_leaf, owners, arrivals.shares[span, None] * changes)
        collapsed[node] = loss(as_leaf, rows) <= loss(predicted[rows], rows) + EPSILON
        if collapsed[node]:
            predicted[rows], arrivals.nodes[span] = as_leaf, node
    return replace(tree.pruned(collapsed), sizes=())
