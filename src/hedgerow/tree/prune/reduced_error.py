"""Reduced-error pruning, on rows that the tree was not grown from."""

from dataclasses import dataclass, field, replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.tasks.decisions import EPSILON, decide_all
from hedgerow.tree.arrays import LEAF, compact
from hedgerow.tree.model import Tree
from hedgerow.tree.predict import predict


@dataclass
class _Visit:
    node: int
    rows: Ints
    """In ascending order."""
    parts: Floats
    """How much of each row arrives: less than 1 below a gap."""
    places: Ints
    """Where the rows are among the parent's."""
    given: Floats
    """What the subtree, as pruned so far, adds to each row's probabilities."""
    waiting: list[tuple[int, Ints, Floats]] = field(default_factory=list)


def prune_on_holdout(
    tree: Tree, values: Floats, labels: Floats, weights: Floats, n_jobs: int | None
) -> Tree:
    """From the leaves up, make a leaf of each node where that adds no errors on these rows.

    Errors are those of whole predictions, so they never rise even where gaps spread a row.
    """
    answers = predict(tree.router, values, True, n_jobs)[1]
    # The last line is for a class that the tree never saw, whose code is -1.
    n_classes = len(tree.schema.classes)
    losses = np.vstack(
        [tree.costs if len(tree.costs) else 1 - np.eye(n_classes), np.zeros(n_classes)]
    )
    cut = np.ones(len(tree), np.bool_)  # a node that no row reaches becomes a leaf

    def visit(node: int, rows: Ints, parts: Floats, places: Ints) -> _Visit:
        stopped, waiting = branch_rows(tree, node, values, rows, parts)
        return _Visit(
            node, rows, parts, places, np.outer(stopped, tree.probabilities[node]), waiting
        )

    def wrong(probabilities: Floats, rows: Ints) -> float:
        decided = decide_all(probabilities, tree.router.payoffs)
        return float(weights[rows] @ losses[labels[rows].astype(np.int64), decided])

    everything = np.arange(len(labels))
    stack = [visit(0, everything, np.ones(len(labels)), everything)]
    while stack:
        top = stack[-1]
        if top.waiting:
            child, places, parts = top.waiting.pop()
            stack.append(visit(child, top.rows[places], parts, places))
            continue
        stack.pop()
        if tree.arrays.nodes[top.node].column != LEAF:
            as_leaf = np.outer(top.parts, tree.probabilities[top.node])
            now = answers[top.rows]
            after = now - top.given + as_leaf
            cut[top.node] = wrong(after, top.rows) <= wrong(now, top.rows) + EPSILON
            if cut[top.node]:
                answers[top.rows], top.given = after, as_leaf
        if stack:
            stack[-1].given[top.places] += top.given
    return replace(tree, arrays=compact(tree.arrays, cut), sizes=())


def branch_rows(
    tree: Tree, index: int, values: Floats, rows: Ints, parts: Floats
) -> tuple[Floats, list[tuple[int, Ints, Floats]]]:
    """How much of each row ends at this node, and for each child its rows' places and parts."""
    node = tree.arrays.nodes[index]
    if node.column == LEAF:
        return parts, []
    codes = values[node.column, rows]
    branches = tree.branches_of(np.full(len(rows), index), codes)
    gaps = branches < 0 if tree.unseen_as_missing else np.isnan(codes)
    taken = range(node.n_children) if gaps.any() else np.unique(branches[branches >= 0])
    waiting = []
    for branch in reversed(taken):
        places, child = np.flatnonzero((branches == branch) | gaps), int(node.first_child + branch)
        waiting.append(
            (child, places, parts[places] * np.where(gaps[places], tree.shares[child], 1))
        )
    return parts * ((branches < 0) & ~gaps), waiting
