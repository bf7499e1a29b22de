"""The quantised scan: the search method for many columns. It filters cheaply, then verifies.

Each point is quantised to a *code* of 16-bit integers, one for each *axis* (see ``quantizer``). An
axis is a scaled numeric column, one of a categorical column's one-hot indicators or, for p = 2, a
principal component of those. Axes are in order of decreasing variance, so the first or *leading*
ones say most about a distance. Distances between codes are measured in quantisation *steps*.

The points are ordered so that nearby ones share a *block* of 128, which is packed as two *panels*
of 64 (see ``packing``). A *tile* is the micro-kernel that compares 4 queries with one panel (see
``simd.tiles``). It gives each pair a *score*, which grows with the distance between their codes,
and passes those within the query's limit. ``tile_kind`` says which tile is used: ``DOT`` for
p = 2, ``SUM`` for p = 1, ``MAX`` for p above 50 and ``POWER`` for any other p. ``BYTE_DOT`` and
``BYTE_SUM`` are 8-bit forms of the first two. ``narrow_codes`` prepares codes for the tile: it
rounds them to 8 bits if need be, and sums the part of the score that depends on one row alone.

Tiles exist only as machine code. So the scan calls ``jit.expect(math.inf)``, which announces
endless work: from then on, kernels are compiled and never run as plain Python.

A query's *radius* is the distance of its k-th nearest point so far. For each batch of queries::

    scan each query's own block, to start with a small radius
    for each block, outward from the middle of the batch:
        1. select the queries whose radius meets the block's bounding box
        2. run the tiles, on the codes' leading axes or at 8 bits, to list (query, point) pairs
        3. if the tiles saw less than the whole codes, drop the pairs that those rule out
        4. compute the exact distance of each remaining pair, and push it on the query's heap

Why the answer is exact: but for rounding, the quantiser never lengthens a distance, and ``slack``
bounds what rounding can add. So for every pair::

    distance between codes <= true distance / step + slack

Filters 1 to 3 each test a lower bound of the left side against ``radius / step + slack``, so they
drop only points that are strictly beyond the radius. Every distance that is returned comes from
step 4, in float64. A poor quantiser lets more pairs through, and costs only time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, helper, inline, kernel, run
from hedgerow._runtime.prefetch import prefetch
from hedgerow._runtime.progress import Advance
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread, slices
from hedgerow.neighbors.search import packing
from hedgerow.neighbors.search.metric import Metric, Points, exact_distance
from hedgerow.neighbors.search.nearest import (
    NeighborLists,
    heap_push,
    heap_radius,
    heap_reset,
    heap_sort,
)
from hedgerow.neighbors.search.packing import Int32s, TileCodes
from hedgerow.neighbors.search.quantizer import Codes, quantize, train_quantizer
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS, TILE_QUERIES
from hedgerow.neighbors.search.split_tree import bounding_boxes, build_split_tree, sort_by_leaf

Float32s = NDArray[np.float32]

_BLOCK_PANELS = 2
_BLOCK_POINTS = _BLOCK_PANELS * PANEL_POINTS
_MAX_BOX_AXES = 16
_BATCH_QUERIES = 512
"""This many queries pass over a block together, while it is in the cache."""
_WORK_PER_CALL = 200_000_000
"""The kernel returns after roughly this many cycles, so that Ctrl-C is heard."""
_INT32_MAX = 2**31 - 1


class _ScanIndex(NamedTuple):
    points: Points
    codes: Codes
    """For filter 3. Empty if the panels hold the whole codes."""
    order: Ints
    """The points' indices, block by block. The next four arrays are in this order."""
    panels: Codes
    point_terms: Int32s
    """The term of a tile's score that depends on the point alone."""
    lows: Float32s
    highs: Float32s
    """The corners of each block's bounding box, with shape (block, leading axis)."""
    tile_kind: int
    steps_per_unit: float
    tile_step: int
    """One unit of the tiles' coordinates, in steps. It is above 1 for 8-bit tiles."""
    tile_slack: float = 0.0
    code_slack: float = 0.0
    """The most steps that rounding adds to a distance: in the tiles, and between whole codes."""


