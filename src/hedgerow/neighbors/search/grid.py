"""A map from rows to a 16-bit grid that never stretches a distance.

So a grid distance, less a small allowance for rounding, is a lower bound on the true one. Each
step of the map keeps that property:

1. Centre and scale the numbers. Give a categorical column a few axes, shared by its categories.
2. For p = 2, turn to the principal components, and perhaps drop the minor ones.
3. Fold each axis back and forth into the grid's range. A far outlier, or a column of timestamps,
   then costs no precision elsewhere.

The choices made here affect only speed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.costs import (
    BYTE_AMPLITUDE,
    PROBES,
    cheapest_widths,
    cycles_in_bytes,
    squared_distances,
    step_within,
    tile_cycles,
)
from hedgerow.neighbors.search.metric import Metric, Points
from hedgerow.neighbors.search.rotation import AXES, in_strips, rotate
from hedgerow.neighbors.search.simd.tiles import (
    BYTE_DOT,
    BYTE_SUM,
    DOT,
    IN_BYTES,
    MAX,
    POWER,
    SUM,
    SUM_RUN,
)

Cells = NDArray[np.int16]

_SAMPLE = 1024
_CATEGORY_AXES = 12
_MOST_COMPONENTS = 128
_STEPS_APART = 64
"""Near neighbours should differ by about this many grid steps on each axis."""
_FARTHEST = 2.0**30
"""Coordinates are capped at this many steps, which keeps the rounding of step 2 negligible."""
_SMALL_AMPLITUDE = 1_000
_LARGEST_POWER = 50
_CHUNK = 64
_PARTS = 1 << 16


class Embedding(NamedTuple):
    centres: Floats
    scales: Floats
    first_axes: Ints
    """Column ``c`` has the axes from ``first_axes[c]`` to ``first_axes[c + 1]``."""
    n_numbers: int
    cap: float


class Grid(NamedTuple):
    embedding: Embedding
    rotation: Floats
    """From the embedding's axes to the grid's, in strips, or empty."""
    kept: Ints
    """Without a rotation: the embedding's axes, widest first."""
    step: float
    amplitude: int
    """Coordinates run from minus this to plus this."""
    form: int
    n_axes: int
    n_head: int
    """The tiles look at this many axes. The others only check what survives them."""
    coarseness: int
    """How many of the grid's steps make one of the tiles'."""


