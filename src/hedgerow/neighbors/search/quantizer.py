"""A scalar quantiser that maps rows to codes of 16-bit integers, and never lengthens a distance.

So the distance between two codes, less a small slack for rounding, is a lower bound on the true
distance in units of ``step``. Each stage of the map keeps that property:

1. Embed. Centre and scale the numeric columns. One-hot encode each categorical column on a few
   axes, which its categories share if there are more of them.
2. For p = 2, rotate to the principal components, and perhaps drop the minor ones.
3. Divide by ``step``, and fold each axis back and forth into ``±max_code`` instead of clipping
   it. A far outlier, or a column of timestamps, then costs no precision elsewhere.
4. Round to the nearest integer, and record the largest error.

Training also chooses the *tile*, the SIMD micro-kernel that compares codes, and how many leading
axes it reads. All these choices affect only speed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search import cost_model
from hedgerow.neighbors.search.metric import Metric, Points
from hedgerow.neighbors.search.rotation import STRIP_WIDTH, pack_strips, rotate
from hedgerow.neighbors.search.simd import tiles

Codes = NDArray[np.int16]

_MAX_SAMPLE = 1024
_MAX_CATEGORY_AXES = 12
_MAX_COMPONENTS = 128
_STEPS_APART = 64
"""Near neighbours should differ by about this many steps on each axis."""
_MAX_STEPS = 2.0**30
"""Coordinates are capped at this many steps, which keeps the rotation's rounding negligible."""
_SMALL_MAX_CODE = 1_000
_MAX_POWER_TILE_P = 50
"""Above this p, the largest difference on any axis is a close enough lower bound."""
_CHUNK_ROWS = 64
_ERROR_SCALE = 1 << 16
"""Squared rounding errors are summed in fixed point, in units of one over this."""


class Embedding(NamedTuple):
    """Stage 1: from a row's columns to real-valued axes."""

    centres: Floats
    scales: Floats
    first_axes: Ints
    """Column ``c`` has the axes from ``first_axes[c]`` to ``first_axes[c + 1]``."""
    n_numeric: int
    cap: float
    """Coordinates are clipped to this magnitude."""


class Quantizer(NamedTuple):
    embedding: Embedding
    rotation: Floats
    """The principal components, as ``pack_strips`` gives them, or empty."""
    axis_order: Ints
    """Without a rotation: the embedding's axes, in order of decreasing variance."""
    step: float
    """The distance that one unit of a code stands for."""
    max_code: int
    """Codes run from minus this to plus this."""
    tile_kind: int
    """The micro-kernel that compares the codes: one of the kinds in ``simd.tiles``."""
    n_axes: int
    n_tile_axes: int
    """The tiles read this many leading axes. The others only recheck the pairs that pass."""
    tile_step: int
    """One unit of the tiles' coordinates, in steps. It is above 1 for 8-bit tiles."""


