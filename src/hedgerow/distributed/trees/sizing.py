"""Choosing the size of a tree on a cluster, by its loss on held-out parts of the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import N_FOLDS, drawn_sample, fractions_of, n_folds_used
from hedgerow.core.samples import samples_for
from hedgerow.distributed.passes import (
    Lazy,
    compute,
    compute_sum,
    later,
    persisted,
    reduced,
    rows_per_task,
    shared,
)
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable, join, take
from hedgerow.distributed.trees.bins import survey_partitions
from hedgerow.distributed.trees.folds import Drawing, TreeWeights, drawn, weighted
from hedgerow.distributed.trees.growing import ClusterGrower
from hedgerow.distributed.trees.histograms import HistogramGrower
from hedgerow.distributed.weights import SampleSize
from hedgerow.scorecard.quantiles import SAMPLE_ROWS
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.fit import Recipe
from hedgerow.tree.grow.settings import BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.fold_trees import FoldTree
from hedgerow.tree.tuning.guide import Guide, GuideRows, fit_guide
from hedgerow.tree.tuning.histograms.bins import TreeBins, tree_bins
from hedgerow.tree.tuning.histograms.grower import suits_histograms
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.plan import Plan, missing_at_splits, with_larger_defaults
from hedgerow.tree.tuning.recode import Recoding, category_weights, recoding_for
from hedgerow.tree.tuning.sizing import Sized, sized_tree

_CELLS_HELD_OUT = 5_000_000
"""One worker judges the held-out rows. They are as many as fit it, or this many cells (40 MB)."""
_ROWS_FOR_ERRORS = 50_000
"""Enough held-out rows for the quantiles of the errors, and few enough to send to the client."""

_Growth = tuple[int, float]
"""A rule for choosing splits, and the error up to which a node stays a leaf."""
_Grown = dict[_Growth, list[Tree]]
"""The tree of each fold and then that of all the rows, for each way that they have been grown."""
_GUIDED = BY_GUIDE, 0.0


class _NotGrownError(Exception):
    """Choosing the size needs trees that are grown in another way, which is the argument."""


def sized_on_cluster(
    learner: SelfSizingLearner,
    table: DistributedTable,
    objective: Objective,
    sample_size: SampleSize,
) -> Sized:
    """Grow a tree on all the rows, and prune it to the size that does best on held-out rows."""
    row_weight = sample_size.row_weight
    total = sample_size.total_weight / row_weight
    recoding = _recoding(table, row_weight)
    plan = learner.plan(objective, recoding, total, row_weight, sample_size.mean_weight)
    grower = _Grower(plan, table, sample_size, learner.n_jobs)
    sized = plan.sized(grower.tuned, grower.stump)
    n_missing = np.zeros(len(sized.tree))
    if any(table.schema.features[feature].gaps for feature in sized.tree.used):
        tree = shared(sized.tree)
        counted = [later(_missing, part, tree) for part in table.parts()]
        n_missing = compute_sum("Counting missing values", counted)
    sized = sized._replace(tree=with_larger_defaults(sized.tree, n_missing))
    if sized.tree.selection != BY_GUIDE:
        return sized
    guided = shared((sized.tree, objective))
    counted = [later(_node_stats, part, guided) for part in table.parts()]
    return sized.counted(compute_sum("Counting the leaves", counted) / row_weight, objective)


@dataclass(frozen=True)
class _Grower:
    """Grows a plan's trees on a table's partitions, and keeps what they have in common."""

    plan: Plan
    table: DistributedTable
    sample_size: SampleSize
    n_jobs: int | None

    def tuned(self) -> Sized:
        plan, schema = self.plan, self.table.schema
        held = persisted(
            [
                later(join, [later(_held_out, part, tree_weights=fold) for part in self._parts()])
                for fold in self._folds
            ]
        )
        error = plan.objective.negligible_error(schema.n_rows, self._root_stats)
        grown: _Grown = {}
        found: Sized | _Growth = plan.objective.selections[0], error
        while not isinstance(found, Sized):
            grown[found] = self._grown(*found)
            sizing = later(_size, held, shared((plan, grown, error, self.sample_size)))
            found = compute("Choosing the tree's size", sizing, [])
        return found

    def stump(self) -> Tree:
        return self._grow(self.plan.stump_settings(), BY_GAIN, [self._every], None, None)[0]

    @cached_property
    def _drawing(self) -> Drawing:
        surveyed, size = self.table.survey, self.sample_size
        targets = surveyed.lowest_target, surveyed.highest_target
        return Drawing(*targets, size.has_repeats, size.has_copied_rows)

    def _parts(self) -> list[Lazy]:
        return [
            later(drawn, part, first_row=int(first), drawing=self._drawing)
            for part, first in zip(self.table.parts(), self.table.survey.first_rows, strict=True)
        ]

    @cached_property
    def _every(self) -> TreeWeights:
        factors = np.array([1 / self.sample_size.row_weight])
        return TreeWeights(factors, are_counts=self.sample_size.are_counts)

    @cached_property
    def _folds(self) -> list[TreeWeights]:
        schema, size = self.table.schema, self.sample_size
        n_needed = self.plan.n_folds_needed(lambda: self.table.survey.totals / size.row_weight)
        n_folds = 1 if size.are_counts else n_folds_used(schema.n_rows, N_FOLDS, n_needed)
        n_features = len(schema.features)
        most_rows = max(rows_per_task(n_features), _CELLS_HELD_OUT // (n_features + 3))
        share = min(1 / N_FOLDS, most_rows / n_folds / schema.n_rows)
        return [replace(self._every, held_share=share, fold=fold) for fold in range(n_folds)]

    def _root_stats(self) -> Floats:
        plan = shared(self.plan)
        summed = [later(_root_stats, part, plan) for part in self.table.parts()]
        return compute_sum("Measuring the error", summed) / self.sample_size.row_weight

    @cached_property
    def _sampled(self) -> tuple[TreeBins, Nodes | None]:
        """The bins, and any first split that an interaction needs, from one machine's sample."""
        n_rows = self.table.schema.n_rows
        pieces = [later(_sample, part, every=self._every, n_rows=n_rows) for part in self._parts()]
        found = later(_bins_and_first_split, later(join, pieces), shared(self.plan), n_rows=n_rows)
        return compute("Choosing the bins", found, pieces)

    def _guide(self) -> Guide | None:
        """Fit a guide to the sample that one machine would take."""
        objective, size = self.plan.objective, self.sample_size
        if objective.guide_loss is None or not self.plan.may_be_guided or self._sampled[1]:
            return None
        parts = [
            later(_guide_rows, part, objective=objective, sample_size=size)
            for part in self.table.parts()
        ]
        given = shared((objective, self._drawing, self._folds))
        return compute(
            "Fitting the guide",
            later(_guide, reduced(GuideRows.joined, parts, objective=objective), given),
            parts,
        )

    def _grown(self, selection: int, negligible_error: float) -> list[Tree]:
        """Grow the tree of each fold and that of all the rows, or none for want of a guide."""
        settings = self.plan.settings(selection)._replace(max_leaf_errors=negligible_error)
        trees = [*self._folds, self._every]
        if selection != BY_GUIDE:
            return self._grow(settings, selection, trees, None, self._sampled[1])
        guide = self._guide()
        return self._grow(settings, selection, trees, guide, None) if guide else []

    def _grow(
        self,
        settings: GrowSettings,
        selection: int,
        trees: list[TreeWeights],
        guide: Guide | None,
        first: Nodes | None,
    ) -> list[Tree]:
        plan, schema = self.plan, self.plan.recoding.schema
        if not suits_histograms(schema):
            return self._grow_sorted(settings, selection, trees)
        given = shared((plan, guide, trees))
        grower = HistogramGrower(
            plan.recoding,
            self._sampled[0],
            lambda: [later(_for_each_tree, part, given) for part in self._parts()],
            self.table.survey.first_rows,
            0 if guide else len(schema.classes),
            settings,
            plan.leaves_to_grow,
            rows_per_task(len(self.table.schema.features)),
        )
        return [plan.finished(nodes, selection) for nodes in grower.grow(first)]

    def _grow_sorted(
        self, settings: GrowSettings, selection: int, trees: list[TreeWeights]
    ) -> list[Tree]:
        """Grow trees of many classes as C4.5's are grown here. Such trees are never guided."""
        plan, schema = self.plan, self.plan.recoding.schema
        given = shared(plan.recoding)

        def parts() -> list[Lazy]:
            return [later(_recoded, part, given) for part in self._parts()]

        surveyed = self.table.survey
        if any(column.gaps or column.ordered for column in self.table.schema.features):
            surveyed = survey_partitions(parts(), schema)
        grower = ClusterGrower(schema, surveyed, parts, self.n_jobs)
        grown = grower.grow([(Recipe(settings, "round"), tree) for tree in trees])
        return [plan.tree_of(nodes, selection) for nodes in grown]


