"""The best split of a node, from its histogram.

Cuts are first tried only between bins. Then the two bins beside the winning cut are *opened*: their
rows are sorted by value, and every cut among them is tried. So a threshold falls exactly where the
raw values show a step. A feature whose rows fill only a few bins is always opened, so that no node
is too narrow to be split.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Records, helper, inline, record
from hedgerow._runtime.sorting import argsort
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.grow.candidates import CANDIDATE, choose_feature
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.tuning.histograms.bins import BinnedTable
from hedgerow.tree.tuning.histograms.sums import (
    BinnedNode,
    add_to_bin,
    fill_gains,
    fill_weights,
    record_cut,
    score_categories,
)

_FEW_BINS = 4
_MANY_ROWS = 1_000
"""Before a node of more rows is left a leaf, the bins beside each feature's best cut are opened."""
_TIE = 1 + 1e-9
"""A later cut must beat an earlier one by this factor."""

_CUT = record(
    is_placed=np.bool_,  # whether bins were opened, without which the rest means nothing
    below=np.float64,  # the highest value that goes left
    above=np.float64,  # the lowest value that goes right
    last_bin=np.int64,  # the bin of `below`
)


class Search(NamedTuple):
    """The working arrays of the search. A *group* is a distinct value within opened bins."""

    candidates: Records
    cuts: Records
    goes_right: Flags
    """For each category's bin, its side in its feature's best split."""
    weights: Floats
    listed: Ints
    """The bins of one feature that hold rows, in order of value."""
    lefts: Floats
    gains: Floats
    rows: Ints
    """The rows of the opened bins."""
    values: Floats
    order: Ints
    group_planes: Floats
    group_weights: Floats
    group_values: Floats
    group_bins: Ints
    group_numbers: Ints


def new_search(table: BinnedTable, n_planes: int) -> Search:
    n_bins, n_features = int(table.starts[-1]), len(table.sources)
    size = len(table.by_row) + n_bins
    lefts, gains, values, group_weights, group_values = (np.empty(size) for _ in range(5))
    rows, order, group_bins, group_numbers = (np.empty(size, np.int64) for _ in range(4))
    return Search(
        np.zeros(n_features, CANDIDATE),
        np.zeros(n_features, _CUT),
        np.zeros(n_bins, np.bool_),
        np.empty(n_bins),
        np.empty(n_bins + 1, np.int64),
        lefts,
        gains,
        rows,
        values,
        order,
        np.empty((n_planes, size)),
        group_weights,
        group_values,
        group_bins,
        group_numbers,
    )


@helper
def best_feature(
    sums: Any,
    table: BinnedTable,
    settings: GrowSettings,
    node: BinnedNode,
    rows: Indices,
    amounts: Floats,
    search: Search,
) -> int:
    """Choose the feature to split on, or ``LEAF``. Its split is left in ``search``."""
    fill_weights(sums, node.planes, node.weights)
    for feature in range(len(table.sources)):
        candidate = search.candidates[feature]
        if table.n_categories[feature]:
            source = table.sources[feature]
            score_categories(sums, node, table.starts, source, search.goes_right, candidate)
        else:
            _score_number(sums, table, feature, node, rows, amounts, search, np.bool_(False))
    best = choose_feature(search.candidates, table.n_categories, settings)[0]
    if best == LEAF and len(rows) > _MANY_ROWS:
        for feature in range(len(table.sources)):
            if not (table.n_categories[feature] or search.cuts[feature].is_placed):
                _score_number(sums, table, feature, node, rows, amounts, search, np.bool_(True))
        best = choose_feature(search.candidates, table.n_categories, settings)[0]
    if best != LEAF and not (table.n_categories[best] or search.cuts[best].is_placed):
        _score_number(sums, table, best, node, rows, amounts, search, np.bool_(True))
    return best


@helper
def _score_number(
    sums: Any,
    table: BinnedTable,
    feature: int,
    node: BinnedNode,
    rows: Indices,
    amounts: Floats,
    search: Search,
    must_open: Any,
) -> None:
    """Record a numeric feature's best cut, and place it exactly if bins are opened."""
    candidate, cut = search.candidates[feature], search.cuts[feature]
    candidate.is_valid = cut.is_placed = False
    listed, n_hidden = _list_bins(table, feature, node.weights, search.listed)
    gain, position, left, n_cuts = _best_cut(
        sums, node, node.planes, node.weights, listed, np.int64(0), search
    )
    is_narrow = len(listed) <= _FEW_BINS and n_hidden > 0
    if is_narrow or (must_open and len(listed) > 1):
        first, stop = (0, len(listed)) if is_narrow else (position, position + 2)
        size = _open_bins(sums, table, feature, node, listed[:stop], first, rows, amounts, search)
        planes, weights = search.group_planes, search.group_weights[:size]
        fill_weights(sums, planes, weights)
        groups = search.group_numbers[:size]
        gain, position, left, n_opened = _best_cut(
            sums, node, planes, weights, groups, np.int64(1), search
        )
        if is_narrow:
            n_cuts, n_hidden = n_opened, 0.0
        cut.is_placed, cut.last_bin = True, search.group_bins[position]
        cut.below, cut.above = search.group_values[position], search.group_values[position + 1]
    if gain > 0:
        record_cut(sums, node, gain, left, max(n_cuts + n_hidden, 1.0), candidate)


