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
from hedgerow.tree.criteria.interface import SplitRules, add_row, set_candidate
from hedgerow.tree.tuning.histograms.bins import Layout

TERM, SQUARES, N_ROWS, TOP_WEIGHT, TOP_TARGET = range(2, 7)
"""After its two sums, a node of numbers has that of the loss's ``target_term``. A node of rates
also has the sum of the weighted squared targets, its rows, and the row that adds most to that
sum."""


class BinnedNode(NamedTuple):
    """A node's statistics and histogram."""

    stats: Floats
    starts: Ints
    """The position of each source's first entry, which is always that of its bin 0."""
    bins: Indices
    """The number of the bin that each entry of the histogram stands for."""
    planes: Floats
    """The sums of each entry's rows, of shape (n_planes, n_entries)."""
    weights: Floats
    """The total weight of each entry's rows."""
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
    def measure(self, amounts: Floats, rows: Indices, stats: Floats) -> None:
        """Write those statistics of some rows that their histogram does not give, if any."""

    @inline
    def are_stats_sums(self) -> bool:
        """Whether a node's statistics follow by subtraction from its parent's and its sibling's."""
        return True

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
    """The sums for numbers. A row's amounts are its weight, and that times its target.

    ``ClassSums`` describes the methods.
    """

    criterion: deviance.SquaredError | deviance.Tweedie
    categories: deviance.CategoryList

    @inline
    def add_to_bin(self, by_bin: Floats, found: Any, weight: float, amount: float) -> None:
        add_pair(by_bin, found, weight, amount)

    @helper
    def measure(self, amounts: Floats, rows: Indices, stats: Floats) -> None:
        squares = 0.0
        for row in rows:
            squares += amounts[row, 1] * amounts[row, 1] / amounts[row, 0]
        stats[TERM] = squares
        if self.criterion.power:
            clear(stats)
            stats[SQUARES], stats[N_ROWS], top = squares, len(rows), 0.0
            for row in rows:
                weight, target = amounts[row, 0], amounts[row, 1] / amounts[row, 0]
                add_row(self.criterion, stats, target, weight)
                if weight * target * target > top:
                    top = weight * target * target
                    stats[TOP_WEIGHT], stats[TOP_TARGET] = weight, target

    @inline
    def are_stats_sums(self) -> bool:
        return not self.criterion.power

    @inline
    def n_weight_planes(self, planes: Floats) -> int:
        return 1

    @inline
    def whole_gain(self, stats: Floats) -> float:
        return _squares(self, stats) / math.pow(stats[1] / stats[0], self.criterion.power)

    @inline
    def fill_gains(
        self, node: BinnedNode, planes: Floats, start: Any, lefts: Floats, gains: Floats
    ) -> None:
        totals, sums, left_sum = _totals(self, node), planes[1][start:], 0.0
        for i in range(len(gains)):
            left_sum += sums[i]
            gains[i] = left_sum
        best = 0.0
        for i in range(len(gains)):
            left, excess = lefts[i], gains[i] - lefts[i] * totals.mean
            if deviance.is_screened(self.criterion):
                gains[i] = 0.0
                if left < totals.min_side or not deviance.may_beat_by(
                    self.criterion, best, left, excess, totals
                ):
                    continue
            gains[i] = deviance.removed_by(self.criterion, left, excess, totals)
            best = max(best, gains[i])

    @inline
    def record_cut(
        self, node: BinnedNode, gain: float, left: float, n_cuts: float, candidate: Record
    ) -> None:
        penalty = math.log(n_cuts) * node.rules.mdl_penalty
        deviance.record_if_worthwhile(candidate, gain, penalty, _totals(self, node))

    @helper
    def score_categories(
        self, node: BinnedNode, source: int, goes_right: Flags, candidate: Record
    ) -> None:
        totals, start = _totals(self, node), node.starts[source] + 1
        bins = node.bins[start : node.starts[source + 1]]
        weights, sums, size = node.planes[0][start:], node.planes[1][start:], len(bins)
        prior = deviance.PRIOR_ROWS * totals.weight / totals.n_rows
        for i in range(size):
            excess = sums[i] - weights[i] * totals.mean
            deviance.list_category(self.categories, i, bins[i], weights[i], excess, prior)
        removed = deviance.split_categories(
            self.criterion, self.categories, size, totals, goes_right
        )
        penalty = (size - 2) * math.log(2.0) * node.rules.mdl_penalty
        deviance.record_if_worthwhile(candidate, removed, penalty, totals)


def sums_for(
    layout: Layout, criterion: Any, n_classes: int, xlogx_table: Floats
) -> ClassSums | NumberSums:
    """Make the sums for a kind of target, with working arrays for one thread."""
    n_categories = int(layout.n_categories.max())
    if not n_classes:
        return NumberSums(criterion, deviance.new_category_list(n_categories))
    groups = new_groups(1 + n_categories, n_classes)
    return ClassSums(xlogx_table, groups, np.empty(layout.starts[-1]))


@inline
def _n_looked_up(sums: ClassSums, node: BinnedNode) -> int:
    """The entries of the table for ``xlogx`` that a node may use: none if it is too heavy."""
    return len(sums.xlogx_table) if node.weight < len(sums.xlogx_table) else 0


@inline
def _squares(sums: NumberSums, stats: Floats) -> float:
    """The weighted sum of a node's squared distances from its mean."""
    return stats[SQUARES if sums.criterion.power else TERM] - stats[1] * stats[1] / stats[0]


@inline
def _totals(sums: NumberSums, node: BinnedNode) -> deviance.Totals:
    stats, mean, largest, size = node.stats, node.stats[1] / node.weight, 0.0, 0.0
    if sums.criterion.power:
        largest, size = stats[TOP_WEIGHT] * max(stats[TOP_TARGET] - mean, 0.0) ** 2, stats[N_ROWS]
    least, squares = node.rules.min_branch_weight, _squares(sums, stats)
    return deviance.totals_of(sums.criterion, node.weight, mean, squares, largest, size, least)


def n_stats_of(criterion: Any, n_classes: int) -> int:
    """Count the statistics that a node has while it grows."""
    return n_classes or (TOP_TARGET if criterion.power else TERM) + 1


def joined_stats(parts: Floats, n_classes: int) -> Floats:
    """Combine the statistics of a node's rows in several parts, which are along the first axis."""
    stats = parts.sum(axis=0)
    if not n_classes and parts.shape[-1] > TOP_TARGET:
        tops = (parts[..., TOP_WEIGHT] * parts[..., TOP_TARGET] ** 2).argmax(axis=0)
        of_top_part = np.take_along_axis(parts, tops[None, ..., None], 0)[0]
        stats[..., TOP_WEIGHT:] = of_top_part[..., TOP_WEIGHT:]
    return stats


add_to_bin: Any = dispatched(ClassSums.add_to_bin)
measure: Any = dispatched(ClassSums.measure)
are_stats_sums: Any = dispatched(ClassSums.are_stats_sums)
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
