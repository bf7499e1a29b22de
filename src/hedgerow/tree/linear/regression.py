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
    general_columns,
    measured,
    most_promising,
    sum_of_squares,
)
from hedgerow.tree.linear.designs import Design
from hedgerow.tree.linear.stepwise import Selection, new_selection, select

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

    design: Design
    swept: Floats
    """The design's Gram matrix, with every input swept in."""
    promising: Ints
    """The columns that correlate with the residuals, the strongest first."""

    @property
    def columns(self) -> DesignColumns:
        return self.design.columns

    @property
    def chosen(self) -> Ints:
        return self.design.which

    @property
    def coefficients(self) -> Floats:
        """The intercept, and then the coefficient of each chosen column."""
        return self.swept[-1, :-1]

    def residuals(self, samples: Samples) -> Floats:
        predictions = self.design.predict(samples.values, self.coefficients)
        return np.subtract(samples.labels, predictions, out=predictions)

    def held_out(self, values: Floats, residuals: Floats, weights: Floats) -> Floats:
        """Compute leave-one-out residuals, with this much of each row's weight left out."""
        leverages = self.design.leverages(values, self.swept)
        return residuals / (1 - np.minimum(leverages * weights, _MAX_LEVERAGE))


def log_rows(weight: float) -> float:
    return math.log(max(weight, 3.0))


def search_cost(n_choices: int | Ints) -> Floats:
    """The extra cost of picking the best of many choices: what chance gains beyond 32 of them."""
    return 2 * np.log(np.maximum(n_choices / 32, 1))


def term_cost(weight: float) -> float:
    """The residual variances that a new term must save: 0.7 of the BIC's ln(n)."""
    return 0.7 * log_rows(weight)


def fit_formula(samples: Samples, parent: Fit | None, max_terms: int | None) -> Fit:
    """Fit a node's formula by stepwise ridge regression, shrunk toward its parent's, if any."""
    y = samples.labels
    weights = samples.weights
    weight = float(weights.sum())
    variation = max(sum_of_squares(y, weights), 1e-300)
    if parent is None:
        columns, change = columns_of(samples), y
        inherited = np.zeros(0, np.int64)
        starting = general_columns(columns, samples)
    else:
        columns, change = measured(*parent.columns[:2], samples), parent.residuals(samples)
        starting = inherited = parent.chosen
    is_number = columns.categories == NUMERIC
    costs, term_costs = _costs(samples.n_categories, weight, columns, inherited)
    surcharge = _LONG_SHARE * weight if max_terms is None else 0.0

    def gram_of(listed: Ints) -> Floats:
        return Design.of(columns, listed).gram(samples.values, y, weights)

    def regress(listed: Ints, gram: Floats, ridges: Floats, promising: Ints) -> Fit:
        gram.ravel()[:: len(gram) + 1][1:-1] += ridges[listed]
        features = columns.features[listed]
        terms = features.searchsorted(features)
        most = len(listed) if max_terms is None else max_terms
        rules = new_selection(
            costs[listed], term_costs[listed], terms, most, most + _SPARE_COLUMNS, surcharge
        )
        swept, chosen = _stepwise(gram, rules, is_number[listed])
        return Fit(Design.of(columns, listed[chosen]), swept, promising)

    ridges = np.where(is_number, _NUMERIC_RIDGE, _EFFECT_RIDGE)
    promising, change_products = most_promising(columns, samples, change)
    first_listed = _union(starting, promising[:_SHORTLIST])
    gram = gram_of(first_listed)
    first = regress(first_listed, gram.copy(), _LEAST_NOISE * ridges, promising)

    residuals = first.residuals(samples)
    promising = most_promising(columns, samples, residuals)[0]
    listed = _union(inherited, first.chosen, promising[:_SHORTLIST])
    if set(listed.tolist()) <= set(first_listed.tolist()):
        gram = _part_of(gram, first_listed.searchsorted(listed))
    else:
        gram = gram_of(listed)
    rss = sum_of_squares(residuals, weights)
    size = len(first.chosen)
    if parent is not None:
        chance_gain = (
            (size + _SPLIT_CHANCE_GAIN * log_rows(weight)) * rss / max(weight - size - 1, 1)
        )
        shrinkage = chance_gain / max(
            sum_of_squares(change, weights) - rss, chance_gain / _MAX_SHRINKAGE, 1e-300
        )
        target = y - shrinkage * (change - (weights * change).sum() / weight)
        gram[-1, 1:-1] -= shrinkage * change_products[listed]
        gram[-1, -1] = (weights * target * target).sum()
    # Columns that nearly cancel need large coefficients, which the usual ridge would crush.
    squares = first.coefficients[1:] ** 2 * (weight / variation)
    ridges[first.chosen] /= np.maximum(squares * is_number[first.chosen], 1)
    return regress(listed, gram, rss / variation * ridges, promising)


