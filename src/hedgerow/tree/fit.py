"""Growing and finishing a tree by a recipe: the grower's settings, thresholds and pruning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow._runtime.jit import Floats, Indices
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.core.thresholds import midpoints, round_thresholds
from hedgerow.core.weights import Weighting, rescaled
from hedgerow.schema import Schema
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.grow import thresholds
from hedgerow.tree.grow.grower import grow
from hedgerow.tree.grow.settings import NO_LIMIT, GrowSettings
from hedgerow.tree.prune.collapse import needs_full_growth, useless_subtrees
from hedgerow.tree.prune.error_based import prune


@dataclass(frozen=True)
class Recipe:
    """The choices that make a tree of one kind: how it grows, places thresholds and is pruned."""

    settings: GrowSettings
    thresholds: Literal["middle", "seen", "round"]
    confidence: float | None = None
    """The confidence factor of error-based pruning, or None for no such pruning."""
    collapses: bool = False
    """Whether a subtree that saves no training errors becomes a leaf."""


def depth_limit(max_depth: int | None) -> int:
    return NO_LIMIT if max_depth is None else int(max_depth)


def fit_nodes(
    recipe: Recipe,
    schema: Schema,
    samples: Samples,
    weighting: Weighting,
    pool: ThreadPool,
    seen: Mapping[int, Floats] | None = None,
) -> Nodes:
    """Grow and prune a tree by a recipe. Its counts hold class weights, but not cost weights.

    Where the rows are part of a larger table, ``seen`` has the values of that table's columns.
    """
    if not weighting.are_even:
        samples = samples._replace(
            weights=samples.weights * weighting.training_weights[samples.labels]
        )
    tree, order, binned = grow(samples, recipe.settings, pool)
    useless = useless_subtrees(tree) if recipe.collapses else None
    if (
        useless is not None
        and recipe.confidence
        and needs_full_growth(tree, useless, recipe.settings.max_leaf_errors, recipe.confidence)
    ):
        del order, binned
        tree, order, binned = grow(samples, recipe.settings._replace(max_leaf_errors=0.0), pool)
        useless = useless_subtrees(tree)
    tree = compact(tree, useless)
    set_thresholds(recipe, schema, tree, seen or {}, (samples.values, order, pool))
    del order
    if recipe.confidence is not None:
        tree = prune(tree, samples, binned, recipe.confidence, pool)
    return tree._replace(stats=rescaled(tree.stats, 1 / weighting.cost_weights))


def set_thresholds(
    recipe: Recipe,
    schema: Schema,
    tree: Nodes,
    seen: Mapping[int, Floats],
    rows: tuple[Floats, Indices, ThreadPool] | None,
) -> None:
    """Place each numeric split's threshold between its two neighbouring values, in place.

    Only C4.5's thresholds need ``seen``, as in ``fit_nodes``, or ``rows``: the training values,
    their sorted order, and a thread pool.
    """
    splits = thresholds.numeric_splits(tree.nodes)
    columns, below, above = (tree.nodes[name][splits] for name in ("column", "threshold", "above"))
    if recipe.thresholds == "round":
        in_seconds = np.array([column.is_temporal for column in schema.features], np.bool_)
        placed = round_thresholds(below, above, in_seconds[columns])
    elif recipe.thresholds == "middle":
        placed = thresholds.tidy_midpoints(below, above)
    else:
        middle = midpoints(below, above)
        placed = (
            thresholds.observed_thresholds(middle, columns, schema.n_categories, *rows)
            if rows
            else below
        )
        for feature, values in seen.items():
            placed[columns == feature] = values[
                np.searchsorted(values, middle[columns == feature], "right") - 1
            ]
        placed = thresholds.covering_decimals(placed, above)
    tree.nodes["threshold"][splits] = placed + 0.0  # never -0
