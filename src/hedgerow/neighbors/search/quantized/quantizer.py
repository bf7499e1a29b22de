"""A scalar quantiser that maps rows to codes of 16-bit integers, and never lengthens a distance.

So the distance between two codes, less a small slack for rounding, is a lower bound on the true
distance in units of ``step``. Each stage of the map keeps that property:

1. Embed. Centre and scale the numeric columns. One-hot encode each categorical column on a few
   axes, which its categories share if there are more of them.
2. For p = 2, perhaps rotate to the principal components. Perhaps drop the minor axes.
3. Divide by ``step``, and fold each axis back and forth into ``±max_code`` instead of clipping
   it. A far outlier, or a column of timestamps, then costs no precision elsewhere.
4. Round to the nearest integer, and record the error.

Training also chooses the *tile*, the SIMD micro-kernel that compares codes, and how many leading
axes it reads. All these choices affect only speed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Metric, Points
from hedgerow.neighbors.search.points import AnyPoints, lengths_of, stretched
from hedgerow.neighbors.search.quantized import cost_model
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES, fold_and_round
from hedgerow.neighbors.search.simd.rotation import STRIP_WIDTH, pack_strips, rotate

Codes = NDArray[np.int16]

_MIN_SAMPLE, _MAX_SAMPLE = 128, 1024
"""The bounds on the rows that a quantiser is trained on. A rough choice costs only speed."""
_MAX_CATEGORY_AXES = 12
"""Further categories of a column share these axes, which keeps the codes short."""
_MAX_COMPONENTS = 128
_STEPS_APART = 64
"""Near neighbours should differ by about this many steps on each axis."""
_MAX_STEPS = 2.0**30
"""Coordinates are capped at this many steps, which keeps the rotation's rounding negligible."""
_SMALL_MAX_CODE = 1_000
"""Codes with a smaller range are coarse enough for the cost model to choose their step."""
_MAX_POWER_TILE_P = 50
"""Above this p, the largest difference on any axis is a close enough lower bound."""
_EVEN_LENGTHS = 0.95
"""Under the inner product, 8 bits are too coarse if a typical point is shorter than this share of
the longest."""
_CHUNK_ROWS = 16


