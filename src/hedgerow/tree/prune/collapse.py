"""C4.5's collapsing: a *useless* subtree, which saves no training errors, becomes a leaf.

Children come after their parents in the node array, so one backward pass works from the leaves up.
"""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, kernel, run
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, compact, errors
from hedgerow.tree.prune.pessimism import SLACK, Pessimism, estimated_errors, pessimism_at

_MIN_ERRORS_SAVED = 1e-3


def collapse(tree: Nodes) -> Nodes:
    """A compact copy of the tree in which every useless subtree is a leaf."""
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
    """For each node, whether it is the root of a useless subtree."""
    useless = np.zeros(len(tree.nodes), np.bool_)
    run(_mark_useless, tree, np.empty(len(useless)), useless)
    return useless


@kernel
def _mark_useless(tree: Nodes, n_errors: Floats, useless: Flags) -> None:
    """Sum the training errors of the leaves below each node, and compare with its own."""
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
    """Whether pruning would keep some useless subtree that has an ungrown leaf.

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
