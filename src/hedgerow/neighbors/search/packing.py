"""Packing quantised codes into the memory layout that the scan's micro-kernels (*tiles*) read.

As in a BLAS matrix product, one operand is packed into *panels* and the other is broadcast.

- A panel holds 64 points, axis by axis, so that one vector load gives an axis of many points.
  Where one instruction multiplies and adds several axes, they are interleaved in 32 bits: two for
  ``DOT``, and four for the 8-bit tiles. The shape is (group of axes, point, axis in the group).
- A query is a row of 32-bit *words*, one for each group of axes, ready to broadcast.

For p = 2 a tile computes only ``a·b`` of ``|a|² + |b|² - 2 a·b``, and for p = 1 only the minima of
``sum(a) + sum(b) - 2 sum(min(a, b))``. The other two terms are computed here, once for each row.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.quantizer import Codes, Quantizer
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS
from hedgerow.neighbors.search.simd.vectors import aligned_zeros

Int32s = NDArray[np.int32]

_SIGN_BITS = 0x8080 - 2**16
"""Flipping these bits adds 128 to both bytes of an int16."""


class TileCodes(NamedTuple):
    """Rows' codes at the tiles' precision, and their sums over the axes that the tiles read."""

    codes: Codes
    """For 8-bit tiles, each int16 holds two coordinates."""
    squares: Ints
    sums: Ints
    """Each row's sum of squares, and its sum. For p = 1 the sum includes the unsigned offset."""
    max_error: float
    """The largest p-norm of any row's error from rounding to 8 bits, in the quantiser's steps."""


def _unsigned_offset(quantizer: Quantizer) -> int:
    """What is added to coordinates for the p = 1 tiles, which need them non-negative."""
    return {tiles.SUM: quantizer.max_code, tiles.BYTE_SUM: 128}.get(quantizer.tile_kind, 0)


def narrow_codes(quantizer: Quantizer, codes: Codes, pool: ThreadPool) -> TileCodes:
    """Round the codes to 8 bits if the tiles need that, and sum each row's leading axes."""
    in_bytes = quantizer.tile_kind in tiles.EIGHT_BIT
    width = -(-quantizer.n_tile_axes // 4) * 4 if in_bytes else quantizer.n_tile_axes
    coarse = np.zeros((len(codes), width * in_bytes), np.int8)
    squares, sums = np.empty((2, len(codes)), np.int64)

    def narrow_part(rows: slice) -> float:
        outputs = squares[rows], sums[rows]
        max_error = run(_round_to_bytes, codes[rows], quantizer, coarse[rows]) if in_bytes else 0.0
        run(_row_sums, (coarse if in_bytes else codes)[rows], width, *outputs)
        return max_error

    max_error = max(pool.map(narrow_part, slices(len(codes), 1 + len(codes) // pool.size)))
    sums += _unsigned_offset(quantizer) * width
    return TileCodes(coarse.view(np.int16) if in_bytes else codes, squares, sums, max_error)


@kernel
def _round_to_bytes(codes: Codes, quantizer: Quantizer, coarse: NDArray[np.int8]) -> float:
    """Write ``codes / tile_step``, rounded, and return the largest p-norm of a row's error."""
    largest, is_manhattan = 0, quantizer.tile_kind == tiles.BYTE_SUM
    scale, tile_step = np.float32(1 / quantizer.tile_step), np.int32(quantizer.tile_step)
    for row in range(len(codes)):
        fine, rounded, row_error = codes[row], coarse[row], np.int32(0)
        for axis in range(len(fine)):
            rounded[axis] = value = np.int32(np.rint(np.float32(fine[axis]) * scale))
            error = np.int32(value * tile_step - fine[axis])
            row_error = np.int32(row_error + (abs(error) if is_manhattan else error * error))
        largest = max(largest, int(row_error))
    return float(largest) if is_manhattan else math.sqrt(largest)


@kernel
def _row_sums(codes: NDArray[np.signedinteger], width: int, squares: Ints, sums: Ints) -> None:
    """Write each row's sum of squares, and its sum, over the first ``width`` axes.

    The quantiser's ``max_code`` keeps whichever of the two its tile uses within 32 bits.
    """
    for row in range(len(codes)):
        values, square, total = codes[row], np.int32(0), np.int32(0)
        for axis in range(width):
            value = np.int32(values[axis])
            square, total = np.int32(square + value * value), np.int32(total + value)
        squares[row], sums[row] = square, total


def pack_points(
    quantizer: Quantizer, tile_codes: TileCodes, order: Ints, pool: ThreadPool
) -> tuple[Codes, Int32s]:
    """The points in ``order`` as panels, and half of each one's own term of the distance."""
    kind, codes = quantizer.tile_kind, tile_codes.codes
    width = codes.shape[1] if kind in tiles.EIGHT_BIT else quantizer.n_tile_axes
    n_panels = -(-len(order) // PANEL_POINTS)
    panels = aligned_zeros((n_panels, width * PANEL_POINTS), np.int16)
    point_terms = aligned_zeros((n_panels * PANEL_POINTS,), np.int32)
    terms = tile_codes.sums if _unsigned_offset(quantizer) else tile_codes.squares
    point_terms[: len(order)] = terms[order] >> 1

    def fill(part: slice) -> None:
        point_ids = order[part.start * PANEL_POINTS : part.stop * PANEL_POINTS]
        run(_fill_panels, codes, point_ids, kind, quantizer.max_code, panels[part])

    pool.map(fill, slices(n_panels, 1 + n_panels // (4 * pool.size)))
    return panels, point_terms


@kernel
def _fill_panels(codes: Codes, point_ids: Ints, kind: int, max_code: int, panels: Codes) -> None:
    """Copy the points' codes into the panel layout, made unsigned where the tile needs that."""
    in_bytes = kind in tiles.EIGHT_BIT
    paired, offset = int(kind == tiles.DOT or in_bytes), max_code if kind == tiles.SUM else 0
    signs = _SIGN_BITS if in_bytes else 0
    for i in range(len(point_ids)):
        row, panel, lane = codes[point_ids[i]], panels[i // PANEL_POINTS], i % PANEL_POINTS
        for axis in range(len(panel) // PANEL_POINTS):
            position = (((axis >> paired) * PANEL_POINTS + lane) << paired) + (axis & paired)
            panel[np.uint64(position)] = (row[axis] + offset) ^ signs


def pack_queries(quantizer: Quantizer, tile_codes: TileCodes, rows: Ints) -> tuple[Int32s, Ints]:
    """The words of the queries in ``rows``, and each one's own term of the distance."""
    codes, squares, sums = tile_codes.codes[rows], tile_codes.squares[rows], tile_codes.sums[rows]
    if quantizer.tile_kind == tiles.BYTE_DOT:  # the panels' bytes are each offset by 128
        return codes.view(np.int32), squares + 256 * sums
    if quantizer.tile_kind == tiles.BYTE_SUM:
        return (codes ^ _SIGN_BITS).view(np.int32), sums
    leading = np.ascontiguousarray(codes[:, : quantizer.n_tile_axes])
    if quantizer.tile_kind == tiles.DOT:
        return leading.view(np.int32), squares
    if quantizer.tile_kind == tiles.POWER:
        return leading.astype(np.float32).view(np.int32), sums
    return (leading + _unsigned_offset(quantizer)).repeat(2, axis=1).view(np.int32), sums
