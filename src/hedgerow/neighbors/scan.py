"""Filter, then verify: the search for many columns.

Points are snapped to a grid and ordered into compact blocks. A query skips each block whose box
is out of reach, runs the tiles over the others, and computes true distances only to survivors.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow import _jit
from hedgerow._jit import Floats, Ints, helper, inline, kernel, run
from hedgerow._threads import Team, slices
from hedgerow.neighbors.grid import Cells, Grid, design_grid, snap
from hedgerow.neighbors.metric import Metric, Points, distance_from, power_between
from hedgerow.neighbors.nearest import Lists, begin, finish, offer, reach_of
from hedgerow.neighbors.partition import block_boxes, partition, visiting_order
from hedgerow.neighbors.tiles import (
    DOT,
    MAX,
    PANEL,
    POWER,
    SUM,
    TILE,
    dot_tile,
    lowest_bit,
    max_tile,
    power_tile,
    sum_tile,
)

Words = NDArray[np.int32]
Singles = NDArray[np.float32]

_BLOCK = 4 * PANEL
_BOX_AXES = 16
_BATCH = 256
"""Queries that pass over a block together, while it is in the cache."""
_WORK_PER_CALL = 200_000_000
"""In rough cycles. The kernel then returns, so that Ctrl-C is heard."""
_LARGEST_LIMIT = 2**31 - 1


class _Blocks(NamedTuple):
    """Everything is in the order of the blocks."""

    points: Points
    numbers: Ints
    cells: Cells
    """Empty if the panels hold every axis."""
    panels: Cells
    bases: Words
    """The part of a tile's score that depends on the point alone."""
    lows: Singles
    highs: Singles
    form: int
    steps_per_unit: float
    head_allowance: float
    allowance: float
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