def train_quantizer(points: Points, metric: Metric, k: int) -> Quantizer:
    """The quantiser that should find ``k`` neighbours soonest, judged on a sample of the points."""
    p, neighbor_share = metric.p, k / len(points)
    other_kind = tiles.MAX if p > _MAX_POWER_TILE_P else tiles.POWER
    kind = tiles.DOT if p == 2 else tiles.SUM if p == 1 else other_kind
    n_sampled = min(len(points), _MAX_SAMPLE, max(128, 2**20 // points.shape[1]))
    rows = np.random.default_rng(0).choice(len(points), n_sampled, replace=False)
    embedding = _fit_embedding(points, points[rows], metric)
    sample = np.zeros((len(rows), embedding.first_axes[-1]))
    run(_embed, embedding, points[rows], sample)
    # Bring the sample to about unit size, and shrink its outliers, before anything is squared.
    magnitudes = np.abs(sample).max(axis=1)
    unit = float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 1.0
    sample /= np.maximum(unit, magnitudes / 8)[:, None]

    # Choose the tile and the axes.
    n_axes = n_tile_axes = sample.shape[1]
    rotation = np.empty((0, 0, STRIP_WIDTH))
    axis_order = np.argsort(-sample.var(axis=0), kind="stable")
    nearest, tile_step = float(np.median(_nearest_distances(sample, p))), 1
    cost = cost_model.tile_cycles(n_axes)
    if kind == tiles.DOT:
        components = np.empty((n_axes, 0))
        # Where the nearest row is almost as far as any other, no axis can be dropped.
        if nearest**2 < 0.85 * np.median(cost_model.squared_distances(sample)):
            components = _principal_components(sample)
            n_tile_axes, n_axes, cost = cost_model.cheapest_axes(sample, components, neighbor_share)
        if cost_model.byte_tile_cycles(sample, k, len(points)) < cost:
            kind, n_tile_axes, n_axes = tiles.BYTE_DOT, len(axis_order), len(axis_order)
        elif n_axes <= components.shape[1]:
            rotation = pack_strips(components[:, :n_axes])
            sample = sample @ components[:, :n_axes]
        n_tile_axes, n_axes = n_tile_axes + n_tile_axes % 2, n_axes + n_axes % 2
    elif kind == tiles.SUM and cost_model.byte_tile_cycles(sample, k, len(points)) < cost:
        kind = tiles.BYTE_SUM

    # Choose the step.
    max_code = _max_code(kind, n_axes, n_tile_axes)
    if kind in tiles.EIGHT_BIT:
        tile_step = max_code // cost_model.MAX_BYTE_CODE
        max_code = tile_step * cost_model.MAX_BYTE_CODE
        euclidean = nearest if p == 2 else float(np.median(_nearest_distances(sample, 2)))
        step = cost_model.best_step(sample, cost_model.MAX_BYTE_CODE, euclidean)[0] / tile_step
    else:
        usual = nearest / (_STEPS_APART * n_axes ** (1 / p))
        step = min(usual or np.inf, float(np.abs(sample).max()) / max_code or 1.0)
        if kind == tiles.DOT and max_code < _SMALL_MAX_CODE:
            step = min(step, cost_model.best_step(sample, max_code, nearest)[0])
    step = min(max(unit * step, 1e-290), 1e290)
    embedding = embedding._replace(cap=step * _MAX_STEPS)
    return Quantizer(
        embedding, rotation, axis_order, step, max_code, kind, n_axes, n_tile_axes, tile_step
    )


def _max_code(kind: int, n_axes: int, n_tile_axes: int) -> int:
    """The largest magnitude of a code for which no integer sum in the scan overflows."""
    if kind in (tiles.DOT, tiles.BYTE_DOT):
        # Per axis, a tile's score reaches 1.5 times max_code**2, and a squared distance 4 times.
        factor = 1.5 if kind == tiles.DOT and n_tile_axes == n_axes else 4
        return min(8191, int(math.sqrt(2**31 / (factor * n_axes))) - 1)
    return 2**15 // tiles.SUM_RUN - 1 if kind == tiles.SUM else 8191


def _fit_embedding(points: Points, sample: Points, metric: Metric) -> Embedding:
    """An embedding that is centred on the sample's medians, and does not clip yet."""
    n_numeric = metric.n_numeric
    n_categories = points[:, n_numeric:].max(axis=0).astype(np.int64) + 1
    widths = np.append(np.ones(n_numeric, np.int64), n_categories.clip(1, _MAX_CATEGORY_AXES))
    scales = metric.factors.copy()
    scales[n_numeric:] /= 2 ** (1 / metric.p)  # two categories differ on two axes
    centres = np.sort(sample[:255], axis=0)[len(sample[:255]) // 2].astype(np.float64)
    return Embedding(centres, scales, np.concatenate([[0], np.cumsum(widths)]), n_numeric, 1e300)


def _nearest_distances(sample: Floats, p: float) -> Floats:
    """The distance from each of the sample's first rows to its nearest distinct row."""
    if p == 2:
        squared = cost_model.squared_distances(sample)
        return np.sqrt(np.where(squared > 1e-12, squared, squared.max()).min(axis=1))
    subsample = sample[: max(64, 2**16 // sample.shape[1])]
    probes, norm = subsample[: cost_model.N_PROBES], p if p < 8 else np.inf
    distances = np.array([np.linalg.norm(subsample - row, norm, axis=1) for row in probes])
    return np.where(distances > 0, distances, distances.max()).min(axis=1)


def _principal_components(sample: Floats) -> Floats:
    """Orthonormal columns in order of decreasing variance. Many axes take a randomised PCA."""
    centred = sample - sample.mean(axis=0)
    if sample.shape[1] <= 2 * _MAX_COMPONENTS:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    start = np.random.default_rng(0).standard_normal((sample.shape[1], _MAX_COMPONENTS))
    basis = np.linalg.qr(centred.T @ (centred @ start))[0]
    projected = centred @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]


def quantize(quantizer: Quantizer, rows: Points, pool: ThreadPool) -> tuple[Codes, float]:
    """The rows' codes, and the largest Euclidean rounding error of any row, in steps."""
    codes = np.zeros((len(rows), quantizer.n_axes), np.int16)
    n_embedded = int(quantizer.embedding.first_axes[-1])

    def quantize_part(part: slice) -> float:
        pool.check()
        embedded = np.zeros((_CHUNK_ROWS, n_embedded))
        rotated = np.zeros((_CHUNK_ROWS, quantizer.n_axes + STRIP_WIDTH))
        return run(_quantize, quantizer, rows[part], codes[part], embedded, rotated)

    parts = slices(len(rows), _CHUNK_ROWS * (1 + 2**13 // n_embedded))
    return codes, max(pool.map(quantize_part, parts))


@kernel
def _embed(embedding: Embedding, rows: Points, embedded: Floats) -> None:
    """Write the rows' coordinates after stage 1 to ``embedded``."""
    centres, scales, cap = embedding.centres, embedding.scales, embedding.cap
    for row in range(len(rows)):
        values, axes = rows[row], embedded[row]
        for column in range(embedding.n_numeric):
            axes[column] = min(max((values[column] - centres[column]) * scales[column], -cap), cap)
        for column in range(embedding.n_numeric, len(values)):
            one_hot = axes[embedding.first_axes[column] : embedding.first_axes[column + 1]]
            for axis in range(len(one_hot)):
                one_hot[axis] = 0.0
            one_hot[int(values[column]) % len(one_hot)] = min(scales[column], cap)


@kernel
def _quantize(
    quantizer: Quantizer, rows: Points, codes: Codes, embedded: Floats, rotated: Floats
) -> float:
    """Write the rows' codes, and return the largest Euclidean rounding error of any row, in steps.

    ``embedded`` and ``rotated`` are scratch arrays for one chunk of rows.
    """
    max_code, per_step, max_squared_error = np.float64(quantizer.max_code), 1 / quantizer.step, 0
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS]
        _embed(quantizer.embedding, chunk, embedded)
        if len(quantizer.rotation):
            rotate(embedded, len(chunk), quantizer.rotation, rotated)
        for row in range(len(chunk)):
            axes, out = rotated[row], codes[start + row]
            squared: Any = 0
            for axis in range(0 if len(quantizer.rotation) else len(quantizer.axis_order)):
                axes[axis] = embedded[row, np.uint64(quantizer.axis_order[axis])]
            for axis in range(len(out)):
                # A triangle wave, which is the identity within the codes' range.
                phase = axes[axis] * per_step - max_code
                folded = max_code - abs(phase - 4 * max_code * np.rint(phase / (4 * max_code)))
                out[axis] = np.int32(np.rint(folded))
                # In fixed point and rounded up, because sums of integers vectorise.
                squared += np.int32((np.rint(folded) - folded) ** 2 * _ERROR_SCALE + 1)
            max_squared_error = max(max_squared_error, squared)
    return math.sqrt(max_squared_error / _ERROR_SCALE)
