"""Fitting one node's formula. There are two rounds, starting from the parent's formula::

    shortlist the columns in use, and those that correlate best with the residuals
    choose among them by stepwise ridge regression, both forward and backward

The root has no parent, and starts from every number and from the features with few categories.
The first round measures the noise. That sets the second's ridge, and how far its target is drawn
toward the parent's predictions: the less the node differs from its parent beside the noise, the
further (James and Stein 1961). So a small leaf borrows strength, and an exact law is found exactly.

A *term* is a feature with its chosen columns. Costs are in units of the residual variance.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, run
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.linear.columns import (
    NUMERIC,
    DesignColumns,
    columns_of,
    design_of,
    general_columns,
    gram_of,
    most_promising,
)
from hedgerow.tree.linear.stepwise import (
    Selection,
    combine,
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
_LONG_SHARE = 0.01
"""Without ``max_terms``, each term beyond the usual number must remove this share more."""
_NUMERIC_RIDGE, _EFFECT_RIDGE = 10.0, 4.0
"""In rows, where a formula explains nothing. They fall with the share that is unexplained."""
_SPLIT_LUCK = 8.0
"""Times ln(n): what a child is taken to gain on its parent just because its split was the best."""
_LEAST_NOISE = 1e-13
"""The first round's ridge is only enough to keep a pivot from being 0."""
_BACKWARD_COST = 1.0
"""Times ln(n): a search that starts from all the numbers has more chances to fit noise."""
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
    optimism: float
    """The number of rows' squared errors that choosing its terms hides from leave-one-out."""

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


def fit_formula(
    samples: Samples, parent: Fit | None, prior: Floats | None, max_terms: int | None
) -> Fit:
    """Fit a node's rows, given its parent's fit and that fit's predictions for these rows."""
    y, weights, columns = samples.labels, samples.weights, columns_of(samples)
    weight, variation = float(weights.sum()), max(spread(y, weights), 1e-300)
    inherited = np.zeros(0, np.int64) if parent is None else parent.chosen

    def regress(kept: Ints, residuals: Floats, target: Floats, ridges: Floats) -> Fit:
        promising = most_promising(columns, samples, residuals)
        listed = np.union1d(kept, promising[:_SHORTLIST])
        gram = gram_of(columns, listed, samples, target)
        gram[1:-1, 1:-1] += np.diag(ridges[listed])
        rules = _selection(samples, columns, listed, inherited, max_terms)
        swept, used = _stepwise(gram, rules, columns.categories[listed] == NUMERIC)
        chosen = listed[used[1:-1] - 1]
        return fit_from(samples, columns, chosen, swept[np.ix_(used, used)], promising)

    change = y if prior is None else y - prior
    ridges = np.where(columns.categories == NUMERIC, _NUMERIC_RIDGE, _EFFECT_RIDGE)
    first = regress(
        general_columns(columns, samples) if parent is None else inherited,
        change,
        y,
        _LEAST_NOISE * ridges,
    )
    residuals, target = y - first.predictions, y
    rss, size = spread(residuals, weights), len(first.chosen)
    if prior is not None:
        luck = (size + _SPLIT_LUCK * log_rows(weight)) * rss / max(weight - size - 1, 1)
        shrinkage = luck / max(spread(change, weights) - rss, luck / _MAX_SHRINKAGE, 1e-300)
        target = y - shrinkage * (change - np.average(change, weights=weights))
    # Columns that nearly cancel need large coefficients, which the usual ridge would crush.
    is_number = columns.categories[first.chosen] == NUMERIC
    squares = first.coefficients[1:][is_number] ** 2 * weight / variation
    ridges[first.chosen[is_number]] /= np.maximum(squares, 1)
    return regress(np.union1d(inherited, first.chosen), residuals, target, rss / variation * ridges)


def expected_error(fit: Fit, rss: float, weight: float, n_features: int) -> float:
    """Estimate a stepwise fit's mean squared error on new rows, charging it for each column."""
    size = len(fit.chosen)
    n_terms = len(np.unique(fit.columns.features[fit.chosen]))
    cost = n_terms * (term_cost(weight) + float(search_cost(n_features)))
    cost = max(cost + (size - n_terms) * _COLUMN_COST, size + fit.optimism)
    # No choice of columns fits more noise than all of them together do.
    cost = min(cost, 2 * len(fit.columns.features) - size)
    return rss / max(weight - size - 1, 1) * math.exp(cost / max(weight, 1))


def _optimism(n_features: int, weight: float) -> float:
    """Estimate the rows' squared errors that choosing among useless features seems to save.

    It is twice the search degrees of freedom of Tibshirani (2015).
    """
    threshold = math.sqrt(term_cost(weight) + search_cost(n_features))
    return 4 * n_features * threshold * NormalDist().pdf(threshold)


def is_allowed(features: Ints, max_terms: int | None) -> bool:
    """Whether a formula may have a column of each of these features, which may repeat."""
    return max_terms is None or (
        len(np.unique(features)) <= max_terms and len(features) <= max_terms + _SPARE_COLUMNS
    )


def _stepwise(gram: Floats, rules: Selection, is_number: Flags) -> tuple[Floats, Ints]:
    """Search from no columns and from all the numbers, and prefer the second if clearly better.

    Returns the swept matrix, and the positions of the constant, the chosen columns and the target.
    """
    weight = gram[0, 0]
    backward = rules._replace(starting=1 + np.flatnonzero(is_number))
    results = []
    for search, handicap in (rules, 0.0), (backward, _BACKWARD_COST * log_rows(weight)):
        swept = gram.copy()
        jit.expect(gram.size * (10 + len(search.starting)))
        rss, cost = run(select, swept, search)
        used = np.append(np.flatnonzero(rules.chosen), len(gram) - 1)
        score = weight * math.log(rss / max(weight - len(used) + 1, 1)) + cost + handicap
        results.append((score, swept, used))
    return min(results, key=lambda result: result[0])[1:]


def fit_from(
    samples: Samples, columns: DesignColumns, chosen: Ints, swept: Floats, promising: Ints
) -> Fit:
    """Apply a regression to the rows. ``swept`` covers the constant, ``chosen`` and the target."""
    design = design_of(columns, chosen, samples.values, samples.labels)
    used, coefficients = np.arange(len(chosen) + 1), swept[-1, :-1]
    return Fit(
        columns,
        chosen,
        coefficients,
        combine(design, used, coefficients),
        leverages(design, swept, used),
        promising,
        _optimism(len(samples.values), float(samples.weights.sum())),
    )


def _selection(
    samples: Samples, columns: DesignColumns, listed: Ints, inherited: Ints, max_terms: int | None
) -> Selection:
    """What the parent uses comes cheap, so that the leaves' formulas resemble each other."""
    weight, features = float(samples.weights.sum()), columns.features[listed]
    new_costs = _COLUMN_COST + search_cost(samples.n_categories[features])
    costs = np.where(np.isin(listed, inherited), _INHERITED_COST, new_costs)
    opening = max(term_cost(weight) - _COLUMN_COST, 0) + search_cost(len(samples.values))
    surcharge = _LONG_SHARE * weight if max_terms is None else 0.0
    max_terms = len(listed) if max_terms is None else max_terms
    return new_selection(
        np.maximum(costs, _MIN_SHARE * weight),
        np.where(np.isin(features, columns.features[inherited]), 0.0, opening),
        np.searchsorted(features, features),
        max_terms,
        max_terms + _SPARE_COLUMNS,
    )._replace(surcharge=surcharge)
