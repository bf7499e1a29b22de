"""Further splits that make a regression tree's monotone constraints cheaper.

Two leaves in different subtrees are held in order if any row could pass between them, even where
their regions barely meet. Both then answer badly for most of their rows. A split that sets the
shared part aside frees the rest::

    for a few rounds:
        find the constrained answers
        for each leaf that they moved:
            try the splits that bound the leaves which hold it
            take the best, if its two sides save enough error

A side's saving is judged with the other leaves' answers as they are, so it is a lower bound.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, Nodes, compact, graft, link
from hedgerow.tree.condition import MANY_CATEGORIES, Condition
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.model import Tree
from hedgerow.tree.monotone import LeafOrder
from hedgerow.tree.tuning.one_path import Plan
from hedgerow.tree.tuning.sizing import Sized

_ROUNDS, _MOST_LEAVES = 12, 1_000
_SHARE_OF_ALPHA, _SHARE_OF_ERROR = 0.25, 0.01
"""A split must save such a share of a leaf's usual penalty, or of all the error that is left."""


class _Split(NamedTuple):
    saving: float
    leaf: int
    source: int
    """The node whose split it copies."""
    sides: list[Condition]


def refined(sized: Sized, monotone: tuple[tuple[int, int], ...], plan: Plan, rows: Samples) -> Tree:
    """The sized tree with more splits. ``rows`` have the objective's scaled targets."""
    tree, settings = sized.tree, plan.settings(sized.tree.selection)
    most_leaves = min(plan.max_leaves or 2 * tree.n_leaves, _MOST_LEAVES)
    least = min(_SHARE_OF_ALPHA * sized.alpha, _SHARE_OF_ERROR * tree.losses[tree.is_leaf].sum())
    for _ in range(_ROUNDS):
        if tree.n_leaves >= most_leaves:
            break
        found = [
            split
            for split in _best_splits(
                replace(tree, monotone=monotone), sized.shrinkage, rows, settings.min_branch_weight
            )
            if split.saving > least and tree.depths[split.leaf] < settings.max_depth
        ]
        if not found:
            break
        found.sort(key=lambda split: -split.saving)
        tree = _with_splits(tree, found[: most_leaves - tree.n_leaves], plan, rows)
    scores = dict(sized.tree.sizes)  # the score of the chosen size now stands for this tree
    scores[tree.n_leaves] = scores.pop(sized.tree.n_leaves)
    return replace(tree, selection=sized.tree.selection, sizes=tuple(sorted(scores.items())))


def _best_splits(
    tree: Tree, shrinkage: float, rows: Samples, min_weight: float
) -> Iterator[_Split]:
    """For each leaf that the constraints move, the split that frees it the most."""
    order, free = LeafOrder(tree), tree.shrunk(shrinkage)[:, 0]
    answers, leaves = order.nearest(free), tree.leaves_of(rows.values)
    tolerance, columns = 1e-5 * np.ptp(free), tree.arrays.nodes["column"]

    def saving(leaf: int, side: Condition, targets: Floats, weights: Floats) -> float:
        if weights.sum() < min_weight:
            return -np.inf
        below, above = (answers[partners] for partners in order.partners(leaf, side))
        mean = np.average(targets, weights=weights)
        allowed = min(max(mean, below.max(initial=-np.inf)), above.min(initial=np.inf))
        return float(weights.sum() * ((mean - answers[leaf]) ** 2 - (mean - allowed) ** 2))

    for leaf in np.flatnonzero(np.abs(answers - free) > tolerance).tolist():
        own, partners, found = np.flatnonzero(leaves == leaf), np.hstack(order.partners(leaf)), []
        holders = partners[np.abs(answers[partners] - answers[leaf]) <= tolerance]
        for source in sorted(_ancestors(tree, holders) - _ancestors(tree, np.array([leaf]))):
            if tree.schema.n_categories[columns[source]] <= MANY_CATEGORIES:
                codes, weights = rows.values[columns[source], own], rows.weights[own]
                sides = _sides(tree, source, codes, weights)
                savings = (
                    saving(leaf, side, rows.labels[own], weights * side.holds(codes))
                    for side in sides
                )
                found.append(_Split(round(sum(savings), 6), leaf, source, sides))
        if found:
            yield max(found, key=lambda split: split.saving)


def _ancestors(tree: Tree, nodes: Ints) -> set[int]:
    found = set[int]()
    while len(nodes := np.unique(tree.parents[nodes[nodes > 0]])):
        found.update(nodes.tolist())
    return found


def _sides(tree: Tree, source: int, codes: Floats, weights: Floats) -> list[Condition]:
    """A node's two conditions, for other rows. What those rows lack takes their larger side."""
    sides = [branch.condition for branch in tree.node(source).branches if branch.condition]
    larger = int(np.argmax([weights[side.holds(codes)].sum() for side in sides]))
    return [
        replace(
            side,
            or_gap=side.or_gap if np.isnan(codes).any() else branch == larger,
            or_unseen=branch == larger,
        )
        for branch, side in enumerate(sides)
    ]


def _with_splits(tree: Tree, splits: list[_Split], plan: Plan, rows: Samples) -> Tree:
    """The tree with these leaves split, and its rows counted again."""
    shoots, objective = [], plan.objective
    for _, leaf, source, (_, right) in splits:
        nodes, members = np.zeros(3, NODE), np.zeros(len(right.feature.categories), MEMBER)
        members["category"] = np.arange(len(members))
        members["branch"][list(right.codes or ())] = 1
        nodes[0], nodes["column"][1:] = tree.arrays.nodes[source], LEAF
        nodes[0].missing_branch, nodes[0].other_branch = right.or_gap, right.or_unseen
        nodes[0].n_members = len(members)
        link(nodes)
        shoots.append((np.array([leaf]), Nodes(nodes, members, np.ones((3, 3)))))
    arrays = compact(graft(tree.arrays, shoots))
    shape = objective.tree(arrays._replace(stats=np.ones_like(arrays.stats)))
    stats = objective.node_stats(shape, shape.leaves_of(rows.values), rows.labels, rows.weights)
    return objective.tree(arrays._replace(stats=stats))
