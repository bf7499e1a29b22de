"""Fitting one node's formula. There are two rounds, starting from the parent's formula::

    shortlist the columns in use, and those that correlate best with the residuals
    choose among them by stepwise ridge regression

The first round measures the noise. That sets the second's ridge, and how far its target is drawn
toward the parent's predictions: the less the node differs from its parent beside the noise, the
further (James and Stein 1961). So a small leaf borrows strength, and an exact law is found exactly.

A *term* is a feature with its chosen columns. Costs are in units of the residual variance.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, run
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.linear.columns import (
    NUMERIC,
    DesignColumns,
    columns_of,
    design_of,
    most_promising,
)
from hedgerow.tree.linear.stepwise import (
    Selection,
    combine,
    gram_matrices,
    leverages,
    new_selection,
    select,
)

_SHORTLIST = 40
_SPARE_COLUMNS = 12
"""A formula has at most this many more numbers than it may have terms."""
_COLUMN_COST, _INHERITED_COST = 1.5, 0.5
_MIN_SHARE = 0.001
"""However many the rows, a column must remove this share of the RSS to be worth reading."""
_NUMERIC_RIDGE, _EFFECT_RIDGE = 10.0, 4.0
"""In rows, where a formula explains nothing. They fall with the share that is unexplained."""
_SPLIT_LUCK = 8.0
"""Times ln(n): what a child is taken to gain on its parent just because its split was the best."""
_MAX_SHRINKAGE = 0.5
_MAX_LEVERAGE = 0.8


class Fit(NamedTuple):
    columns: DesignColumns
    chosen: Ints
    coefficients: Floats
    """For the design of the chosen columns, so the intercept comes first."""
    predictions: Floats
    leverages: Floats
    """For each row, per unit of its weight."""
    promising: Ints
    """All columns of any use, the best first."""

    def held_out(self, residuals: Floats, weights: Floats) -> Floats:
        """What each residual would be without this much of its own row's weight in the fit."""
        return residuals / (1 - np.minimum(self.leverages * weights, _MAX_LEVERAGE))


def log_rows(weight: float) -> float:
    return math.log(max(weight, 3.0))


def search_cost(n_choices: int | Ints) -> Floats:
    """What the best of many useless choices gains, beyond the best of a few dozen."""
    return 2 * np.log(np.maximum(n_choices / 32, 1))


def term_cost(weight: float) -> float:
    return 0.7 * log_rows(weight)


def spread(values: Floats, weights: Floats) -> float:
    """The weighted sum of squares about the mean."""
    centred = values - (weights * values).sum() / weights.sum()
    return float((weights * centred * centred).sum())


def fit_formula(samples: Samples, inherited: Ints, prior: Floats | None, max_terms: int) -> Fit:
    """Fit a node's rows, given its parent's chosen columns and its predictions for these rows."""
    y, weights, columns = samples.labels, samples.weights, columns_of(samples)

    def regress(kept: Ints, residuals: Floats, target: Floats, noise: float) -> Fit:
        promising = most_promising(columns, samples, residuals)
        listed = np.union1d(kept, promising[:_SHORTLIST])
        design = design_of(columns, listed, samples.values, target)
        gram = gram_matrices(design, weights, np.zeros(len(y), np.int64), 1)[0]
        ridges = np.where(columns.categories[listed] == NUMERIC, _NUMERIC_RIDGE, _EFFECT_RIDGE)
        gram[1:-1, 1:-1] += np.diag(noise * ridges)
        rules = _selection(samples, columns, listed, inherited, max_terms)
        jit.expect(gram.size * 10)
        run(select, gram, rules)
        used = np.flatnonzero(rules.chosen)
        predictions = combine(design, used, gram[-1, used])
        chosen, row_leverages = listed[used[1:] - 1], leverages(design, gram, used)
        return Fit(columns, chosen, gram[-1, used], predictions, row_leverages, promising)

    change = y if prior is None else y - prior
    first = regress(inherited, change, y, 1e-9)
    residuals, weight, target = y - first.predictions, float(weights.sum()), y
    rss, size = spread(residuals, weights), len(first.chosen)
    if prior is not None:
        luck = (size + _SPLIT_LUCK * log_rows(weight)) * rss / max(weight - size - 1, 1)
        shrinkage = luck / max(spread(change, weights) - rss, luck / _MAX_SHRINKAGE, 1e-300)
        target = y - shrinkage * (change - np.average(change, weights=weights))
    noise = rss / max(spread(y, weights), 1e-300)
    return regress(np.union1d(inherited, first.chosen), residuals, target, noise)


def _selection(
    samples: Samples, columns: DesignColumns, listed: Ints, inherited: Ints, max_terms: int
) -> Selection:
    """What the parent uses comes cheap, so that the leaves' formulas resemble each other."""
    weight, features = float(samples.weights.sum()), columns.features[listed]
    new_costs = _COLUMN_COST + search_cost(samples.n_categories[features])
    costs = np.where(np.isin(listed, inherited), _INHERITED_COST, new_costs)
    opening = max(term_cost(weight) - _COLUMN_COST, 0) + search_cost(len(samples.values))
    return new_selection(
        np.maximum(costs, _MIN_SHARE * weight),
        np.where(np.isin(features, columns.features[inherited]), 0.0, opening),
        np.searchsorted(features, features),
        max_terms,
        max_terms + _SPARE_COLUMNS,
    )
