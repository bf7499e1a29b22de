"""Further splits that make a regression tree's monotone constraints cheaper.

Two leaves in different subtrees are held in order if any row could pass between them, even where
their regions barely meet. Both then predict badly for most of their rows. A split that sets the
shared part aside frees the rest::

    for a few rounds:
        find the constrained outputs
        for each leaf that they moved:
            try the splits that bound the leaves which hold it back
            take the best, if its two sides save enough error

A side's saving is judged with the other leaves' outputs as they are, so it is a lower bound.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.condition import MANY_CATEGORIES, Condition
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, Nodes, compact, graft, link
from hedgerow.tree.model import Tree
from hedgerow.tree.monotone import LeafOrder
from hedgerow.tree.tuning.plan import Plan
from hedgerow.tree.tuning.sizing import Sized

_ROUNDS = 12
"""Each round solves the isotonic regression again, so their number is limited."""
_MOST_LEAVES = 1_000
"""No split is added beyond this many leaves, since listing the pairs of leaves gets slow."""
_SHARE_OF_ALPHA = 0.25
"""A split is added if it saves this share of the penalty per leaf that pruning chose."""
_SHARE_OF_ERROR = 0.01
"""A split is also added if it saves this share of the whole tree's training error."""


class _Split(NamedTuple):
    """A proposed split of a leaf, and the squared error that it would save."""

    saving: float
    leaf: int
    source: int
    """The node whose split is copied."""
    sides: list[Condition]


def refined(sized: Sized, monotone: tuple[tuple[int, int], ...], plan: Plan, rows: Samples) -> Tree:
    """Add splits to a pruned regression tree, so that its monotone constraints cost less error.

    The targets in ``rows`` must be scaled by the objective.
    """
    tree = sized.tree
    settings = plan.settings(sized.tree.selection)
    most_leaves = min(plan.max_leaves or 2 * tree.n_leaves, _MOST_LEAVES)
    error = tree.losses[tree.is_leaf].sum()
    min_saving = min(_SHARE_OF_ALPHA * sized.alpha, _SHARE_OF_ERROR * error)
    for _ in range(_ROUNDS):
        if tree.n_leaves >= most_leaves:
            break
        found = [
            split
            for split in _best_splits(
                replace(tree, monotone=monotone), sized.shrinkage, rows, settings.min_branch_weight
            )
            if split.saving > min_saving and tree.depths[split.leaf] < settings.max_depth
        ]
        if not found:
            break
        found.sort(key=lambda split: -split.saving)
        tree = _with_splits(tree, found[: most_leaves - tree.n_leaves], plan, rows)
    return replace(tree, selection=sized.tree.selection).with_sizes_of(sized.tree)


def _best_splits(
    tree: Tree, shrinkage: float, rows: Samples, min_weight: float
) -> Iterator[_Split]:
    """Yield the split that saves the most error, for each leaf that the constraints move."""
    order = LeafOrder(tree)
    unconstrained = tree.shrunk(shrinkage)[:, 0]
    outputs = order.nearest(unconstrained)
    leaves = tree.leaves_of(rows.values)
    tolerance = 1e-5 * np.ptp(unconstrained)
    columns = tree.arrays.nodes["column"]

    def saving(leaf: int, side: Condition, targets: Floats, weights: Floats) -> float:
        if weights.sum() < min_weight:
            return -np.inf
        below, above = (outputs[partners] for partners in order.partners(leaf, side))
        mean = np.average(targets, weights=weights)
        allowed = min(max(mean, below.max(initial=-np.inf)), above.min(initial=np.inf))
        return float(weights.sum() * ((mean - outputs[leaf]) ** 2 - (mean - allowed) ** 2))

    for leaf in np.flatnonzero(np.abs(outputs - unconstrained) > tolerance).tolist():
        own = np.flatnonzero(leaves == leaf)
        partners = np.hstack(order.partners(leaf))
        found = []
        binding = partners[np.abs(outputs[partners] - outputs[leaf]) <= tolerance]
        for source in sorted(_ancestors(tree, binding) - _ancestors(tree, np.array([leaf]))):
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
    """Copy a node's two branch conditions, for use on the rows of another node.

    Unseen categories take those rows' larger side. So do missing values, if the rows have none.
    """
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
    """Apply these splits to the tree's leaves, and count the rows at every node again."""
    subtrees = []
    objective = plan.objective
    for _, leaf, source, (_, right) in splits:
        nodes, members = np.zeros(3, NODE), np.zeros(len(right.feature.categories), MEMBER)
        members["category"] = np.arange(len(members))
        members["branch"][list(right.codes or ())] = 1
        nodes[0] = tree.arrays.nodes[source]
        nodes["column"][1:] = LEAF
        nodes[0].missing_branch, nodes[0].other_branch = right.or_gap, right.or_unseen
        nodes[0].n_members = len(members)
        link(nodes)
        subtrees.append((np.array([leaf]), Nodes(nodes, members, np.ones((3, 3)))))
    arrays = compact(graft(tree.arrays, subtrees))
    shape = objective.tree(arrays._replace(stats=np.ones_like(arrays.stats)))
    stats = objective.node_stats(shape, shape.leaves_of(rows.values), rows.labels, rows.weights)
    return objective.tree(arrays._replace(stats=stats))
