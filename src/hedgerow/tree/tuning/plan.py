"""What a self-sizing tree does alike on one machine and on a cluster."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.folds import N_FOLDS
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.fit import Recipe, depth_limit, set_thresholds
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.interactions import interacting_split
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.packed import COUNTS_AT_ONCE, PackedTree, compact_and_pack
from hedgerow.tree.tuning.recode import Recoding
from hedgerow.tree.tuning.sizing import GUIDED_LEVELS, USUAL_SHRINKAGE, Sized

_LIGHTEST_BRANCH = 1e-4
"""The least weight of a stump's branch. It is tiny because boosting makes some rows very light."""
_GROWN_PER_LEAF = 4
"""From histograms, a tree grows to this many times ``max_leaves``. Its best subtree of that size
can then keep a weak split for the sake of a strong one below it."""
_MOST_BEST_FIRST = 10_000
"""A tree that may grow more leaves than this grows in full, as finding its best node is slow."""


@dataclass(frozen=True)
class Plan:
    """The objective, recoding and limits that a self-sizing tree grows by, here or on a cluster."""

    objective: Objective
    recoding: Recoding
    max_leaves: int | None
    max_depth: int | None
    min_weight: float | None
    """The least weight of a leaf, in effective rows, or None for the default."""
    enough_held_out: float | None = None
    """For two classes: folds are used until they hold out this many rows of each."""

    def settings(self, selection: int) -> GrowSettings:
        max_depth = depth_limit(self.max_depth)
        if selection == BY_GUIDE:
            settings = self.objective.guided_settings(self.min_weight)
            return settings._replace(max_depth=min(max_depth, GUIDED_LEVELS))
        return self.objective.settings(selection, self.min_weight)._replace(max_depth=max_depth)

    @property
    def may_be_guided(self) -> bool:
        """Whether the limits leave room for more than a stump, which is never guided."""
        return self.max_leaves not in (1, 2) and self.max_depth != 0

    @property
    def leaves_to_grow(self) -> int | None:
        """The number of leaves at which a tree that grows from histograms stops, if any."""
        n_leaves = _GROWN_PER_LEAF * (self.max_leaves or 0)
        return int(n_leaves) if 0 < n_leaves <= _MOST_BEST_FIRST else None

    def n_folds_needed(self, class_totals: Callable[[], Floats]) -> int | None:
        """Count the inner folds that hold out enough of each class, if the plan says how many."""
        if self.enough_held_out is None:
            return None
        rarest = max(float(class_totals().min()), 1.0)
        return math.ceil(round(N_FOLDS * self.enough_held_out / rarest, 6))

    def first_split(self, sample: Samples) -> Nodes | None:
        """Find, in a sample of rows that are not yet recoded, a split that an interaction needs."""
        return interacting_split(self.recoding.samples(sample), self.settings(BY_GAIN))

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

    def finished(self, nodes: Nodes, selection: int) -> Tree:
        """Round the thresholds of grown nodes, and make a tree on the original features."""
        schema = self.recoding.schema
        is_large = selection != BY_GUIDE and len(schema.classes) * len(nodes.nodes) > COUNTS_AT_ONCE
        nodes, counts = compact_and_pack(nodes) if is_large else (compact(nodes), None)
        set_thresholds(Recipe(self.settings(selection), "round"), schema, nodes, {}, None)
        tree = self.tree_of(nodes, selection)
        return tree if counts is None else PackedTree.of(tree, counts)

    def sized(self, size: Callable[[], Sized], stump: Callable[[], Tree]) -> Sized:
        """Call ``size`` to get a tuned tree, or ``stump`` if the limits allow only one split.

        A stump is never pruned. With ``max_leaves=2`` it is used only if tuning leaves no split.
        """
        if self.max_depth != 1 or self.max_leaves == 1:
            sized = size()
            if self.max_leaves != 2 or self.max_depth == 0 or len(sized.tree) > 1:
                return sized
        return Sized(stump(), USUAL_SHRINKAGE)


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
