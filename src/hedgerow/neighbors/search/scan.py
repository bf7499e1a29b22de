"""Filter, then verify: the search for many columns.

Points are snapped to a grid and ordered into compact blocks. A query skips each block whose box
is out of reach, runs the tiles over the others, and computes true distances only to survivors.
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
from hedgerow.neighbors.search.grid import Cells, design_grid, snap
from hedgerow.neighbors.search.metric import Metric, Points, distance_from, power_between
from hedgerow.neighbors.search.nearest import Lists, begin, finish, offer, reach_of
from hedgerow.neighbors.search.panels import Heads, Words, heads_of, panels_of, words_of
from hedgerow.neighbors.search.partition import block_boxes, partition, visiting_order
from hedgerow.neighbors.search.simd.tiles import (
    BYTE_DOT,
    BYTE_SUM,
    DOT,
    IN_BYTES,
    MAX,
    PANEL,
    POWER,
    SUM,
    TILE,
    byte_dot_tile,
    byte_sum_tile,
    dot_tile,
    lowest_bit,
    max_tile,
    power_tile,
    sum_tile,
)

Singles = NDArray[np.float32]

_BLOCK = 2 * PANEL
_BOX_AXES = 16
_BATCH = 512
"""Queries that pass over a block together, while it is in the cache."""
_WORK_PER_CALL = 200_000_000
"""In rough cycles. The kernel then returns, so that Ctrl-C is heard."""
_LARGEST_LIMIT = 2**31 - 1


class _Blocks(NamedTuple):
    points: Points
    cells: Cells
    """Empty if the panels hold all that they do."""
    numbers: Ints
    """The points in the order of the blocks, which all that follows is in."""
    panels: Cells
    bases: Words
    """The part of a tile's score that depends on the point alone."""
    lows: Singles
    highs: Singles
    form: int
    steps_per_unit: float
    coarseness: int
    head_allowance: float = 0.0
    allowance: float = 0.0
    """How many steps rounding can add to a grid distance, over the head's axes and over all."""


class _Batch(NamedTuple):
    numbers: Ints
    homes: Ints
    cells: Cells
    words: Words
    bases: Ints
    corners: Singles
    """The queries' leading axes, an axis at a time."""
    limits: Words
    """For the tiles."""
    box_limits: Singles
    full_limits: Floats
    gaps: Singles
    chosen: Ints
    masks: Ints
    pairs: Ints
    """A query and a point that have passed the filters so far."""


