"""Growing two-way trees in which every row takes one path, and choosing their size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hedgerow._runtime.jit import Floats, foresee
from hedgerow._runtime.threads import ThreadPool
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.evidence import Evidence
from hedgerow.tree.fit import Recipe, depth_limit, set_thresholds
from hedgerow.tree.grow.grower import STEPS_PER_CELL, grow, grow_each
from hedgerow.tree.grow.settings import BY_GAIN, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.interactions import grow_each_below, interacting_split
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.packed import COUNTS_AT_ONCE, PackedTree, compact_and_pack
from hedgerow.tree.tuning.recode import Recoding
from hedgerow.tree.tuning.sizing import USUAL_SHRINKAGE, Sized, Trial, sized_tree

_LIGHTEST_BRANCH = 1e-4
_ROOM_TO_PRUNE = 3


@dataclass(frozen=True)
class Plan:
    """All that it takes to grow such a tree, on one machine or on a cluster."""

    objective: Objective
    recoding: Recoding
    max_leaves: int | None
    max_depth: int | None
    min_weight: float | None
    """Of a leaf, in rows of evidence."""

    def settings(self, selection: int) -> GrowSettings:
        settings = self.objective.settings(selection, self.min_weight)
        return settings._replace(max_depth=depth_limit(self.max_depth))

    def stump_settings(self) -> GrowSettings:
        """Any split will do: boosting stops at a stump that is a single leaf."""
        settings = self.objective.settings(BY_GAIN, self.min_weight or _LIGHTEST_BRANCH)
        return settings._replace(max_depth=1, mdl_penalty=False)

    def tree_of(self, nodes: Nodes, settings: GrowSettings) -> Tree:
        """A grown tree in the user's own features. Its answers are still to be set."""
        tree = self.objective.tree(nodes)
        return replace(
            tree,
            arrays=self.recoding.restore(tree.arrays, tree.weights),
            selection=settings.selection,
        )

    def sized(self, size: Callable[[], Sized], stump: Callable[[], Tree]) -> Sized:
        """A stump is never pruned."""
        limit = self.max_leaves or 2
        sized = None if self.max_depth == 1 and limit > 1 else size()
        if sized is None or (self.max_leaves == 2 and self.max_depth != 0 and len(sized.tree) == 1):
            return Sized(stump(), USUAL_SHRINKAGE, 0.0, [], 0.0)
        return sized


def sized_locally(plan: Plan, evidence: Evidence, pool: ThreadPool) -> Sized:
    original, schema = evidence.samples, plan.recoding.schema
    original = original._replace(labels=plan.objective.scaled(original.labels))
    samples = plan.recoding.samples(original)
    foresee(10 * samples.values.size * STEPS_PER_CELL)

    def finished(nodes: Nodes, settings: GrowSettings) -> Tree:
        is_large = samples.n_classes * len(nodes.nodes) > COUNTS_AT_ONCE
        nodes, counts = compact_and_pack(nodes) if is_large else (compact(nodes), None)
        set_thresholds(Recipe(settings, "round"), schema, nodes, {}, None)
        tree = plan.tree_of(nodes, settings)
        return tree if counts is None else PackedTree.of(tree, counts)

    def grow_all(slight_error: float, selection: int) -> tuple[Tree, list[Trial]]:
        settings = plan.settings(selection)._replace(max_leaf_errors=slight_error)
        shares = evidence.held_out_shares()
        folds = [samples.weights * each for each in shares]
        finish = partial(finished, settings=settings)
        if first := interacting_split(samples, settings):
            *trees, whole = grow_each_below(first, samples, settings, folds, pool, finish)
        else:
            *trees, whole = grow_each(samples, settings, folds, pool, finish)
        held_out = map(evidence._replace(samples=original).held_out, shares)
        return whole, [
            Trial(tree, held.values, held.labels, held.weights, sampling)
            for tree, (held, sampling) in zip(trees, held_out, strict=True)
        ]

    def size() -> Sized:
        """Nodes of slight error are left unsplit, unless the chosen tree comes near to them."""
        slight_error = plan.objective.slight_error(samples.labels, samples.weights)
        sized = sized_tree(partial(grow_all, slight_error), plan.objective, plan.max_leaves)
        if slight_error and _ROOM_TO_PRUNE * sized.tree.n_leaves > sized.tree.sizes[-1][0]:
            return sized_tree(partial(grow_all, 0.0), plan.objective, plan.max_leaves)
        return sized

    def stump() -> Tree:
        return finished(grow(samples, plan.stump_settings(), pool).tree, plan.stump_settings())

    sized = plan.sized(size, stump)
    n_missing = missing_at_splits(sized.tree, original.values)
    return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))


def missing_at_splits(tree: Tree, values: Floats) -> Floats:
    """For each node, how many of these rows reach it and lack the feature that it splits on."""
    counts, columns = np.zeros(len(tree)), tree.arrays.nodes["column"]
    features = [feature for feature in tree.used if tree.schema.features[feature].gaps]
    is_missing = np.array([np.isnan(values[feature]) for feature in features], np.bool_)
    rows = np.flatnonzero(is_missing.any(axis=0))
    leaves = tree.leaves_of(values.take(rows, axis=1)) if features else rows
    for feature, lacks in zip(features, is_missing, strict=True):
        below = tree.subtree_sums(np.bincount(leaves[lacks[rows]], minlength=len(tree)))
        counts[columns == feature] = below[columns == feature]
    return counts


def with_larger_defaults(tree: Tree, n_missing: Floats) -> Tree:
    """Where training had no missing value to learn from, one takes the larger branch."""
    nodes = tree.arrays.nodes.copy()
    unlearned = np.flatnonzero(~tree.is_leaf & (n_missing == 0))
    firsts = nodes["first_child"][unlearned]
    nodes["missing_branch"][unlearned] = tree.weights[firsts + 1] > tree.weights[firsts]
    return replace(tree, arrays=tree.arrays._replace(nodes=nodes))