@inline
def _list_bins(
    table: BinnedTable, feature: int, weights: Floats, listed: Ints
) -> tuple[Ints, float]:
    """List a feature's bins that hold rows, and estimate the number of cuts within them."""
    source = table.sources[feature]
    missing, stop = table.starts[source], table.starts[source + 1]
    has_missing, is_last = weights[missing] > 0, table.fills[feature] > 0
    listed[0], size = missing, int(has_missing and not is_last)
    for found in range(np.uint64(missing + 1), np.uint64(stop)):
        listed[np.uint64(size)] = found
        size += int(weights[found] > 0)
    if table.are_flags[feature]:
        return listed[: min(size, 2) if has_missing else 0], 0.0
    listed[size] = missing
    size += int(has_missing and is_last)
    n_hidden = 0.0
    for i in range(size):
        own = np.uint64(listed[i])
        n_hidden += max(min(weights[own], table.n_values[own]) - 1, 0.0)
    return listed[:size], n_hidden


@helper
def _best_cut(
    sums: Any,
    node: BinnedNode,
    planes: Floats,
    weights: Floats,
    listed: Ints,
    first: Any,
    search: Search,
) -> tuple[float, int, float, int]:
    """Find the best cut that follows a listed bin, from position ``first`` on.

    Returns its gain, that bin's position, the weight on the left, and the number of cuts allowed.
    """
    lefts, gains, left, size = search.lefts, search.gains, 0.0, max(len(listed) - 1, 0)
    for i in range(size):
        left += weights[np.uint64(listed[i])]
        lefts[i] = left
    min_side = node.rules.min_branch_weight - EPSILON
    while size > 0 and node.weight - lefts[size - 1] < min_side:
        size -= 1
    start = first
    while start < size and lefts[start] < min_side:
        start += 1
    fill_gains(sums, node, planes, listed[:size], lefts, gains)
    best, to_beat, position = 0.0, 0.0, 0
    for i in range(start, size):
        if gains[np.uint64(i)] > to_beat:
            best, position = gains[np.uint64(i)], i
            to_beat = best * _TIE
    return best, position, lefts[position], size - start


@inline
def _open_bins(
    sums: Any,
    table: BinnedTable,
    feature: int,
    node: BinnedNode,
    listed: Ints,
    first: int,
    rows: Indices,
    amounts: Floats,
    search: Search,
) -> int:
    """Sum each distinct value of the listed bins from ``first`` on as a group, and count those.

    Group 0 sums all the earlier bins.
    """
    source, planes = table.sources[feature], search.group_planes
    missing, is_flag = table.starts[source], table.are_flags[feature]
    for plane in range(len(planes)):
        earlier = 0.0
        for i in range(first):
            earlier += node.planes[plane, listed[i]]
        planes[plane, 0] = earlier
    search.group_numbers[0], size = 0, np.int64(1)
    for found in listed[first:]:
        value = 0.0 if is_flag else table.only_values[found]
        value = table.fills[feature] if found == missing else value
        if value == value:
            _start_group(search, size, found - missing, value)
            for plane in range(len(planes)):
                planes[plane, size] = node.planes[plane, found]
            size += 1
            continue
        n_rows = _sort_bin(
            table.by_source[source], found - missing, table.values[source], rows, search
        )
        for i in search.order[:n_rows]:
            if search.values[i] != value:
                value = search.values[i]
                _start_group(search, size, found - missing, value)
                size += 1
            row = search.rows[i]
            add_to_bin(sums, planes, size - 1, amounts[row, 0], amounts[row, 1])
    return int(size)


@inline
def _start_group(search: Search, group: Any, own_bin: int, value: float) -> None:
    search.group_numbers[group], search.group_bins[group] = group, own_bin
    search.group_values[group] = value
    for plane in range(len(search.group_planes)):
        search.group_planes[plane, group] = 0.0


@helper
def _sort_bin(bins: Any, wanted: int, values: Floats, rows: Indices, search: Search) -> int:
    """Gather the rows and values of one bin, with the order that sorts them, and count them."""
    size = 0
    for i in range(len(rows)):
        if bins[rows[i]] == wanted:
            search.rows[size] = rows[i]
            size += 1
    for i in range(size):
        search.values[i] = values[search.rows[i]]
    argsort(search.values[:size], search.rows, search.order)
    return size
