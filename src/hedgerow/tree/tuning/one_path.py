"""Growing two-way trees in which every row takes one path, and choosing their size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import accumulate
from operator import call

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, foresee
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import sample_by_values
from hedgerow.core.samples import Samples
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.scorecard.quantiles import SAMPLE_ROWS
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.fit import Recipe, depth_limit, set_thresholds
from hedgerow.tree.grow.grower import STEPS_PER_CELL, Fold, grow, grow_each
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.guide import Guide, guide_of
from hedgerow.tree.tuning.histograms.bins import BinnedTable, binned_table
from hedgerow.tree.tuning.histograms.grower import grow_binned, suits_histograms
from hedgerow.tree.tuning.histograms.workspace import FirstSplit
from hedgerow.tree.tuning.interactions import grow_each_below, interacting_split
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.packed import COUNTS_AT_ONCE, PackedTree, compact_and_pack
from hedgerow.tree.tuning.recode import Recoding
from hedgerow.tree.tuning.sizing import GUIDED_LEVELS, USUAL_SHRINKAGE, FoldTree, Sized, sized_tree

_LIGHTEST_BRANCH = 1e-4
"""The least weight of a stump's branch. It is tiny because boosting makes some rows very light."""
_ROOM_TO_PRUNE = 3
"""A partly grown tree must have this many times the chosen leaves. With fewer, the nodes that were
left unsplit might have been chosen, so the tree is grown again."""
_LESS_NEGLIGIBLE = 4
"""The second try splits nodes with this many times less error. The third splits them all."""
_FEWEST_FOLDS = 4
"""Unless a table is large, at least this many folds are used, since each fold's tree differs."""
_GROWN_PER_LEAF = 4
"""From histograms, a tree grows to this many times ``max_leaves``. Its best subtree of that size
can then keep a weak split for the sake of a strong one below it."""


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
    """For two classes: folds are used until they hold out this many rows of each. None uses all."""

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
        # This is no cached property, since Python 3.11 holds one lock for all instances while it
        # computes one. The first kernel runs there, and compiling ahead would wait for that lock.
        self._shares: list[Floats] = []

    def sized(self) -> Sized:
        foresee(10 * self.original.values.size * STEPS_PER_CELL)
        sized = self.plan.sized(self._tuned, self._stump)
        n_missing = missing_at_splits(sized.tree, self.original.values)
        return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))

    @cached_property
    def _recoded(self) -> Samples:
        return self.plan.recoding.samples(self.original)

    def _inner_folds(self) -> list[Floats]:
        """Each inner fold's share of each row, for as many folds as the plan needs."""
        folds = self.effective.held_out_shares()
        samples, enough = self.original, self.plan.enough_held_out
        if enough is None or self.effective.sampling.times is not None:
            return folds
        held = [np.bincount(samples.labels, samples.weights * shares, 2) for shares in folds]
        n_too_few = sum(sums.min().round(6) < enough for sums in accumulate(held))
        return folds[: max(_FEWEST_FOLDS, n_too_few + 1)]

    @cached_property
    def _held_out(self) -> list[tuple[Samples, Sampling]]:
        return list(map(self.effective._replace(samples=self.original).held_out, self._shares))

    @cached_property
    def _sample(self) -> Ints:
        """The rows in which bins and interactions are sought, whatever the table's order."""
        rows = self.original
        return sample_by_values(rows.values, rows.labels, rows.weights, SAMPLE_ROWS)

    @cached_property
    def _binned(self) -> BinnedTable:
        return binned_table(self.plan.recoding, self.original.values, self._sample, self.pool)

    @cached_property
    def _first_split(self) -> Nodes | None:
        plan = self.plan
        is_large = len(self.original.labels) > SAMPLE_ROWS
        rows = (
            plan.recoding.samples(self.original.take(self._sample)) if is_large else self._recoded
        )
        return interacting_split(rows, plan.settings(BY_GAIN))

    def _tuned(self) -> Sized:
        """Tune a tree that skips nodes of negligible error, or a full one if that is too small."""
        plan = self.plan
        self._shares = self._inner_folds()
        negligible_error = plan.objective.negligible_error(
            self.original.labels, self.original.weights
        )

        def fit_guide() -> Guide | None:
            if not plan.may_be_guided:
                return None
            return guide_of(plan.objective, self.effective, self._shares)

        guide: Callable[[], Guide | None]
        if suits_histograms(
            plan.recoding.schema, len(self.original.labels), plan.settings(BY_GAIN)
        ):
            prepare = lambda: self._binned, lambda: self._held_out, lambda: self._first_split
            self.pool.map(call, prepare)
            guide = cache(fit_guide)  # a large table often needs none
        else:
            guide = self.pool.submit(call, fit_guide).result  # while the unguided trees grow

        def tuned(negligible_error: float) -> Sized:
            grower = partial(self._with_folds, guide, negligible_error)
            return sized_tree(grower, plan.objective, plan.max_leaves, lambda: bool(guide()))

        for error in negligible_error, negligible_error / _LESS_NEGLIGIBLE:
            sized = tuned(error)
            tree = sized.tree
            is_partial = error and tree.selection != BY_GUIDE
            if not (is_partial and _ROOM_TO_PRUNE * tree.n_leaves > tree.sizes[-1][0]):
                return sized
        return tuned(0.0)

    def _with_folds(
        self, guide_if_any: Callable[[], Guide | None], negligible_error: float, selection: int
    ) -> tuple[Tree, list[FoldTree]]:
        """Grow the tree of all the rows, and that of each fold."""
        original = self.original
        settings = self.plan.settings(selection)
        held = [original.weights * shares for shares in self._shares]
        finish = partial(self._finished, selection=selection)
        if selection == BY_GUIDE and (guide := guide_if_any()):
            *blends, blend = guide.blends(original.values, original.labels)
            blended = original._replace(labels=blend, n_classes=0)
            grown = self._grow_each(blended, settings, None, list(map(Fold, held, blends)), finish)
        else:
            settings = settings._replace(max_leaf_errors=negligible_error)
            folds = [Fold(weights, original.labels) for weights in held]
            grown = self._grow_each(original, settings, self._first_split, folds, finish)
        *trees, whole = grown
        return whole, [
            FoldTree(tree, rows.values, rows.labels, rows.weights, sampling)
            for tree, (rows, sampling) in zip(trees, self._held_out, strict=True)
        ]

    def _grow_each(
        self,
        samples: Samples,
        settings: GrowSettings,
        first: Nodes | None,
        folds: list[Fold],
        finish: Callable[[Nodes], Tree],
    ) -> list[Tree]:
        """Grow each fold's tree and a last on all the rows, from histograms if that is quicker.

        Each starts with the split of the stump ``first``, if there is one.
        """
        recoding, pool = self.plan.recoding, self.pool
        if not suits_histograms(recoding.schema, len(samples.labels), settings):
            samples = self._recoded._replace(labels=samples.labels, n_classes=samples.n_classes)
            if first:
                held = [fold.held for fold in folds]
                return grow_each_below(first, samples, settings, held, pool, finish)
            return grow_each(samples, settings, folds, pool, finish)
        table = self._binned
        root = FirstSplit.of(first, recoding, table) if first else None
        max_leaves = self.plan.max_leaves and _GROWN_PER_LEAF * self.plan.max_leaves

        def grown(fold: Fold) -> Tree:
            rest = samples._replace(labels=fold.targets, weights=samples.weights - fold.held)
            nodes = grow_binned(table, rest, settings, root, max_leaves, pool.check)
            advance(1)
            return finish(nodes)

        with task("Choosing the tree's size", len(folds) + 1) as advance:
            return pool.map(grown, [*folds, Fold(np.zeros(1), samples.labels)])

    def _stump(self) -> Tree:
        nodes = grow(self._recoded, self.plan.stump_settings(), self.pool).tree
        return self._finished(nodes, BY_GAIN)

    def _finished(self, nodes: Nodes, selection: int) -> Tree:
        """Round the thresholds of grown nodes, and make a tree on the original features."""
        plan = self.plan
        is_large = (
            selection != BY_GUIDE and self.original.n_classes * len(nodes.nodes) > COUNTS_AT_ONCE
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
