"""The *columns* that a formula may use: each numeric feature, and an indicator of each category.

Every node has the same columns, but standardises the numeric ones by its own rows. A missing
value counts as the mean.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, helper, kernel, run
from hedgerow.core.condition import MANY_CATEGORIES
from hedgerow.core.samples import Samples

NUMERIC = -1
"""The value that a numeric feature's column has in place of a category."""
_MOST_GENERAL = 1_000
"""The most columns in a regression on all of them, whose time grows as the cube of their number."""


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
    return measured(features, categories, samples)


def measured(features: Ints, categories: Ints, samples: Samples) -> DesignColumns:
    """Measure the numeric ones among some listed columns, on these rows."""
    columns = DesignColumns(features, categories, *np.zeros((4, len(features))))
    jit.expect(samples.values.size * 3)
    run(_measure, columns, samples.values, samples.weights)
    return columns


def general_columns(columns: DesignColumns, samples: Samples) -> Ints:
    """List the numeric columns that vary, and the categories of the features that have few.

    Splits serve a feature with many categories better. The target has no part in this choice, so
    it does not flatter a fit.
    """
    n_categories = samples.n_categories[columns.features]
    numbers = np.flatnonzero(columns.deviations > 0)
    categories = np.flatnonzero((n_categories > 0) & (n_categories <= MANY_CATEGORIES))
    return np.sort(np.append(numbers, categories)[:_MOST_GENERAL])


def most_promising(
    columns: DesignColumns, samples: Samples, residuals: Floats
) -> tuple[Ints, Floats]:
    """Rank the columns by how much of the squared residuals each would remove alone.

    It also returns every standardised column's weighted sum of products with the centred residuals.
    """
    sums = np.zeros((3, len(columns.features)))
    excess = np.empty(len(residuals))
    jit.expect(samples.values.size)
    run(_correlate, columns, samples.values, samples.weights, residuals, excess, sums)
    gains = sums[2]
    return (-gains).argsort(kind="stable")[: np.count_nonzero(gains)], sums[1]


@kernel
def _measure(columns: DesignColumns, values: Floats, weights: Floats) -> None:
    """Find the range, mean and standard deviation of each numeric column's known values."""
    for i in range(len(columns.features)):
        if columns.categories[i] != NUMERIC:
            continue
        x, origin = values[columns.features[i]], math.nan
        for origin in x:  # a known value, which keeps the sum small
            if origin == origin:
                break
        low = high = origin
        weight = total = squares = 0.0
        for row in range(len(x)):
            if x[row] == x[row]:
                low = x[row] if x[row] < low else low
                high = x[row] if x[row] > high else high
                weight += weights[row]
                total += weights[row] * (x[row] - origin)
        if not 1e-140 < high - low < 1e140:  # it is constant, or its squares would not fit
            continue
        mean = origin + total / weight
        for row in range(len(x)):
            if x[row] == x[row]:
                squares += weights[row] * (x[row] - mean) * (x[row] - mean)
        columns.lows[i], columns.highs[i] = low, high
        columns.means[i], columns.deviations[i] = mean, math.sqrt(squares / weight)


@kernel
def _correlate(
    columns: DesignColumns,
    values: Floats,
    weights: Floats,
    residuals: Floats,
    excess: Floats,
    sums: Floats,
) -> None:
    """Sum each category's weight, each column's products, and what each column would remove."""
    sizes, products, gains = sums[0], sums[1], sums[2]
    weight, centre = _weight_and_mean(residuals, weights)
    for row in range(len(excess)):
        excess[row] = weights[row] * (residuals[row] - centre)
    for i in range(len(columns.features)):
        x, mean, total = values[columns.features[i]], columns.means[i], 0.0
        if columns.deviations[i] > 0:
            for row in range(len(x)):
                total += (x[row] - mean) * excess[row] if x[row] == x[row] else 0.0
            products[i] = total / columns.deviations[i]
        elif columns.categories[i] == 0:
            for row in range(len(x)):
                if x[row] >= 0:
                    column = np.uint64(i + int(x[row]))
                    products[column] += excess[row]
                    sizes[column] += weights[row]
        is_number = columns.categories[i] == NUMERIC
        squares = weight if is_number else sizes[i] * (1 - sizes[i] / weight) + 2
        removed = products[i] * products[i] / squares / weight
        gains[i] = np.rint(removed * 1e12)  # so that ties are ties


def sum_of_squares(values: Floats, weights: Floats) -> float:
    """The weighted sum of squares about the mean."""
    jit.expect(2 * len(values))
    return float(run(_sum_of_squares, values, weights))


@kernel
def _sum_of_squares(values: Floats, weights: Floats) -> float:
    mean, total = _weight_and_mean(values, weights)[1], 0.0
    for row in range(len(values)):
        total += weights[row] * (values[row] - mean) * (values[row] - mean)
    return total


@helper
def _weight_and_mean(values: Floats, weights: Floats) -> tuple[float, float]:
    weight = total = 0.0
    for row in range(len(values)):
        weight += weights[row]
        total += weights[row] * values[row]
    return weight, total / weight
