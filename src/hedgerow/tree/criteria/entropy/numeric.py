"""The threshold with the highest information gain, for one numeric feature at one node.

The input is the node's rows in order of value, as ``criteria.entries`` describes. The result is
that of C4.5's scan from left to right, in which a position must beat the best so far by a
tolerance. But most positions are never evaluated::

    set aside the rows whose value is missing
    find the first and last positions that leave enough weight on both sides
    in a small node, narrow that range by a *screen*: a quick pass with approximate gains
    divide the range into blocks, and compute the exact gain at each block's edges
    for each block:
        if an upper bound on the gains inside it beats the best so far:
            scan it row by row

*Information* is entropy times weight, so gains are in bits times weight. ``lookup`` is always the
node's table for ``xlogx``, which is n·log2(n).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, Record, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import clear, total
from hedgerow.tree.criteria.entries import (
    MISSING_ENTRY,
    N_TAGS,
    ROW_MASK,
    is_constant,
    values_differ,
)
from hedgerow.tree.criteria.entropy import screen
from hedgerow.tree.criteria.entropy.information import NodeClasses, information, log2, xlogx
from hedgerow.tree.criteria.entropy.screen import COUNTER_BITS, COUNTER_MASK, counter_shift, narrow
from hedgerow.tree.criteria.interface import set_candidate

_MIN_BLOCK_SIZE = 12
"""A shorter block of split positions would cost more to bound than to scan."""
_MIN_SIDE_CAP = 25.0
"""C4.5 wants a tenth of an average class on each side of a threshold, up to this many rows. That
keeps a large node from splitting off a few extreme values."""


class Blocks(NamedTuple):
    """The working arrays of the threshold search. An edge is a position between two blocks."""

    screen: screen.Screen
    edges: Ints
    edge_weights: Floats
    """The weight left of each edge."""
    edge_gains: Floats
    edge_counts: Floats
    """The weight of each class left of each edge."""
    edge_terms: Floats
    """For each edge and class, ``xlogx`` of its weight on the left plus that on the right."""
    left: Floats
    """The weight of each class left of the position that a scan has reached."""
    terms: Floats
    """Each class's ``xlogx`` on the left plus that on the right, at the scan's position."""


def new_blocks(n_rows: int, n_classes: int) -> Blocks:
    n_edges = 2 * math.isqrt(n_rows) + 8
    return Blocks(
        screen.new_screen(),
        np.empty(n_edges, np.int64),
        *np.empty((2, n_edges)),
        *np.empty((2, n_edges, n_classes)),
        *np.empty((2, n_classes)),
    )


@inline
def score_numeric(
    entries: Ints, node: NodeClasses, blocks: Blocks, screened: bool, candidate: Record
) -> None:
    """Find a numeric feature's best split position, and record it and its gain in ``candidate``.

    ``screened`` says that ``prepare_screen`` has succeeded for this node.
    """
    candidate.is_valid, screened = False, screened and entries[len(entries) - 1] < MISSING_ENTRY
    if is_constant(entries):
        return
    lookup, penalised = node.xlogx_table, node.rules.mdl_penalty
    entries = entries[: _count_known(entries, node)]
    weight, known_weight = total(node.counts), total(node.known)
    min_side = node.rules.min_branch_weight
    if penalised:
        tenth_of_a_class = 0.1 * known_weight / node.rules.n_declared_classes
        min_side = max(min_side, min(tenth_of_a_class, _MIN_SIDE_CAP))
    first, last = _position_range(entries, node.weights, min_side)
    if first > last:
        return

    # The MDL penalty is the bits that it takes to say which position was chosen (Quinlan 1996).
    penalty = log2(_count_positions(entries[first - 1 : last + 1])) if penalised else 0.0
    if screened:
        first, last = narrow(blocks.screen, entries, first, last, penalty)
        if first > last:
            return
    before, tolerance = information(node.known, lookup), EPSILON * weight
    if penalised and before <= penalty:
        return
    n_edges = _fill_blocks(entries, first, last, node, before, blocks)
    reached = max(penalty, 0.0)
    for edge in range(n_edges):
        reached = max(reached, blocks.edge_gains[edge])

    # Starting just below a gain that some edge reaches lets the scan skip the most blocks. But
    # among near ties the result may depend on the start. Then the scan is repeated from lower.
    lowest = 0.0 if penalised else -weight
    margin, certain = 16 * tolerance, False
    pos, gain, left = 0, 0.0, 0.0
    # The first scan starts no lower than the penalty: if no position beats that, none is valid.
    floor = max(penalty if penalised else lowest, reached - margin)
    while not certain:
        pos, gain, left, certain = _scan(entries, node, before, blocks, n_edges, floor, tolerance)
        certain = certain or floor == lowest or pos == 0
        margin *= 16
        floor = max(lowest, reached - margin)
    if pos and (not penalised or gain - penalty > tolerance):
        branch_terms = xlogx(left, lookup) + xlogx(known_weight - left, lookup)
        split_info = xlogx(weight, lookup) - branch_terms - xlogx(weight - known_weight, lookup)
        set_candidate(candidate, max(gain - penalty, 0.0), split_info, weight)
        candidate.split_pos = pos


@inline
def _count_known(entries: Ints, node: NodeClasses) -> int:
    """Count the rows whose value is not missing, and set ``node.known`` to their class weights."""
    for label in range(len(node.known)):
        node.known[label] = node.counts[label]
    size = len(entries)
    while size > 0 and entries[size - 1] >= MISSING_ENTRY:
        size -= 1
        row = entries[size] & ROW_MASK
        node.known[node.labels[row]] -= node.weights[row]
    return size


@inline
def _position_range(entries: Ints, weights: Floats, min_side: float) -> tuple[int, int]:
    """The first and last valid positions with ``min_side`` weight on both sides, or (1, 0)."""
    first, weight = 0, 0.0
    while first < len(entries) and (first == 0 or min_side - weight >= EPSILON):
        weight += weights[entries[first] & ROW_MASK]
        first += 1
    last, weight = len(entries), 0.0
    while last > 0 and (last == len(entries) or min_side - weight >= EPSILON):
        last -= 1
        weight += weights[entries[last] & ROW_MASK]
    if first > last or first == 0 or not values_differ(entries, first - 1, last):
        return 1, 0
    while not values_differ(entries, first - 1, first):
        first += 1
    while not values_differ(entries, last - 1, last):
        last -= 1
    return first, last


@inline
def _count_positions(entries: Ints) -> int:
    """The number of valid split positions, which is one less than that of distinct values."""
    n_positions = 0
    for i in range(len(entries) - 1):
        n_positions += int(values_differ(entries, i, i + 1))
    return n_positions


@inline
def _add_class_weights(entries: Ints, node: NodeClasses, left: Floats) -> None:
    """Add the weight of each class among some entries to ``left``, in registers if possible."""
    if node.unit_weights and len(node.local_label) <= N_TAGS and len(entries) <= COUNTER_MASK:
        counters: Any = 0  # one for each class, packed as in screen.py
        for i in range(len(entries)):
            counters += 1 << counter_shift(entries[i])
        for tag in range(len(node.local_label)):
            left[node.local_label[tag]] += counters >> COUNTER_BITS * tag & COUNTER_MASK
    elif len(left) == 2:
        zeros = ones = 0.0
        for i in range(len(entries)):
            row = entries[i] & ROW_MASK
            if_one = node.weights[row] * node.labels[row]
            zeros, ones = zeros + (node.weights[row] - if_one), ones + if_one
        left[0] += zeros
        left[1] += ones
    else:
        for i in range(len(entries)):
            row = entries[i] & ROW_MASK
            left[node.labels[row]] += node.weights[row]


@inline
def _fill_blocks(
    entries: Ints, first: int, last: int, node: NodeClasses, before: float, blocks: Blocks
) -> int:
    """Divide the split positions into blocks, compute the gain at each edge, and count the edges.

    ``before`` is the information before the split.
    """
    # The bound's slack stays well under the MDL penalty while blocks are about this long.
    size, known = max(_MIN_BLOCK_SIZE, int(math.sqrt(len(entries)))), node.known
    left = blocks.left[: len(known)]
    lookup = node.xlogx_table
    known_weight = total(known)
    clear(left)
    n_edges, counted, pos = 0, 0, first
    while counted < last:
        _add_class_weights(entries[counted:pos], node, left)
        weight = term_sum = 0.0
        for label in range(len(left)):
            term = xlogx(left[label], lookup) + xlogx(known[label] - left[label], lookup)
            blocks.edge_counts[n_edges, label] = left[label]
            blocks.edge_terms[n_edges, label] = term
            weight, term_sum = weight + left[label], term_sum + term
        blocks.edges[n_edges], blocks.edge_weights[n_edges] = pos, weight
        sides = xlogx(weight, lookup) + xlogx(known_weight - weight, lookup)
        blocks.edge_gains[n_edges] = before - sides + term_sum
        n_edges, counted, pos = n_edges + 1, pos, min(pos + size, last)
        while not values_differ(entries, pos - 1, pos):
            pos += 1
    return n_edges


@inline
def _lower_bound(blocks: Blocks, edge: int, n_classes: int, weight: float, lookup: Floats) -> float:
    """A lower bound on the information after any split between this edge and the next.

    The part that depends on the sides' weights is convex, so it lies above its tangent at the
    block's middle. What remains is concave in each class alone, so it is least at an edge.
    """
    middle = (blocks.edge_weights[edge] + blocks.edge_weights[edge + 1]) / 2
    if len(lookup):
        middle = math.floor(middle)
    if min(middle, weight - middle) < EPSILON:
        return 0.0
    log_right = xlogx(weight - middle, lookup) / (weight - middle)
    slope = xlogx(middle, lookup) / middle - log_right
    bound = weight * log_right
    for label in range(n_classes):
        bound += min(
            slope * blocks.edge_counts[edge, label] - blocks.edge_terms[edge, label],
            slope * blocks.edge_counts[edge + 1, label] - blocks.edge_terms[edge + 1, label],
        )
    return bound


@inline
def _scan(
    entries: Ints,
    node: NodeClasses,
    before: float,
    blocks: Blocks,
    n_edges: int,
    floor: float,
    tolerance: float,
) -> tuple[int, float, float, bool]:
    """Find the best split position with a gain above ``floor`` (or 0), its gain and left weight.

    The last result says whether every lower ``floor`` would give the same. That is certain once
    some position has beaten all earlier ones by the tolerance.
    """
    known, lookup, left, terms = node.known, node.xlogx_table, blocks.left, blocks.terms
    known_weight = total(known)
    best_pos, best_gain, best_left, peak, certain = 0, floor, 0.0, floor, False
    for edge in range(n_edges):
        pos = blocks.edges[edge]
        gain = blocks.edge_gains[edge]
        weight = blocks.edge_weights[edge]
        stop, term_sum = pos + 1, 0.0
        if (
            edge + 1 < n_edges
            and values_differ(entries, pos, blocks.edges[edge + 1] - 1)
            and before - _lower_bound(blocks, edge, len(known), known_weight, lookup) > best_gain
        ):
            stop = blocks.edges[edge + 1]
            for label in range(len(known)):
                left[label] = blocks.edge_counts[edge, label]
                terms[label] = blocks.edge_terms[edge, label]
                term_sum += terms[label]
        while pos < stop:
            if gain > best_gain:
                if gain - best_gain > tolerance:
                    best_pos, best_gain, best_left = pos, gain, weight
                    certain = certain or gain - peak > tolerance
                peak = max(peak, gain)
            # Move rows left up to the next valid position. A class's term is updated only when a
            # run of rows of that class ends.
            is_valid = stop == pos + 1
            pos += int(is_valid)
            while not is_valid:
                row = entries[np.uint64(pos)] & ROW_MASK
                label = node.labels[row]
                left[label] += node.weights[row]
                weight += node.weights[row]
                pos += 1
                is_valid = values_differ(entries, pos - 1, pos)
                if is_valid or label != node.labels[entries[np.uint64(pos)] & ROW_MASK]:
                    new = xlogx(left[label], lookup) + xlogx(known[label] - left[label], lookup)
                    term_sum, terms[label] = term_sum + new - terms[label], new
            if pos < stop:
                right = known_weight - weight
                gain = before - xlogx(weight, lookup) - xlogx(right, lookup) + term_sum
    return best_pos, best_gain, best_left, certain
