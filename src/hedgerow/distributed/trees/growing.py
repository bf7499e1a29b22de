"""Growing a tree on a cluster: the upper levels from counts, and each subtree on one worker."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.distributed.copies import Copying, distributed_copying
from hedgerow.distributed.passes import compute, kept, later, rows_per_task, runs_within, shared
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable, join, take, with_giveaways
from hedgerow.distributed.trees.bins import bins_for
from hedgerow.distributed.trees.gather import batches_of, leaves_in
from hedgerow.distributed.trees.upper import (
    Upper,
    Weighing,
    binned,
    draw_lots,
    grow_upper,
    join_binned,
)
from hedgerow.schema import Schema
from hedgerow.tasks.weights import Weighting, weighting_for
from hedgerow.tree.arrays import Nodes, compact, graft
from hedgerow.tree.fit import Recipe, fit_nodes, samples_for, two_way
from hedgerow.tree.grow.settings import BY_GAIN
from hedgerow.tree.model import Tree, textbook_tree
from hedgerow.tree.prune.collapse import collapse
from hedgerow.tree.prune.error_based import prune_by_counts
from hedgerow.tree.sizing import Trial, recommended_tree

_HELD_BACK = 0.1
_BINNED_PER_TASK = 4
"""Binned rows take a quarter of the room, so a task counts this many times more of them."""


class ClusterTrees:
    def __init__(self, table: DistributedTable, weighting: Weighting, n_jobs: int | None) -> None:
        """``n_jobs`` is the number of threads that one task may use."""
        self._table, self._weighting, self._n_jobs = table, weighting, n_jobs
        self._most_rows = rows_per_task(len(table.schema.features))
        self._first_rows = table.survey.first_rows
        self._copying = Copying()

    def by_recipe(self, recipe: Recipe) -> Tree:
        (nodes,) = self._grow([(recipe, 0)])
        return textbook_tree(self._schema, nodes, self._weighting.costs)

    def recommended(self, max_leaves: int | None, max_depth: int | None) -> Tree:
        """Sized on one held-back part, which goes to a worker."""
        schema = self._table.schema
        self._copying = distributed_copying(self._table, self._table.parts())
        row_weight, by_content, _ = self._copying
        share = min(_HELD_BACK, self._most_rows / schema.n_rows)
        recipes = [two_way(schema, max_depth)]
        if max_leaves is not None:
            recipes.append(two_way(schema, max_depth, BY_GAIN))
        wanted = list(product(recipes, (0, share)))
        trees: dict[Recipe, list[Tree]] = {recipe: [] for recipe in recipes}
        for (recipe, _), nodes in zip(wanted, self._grow(wanted), strict=True):
            trees[recipe].append(
                textbook_tree(self._schema, nodes, self._weighting.costs, unseen_as_missing=True)
            )
        pieces = [
            later(_held_back, part, share=share, first_row=int(first), by_content=by_content)
            for part, first in zip(self._table.parts(), self._first_rows, strict=True)
        ]
        sized = later(
            _size,
            later(join, pieces),
            trees=trees,
            weighting=self._weighting,
            max_leaves=max_leaves,
            max_depth=max_depth,
            row_weight=row_weight,
        )
        return compute("Choosing the tree's size", sized, pieces)

    def _prepare(self) -> None:
        self._bins, parts = bins_for(self._table.schema, self._table.survey), self._table.parts()
        bins = shared(self._bins)
        small = [
            later(binned, part, bins, first_row=int(first), by_content=self._copying.repeats_rows)
            for part, first in zip(parts, self._first_rows, strict=True)
        ]
        runs = runs_within(self._table.survey.sizes, _BINNED_PER_TASK * self._most_rows)
        joined = [later(join_binned, small[run.start : run.stop]) for run in runs]
        schema, *self._binned = kept([with_giveaways(self._table, parts), *joined])
        self._schema = compute("Binning the values", schema, self._binned)

    def _upper(self, recipe: Recipe, held_share: float) -> Upper:
        row_weight, by_content, _ = self._copying
        weighing = Weighing(self._weighting.training_weights / row_weight, held_share, by_content)
        return grow_upper(self._binned, self._schema, self._bins, recipe, weighing, self._most_rows)

    def _grow(self, wanted: list[tuple[Recipe, float]]) -> list[Nodes]:
        """A tree for each recipe and share of rows held back."""
        self._prepare()
        uppers = [self._upper(*each) for each in wanted]
        self._binned.clear()  # the workers need their memory for the subtrees
        return [
            self._completed(upper, recipe)
            for upper, (recipe, _) in zip(uppers, wanted, strict=True)
        ]

    def _completed(self, upper: Upper, recipe: Recipe) -> Nodes:
        tree = graft(upper.tree.arrays, self._subtrees(upper, recipe))
        jit.expect(20 * len(tree.nodes))
        tree = collapse(tree) if recipe.settings.mdl_penalty else compact(tree)
        tree = tree if recipe.confidence is None else prune_by_counts(tree, recipe.confidence)
        return tree._replace(stats=tree.stats / self._weighting.cost_weights)

    def _subtrees(self, upper: Upper, recipe: Recipe) -> list[tuple[Ints, Nodes]]:
        if not len(upper.open):
            return []
        batches, steps = batches_of(self._table.parts(), self._first_rows, upper, self._most_rows)
        settings = shared((self._schema, recipe, self._bins.exact, upper.tree.depths[upper.open]))
        finished = [later(_finish, batch, settings, n_jobs=self._n_jobs or 1) for batch in batches]
        grown = compute("Growing the subtrees", finished, steps + finished)
        return [(upper.open[leaf : leaf + 1], nodes) for batch in grown for leaf, nodes in batch]


def _finish(
    batch: Any, settings: tuple[Schema, Recipe, dict[int, Floats], Ints], n_jobs: int
) -> list[tuple[int, Nodes]]:
    (schema, recipe, seen, depths), grown = settings, []
    even = weighting_for(
        None, None, schema.classes, np.empty(0)
    )  # the rows came with their weights
    for leaf, part in leaves_in(batch, len(schema.features)):
        max_depth = recipe.settings.max_depth - int(depths[leaf])
        below = replace(recipe, settings=recipe.settings._replace(max_depth=max_depth))
        samples = samples_for(schema, part.values, part.labels, part.weights)
        with ThreadPool(n_jobs, part.values.size) as pool:
            grown.append((leaf, fit_nodes(below, schema, samples, even, pool, seen)))
    return grown


def _held_back(part: Partition, share: float, first_row: int, by_content: bool) -> Partition:
    return take(part, np.flatnonzero(draw_lots(part, first_row, by_content) < share))


def _size(
    held: Partition,
    trees: dict[Recipe, list[Tree]],
    weighting: Weighting,
    max_leaves: int | None,
    max_depth: int | None,
    row_weight: float,
) -> Tree:
    def grower(recipe: Recipe) -> tuple[Tree, list[Trial]]:
        whole, trial = trees[recipe]
        return whole, [
            Trial(trial, held.values, held.labels.astype(np.uint32), held.weights)
        ] * bool(len(held.labels))

    schema = next(iter(trees.values()))[0].schema
    return recommended_tree(
        grower, schema, weighting, max_leaves, max_depth, row_weight, ThreadPool()
    )
