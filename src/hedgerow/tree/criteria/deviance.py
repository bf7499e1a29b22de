"""The criteria for a numeric target: squared error, and the Tweedie deviances for a rate.

A node's statistics are the sums of w, w*y and w times the loss's ``target_term``, which is y*y for
squared error. For a rate, w is the exposure. Scoring a node goes as follows::

    find each row's *excess*: its weight times its distance above the node's mean
    for each numeric feature:       scan the sorted entries
    sum the weight and the excess in each category of each categorical feature
    for each categorical feature:   sort the categories by their shrunk means, and scan those

The deviance that a split removes follows from the weight and the excess on its left. The MDL
penalty is the node's *dispersion* (for squared error, its variance) times the logarithm of the
number of splits to choose from. A gain is what remains, as a share of the node's Pearson statistic
(for squared error, its deviance), and so has no unit. For skewed amounts (a power above 1) the
dispersion leaves out the row that adds most to it, or one huge claim would forbid every split.

Categories always form two sets. No value may be missing: ``tuning.recode`` sees to that.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.intrinsics import AHEAD, add_pair, prefetch
from hedgerow._runtime.jit import Flags, Floats, Ints, Record, dispatched, helper, inline
from hedgerow._runtime.sorting import argsort
from hedgerow.core.decisions import EPSILON
from hedgerow.core.losses import SQUARED, Loss, loss_of_power
from hedgerow.tree.criteria.entries import ROW_MASK, is_constant, values_differ
from hedgerow.tree.criteria.interface import FeatureSet, NodeView, set_candidate

PRIOR_ROWS = 5.0
"""Categories are ordered as if each had this many more rows at the node's mean, so that a rare one
does not reach an end of the order by chance."""
_ROUNDING = 1e-12
"""A difference below this share of a sum is taken for rounding error."""
_BLOCK = 64
"""The thresholds among this many rows are first listed, and then tested together."""
_TIE = 1 + 1e-9
"""A later split of a feature must beat an earlier one by this factor."""


class CategoryList(NamedTuple):
    """The categories of one feature that are present at a node."""

    listed: Floats
    """The weight and the excess of each, of shape (n_categories, 2)."""
    keys: Floats
    """The shrunk mean of each, by which they are sorted."""
    bins: Ints
    order: Ints


def new_category_list(size: int) -> CategoryList:
    return CategoryList(np.empty((size, 2)), np.empty(size), *np.empty((2, size), np.int64))


class _Scratch(NamedTuple):
    """One thread's working arrays."""

    excess: Floats
    """Each row's weight times its target's distance above the node's mean."""
    histogram: Floats
    """Each bin's weight and excess, of shape (n_bins, 2). Between nodes it is all zero."""
    categories: CategoryList
    cuts: Ints
    """The rows of a block after which the value changes."""
    cut_weights: Floats
    cut_excesses: Floats
    """The excess left of each cut, as ``cut_weights`` is the weight."""


class Totals(NamedTuple):
    """The figures of a whole node that are needed to score its splits."""

    weight: float
    mean: float
    min_side: float
    pearson: float
    """The sum of w * (y - mean)², over the variance function at the mean."""
    n_rows: float
    usual_share: float
    """The share of the Pearson statistic that the dispersion is taken from."""