def design_grid(points: Points, metric: Metric, k: int) -> Grid:
    p = metric.p
    form = DOT if p == 2 else SUM if p == 1 else MAX if p > _LARGEST_POWER else POWER
    rows = np.random.default_rng(0).choice(
        len(points), min(len(points), _SAMPLE, max(128, 2**20 // points.shape[1])), replace=False
    )
    embedding = _embedding_for(points, points[rows], metric)
    sample = np.zeros((len(rows), embedding.first_axes[-1]))
    run(_embed, embedding, points[rows], sample)
    # Bring the sample to about unit size, and rein in its outliers, before anything is squared.
    sizes = np.abs(sample).max(axis=1)
    unit = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    sample /= np.maximum(unit, sizes / 8)[:, None]

    n_axes = n_head = sample.shape[1]
    rotation, kept = np.empty((0, 0, AXES)), np.argsort(-sample.var(axis=0), kind="stable")
    nearest, coarseness = float(np.median(_nearest_distances(sample, p))), 1
    if form == DOT:
        components, cost = np.empty((n_axes, 0)), tile_cycles(n_axes)
        # Where the nearest row is almost as far as any other, no axis can be spared.
        if nearest**2 < 0.85 * np.median(squared_distances(sample)):
            components = _principal_components(sample)
            n_head, n_axes, cost = cheapest_widths(sample, components, k / len(points))
        if cycles_in_bytes(sample, k, len(points)) < cost:
            form, n_head, n_axes = BYTE_DOT, len(kept), len(kept)
        elif n_axes <= components.shape[1]:
            rotation = in_strips(components[:, :n_axes])
            sample = sample @ components[:, :n_axes]
        n_head, n_axes = n_head + n_head % 2, n_axes + n_axes % 2
    elif form == SUM and cycles_in_bytes(sample, k, len(points)) < tile_cycles(n_axes):
        form = BYTE_SUM

    amplitude = _amplitude(form, n_axes, n_head)
    if form in IN_BYTES:
        coarseness = amplitude // BYTE_AMPLITUDE
        amplitude = coarseness * BYTE_AMPLITUDE
        euclidean = nearest if p == 2 else float(np.median(_nearest_distances(sample, 2)))
        step = step_within(sample, BYTE_AMPLITUDE, euclidean)[0] / coarseness
    else:
        usual = nearest / (_STEPS_APART * n_axes ** (1 / p))
        step = min(usual or np.inf, float(np.abs(sample).max()) / amplitude or 1.0)
        if form == DOT and amplitude < _SMALL_AMPLITUDE:
            step = min(step, step_within(sample, amplitude, nearest)[0])
    step = min(max(unit * step, 1e-290), 1e290)
    embedding = embedding._replace(cap=step * _FARTHEST)
    return Grid(embedding, rotation, kept, step, amplitude, form, n_axes, n_head, coarseness)


def _amplitude(form: int, n_axes: int, n_head: int) -> int:
    """The largest for which no sum overflows."""
    if form in (DOT, BYTE_DOT):
        # For each axis, a tile's score can reach 1.5 squared amplitudes, and a squared distance 4.
        most = 1.5 if form == DOT and n_head == n_axes else 4
        return min(8191, int(math.sqrt(2**31 / (most * n_axes))) - 1)
    return 2**15 // SUM_RUN - 1 if form == SUM else 8191


def _embedding_for(points: Points, sample: Points, metric: Metric) -> Embedding:
    numbers = metric.n_numbers
    n_categories = points[:, numbers:].max(axis=0).astype(np.int64) + 1
    widths = np.concatenate([np.ones(numbers, np.int64), n_categories.clip(1, _CATEGORY_AXES)])
    scales = metric.factors.copy()
    scales[numbers:] /= 2 ** (1 / metric.p)  # two categories differ on two axes
    centres = np.sort(sample[:255], axis=0)[len(sample[:255]) // 2].astype(np.float64)
    return Embedding(centres, scales, np.concatenate([[0], np.cumsum(widths)]), numbers, 1e300)


def _nearest_distances(sample: Floats, p: float) -> Floats:
    """From each of the first rows of the sample to the nearest other."""
    if p == 2:
        squares = squared_distances(sample)
        return np.sqrt(np.where(squares > 1e-12, squares, squares.max()).min(axis=1))
    few = sample[: max(64, 2**16 // sample.shape[1])]
    lengths = np.array(
        [np.linalg.norm(few - row, p if p < 8 else np.inf, axis=1) for row in few[:PROBES]]
    )
    return np.where(lengths > 0, lengths, lengths.max()).min(axis=1)


def _principal_components(sample: Floats) -> Floats:
    """Orthonormal columns, the widest direction first."""
    centred = sample - sample.mean(axis=0)
    if sample.shape[1] <= 2 * _MOST_COMPONENTS:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    start = np.random.default_rng(0).standard_normal((sample.shape[1], _MOST_COMPONENTS))
    basis = np.linalg.qr(centred.T @ (centred @ start))[0]
    inside = centred @ basis
    return basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]


def snap(grid: Grid, rows: Points, pool: ThreadPool) -> tuple[Cells, float]:
    """The rows on the grid, and the longest way (Euclidean, in steps) that rounding moved one."""
    cells = np.zeros((len(rows), grid.n_axes), np.int16)
    n_embedded = int(grid.embedding.first_axes[-1])

    def snap_part(part: slice) -> float:
        pool.check()
        scratch = np.zeros((_CHUNK, n_embedded)), np.zeros((_CHUNK, grid.n_axes + AXES))
        return run(_snap, grid, rows[part], cells[part], *scratch)

    return cells, max(pool.map(snap_part, slices(len(rows), _CHUNK * (1 + 2**13 // n_embedded))))


@kernel
def _embed(embedding: Embedding, rows: Points, embedded: Floats) -> None:
    centres, scales, cap = embedding.centres, embedding.scales, embedding.cap
    for row in range(len(rows)):
        values, axes = rows[row], embedded[row]
        for column in range(embedding.n_numbers):
            axes[column] = min(max((values[column] - centres[column]) * scales[column], -cap), cap)
        for column in range(embedding.n_numbers, len(values)):
            own = axes[embedding.first_axes[column] : embedding.first_axes[column + 1]]
            for axis in range(len(own)):
                own[axis] = 0.0
            own[int(values[column]) % len(own)] = min(scales[column], cap)


@kernel
def _snap(grid: Grid, rows: Points, cells: Cells, embedded: Floats, turned: Floats) -> float:
    amplitude, per_step, most = np.float64(grid.amplitude), 1 / grid.step, 0
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        _embed(grid.embedding, chunk, embedded)
        if len(grid.rotation):
            rotate(embedded, len(chunk), grid.rotation, turned)
        for row in range(len(chunk)):
            axes, out = turned[row], cells[start + row]
            squares: Any = 0
            for axis in range(0 if len(grid.rotation) else len(grid.kept)):
                axes[axis] = embedded[row, np.uint64(grid.kept[axis])]
            for axis in range(len(out)):
                # A triangle wave, which is the identity within the amplitude.
                phase = axes[axis] * per_step - amplitude
                folded = amplitude - abs(phase - 4 * amplitude * np.rint(phase / (4 * amplitude)))
                out[axis] = np.int32(np.rint(folded))
                # In whole parts of a step, rounded up: sums of integers vectorise.
                squares += np.int32((np.rint(folded) - folded) ** 2 * _PARTS + 1)
            most = max(most, squares)
    return math.sqrt(most / _PARTS)
