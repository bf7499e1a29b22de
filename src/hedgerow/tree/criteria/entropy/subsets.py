"""The best split of a feature's categories into two sets, from the node's histogram.

The search moves *groups* between the sides. A group is one category or, if there are many
categories, all the rare ones together::

    sort the groups along the first principal component of their class proportions
    take the best split of that order into a head and a tail
    with more than two classes, move single groups across for as long as that helps

With two classes this finds the best split (Breiman et al. 1984). With more it is a heuristic
(Coppersmith, Hong and Hosking 1999). Information is in bits times weight, and ``lookup`` is the
node's table for ``xlogx``.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Record, helper, inline
from hedgerow._runtime.sorting import argsort
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import clear, total
from hedgerow.tree.criteria.entropy.histogram import ClassHistogram
from hedgerow.tree.criteria.entropy.information import NodeClasses, information, xlogx
from hedgerow.tree.criteria.interface import set_candidate

_MANY = 16
"""Among more categories than this, the rare ones form one group, which shortens the search."""
_RARE = 3.0
"""A category with less weight than this is rare: too light to show which side it belongs on."""
_POWER_ITERATIONS = 6
"""A rough principal component is enough, since single groups may change sides afterwards."""
_MAX_PASSES = 3
"""The most passes of moving single groups across, which bounds the time for each feature."""
_PENALTIES = np.log2(np.maximum(2.0 ** np.arange(-1, 49) - 1, 1))
"""The MDL penalty for each number of groups: the bits that name one of all their splits."""
_NO_GROUP = -1


class CategoryGroups(NamedTuple):
    """The working arrays of the search for two sets, indexed by group unless they say otherwise."""

    counts: Floats
    """The weight of each class in each group, of shape (n_groups, n_classes)."""
    weights: Floats
    projections: Floats
    numbers: Ints
    """The groups' own indices, which break ties in sorting."""
    order: Ints
    group_of: Ints
    """For each of the feature's categories in the histogram, its group."""
    is_right: Flags
    deviations: Floats
    """Each class's proportion in each group less its overall one, indexed by class first."""
    left: Floats
    """The weight of each class on the left side."""
    component: Floats
    """The principal component, with one value for each class."""


def new_groups(n_categories: int, n_classes: int) -> CategoryGroups:
    return CategoryGroups(  # type: ignore[call-arg]
        np.empty((n_categories, n_classes)),
        *np.empty((2, n_categories)),
        np.arange(n_categories),
        *np.empty((2, n_categories), np.int64),
        np.empty(n_categories, np.bool_),
        np.empty((n_classes, n_categories)),
        *np.empty((2, n_classes)),
    )


@inline
def score_subsets(
    histogram: ClassHistogram,
    feature: int,
    node: NodeClasses,
    weight: float,
    groups: CategoryGroups,
    goes_right: Flags,
    candidate: Record,
) -> None:
    """Find a categorical feature's best split into two sets, and record its gain and sides."""
    candidate.is_valid, lookup = False, node.xlogx_table
    start, stop = histogram.starts[feature] + 1, histogram.starts[feature + 1]
    multiway, n_present, n_common = 0.0, 0, 0
    for i in range(start, stop):
        multiway += histogram.information[i]
        n_present += int(histogram.weights[i] > 0)
        n_common += int(histogram.weights[i] >= _RARE - EPSILON)
    n_groups = min(n_present, n_common + 1) if n_present > _MANY else n_present
    if n_groups < 2:
        return
    penalty = 0.0
    if node.rules.mdl_penalty:
        penalty = _PENALTIES[n_groups] if n_groups < len(_PENALTIES) else n_groups - 1.0
    before = information(node.known, lookup)
    if before - multiway <= penalty:  # two sets never gain more than a branch for each category
        return
    _form_groups(histogram, start, stop, n_present > _MANY, len(node.known), groups)
    after = _assign_sides(groups, n_groups, node.known, lookup, node.rules.min_branch_weight)
    if before - after - penalty > EPSILON * weight:
        missing = histogram.weights[start - 1]
        left = total(groups.left[: len(node.known)])
        branch_terms = xlogx(left, lookup) + xlogx(weight - missing - left, lookup)
        split_info = xlogx(weight, lookup) - branch_terms - xlogx(missing, lookup)
        set_candidate(candidate, before - after - penalty, split_info, weight)
        _record_sides(histogram.bins[start:stop], groups, goes_right)