class _Deviance(NamedTuple):
    """The base of the criteria for a numeric target. ``Criterion`` describes the methods."""

    power: float = 0.0
    """The loss's ``variance_power``. As a field, it lets one compiled kernel serve every power."""

    def root_stats(self, targets: Floats, weights: Floats, n_classes: int) -> Floats:
        terms = weights, weights * targets, weights * self.loss.target_term(targets)
        return np.array([each.sum() for each in terms])

    @property
    def loss(self) -> Loss:
        return loss_of_power(self.power)

    def deviance(self, stats: Floats) -> Floats:
        """The deviance about its own mean of each node, given an (n_nodes, 3) array."""
        weights, targets, target_terms = stats.T
        means = targets / np.where(weights > 0, weights, 1)
        return self.loss.summed_deviance(weights, targets, target_terms, means).clip(0)

    def row_tags(self, targets: Floats) -> NDArray[np.uint8]:
        return np.zeros(len(targets), np.uint8)

    def precompute(self, whole_total: int) -> None:
        return None

    def new_scratch(self, features: FeatureSet, max_rows: int, n_stats: int) -> _Scratch:
        return _Scratch(
            np.empty(max_rows),
            np.zeros((features.first_bin[-1], 2)),
            new_category_list(int(features.n_categories.max(initial=0))),
            np.empty(_BLOCK + 1, np.int64),
            *np.empty((2, _BLOCK + 1)),
        )

    @inline
    def weight_of(self, stats: Floats) -> float:
        return stats[0]

    @helper
    def score_features(self, node: NodeView, scratch: Any, thread: int, n_threads: int) -> None:
        """Find the split that removes the most deviance for each of this thread's features."""
        features, rows, weight = node.features, node.rows, node.stats[0]
        mean, squares = node.stats[1] / weight, 0.0
        for row in range(len(rows.targets)):
            excess = scratch.excess[row] = rows.weights[row] * (rows.targets[row] - mean)
            squares += excess * (rows.targets[row] - mean)
        largest = _largest_square(rows.targets, rows.weights, mean) if self.power > 1 else 0.0
        size, rules = float(len(rows.targets)), node.rules
        totals = totals_of(self, weight, mean, squares, largest, size, rules.min_branch_weight)

        for i in range(thread, len(features.numeric), n_threads):
            candidate = node.candidates[features.numeric[i]]
            entries = node.entries[i][node.start : node.stop]
            removed, candidate.split_pos, n_cuts = _scan(
                self, entries, rows.weights, node.unit_weights, scratch, totals
            )
            penalty = math.log(max(n_cuts, 1)) if node.rules.mdl_penalty else 0.0
            record_if_worthwhile(candidate, removed, penalty, totals)

        first = len(features.categorical) * thread // n_threads
        stop = len(features.categorical) * (thread + 1) // n_threads
        if first < stop:
            _fill_histogram(node, first, stop, scratch)
        for i in range(first, stop):
            size = _list_categories(node, i, PRIOR_ROWS * weight / totals.n_rows, scratch)
            removed = split_categories(self, scratch.categories, size, totals, node.goes_right)
            penalty = (size - 2) * math.log(2.0) if node.rules.mdl_penalty else 0.0
            record_if_worthwhile(node.candidates[features.categorical[i]], removed, penalty, totals)


class SquaredError(_Deviance):
    """The squared error criterion, for centred targets. A weight counts as that many rows."""

    @inline
    def add_row(self, stats: Floats, target: float, weight: float) -> None:
        stats[0] += weight
        stats[1] += weight * target
        stats[2] += weight * target * target

    @inline
    def is_impure(self, stats: Floats, tolerance: float) -> bool:
        """Whether the squared error is above ``tolerance``."""
        return stats[2] - stats[1] * stats[1] / stats[0] > tolerance + _ROUNDING * stats[2]

    @inline
    def dispersion_terms(
        self, squares: float, mean: float, weight: float, size: float
    ) -> tuple[float, float]:
        """The node's Pearson statistic, and the number of rows that it is spread over."""
        return squares, weight

    @inline
    def is_screened(self) -> bool:
        """Whether ``may_beat`` is so much quicker than ``removed`` that it should come first."""
        return False

    @inline
    def may_beat(self, best: float, left: float, excess: float, node: Totals) -> bool:
        """Whether a split with this left weight and excess may remove more than ``best``."""
        return excess * excess * node.weight > best * left * (node.weight - left)

    @inline
    def removed(self, left: float, excess: float, node: Totals) -> float:
        """The deviance removed by a split with this weight and excess on its left."""
        return excess * excess * node.weight / (left * (node.weight - left))


class Tweedie(_Deviance):
    """The deviance of a power from 1 (Poisson) to 2 (gamma), for rates weighted by their exposure.

    A gain is the ratio of ``removed`` to the Pearson statistic. Both have the factor
    mean^(1 - power), so both leave it out.
    """

    @inline
    def add_row(self, stats: Floats, target: float, weight: float) -> None:
        stats[0] += weight
        stats[1] += weight * target
        stats[2] += _summed_term(weight * target, weight, self.power)

    @inline
    def is_impure(self, stats: Floats, tolerance: float) -> bool:
        """Whether the deviance is above ``tolerance``."""
        deviance = 2 * (stats[2] - _summed_term(stats[1], stats[0], self.power))
        return deviance > tolerance + _ROUNDING * (stats[0] + stats[1] + abs(stats[2]))

    @inline
    def dispersion_terms(
        self, squares: float, mean: float, weight: float, size: float
    ) -> tuple[float, float]:
        """The node's Pearson statistic, and the number of rows that it is spread over.

        The deviance would understate the dispersion where events are rare. A row may stand for
        several equal ones, and its weight is then their number.
        """
        return squares / mean, max(size, weight)

    @inline
    def is_screened(self) -> bool:
        return True

    @inline
    def may_beat(self, best: float, left: float, excess: float, node: Totals) -> bool:
        """Whether a split may remove more deviance than ``best``, by a bound with no logarithms.

        At every power, the deviance of a ratio r from 1 is at most (r - 1)² / min(r, 1).
        """
        on_left, on_right = node.mean * left, node.mean * (node.weight - left)
        least = min((on_left + excess) * on_right, (on_right - excess) * on_left)
        return excess * excess * (on_left + on_right) > best * least

    @inline
    def removed(self, left: float, excess: float, node: Totals) -> float:
        total = node.mean * node.weight
        on_left, on_right = node.mean * left, node.mean * (node.weight - left)
        after = _side_term(on_left + excess, on_left, total, self.power)
        after += _side_term(on_right - excess, on_right, total, self.power)
        return 2 * (after - _summed_term(total, total, self.power))


