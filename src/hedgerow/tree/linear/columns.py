"""The *columns* that a formula may use: each numeric feature, and an indicator of each category.

Every node has the same columns, but standardises the numeric ones by its own rows. A missing
value counts as the mean. A *design*, as ``stepwise`` describes it, is built for only a few columns,
so that wide tables and many categories stay cheap.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import slices
from hedgerow.core.condition import MANY_CATEGORIES
from hedgerow.core.samples import Samples
from hedgerow.tree.linear.stepwise import gram_matrices

NUMERIC = -1
"""The value that a numeric feature's column has in place of a category."""
_MOST_GENERAL = 1_000
"""The most columns in a regression on all of them, whose time grows as the cube of their number."""
_CELLS_AT_ONCE = 1 << 20
"""A design is built this many cells (8 MB) at a time, to bound its memory."""


class DesignColumns(NamedTuple):
    """The columns that a formula may use, in order of feature and then of category.

    The last four fields are 0 except for numeric columns that vary.
    """

    features: Ints
    categories: Ints
    lows: Floats
    highs: Floats
    means: Floats
    deviations: Floats


def columns_of(samples: Samples) -> DesignColumns:
    """List the columns of these rows' features, and measure the numeric ones."""
    sizes = np.maximum(samples.n_categories, 1)
    features = np.repeat(np.arange(len(sizes)), sizes)
    categories = np.arange(len(features)) - (np.cumsum(sizes) - sizes)[features]
    categories[samples.n_categories[features] == 0] = NUMERIC
    columns = DesignColumns(features, categories, *np.zeros((4, len(features))))
    jit.expect(samples.values.size * 3)
    run(_measure, columns, samples.values, samples.weights)
    return columns


def design_of(columns: DesignColumns, which: Ints, values: Floats, target: Floats) -> Floats:
    """Build the design: the constant 1, the standardised columns in ``which``, and the target."""
    design = np.empty((len(which) + 2, len(target)))
    design[0] = 1.0
    design[-1] = target
    jit.expect(design.size)
    run(_fill_design, columns, values, which, design)
    return design


def gram_of(columns: DesignColumns, which: Ints, samples: Samples, target: Floats) -> Floats:
    """Compute the Gram matrix of some columns and a target, a batch of rows at a time."""
    gram = np.zeros((len(which) + 2, len(which) + 2))
    for rows in slices(len(target), 1 + _CELLS_AT_ONCE // len(gram)):
        values = np.ascontiguousarray(samples.values[:, rows])
        design = design_of(columns, which, values, target[rows])
        one_group = np.zeros(design.shape[1], np.int64)
        gram += gram_matrices(design, samples.weights[rows], one_group, 1)[0]
    return gram


def general_columns(columns: DesignColumns, samples: Samples) -> Ints:
    """List the numeric columns that vary, and the categories of the features that have few.

    Splits serve a feature with many categories better. The target has no part in this choice, so
    it does not flatter a fit.
    """
    n_categories = samples.n_categories[columns.features]
    numbers = np.flatnonzero(columns.deviations > 0)
    categories = np.flatnonzero((n_categories > 0) & (n_categories <= MANY_CATEGORIES))
    return np.sort(np.append(numbers, categories)[:_MOST_GENERAL])


def most_promising(columns: DesignColumns, samples: Samples, residuals: Floats) -> Ints:
    """Rank the columns by how much of the squared residuals each would remove alone."""
    weights = samples.weights
    weight = samples.weights.sum()
    excess = weights * (residuals - np.average(residuals, weights=weights))
    products, sizes = np.zeros((2, len(columns.features)))
    jit.expect(samples.values.size)
    run(_correlate, columns, samples.values, weights, excess, products, sizes)
    squares = np.where(columns.categories == NUMERIC, weight, sizes * (1 - sizes / weight) + 2)
    removed = (products * products / squares / weight).round(12)  # so that ties are ties
    return np.argsort(-removed, kind="stable")[: np.count_nonzero(removed)]


@kernel
def _measure(columns: DesignColumns, values: Floats, weights: Floats) -> None:
    """Find the range, mean and standard deviation of each numeric column's known values."""
    for i in range(len(columns.features)):
        x, low, high = values[columns.features[i]], math.inf, -math.inf
        for row in range(len(x) if columns.categories[i] == NUMERIC else 0):
            if x[row] == x[row]:
                low, high = min(low, x[row]), max(high, x[row])
        if not 1e-140 < high - low < 1e140:  # it is constant, or its squares would not fit
            continue
        weight = total = squares = 0.0
        for row in range(len(x)):
            if x[row] == x[row]:
                weight = weight + weights[row]
                total = total + weights[row] * (x[row] - low)
        mean = low + total / weight
        for row in range(len(x)):
            if x[row] == x[row]:
                squares += weights[row] * (x[row] - mean) * (x[row] - mean)
        columns.lows[i], columns.highs[i] = low, high
        columns.means[i], columns.deviations[i] = mean, math.sqrt(squares / weight)


@kernel
def _fill_design(columns: DesignColumns, values: Floats, which: Ints, design: Floats) -> None:
    for i in range(len(which)):
        column, out = which[i], design[i + 1]
        x, category = values[columns.features[column]], columns.categories[column]
        mean, deviation = columns.means[column], columns.deviations[column]
        for row in range(len(x)):
            if category != NUMERIC:
                out[row] = x[row] == category
            else:
                out[row] = (x[row] - mean) / deviation if x[row] == x[row] and deviation else 0.0


@kernel
def _correlate(
    columns: DesignColumns,
    values: Floats,
    weights: Floats,
    excess: Floats,
    products: Floats,
    sizes: Floats,
) -> None:
    """Sum each column's products with the weighted residuals, and each category's weight."""
    for i in range(len(columns.features)):
        x, total = values[columns.features[i]], 0.0
        if columns.deviations[i] > 0:
            for row in range(len(x)):
                total += (x[row] - columns.means[i]) * excess[row] if x[row] == x[row] else 0.0
            products[i] = total / columns.deviations[i]
        elif columns.categories[i] == 0:
            for row in range(len(x)):
                if x[row] >= 0:
                    products[i + int(x[row])] += excess[row]
                    sizes[i + int(x[row])] += weights[row]
