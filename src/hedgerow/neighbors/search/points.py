"""The points that a search compares, where they differ from the rows that the user gave.

- Under the cosine, a point is a row's *direction*: the row at length 1, in float64. A zero row gets
  a 1 in one more column. Dividing by the largest value first avoids overflow, and gives
  proportional rows equal bits.
- Under the haversine, a point is a place's position on the unit sphere.

A large index cannot afford its directions as well as its rows. So it keeps only each row's *scale*,
two numbers from which ``write_direction`` gives the same bits whenever they are needed.
"""

import math
from typing import Any

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Ints, expect, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.io.mapped import MappedArray
from hedgerow.neighbors.search.metric import Points

_VALUES_PER_TASK = 1 << 16
"""The values that one task converts, which stay in the cache."""


class LazyPoints:
    """An array of points that are made from ``rows`` when they are indexed, by a slice or by ids.

    With ``scales`` they are the rows' directions. Rows of a ``file`` are first checked for damage.
    """

    def __init__(
        self, rows: Points, scales: Floats | None = None, file: MappedArray | None = None
    ) -> None:
        self.rows = rows
        self.scales = np.empty((0, 2)) if scales is None else scales
        self.file = file
        self.shape = len(rows), rows.shape[1] + (scales is not None)
        self.size = math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Ints | slice) -> Points:
        return self._converted(self.rows_at(which), which)

    def columns_at(self, which: slice, columns: Ints) -> Points:
        """Some of the points, in only these columns. Directions also keep their last one."""
        return self._converted(self.rows_at(which).take(columns, axis=1), which)

    def _converted(self, rows: Points, which: Ints | slice) -> Points:
        if not len(self.scales):
            return rows
        units = np.empty((len(rows), rows.shape[1] + 1))
        expect(rows.size)
        run(_write_directions, rows, self.scales[which], units)
        return units

    def rows_at(self, which: Ints | slice) -> Points:
        """Some of the rows, as they were given."""
        if self.file:
            self.file.check_rows(which)
        return self.rows[which] if isinstance(which, slice) else self.rows.take(which, axis=0)

    @property
    def touched(self) -> Flags:
        """The flags by which a kernel says which blocks of a file it read. Empty with no file."""
        return self.file.touched if self.file else np.empty(0, np.bool_)


AnyPoints = Any
"""``Points`` or ``LazyPoints``."""


def as_lazy(points: AnyPoints) -> LazyPoints:
    """Wrap points that are a plain array."""
    return points if isinstance(points, LazyPoints) else LazyPoints(points)


def directions(rows: Points, n_jobs: int | None = 1) -> Floats:
    """Scale the rows to length 1. A zero row gets a 1 in one more column."""
    units = np.empty((len(rows), rows.shape[1] + 1))
    expect(rows.size)

    def scale(part: slice) -> None:
        units[part, :-1] = rows[part]
        run(_scale_rows, units[part])

    with ThreadPool(n_jobs, rows.size) as pool:
        pool.map(scale, slices(len(rows), 1 + _VALUES_PER_TASK // units.shape[1]))
    return units


def stretched(rows: Points, length: float) -> Floats:
    """Scale the rows to one length. A zero row stays so."""
    return directions(rows)[:, :-1] * length


def scales_of(rows: Points, pool: ThreadPool) -> Floats:
    """Each row's largest magnitude, and the factor that then brings it to length 1, or else 0."""
    scales = np.empty((len(rows), 2))
    expect(rows.size)

    def measure(part: slice) -> None:
        run(_measure_rows, rows[part], scales[part], np.empty(rows.shape[1]))

    pool.map(measure, slices(len(rows), 1 + 16 * _VALUES_PER_TASK // rows.shape[1]))
    return scales


def lengths_of(rows: Points, pool: ThreadPool) -> Floats:
    """The rows' Euclidean lengths, without underflow."""
    largest, factors = scales_of(rows, pool).T
    return np.divide(largest, factors, out=np.zeros(len(rows)), where=factors > 0)


@inline
def _divide_by_largest(values: Floats) -> tuple[float, float]:
    """Divide a row by its largest magnitude in place, and return the row's scale."""
    bits, largest_bits = values.view(np.int64), 0
    for i in range(len(bits)):  # magnitudes order as their bits do, and integers vectorise
        largest_bits = max(largest_bits, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
    if not largest_bits:
        return 1.0, 0.0
    largest, total = np.int64(largest_bits).view(np.float64), 0.0
    for i in range(len(values)):
        values[i] /= largest
    for i in range(len(values)):
        total += values[i] * values[i]
    return largest, 1 / math.sqrt(total)


@kernel
def _scale_rows(units: Floats) -> None:
    """Scale each row to length 1 in place, and set its last column to 1 if it is all zeros."""
    for row in range(len(units)):
        values = units[row][:-1]
        factor = _divide_by_largest(values)[1]
        for i in range(len(values)):
            values[i] *= factor
        units[row, -1] = factor == 0


@kernel
def _measure_rows(rows: Points, scales: Floats, scratch: Floats) -> None:
    """Write each row's scale."""
    for row in range(len(rows)):
        values = rows[row]
        for i in range(len(values)):
            scratch[i] = values[i]
        scales[row, 0], scales[row, 1] = _divide_by_largest(scratch)


@inline
def write_direction(values: Points, scale: Floats, unit: Floats) -> None:
    """Write the direction of a row that has this scale."""
    largest, factor = scale[0], scale[1]
    for i in range(len(values)):
        unit[i] = values[i] / largest * factor
    unit[len(values)] = factor == 0


@kernel
def _write_directions(rows: Points, scales: Floats, units: Floats) -> None:
    for row in range(len(rows)):
        write_direction(rows[row], scales[row], units[row])


def on_sphere(places: Points, n_jobs: int | None) -> Floats:
    """The positions on the unit sphere of rows of latitude and longitude, in radians."""
    angles = writable(places, np.float64)
    positions = np.empty((len(angles), 3))
    expect(positions.size)
    with ThreadPool(n_jobs, 3 * positions.size) as pool:
        parts = slices(len(angles), _VALUES_PER_TASK)
        pool.map(lambda part: run(_place, angles[part], positions[part]), parts)
    return positions


@kernel
def _place(angles: Floats, positions: Floats) -> None:
    for row in range(len(angles)):
        latitude, longitude = angles[row, 0], angles[row, 1]
        positions[row, 0] = math.cos(latitude) * math.cos(longitude)
        positions[row, 1] = math.cos(latitude) * math.sin(longitude)
        positions[row, 2] = math.sin(latitude)