class Scan:
    def __init__(self, points: Points, metric: Metric, pool: ThreadPool, k: int = 10) -> None:
        """The grid is designed for this ``k``, and serves any."""
        jit.expect(math.inf)  # the tiles have no plain form
        self._metric = metric
        with blas_on_one_thread():
            self._grid = grid = design_grid(points, metric, k)
        cells, self._moved = snap(grid, points, pool)
        self._n_leading = min(grid.n_head, _BOX_AXES)
        leading = cells[:, : self._n_leading].astype(np.float64)
        self._tree = partition(leading, np.ones(self._n_leading), _BLOCK, pool)
        order = self._tree.order
        lows, highs = (
            box.astype(np.float32) for box in block_boxes(leading.take(order, axis=0), _BLOCK)
        )
        heads = heads_of(grid, cells, pool)
        self._coarsely_moved = heads.moved
        checked = grid.n_head < grid.n_axes or grid.form in IN_BYTES
        self._blocks = _Blocks(
            points,
            cells if checked else cells[:0].copy(),
            order,
            *panels_of(grid, heads, order, pool),
            lows,
            highs,
            grid.form,
            1 / grid.step,
            grid.coarseness,
        )

    def _allowance(self, n_axes: int, moved: float) -> float:
        """Rounding moves each end by at most half a step on each axis, and both by ``moved``."""
        power = 1 / self._metric.p
        return (
            1.01 * min(n_axes**power, moved * n_axes ** max(0, power - 0.5)) + 0.01 * n_axes**power
        )

    def search(
        self, queries: Floats, reaches: Floats, lists: Lists, pool: ThreadPool, advance: Advance
    ) -> None:
        cells, moved = snap(self._grid, queries, pool)
        head, every = (
            self._allowance(axes, self._moved + moved)
            for axes in (self._grid.n_head, self._grid.n_axes)
        )
        heads = heads_of(self._grid, cells, pool)
        head += self._coarsely_moved + heads.moved
        blocks = self._blocks._replace(head_allowance=head, allowance=every)
        order, homes = visiting_order(self._tree, cells[:, : self._n_leading].astype(np.float64))

        def search_part(part: slice) -> None:
            batch, turn = self._batch(order[part], homes[part], cells[order[part]], heads), 0
            while turn >= 0:
                pool.check()
                turn = run(_search, blocks, self._metric, queries, reaches, batch, lists, turn)
            advance(part.stop - part.start)

        size = min(_BATCH, TILE * (1 + len(order) // (2 * TILE * pool.size)))
        pool.map(search_part, slices(len(order), size))

    def _batch(self, numbers: Ints, homes: Ints, cells: Cells, heads: Heads) -> _Batch:
        size = len(numbers)
        return _Batch(
            numbers,
            homes,
            cells,
            *words_of(self._grid, heads, numbers),
            np.ascontiguousarray(cells[:, : self._n_leading].T, np.float32),
            np.empty(size, np.int32),
            np.empty(size, np.float32),
            np.empty(size),
            np.empty(size, np.float32),
            np.empty(size + TILE, np.int64),
            np.empty(TILE, np.int64),
            np.empty((size * PANEL, 2), np.int64),
        )


@kernel
def _search(
    blocks: _Blocks,
    metric: Metric,
    queries: Floats,
    reaches: Floats,
    batch: _Batch,
    lists: Lists,
    first_turn: int,
) -> int:
    """Gives the turn to resume from, or -1.

    The first turns scan each query's own block, which sets a tight reach. Later ones take the
    blocks outward from the batch's middle.
    """
    size, n_blocks, work = len(batch.numbers), len(blocks.lows), 0
    middle = batch.homes[size // 2]
    for turn in range(first_turn, size + 2 * max(middle + 1, n_blocks - middle)):
        if work > _WORK_PER_CALL:
            return turn
        if turn < size:
            begin(lists, batch.numbers[turn], reaches[batch.numbers[turn]])
            _set_limits(blocks, metric.p, batch, turn, reaches[batch.numbers[turn]])
            block, batch.chosen[0], n_chosen = batch.homes[turn], turn, 1
        else:
            away = turn - size
            block = middle + (away // 2 if away % 2 == 0 else -(away + 1) // 2)
            n_chosen = (
                _choose_queries(blocks, metric.p, batch, block) if 0 <= block < n_blocks else 0
            )
        if n_chosen:
            work += _scan_block(blocks, metric, queries, batch, lists, block, n_chosen)
    for query in range(size):
        finish(lists, batch.numbers[query])
    return -1


@helper
def _set_limits(blocks: _Blocks, p: float, batch: _Batch, query: int, reach: float) -> None:
    """Turn a query's true reach into what each filter may let through."""
    steps = min(reach * blocks.steps_per_unit * (1 + 1e-9), 1e12)
    head = steps + blocks.head_allowance
    batch.full_limits[query] = (steps + blocks.allowance) ** (1 if p == 1 else 2)
    batch.box_limits[query] = (head * head if 1 < p <= 2 else head) * (1 + 1e-5)
    if blocks.form == POWER:
        shift = np.float32((127 - p * (127 + math.log2(head))) * 2**23)
        batch.limits[query] = shift.view(np.int32)
    else:
        head /= blocks.coarseness
        limit = (
            head
            if blocks.form == MAX
            else ((head * head if p == 2 else head) - batch.bases[query]) / 2
        )
        batch.limits[query] = min(math.floor(min(limit, 1e12)) + 1, _LARGEST_LIMIT)


@helper
def _choose_queries(blocks: _Blocks, p: float, batch: _Batch, block: int) -> int:
    """List the queries that can reach a block's box, in a norm that is never above theirs."""
    gaps, zero = batch.gaps, np.float32(0)
    for query in range(len(gaps)):
        gaps[query] = zero
    for axis in range(len(batch.corners)):
        low = blocks.lows[block, axis]
        high = blocks.highs[block, axis]
        corners = batch.corners[axis]
        for query in range(len(gaps)):
            corner = corners[query]
            inside = low if corner < low else corner
            gap = abs(corner - (high if inside > high else inside))
            if p > 2:
                gaps[query] = gap if gap > gaps[query] else gaps[query]
            else:
                gaps[query] += gap if p == 1 else gap * gap
    n_chosen = 0
    for query in range(len(gaps)):
        batch.chosen[np.uint64(n_chosen)] = query
        n_chosen += int(gaps[query] <= batch.box_limits[query]) & int(batch.homes[query] != block)
    return n_chosen


@inline
def _scan_block(
    blocks: _Blocks,
    metric: Metric,
    queries: Floats,
    batch: _Batch,
    lists: Lists,
    block: int,
    n_chosen: int,
) -> int:
    """Gives the work done."""
    for place in range(n_chosen, n_chosen + TILE):
        batch.chosen[place] = batch.chosen[n_chosen - 1]
    work = n_chosen * _BLOCK * (1 + batch.words.shape[1] // 2)
    first_panel = block * (_BLOCK // PANEL)
    for index in range(first_panel, min(first_panel + _BLOCK // PANEL, len(blocks.panels))):
        n_pairs = _filter_panel(blocks, metric.p, batch, index, n_chosen)
        if len(blocks.cells):
            n_pairs = _filter_pairs(blocks, batch, n_pairs)
        for pair in range(n_pairs):
            _verify(
                blocks, metric, queries, batch, lists, batch.pairs[pair, 0], batch.pairs[pair, 1]
            )
        work += 4 * n_pairs * queries.shape[1]
    return work


@inline
def _filter_panel(blocks: _Blocks, p: float, batch: _Batch, index: int, n_chosen: int) -> int:
    """List the pairs that survive the tiles. What the next step reads is fetched meanwhile."""
    panel, bases = blocks.panels[index], blocks.bases[index * PANEL :]
    numbers, n_pairs = blocks.numbers[index * PANEL :], 0
    real = (1 << len(numbers)) - 1 if len(numbers) < PANEL else -1
    for first in range(0, n_chosen, TILE):
        chosen = batch.chosen[first:]
        if not _run_tile(blocks.form, panel, bases, batch, chosen, p):
            continue
        for place in range(min(TILE, n_chosen - first)):
            mask = batch.masks[place] & real
            while mask:
                point = numbers[lowest_bit(mask)]
                mask &= mask - 1
                batch.pairs[n_pairs, 0], batch.pairs[n_pairs, 1] = chosen[place], point
                n_pairs += 1
                if len(blocks.cells):
                    _fetch_row(blocks.cells, point)
                else:
                    _fetch_row(blocks.points, point)
    return n_pairs


@inline
def _filter_pairs(blocks: _Blocks, batch: _Batch, n_pairs: int) -> int:
    """Keep the pairs that are within reach on the whole grid."""
    n_kept = 0
    for pair in range(n_pairs):
        query, point = batch.pairs[pair, 0], batch.pairs[pair, 1]
        if _steps(blocks.cells[point], batch.cells[query], blocks.form) <= batch.full_limits[query]:
            batch.pairs[n_kept, 0], batch.pairs[n_kept, 1] = query, point
            n_kept += 1
            _fetch_row(blocks.points, point)
    return n_kept


@inline
def _fetch_row(rows: Points, row: int) -> None:
    """Past its first few cache lines, the CPU follows a row by itself."""
    per_line = 64 // rows.itemsize
    for column in range(0, min(rows.shape[1] + per_line - 1, 9 * per_line), per_line):
        prefetch(rows, row * rows.shape[1] + column)


@inline
def _run_tile(form: int, panel: Cells, bases: Words, batch: _Batch, chosen: Ints, p: float) -> int:
    if form == DOT:
        return dot_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
    if form == BYTE_DOT:
        return byte_dot_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
    if form == BYTE_SUM:
        return byte_sum_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
    if form == SUM:
        return sum_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
    if form == MAX:
        return max_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
    return power_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)


@inline
def _verify(
    blocks: _Blocks,
    metric: Metric,
    queries: Floats,
    batch: _Batch,
    lists: Lists,
    query: int,
    point: int,
) -> None:
    number, row = batch.numbers[query], blocks.points[point]
    distance = distance_from(
        power_between(row, queries[number], metric), row, queries[number], metric
    )
    if offer(lists, number, distance, point):
        _set_limits(blocks, metric.p, batch, query, reach_of(lists, number))


@inline
def _steps(one: Cells, other: Cells, form: int) -> int:
    """The grid distance, squared unless p is 1. The grid's amplitude keeps it within 32 bits."""
    total = np.int32(0)
    for axis in range(len(one)):
        steps = np.int32(np.int16(one[axis] - other[axis]))
        total = np.int32(total + (abs(steps) if form == BYTE_SUM else steps * steps))
    return int(total)