def _sample(part: Partition, every: TreeWeights, n_rows: int) -> Partition:
    return take(weighted(part, every), drawn_sample(part.draws, SAMPLE_ROWS, n_rows))


def _bins_and_first_split(
    part: Partition, plan: Plan, n_rows: int
) -> tuple[TreeBins, Nodes | None]:
    labels = plan.objective.scaled(part.labels)
    samples = samples_for(plan.recoding.original, part.values, labels, part.weights)
    return tree_bins(plan.recoding, part.values, n_rows, ThreadPool()), plan.first_split(samples)


def _guide_rows(part: Partition, objective: Objective, sample_size: SampleSize) -> GuideRows:
    counts = part.weights if sample_size.are_counts else np.ones(len(part.weights))
    weights = part.weights / sample_size.row_weight
    return GuideRows(part.values, part.labels, weights, counts).sampled(objective)


def _guide(sample: GuideRows, given: tuple[Objective, Drawing, list[TreeWeights]]) -> Guide | None:
    objective, drawing, folds = given
    rows = Partition(sample.values, sample.labels, sample.weights, np.empty(0, np.int64), {})
    fractions = fractions_of(drawn(rows, 0, drawing).draws)
    held = [
        np.flatnonzero(replace(fold, are_counts=False).held(sample.weights, fractions))
        for fold in folds
    ]
    return fit_guide(objective, sample, 1.0, [sample.merged(own, own) for own in held])