class Scan:
    def __init__(self, points: Points, metric: Metric, team: Team, k: int = 10) -> None:
        """The grid is designed for this ``k``, and serves any."""
        _jit.expect(math.inf)  # the tiles have no plain form
        self._metric = metric
        self._grid = grid = design_grid(points, metric, k)
        cells, self._moved = snap(grid, points, team)
        self._n_leading = min(grid.n_head, _BOX_AXES)
        leading = cells[:, : self._n_leading].astype(np.float64)
        self._tree = partition(leading, np.ones(self._n_leading), _BLOCK, team)
        order = self._tree.order
        lows, highs = (
            box.astype(np.float32) for box in block_boxes(leading.take(order, axis=0), _BLOCK)
        )
        cells = cells.take(order, axis=0)
        n_panels = -(-len(points) // PANEL)
        panels = np.zeros((n_panels, grid.n_head * PANEL), np.int16)
        bases = np.zeros(n_panels * PANEL, np.int32)
        run(_fill_panels, cells, grid.form, grid.amplitude, panels, bases)
        tail = cells if grid.n_head < grid.n_axes else cells[:0].copy()
        self._blocks = _Blocks(
            points.take(order, axis=0),
            order,
            tail,
            panels,
            bases,
            lows,
            highs,
            grid.form,
            1 / grid.step,
            0.0,
            0.0,
        )

    def _allowance(self, n_axes: int, moved: float) -> float:
        """Rounding moves each end by at most half a step on each axis, and both by ``moved``."""
        power = 1 / self._metric.p
        return (
            1.01 * min(n_axes**power, moved * n_axes ** max(0, power - 0.5)) + 0.01 * n_axes**power
        )

    def search(self, queries: Floats, reaches: Floats, lists: Lists, team: Team) -> None:
        cells, moved = snap(self._grid, queries, team)
        head, every = (
            self._allowance(axes, self._moved + moved)
            for axes in (self._grid.n_head, self._grid.n_axes)
        )
        blocks = self._blocks._replace(head_allowance=head, allowance=every)
        order, homes = visiting_order(self._tree, cells[:, : self._n_leading].astype(np.float64))

        def search_part(part: slice) -> None:
            batch, turn = self._batch(order[part], homes[part], cells[order[part]]), 0
            while turn >= 0:
                team.check()
                turn = run(_search, blocks, self._metric, queries, reaches, batch, lists, turn)

        size = min(_BATCH, TILE * (1 + len(order) // (2 * TILE * team.size)))
        team.map(search_part, slices(len(order), size))

    def _batch(self, numbers: Ints, homes: Ints, cells: Cells) -> _Batch:
        size = len(numbers)
        return _Batch(
            numbers,
            homes,
            cells,
            *_words_and_bases(self._grid, cells[:, : self._grid.n_head]),
            np.ascontiguousarray(cells[:, : self._n_leading].T, np.float32),
            np.empty(size, np.int32),
            np.empty(size, np.float32),
            np.empty(size),
            np.empty(size, np.float32),
            np.empty(size + TILE, np.int64),
            np.empty(TILE, np.int64),
        )


def _words_and_bases(grid: Grid, head: Cells) -> tuple[Words, Ints]:
    wide = head.astype(np.int64) + (grid.amplitude if grid.form == SUM else 0)
    if grid.form == DOT:
        return np.ascontiguousarray(head).view(np.int32), (wide * wide).sum(axis=1)
    words = (
        head.astype(np.float32) if grid.form == POWER else wide.astype(np.int16).repeat(2, axis=1)
    )
    return words.view(np.int32), wide.sum(axis=1)


@kernel
def _fill_panels(cells: Cells, form: int, amplitude: int, panels: Cells, bases: Words) -> None:
    n_head, shift = panels.shape[1] // PANEL, amplitude if form == SUM else 0
    for place in range(len(cells)):
        row, panel, lane, base = cells[place], panels[place // PANEL], place % PANEL, 0
        for axis in range(n_head):
            value = row[axis] + shift
            at = (
                (axis >> 1) * 2 * PANEL + 2 * lane + (axis & 1)
                if form == DOT
                else axis * PANEL + lane
            )
            panel[np.uint64(at)] = value
            base += value * value if form == DOT else value
        bases[place] = base >> 1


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
    batch.full_limits[query] = (steps + blocks.allowance) ** 2
    batch.box_limits[query] = (head * head if 1 < p <= 2 else head) * (1 + 1e-5)
    if blocks.form == POWER:
        shift = np.float32((127 - p * (127 + math.log2(head))) * 2**23)
        batch.limits[query] = shift.view(np.int32)
    else:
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
    for place in range(n_chosen, n_chosen + TILE):
        batch.chosen[place] = batch.chosen[n_chosen - 1]
    work = n_chosen * _BLOCK * (1 + batch.words.shape[1] // 2)
    first_panel = block * (_BLOCK // PANEL)
    for index in range(first_panel, min(first_panel + _BLOCK // PANEL, len(blocks.panels))):
        panel, bases = blocks.panels[index], blocks.bases[index * PANEL :]
        real = (1 << min(PANEL, len(blocks.numbers) - index * PANEL)) - 1
        for first in range(0, n_chosen, TILE):
            chosen = batch.chosen[first:]
            if not _run_tile(blocks.form, panel, bases, batch, chosen, metric.p):
                continue
            for place in range(min(TILE, n_chosen - first)):
                mask = batch.masks[place] & real
                while mask:
                    at = index * PANEL + lowest_bit(mask)
                    mask &= mask - 1
                    work += 4 * queries.shape[1]
                    _verify(blocks, metric, queries, batch, lists, chosen[place], at)
    return work


@inline
def _run_tile(form: int, panel: Cells, bases: Words, batch: _Batch, chosen: Ints, p: float) -> int:
    if form == DOT:
        return dot_tile(panel, bases, batch.words, chosen, batch.limits, p, batch.masks)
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
    at: int,
) -> None:
    if (
        len(blocks.cells)
        and _squared_steps(blocks.cells[at], batch.cells[query]) > batch.full_limits[query]
    ):
        return
    number, point = batch.numbers[query], blocks.points[at]
    distance = distance_from(
        power_between(point, queries[number], metric), point, queries[number], metric
    )
    if offer(lists, number, distance, blocks.numbers[at]):
        _set_limits(blocks, metric.p, batch, query, reach_of(lists, number))


@inline
def _squared_steps(one: Cells, other: Cells) -> int:
    """The grid's amplitude is chosen so that this fits 32 bits."""
    squares = np.int32(0)
    for axis in range(len(one)):
        steps = np.int16(one[axis] - other[axis])
        squares = np.int32(squares + np.int32(steps) * np.int32(steps))
    return int(squares)
