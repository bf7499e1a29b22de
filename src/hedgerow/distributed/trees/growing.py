"""Growing a tree on a cluster: the upper levels from counts, and each subtree on one worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import samples_for
from hedgerow.core.weights import weighting_for
from hedgerow.distributed.passes import (
    Lazy,
    compute,
    later,
    persisted,
    rows_per_task,
    runs_within,
    shared,
)
from hedgerow.distributed.trees.bins import Bins, Survey, bins_for
from hedgerow.distributed.trees.folds import TreeWeights, weighted
from hedgerow.distributed.trees.gather import Upper, batches_of, leaves_in
from hedgerow.distributed.trees.upper import binned, grow_upper, join_binned
from hedgerow.schema import Schema
from hedgerow.tree.arrays import Nodes, compact, graft
from hedgerow.tree.fit import Recipe, fit_nodes
from hedgerow.tree.prune.collapse import collapse
from hedgerow.tree.prune.error_based import prune_by_counts

_BINNED_PER_TASK = 4
"""The factor by which a task can hold more rows once they are binned, at 2 bytes a cell, not 8."""


@dataclass(frozen=True)
class ClusterGrower:
    schema: Schema
    survey: Survey
    parts: Callable[[], list[Lazy]]
    """Gives the lazy partitions, which are read again at each call."""
    n_jobs: int | None
    """The number of threads that one task may use."""

    @property
    def _most_rows(self) -> int:
        return rows_per_task(len(self.schema.features))

    @cached_property
    def _bins(self) -> Bins:
        return bins_for(self.schema, self.survey)

    def grow(self, wanted: list[tuple[Recipe, TreeWeights]]) -> list[Nodes]:
        """Grow one tree for each pair of a recipe and row weights, binning the table only once."""
        bins = shared(self._bins)
        small = [later(binned, part, bins) for part in self.parts()]
        runs = runs_within(self.survey.sizes, _BINNED_PER_TASK * self._most_rows)
        held = persisted([later(join_binned, small[run.start : run.stop]) for run in runs])
        compute("Binning the values", None, held)
        uppers = [
            grow_upper(held, self.schema, self._bins, *each, self._most_rows) for each in wanted
        ]
        held.clear()  # the workers need their memory for the subtrees
        return [self._completed(upper, *each) for upper, each in zip(uppers, wanted, strict=True)]

    def _completed(self, upper: Upper, recipe: Recipe, tree_weights: TreeWeights) -> Nodes:
        tree = graft(upper.tree.arrays, self._subtrees(upper, recipe, tree_weights))
        jit.expect(20 * len(tree.nodes))
        tree = collapse(tree) if recipe.collapses else compact(tree)
        return tree if recipe.confidence is None else prune_by_counts(tree, recipe.confidence)

    def _subtrees(
        self, upper: Upper, recipe: Recipe, tree_weights: TreeWeights
    ) -> list[tuple[Ints, Nodes]]:
        if not len(upper.open):
            return []
        parts = [later(weighted, part, tree_weights=tree_weights) for part in self.parts()]
        batches, steps = batches_of(parts, self.survey.first_rows, upper, self._most_rows)
        settings = shared((self.schema, recipe, self._bins.exact, upper.tree.depths[upper.open]))
        finished = [
            later(_grow_subtrees, batch, settings, n_jobs=self.n_jobs or 1) for batch in batches
        ]
        grown = compute("Growing the subtrees", finished, steps + finished)
        return [(upper.open[leaf : leaf + 1], nodes) for batch in grown for leaf, nodes in batch]


def _grow_subtrees(
    batch: pd.DataFrame, settings: tuple[Schema, Recipe, dict[int, Floats], Ints], n_jobs: int
) -> list[tuple[int, Nodes]]:
    schema, recipe, seen, depths = settings
    even = weighting_for(None, None, schema.classes, np.empty(0))  # the rows are already weighted
    grown = []
    for leaf, part in leaves_in(batch, len(schema.features)):
        max_depth = recipe.settings.max_depth - int(depths[leaf])
        below = replace(recipe, settings=recipe.settings._replace(max_depth=max_depth))
        samples = samples_for(schema, part.values, part.labels, part.weights)
        with ThreadPool(n_jobs, part.values.size) as pool:
            grown.append((leaf, fit_nodes(below, schema, samples, even, pool, seen)))
    return grown
