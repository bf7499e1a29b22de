"""The best threshold of a numeric column at one node.

Cut ``i`` lies between sorted entries ``i - 1`` and ``i``, where their values differ. Classes are
first counted in blocks. A bound then shows that most blocks cannot hold the best cut, and only
the others are scanned row by row. The answer is that of scanning them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, Ints, Record, inline
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import total
from hedgerow.tree.criteria.entropy import information, log2, xlogx
from hedgerow.tree.criteria.screen import Screen, narrowed, new_screen
from hedgerow.tree.grow.candidates import offer
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.sorting import (
    GAP_ENTRY,
    LANE_BITS,
    LANE_MASK,
    N_TAGS,
    PLACE_BITS,
    PLACE_MASK,
    lane_of,
)

_SMALLEST_BLOCK = 12
_LARGEST_SIDE = 25.0
"""C4.5 asks for a tenth of an average class on each side of a cut, but for no more than this."""


class Sample(NamedTuple):
    """The rows at a node. An entry's place indexes ``labels`` and ``weights``."""

    labels: Indices
    weights: Floats
    counts: Floats
    table: Floats
    """For ``xlogx``."""
    label_of: Indices
    """From each class of the table to its number here."""


class Blocks(NamedTuple):
    """Room to work in. An edge is a cut where one block ends and the next begins."""

    screen: Screen
    edges: Ints
    edge_weights: Floats
    """The weight left of each edge."""
    edge_gains: Floats
    lefts: Floats
    """The weight of each class left of each edge."""
    terms: Floats
    """For each edge and class, ``xlogx`` of its weight on the left plus that on the right."""
    known: Floats
    left: Floats
    term: Floats


def blocks_for(n_rows: int, n_classes: int) -> Blocks:
    n_edges = 2 * math.isqrt(n_rows) + 8
    return Blocks(
        new_screen(),
        np.empty(n_edges, np.int64),
        *np.empty((2, n_edges)),
        *np.empty((2, n_edges, n_classes)),
        *np.empty((3, n_classes)),
    )


@inline
def score_cuts(
    entries: Ints,
    sample: Sample,
    settings: GrowSettings,
    blocks: Blocks,
    screened: bool,
    candidate: Record,
) -> None:
    """``screened`` says that the screen has been set for this node."""
    candidate.offered, screened = False, screened and entries[len(entries) - 1] < GAP_ENTRY
    known, table = blocks.known[: len(sample.counts)], sample.table
    entries = entries[: _count_known(entries, sample, known)]
    weight, known_weight = total(sample.counts), total(known)
    side = settings.min_cases
    if settings.priced:
        side = max(side, min(0.1 * known_weight / settings.n_declared, _LARGEST_SIDE))
    first, last = _outer_cuts(entries, sample.weights, side)
    if first > last:
        return

    # C4.5 charges the bits that it takes to say which cut was chosen.
    price = log2(_count_cuts(entries[first - 1 : last + 1])) if settings.priced else 0.0
    if screened:
        first, last = narrowed(blocks.screen, entries, first, last, price)
        if first > last:
            return
    before, step = information(known, table), EPSILON * weight
    if settings.priced and before <= price:
        return
    n_edges = _count_blocks(entries, first, last, sample, known, before, blocks)
    least = max(price, 0.0)
    for edge in range(n_edges):
        least = max(least, blocks.edge_gains[edge])

    # Starting just below a gain that some cut reaches lets the scan skip the most. But a cut must
    # beat the holder by `step`, so among near ties the winner may depend on the start.
    start = 0.0 if settings.priced else -weight
    margin, certain = 16 * step, False
    cut, gain, left = 0, 0.0, 0.0
    # The first scan starts no lower than the price: if no cut beats that, none is offered.
    floor = max(price if settings.priced else start, least - margin)
    while not certain:
        cut, gain, left, certain = _scan(
            entries, sample, known, before, blocks, n_edges, floor, step
        )
        certain = certain or floor == start or cut == 0
        margin *= 16
        floor = max(start, least - margin)
    if cut and (not settings.priced or gain - price > step):
        branches = xlogx(left, table) + xlogx(known_weight - left, table)
        split = xlogx(weight, table) - branches - xlogx(weight - known_weight, table)
        offer(candidate, max(gain - price, 0.0), split, weight)
        candidate.cut = cut


@inline
def _differ(entries: Ints, one: int, other: int) -> bool:
    return (entries[np.uint64(one)] ^ entries[np.uint64(other)]) >> PLACE_BITS != 0


@inline
def _count_known(entries: Ints, sample: Sample, known: Floats) -> int:
    for label in range(len(known)):
        known[label] = sample.counts[label]
    size = len(entries)
    while size > 0 and entries[size - 1] >= GAP_ENTRY:
        size -= 1
        place = entries[size] & PLACE_MASK
        known[sample.labels[place]] -= sample.weights[place]
    return size


@inline
def _outer_cuts(entries: Ints, weights: Floats, side: float) -> tuple[int, int]:
    """The first and last cuts that leave a weight of ``side`` on both sides."""
    first, weight = 0, 0.0
    while first < len(entries) and (first == 0 or side - weight >= EPSILON):
        weight += weights[entries[first] & PLACE_MASK]
        first += 1
    last, weight = len(entries), 0.0
    while last > 0 and (last == len(entries) or side - weight >= EPSILON):
        last -= 1
        weight += weights[entries[last] & PLACE_MASK]
    if first > last or first == 0 or not _differ(entries, first - 1, last):
        return 1, 0
    while not _differ(entries, first - 1, first):
        first += 1
    while not _differ(entries, last - 1, last):
        last -= 1
    return first, last


