"""Cost-complexity pruning: the subtrees with the least training loss for their size."""

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, kernel, run
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.model import Tree
from hedgerow.tree.structure import Structure


def collapsed_at(tree: Structure, alpha: float) -> Flags:
    """The nodes to collapse so that the training loss plus ``alpha`` per leaf is least.

    All the nodes below them are marked too.
    """
    return _lifetimes(tree, np.array([alpha], float)) == 0


def sums_by_alpha(tree: Structure, alphas: Floats, amounts: Floats) -> Floats:
    """For each rising alpha: the sum of the rows of ``amounts`` over the pruned tree's leaves."""
    changes, lifetimes = np.zeros((len(alphas) + 1, amounts.shape[1])), _lifetimes(tree, alphas)
    jit.expect(amounts.size)
    run(_add_changes, tree.parents, lifetimes, np.ascontiguousarray(amounts), changes)
    return amounts[0] + changes[:0:-1].cumsum(axis=0)[::-1]


def _lifetimes(tree: Structure, alphas: Floats) -> Ints:
    """For each node: at how many of these rising alphas the pruned tree still splits it."""
    lifetimes, splits = np.zeros(len(tree), np.int64), np.flatnonzero(~tree.is_leaf)
    jit.expect(len(splits) * len(alphas) // 2)
    arrays = tree.arrays.nodes, tree.parents, tree.losses
    run(_prune_in_turn, *arrays, alphas, splits, np.empty(len(tree)), lifetimes)
    return lifetimes


@kernel
def _prune_in_turn(
    nodes: Records,
    parents: Ints,
    losses: Floats,
    alphas: Floats,
    splits: Ints,
    costs: Floats,
    lifetimes: Ints,
) -> None:
    """The pruned trees are nested (Breiman et al. 1984), so each alpha prunes the last one."""
    n_splits = len(splits)
    for turn in range(len(alphas)):
        for i in range(n_splits - 1, -1, -1):  # each subtree's least cost, from the leaves up
            index, below = splits[i], 0.0
            first = nodes[index].first_child
            for child in range(first, first + nodes[index].n_children):
                below += costs[child] if lifetimes[child] > turn else losses[child] + alphas[turn]
            costs[index] = below
            lifetimes[index] += int(losses[index] + alphas[turn] - below >= EPSILON)
        n_before, n_splits = n_splits, 0
        for i in range(n_before):
            index = splits[n_splits] = splits[i]
            lifetimes[index] = min(lifetimes[index], lifetimes[parents[index]])
            n_splits += int(lifetimes[index] > turn)


@kernel
def _add_changes(parents: Ints, lifetimes: Ints, amounts: Floats, changes: Floats) -> None:
    """By lifetime: what the splits add, by putting their children in their nodes' place."""
    for index in range(len(parents)):
        for column in range(amounts.shape[1]):
            changes[lifetimes[index], column] -= amounts[index, column]
            changes[lifetimes[parents[index]] if index else 0, column] += amounts[index, column]


def within_budget(tree: Tree, max_leaves: int) -> Tree:
    """The subtree of a two-way tree with the least loss in at most this many leaves."""
    if tree.n_leaves <= max_leaves:
        return tree
    losses, first = tree.losses, tree.arrays.nodes["first_child"].tolist()
    room = max_leaves - tree.depths  # each ancestor's other branch takes a leaf
    # least[node][n] is the least loss with n + 1 leaves, of which to_left[node][n] + 1 go left.
    least: list[Floats] = list(losses[:, None])
    to_left: dict[int, Ints] = {}
    for node in np.flatnonzero((tree.arrays.nodes["column"] != LEAF) & (room > 1))[::-1].tolist():
        left, right = least[first[node]], least[first[node] + 1]
        best = np.full(len(left) + len(right), np.inf)
        best[0], split_of = losses[node], np.zeros(len(best), np.int64)
        short, long = sorted((left, right), key=len)
        for taken, loss in enumerate(short):
            span = slice(taken + 1, taken + 1 + len(long))
            better = np.flatnonzero(loss + long < best[span] - EPSILON)
            best[span][better] = loss + long[better]
            split_of[span][better] = taken if short is left else better
        least[node], to_left[node] = best[: room[node]], split_of
    collapsed = np.ones(len(tree), np.bool_)
    pending = [(0, int(np.argmax(least[0] < least[0].min() + EPSILON)))]
    while pending:
        node, extra = pending.pop()
        if extra:
            collapsed[node], given = False, int(to_left[node][extra])
            pending += [(first[node], given), (first[node] + 1, extra - 1 - given)]
    return tree.pruned(collapsed)
