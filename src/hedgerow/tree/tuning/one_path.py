"""Growing two-way trees in which every row takes one path, and choosing their size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hedgerow._runtime.jit import Floats, foresee
from hedgerow._runtime.threads import ThreadPool
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.fit import Recipe, depth_limit, set_thresholds
from hedgerow.tree.grow.grower import STEPS_PER_CELL, grow, grow_each
from hedgerow.tree.grow.settings import BY_GAIN, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.interactions import grow_each_below, interacting_split
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.packed import COUNTS_AT_ONCE, PackedTree, compact_and_pack
from hedgerow.tree.tuning.recode import Recoding
from hedgerow.tree.tuning.sizing import USUAL_SHRINKAGE, FoldTree, Sized, sized_tree

_LIGHTEST_BRANCH = 1e-4
"""The least weight of a stump's branch. It is tiny because boosting makes some rows very light."""
_ROOM_TO_PRUNE = 3
"""A partly grown tree must have this many times the chosen leaves. With fewer, the nodes that were
left unsplit might have been chosen, so the tree is grown again in full."""


@dataclass(frozen=True)
class Plan:
    """The objective, recoding and limits that a self-sizing tree grows by, here or on a cluster."""

    objective: Objective
    recoding: Recoding
    max_leaves: int | None
    max_depth: int | None
    min_weight: float | None
    """The least weight of a leaf, in effective rows, or None for the default."""

    def settings(self, selection: int) -> GrowSettings:
        settings = self.objective.settings(selection, self.min_weight)
        return settings._replace(max_depth=depth_limit(self.max_depth))

    def stump_settings(self) -> GrowSettings:
        """The settings for growing a single split, with no MDL penalty.

        A stump splits whenever it can, because boosting stops at a tree that is a single leaf.
        """
        settings = self.objective.settings(BY_GAIN, self.min_weight or _LIGHTEST_BRANCH)
        return settings._replace(max_depth=1, mdl_penalty=False)

    def tree_of(self, nodes: Nodes, settings: GrowSettings) -> Tree:
        """Turn grown nodes into a tree on the original features, without final predictions."""
        tree = self.objective.tree(nodes)
        return replace(
            tree,
            arrays=self.recoding.restore(tree.arrays, tree.weights),
            selection=settings.selection,
        )

    def sized(self, size: Callable[[], Sized], stump: Callable[[], Tree]) -> Sized:
        """Call ``size`` to get a tuned tree, or ``stump`` if the limits allow only one split.

        A stump is never pruned. With ``max_leaves=2`` it is used only if tuning leaves no split.
        """
        if self.max_depth != 1 or self.max_leaves == 1:
            sized = size()
            if self.max_leaves != 2 or self.max_depth == 0 or len(sized.tree) > 1:
                return sized
        return Sized(stump(), USUAL_SHRINKAGE, 0.0, [], 0.0)


def sized_locally(plan: Plan, effective: EffectiveRows, pool: ThreadPool) -> Sized:
    """Grow a tree in this process, and choose its size and shrinkage by cross-validation."""
    original, schema = effective.samples, plan.recoding.schema
    original = original._replace(labels=plan.objective.scaled(original.labels))
    samples = plan.recoding.samples(original)
    foresee(10 * samples.values.size * STEPS_PER_CELL)

    def finished(nodes: Nodes, settings: GrowSettings) -> Tree:
        """Round the thresholds of grown nodes, and make a tree on the original features."""
        is_large = samples.n_classes * len(nodes.nodes) > COUNTS_AT_ONCE
        nodes, counts = compact_and_pack(nodes) if is_large else (compact(nodes), None)
        set_thresholds(Recipe(settings, "round"), schema, nodes, {}, None)
        tree = plan.tree_of(nodes, settings)
        return tree if counts is None else PackedTree.of(tree, counts)

    def grow_all(negligible_error: float, selection: int) -> tuple[Tree, list[FoldTree]]:
        settings = plan.settings(selection)._replace(max_leaf_errors=negligible_error)
        shares = effective.held_out_shares()
        folds = [samples.weights * each for each in shares]
        finish = partial(finished, settings=settings)
        if first := interacting_split(samples, settings):
            *trees, whole = grow_each_below(first, samples, settings, folds, pool, finish)
        else:
            *trees, whole = grow_each(samples, settings, folds, pool, finish)
        held_out = map(effective._replace(samples=original).held_out, shares)
        return whole, [
            FoldTree(tree, held.values, held.labels, held.weights, sampling)
            for tree, (held, sampling) in zip(trees, held_out, strict=True)
        ]

    def size() -> Sized:
        """Tune a tree that skips nodes of negligible error, or a full one if that is too small."""
        negligible_error = plan.objective.negligible_error(samples.labels, samples.weights)
        sized = sized_tree(partial(grow_all, negligible_error), plan.objective, plan.max_leaves)
        if negligible_error and _ROOM_TO_PRUNE * sized.tree.n_leaves > sized.tree.sizes[-1][0]:
            return sized_tree(partial(grow_all, 0.0), plan.objective, plan.max_leaves)
        return sized

    def stump() -> Tree:
        return finished(grow(samples, plan.stump_settings(), pool).tree, plan.stump_settings())

    sized = plan.sized(size, stump)
    n_missing = missing_at_splits(sized.tree, original.values)
    return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))


def missing_at_splits(tree: Tree, values: Floats) -> Floats:
    """Count, for each node, the rows that reach it with its split feature missing."""
    counts = np.zeros(len(tree))
    columns = tree.arrays.nodes["column"]
    features = [feature for feature in tree.used if tree.schema.features[feature].gaps]
    is_missing = np.array([np.isnan(values[feature]) for feature in features], np.bool_)
    rows = np.flatnonzero(is_missing.any(axis=0))
    leaves = tree.leaves_of(values.take(rows, axis=1)) if features else rows
    for feature, lacks in zip(features, is_missing, strict=True):
        below = tree.subtree_sums(np.bincount(leaves[lacks[rows]], minlength=len(tree)))
        counts[columns == feature] = below[columns == feature]
    return counts


def with_larger_defaults(tree: Tree, n_missing: Floats) -> Tree:
    """Send missing values down the larger branch at splits where training rows had none."""
    nodes = tree.arrays.nodes.copy()
    unlearned = np.flatnonzero(~tree.is_leaf & (n_missing == 0))
    firsts = nodes["first_child"][unlearned]
    nodes["missing_branch"][unlearned] = tree.weights[firsts + 1] > tree.weights[firsts]
    return replace(tree, arrays=tree.arrays._replace(nodes=nodes))
