"""Growing two-way trees in which every row takes one path, and choosing their size."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, cached_property, partial

import numpy as np

from hedgerow._runtime.jit import foresee
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import Shares, drawn_sample
from hedgerow.core.samples import Samples
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.scorecard.quantiles import SAMPLE_ROWS
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.criteria.interface import Targets
from hedgerow.tree.grow.grower import STEPS_PER_CELL, Fold, grow, grow_each
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.fold_trees import FoldTree
from hedgerow.tree.tuning.guide import Guide, guide_of
from hedgerow.tree.tuning.histograms.amounts import Amounts, amounts_of, sizes_of
from hedgerow.tree.tuning.histograms.bins import BinnedTable, tree_bins
from hedgerow.tree.tuning.histograms.grower import grow_binned, suits_histograms
from hedgerow.tree.tuning.histograms.workspace import FirstSplit
from hedgerow.tree.tuning.interactions import grow_each_below, interacting_split
from hedgerow.tree.tuning.plan import Plan, missing_at_splits, with_larger_defaults
from hedgerow.tree.tuning.sizing import Sized, has_large_leaves, sized_tree

MOST_SORTED_ROWS = 20_000
"""Up to this many rows, sorting them is as quick as binning them."""
rehearsed_rows: ContextVar[int] = ContextVar("rehearsed_rows", default=0)
"""The rows of a table that a tiny one stands in for, so that it is grown by the same kernels."""


def sized_locally(plan: Plan, effective: EffectiveRows, pool: ThreadPool) -> Sized:
    """Grow a tree in this process, and choose its size and shrinkage by cross-validation."""
    return _LocalGrower(plan, effective, pool).sized()


def _fit_guide(plan: Plan, effective: EffectiveRows, shares: list[Shares]) -> Guide | None:
    return guide_of(plan.objective, effective, shares) if plan.may_be_guided else None


class _LocalGrower:
    """Grows a plan's trees on rows in memory, and keeps what they have in common."""

    def __init__(self, plan: Plan, effective: EffectiveRows, pool: ThreadPool) -> None:
        self.plan = plan
        self.effective = effective
        self.pool = pool
        labels = plan.objective.scaled(effective.samples.labels)
        self.original = effective.samples._replace(labels=labels)
        is_large = (rehearsed_rows.get() or len(labels)) > MOST_SORTED_ROWS
        self._is_binned = is_large and suits_histograms(plan.recoding.schema)
        # These are not cached properties, since Python 3.11 holds one lock for all instances while
        # it computes one. The first kernel runs there, and compiling ahead would wait for that
        # lock.
        self._shares: list[Shares] = []
        self._sample = self.original
        self._guide = cache(partial(_fit_guide, plan, effective, self._shares))

    def sized(self) -> Sized:
        foresee(10 * self.original.values.size * STEPS_PER_CELL)
        sized = self.plan.sized(self._tuned, self._stump)
        n_missing = missing_at_splits(sized.tree, self.original.values)
        return sized._replace(tree=with_larger_defaults(sized.tree, n_missing))

    def _draw_rows(self) -> None:
        """Choose the inner folds, and the sample in which bins and interactions are sought."""
        rows, draws = self.original, cache(self.effective.draws)
        n_needed = self.plan.n_folds_needed(
            lambda: np.bincount(rows.labels, rows.weights, 2).astype(float)
        )
        self._shares += self.effective.held_out_shares(draws=draws, n_needed=n_needed)
        if len(rows.labels) > SAMPLE_ROWS:
            self._sample = rows.take(drawn_sample(draws(), SAMPLE_ROWS, len(rows.labels)))

    @cached_property
    def _recoded(self) -> Samples:
        return self.plan.recoding.samples(self.original)

    @cached_property
    def _held_out(self) -> list[tuple[Samples, Sampling]]:
        return list(map(self.effective._replace(samples=self.original).held_out, self._shares))

    @cached_property
    def _binned(self) -> BinnedTable:
        values, recoding = self.original.values, self.plan.recoding
        bins = tree_bins(recoding, self._sample.values, values.shape[1], self.pool)
        return bins.table_of(values, self.pool)

    @cached_property
    def _amounts(self) -> Amounts:
        return amounts_of(self.original, sizes_of(self.original))

    @cached_property
    def _first_split(self) -> Nodes | None:
        if self._sample is self.original:  # a small table is its own sample, and is recoded once
            return interacting_split(self._recoded, self.plan.settings(BY_GAIN))
        return self.plan.first_split(self._sample)

    @cached_property
    def _negligible_error(self) -> float:
        rows, criterion = self.original, self.plan.settings(BY_GAIN).criterion
        root_stats = partial(criterion.root_stats, rows.labels, rows.weights, 0)
        return self.plan.objective.negligible_error(len(rows.labels), root_stats)

    def _tuned(self) -> Sized:
        plan = self.plan
        self._draw_rows()

        if self._is_binned:
            names = "_binned", "_first_split", "_amounts", "_held_out", "_negligible_error"
            self.pool.map(partial(getattr, self), names)
        return sized_tree(
            self._with_folds,
            plan.objective,
            plan.max_leaves,
            self._negligible_error,
            self._has_guide,
        )

    def _has_guide(self) -> bool:
        """Whether to try a guided tree. It would miss an interaction that takes the first split."""
        return not self._first_split and bool(self._guide())

    def _with_folds(self, selection: int, negligible_error: float) -> tuple[Tree, list[FoldTree]]:
        """Grow the tree of all the rows, and that of each fold."""
        original = self.original
        settings = self.plan.settings(selection)
        grow_all = self._grow_binned if self._is_binned else self._grow_sorted
        finish = partial(self.plan.finished, selection=selection)
        if selection == BY_GUIDE and (guide := self._guide()):
            *blends, blend = guide.blends(original.values, original.labels)
            blended = original._replace(labels=blend, n_classes=0)
            *trees, whole = grow_all(blended, blends, settings, None, finish)
        else:
            settings = settings._replace(max_leaf_errors=negligible_error)
            targets = [original.labels] * len(self._shares)
            *trees, whole = grow_all(original, targets, settings, self._first_split, finish)
        return whole, [
            FoldTree(tree, rows.values, rows.labels, rows.weights, sampling)
            for tree, (rows, sampling) in zip(trees, self._held_out, strict=True)
        ]

    def _grow_sorted(
        self,
        samples: Samples,
        fold_targets: list[Targets],
        settings: GrowSettings,
        first: Nodes | None,
        finish: Callable[[Nodes], Tree],
    ) -> list[Tree]:
        """Grow each fold's tree on its own targets, and a last tree on all the samples.

        Each starts with the split of the stump ``first``, if there is one.
        """
        samples = self._recoded._replace(labels=samples.labels, n_classes=samples.n_classes)
        held = [samples.weights * shares for shares in self._shares]
        if first:
            return grow_each_below(first, samples, settings, held, self.pool, finish)
        may_need_guide = not has_large_leaves(samples.weights.sum(), self.plan.max_leaves or np.inf)
        meanwhile = self._guide if may_need_guide else lambda: None
        folds = list(map(Fold, held, fold_targets))
        return grow_each(samples, settings, folds, self.pool, finish, meanwhile)

    def _grow_binned(
        self,
        samples: Samples,
        fold_targets: list[Targets],
        settings: GrowSettings,
        first: Nodes | None,
        finish: Callable[[Nodes], Tree],
    ) -> list[Tree]:
        """Do as ``_grow_sorted`` does, from histograms."""
        table, n_leaves = self._binned, self.plan.leaves_to_grow
        root = FirstSplit.of(first, self.plan.recoding, table) if first else None

        def grown(fold: tuple[Targets, Shares | None]) -> Tree:
            targets, shares = fold
            rest = samples._replace(labels=targets)
            if shares is not None and shares.dtype != bool:  # it holds out parts of rows
                rest, shares = rest._replace(weights=rest.weights - rest.weights * shares), None
            is_original = targets is self.original.labels and rest.weights is samples.weights
            amounts = self._amounts if is_original else amounts_of(rest, sizes_of(rest))
            rows = amounts.rows_without(shares)
            nodes = grow_binned(
                table, amounts, rows, settings, root, n_leaves, self.pool.check
            ).tree
            advance(1)
            return finish(nodes)

        folds = zip([*fold_targets, samples.labels], [*self._shares, None], strict=True)
        with task("Choosing the tree's size", len(self._shares) + 1) as advance:
            return self.pool.map(grown, folds)

    def _stump(self) -> Tree:
        nodes = grow(self._recoded, self.plan.stump_settings(), self.pool).tree
        return self.plan.finished(nodes, BY_GAIN)
