"""Packing quantised codes into the memory layout that the scan's micro-kernels (*tiles*) read.

As in a BLAS matrix product, one operand is packed into *panels* and the other is broadcast.

- A panel holds 64 points, axis by axis, so that one vector load gives an axis of many points.
  Where one instruction multiplies and adds several axes, they stay together as a *group*: two for
  ``DOT`` and ``WRAPPED_DOT``, and four with VNNI. The shape is (group, point, axis in the group).
- A query is a row of 32-bit *words*, one for each group, ready to broadcast. A group of 16 bits
  fills its word twice.

For p = 2 a tile computes only ``a·b`` of ``|a|² + |b|² - 2 a·b``, and for p = 1 only the minima of
``sum(a) + sum(b) - 2 sum(min(a, b))``. The other two terms are computed here, once for each row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.intrinsics import AHEAD, prefetch
from hedgerow._runtime.jit import Ints, helper, inline, kernel, run
from hedgerow.neighbors.search.quantized.quantizer import Codes, Quantizer
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS
from hedgerow.neighbors.search.simd.vectors import aligned_zeros
from hedgerow.neighbors.search.split_tree import bound_rows

Int32s = NDArray[np.int32]
Float32s = NDArray[np.float32]


class Layout(NamedTuple):
    """The memory layout of the operands of one kind of tile."""

    kind: int
    n_axes: int
    n_groups: int
    fills_word: bool
    """Whether a group has 32 bits, and not 16."""
    offset: int
    """What is added to the points' coordinates, for a tile that needs them non-negative."""

    @property
    def panel_size(self) -> int:
        """The number of int16 in a panel."""
        return self.n_groups * (1 + self.fills_word) * PANEL_POINTS


class PackedPoints(NamedTuple):
    panels: Codes
    terms: Int32s
    """Half the term of each point's reduced distance that depends on it alone, rounded down.

    ``WRAPPED_DOT`` keeps only 16 bits of each, in the first half of a panel's row.
    """
    lows: Float32s
    highs: Float32s
    """The corners of each panel's bounding box, on the 16 leading axes."""


def layout_for(quantizer: Quantizer) -> Layout:
    kind, n_axes = quantizer.tile_kind, quantizer.n_tile_axes
    in_bytes = kind in tiles.EIGHT_BIT
    codes_per_word = tiles.codes_per_word(kind)
    n_groups = -(-n_axes // (codes_per_word * (1 + in_bytes)))
    offset = quantizer.max_code if in_bytes or kind == tiles.SUM else 0
    return Layout(kind, n_axes, n_groups, codes_per_word == 2, offset)


def allocate_panels(layout: Layout, n_points: int) -> PackedPoints:
    """Panels for so many points, for ``pack_points`` to fill."""
    n_panels = -(-n_points // PANEL_POINTS)
    return PackedPoints(
        aligned_zeros((n_panels, layout.panel_size), np.int16),
        aligned_zeros((n_panels, PANEL_POINTS), np.int32),
        *np.empty((2, n_panels, GROUP_AXES), np.float32),
    )


def pack_points(
    layout: Layout, codes: Codes, order: Ints, packed: PackedPoints, panels: slice
) -> None:
    """Pack the codes that ``order`` lists into some panels, with each panel's terms and box."""
    out = PackedPoints._make(array[panels] for array in packed)
    run(_fill_panels, layout, codes, order, out, np.zeros(codes.shape[1], np.int16))


def add_to_terms(layout: Layout, terms: Int32s, amounts: Ints) -> None:
    """Add an amount to each point's term, in the order of the panels."""
    own = terms.view(np.int16)[:, :PANEL_POINTS] if layout.kind == tiles.WRAPPED_DOT else terms
    own += np.pad(amounts, (0, own.size - len(amounts))).reshape(own.shape).astype(own.dtype)


@kernel
def _fill_panels(layout: Layout, codes: Codes, order: Ints, out: PackedPoints, row: Codes) -> None:
    """Fill the panels, with their terms and boxes. ``row`` is a scratch array."""
    row_words = row.view(np.int32)
    for panel in range(len(out.panels)):
        points, shorts = order[panel * PANEL_POINTS :][:PANEL_POINTS], out.panels[panel]
        words = shorts.view(np.int32)
        for lane in range(len(points)):
            code = codes[points[lane]]
            prefetch_row(codes, order[min(panel * PANEL_POINTS + lane + AHEAD, len(order) - 1)])
            term = _own_term(layout, code, 0) >> 1
            if layout.kind == tiles.WRAPPED_DOT:
                out.terms[panel].view(np.int16)[lane] = term
            else:
                out.terms[panel, lane] = term
            _narrow(layout, code, layout.offset, row)
            for group in range(layout.n_groups):
                if layout.fills_word:
                    words[np.uint64(group * PANEL_POINTS + lane)] = row_words[group]
                else:
                    shorts[np.uint64(group * PANEL_POINTS + lane)] = row[group]
        bound_rows(codes, points, out.lows[panel], out.highs[panel])


@inline
def prefetch_row(rows: NDArray[Any], row: int) -> None:
    """Prefetch a row's first cache lines. The CPU's own prefetcher follows on from there."""
    per_line = 64 >> tiles.trailing_zeros(rows.itemsize)
    width = rows.shape[1]
    column, last = 0, min(width - 1, 48 * per_line)
    while column < last:  # a ``range`` would divide by its step
        prefetch(rows, row * width + column)
        column += per_line
    prefetch(rows, row * width + last)


@helper
def pack_query(layout: Layout, code: Codes, words: Int32s, row: Codes) -> int:
    """Write a query's words, and return half its own term. ``row`` is a scratch array."""
    is_manhattan = layout.kind == tiles.SUM or layout.kind == tiles.BYTE_SUM
    _narrow(layout, code, layout.offset if is_manhattan else 0, row)
    row_words = row.view(np.int32)
    for group in range(layout.n_groups):
        if layout.kind == tiles.POWER:
            words[group] = np.float32(code[group]).view(np.int32)
        else:
            words[group] = (
                row_words[group] if layout.fills_word else (row[group] & 0xFFFF) * 0x10001
            )
    return _own_term(layout, code, 2 * layout.offset) + 1 >> 1


@inline
def _narrow(layout: Layout, code: Codes, offset: int, row: Codes) -> None:
    """Write ``code + offset`` to the start of ``row``, in the tile's 8 or 16 bits."""
    if layout.kind in tiles.EIGHT_BIT:
        row_bytes = row.view(np.uint8)
        for axis in range(len(code)):
            row_bytes[axis] = code[axis] + offset
    else:
        for axis in range(len(code)):
            row[axis] = code[axis] + offset


@inline
def _own_term(layout: Layout, code: Codes, sum_factor: int) -> int:
    """The term of a reduced distance that depends on one row alone, over the tiles' axes.

    For p = 2, ``sum_factor`` times a query's sum makes up for the points' offset. The quantiser's
    ``max_code`` keeps whichever sum is used within 32 bits.
    """
    square = total = np.int32(0)
    for axis in range(layout.n_axes):
        value = np.int32(code[axis])
        square, total = np.int32(square + value * value), np.int32(total + value)
    if layout.kind == tiles.SUM or layout.kind == tiles.BYTE_SUM:
        return int(total) + layout.offset * layout.n_axes
    return int(square) + sum_factor * int(total)
