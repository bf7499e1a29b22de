"""Growing two-way trees in which every row takes one path, and choosing their size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hedgerow._runtime.jit import Floats, foresee
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.samples import Samples
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.fit import Recipe, depth_limit, set_thresholds
from hedgerow.tree.grow.grower import STEPS_PER_CELL, Fold, grow, grow_each
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.guide import Guide, guide_of
from hedgerow.tree.tuning.interactions import grow_each_below, interacting_split
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.packed import COUNTS_AT_ONCE, PackedTree, compact_and_pack
from hedgerow.tree.tuning.recode import Recoding
from hedgerow.tree.tuning.sizing import USUAL_SHRINKAGE, FoldTree, Sized, sized_tree

_LIGHTEST_BRANCH = 1e-4
"""The least weight of a stump's branch. It is tiny because boosting makes some rows very light."""
_GUIDED_LEVELS = 9
"""The most levels in a guided tree. Where a table needs more, the unguided tree wins."""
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
        max_depth = depth_limit(self.max_depth)
        if selection == BY_GUIDE:
            settings = self.objective.guided_settings(self.min_weight)
            return settings._replace(max_depth=min(max_depth, _GUIDED_LEVELS))
        return self.objective.settings(selection, self.min_weight)._replace(max_depth=max_depth)

    @property
    def may_be_guided(self) -> bool:
        """Whether the limits leave room for more than a stump, which is never guided."""
        return self.max_leaves not in (1, 2) and self.max_depth != 0

    def stump_settings(self) -> GrowSettings:
        """The settings for growing a single split, with no MDL penalty.

        A stump splits whenever it can, because boosting stops at a tree that is a single leaf.
        """
        settings = self.objective.settings(BY_GAIN, self.min_weight or _LIGHTEST_BRANCH)
        return settings._replace(max_depth=1, mdl_penalty=False)

    def tree_of(self, nodes: Nodes, selection: int) -> Tree:
        """Turn grown nodes into a tree on the original features, without final predictions."""
        if selection == BY_GUIDE:
            nodes = nodes._replace(stats=self.objective.guided_stats(nodes.stats))
        tree = self.objective.tree(nodes)
        return replace(
            tree,
            arrays=self.recoding.restore(tree.arrays, tree.weights),
            selection=selection,
        )

    def sized(self, size: Callable[[], Sized], stump: Callable[[], Tree]) -> Sized:
        """Call ``size`` to get a tuned tree, or ``stump`` if the limits allow only one split.

        A stump is never pruned. With ``max_leaves=2`` it is used only if tuning leaves no split.
        """
        if self.max_depth != 1 or self.max_leaves == 1:
            sized = size()
            if self.max_leaves != 2 or self.max_depth == 0 or len(sized.tree) > 1:
                return sized
        return Sized(stump(), USUAL_SHRINKAGE)


def sized_locally(plan: Plan, effective: EffectiveRows, pool: ThreadPool) -> Sized:
    """Grow a tree in this process, and choose its size and shrinkage by cross-validation."""
    return _LocalGrower(plan, effective, pool).sized()


class _LocalGrower:
    """Grows a plan's trees on rows in memory, and keeps what they have in common."""

    def __init__(self, plan: Plan, effective: EffectiveRows, pool: ThreadPool) -> None:
        self.plan = plan
        self.effective = effective
        self.pool = pool
        labels = plan.objective.scaled(effective.samples.labels)
        self.original = effective.samples._replace(labels=labels)
        self.samples = plan.recoding.samples(self.original)

    def sized(self) -> Sized:
        foresee(10 * self.samples.values.size * STEPS_PER_CELL)
        sized = self.plan.sized(self._tuned, self._stump)
        n_missing = missing_at_splits(sized.tree, self.original.values)
        return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))

    @cached_property
    def _shares(self) -> list[Floats]:
        return self.effective.held_out_shares()

    @cached_property
    def _held_out(self) -> list[tuple[Samples, Sampling]]:
        return list(map(self.effective._replace(samples=self.original).held_out, self._shares))

    def _tuned(self) -> Sized:
        """Tune a tree that skips nodes of negligible error, or a full one if that is too small."""
        plan = self.plan
        guide = None
        if plan.may_be_guided:
            guide = guide_of(plan.objective, self.effective, self._shares)
        negligible_error = plan.objective.negligible_error(
            self.samples.labels, self.samples.weights
        )

        def tuned(negligible_error: float) -> Sized:
            grower = partial(self._with_folds, guide, negligible_error)
            return sized_tree(grower, plan.objective, plan.max_leaves, guide is not None)

        sized = tuned(negligible_error)
        tree = sized.tree
        is_partial = negligible_error and tree.selection != BY_GUIDE
        if is_partial and _ROOM_TO_PRUNE * tree.n_leaves > tree.sizes[-1][0]:
            return tuned(0.0)
        return sized

    def _with_folds(
        self, guide: Guide | None, negligible_error: float, selection: int
    ) -> tuple[Tree, list[FoldTree]]:
        """Grow the tree of all the rows, and that of each fold."""
        samples = self.samples
        settings = self.plan.settings(selection)
        held = [samples.weights * shares for shares in self._shares]
        finish = partial(self._finished, selection=selection)
        if guide and selection == BY_GUIDE:
            *blends, blend = guide.blends(self.original.values, samples.labels)
            samples = samples._replace(labels=blend, n_classes=0)
            grown = grow_each(samples, settings, list(map(Fold, held, blends)), self.pool, finish)
        else:
            settings = settings._replace(max_leaf_errors=negligible_error)
            if first := interacting_split(samples, settings):
                grown = grow_each_below(first, samples, settings, held, self.pool, finish)
            else:
                folds = [Fold(weights, samples.labels) for weights in held]
                grown = grow_each(samples, settings, folds, self.pool, finish)
        *trees, whole = grown
        return whole, [
            FoldTree(tree, rows.values, rows.labels, rows.weights, sampling)
            for tree, (rows, sampling) in zip(trees, self._held_out, strict=True)
        ]

    def _stump(self) -> Tree:
        nodes = grow(self.samples, self.plan.stump_settings(), self.pool).tree
        return self._finished(nodes, BY_GAIN)

    def _finished(self, nodes: Nodes, selection: int) -> Tree:
        """Round the thresholds of grown nodes, and make a tree on the original features."""
        plan = self.plan
        is_large = (
            selection != BY_GUIDE and self.samples.n_classes * len(nodes.nodes) > COUNTS_AT_ONCE
        )
        nodes, counts = compact_and_pack(nodes) if is_large else (compact(nodes), None)
        recipe = Recipe(plan.settings(selection), "round")
        set_thresholds(recipe, plan.recoding.schema, nodes, {}, None)
        tree = plan.tree_of(nodes, selection)
        return tree if counts is None else PackedTree.of(tree, counts)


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