class _QueryBatch(NamedTuple):
    """Some queries, and the scratch arrays for scanning them."""

    ids: Ints
    """Each query's index among all the queries."""
    own_blocks: Ints
    codes: Codes
    words: Int32s
    """The queries as the tiles read them."""
    query_terms: Ints
    """The term of a tile's score that depends on the query alone."""
    box_coordinates: Float32s
    """The codes' leading axes, with shape (axis, query)."""
    tile_limits: Int32s
    box_limits: Float32s
    code_limits: Floats
    """Each query's radius, converted to the largest value that passes each filter."""
    box_distances: Float32s
    selected: Ints
    """The queries that passed filter 1 for the current block."""
    masks: Ints
    """A tile's output: for each of its queries, a bit for each point that passed."""
    pairs: Ints
    """The (query, point) pairs of the current panel that have passed the filters so far."""


class QuantizedScan:
    """Quantises and packs the points, and runs the scan kernel on a pool of threads."""

    def __init__(self, points: Points, metric: Metric, pool: ThreadPool, k: int = 10) -> None:
        """The quantiser is tuned for ``k`` neighbours, but serves any number."""
        jit.expect(math.inf)  # the tiles cannot run as plain Python
        self._metric = metric
        with blas_on_one_thread():
            self._quantizer = quantizer = train_quantizer(points, metric, k)
        codes, self._code_error = quantize(quantizer, points, pool)
        self._n_box_axes = min(quantizer.n_tile_axes, _MAX_BOX_AXES)
        leading = codes[:, : self._n_box_axes].astype(np.float64)
        self._tree = build_split_tree(leading, np.ones(self._n_box_axes), _BLOCK_POINTS, pool)
        order = self._tree.order
        lows, highs = bounding_boxes(leading.take(order, axis=0), _BLOCK_POINTS)
        tile_codes = packing.narrow_codes(quantizer, codes, pool)
        self._tile_error = tile_codes.max_error
        partial = quantizer.n_tile_axes < quantizer.n_axes or quantizer.tile_kind in tiles.EIGHT_BIT
        self._index = _ScanIndex(
            points,
            codes if partial else codes[:0].copy(),
            order,
            *packing.pack_points(quantizer, tile_codes, order, pool),
            lows.astype(np.float32),
            highs.astype(np.float32),
            quantizer.tile_kind,
            1 / quantizer.step,
            quantizer.tile_step,
        )

    def _slack(self, n_axes: int, error: float) -> float:
        """The most steps that rounding to codes can add to a distance over ``n_axes`` axes.

        There are two bounds. Point and query each move by at most half a step on each axis, and
        together by at most the Euclidean length ``error``. A margin covers floating-point error.
        """
        exponent = 1 / self._metric.p
        bound = min(n_axes**exponent, error * n_axes ** max(0, exponent - 0.5))
        return 1.01 * bound + 0.01 * n_axes**exponent

    def search(
        self,
        queries: Floats,
        radii: Floats,
        lists: NeighborLists,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        """Fill each query's list with the nearest points within its radius."""
        quantizer = self._quantizer
        codes, error = quantize(quantizer, queries, pool)
        tile_codes = packing.narrow_codes(quantizer, codes, pool)
        tile_slack = self._slack(quantizer.n_tile_axes, self._code_error + error)
        tile_slack += self._tile_error + tile_codes.max_error
        code_slack = self._slack(quantizer.n_axes, self._code_error + error)
        index = self._index._replace(tile_slack=tile_slack, code_slack=code_slack)
        ids, own_blocks = sort_by_leaf(self._tree, codes[:, : self._n_box_axes].astype(np.float64))

        def search_part(part: slice) -> None:
            batch, visit = self._batch(ids[part], own_blocks[part], codes[ids[part]], tile_codes), 0
            while visit >= 0:
                pool.check()
                visit = run(_search, index, self._metric, queries, radii, batch, lists, visit)
            advance(part.stop - part.start)

        size = min(_BATCH_QUERIES, TILE_QUERIES * (1 + len(ids) // (2 * TILE_QUERIES * pool.size)))
        pool.map(search_part, slices(len(ids), size))

    def _batch(self, ids: Ints, blocks: Ints, codes: Codes, tile_codes: TileCodes) -> _QueryBatch:
        size = len(ids)
        return _QueryBatch(
            ids,
            blocks,
            codes,
            *packing.pack_queries(self._quantizer, tile_codes, ids),
            box_coordinates=np.ascontiguousarray(codes[:, : self._n_box_axes].T, np.float32),
            tile_limits=np.empty(size, np.int32),
            box_limits=np.empty(size, np.float32),
            code_limits=np.empty(size),
            box_distances=np.empty(size, np.float32),
            selected=np.empty(size + TILE_QUERIES, np.int64),
            masks=np.empty(TILE_QUERIES, np.int64),
            pairs=np.empty((size * PANEL_POINTS, 2), np.int64),
        )


@kernel
def _search(
    index: _ScanIndex,
    metric: Metric,
    queries: Floats,
    radii: Floats,
    batch: _QueryBatch,
    lists: NeighborLists,
    first_visit: int,
) -> int:
    """Fill the lists of a batch's queries. Returns the visit to resume from, or -1 when done.

    Each visit scans one block. There is first a visit for each query, to its own block. The rest
    alternate to the right and left of the middle query's block, and serve the whole batch.
    """
    size, n_blocks, work = len(batch.ids), len(index.lows), 0
    middle = batch.own_blocks[size // 2]
    for visit in range(first_visit, size + 2 * max(middle + 1, n_blocks - middle)):
        if work > _WORK_PER_CALL:
            return visit
        if visit < size:
            heap_reset(lists, batch.ids[visit], radii[batch.ids[visit]])
            _set_limits(index, metric.p, batch, visit, radii[batch.ids[visit]])
            block, batch.selected[0], n_selected = batch.own_blocks[visit], visit, 1
        else:
            offset = visit - size
            block = middle + (offset // 2 if offset % 2 == 0 else -(offset + 1) // 2)
            exists = 0 <= block < n_blocks
            n_selected = _filter_by_box(index, metric.p, batch, block) if exists else 0
        if n_selected:
            work += _scan_block(index, metric, queries, batch, lists, block, n_selected)
    for query in range(size):
        heap_sort(lists, batch.ids[query])
    return -1


@helper
def _set_limits(index: _ScanIndex, p: float, batch: _QueryBatch, query: int, radius: float) -> None:
    """Convert a query's radius to the largest value that passes each of the three filters."""
    steps = min(radius * index.steps_per_unit * (1 + 1e-9), 1e12)
    bound = steps + index.tile_slack
    batch.code_limits[query] = (steps + index.code_slack) ** (1 if p == 1 else 2)
    batch.box_limits[query] = (bound * bound if 1 < p <= 2 else bound) * (1 + 1e-5)
    if index.tile_kind == tiles.POWER:
        # This tile takes the offset that divides its terms by ``bound ** p``, as a float's bits.
        log_offset = np.float32((127 - p * (127 + math.log2(bound))) * 2**23)
        batch.tile_limits[query] = log_offset.view(np.int32)
    else:
        bound /= index.tile_step
        if index.tile_kind != tiles.MAX:  # the score is (reduced distance - query term) / 2
            bound = ((bound * bound if p == 2 else bound) - batch.query_terms[query]) / 2
        batch.tile_limits[query] = min(math.floor(min(bound, 1e12)) + 1, _INT32_MAX)


@helper
def _filter_by_box(index: _ScanIndex, p: float, batch: _QueryBatch, block: int) -> int:
    """Filter 1: select the queries whose radius meets a block's box, and return their number.

    The distance to the box is taken in the 1-norm, the squared 2-norm or the maximum norm:
    the first of them that never exceeds the p-norm. A query's own block has been scanned already.
    """
    distances, zero = batch.box_distances, np.float32(0)
    for query in range(len(distances)):
        distances[query] = zero
    for axis in range(len(batch.box_coordinates)):
        low = index.lows[block, axis]
        high = index.highs[block, axis]
        values = batch.box_coordinates[axis]
        for query in range(len(distances)):
            value = values[query]
            clipped = low if value < low else value
            excess = abs(value - (high if clipped > high else clipped))
            if p > 2:
                distances[query] = excess if excess > distances[query] else distances[query]
            else:
                distances[query] += excess if p == 1 else excess * excess
    n_selected = 0
    for query in range(len(distances)):
        batch.selected[np.uint64(n_selected)] = query
        is_near = distances[query] <= batch.box_limits[query]
        n_selected += int(is_near) & int(batch.own_blocks[query] != block)
    return n_selected


@inline
def _scan_block(
    index: _ScanIndex,
    metric: Metric,
    queries: Floats,
    batch: _QueryBatch,
    lists: NeighborLists,
    block: int,
    n_selected: int,
) -> int:
    """Steps 2 to 4, for one block and the selected queries. Returns the rough cycles spent."""
    for i in range(n_selected, n_selected + TILE_QUERIES):  # pad the last tile
        batch.selected[i] = batch.selected[n_selected - 1]
    work = n_selected * _BLOCK_POINTS * (1 + batch.words.shape[1] // 2)
    first_panel = block * _BLOCK_PANELS
    for panel in range(first_panel, min(first_panel + _BLOCK_PANELS, len(index.panels))):
        n_pairs = _filter_by_tiles(index, metric.p, batch, panel, n_selected)
        if len(index.codes):
            n_pairs = _filter_by_codes(index, batch, n_pairs)
        for pair in range(n_pairs):
            query, point = batch.pairs[pair, 0], batch.pairs[pair, 1]
            query_id = batch.ids[query]
            distance = exact_distance(index.points[point], queries[query_id], metric)
            if heap_push(lists, query_id, distance, point):
                _set_limits(index, metric.p, batch, query, heap_radius(lists, query_id))
        work += 4 * n_pairs * queries.shape[1]
    return work


@inline
def _filter_by_tiles(
    index: _ScanIndex, p: float, batch: _QueryBatch, panel: int, n_selected: int
) -> int:
    """Filter 2: list the pairs that pass the tiles, and return their number.

    It also prefetches the rows that the next step will read.
    """
    packed, terms = index.panels[panel], index.point_terms[panel * PANEL_POINTS :]
    point_ids, n_pairs = index.order[panel * PANEL_POINTS :], 0
    not_padding = (1 << len(point_ids)) - 1 if len(point_ids) < PANEL_POINTS else -1
    for first in range(0, n_selected, TILE_QUERIES):
        selected = batch.selected[first:]
        if not _run_tile(index.tile_kind, packed, terms, batch, selected, p):
            continue
        for i in range(min(TILE_QUERIES, n_selected - first)):
            mask = batch.masks[i] & not_padding
            while mask:
                point = point_ids[tiles.trailing_zeros(mask)]
                mask &= mask - 1
                batch.pairs[n_pairs, 0], batch.pairs[n_pairs, 1] = selected[i], point
                n_pairs += 1
                if len(index.codes):
                    _prefetch_row(index.codes, point)
                else:
                    _prefetch_row(index.points, point)
    return n_pairs


@inline
def _filter_by_codes(index: _ScanIndex, batch: _QueryBatch, n_pairs: int) -> int:
    """Filter 3: keep the pairs whose whole codes are within the limit, and return their number."""
    n_kept = 0
    for pair in range(n_pairs):
        query, point = batch.pairs[pair, 0], batch.pairs[pair, 1]
        distance = _code_distance(index.codes[point], batch.codes[query], index.tile_kind)
        if distance <= batch.code_limits[query]:
            batch.pairs[n_kept, 0], batch.pairs[n_kept, 1] = query, point
            n_kept += 1
            _prefetch_row(index.points, point)
    return n_kept


@inline
def _prefetch_row(rows: Points, row: int) -> None:
    """Prefetch a row's first cache lines. The CPU's own prefetcher follows on from there."""
    per_line = 64 // rows.itemsize
    for column in range(0, min(rows.shape[1] + per_line - 1, 9 * per_line), per_line):
        prefetch(rows, row * rows.shape[1] + column)


@inline
def _run_tile(
    kind: int, panel: Codes, terms: Int32s, batch: _QueryBatch, selected: Ints, p: float
) -> int:
    """Set ``batch.masks`` for the first 4 selected queries, and return the masks' union."""
    words, limits, masks = batch.words, batch.tile_limits, batch.masks
    if kind == tiles.DOT:
        return tiles.dot_tile(panel, terms, words, selected, limits, p, masks)
    if kind == tiles.BYTE_DOT:
        return tiles.byte_dot_tile(panel, terms, words, selected, limits, p, masks)
    if kind == tiles.BYTE_SUM:
        return tiles.byte_sum_tile(panel, terms, words, selected, limits, p, masks)
    if kind == tiles.SUM:
        return tiles.sum_tile(panel, terms, words, selected, limits, p, masks)
    if kind == tiles.MAX:
        return tiles.max_tile(panel, terms, words, selected, limits, p, masks)
    return tiles.power_tile(panel, terms, words, selected, limits, p, masks)


@inline
def _code_distance(one: Codes, other: Codes, tile_kind: int) -> int:
    """The Manhattan distance between two codes for p = 1, or else the squared Euclidean one.

    The quantiser's ``max_code`` keeps the sum within 32 bits.
    """
    total = np.int32(0)
    for axis in range(len(one)):
        steps = np.int32(np.int16(one[axis] - other[axis]))
        total = np.int32(total + (abs(steps) if tile_kind == tiles.BYTE_SUM else steps * steps))
    return int(total)
