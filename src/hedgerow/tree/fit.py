"""Growing and finishing a tree by a recipe: the grower's settings, thresholds and pruning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow._runtime.jit import Floats, Indices
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.schema import Schema
from hedgerow.tasks.weights import Weighting
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.grow import thresholds
from hedgerow.tree.grow.grower import grow
from hedgerow.tree.grow.settings import BY_C45, NO_LIMIT, GrowSettings
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.prune.collapse import collapse, needs_full_growth
from hedgerow.tree.prune.error_based import prune
from hedgerow.tree.prune.pessimism import never_worth_splitting


@dataclass(frozen=True)
class Recipe:
    settings: GrowSettings
    thresholds: Literal["middle", "seen", "round"]
    confidence: float | None = None
    """That of error-based pruning, or None for none."""


def two_way(schema: Schema, max_depth: int | None = None, choice: int = BY_C45) -> Recipe:
    """C4.5 with sets of categories and round thresholds: the start of the recommended tree."""
    assert schema.target
    min_cases, confidence = 2.0, 0.25
    settings = GrowSettings(
        choice,
        min_cases,
        depth_limit(max_depth),
        priced=True,
        grouped=True,
        n_declared=min(len(schema.classes), schema.target.n_declared),
        few_errors=never_worth_splitting(confidence, min_cases),
    )
    return Recipe(settings, "round", confidence)


def depth_limit(max_depth: int | None) -> int:
    return NO_LIMIT if max_depth is None else int(max_depth)


def samples_of(training: Training) -> Samples:
    return samples_for(training.schema, training.values, training.labels, training.weights)


def samples_for(schema: Schema, values: Floats, labels: Floats, weights: Floats) -> Samples:
    has_missing = np.array([column.gaps > 0 for column in schema.features], np.bool_)
    return Samples(
        values,
        schema.n_categories,
        has_missing,
        labels.astype(np.uint32),
        weights,
        len(schema.classes),
    )


def fit_nodes(
    recipe: Recipe,
    schema: Schema,
    samples: Samples,
    weighting: Weighting,
    pool: ThreadPool,
    seen: Mapping[int, Floats] | None = None,
) -> Nodes:
    """Grow and finish a tree. Its counts hold the class weights, but not the costs' emphasis.

    Where the rows are part of a larger table, ``seen`` has the values of that table's columns.
    """
    if not weighting.are_even:
        samples = samples._replace(
            weights=samples.weights * weighting.training_weights[samples.labels]
        )
    tree, order, binned = grow(samples, recipe.settings, pool)
    if recipe.confidence and needs_full_growth(tree, recipe.settings.few_errors, recipe.confidence):
        del order, binned
        tree, order, binned = grow(samples, recipe.settings._replace(few_errors=0.0), pool)
    tree = collapse(tree) if recipe.settings.priced else compact(tree)
    place_thresholds(recipe, schema, tree, seen or {}, (samples.values, order, pool))
    del order
    if recipe.confidence is not None:
        tree = prune(tree, samples, binned, recipe.settings.grouped, recipe.confidence, pool)
    return (
        tree._replace(counts=tree.counts / weighting.cost_weights) if len(weighting.costs) else tree
    )


def place_thresholds(
    recipe: Recipe,
    schema: Schema,
    tree: Nodes,
    seen: Mapping[int, Floats],
    rows: tuple[Floats, Indices, ThreadPool] | None,
) -> None:
    """``rows`` are the values and order of the training rows, and a team, if they are at hand."""
    tests = thresholds.tests_on_numbers(tree.nodes)
    columns, below, above = (tree.nodes[name][tests] for name in ("column", "threshold", "above"))
    if recipe.thresholds == "round":
        in_seconds = np.array([column.is_temporal for column in schema.features], np.bool_)
        placed = thresholds.round_values(below, above, in_seconds[columns])
    elif recipe.thresholds == "middle":
        placed = thresholds.tidy_midpoints(below, above)
    else:
        middle = thresholds.midpoints(below, above)
        placed = (
            thresholds.seen_values(middle, columns, schema.n_categories, *rows) if rows else below
        )
        for line, values in seen.items():
            placed[columns == line] = values[
                np.searchsorted(values, middle[columns == line], "right") - 1
            ]
        placed = thresholds.covering_decimals(placed, above)
    tree.nodes["threshold"][tests] = placed + 0.0  # never -0
