"""A cost model for the quantised scan at p = 1 or 2, in rough CPU cycles per query-point pair.

The scan filters pairs with a SIMD micro-kernel (a *tile*) on the leading axes of integer codes,
rechecks those that pass on all axes, and computes exact distances for the rest. Fewer axes or
fewer bits make the tile cheaper, but let more pairs through. These functions estimate that
trade-off on a sample of the points, whose first rows (the *probes*) stand in for queries. The
estimates affect only speed.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.vectors import register_bits

N_PROBES = 24
CHEAPLY_ROTATED = 32
"""Up to this many columns, principal components cost too little to weigh."""
_MAX_EFFECTIVE_RANK = 50
"""Above this effective rank, the variance is too spread out for a rotation to pay."""
_BYTE_KINDS = {tiles.DOT: (tiles.BYTE_DOT, tiles.WRAPPED_DOT), tiles.SUM: (tiles.BYTE_SUM,)}
"""The 8-bit tiles that can stand in for a 16-bit one, the quickest first."""
_WRAPPING_SHARE, _WRAPPING_MARGIN = 0.002, 1.07
"""``WRAPPED_DOT`` wraps around at this margin beyond all but this share of the distances."""
_DROPPED_SHARE = 0.02
"""The minor axes that 8-bit tiles leave out may hold this share of the squared radius."""
_EDGES = np.linspace(0.5, 1, 6)
_BYTE_AXES = range(48, 2_000)
"""The numbers of axes at which 8-bit tiles can win.

