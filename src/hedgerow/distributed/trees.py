"""Growing a tree on a cluster: the upper levels from counts, and each subtree on one worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hedgerow._jit import Floats, Ints
from hedgerow._threads import Team
from hedgerow.distributed.bins import Bins, bins_for
from hedgerow.distributed.passes import compute, kept, later, rows_per_task, shared
from hedgerow.distributed.reading import Part
from hedgerow.distributed.table import SpreadTable, join, take, with_giveaways
from hedgerow.distributed.upper import Binned, Upper, grow_upper, routed
from hedgerow.schema import Schema
from hedgerow.stakes import Stakes, stakes_for
from hedgerow.tree import Tree
from hedgerow.tree.learn import Recipe, cases_for, follow, two_way
from hedgerow.tree.nodes import Nodes, compact, graft
from hedgerow.tree.prune import collapse, prune_by_counts
from hedgerow.tree.settings import BY_GAIN
from hedgerow.tree.sizing import Trial, recommended_tree
from hedgerow.tree.workspace import Cases

LocalLearner = Callable[[Schema, Cases, Stakes, Team], Tree]

_HELD_BACK = 0.1
_SUBTREES_PER_BATCH = 3
"""A batch is grown a subtree at a time, so its other rows are held only once."""
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class _Weighing:
    """What a partition's rows weigh for one tree."""

    pressure: Floats
    starts: Ints
    held_share: float

    def held(self, n_rows: int, number: int) -> NDArray[np.bool_]:
        """Spread evenly over the table, by a stride that follows no pattern in it."""
        return (self.starts[number] + np.arange(n_rows)) * _GOLDEN % 1 < self.held_share

    def __call__(self, weights: Floats, labels: NDArray[np.integer], number: int) -> Floats:
        weights = weights * self.pressure[labels]
        return weights * ~self.held(len(weights), number) if self.held_share else weights


class ClusterTrees:
    def __init__(self, table: SpreadTable, stakes: Stakes, n_jobs: int | None) -> None:
        """``n_jobs`` is the number of threads that one task may use."""
        self._table, self._stakes, self._n_jobs = table, stakes, n_jobs
        self._most_rows = rows_per_task(len(table.schema.features))

    @property
    def fits_a_worker(self) -> bool:
        return self._table.schema.n_rows <= self._most_rows or not self._table.schema.features

    def on_one_worker(self, learner: LocalLearner) -> Tree:
        parts = self._table.parts()
        tree = later(
            _learn_locally,
            later(join, parts),
            with_giveaways(self._table, parts),
            learner=learner,
            stakes=self._stakes,
            n_jobs=self._n_jobs,
        )
        return compute("Growing the tree", tree, parts)

    def by_recipe(self, recipe: Recipe) -> Tree:
        self._prepare()
        return Tree(self._schema, self._grow(recipe, 0), self._stakes.costs)

    def recommended(self, max_leaves: int | None, max_depth: int | None) -> Tree:
        """Sized on one held-back part, which goes to a worker."""
        self._prepare()
        schema, share = self._schema, min(_HELD_BACK, self._most_rows / self._schema.n_rows)
        recipes = [
            two_way(schema, max_depth),
            *[two_way(schema, max_depth, BY_GAIN)] * (max_leaves is not None),
        ]
        trees = {
            recipe: [
                Tree(schema, self._grow(recipe, held), self._stakes.costs, unseen_as_gap=True)
                for held in (0, share)
            ]
            for recipe in recipes
        }
        pieces = [
            later(_held_back, part, weighing=self._weighing(share), number=number)
            for number, part in enumerate(self._table.parts())
        ]
        sized = later(
            _size,
            later(join, pieces),
            trees=trees,
            stakes=self._stakes,
            max_leaves=max_leaves,
            max_depth=max_depth,
        )
        return compute("Choosing the tree's size", sized, pieces)

    def _prepare(self) -> None:
        self._bins, parts = bins_for(self._table.schema, self._table.survey), self._table.parts()
        bins = shared(self._bins)
        schema, *self._binned = kept(
            [with_giveaways(self._table, parts), *(later(_binned, part, bins) for part in parts)]
        )
        self._schema = compute("Binning the values", schema, self._binned)

    def _weighing(self, held_share: float) -> _Weighing:
        sizes = self._table.survey.sizes
        return _Weighing(self._stakes.pressure, np.cumsum(sizes) - sizes, held_share)

    def _grow(self, recipe: Recipe, held_share: float) -> Nodes:
        schema, weighing = self._schema, self._weighing(held_share)
        upper = grow_upper(
            self._binned, schema, self._bins, recipe, weighing, schema.n_rows, self._most_rows
        )
        tree = compact(graft(upper.tree.arrays, self._subtrees(upper, recipe, weighing)))
        tree = collapse(tree) if recipe.settings.priced else tree
        tree = tree if recipe.confidence is None else prune_by_counts(tree, recipe.confidence)
        return tree._replace(counts=tree.counts / self._stakes.emphasis)

    def _subtrees(
        self, upper: Upper, recipe: Recipe, weighing: _Weighing
    ) -> list[tuple[Ints, Nodes]]:
        """Send each open leaf's rows to one worker. Small leaves travel in batches."""
        bounds, load = [0], 0.0
        for place, size in enumerate(upper.sizes[upper.open].tolist()):
            if load + size > _SUBTREES_PER_BATCH * self._most_rows:
                bounds, load = [*bounds, place], 0.0
            load += size
        if not len(upper.open):
            return []
        bounds.append(len(upper.open))
        plan = shared((upper, bounds))
        dealt = [
            later(_deal, part, plan, weighing=weighing, number=number)
            for number, part in enumerate(self._table.parts())
        ]
        settings = shared((self._schema, recipe, self._bins.exact, upper.tree.depths[upper.open]))
        batches = [
            later(_finish, [pieces[batch] for pieces in dealt], settings, n_jobs=self._n_jobs or 1)
            for batch in range(len(bounds) - 1)
        ]
        grown = compute("Growing the subtrees", batches, dealt + batches)
        return [(upper.open[slot : slot + 1], nodes) for batch in grown for slot, nodes in batch]