def criterion_for(loss: Loss) -> SquaredError | Tweedie:
    """Give the compiled criterion by which a tree grows under this loss."""
    return SquaredError() if loss == SQUARED else Tweedie(loss.variance_power)


_dispersion_terms: Any = dispatched(SquaredError.dispersion_terms)
may_beat_by: Any = dispatched(SquaredError.may_beat)
is_screened: Any = dispatched(SquaredError.is_screened)
removed_by: Any = dispatched(SquaredError.removed)


@inline
def totals_of(
    loss: Any,
    weight: float,
    mean: float,
    squares: float,
    largest_square: float,
    size: float,
    min_branch_weight: float,
) -> Totals:
    """Give the totals of a node of ``size`` rows, from their weighted squares about the mean."""
    pearson, n_rows = _dispersion_terms(loss, squares, mean, weight, size)
    min_side = max(min_branch_weight - EPSILON, _ROUNDING * weight)
    usual_share = 1 - largest_square / squares if loss.power > 1 and squares > 0 else 1.0
    return Totals(weight, mean, min_side, pearson, n_rows, usual_share)


@helper
def _summed_term(total: float, weight: float, power: float) -> float:
    """Compute ``weight * target_term(total / weight)`` for the loss of this power, in a kernel."""
    if total <= 0:
        return 0.0
    if power == 1:
        return total * math.log(total / weight)
    if power == 2:
        return -weight * math.log(total / weight)
    return weight * math.pow(total / weight, 2 - power) / ((1 - power) * (2 - power))


@inline
def _side_term(observed: float, expected: float, total: float, power: float) -> float:
    """Compute ``_summed_term`` for one side of a split, whose sum was found by subtraction.

    A sum within rounding error of 0 is taken as 0, since a small power of that error would be
    large. Under gamma loss no sum can be 0, so it is taken as the size of the error.
    """
    if observed < _ROUNDING * total:
        observed = _ROUNDING * total if power == 2 else 0.0
    return _summed_term(observed, expected, power)


@helper
def _largest_square(targets: Floats, weights: Floats, mean: float) -> float:
    """Find the largest weighted square of a target's distance above the mean."""
    largest = 0.0
    for row in range(len(targets)):
        above = max(targets[row] - mean, 0.0)
        largest = max(largest, weights[row] * above * above)
    return largest


@inline
def record_if_worthwhile(candidate: Record, removed: float, penalty: float, node: Totals) -> None:
    """Record a split if it is worth its penalty, which comes in units of the dispersion."""
    candidate.is_valid = False
    gain = removed / node.pearson - penalty * node.usual_share / node.n_rows
    if removed > 0 and gain > _ROUNDING:
        set_candidate(candidate, gain * node.weight, 0.0, node.weight)


