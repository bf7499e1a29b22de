"""C4.5's collapsing: a *useless* subtree, which saves no training errors, becomes a leaf.

Children come after their parents in the node array, so one backward pass works from the leaves up.
"""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, kernel, run
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, compact, errors
from hedgerow.tree.prune.pessimism import SLACK, Pessimism, estimated_errors, pessimism_at

_MIN_ERRORS_SAVED = 1e-3
"""As in J48, a subtree must save more training errors than this to stay."""


def collapse(tree: Nodes) -> Nodes:
    """Copy the tree, making a leaf of every subtree that saves no training errors."""
    return compact(tree, useless_subtrees(tree))


def needs_full_growth(
    tree: Nodes, useless: Flags, max_leaf_errors: float, confidence: float
) -> bool:
    """Whether the nodes left ungrown for having few errors might change the pruned tree.

    Grown, they might have saved an error, and so kept a subtree above them from collapsing. That
    matters only where pruning would keep it too: a large, evenly mixed leaf beside a pure one.
    """
    ungrown = np.zeros(len(tree.nodes), np.bool_)
    return run(_ungrown_matter, tree, useless, max_leaf_errors, pessimism_at(confidence), ungrown)


def useless_subtrees(tree: Nodes) -> Flags:
    """Mark the nodes whose subtrees save no training errors."""
    useless = np.zeros(len(tree.nodes), np.bool_)
    run(_mark_useless, tree, np.empty(len(useless)), useless)
    return useless


@kernel
def _mark_useless(tree: Nodes, n_errors: Floats, useless: Flags) -> None:
    """Set ``useless`` for each node whose leaves make no fewer training errors than it would."""
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        n_errors[index] = errors(tree.stats[index])
        if node.column != LEAF:
            below = 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                below += n_errors[child]
            useless[index] = below >= n_errors[index] - _MIN_ERRORS_SAVED
            n_errors[index] = below


@kernel
def _ungrown_matter(
    tree: Nodes, useless: Flags, max_leaf_errors: float, pessimism: Pessimism, ungrown: Flags
) -> bool:
    """Whether pruning would keep a subtree that saves no errors but has a leaf left ungrown.

    Below a useless node all are useless, so pruning would find its children to be leaves.
    """
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        if node.column == LEAF:
            ungrown[index] = EPSILON <= errors(tree.stats[index]) < max_leaf_errors + EPSILON
        elif useless[index]:
            as_tree = 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                ungrown[index] = ungrown[index] or ungrown[child]
                as_tree += estimated_errors(tree.stats[child], pessimism)
            if ungrown[index] and estimated_errors(tree.stats[index], pessimism) > as_tree + SLACK:
                return True
    return False
