"""Points in blocks of near ones, with rough distances in float32 to each block's box and points.

A box's distance is summed in the same order as a point's, from terms that are no larger. Rounding
keeps that order, so no point is roughly nearer than its box.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Ints, helper, inline

Float32s = NDArray[np.float32]

BLOCK_POINTS = 64
COLUMNS_AT_ONCE = 4


class Blocks(NamedTuple):
    order: Ints
    """The points' indices, block by block."""
    columns: Float32s
    """The centred and scaled points in that order, with shape (column, point)."""
    lows: Float32s
    highs: Float32s
    """The corners of each block's bounding box, with shape (column, block)."""
    caps: Float32s
    """The largest difference in each column. Different categories are farther apart than it."""


def blocks_of(columns: Float32s, caps: Float32s, order: Ints) -> Blocks:
    """Put points in this order, and cut them into blocks. The columns must be padded already."""
    columns = columns.take(order, axis=1)
    starts = np.arange(0, len(order), BLOCK_POINTS)
    lows = np.minimum.reduceat(columns, starts, axis=1)
    highs = np.maximum.reduceat(columns, starts, axis=1)
    return Blocks(order, columns, lows, highs, caps)


@helper
def measure_boxes(blocks: Blocks, query: Float32s, squared: bool, rough: Float32s) -> None:
    """Set ``rough`` to the reduced distance of each block's box."""
    for block in range(len(rough)):
        rough[block] = 0
    for first in range(0, len(query), COLUMNS_AT_ONCE):
        a = _box_column(blocks, query, first)
        b = _box_column(blocks, query, first + 1)
        c = _box_column(blocks, query, first + 2)
        d = _box_column(blocks, query, first + 3)
        for i in range(len(rough)):
            rough[i] += _terms(_gap(a, i), _gap(b, i), _gap(c, i), _gap(d, i), squared)


@helper
def measure_points(
    blocks: Blocks, query: Float32s, squared: bool, start: int, rough: Float32s
) -> None:
    """Set ``rough`` to the reduced distances of the points from position ``start`` on."""
    for point in range(len(rough)):
        rough[point] = 0
    for first in range(0, len(query), COLUMNS_AT_ONCE):
        a = _column(blocks, query, first, start)
        b = _column(blocks, query, first + 1, start)
        c = _column(blocks, query, first + 2, start)
        d = _column(blocks, query, first + 3, start)
        for i in range(len(rough)):
            rough[i] += _terms(_apart(a, i), _apart(b, i), _apart(c, i), _apart(d, i), squared)


@inline
def _terms(a: np.float32, b: np.float32, c: np.float32, d: np.float32, squared: bool) -> np.float32:
    if squared:
        return (a * a + b * b) + (c * c + d * d)
    return (a + b) + (c + d)


@inline
def _column(
    blocks: Blocks, query: Float32s, column: int, start: int
) -> tuple[Float32s, np.float32, np.float32]:
    return blocks.columns[column][start:], query[column], blocks.caps[column]


@inline
def _apart(column: tuple[Float32s, np.float32, np.float32], point: int) -> np.float32:
    values, own, cap = column
    difference = abs(values[point] - own)
    return difference if difference < cap else cap


@inline
def _box_column(
    blocks: Blocks, query: Float32s, column: int
) -> tuple[Float32s, Float32s, np.float32, np.float32]:
    return blocks.lows[column], blocks.highs[column], query[column], blocks.caps[column]


@inline
def _gap(column: tuple[Float32s, Float32s, np.float32, np.float32], block: int) -> np.float32:
    lows, highs, own, cap = column
    nearest = lows[block] if lows[block] > own else own
    nearest = highs[block] if highs[block] < nearest else nearest
    difference = abs(nearest - own)
    return difference if difference < cap else cap
