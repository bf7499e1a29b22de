"""What a histogram sums for classes and for numbers, and the gains that follow from it.

A histogram has a *plane* for each sum, and an *entry* for each bin that holds rows. For classes the
planes are the classes' weights. For numbers they are the weight, and the weight times the target.
Splits are judged as the criteria in ``tree.criteria`` judge them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.intrinsics import add_pair
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Record, dispatched, helper, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import clear, total
from hedgerow.tree.criteria import deviance
from hedgerow.tree.criteria.entropy.information import information, log2, xlogx
from hedgerow.tree.criteria.entropy.subsets import CategoryGroups, new_groups, score_subsets
from hedgerow.tree.criteria.interface import SplitRules, set_candidate
from hedgerow.tree.tuning.histograms.bins import Layout


class BinnedNode(NamedTuple):
    """A node's statistics and histogram."""

    stats: Floats
    starts: Ints
    """The position of each source's first entry, which is always that of its bin 0."""
    bins: Indices
    planes: Floats
    weights: Floats
    """These three have the bin, the sums and the weight of each entry."""
    weight: float
    rules: SplitRules


class _Categories(NamedTuple):
    """The fields of a ``ClassHistogram`` that the search for two sets reads."""

    starts: Ints
    bins: Indices
    counts: Floats
    weights: Floats
    information: Floats


class _Classes(NamedTuple):
    """The fields of ``NodeClasses`` that the search for two sets reads."""

    known: Floats
    xlogx_table: Floats
    rules: SplitRules


class ClassSums(NamedTuple):
    """The sums for classes. A row's two *amounts* are its weight and its class."""

    xlogx_table: Floats
    groups: CategoryGroups
    information: Floats

    @inline
    def add_to_bin(self, by_bin: Floats, found: Any, weight: float, amount: float) -> None:
        """Add a row to sums of the shape (n_bins, n_planes)."""
        by_bin[found, np.uint32(amount)] += weight

    @inline
    def square_of(self, weight: float, amount: float) -> float:
        """A row's term in the one statistic of a node that its histogram does not hold, if any."""
        return 0.0

    @inline
    def n_weight_planes(self, planes: Floats) -> int:
        """The number of leading planes that add up to the weight."""
        return len(planes)

    @inline
    def whole_gain(self, stats: Floats) -> float:
        """The loss that a node's split removes, if its gain as a candidate is 1."""
        return total(stats)

    @inline
    def fill_gains(
        self, node: BinnedNode, planes: Floats, start: Any, lefts: Floats, gains: Floats
    ) -> None:
        """Compute the gain of a cut after each entry from ``start``, given its left weight."""
        lookup, weight = self.xlogx_table[: _n_looked_up(self, node)], node.weight
        before = information(node.stats, lookup)
        for i in range(len(gains)):
            gains[i] = before - xlogx(lefts[i], lookup) - xlogx(weight - lefts[i], lookup)
        for label in range(len(planes)):
            plane, count, left = planes[label][start:], node.stats[label], 0.0
            for i in range(len(gains) if count else 0):
                left += plane[i]
                gains[i] += xlogx(left, lookup) + xlogx(count - left, lookup)

    @inline
    def record_cut(
        self, node: BinnedNode, gain: float, left: float, n_cuts: float, candidate: Record
    ) -> None:
        """Record the best of ``n_cuts`` cuts, if it is worth its MDL penalty."""
        lookup = self.xlogx_table[: _n_looked_up(self, node)]
        gain -= log2(n_cuts) * node.rules.mdl_penalty
        if gain > EPSILON * node.weight:
            sides = xlogx(left, lookup) + xlogx(node.weight - left, lookup)
            set_candidate(candidate, gain, xlogx(node.weight, lookup) - sides, node.weight)

    @helper
    def score_categories(
        self, node: BinnedNode, source: int, goes_right: Flags, candidate: Record
    ) -> None:
        """Record a feature's best split into two sets, and write each bin's side."""
        lookup, starts = self.xlogx_table[: _n_looked_up(self, node)], node.starts
        own = slice(starts[source], starts[source + 1])
        terms, weights = self.information[own], node.weights[own]
        for i in range(len(terms)):
            terms[i] = xlogx(weights[i], lookup)
        for label in range(len(node.planes)):
            counts = node.planes[label][own]
            for i in range(len(terms)):
                terms[i] -= xlogx(counts[i], lookup)
        histogram: Any = _Categories(starts, node.bins, node.planes, node.weights, self.information)
        classes: Any = _Classes(node.stats, lookup, node.rules)
        score_subsets(histogram, source, classes, node.weight, self.groups, goes_right, candidate)


