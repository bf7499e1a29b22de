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
from hedgerow.tree.arrays import LEAF, clear, total
from hedgerow.tree.grow.candidates import CANDIDATE, choose_feature
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.tuning.histograms.bins import BinnedTable, Layout
from hedgerow.tree.tuning.histograms.sums import (
    BinnedNode,
    add_to_bin,
    fill_gains,
    fill_weights,
    record_cut,
    score_categories,
)

_FEW_BINS = 4
_HEAVY = 1_000.0
"""Before a heavier node is left a leaf, the bins beside each feature's best cut are opened."""
_TIE = 1 + 1e-9
"""The first cut wins whose gain is within this factor of the best."""

N_OPENINGS, MOST_OPENED = range(2)
"""The positions in a search's ``counters``."""

_CUT = record(
    is_placed=np.bool_,  # whether bins were opened, without which the rest means nothing
    below=np.float64,  # the highest value that goes left
    above=np.float64,  # the lowest value that goes right
    last_bin=np.int64,  # the bin of `below`, counted from its source's first
)


class Search(NamedTuple):
    """The working arrays of the search. A *group* is a distinct value within opened bins."""

    candidates: Records
    cuts: Records
    goes_right: Flags
    """For each category's bin, its side in its feature's best split."""
    weights: Floats
    lefts: Floats
    gains: Floats
    gain_bits: Ints
    """The same memory as ``gains``. Positive floats are in the order of their bits."""
    opened: Ints
    """For each mixed bin, the number of the latest opening that it was part of, or 0."""
    counters: Ints
    """The number of openings so far, and the most rows that any has held."""
    rows: Ints
    """The rows of the opened bins. If they did not all fit, the search must be run again."""
    values: Floats
    order: Ints
    group_sums: Floats
    """The sums of each group, of shape (n_groups, n_planes)."""
    group_planes: Floats
    """A transposed copy of those, as the search for a cut takes them."""
    group_weights: Floats
    group_values: Floats
    group_bins: Ints


def new_search(layout: Layout, n_planes: int, most_rows: int) -> Search:
    """Make the arrays for a search that opens bins of up to ``most_rows`` rows in all."""
    n_bins, n_features = int(layout.starts[-1]), len(layout.sources)
    size = 2 + _FEW_BINS + most_rows
    lefts, gains = np.empty((2, max(size, int(np.diff(layout.starts).max()))))
    return Search(
        np.zeros(n_features, CANDIDATE),
        np.zeros(n_features, _CUT),
        np.zeros(n_bins, np.bool_),
        np.empty(n_bins),
        lefts,
        gains,
        gains.view(np.int64),
        np.zeros(n_bins, np.int64),
        np.zeros(2, np.int64),
        np.empty(most_rows + 1, np.int64),
        np.empty(most_rows),
        np.empty(most_rows, np.int64),
        np.empty((size, n_planes)),
        np.empty((n_planes, size)),
        np.empty(size),
        np.empty(size),
        np.empty(size, np.int64),
    )


@inline
def lacks_room(search: Search) -> bool:
    """Whether some opened bins had too many rows for the arrays, so that the result is void."""
    return search.counters[MOST_OPENED] > len(search.values)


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
    sources, n_categories = table.layout.sources, table.layout.n_categories
    fill_weights(sums, node.planes, node.weights)
    for feature in range(len(sources)):
        candidate = search.candidates[feature]
        if n_categories[feature]:
            score_categories(sums, node, sources[feature], search.goes_right, candidate)
        else:
            _score_number(sums, table, feature, node, rows, amounts, search, np.bool_(False))
    best = choose_feature(search.candidates, n_categories, settings)[0]
    if best == LEAF and node.weight > _HEAVY:
        for feature in range(len(sources)):
            if not (n_categories[feature] or search.cuts[feature].is_placed):
                _score_number(sums, table, feature, node, rows, amounts, search, np.bool_(True))
        best = choose_feature(search.candidates, n_categories, settings)[0]
    if best != LEAF and not (n_categories[best] or search.cuts[best].is_placed):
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
    start, size, n_hidden = _entries(table.layout, feature, node)
    gain, position, left, n_cuts = _best_cut(
        sums, node, node.planes, node.weights, start, size, np.int64(0), search
    )
    is_narrow = size <= _FEW_BINS and n_hidden > 0
    if is_narrow or (must_open and size > 1):
        first, stop = (0, size) if is_narrow else (position, position + 2)
        n_groups = _open_bins(
            sums, table, feature, node, start, start + first, start + stop, rows, amounts, search
        )
        planes, weights = search.group_planes, search.group_weights[:n_groups]
        fill_weights(sums, planes, weights)
        gain, position, left, n_opened = _best_cut(
            sums, node, planes, weights, np.int64(0), n_groups, np.int64(1), search
        )
        if is_narrow:
            n_cuts, n_hidden = n_opened, 0.0
        cut.is_placed, cut.last_bin = True, search.group_bins[position]
        cut.below, cut.above = search.group_values[position], search.group_values[position + 1]
    if gain > 0:
        record_cut(sums, node, gain, left, max(n_cuts + n_hidden, 1.0), candidate)


