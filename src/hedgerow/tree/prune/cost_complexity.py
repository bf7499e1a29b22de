"""Cost-complexity pruning: the subtrees with the least training loss for their size.

A leaf's price is the penalty, *alpha*, times a factor that grows with the length of its rule. So
of two trees that fit alike, the shallower costs less.
"""

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, kernel, run
from hedgerow.core.decisions import EPSILON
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
    room = (max_leaves - tree.depths).clip(1)  # each ancestor's other branch takes a leaf
    sizes = np.minimum(room, tree.subtree_sums(tree.is_leaf).astype(np.int64))
    starts = np.append(0, sizes.cumsum())
    least, to_left = np.full(starts[-1], np.inf), np.zeros(starts[-1], np.int64)
    n_extra = np.zeros(len(tree), np.int64)
    jit.expect(len(least))
    run(_share_out_leaves, tree.arrays.nodes, tree.losses, starts, least, to_left, n_extra)
    return tree.pruned(n_extra == 0)


@kernel
def _share_out_leaves(
    nodes: Records, losses: Floats, starts: Ints, least: Floats, to_left: Ints, n_extra: Ints
) -> None:
    """Write the number of splits in each node's part of the best subtree to ``n_extra``.

    ``least[starts[node] + n]`` becomes the node's least loss with ``n`` splits, and ``to_left``
    there says how many of them are on its left.
    """
    for node in range(len(nodes) - 1, -1, -1):
        start, first = starts[node], nodes[node].first_child
        size = starts[node + 1] - start
        least[start] = losses[node]
        if size > 1:
            left = least[starts[first] : starts[first + 1]]
            right = least[starts[first + 1] : starts[first + 2]]
            for on_left in range(len(left)):
                for on_right in range(min(len(right), size - 1 - on_left)):
                    position = start + 1 + on_left + on_right
                    if left[on_left] + right[on_right] < least[position] - EPSILON:
                        least[position] = left[on_left] + right[on_right]
                        to_left[position] = on_left
    for n_splits in range(starts[1]):
        if least[n_splits] < least[n_extra[0]] - EPSILON:
            n_extra[0] = n_splits
    for node in range(len(nodes)):
        if n_extra[node]:
            first, on_left = nodes[node].first_child, to_left[starts[node] + n_extra[node]]
            n_extra[first], n_extra[first + 1] = on_left, n_extra[node] - 1 - on_left