@inline
def _count_cuts(entries: Ints) -> int:
    cuts = 0
    for place in range(len(entries) - 1):
        cuts += int(_differ(entries, place, place + 1))
    return cuts


@inline
def _add_classes(entries: Ints, sample: Sample, left: Floats) -> None:
    if len(sample.table) and len(sample.label_of) <= N_TAGS and len(entries) <= LANE_MASK:
        lanes: Any = 0
        for place in range(len(entries)):
            lanes += 1 << lane_of(entries[place])
        for tag in range(len(sample.label_of)):
            left[sample.label_of[tag]] += lanes >> LANE_BITS * tag & LANE_MASK
    elif len(left) == 2:
        first = second = 0.0
        for place in range(len(entries)):
            row = entries[place] & PLACE_MASK
            part = sample.weights[row] * sample.labels[row]
            first, second = first + (sample.weights[row] - part), second + part
        left[0] += first
        left[1] += second
    else:
        for place in range(len(entries)):
            row = entries[place] & PLACE_MASK
            left[sample.labels[row]] += sample.weights[row]


@inline
def _count_blocks(
    entries: Ints,
    first: int,
    last: int,
    sample: Sample,
    known: Floats,
    before: float,
    blocks: Blocks,
) -> int:
    # The bound's slack stays well under the price of a cut while blocks are about this long.
    size = max(_SMALLEST_BLOCK, int(math.sqrt(len(entries))))
    left, table, known_weight = blocks.left[: len(known)], sample.table, total(known)
    for label in range(len(left)):
        left[label] = 0.0
    n_edges, counted, edge = 0, 0, first
    while counted < last:
        _add_classes(entries[counted:edge], sample, left)
        weight = terms = 0.0
        for label in range(len(left)):
            term = xlogx(left[label], table) + xlogx(known[label] - left[label], table)
            blocks.lefts[n_edges, label], blocks.terms[n_edges, label] = left[label], term
            weight += left[label]
            terms += term
        blocks.edges[n_edges], blocks.edge_weights[n_edges] = edge, weight
        sides = xlogx(weight, table) + xlogx(known_weight - weight, table)
        blocks.edge_gains[n_edges] = before - sides + terms
        n_edges, counted, edge = n_edges + 1, edge, min(edge + size, last)
        while not _differ(entries, edge - 1, edge):
            edge += 1
    return n_edges


@inline
def _least_cost(blocks: Blocks, edge: int, n_classes: int, weight: float, table: Floats) -> float:
    """No cut between this edge and the next leaves less information than this.

    The part that depends on the sides' weights is convex, so it lies above its tangent at the
    block's middle. What remains is concave in each class alone, so it is least at an edge.
    """
    middle = (blocks.edge_weights[edge] + blocks.edge_weights[edge + 1]) / 2
    if len(table):
        middle = math.floor(middle)
    if min(middle, weight - middle) < EPSILON:
        return 0.0
    log_right = xlogx(weight - middle, table) / (weight - middle)
    slope = xlogx(middle, table) / middle - log_right
    cost = weight * log_right
    for label in range(n_classes):
        cost += min(
            slope * blocks.lefts[edge, label] - blocks.terms[edge, label],
            slope * blocks.lefts[edge + 1, label] - blocks.terms[edge + 1, label],
        )
    return cost


@inline
def _scan(
    entries: Ints,
    sample: Sample,
    known: Floats,
    before: float,
    blocks: Blocks,
    n_edges: int,
    floor: float,
    step: float,
) -> tuple[int, float, float, bool]:
    """The running best from ``floor``: its cut (0 for none), gain and weight on the left.

    Also whether any lower start gives the same. It does once a cut has beaten all before it.
    """
    table, known_weight, left, term = sample.table, total(known), blocks.left, blocks.term
    cut, best, best_left, peak, certain = 0, floor, 0.0, floor, False
    for edge in range(n_edges):
        place, gain, weight = blocks.edges[edge], blocks.edge_gains[edge], blocks.edge_weights[edge]
        stop, terms = place + 1, 0.0
        if (
            edge + 1 < n_edges
            and _differ(entries, place, blocks.edges[edge + 1] - 1)
            and before - _least_cost(blocks, edge, len(known), known_weight, table) > best
        ):
            stop = blocks.edges[edge + 1]
            for label in range(len(known)):
                left[label], term[label] = blocks.lefts[edge, label], blocks.terms[edge, label]
                terms += term[label]
        while place < stop:
            if gain > best:
                if gain - best > step:
                    cut, best, best_left = place, gain, weight
                    certain = certain or gain - peak > step
                peak = max(peak, gain)
            # Move rows to the left up to the next cut, updating a class's term as its run ends.
            at_cut = stop == place + 1
            place += int(at_cut)
            while not at_cut:
                row = entries[np.uint64(place)] & PLACE_MASK
                label = sample.labels[row]
                left[label] += sample.weights[row]
                weight += sample.weights[row]
                place += 1
                at_cut = _differ(entries, place - 1, place)
                if at_cut or label != sample.labels[entries[np.uint64(place)] & PLACE_MASK]:
                    new = xlogx(left[label], table) + xlogx(known[label] - left[label], table)
                    terms, term[label] = terms + new - term[label], new
            if place < stop:
                gain = before - xlogx(weight, table) - xlogx(known_weight - weight, table) + terms
    return cut, best, best_left, certain