class NumberSums(NamedTuple):
    """The sums for squared error. A row's amounts are its weight, and that times its target.

    ``ClassSums`` describes the methods.
    """

    criterion: deviance.SquaredError
    categories: deviance.CategoryList

    @inline
    def add_to_bin(self, by_bin: Floats, found: Any, weight: float, amount: float) -> None:
        add_pair(by_bin, found, weight, amount)

    @inline
    def square_of(self, weight: float, amount: float) -> float:
        return amount * amount / weight

    @inline
    def n_weight_planes(self, planes: Floats) -> int:
        return 1

    @inline
    def whole_gain(self, stats: Floats) -> float:
        return stats[2] - stats[1] * stats[1] / stats[0]

    @inline
    def fill_gains(
        self, node: BinnedNode, planes: Floats, start: Any, lefts: Floats, gains: Floats
    ) -> None:
        totals, sums, left_sum = _totals(node), planes[1][start:], 0.0
        for i in range(len(gains)):
            left_sum += sums[i]
            gains[i] = left_sum
        for i in range(len(gains)):
            excess = gains[i] - lefts[i] * totals.mean
            gains[i] = deviance.removed_by(self.criterion, lefts[i], excess, totals)

    @inline
    def record_cut(
        self, node: BinnedNode, gain: float, left: float, n_cuts: float, candidate: Record
    ) -> None:
        penalty = math.log(n_cuts) * node.rules.mdl_penalty
        deviance.record_if_worthwhile(candidate, gain, penalty, _totals(node))

    @helper
    def score_categories(
        self, node: BinnedNode, source: int, goes_right: Flags, candidate: Record
    ) -> None:
        totals, start = _totals(node), node.starts[source] + 1
        bins = node.bins[start : node.starts[source + 1]]
        weights, sums, size = node.planes[0][start:], node.planes[1][start:], len(bins)
        for i in range(size):
            excess, prior = sums[i] - weights[i] * totals.mean, deviance.PRIOR_ROWS
            deviance.list_category(self.categories, i, bins[i], weights[i], excess, prior)
        removed = deviance.split_categories(
            self.criterion, self.categories, size, totals, goes_right
        )
        penalty = (size - 2) * math.log(2.0) * node.rules.mdl_penalty
        deviance.record_if_worthwhile(candidate, removed, penalty, totals)


def sums_for(layout: Layout, n_classes: int, xlogx_table: Floats) -> ClassSums | NumberSums:
    """Make the sums for a kind of target, with working arrays for one thread."""
    n_categories = int(layout.n_categories.max())
    if not n_classes:
        return NumberSums(deviance.SquaredError(), deviance.new_category_list(n_categories))
    groups = new_groups(1 + n_categories, n_classes)
    return ClassSums(xlogx_table, groups, np.empty(layout.starts[-1]))


@inline
def _n_looked_up(sums: ClassSums, node: BinnedNode) -> int:
    """The entries of the table for ``xlogx`` that a node may use: none if it is too heavy."""
    return len(sums.xlogx_table) if node.weight < len(sums.xlogx_table) else 0


@inline
def _totals(node: BinnedNode) -> deviance.Totals:
    mean = node.stats[1] / node.weight
    squares = node.stats[2] - mean * node.stats[1]
    min_side = node.rules.min_branch_weight - EPSILON
    return deviance.Totals(node.weight, mean, min_side, squares, node.weight, 1.0)


add_to_bin: Any = dispatched(ClassSums.add_to_bin)
square_of: Any = dispatched(ClassSums.square_of)
whole_gain: Any = dispatched(ClassSums.whole_gain)
fill_gains: Any = dispatched(ClassSums.fill_gains)
record_cut: Any = dispatched(ClassSums.record_cut)
score_categories: Any = dispatched(ClassSums.score_categories)
_n_weight_planes: Any = dispatched(ClassSums.n_weight_planes)


@helper
def fill_weights(sums: Any, planes: Floats, weights: Floats) -> None:
    """Write the weight in each of the first entries of a histogram."""
    clear(weights)
    for index in range(_n_weight_planes(sums, planes)):
        plane = planes[index]
        for i in range(len(weights)):
            weights[i] += plane[i]