@helper
def _scan(
    loss: Any, entries: Ints, weights: Floats, unit_weights: bool, scratch: _Scratch, node: Totals
) -> tuple[float, int, int]:
    """Find a numeric feature's best threshold by scanning its sorted entries.

    Returns the deviance that it removes, its split position, and the number of positions allowed.
    """
    best, best_pos, n_allowed = 0.0, 0, 0
    if is_constant(entries):
        return best, best_pos, n_allowed
    pos = 0
    left = 0.0
    left_excess = 0.0
    to_beat = 0.0
    max_left = node.weight - node.min_side
    if not values_differ(entries, 0, len(entries) * 3 // 4):
        # Most rows have the lowest value, so skip them. All the excesses add up to 0, so their sum
        # follows from those of the higher rows. The scan goes on from the last of the lowest.
        pos, left, is_higher = len(entries), node.weight, True
        while is_higher:
            pos -= 1
            row = np.uint64(entries[np.uint64(pos)] & ROW_MASK)
            left -= 1.0 if unit_weights else weights[row]
            left_excess -= scratch.excess[row]
            is_higher = values_differ(entries, 0, pos)
    cuts, lefts, excesses = scratch.cuts, scratch.cut_weights, scratch.cut_excesses
    for start in range(pos, len(entries) - 1, _BLOCK):
        block = entries[start : min(start + _BLOCK + 1, len(entries))]
        n_cuts = 0
        n_promising = 0
        for i in range(len(block) - 1):
            row, cut = np.uint64(block[i] & ROW_MASK), np.uint64(n_cuts)
            left += 1.0 if unit_weights else weights[row]
            left_excess += scratch.excess[row]
            cuts[cut], lefts[cut], excesses[cut] = i, left, left_excess
            n_cuts += int(values_differ(block, i, i + 1))
        for i in range(n_cuts):
            is_allowed = (lefts[i] >= node.min_side) & (lefts[i] <= max_left)
            n_allowed += int(is_allowed)
            n_promising += int(is_allowed & may_beat_by(loss, to_beat, lefts[i], excesses[i], node))
        for i in range(n_cuts if n_promising else 0):
            is_allowed = (lefts[i] >= node.min_side) & (lefts[i] <= max_left)
            if is_allowed & may_beat_by(loss, to_beat, lefts[i], excesses[i], node):
                removed = removed_by(loss, lefts[i], excesses[i], node)
                if removed > to_beat:
                    best = removed
                    best_pos = start + cuts[i] + 1
                    to_beat = removed * _TIE
    return best, best_pos, n_allowed


@helper
def _fill_histogram(node: NodeView, first: int, stop: int, scratch: _Scratch) -> None:
    """Add each row's weight and excess to its bin in each of ``categorical[first:stop]``."""
    rows, bins, histogram = node.rows.indices, node.features.bins, scratch.histogram
    for i in range(len(rows)):
        prefetch(bins, rows[np.uint64(min(i + AHEAD, len(rows) - 1))] * bins.shape[1] + first)
        row_bins = bins[rows[i]]
        weight = node.rows.weights[i]
        excess = scratch.excess[i]
        for feature in range(np.uint64(first), np.uint64(stop)):
            add_pair(histogram, row_bins[feature], weight, excess)


@helper
def _list_categories(node: NodeView, feature: int, prior: float, scratch: _Scratch) -> int:
    """Move the categories of ``categorical[feature]`` that have rows to the list, and count them.

    They are found through the rows where those are fewer than the categories.
    """
    rows, histogram = node.rows.indices, scratch.histogram
    missing_bin, size = node.features.first_bin[feature], 0
    n_categories = node.features.first_bin[feature + 1] - missing_bin - 1
    for i in range(min(n_categories, len(rows))):
        found = missing_bin + 1 + i
        if len(rows) < n_categories:
            found = np.int64(node.features.bins[rows[i], feature])
        weight, excess = histogram[found, 0], histogram[found, 1]
        histogram[found, 0] = histogram[found, 1] = 0.0
        if weight > 0:
            list_category(scratch.categories, size, found, weight, excess, prior)
            size += 1
    return size


@inline
def list_category(
    categories: CategoryList, position: Any, found: int, weight: float, excess: float, prior: float
) -> None:
    """Put the category of bin ``found`` in the list. ``prior`` is the weight that shrinks it."""
    categories.listed[position, 0], categories.listed[position, 1] = weight, excess
    categories.keys[position] = excess / (weight + prior)
    categories.bins[position] = found


@helper
def split_categories(
    loss: Any, categories: CategoryList, size: Any, totals: Totals, goes_right: Flags
) -> float:
    """Split the listed categories into the best two sets, and return the deviance removed.

    Each bin's side is written to ``goes_right``.
    """
    listed, keys, bins, order = categories
    argsort(keys[:size], bins, order)
    best, n_head, left, excess, lowest = 0.0, 0, 0.0, 0.0, 0
    for i in range(1, size):
        left, excess = left + listed[order[i - 1], 0], excess + listed[order[i - 1], 1]
        lowest = i if bins[order[i]] < bins[order[lowest]] else lowest
        if min(left, totals.weight - left) >= totals.min_side:
            removed = removed_by(loss, left, excess, totals)
            if removed > best * _TIE:
                best, n_head = removed, i
    for i in range(size):
        goes_right[bins[order[i]]] = (i < n_head) != (lowest < n_head)
    return best
