"""The two *amounts* that each row adds to a histogram, as ``sums`` describes them.

They are rounded so that every sum and difference of them is exact. So a bin that subtraction
empties is exactly empty, and neither the order of the rows nor their division among workers
changes a sum.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, expect, kernel, run
from hedgerow.core.samples import Samples
from hedgerow.tree.criteria.deviance import Tweedie
from hedgerow.tree.criteria.entropy.criterion import Entropy
from hedgerow.tree.criteria.interface import Targets
from hedgerow.tree.grow.settings import GrowSettings

_MOST_LOOKED_UP = 2**15
"""Nodes of up to this weight look their logarithms up in a table. Few nodes are heavier."""
_ROUNDING = 1e-12
"""A squared error below this share of the root's sum of squares is taken for rounding error."""


class Amounts(NamedTuple):
    """The targets and weights of a binned table's rows, which several trees may share."""

    targets: Targets
    weights: Floats
    n_classes: int
    pairs: Floats
    """Each row's two amounts."""
    xlogx_table: Floats
    squares: float
    """The whole table's sum of the weights times the squared targets, or 0 for classes."""

    def above_rounding(self, settings: GrowSettings) -> GrowSettings:
        """Leave unsplit the nodes whose error may be rounding alone."""
        if isinstance(settings.criterion, Tweedie):  # whose statistics are never subtracted
            return settings
        least_error = max(settings.max_leaf_errors, _ROUNDING * self.squares)
        return settings._replace(max_leaf_errors=least_error)

    def rows_without(self, is_held: Flags | None) -> Indices:
        """List the rows that have weight and are not held out."""
        rows = np.empty(len(self.pairs), np.uint32)
        is_held = np.zeros(len(rows), np.bool_) if is_held is None else is_held
        return rows[: run(_list_rows, self.pairs, is_held, rows)]


def sizes_of(samples: Samples) -> Floats:
    """Sum the rows' weights, and for numbers the sizes and the squares of the weighted targets.

    The sums of a table's parts add up.
    """
    sizes = np.array([samples.weights.sum(), 0, 0])
    if not samples.n_classes:
        expect(len(samples.weights))
        sizes[1:] = run(_sum_sizes, samples.labels, samples.weights)
    return sizes


def amounts_of(samples: Samples, sizes: Floats) -> Amounts:
    """Round the amounts of some rows, given the ``sizes_of`` their whole table."""
    targets, weights, n_classes = samples.labels, samples.weights, samples.n_classes
    pairs = np.empty((len(weights), 2))
    offsets = _rounding_offset(sizes[0]), _rounding_offset(sizes[1])
    expect(pairs.size)
    whole_total = run(_fill_pairs, targets, weights, n_classes > 0, *offsets, pairs)
    lookup = Entropy().precompute(int(min(whole_total, _MOST_LOOKED_UP)) if n_classes else 0)
    return Amounts(targets, weights, n_classes, pairs, lookup, float(sizes[2]))


def _rounding_offset(largest_sum: float) -> float:
    """A number that rounds an amount as the largest sum would, if it is added and subtracted."""
    return 3 * 2.0 ** math.ceil(math.log2(max(1.001 * largest_sum, 1)))


@kernel
def _sum_sizes(targets: Floats, weights: Floats) -> tuple[float, float]:
    sizes = squares = 0.0
    for row in range(len(weights)):
        product = weights[row] * targets[row]
        sizes += abs(product)
        squares += product * targets[row]
    return sizes, squares


@kernel
def _fill_pairs(
    targets: Targets,
    weights: Floats,
    are_classes: bool,
    weight_offset: float,
    offset: float,
    pairs: Floats,
) -> float:
    """Write each row's amounts. Return the total weight if all the weights are whole, or else 0."""
    summed, n_fractions = 0.0, 0
    least = offset / 3 * 2.0**-51  # the gamma loss needs a positive amount to stay positive
    for row in range(len(weights)):
        weight = weights[row] + weight_offset - weight_offset
        exact = weights[row] * targets[row]
        product = (max(exact, least) if exact > 0 else exact) + offset - offset
        pairs[row, 0], pairs[row, 1] = weight, targets[row] if are_classes else product
        summed += weight
        n_fractions += int(weight != np.floor(weight))
    return 0.0 if n_fractions else summed


@kernel
def _list_rows(pairs: Floats, is_held: Flags, rows: Indices) -> int:
    size = 0
    for row in range(len(pairs)):
        rows[np.uint64(size)] = row
        size += int((pairs[row, 0] > 0) & (not is_held[row]))
    return size