def _union(*lists: Ints) -> Ints:
    """Merge lists of columns into one, in order. It is several times as fast as ``np.union1d``."""
    return np.bincount(np.concatenate(lists)).nonzero()[0]


def expected_error(fit: Fit, rss: float, weight: float, n_features: int) -> float:
    """Estimate a stepwise fit's mean squared error on new rows, charging it for each column."""
    size = len(fit.chosen)
    n_terms = len(set(fit.columns.features[fit.chosen].tolist()))
    cost = n_terms * (term_cost(weight) + float(search_cost(n_features)))
    cost = max(cost + (size - n_terms) * _COLUMN_COST, size + optimism(n_features, weight))
    # No choice of columns fits more noise than all of them together do.
    cost = min(cost, 2 * len(fit.columns.features) - size)
    return rss / max(weight - size - 1, 1) * math.exp(cost / max(weight, 1))


def optimism(n_features: int, weight: float) -> float:
    """Estimate the rows' worth of squared error that choosing among useless features hides.

    Leave-one-out does not see it. It is twice the search degrees of freedom of Tibshirani (2015).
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

    Returns the swept Gram matrix of the chosen inputs' design, and their places in the list.
    """
    weight = float(gram[0, 0])
    backward = rules._replace(starting=1 + is_number.nonzero()[0])
    results = []
    for search, extra_cost in (rules, 0.0), (backward, _BACKWARD_COST * log_rows(weight)):
        swept = gram.copy()
        jit.expect(gram.size * (10 + len(search.starting)))
        rss, cost = run(select, swept, search)
        chosen = rules.chosen[1:].nonzero()[0]
        score = weight * math.log(rss / max(weight - len(chosen) - 1, 1)) + cost + extra_cost
        results.append((score, swept, chosen))
    _, swept, chosen = min(results, key=lambda result: result[0])
    return _part_of(swept, chosen), chosen


def _part_of(gram: Floats, inputs: Ints) -> Floats:
    """Keep only the constant, the target and these inputs of a Gram matrix, counted from 0."""
    kept = np.concatenate([[0], inputs + 1, [-1]])
    return gram.take(kept, axis=0).take(kept, axis=1)


def _costs(
    n_categories: Ints, weight: float, columns: DesignColumns, inherited: Ints
) -> tuple[Floats, Floats]:
    """Give the cost of each column, and its further cost as the only one of its term.

    The columns and features that the parent's formula uses cost less.
    """
    costs = (_COLUMN_COST + search_cost(n_categories))[columns.features]
    costs[inherited] = _INHERITED_COST
    first_column_cost = max(term_cost(weight) - _COLUMN_COST, 0) + search_cost(len(n_categories))
    term_costs = np.full(len(n_categories), first_column_cost)
    term_costs[columns.features[inherited]] = 0.0
    return np.maximum(costs, _MIN_SHARE * weight), term_costs[columns.features]
