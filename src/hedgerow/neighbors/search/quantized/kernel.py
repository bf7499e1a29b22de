"""The kernel of the quantised scan. ``scan`` explains codes, panels and tiles.

A query's *radius* is the distance of its k-th nearest point so far. For each batch of queries::

    scan the panels around each query, to start with a small radius
    walk the tree, outward from the middle of the batch:
        1. at each node, keep the queries whose radius meets its bounding box
        2. at each panel, run the tiles, and add the points that pass to the query's ``pending``
        3. if the tiles saw only the leading axes, drop the points that the whole codes rule out
        4. once a query has enough pending, push them on its heap with their exact distances

Why the result is exact: but for rounding, the quantiser never lengthens a distance, and ``slack``
bounds what rounding can add. So for every pair::

    distance between codes <= true distance / step + slack

Filters 1 to 3 each test a lower bound of the left side against ``radius / step + slack``, so they
drop only points that are strictly beyond the radius. Every distance that is returned comes from
step 4, in float64. A poor quantiser lets more pairs through, and costs only time.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, helper, inline, kernel
from hedgerow.io.mapped import BLOCK_BYTES
from hedgerow.neighbors.search.metric import Metric, Points, exact_distance
from hedgerow.neighbors.search.nearest import (
    NeighborLists,
    heap_push_all,
    heap_radius,
    heap_reset,
    heap_sort,
)
from hedgerow.neighbors.search.points import write_direction
from hedgerow.neighbors.search.quantized.packing import (
    Float32s,
    Int32s,
    Layout,
    PackedPoints,
    pack_query,
    prefetch_row,
)
from hedgerow.neighbors.search.quantized.pending import (
    MAX_SCORE,
    PendingPoints,
    choose,
    drop_beyond,
    score_at_rank,
)
from hedgerow.neighbors.search.quantized.quantizer import Codes
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES, distance_to_box
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS, TILE_QUERIES, TileOperands
from hedgerow.neighbors.search.sorting import SortSpace

_BOX_CYCLES = 16
"""The rough cost of testing one query against one bounding box."""
_WORK_PER_CALL = 200_000_000
"""The kernel returns after roughly this many cycles, so that Ctrl-C is heard."""


class Slack(NamedTuple):
    """Bounds on the steps that rounding to codes can add to a distance. See ``_slack``."""

    point_error: float
    """The largest Euclidean rounding error of any point."""
    gain: float
    """The largest ratio of an error's p-norm to its Euclidean length."""
    on_boxes: float
    on_tiles: float
    on_codes: float
    """The p-norm of one step on each of the axes that a filter reads."""


class ScanIndex(NamedTuple):
    rows: Points
    scales: Floats
    touched: Flags
    """The parts of ``LazyPoints``. Where the last two are empty, the rows are the points."""
    codes: Codes
    """The points' whole codes, for filter 3. Empty if the panels already hold them."""
    order: Ints
    """The points' indices, panel by panel."""
    packed: PackedPoints
    """The panels, with the bounding boxes of all the tree's nodes."""
    height: int
    panel_cycles: float
    """The rough cost of the tiles for one query and one panel."""
    layout: Layout
    steps_per_unit: float
    slack: Slack
    longest: float
    """Under the inner product, the length of the longest point."""
    allowed: Ints
    """For each panel, a bit for each point that may be a neighbour."""


class QueryBatch(NamedTuple):
    """Some queries, and the scratch arrays for scanning them."""

    ids: Ints
    """Each query's index among all the queries."""
    own_panels: Ints
    codes: Codes
    errors: Floats
    spans: Floats
    """Under the inner product, each query's length times that of the longest point. Else empty."""
    own_height: int
    """A query starts with the panels under its ancestor of this height."""
    patience: int
    """A query is settled once it has this many points pending."""
    operands: TileOperands
    box_coordinates: Float32s
    box_limits: Float32s
    score_limits: Int32s
    """Each query's radius, as the largest distance to a box and the largest pending score."""
    selected: Ints
    n_selected: Ints
    """For each height, the queries that passed filter 1 at the current node, and their number."""
    box_savings: Floats
    """For each height, the cycles that testing boxes has saved of late, less what it cost."""
    pending: PendingPoints
    spare: SortSpace
    row: Codes
    direction: Floats


