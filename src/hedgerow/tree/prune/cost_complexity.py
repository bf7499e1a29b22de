"""Cost-complexity pruning: the subtrees with the least training loss for their size.

A leaf's price is the penalty, *alpha*, times a factor that grows with the length of its rule. So
of two trees that fit alike, the shallower costs less.
"""

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, kernel, run
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.model import Tree
from hedgerow.tree.structure import Structure

_USUAL_DEPTH = 4
"""A leaf at this depth costs exactly alpha."""
_DEPTH_OFFSET = 1.0
"""A leaf's price is in proportion to its depth plus this."""


def collapsed_at(tree: Structure, alpha: float) -> Flags:
    """Mark the nodes to make leaves so that the training loss plus the leaves' prices is least.

    All the nodes below them are marked too.
    """
    return _lifetimes(tree, np.array([alpha], float)) == 0


def sums_by_alpha(tree: Structure, alphas: Floats, amounts: Floats) -> Floats:
    """Sum the nodes' ``amounts`` over the leaves of the tree as pruned at each rising alpha."""
    changes = np.zeros((len(alphas) + 1, amounts.shape[1]))
    lifetimes = _lifetimes(tree, alphas)
    jit.expect(amounts.size)
    run(_add_changes, tree.parents, lifetimes, np.ascontiguousarray(amounts), changes)
    return amounts[0] + changes[:0:-1].cumsum(axis=0)[::-1]


def _lifetimes(tree: Structure, alphas: Floats) -> Ints:
    """Count, for each node, the rising alphas at which the pruned tree still splits it."""
    lifetimes = np.zeros(len(tree), np.int64)
    splits = np.flatnonzero(~tree.is_leaf)
    jit.expect(len(splits) * len(alphas) // 2)
    prices = (tree.depths + _DEPTH_OFFSET) / (_USUAL_DEPTH + _DEPTH_OFFSET)
    arrays = tree.arrays.nodes, tree.parents, tree.losses, prices
    run(_prune_at_each_alpha, *arrays, alphas, splits, np.empty(len(tree)), lifetimes)
    return lifetimes


@kernel
def _prune_at_each_alpha(
    nodes: Records,
    parents: Ints,
    losses: Floats,
    prices: Floats,
    alphas: Floats,
    splits: Ints,
    costs: Floats,
    lifetimes: Ints,
) -> None:
    """Prune at each rising alpha, and count in ``lifetimes`` the times each split survives.

    The pruned trees are nested (Breiman et al. 1984), so each alpha prunes the previous tree.
    """
    n_splits = len(splits)
    for turn in range(len(alphas)):
        for i in range(n_splits - 1, -1, -1):  # each subtree's least cost, from the leaves up
            index, below = splits[i], 0.0
            first = nodes[index].first_child
            for child in range(first, first + nodes[index].n_children):
                as_leaf = losses[child] + alphas[turn] * prices[child]
                below += costs[child] if lifetimes[child] > turn else as_leaf
            costs[index] = below
            as_leaf = losses[index] + alphas[turn] * prices[index]
            lifetimes[index] += int(as_leaf - below >= EPSILON)
        n_before, n_splits = n_splits, 0
        for i in range(n_before):
            index = splits[n_splits] = splits[i]
            lifetimes[index] = min(lifetimes[index], lifetimes[parents[index]])
            n_splits += int(lifetimes[index] > turn)


@kernel
def _add_changes(parents: Ints, lifetimes: Ints, amounts: Floats, changes: Floats) -> None:
    """Sum, by the lifetime of each split, its children's amounts less its own node's."""
    for index in range(len(parents)):
        for column in range(amounts.shape[1]):
            changes[lifetimes[index], column] -= amounts[index, column]
            changes[lifetimes[parents[index]] if index else 0, column] += amounts[index, column]


def within_budget(tree: Tree, max_leaves: int) -> Tree:
    """Prune a two-way tree to the subtree of least training loss with at most ``max_leaves``."""
    if tree.n_leaves <= max_leaves:
        return tree
    losses = tree.losses
    first = tree.arrays.nodes["first_child"].tolist()
    room = max_leaves - tree.depths  # each ancestor's other branch takes a leaf
    # least[node][n] is the least loss with n + 1 leaves, of which to_left[node][n] + 1 go left.
    least: list[Floats] = list(losses[:, None])
    to_left: dict[int, Ints] = {}
    for node in np.flatnonzero((tree.arrays.nodes["column"] != LEAF) & (room > 1))[::-1].tolist():
        left, right = least[first[node]], least[first[node] + 1]
        best = np.full(len(left) + len(right), np.inf)
        best[0] = losses[node]
        split_of = np.zeros(len(best), np.int64)
        short, long = sorted((left, right), key=len)
        for taken, loss in enumerate(short):
            span = slice(taken + 1, taken + 1 + len(long))
            better = np.flatnonzero(loss + long < best[span] - EPSILON)
            best[span][better] = loss + long[better]
            split_of[span][better] = taken if short is left else better
        least[node] = best[: room[node]]
        to_left[node] = split_of
    collapsed = np.ones(len(tree), np.bool_)
    pending = [(0, int(np.argmax(least[0] < least[0].min() + EPSILON)))]
    while pending:
        node, extra = pending.pop()
        if extra:
            collapsed[node] = False
            given = int(to_left[node][extra])
            pending += [(first[node], given), (first[node] + 1, extra - 1 - given)]
    return tree.pruned(collapsed)
