"""Grid coordinates laid out as the tiles read them: points in panels, and queries as words."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.grid import Cells, Grid
from hedgerow.neighbors.search.simd.tiles import (
    BYTE_DOT,
    BYTE_SUM,
    DOT,
    IN_BYTES,
    PANEL,
    POWER,
    SUM,
)
from hedgerow.neighbors.search.simd.vectors import aligned

Words = NDArray[np.int32]

_SIGNS = 0x8080 - 2**16
"""Flipping these bits adds 128 to both bytes of a cell."""


class Heads(NamedTuple):
    """The axes that the tiles look at, for each row."""

    cells: Cells
    """In the 8-bit forms, each holds two coordinates."""
    squares: Ints
    sums: Ints
    """Of the coordinates as the tiles read them, which for p = 1 are shifted above 0."""
    moved: float
    """The longest way, in the grid's steps, that rounding to 8 bits moved a row."""


def _shift(grid: Grid) -> int:
    return {SUM: grid.amplitude, BYTE_SUM: 128}.get(grid.form, 0)


def heads_of(grid: Grid, cells: Cells, pool: ThreadPool) -> Heads:
    in_bytes = grid.form in IN_BYTES
    width = -(-grid.n_head // 4) * 4 if in_bytes else grid.n_head
    coarse = np.zeros((len(cells), width * in_bytes), np.int8)
    squares, sums = np.empty((2, len(cells)), np.int64)

    def measure(rows: slice) -> float:
        found = squares[rows], sums[rows]
        moved = run(_round, cells[rows], grid, coarse[rows]) if in_bytes else 0.0
        run(_add_up, (coarse if in_bytes else cells)[rows], width, *found)
        return moved

    moved = max(pool.map(measure, slices(len(cells), 1 + len(cells) // pool.size)))
    sums += _shift(grid) * width
    return Heads(coarse.view(np.int16) if in_bytes else cells, squares, sums, moved)


@kernel
def _round(cells: Cells, grid: Grid, coarse: NDArray[np.int8]) -> float:
    most, scale, coarseness = 0, np.float32(1 / grid.coarseness), np.int32(grid.coarseness)
    for row in range(len(cells)):
        fine, rounded, moved = cells[row], coarse[row], np.int32(0)
        for axis in range(len(fine)):
            rounded[axis] = value = np.int32(np.rint(np.float32(fine[axis]) * scale))
            error = np.int32(value * coarseness - fine[axis])
            moved = np.int32(moved + (abs(error) if grid.form == BYTE_SUM else error * error))
        most = max(most, int(moved))
    return float(most) if grid.form == BYTE_SUM else math.sqrt(most)


@kernel
def _add_up(cells: NDArray[np.signedinteger], width: int, squares: Ints, sums: Ints) -> None:
    """The grid's amplitude keeps the sums that its form uses within 32 bits."""
    for row in range(len(cells)):
        values, square, total = cells[row], np.int32(0), np.int32(0)
        for axis in range(width):
            value = np.int32(values[axis])
            square, total = np.int32(square + value * value), np.int32(total + value)
        squares[row], sums[row] = square, total


def panels_of(grid: Grid, heads: Heads, order: Ints, pool: ThreadPool) -> tuple[Cells, Words]:
    """The panels, and the part of each point's score that depends on it alone."""
    width = heads.cells.shape[1] if grid.form in IN_BYTES else grid.n_head
    n_panels = -(-len(order) // PANEL)
    panels = aligned((n_panels, width * PANEL), np.int16)
    bases = aligned((n_panels * PANEL,), np.int32)
    bases[: len(order)] = (heads.sums if _shift(grid) else heads.squares)[order] >> 1

    def fill(some: slice) -> None:
        numbers = order[some.start * PANEL : some.stop * PANEL]
        run(_fill_panels, heads.cells, numbers, grid.form, grid.amplitude, panels[some])

    pool.map(fill, slices(n_panels, 1 + n_panels // (4 * pool.size)))
    return panels, bases


@kernel
def _fill_panels(cells: Cells, numbers: Ints, form: int, amplitude: int, panels: Cells) -> None:
    in_bytes = form in IN_BYTES
    paired, shift = int(form == DOT or in_bytes), amplitude if form == SUM else 0
    signs = _SIGNS if in_bytes else 0
    for place in range(len(numbers)):
        row, panel, lane = cells[numbers[place]], panels[place // PANEL], place % PANEL
        for axis in range(len(panel) // PANEL):
            at = (((axis >> paired) * PANEL + lane) << paired) + (axis & paired)
            panel[np.uint64(at)] = (row[axis] + shift) ^ signs


def words_of(grid: Grid, heads: Heads, rows: Ints) -> tuple[Words, Ints]:
    """For these queries: their words, and the part of each one's score that depends on it alone."""
    cells, squares, sums = heads.cells[rows], heads.squares[rows], heads.sums[rows]
    if grid.form == BYTE_DOT:  # the panels' bytes are each 128 too high
        return cells.view(np.int32), squares + 256 * sums
    if grid.form == BYTE_SUM:
        return (cells ^ _SIGNS).view(np.int32), sums
    head = np.ascontiguousarray(cells[:, : grid.n_head])
    if grid.form == DOT:
        return head.view(np.int32), squares
    if grid.form == POWER:
        return head.astype(np.float32).view(np.int32), sums
    return (head + _shift(grid)).repeat(2, axis=1).view(np.int32), sums