@kernel
def scan_batch(
    index: ScanIndex,
    metric: Metric,
    queries: Floats,
    radii: Floats,
    batch: QueryBatch,
    lists: NeighborLists,
    first_step: int,
) -> int:
    """Fill the lists of a batch's queries. Returns the step to resume from, or -1 when done.

    There is first a step to start each query, and then one for each leaf of the tree. The i-th leaf
    is ``middle ^ i``, which walks the tree depth first, with the middle query's side first.
    """
    size = len(batch.ids)
    n_leaves = 1 << index.height
    step = first_step
    work = 0
    middle = batch.own_panels[size // 2]
    panel_work = int(index.panel_cycles)
    n_spared = batch.patience // 2
    while step < size + n_leaves:
        if work > _WORK_PER_CALL:
            return step
        if step < size:
            _start_query(index, metric.p, batch, step, radii[batch.ids[step]], lists)
            work += _settle(index, metric, queries, batch, lists, step, n_spared) + panel_work
            step += 1
            continue
        panel = middle ^ (step - size)
        height = tiles.trailing_zeros(step - size | n_leaves)  # of the highest node not yet tested
        while _filter_by_box(index, metric.p, batch, panel, height) and height:
            height -= 1
        if batch.n_selected[height]:
            n_due = _filter_by_tiles(index, metric.p, batch, panel)
            work += panel_work * batch.n_selected[0]
            for query in batch.selected[0][:n_due]:
                work += _settle(index, metric, queries, batch, lists, query, n_spared)
        step += 1 << height
    n_spared -= n_spared  # a literal 0 would compile ``_settle`` again
    for query in range(size):
        _settle(index, metric, queries, batch, lists, query, n_spared)
        heap_sort(lists, batch.ids[query])
    return -1


@inline
def _start_query(
    index: ScanIndex, p: float, batch: QueryBatch, query: int, radius: float, lists: NeighborLists
) -> None:
    """Prepare a query for the filters, and run the tiles on the panels around it."""
    code, operands = batch.codes[query], batch.operands
    operands.terms[query] = pack_query(index.layout, code, operands.words[query], batch.row)
    for axis in range(GROUP_AXES):
        batch.box_coordinates[query, axis] = code[axis]
    heap_reset(lists, batch.ids[query], radius)
    _set_limits(index, p, batch, query, radius)
    batch.selected[0, 0], batch.n_selected[0], batch.pending.counts[query] = query, 1, 0
    first = batch.own_panels[query] >> batch.own_height << batch.own_height
    for panel in range(first, min(first + (1 << batch.own_height), len(index.packed.panels))):
        _filter_by_tiles(index, p, batch, panel)


@helper
def _set_limits(index: ScanIndex, p: float, batch: QueryBatch, query: int, radius: float) -> None:
    """Convert a query's radius to the largest value that passes each of the three filters."""
    if len(batch.spans):  # the radius among lifted points, with margins for rounding and underflow
        cosine = -(radius + 1e-280) / batch.spans[query]
        radius = index.longest * math.sqrt(min(max(2 - 2 * cosine, 0.0), 4.0) + 1e-9)
    steps = min(radius * index.steps_per_unit * (1 + 1e-9), 1e12)
    slack = index.slack
    error = (slack.point_error + batch.errors[query]) * slack.gain
    kind = index.layout.kind
    reach = steps + _slack(slack.on_boxes, error)
    batch.box_limits[query] = (reach * reach if 1 < p <= 2 else reach) * (1 + 1e-5)
    reach = steps + _slack(slack.on_tiles, error)
    if kind == tiles.POWER:
        # This tile takes the offset that divides its terms by ``reach ** p``, as a float's bits.
        log_offset = np.float32((127 - p * (127 + math.log2(reach))) * 2**23)
        batch.operands.limits[query], batch.score_limits[query] = log_offset.view(np.int32), 0
        return
    if kind != tiles.MAX:
        reach = (reach * reach if p == 2 else reach) / 2
    limit = int(min(reach, 1e12)) + 1
    if kind != tiles.MAX and kind != tiles.WRAPPED_DOT:  # these scores leave the query's term out
        limit -= batch.operands.terms[query]
    batch.operands.limits[query] = batch.score_limits[query] = min(limit, MAX_SCORE)
    if len(index.codes):
        batch.score_limits[query] = min((steps + _slack(slack.on_codes, error)) ** 2, MAX_SCORE)


@inline
def _slack(one_step_each: float, error: float) -> float:
    """The most steps that rounding to codes can add to a distance.

    There are two bounds. Point and query each move by at most half a step on each axis, and
    together by at most their measured ``error``. A margin covers floating-point error.
    """
    return 1.01 * min(one_step_each, error) + 0.01 * one_step_each


@inline
def _filter_by_box(index: ScanIndex, p: float, batch: QueryBatch, panel: int, height: int) -> int:
    """Select the queries whose radius meets a node's box (filter 1), and return their number.

    The node is the panel's ancestor at ``height``. A query is dropped at the panels around it,
    which were scanned first. Where the tests have not paid, boxes are tested only now and then.
    """
    node = ((1 << index.height) + panel) >> height
    n_queries = batch.n_selected[height + 1]
    low, high = index.packed.lows[node], index.packed.highs[node]
    queries, selected = batch.selected[height + 1], batch.selected[height]
    savings = batch.box_savings[height]
    cycles_below = index.panel_cycles * (1 << height)
    n_selected = 0
    if savings >= 0 or low[0] > high[0]:  # no query may reach an empty node
        for i in range(n_queries):
            query = np.uint64(queries[i])
            distance = distance_to_box(batch.box_coordinates[query], low, high, p)
            selected[np.uint64(n_selected)] = query
            n_selected += int(distance <= batch.box_limits[query])
        savings += (n_queries - n_selected) * cycles_below - n_queries * _BOX_CYCLES
    else:
        for i in range(n_queries):
            selected[i] = queries[i]
        n_selected = n_queries
        savings = savings + n_queries * cycles_below / 32
    batch.box_savings[height] = min(savings, 16 * _BOX_CYCLES * len(batch.ids))
    if height == batch.own_height:
        n_queries, n_selected = n_selected, 0
        for i in range(n_queries):
            query = np.uint64(selected[i])
            selected[np.uint64(n_selected)] = query
            n_selected += int(batch.own_panels[query] >> height != panel >> height)
    batch.n_selected[height] = n_selected
    return n_selected


@helper
def _filter_by_tiles(index: ScanIndex, p: float, batch: QueryBatch, panel: int) -> int:
    """Add a panel's points that pass the tiles (filter 2) to each selected query's pending list.

    It moves the queries that are then due to be settled to the front, and returns their number.
    """
    allowed = index.allowed[panel]
    if not allowed:
        return 0
    selected = batch.selected[0]
    n_selected = batch.n_selected[0]
    pending = batch.pending
    for i in range(n_selected, n_selected + TILE_QUERIES):  # pad the last tile
        selected[i] = selected[n_selected - 1]
    packed, terms = index.packed.panels[panel], index.packed.terms[panel]
    n_due = 0
    for first in range(0, n_selected, TILE_QUERIES):
        tile = selected[first : min(first + TILE_QUERIES, n_selected)]
        if not _run_tile(index.layout.kind, packed, terms, batch.operands, tile, p):
            continue
        for i in range(len(tile)):
            query = np.uint64(tile[i])
            mask = batch.operands.masks[i] & allowed
            count = np.uint64(pending.counts[query])
            while mask:
                lane = tiles.trailing_zeros(mask)
                position = panel * PANEL_POINTS + lane
                score = batch.operands.scores[i, np.uint64(lane)]
                if len(index.codes):  # filter 3
                    score = _code_distance(index.codes[index.order[position]], batch.codes[query])
                pending.positions[query, count], pending.scores[query, count] = position, score
                count += np.uint64(score <= batch.score_limits[query])
                mask &= mask - 1
            pending.counts[query], selected[np.uint64(n_due)] = count, query
            n_due += int(pending.counts[query] >= batch.patience)
    return n_due


@inline
def _run_tile(
    kind: int, panel: Codes, terms: Int32s, operands: TileOperands, queries: Ints, p: float
) -> int:
    """Set the operands' scores and masks for up to 4 queries, and return the masks' union."""
    if len(queries) == 1:
        if kind == tiles.DOT:
            return tiles.single_dot_tile(panel, terms, operands, queries, p)
        if kind == tiles.BYTE_DOT:
            return tiles.single_byte_dot_tile(panel, terms, operands, queries, p)
        if kind == tiles.WRAPPED_DOT:
            return tiles.single_wrapped_dot_tile(panel, terms, operands, queries, p)
    if kind == tiles.DOT:
        return tiles.dot_tile(panel, terms, operands, queries, p)
    if kind == tiles.BYTE_DOT:
        return tiles.byte_dot_tile(panel, terms, operands, queries, p)
    if kind == tiles.WRAPPED_DOT:
        return tiles.wrapped_dot_tile(panel, terms, operands, queries, p)
    if kind == tiles.BYTE_SUM:
        return tiles.byte_sum_tile(panel, terms, operands, queries, p)
    if kind == tiles.SUM:
        return tiles.sum_tile(panel, terms, operands, queries, p)
    if kind == tiles.MAX:
        return tiles.max_tile(panel, terms, operands, queries, p)
    return tiles.power_tile(panel, terms, operands, queries, p)


@inline
def _code_distance(one: Codes, other: Codes) -> np.int32:
    """The squared distance between two codes. The quantiser keeps it within 32 bits."""
    total = np.int32(0)
    for axis in range(len(one)):
        steps = np.int32(np.int16(one[axis] - other[axis]))
        total = np.int32(total + steps * steps)
    return total


@helper
def _settle(
    index: ScanIndex,
    metric: Metric,
    queries: Floats,
    batch: QueryBatch,
    lists: NeighborLists,
    query: int,
    n_spared: int,
) -> int:
    """Push a query's pending points with their exact distances (step 4), the k best scores first.

    It stops when at most ``n_spared`` are left within the limit. Returns the rough cycles spent.
    """
    pending = batch.pending
    query_id = batch.ids[query]
    n_verified = 0
    values = queries[query_id]
    k = lists.starts[query_id + 1] - lists.starts[query_id]
    ahead = min(16, 1 + 400 // len(values))  # how many rows to prefetch
    while pending.counts[query] > n_spared:
        limit, count = batch.score_limits[query], pending.counts[query]
        # Scores say nothing of a query so far out that its radius takes in all the codes.
        can_rank = limit < MAX_SCORE or heap_radius(lists, query_id) == math.inf
        if can_rank and count > k + 2 and not (n_verified or lists.collects):
            limit = score_at_rank(pending.scores[query][:count], k)
        points = pending.chosen[: choose(pending, query, limit)]
        distances = pending.distances[: len(points)]
        for i in range(len(points)):
            points[i] = index.order[np.uint64(points[i])]
            if i < ahead:
                prefetch_row(index.rows, points[i])
        for i in range(len(points)):
            if i + ahead < len(points):
                prefetch_row(index.rows, points[i + ahead])
            distances[i] = _distance(index, points[i], values, metric, batch.direction)
        heap_push_all(lists, query_id, distances, points, batch.spare)
        _set_limits(index, metric.p, batch, query, heap_radius(lists, query_id))
        pending.counts[query] = 0 if len(points) == count else count
        drop_beyond(pending, query, batch.score_limits[query])
        n_verified += len(points)
    return 4 * n_verified * len(values)


@inline
def _distance(
    index: ScanIndex, point: int, query: Floats, metric: Metric, direction: Floats
) -> float:
    """The exact distance of one point. It flags the blocks of a file that it reads."""
    row = index.rows[np.uint64(point)]
    if len(index.touched):
        start = point * len(row) * row.itemsize
        last = start + len(row) * row.itemsize - 1
        for block in range(start // BLOCK_BYTES, last // BLOCK_BYTES + 1):
            index.touched[block] = True
    if len(index.scales):
        write_direction(row, index.scales[np.uint64(point)], direction)
        return exact_distance(direction, query, metric)
    return exact_distance(row, query, metric)