def _learn_locally(
    part: Part, schema: Schema, learner: LocalLearner, stakes: Stakes, n_jobs: int | None
) -> Tree:
    with Team(n_jobs, part.values.size) as team:
        return learner(
            schema, cases_for(schema, part.values, part.labels, part.weights), stakes, team
        )


def _binned(part: Part, bins: Bins) -> Binned:
    return Binned(bins.of(part.values), part.labels.astype(np.uint16), part.weights)


def _deal(
    part: Part, plan: tuple[Upper, list[int]], weighing: _Weighing, number: int
) -> list[Part]:
    """A partition's rows for each batch. In these parts, ``rows`` gives each row's open leaf."""
    upper, bounds = plan
    rows, slots, shares = routed(upper.tree, part.values, upper.open)
    weights = weighing(part.weights, part.labels.astype(np.int64), number)[rows] * shares
    order = np.lexsort((rows, slots))
    order = order[weights[order] > 0]
    pieces = np.split(order, np.searchsorted(slots[order], bounds[1:-1]))
    return [
        replace(take(part, rows[some]), weights=weights[some], rows=slots[some]) for some in pieces
    ]


def _finish(
    pieces: list[Part], settings: tuple[Schema, Recipe, dict[int, Floats], Ints], n_jobs: int
) -> list[tuple[int, Nodes]]:
    (schema, recipe, seen, depths), grown = settings, []
    even = stakes_for(None, None, schema.classes, np.empty(0))  # the rows came with their weights
    for slot in np.unique(np.concatenate([piece.rows for piece in pieces])).tolist():
        part = join(
            [
                take(piece, np.arange(*np.searchsorted(piece.rows, [slot, slot + 1])))
                for piece in pieces
            ]
        )
        below = replace(
            recipe,
            settings=recipe.settings._replace(
                max_depth=recipe.settings.max_depth - int(depths[slot])
            ),
        )
        with Team(n_jobs, part.values.size) as team:
            grown.append(
                (
                    slot,
                    follow(
                        below,
                        schema,
                        cases_for(schema, part.values, part.labels, part.weights),
                        even,
                        team,
                        seen,
                    ),
                )
            )
    return grown


def _held_back(part: Part, weighing: _Weighing, number: int) -> Part:
    return take(part, np.flatnonzero(weighing.held(len(part.labels), number)))


def _size(
    held: Part,
    trees: dict[Recipe, list[Tree]],
    stakes: Stakes,
    max_leaves: int | None,
    max_depth: int | None,
) -> Tree:
    def grower(recipe: Recipe) -> tuple[Tree, list[Trial]]:
        whole, trial = trees[recipe]
        return whole, [
            Trial(trial, held.values, held.labels.astype(np.uint32), held.weights)
        ] * bool(len(held.labels))

    return recommended_tree(
        grower, next(iter(trees.values()))[0].schema, stakes, max_leaves, max_depth, Team()
    )
