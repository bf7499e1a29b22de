"""What a histogram sums for classes and for numbers, and the gains that follow from it.

A histogram has a *plane* for each sum, and a column for each bin. For classes the planes are the
classes' weights. For numbers they are the weight, and the weight times the target. Splits are
judged as the criteria in ``tree.criteria`` judge them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, Record, dispatched, helper, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import clear, total
from hedgerow.tree.criteria import deviance
from hedgerow.tree.criteria.entropy.information import information, log2, xlogx
from hedgerow.tree.criteria.entropy.subsets import CategoryGroups, new_groups, score_subsets
from hedgerow.tree.criteria.interface import SplitRules, set_candidate


class BinnedNode(NamedTuple):
    """A node's statistics and histogram."""

    stats: Floats
    planes: Floats
    weights: Floats
    """The weight in each bin."""
    weight: float
    rules: SplitRules


class _Categories(NamedTuple):
    """The fields of a ``ClassHistogram`` that the search for two sets reads."""

    starts: Ints
    bins: Ints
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
    bins: Ints
    information: Floats

    @classmethod
    def of(cls, xlogx_table: Floats, n_categories: int, n_bins: int, n_classes: int) -> "ClassSums":
        groups = new_groups(1 + n_categories, n_classes)
        return cls(xlogx_table, groups, np.arange(n_bins), np.empty(n_bins))

    @inline
    def add_to_bin(self, planes: Floats, bin_index: Any, weight: float, amount: float) -> None:
        planes[np.uint32(amount), bin_index] += weight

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
        self, node: BinnedNode, planes: Floats, listed: Ints, lefts: Floats, gains: Floats
    ) -> None:
        """Compute the gain of a cut after each listed bin, given the weight on its left."""
        lookup = self.xlogx_table
        before = information(node.stats, lookup)
        for i in range(len(listed)):
            gains[i] = before - xlogx(lefts[i], lookup) - xlogx(node.weight - lefts[i], lookup)
        for label in range(len(planes)):
            plane, count, left = planes[label], node.stats[label], 0.0
            for i in range(len(listed) if count else 0):
                left += plane[np.uint64(listed[i])]
                gains[i] += xlogx(left, lookup) + xlogx(count - left, lookup)

    @inline
    def record_cut(
        self, node: BinnedNode, gain: float, left: float, n_cuts: float, candidate: Record
    ) -> None:
        """Record the best of ``n_cuts`` cuts, if it is worth its MDL penalty."""
        lookup = self.xlogx_table
        gain -= log2(n_cuts) * node.rules.mdl_penalty
        if gain > EPSILON * node.weight:
            sides = xlogx(left, lookup) + xlogx(node.weight - left, lookup)
            set_candidate(candidate, gain, xlogx(node.weight, lookup) - sides, node.weight)

    @helper
    def score_categories(
        self, node: BinnedNode, starts: Ints, source: int, goes_right: Flags, candidate: Record
    ) -> None:
        """Record a feature's best split into two sets, and write each bin's side."""
        lookup = self.xlogx_table
        own = slice(starts[source], starts[source + 1])
        terms, weights = self.information[own], node.weights[own]
        for i in range(len(terms)):
            terms[i] = xlogx(weights[i], lookup)
        for label in range(len(node.planes)):
            counts = node.planes[label][own]
            for i in range(len(terms)):
                terms[i] -= xlogx(counts[i], lookup)
        histogram: Any = _Categories(starts, self.bins, node.planes, node.weights, self.information)
        classes: Any = _Classes(node.stats, lookup, node.rules)
        score_subsets(histogram, source, classes, node.weight, self.groups, goes_right, candidate)


class NumberSums(NamedTuple):
    """The sums for squared error. A row's amounts are its weight, and that times its target.

    ``ClassSums`` describes the methods.
    """

    criterion: deviance.SquaredError
    categories: deviance.CategoryList

    @inline
    def add_to_bin(self, planes: Floats, bin_index: Any, weight: float, amount: float) -> None:
        planes[0, bin_index] += weight
        planes[1, bin_index] += amount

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
        self, node: BinnedNode, planes: Floats, listed: Ints, lefts: Floats, gains: Floats
    ) -> None:
        totals, sums, left_sum = _totals(node), planes[1], 0.0
        for i in range(len(listed)):
            left_sum += sums[np.uint64(listed[i])]
            gains[i] = left_sum
        for i in range(len(listed)):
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
        self, node: BinnedNode, starts: Ints, source: int, goes_right: Flags, candidate: Record
    ) -> None:
        totals, size = _totals(node), np.int64(0)
        for found in range(starts[source], starts[source + 1]):
            weight = node.weights[found]
            if weight > 0:
                excess = node.planes[1, found] - weight * totals.mean
                prior = deviance.PRIOR_ROWS
                deviance.list_category(self.categories, size, found, weight, excess, prior)
                size += 1
        removed = deviance.split_categories(
            self.criterion, self.categories, size, totals, goes_right
        )
        penalty = (size - 2) * math.log(2.0) * node.rules.mdl_penalty
        deviance.record_if_worthwhile(candidate, removed, penalty, totals)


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
    """Write the weight in each of the first bins of a histogram."""
    clear(weights)
    for index in range(_n_weight_planes(sums, planes)):
        plane = planes[index]
        for i in range(len(weights)):
            weights[i] += plane[i]
