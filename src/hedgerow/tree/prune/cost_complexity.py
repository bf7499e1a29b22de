"""Cost-complexity pruning: the subtrees with the least training loss for their size."""

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, kernel, run
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import LEAF, clear
from hedgerow.tree.model import Tree
from hedgerow.tree.structure import Structure


def collapsed_at(tree: Structure, alpha: float) -> Flags:
    """The nodes to collapse so that the training loss plus ``alpha`` per leaf is least."""
    collapsed = np.zeros(len(tree), np.bool_)
    jit.expect(len(tree))
    run(_least_costs, tree.arrays.nodes, tree.losses + alpha, collapsed)
    return collapsed


@kernel
def _least_costs(nodes: Records, costs: Floats, collapsed: Flags) -> None:
    """From the leaves up: each subtree's least cost, and whether a leaf has it."""
    for index in range(len(nodes) - 1, -1, -1):
        node, below = nodes[index], 0.0
        for child in range(node.first_child, node.first_child + node.n_children):
            below += costs[child]
        collapsed[index] = node.column == LEAF or costs[index] - below < EPSILON
        if not collapsed[index]:
            costs[index] = below


def sums_by_alpha(tree: Structure, alphas: Floats, amounts: Floats) -> Floats:
    """For each alpha: the sum of the rows of ``amounts`` over the leaves that pruning leaves."""
    found = np.empty((len(alphas), amounts.shape[1]))
    jit.expect(len(alphas) * amounts.size)
    scratch = np.empty(len(tree)), np.empty(len(tree), np.bool_), np.empty(len(tree), np.int64)
    run(
        _sum_leaves,
        tree.arrays.nodes,
        tree.losses,
        alphas,
        np.ascontiguousarray(amounts),
        *scratch,
        found,
    )
    return found


@kernel
def _sum_leaves(
    nodes: Records,
    losses: Floats,
    alphas: Floats,
    amounts: Floats,
    costs: Floats,
    collapsed: Flags,
    queue: Ints,
    found: Floats,
) -> None:
    for turn in range(len(alphas)):
        for index in range(len(nodes)):
            costs[index] = losses[index] + alphas[turn]
        _least_costs(nodes, costs, collapsed)
        clear(found[turn])
        queue[0], done, size = 0, 0, 1
        while done < size:
            index, done = queue[done], done + 1
            for column in range(amounts.shape[1] if collapsed[index] else 0):
                found[turn, column] += amounts[index, column]
            for branch in range(0 if collapsed[index] else nodes[index].n_children):
                queue[size], size = nodes[index].first_child + branch, size + 1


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
