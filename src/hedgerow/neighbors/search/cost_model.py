"""A cost model for the quantised scan at p = 1 or 2, in rough CPU cycles per query-point pair.

The scan filters pairs with a SIMD micro-kernel (a *tile*) on the leading axes of integer codes,
rechecks those that pass on all axes, and computes exact distances for the rest. Fewer axes or
fewer bits make the tile cheaper, but let more pairs through. These functions estimate that
trade-off on a sample of the points, whose first rows (the *probes*) stand in for queries. The
estimates affect only speed.
"""

import math

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.neighbors.search.simd.vectors import has_vnni, register_bits

N_PROBES = 24
MAX_BYTE_CODE = 127
_BYTE_AXES = range(48, 2_000)
"""Where 8-bit tiles can win. With fewer axes skipping blocks gains more, and with more axes too
many points lie near the radius."""
_N_NEAREST = 10


def squared_distances(sample: Floats) -> Floats:
    """The squared Euclidean distance from each probe to each row of the sample."""
    norms = np.einsum("ij,ij->i", sample, sample)
    return (norms[:N_PROBES, None] + norms - 2 * sample[:N_PROBES] @ sample.T).clip(0)


def tile_cycles(n_axes: int) -> float:
    """The cycles per pair of a 16-bit tile on ``n_axes`` axes."""
    return n_axes / max(32, register_bits() // 8)


def _recheck_cycles(n_axes: int) -> float:
    """The cycles to recheck, on all axes, one pair that passed the tile."""
    return 150 + n_axes / 2


def cheapest_axes(
    sample: Floats, components: Floats, neighbor_share: float
) -> tuple[int, int, float]:
    """How many principal components the tiles and the codes should use, and the cycles per pair.

    ``neighbor_share`` is k over the number of points. While its radius is still shrinking, a search
    admits a few times that share.
    """
    rotated, n_embedded = sample @ components, sample.shape[1]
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


def best_step(sample: Floats, max_code: int, radius: float) -> tuple[float, float]:
    """The best step for codes within ``±max_code``, and about how much it takes off a distance.

    A long step loses by rounding. A short one loses because the largest coordinates fall outside
    the codes' range and are reflected back into it.
    """
    magnitudes = np.abs(sample[: max(N_PROBES, 2**15 // sample.shape[1])])
    large, losses = magnitudes[magnitudes > magnitudes.max() / 2], {}
    for edge in (magnitudes.max() or 1.0) * np.linspace(0.5, 1, 11):
        folded = (large**2 - np.minimum(large, 2 * edge - large) ** 2).sum() / len(magnitudes)
        step = float(edge) / max_code
        losses[step] = 0.7 * math.sqrt(sample.shape[1]) * step + folded / max(radius, 1e-9)
    return min(losses.items(), key=lambda item: item[1])


def byte_tile_cycles(sample: Floats, k: int, n_points: int) -> float:
    """The cycles per pair with 8-bit tiles on all axes, or infinity if they do not apply.

    They are twice as quick as 16-bit tiles, but their rounding lets more pairs through.
    """
    n_axes = sample.shape[1]
    if not has_vnni() or n_axes not in _BYTE_AXES or len(sample) <= _N_NEAREST:
        return math.inf
    near = np.sort(squared_distances(sample))[:, 1 : _N_NEAREST + 1].clip(1e-12) ** 0.5
    # The intrinsic dimension, by Hill's estimator: the points within r grow as r ** dimension.
    dimension = min(n_axes, 1 / max(1e-9, np.log(near[:, -1:] / near[:, :-1]).mean()))
    radius = np.median(near[:, -1]) * (k / n_points * len(sample) / _N_NEAREST) ** (1 / dimension)
    slack = best_step(sample, MAX_BYTE_CODE, radius)[1]
    push_rate = k / n_points * math.log(1 + n_points / k)
    false_pass_rate = push_rate * math.expm1(min(50, dimension * math.log1p(slack / radius)))
    return tile_cycles(n_axes) / 2 + false_pass_rate * _recheck_cycles(n_axes)
