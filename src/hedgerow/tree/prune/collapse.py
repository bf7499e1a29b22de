"""C4.5's collapsing: a subtree that makes no fewer training errors than its top node is cut."""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, kernel, run
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, Nodes, compact, errors
from hedgerow.tree.prune.pessimism import SLACK, Pessimism, estimated_errors, pessimism_at

_FEWEST_SAVED = 1e-3


def collapse(tree: Nodes) -> Nodes:
    return compact(tree, _useless(tree))


def needs_full_growth(tree: Nodes, few_errors: float, confidence: float) -> bool:
    """Whether the nodes left ungrown for having few errors might change the pruned tree.

    Grown, they might have saved an error, and so kept a subtree above them from collapsing. That
    matters only where pruning would keep it too: a large, evenly mixed leaf beside a pure one.
    """
    ungrown = np.zeros(len(tree.nodes), np.bool_)
    return run(_find_doubt, tree, _useless(tree), few_errors, pessimism_at(confidence), ungrown)


def _useless(tree: Nodes) -> Flags:
    cut = np.zeros(len(tree.nodes), np.bool_)
    run(_mark_useless, tree, np.empty(len(cut)), cut)
    return cut


@kernel
def _mark_useless(tree: Nodes, wrong: Floats, cut: Flags) -> None:
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        wrong[index] = errors(tree.counts[index])
        if node.column != LEAF:
            below = 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                below += wrong[child]
            cut[index], wrong[index] = below >= wrong[index] - _FEWEST_SAVED, below


@kernel
def _find_doubt(
    tree: Nodes, cut: Flags, few_errors: float, pessimism: Pessimism, ungrown: Flags
) -> bool:
    """Below a node that is cut, all are. So pruning would find its children to be leaves."""
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        if node.column == LEAF:
            ungrown[index] = EPSILON <= errors(tree.counts[index]) < few_errors + EPSILON
        elif cut[index]:
            as_tree = 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                ungrown[index] = ungrown[index] or ungrown[child]
                as_tree += estimated_errors(tree.counts[child], pessimism)
            if ungrown[index] and estimated_errors(tree.counts[index], pessimism) > as_tree + SLACK:
                return True
    return False