@inline
def _entries(layout: Layout, feature: int, node: BinnedNode) -> tuple[int, int, float]:
    """Find a feature's first entry and their number, and estimate the cuts within their bins.

    Where missing values come after all others, the entry past the source's last stands for them.
    """
    source = layout.sources[feature]
    missing, stop = node.starts[source], node.starts[source + 1]
    has_missing = node.weights[missing] > 0
    size = stop - missing - 1 + int(has_missing)
    if layout.are_flags[feature]:
        return missing, min(size, 2) if has_missing else 0, 0.0
    weights, bins, n_hidden = node.weights[missing + 1 : stop], node.bins[missing + 1 :], 0.0
    for i in range(len(weights)):
        n_hidden += max(min(weights[i], layout.n_values[bins[i]]) - 1, 0.0)
    return missing + int(layout.fills[feature] > 0 or not has_missing), size, n_hidden


@helper
def _best_cut(
    sums: Any,
    node: BinnedNode,
    planes: Floats,
    weights: Floats,
    start: Any,
    size: Any,
    first: Any,
    search: Search,
) -> tuple[float, int, float, int]:
    """Find the best cut among ``size`` entries from ``start``, after the one at ``first`` or later.

    Returns its gain, the position that it follows, the weight on its left, and the cuts allowed.
    """
    lefts, own, left, stop = search.lefts, weights[start:], 0.0, max(size - 1, 0)
    for i in range(stop):
        left += own[i]
        lefts[i] = left
    min_side = node.rules.min_branch_weight - EPSILON
    while stop > 0 and node.weight - lefts[stop - 1] < min_side:
        stop -= 1
    while first < stop and lefts[first] < min_side:
        first += 1
    fill_gains(sums, node, planes, start, lefts, search.gains[:stop])
    bits, highest = search.gain_bits[first:stop], np.int64(0)
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    if not highest:
        return 0.0, 0, 0.0, stop - first
    enough, position = np.int64(highest).view(np.float64) / _TIE, first
    while search.gains[np.uint64(position)] < enough:
        position += 1
    return search.gains[position], position, lefts[position], stop - first


@inline
def _open_bins(
    sums: Any,
    table: BinnedTable,
    feature: int,
    node: BinnedNode,
    start: int,
    first: int,
    stop: int,
    rows: Indices,
    amounts: Floats,
    search: Search,
) -> int:
    """Sum each distinct value in the entries from ``first`` to ``stop`` as a group. Count those.

    Group 0 sums the earlier entries, from ``start``.
    """
    layout, by_group, n_planes = table.layout, search.group_sums, len(node.planes)
    source, is_flag = layout.sources[feature], layout.are_flags[feature]
    missing, end, bin_0 = node.starts[source], node.starts[source + 1], layout.starts[source]
    for plane in range(n_planes):
        by_group[0, plane] = total(node.planes[plane][start:first])
    mixed = node.bins[first : first if is_flag else min(stop, end)]
    n_rows = _sort_rows(table, source, mixed, rows, search)
    size, done = np.int64(1), 0
    for position in range(first, stop):
        entry = position if position < end else missing
        own_bin = node.bins[entry] - bin_0
        value = 0.0 if is_flag else layout.only_values[node.bins[entry]]
        value = layout.fills[feature] if entry == missing else value
        if value == value:
            search.group_bins[size], search.group_values[size] = own_bin, value
            for plane in range(n_planes):
                by_group[size, plane] = node.planes[plane, entry]
            size += 1
        while done < n_rows and table.by_row[search.rows[search.order[done]], source] == own_bin:
            row = search.rows[search.order[done]]
            if search.values[search.order[done]] != value:
                value = search.values[search.order[done]]
                search.group_bins[size], search.group_values[size] = own_bin, value
                clear(by_group[size])
                size += 1
            add_to_bin(sums, by_group, size - 1, amounts[row, 0], amounts[row, 1])
            done += 1
    for plane in range(n_planes):
        for group in range(size):
            search.group_planes[plane, group] = by_group[group, plane]
    return int(size)


@helper
def _sort_rows(
    table: BinnedTable, source: int, bins: Indices, rows: Indices, search: Search
) -> int:
    """Gather the rows in those of some bins that are mixed, with their order, and count them."""
    search.counters[N_OPENINGS] += 1
    opening, n_mixed = search.counters[N_OPENINGS], 0
    for found in bins:
        if np.isnan(table.layout.only_values[found]):
            search.opened[found] = opening
            n_mixed += 1
    opened, own_bins = search.opened[table.layout.starts[source] :], table.by_row[:, source]
    size, room = 0, len(search.values)
    for i in range(len(rows) if n_mixed else 0):
        if opened[own_bins[rows[i]]] == opening:
            search.rows[min(size, room)] = rows[i]
            size += 1
    search.counters[MOST_OPENED] = max(search.counters[MOST_OPENED], size)
    values = search.values[: size if size <= room else 0]
    for i in range(len(values)):
        values[i] = table.values[source, search.rows[i]]
    argsort(values, search.rows, search.order)
    return len(values)
