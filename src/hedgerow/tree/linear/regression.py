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
from hedgerow.core.samples import Samples
from hedgerow.tree.linear.columns import (
    NUMERIC,
    DesignColumns,
    columns_of,
    design_of,
    general_columns,
    gram_of,
    most_promising,
)
from hedgerow.tree.linear.stepwise import Selection, combine, leverages, new_selection, select

_SHORTLIST = 40
"""Each round considers this many new columns, which keeps the Gram matrix small."""
_SPARE_COLUMNS = 12
"""A formula may have this many more coefficients than ``max_terms``, since one categorical term may
need several."""
_COLUMN_COST = 1.5
"""The residual variances that a column must save. A useless one saves 1 on average."""
_INHERITED_COST = 0.5
"""A column of the parent's formula costs less, so that the leaves' formulas resemble each other."""
_MIN_SHARE = 0.001
"""A column must remove this share of the residual sum of squares (RSS) to be worth reading."""
_LONG_SHARE = 0.01
"""Without ``max_terms``, each term beyond ``USUAL_TERMS`` must remove this share more, so that
formulas stay short."""
_NUMERIC_RIDGE = 10.0
"""The ridge penalty on a numeric column, in rows. It is scaled by the share of the variance that is
unexplained, so that an exact law is not shrunk."""
_EFFECT_RIDGE = 4.0
"""The ridge penalty on a category's effect, in rows, which is scaled in the same way."""
_SPLIT_CHANCE_GAIN = 8.0
"""A child is assumed to gain this times ln(n) on its parent just because its split was the best."""
_LEAST_NOISE = 1e-13
"""The factor on the first round's ridge penalties: only enough to keep a pivot from being 0."""
_BACKWARD_COST = 1.0
"""A backward search is charged this times ln(n), since it has more chances to fit noise."""
_MAX_SHRINKAGE = 0.5
"""A node's target moves at most this share of the way toward its parent's predictions."""
_MAX_LEVERAGE = 0.8
"""The cap on a row's leverage, so that a row that is fitted exactly has a finite held-out error."""


class Fit(NamedTuple):
    """One node's fitted regression, on standardised columns."""

    columns: DesignColumns
    chosen: Ints
    coefficients: Floats
    """The intercept, and then the coefficient of each chosen column."""
    predictions: Floats
    leverages: Floats
    """Each row's leverage, per unit of its weight."""
    promising: Ints
    """The columns that correlate with the residuals, the strongest first."""
    optimism: float
    """The squared error, in rows' worth, that the choice of terms hides from leave-one-out."""

    def held_out(self, residuals: Floats, weights: Floats) -> Floats:
        """Compute leave-one-out residuals, with this much of each row's weight left out."""
        return residuals / (1 - np.minimum(self.leverages * weights, _MAX_LEVERAGE))


def log_rows(weight: float) -> float:
    return math.log(max(weight, 3.0))


def search_cost(n_choices: int | Ints) -> Floats:
    """The extra cost of picking the best of many choices: what chance gains beyond 32 of them."""
    return 2 * np.log(np.maximum(n_choices / 32, 1))


def term_cost(weight: float) -> float:
    """The residual variances that a new term must save: 0.7 of the BIC's ln(n)."""
    return 0.7 * log_rows(weight)


def sum_of_squares(values: Floats, weights: Floats) -> float:
    """The weighted sum of squares about the mean."""
    centred = values - (weights * values).sum() / weights.sum()
    return float((weights * centred * centred).sum())


def fit_formula(
    samples: Samples, parent: Fit | None, prior: Floats | None, max_terms: int | None
) -> Fit:
    """Fit a node's formula by stepwise ridge regression, shrunk toward its parent's.

    ``prior`` is the parent's predictions for these rows. The root has neither.
    """
    y = samples.labels
    weights = samples.weights
    columns = columns_of(samples)
    weight = float(weights.sum())
    variation = max(sum_of_squares(y, weights), 1e-300)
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
    starting = general_columns(columns, samples) if parent is None else inherited
    first = regress(starting, change, y, _LEAST_NOISE * ridges)
    residuals = y - first.predictions
    target = y
    rss = sum_of_squares(residuals, weights)
    size = len(first.chosen)
    if prior is not None:
        chance_gain = (
            (size + _SPLIT_CHANCE_GAIN * log_rows(weight)) * rss / max(weight - size - 1, 1)
        )
        shrinkage = chance_gain / max(
            sum_of_squares(change, weights) - rss, chance_gain / _MAX_SHRINKAGE, 1e-300
        )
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
    """Estimate the rows' worth of squared error that choosing among useless features hides.

    It is twice the search degrees of freedom of Tibshirani (2015).
    """
    threshold = math.sqrt(term_cost(weight) + search_cost(n_features))
    return 4 * n_features * threshold * NormalDist().pdf(threshold)


def is_allowed(features: Ints, max_terms: int | None) -> bool:
    """Whether columns of these features, which may repeat, fit in a formula of ``max_terms``."""
    return max_terms is None or (
        len(np.unique(features)) <= max_terms and len(features) <= max_terms + _SPARE_COLUMNS
    )


def _stepwise(gram: Floats, rules: Selection, is_number: Flags) -> tuple[Floats, Ints]:
    """Select columns both forward and backward, and keep the backward result if clearly better.

    Returns the swept matrix, and the positions of the constant, the chosen columns and the target.
    """
    weight = gram[0, 0]
    backward = rules._replace(starting=1 + np.flatnonzero(is_number))
    results = []
    for search, extra_cost in (rules, 0.0), (backward, _BACKWARD_COST * log_rows(weight)):
        swept = gram.copy()
        jit.expect(gram.size * (10 + len(search.starting)))
        rss, cost = run(select, swept, search)
        used = np.append(np.flatnonzero(rules.chosen), len(gram) - 1)
        score = weight * math.log(rss / max(weight - len(used) + 1, 1)) + cost + extra_cost
        results.append((score, swept, used))
    return min(results, key=lambda result: result[0])[1:]


def fit_from(
    samples: Samples, columns: DesignColumns, chosen: Ints, swept: Floats, promising: Ints
) -> Fit:
    """Build a ``Fit``, with predictions and leverages, from a solved regression.

    ``swept`` is the swept Gram matrix of the constant, the ``chosen`` columns and the target.
    """
    design = design_of(columns, chosen, samples.values, samples.labels)
    used = np.arange(len(chosen) + 1)
    coefficients = swept[-1, :-1]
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
    """Set the costs and limits for a stepwise search among the ``listed`` columns.

    The columns and features that the parent's formula uses cost less.
    """
    weight = float(samples.weights.sum())
    features = columns.features[listed]
    new_costs = _COLUMN_COST + search_cost(samples.n_categories[features])
    costs = np.where(np.isin(listed, inherited), _INHERITED_COST, new_costs)
    first_column_cost = max(term_cost(weight) - _COLUMN_COST, 0) + search_cost(len(samples.values))
    surcharge = _LONG_SHARE * weight if max_terms is None else 0.0
    max_terms = len(listed) if max_terms is None else max_terms
    return new_selection(
        np.maximum(costs, _MIN_SHARE * weight),
        np.where(np.isin(features, columns.features[inherited]), 0.0, first_column_cost),
        np.searchsorted(features, features),
        max_terms,
        max_terms + _SPARE_COLUMNS,
    )._replace(surcharge=surcharge)
