"""Finding the range between thresholds that a number falls in, in about constant time.

A binary search would take a dozen dependent steps for each value. Instead a value's distance from
the middle threshold is rounded to a *cell*, which holds hardly more than two thresholds. The cells
widen with that distance, so they suit skewed amounts as well as timestamps.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, helper, kernel, run

_DOUBLINGS = 16
"""The cells double in width this many times on each side. All beyond are in the outermost cell."""
_MANTISSA_BITS, _BITS_OF_ONE = 52, 0x3FF << 52


class Grid(NamedTuple):
    """Rising thresholds, and the cells that say where to look among them."""

    thresholds: Floats
    """The thresholds, and then two infinities."""
    centre: float
    scale: float
    shift: int
    """The low bits of a scaled distance that play no part in its cell."""
    firsts: Indices
    """For each cell, the position of its first threshold, where the search for a number in that
    cell starts. One more entry holds the number of thresholds."""


def grid_of(thresholds: Floats) -> Grid:
    padded = np.append(thresholds, [np.inf, np.inf])
    size = len(thresholds)
    low, centre, high = (float(padded[size * eighths // 8]) for eighths in (3, 4, 5))
    scale = 2 / min(max(high - low, 1e-300), 1e300) if high > low else 1.0
    shift = _MANTISSA_BITS - size.bit_length()
    firsts = np.zeros(2 + (2 * _DOUBLINGS << size.bit_length()), np.uint32)
    grid, cells = Grid(padded, centre, scale, shift, firsts), np.empty(size, np.uint32)
    run(_find_cells, padded[:size], grid, cells)
    firsts[1:] = np.bincount(cells, minlength=len(firsts) - 1).cumsum()
    return grid


@kernel
def _find_cells(codes: Floats, grid: Grid, cells: Indices) -> None:
    centre, scale, shift, middle = grid.centre, grid.scale, grid.shift, len(grid.firsts) // 2 - 1
    for row in range(len(codes)):
        distance = (codes[row] - centre) * scale
        size = abs(distance) + 1
        size = size if size < 2.0**_DOUBLINGS else 2.0**_DOUBLINGS
        steps: Any = np.float64(size).view(np.int64) - _BITS_OF_ONE >> shift
        cells[row] = middle + (steps if distance > 0 else -steps)


@helper
def find_ranges(codes: Floats, grid: Grid, ranges: Indices) -> None:
    """Count the thresholds below each number. A missing value gets some valid count."""
    _find_cells(codes, grid, ranges)
    thresholds, firsts, one = grid.thresholds, grid.firsts, np.uint32(1)
    for row in range(len(codes)):
        code, cell = codes[row], ranges[row]
        low = firsts[cell]
        low += np.uint32(thresholds[low] < code) + np.uint32(thresholds[low + one] < code)
        high = firsts[cell + one] if thresholds[low] < code else low
        while low < high:
            middle = low + high >> one
            low, high = (middle + one, high) if thresholds[middle] < code else (low, middle)
        ranges[row] = low