class Embedding(NamedTuple):
    """The map from a row's columns to real-valued axes (stage 1)."""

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
    """Without a rotation: the embedding's axes that are kept, in order of decreasing variance."""
    step: float
    """The distance that one unit of a code stands for."""
    max_code: int
    """Codes run from minus this to plus this."""
    tile_kind: int
    """The micro-kernel that compares the codes: one of the kinds in ``simd.tiles``."""
    n_axes: int
    n_tile_axes: int
    """The tiles read this many leading axes. The others only recheck the pairs that pass."""

    @property
    def width(self) -> int:
        """The length of a code with its padding."""
        return -(-self.n_axes // GROUP_AXES) * GROUP_AXES

    @property
    def axes_are_columns(self) -> bool:
        """Whether each axis is one numeric column, which ``axis_order`` then names."""
        return not len(self.rotation) and self.embedding.n_numeric == len(self.embedding.centres)

    def of_columns(self, columns: Ints) -> "Quantizer":
        """The quantiser for rows of only these columns, in this order, if ``axes_are_columns``."""
        size = len(columns)
        centres, scales, _, _, cap = self.embedding
        embedding = Embedding(centres[columns], scales[columns], np.arange(size + 1), size, cap)
        return self._replace(embedding=embedding, axis_order=np.arange(size), n_axes=size)

    def scratch(self) -> tuple[Floats, Floats]:
        """Allocate the arrays that ``quantize_rows`` needs for a chunk of rows, on one thread."""
        n_embedded = self.embedding.first_axes[-1]
        return np.zeros((_CHUNK_ROWS, n_embedded)), np.zeros((_CHUNK_ROWS, self.width))


def train_quantizer(
    points: AnyPoints, metric: Metric, k: int, may_rotate: bool = True, longest: float = 0.0
) -> Quantizer:
    """The quantiser that should find ``k`` neighbours soonest, judged on a sample of the points.

    Under the inner product, the sample is stretched to the ``longest`` point's length, as queries
    will be. The codes then have the range for long points, which are the likeliest neighbours.
    """
    p, (n_points, n_columns) = metric.p, points.shape
    other_kind = tiles.MAX if p > _MAX_POWER_TILE_P else tiles.POWER
    kind = {2.0: tiles.DOT, 1.0: tiles.SUM}.get(p, other_kind)
    rows = np.random.default_rng(0).choice(n_points, min(n_points, _MAX_SAMPLE), replace=False)
    few = points[rows[: max(_MIN_SAMPLE, min(n_points // 16, 2**16 // n_columns))]]
    may_narrow = True
    if metric.dot:
        may_narrow = cost_model.median(lengths_of(few, ThreadPool())) >= _EVEN_LENGTHS * longest
        few = stretched(few, longest)
    embedding = _fit_embedding(points, few, metric)
    sample, unit = _embedded_sample(embedding, few)
    may_rotate = may_rotate and not metric.dot  # whole codes leave out the lift: see ``scan``
    rotates = kind == tiles.DOT and may_rotate and cost_model.has_few_components(sample)
    if rotates and n_columns > cost_model.CHEAPLY_ROTATED:
        sample, unit = _embedded_sample(embedding, points[rows[: _MIN_SAMPLE + 2**20 // n_columns]])

    # Choose the tile and the axes.
    n_axes = n_tile_axes = sample.shape[1]
    rotation = np.empty((0, 0, STRIP_WIDTH))
    variances = sample.var(axis=0)
    squared = cost_model.squared_distances(sample)
    cost = cost_model.tile_cycles(n_axes)
    if rotates:
        components = _principal_components(sample)
        n_tile_axes, n_axes, cost = cost_model.cheapest_axes(sample, components, k / n_points)
    narrow = cost_model.byte_plan(sample, squared, variances, kind, k, n_points)
    if may_narrow and narrow and narrow.cycles < cost:
        kind, n_tile_axes, n_axes = narrow.kind, narrow.n_axes, narrow.n_axes
        max_code, step = tiles.MAX_BYTE_CODES[kind], narrow.step
    else:
        nearest = cost_model.median(_nearest_distances(sample, squared, p))
        if rotates and n_axes <= components.shape[1]:
            rotation = pack_strips(components[:, :n_axes])
            sample = sample @ components[:, :n_axes]
        if kind == tiles.DOT:
            n_tile_axes, n_axes = n_tile_axes + n_tile_axes % 2, n_axes + n_axes % 2
        max_code = _max_code(kind, n_axes, n_tile_axes)
        usual = nearest / (_STEPS_APART * n_axes ** (1 / p))
        if metric.dot:  # the lift takes half of a score's range, and near points say nothing
            max_code, usual = int(max_code / math.sqrt(2)), np.inf
        step = min(usual or np.inf, float(np.abs(sample).max()) / max_code or 1.0)
        if kind == tiles.DOT and max_code < _SMALL_MAX_CODE:
            step = min(step, cost_model.best_step(sample, max_code, nearest)[0])

    step = min(max(unit * step, 1e-290), 1e290)
    embedding = embedding._replace(cap=step * _MAX_STEPS)
    axis_order = np.argsort(-variances, kind="stable")[: 0 if len(rotation) else n_axes]
    return Quantizer(embedding, rotation, axis_order, step, max_code, kind, n_axes, n_tile_axes)


def _embedded_sample(embedding: Embedding, rows: Points) -> tuple[Floats, float]:
    """Embed rows at about unit size, and return them with that unit.

    Outliers are shrunk, so that the coordinates can be squared.
    """
    sample = np.empty((len(rows), embedding.first_axes[-1]))
    run(_embed, embedding, rows, sample)
    magnitudes = np.abs(sample).max(axis=1)
    unit = cost_model.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 1.0
    sample /= np.maximum(unit, magnitudes / 8)[:, None]
    return sample, unit


def _max_code(kind: int, n_axes: int, n_tile_axes: int) -> int:
    """The largest magnitude of a code for which no integer sum in the scan overflows."""
    if kind == tiles.DOT:
        # Per axis, a tile's score reaches 1.5 times max_code**2, and a squared distance 4 times.
        factor = 1.5 if n_tile_axes == n_axes else 4
        return min(8191, int(math.sqrt(2**31 / (factor * n_axes))) - 1)
    return 2**15 // tiles.SUM_RUN - 1 if kind == tiles.SUM else 8191


def _fit_embedding(points: AnyPoints, sample: Points, metric: Metric) -> Embedding:
    """An embedding that is centred on the sample's medians, and does not clip yet."""
    if metric.cosine:  # the last column only marks zero vectors, and is not worth an axis
        sample = sample[:, :-1]
    n_numeric = min(metric.n_numeric, sample.shape[1])
    categories = points[:, n_numeric:] if n_numeric < sample.shape[1] else sample[:, :0]
    n_categories = categories.max(axis=0).astype(np.int64) + 1
    widths = np.append(np.ones(n_numeric, np.int64), n_categories.clip(1, _MAX_CATEGORY_AXES))
    scales = metric.factors[: sample.shape[1]].copy()
    scales[n_numeric:] /= 2 ** (1 / metric.p)  # two categories differ on two axes
    centres = np.sort(sample[:63], axis=0)[len(sample[:63]) // 2].astype(np.float64)
    return Embedding(centres, scales, np.concatenate([[0], np.cumsum(widths)]), n_numeric, 1e300)


def _nearest_distances(sample: Floats, squared: Floats, p: float) -> Floats:
    """The distance from each of the sample's first rows to its nearest distinct row."""
    if p == 2:
        return np.sqrt(np.where(squared > 1e-12, squared, squared.max()).min(axis=1))
    subsample = sample[: max(64, 2**16 // sample.shape[1])]
    probes = subsample[: cost_model.N_PROBES]
    norm = p if p < 8 else np.inf
    distances = np.array([np.linalg.norm(subsample - row, norm, axis=1) for row in probes])
    return np.where(distances > 0, distances, distances.max()).min(axis=1)


def _principal_components(sample: Floats) -> Floats:
    """The sample's principal components as columns, largest first.

    Many axes take a randomised PCA.
    """
    centred = sample - sample.mean(axis=0)
    if sample.shape[1] <= 2 * _MAX_COMPONENTS:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    start = np.random.default_rng(0).standard_normal((sample.shape[1], _MAX_COMPONENTS))
    basis = np.linalg.qr(centred.T @ (centred @ start))[0]
    projected = centred @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]


def quantize(quantizer: Quantizer, rows: AnyPoints, pool: ThreadPool) -> tuple[Codes, Floats]:
    """The rows' codes, padded with zeros, and each one's Euclidean rounding error in steps."""
    codes, errors = np.empty((len(rows), quantizer.width), np.int16), np.empty(len(rows))

    def quantize_part(part: slice) -> None:
        pool.check()
        run(quantize_rows, quantizer, rows[part], codes[part], errors[part], *quantizer.scratch())

    most = 2**17 // int(quantizer.embedding.first_axes[-1])
    pool.map(quantize_part, slices(len(rows), 256 + min(most, len(rows) // (2 * pool.size))))
    return codes, errors


@kernel
def _embed(embedding: Embedding, rows: Points, embedded: Floats) -> None:
    """Write the rows' coordinates after stage 1 to ``embedded``."""
    centres, scales, cap = embedding.centres, embedding.scales, embedding.cap
    for row in range(len(rows)):
        values, axes = rows[row], embedded[row]
        for column in range(embedding.n_numeric):
            axes[column] = min(max((values[column] - centres[column]) * scales[column], -cap), cap)
        for column in range(embedding.n_numeric, len(centres)):
            one_hot = axes[embedding.first_axes[column] : embedding.first_axes[column + 1]]
            for axis in range(len(one_hot)):
                one_hot[axis] = 0.0
            one_hot[int(values[column]) % len(one_hot)] = min(scales[column], cap)


@kernel
def quantize_rows(
    quantizer: Quantizer,
    rows: Points,
    codes: Codes,
    errors: Floats,
    embedded: Floats,
    rotated: Floats,
) -> None:
    """Write the rows' codes and rounding errors. The last two arrays are the ``scratch``."""
    per_step, axis_order = 1 / quantizer.step, quantizer.axis_order
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS]
        _embed(quantizer.embedding, chunk, embedded)
        rotate(embedded, len(chunk), quantizer.rotation, rotated)
        for row in range(len(chunk)):
            for axis in range(len(axis_order)):
                rotated[row, axis] = embedded[row, np.uint64(axis_order[axis])]
        for row in range(len(chunk)):
            squared = fold_and_round(rotated[row], codes[start + row], per_step, quantizer.max_code)
            errors[start + row] = math.sqrt(squared)