@helper
def _form_groups(
    histogram: ClassHistogram,
    start: int,
    stop: int,
    merge: bool,
    n_classes: int,
    groups: CategoryGroups,
) -> None:
    """Sum the class weights of each group. ``merge`` puts the rare categories into one."""
    n_groups, rare = 0, _NO_GROUP
    for i in range(start, stop):
        group, weight = _NO_GROUP, histogram.weights[i]
        if weight > 0:
            is_rare = merge and weight < _RARE - EPSILON
            group = rare if is_rare and rare != _NO_GROUP else n_groups
            counts, is_new = groups.counts[group], group == n_groups
            for label in range(n_classes):
                counts[label] = histogram.counts[label, i] + (0.0 if is_new else counts[label])
            groups.weights[group] = weight + (0.0 if is_new else groups.weights[group])
            n_groups, rare = n_groups + int(is_new), group if is_rare else rare
        groups.group_of[i - start] = group


@helper
def _assign_sides(
    groups: CategoryGroups, n_groups: int, known: Floats, lookup: Floats, min_side: float
) -> float:
    """Search for the best side for each group, and return the information after that split."""
    _sort_groups(groups, n_groups, known)
    left, best, n_left = groups.left[: len(known)], math.inf, 0
    clear(left)
    for group in range(n_groups):
        groups.is_right[group] = True
    for i in range(n_groups - 1):
        _change_side(groups, groups.order[i], left)
        after = _information_after(left, known, lookup, min_side)
        if after < best - EPSILON:
            best, n_left = after, i + 1
    for i in range(n_left, n_groups - 1):
        _change_side(groups, groups.order[i], left)

    for _ in range(_MAX_PASSES if len(known) > 2 and n_groups > 2 and best < math.inf else 0):
        previous = best
        for group in range(n_groups):
            _change_side(groups, group, left)
            after = _information_after(left, known, lookup, min_side)
            if after < best - EPSILON:
                best = after
            else:
                _change_side(groups, group, left)
        if best == previous:
            break
    return best


@inline
def _sort_groups(groups: CategoryGroups, n_groups: int, known: Floats) -> None:
    """Set ``order`` by each group's projection on the principal component (by power iteration)."""
    weight = total(known)
    projections = groups.projections[:n_groups]
    deviations = groups.deviations
    for label in range(len(known)):
        groups.component[label], overall = 1 / (1.0 + label), known[label] / weight
        for group in range(n_groups):
            deviations[label, group] = groups.counts[group, label] / groups.weights[group] - overall
    for remaining in range(_POWER_ITERATIONS if len(known) > 2 and n_groups > 2 else 1, 0, -1):
        clear(projections)
        for label in range(len(known)):
            for group in range(n_groups):
                projections[group] += groups.component[label] * deviations[label, group]
        norm = 1e-300
        for label in range(len(known) if remaining > 1 else 0):
            loading = 0.0
            for group in range(n_groups):
                loading += projections[group] * groups.weights[group] * deviations[label, group]
            groups.component[label], norm = loading, norm + abs(loading)
        for label in range(len(known)):
            groups.component[label] /= norm
    argsort(projections, groups.numbers, groups.order)


@helper
def _information_after(left: Floats, known: Floats, lookup: Floats, min_side: float) -> float:
    """The information of both sides of a split, or infinity if a side is too light."""
    left_weight, weight, terms = total(left), total(known), 0.0
    if min_side - min(left_weight, weight - left_weight) >= EPSILON:
        return math.inf
    for label in range(len(known)):
        terms += xlogx(left[label], lookup) + xlogx(known[label] - left[label], lookup)
    return xlogx(left_weight, lookup) + xlogx(weight - left_weight, lookup) - terms


@inline
def _change_side(groups: CategoryGroups, group: int, left: Floats) -> None:
    """Move a group to the other side, and update the class weights on the ``left``."""
    sign = 1.0 if groups.is_right[group] else -1.0
    groups.is_right[group] = not groups.is_right[group]
    for label in range(len(left)):
        left[label] += sign * groups.counts[group, label]


@inline
def _record_sides(bins: Indices, groups: CategoryGroups, goes_right: Flags) -> None:
    """Write each bin's side to ``goes_right``, with the first category on the left for printing."""
    first, group_of, is_right = -1, groups.group_of, groups.is_right
    for i in range(len(bins)):
        if group_of[i] != _NO_GROUP and (first < 0 or bins[i] < bins[first]):
            first = i
    for i in range(len(bins)):
        group = group_of[i]
        goes_right[bins[i]] = group != _NO_GROUP and is_right[group] != is_right[group_of[first]]