With fewer, skipping blocks gains more. With more, too many points lie near the radius.
"""
_N_NEAREST = 10
"""The neighbours of each probe from which the intrinsic dimension is estimated."""


def median(values: Floats) -> float:
    """The upper median of a few values. NumPy's own takes ten times as long on so few."""
    return float(np.sort(values)[len(values) // 2])


def squared_distances(sample: Floats) -> Floats:
    """The squared Euclidean distance from each probe to each row of the sample."""
    norms = np.einsum("ij,ij->i", sample, sample)
    return (norms[:N_PROBES, None] + norms - 2 * sample[:N_PROBES] @ sample.T).clip(0)


def queries_to_repay_rotation(n_points: int, n_columns: int) -> float:
    """The number of queries from which principal components may save more than they cost."""
    if n_columns <= CHEAPLY_ROTATED:
        return 0
    return min(n_columns, 128) * (12 + 60_000 / n_points)


def has_few_components(sample: Floats) -> bool:
    """Whether a few principal components hold much of the variance.

    The effective rank is the squared sum of their variances over the sum of their squares. Both
    follow from dot products of rows.
    """
    if sample.shape[1] <= _MAX_EFFECTIVE_RANK:
        return True
    centred = sample - sample.mean(axis=0)
    products = centred[:N_PROBES] @ centred[N_PROBES:].T
    variance = np.vdot(centred, centred) / len(centred)
    return bool(variance**2 * products.size < _MAX_EFFECTIVE_RANK * np.vdot(products, products))


def tile_cycles(n_axes: int) -> float:
    """The cycles per pair of a 16-bit tile on ``n_axes`` axes."""
    return n_axes / max(32, register_bits() // 8)


def panel_cycles(kind: int, n_axes: int) -> float:
    """The cycles of a kind of tile for one query and one panel."""
    factor = 0.5 if kind in tiles.EIGHT_BIT else {tiles.POWER: 16}.get(kind, 1)
    return 12 + tiles.PANEL_POINTS * tile_cycles(n_axes) * factor


def _recheck_cycles(n_axes: int) -> float:
    """The cycles to recheck, on all axes, one pair that passed the tile."""
    return 150 + n_axes / 2


def cheapest_axes(
    sample: Floats, components: Floats, neighbor_share: float
) -> tuple[int, int, float]:
    """The best numbers of principal components for tiles and for codes, and the cycles per pair.

    ``neighbor_share`` is k over the number of points. While its radius is still shrinking, a search
    admits a few times that share.
    """
    n_embedded = sample.shape[1]
    if n_embedded < 16 * 4 / 3:  # too few to leave any out
        return n_embedded, n_embedded, tile_cycles(n_embedded)
    rotated = sample @ components
    rank = 4 * neighbor_share * len(sample)
    radii = np.sort(squared_distances(sample))[:, min(max(1, round(rank)), len(sample) - 1)]
    radii *= 0.85 if rank < 1 else 1

    def pass_rate(width: int) -> float:
        """The share of pairs that this many axes cannot rule out."""
        within = squared_distances(rotated[:, :width]) < radii[:, None]
        return max(0.0, within.mean() - 1 / len(rotated))

    n_axes = rotated.shape[1]
    verifying = pass_rate(n_axes) * (100 + n_embedded)
    costs = {(n_embedded, n_embedded): tile_cycles(n_embedded)}
    costs[n_axes, n_axes] = tile_cycles(n_axes) + verifying
    for n_leading in range(16, n_axes * 3 // 4 + 1, 8):
        rechecking = pass_rate(n_leading) * _recheck_cycles(n_axes)
        costs[n_leading, n_axes] = tile_cycles(n_leading) + rechecking + verifying
    best = min(costs, key=costs.__getitem__)
    return *best, costs[best]


def best_step(
    sample: Floats, max_code: int, radius: float, least: float = 0.0
) -> tuple[float, float]:
    """The best step for codes within ``±max_code``, and about how much it takes off a distance.

    A long step loses by rounding. A short one loses because the largest coordinates fall outside
    the codes' range and are reflected back into it. The step is not below ``least``.
    """
    magnitudes = np.abs(sample[: max(N_PROBES, 2**15 // sample.shape[1])])
    largest = magnitudes.max() or 1.0
    large = magnitudes[magnitudes > largest / 2]
    edges = np.maximum(largest * _EDGES, least * max_code)
    folded = (large**2 - np.minimum(large, 2 * edges[:, None] - large) ** 2).sum(axis=1)
    losses = 0.7 * math.sqrt(sample.shape[1]) * edges / max_code
    losses += folded / len(magnitudes) / max(radius, 1e-9)
    return float(edges[losses.argmin()]) / max_code, float(losses.min())


class BytePlan(NamedTuple):
    """A way to scan with 8-bit tiles, and its cycles per pair."""

    kind: int
    n_axes: int
    step: float
    cycles: float


def byte_plan(
    sample: Floats, squared: Floats, variances: Floats, wide_kind: int, k: int, n_points: int
) -> BytePlan | None:
    """The best use of 8-bit tiles in place of ``wide_kind``, if the CPU and the data allow any.

    They are twice as quick as 16-bit tiles, but their rounding lets more pairs through. ``squared``
    holds the sample's ``squared_distances``, and ``variances`` the variance of each of its axes.
    """
    kinds = list(filter(tiles.is_available, _BYTE_KINDS.get(wide_kind, ())))
    n_axes = sample.shape[1]
    if not kinds or n_axes not in _BYTE_AXES or len(sample) <= _N_NEAREST:
        return None
    near = np.sort(squared)[:, 1 : _N_NEAREST + 1].clip(1e-12) ** 0.5
    # The intrinsic dimension, by Hill's estimator: the points within r grow as r ** dimension.
    dimension = min(n_axes, 1 / max(1e-9, np.log(near[:, -1:] / near[:, :-1]).mean()))
    radius = median(near[:, -1]) * (k / n_points * len(sample) / _N_NEAREST) ** (1 / dimension)
    least = 0.0
    if kinds[0] == tiles.WRAPPED_DOT:
        far = np.sort(squared, axis=None)[int(squared.size * (1 - _WRAPPING_SHARE))]
        least = _WRAPPING_MARGIN * math.sqrt(far / (2 * tiles.MAX_WRAPPED_SCORE))
    step, slack = best_step(sample, tiles.MAX_BYTE_CODES[kinds[0]], radius, least)
    if wide_kind == tiles.DOT:
        tails = 2 * np.cumsum(np.sort(variances))
        n_axes -= int(np.searchsorted(tails, _DROPPED_SHARE * radius**2))
    n_axes = max(4, n_axes + -n_axes % 4)
    push_rate = k / n_points * math.log(1 + n_points / k)
    false_pass_rate = push_rate * math.expm1(min(50, dimension * math.log1p(slack / radius)))
    cycles = tile_cycles(n_axes) / 2 + false_pass_rate * _recheck_cycles(n_axes)
    return BytePlan(kinds[0], n_axes, step, cycles)