def _for_each_tree(
    part: Partition, given: tuple[Plan, Guide | None, list[TreeWeights]]
) -> list[Partition]:
    """Give a partition each tree's weights and its targets, which a guide may blend."""
    plan, guide, trees = given
    scaled = plan.objective.scaled(part.labels)
    targets = guide.blends(part.values, scaled) if guide else [scaled] * len(trees)
    return [
        replace(weighted(part, tree), labels=own) for tree, own in zip(trees, targets, strict=True)
    ]


def _recoded(part: Partition, recoding: Recoding) -> Partition:
    return replace(part, values=recoding.apply(part.values))


def _root_stats(part: Partition, plan: Plan) -> Floats:
    criterion = plan.settings(BY_GAIN).criterion
    return criterion.root_stats(plan.objective.scaled(part.labels), part.weights, 0)


def _node_stats(part: Partition, guided: tuple[Tree, Objective]) -> Floats:
    tree, objective = guided
    leaves = tree.leaves_of(part.values)
    return objective.node_stats(tree, leaves, objective.scaled(part.labels), part.weights)


def _recoding(table: DistributedTable, row_weight: float) -> Recoding:
    n_categories = table.schema.n_categories
    weights = category_weights(np.empty((len(n_categories), 0)), np.empty(0), n_categories)
    if weights:
        counted = [
            later(_category_weights, part, n_categories=n_categories) for part in table.parts()
        ]
        sums = compute_sum("Counting categories", counted) / row_weight
        ends = np.cumsum(n_categories[list(weights)])
        weights = dict(zip(weights, np.split(sums, ends[:-1]), strict=True))
    return recoding_for(table.schema, weights)


def _category_weights(part: Partition, n_categories: Ints) -> Floats:
    return np.concatenate(list(category_weights(part.values, part.weights, n_categories).values()))


def _held_out(part: Partition, tree_weights: TreeWeights) -> Partition:
    weights = tree_weights.held(part.weights, fractions_of(part.draws))
    return take(replace(part, weights=weights), np.flatnonzero(weights))


def _missing(part: Partition, tree: Tree) -> Floats:
    return missing_at_splits(tree, part.values)


def _size(held: list[Partition], given: tuple[Plan, _Grown, float, SampleSize]) -> Sized | _Growth:
    """Choose the size from the trees grown so far, or else say which others must be grown first."""
    plan, grown, negligible_error, sample_size = given

    def trees_of(growth: _Growth) -> list[Tree]:
        if growth not in grown:
            raise _NotGrownError(growth)
        return grown[growth]

    def grower(selection: int, error: float) -> tuple[Tree, list[FoldTree]]:
        *trees, whole = trees_of((selection, error))
        return whole, [
            validation_of(tree, rows, plan.objective, sample_size)
            for tree, rows in zip(trees, held, strict=True)
            if len(rows.labels)
        ]

    try:
        sized = sized_tree(
            grower,
            plan.objective,
            plan.max_leaves,
            negligible_error,
            lambda: bool(trees_of(_GUIDED)),
        )
    except _NotGrownError as error:
        return error.args[0]
    return sized._replace(
        fold_trees=[] if plan.recoding.original.classes else list(map(_thinned, sized.fold_trees))
    )


def validation_of(
    tree: Tree, rows: Partition, objective: Objective, sample_size: SampleSize
) -> FoldTree:
    """Pair a tree with the rows that its errors are measured on, scaled as in training."""
    sampling = Sampling(rows.weights if sample_size.are_counts else None)
    weights = rows.weights / sample_size.row_weight
    return FoldTree(tree, rows.values, objective.scaled(rows.labels), weights, sampling)


def _thinned(held: FoldTree) -> FoldTree:
    """Keep at most ``_ROWS_FOR_ERRORS`` of a tree's validation rows, evenly spaced."""
    rows = np.arange(0, len(held.targets), 1 + len(held.targets) // _ROWS_FOR_ERRORS)
    values = held.values.take(rows, axis=1)
    sampling = held.sampling.take(rows)
    return FoldTree(held.tree, values, held.targets[rows], held.weights[rows], sampling)
