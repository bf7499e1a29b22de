"""Rough cycles per pair of a query and a point, for each way to filter at p = 2 or 1.

They are judged on a sample of the points, and affect only speed.
"""

import math

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.neighbors.search.simd.vectors import multiplies_bytes, register_bits

PROBES = 24
"""The sample's first rows stand in for queries."""
BYTE_AMPLITUDE = 127
_BYTE_AXES = range(48, 2_000)
"""Fewer axes gain more from skipping blocks. With more, too many points lie near the reach."""
_NEAR = 10


def squared_distances(sample: Floats) -> Floats:
    """From each probe to each row."""
    lengths = np.einsum("ij,ij->i", sample, sample)
    return (lengths[:PROBES, None] + lengths - 2 * sample[:PROBES] @ sample.T).clip(0)


def tile_cycles(n_axes: int) -> float:
    return n_axes / max(32, register_bits() // 8)


def _check_cycles(n_axes: int) -> float:
    """Of looking at one survivor on the whole grid."""
    return 150 + n_axes / 2


def cheapest_widths(sample: Floats, components: Floats, share: float) -> tuple[int, int, float]:
    """How many components the tiles and the grid should have, and the cycles that this takes.

    A search wants this ``share`` of the points, and while it goes on lets in a few times more.
    """
    turned, n_embedded, rank = sample @ components, sample.shape[1], 4 * share * len(sample)
    reaches = np.sort(squared_distances(sample))[:, min(max(1, round(rank)), len(sample) - 1)]
    reaches *= 0.85 if rank < 1 else 1

    def surviving(width: int) -> float:
        """The share of pairs that this many axes cannot rule out."""
        within = squared_distances(turned[:, :width]) < reaches[:, None]
        return max(0.0, within.mean() - 1 / len(turned))

    n_axes = turned.shape[1]
    verifying = surviving(n_axes) * (100 + n_embedded)
    costs = {(n_embedded, n_embedded): tile_cycles(n_embedded)}
    costs[n_axes, n_axes] = tile_cycles(n_axes) + verifying
    for head in range(16, n_axes * 3 // 4 + 1, 8):
        costs[head, n_axes] = (
            tile_cycles(head) + surviving(head) * _check_cycles(n_axes) + verifying
        )
    best = min(costs, key=costs.__getitem__)
    return *best, costs[best]


def step_within(sample: Floats, amplitude: int, reach: float) -> tuple[float, float]:
    """For a small amplitude: the best step, and about how much it takes off a distance.

    A long step loses by rounding, and a short one by folding the largest coordinates.
    """
    sizes = np.abs(sample[: max(PROBES, 2**15 // sample.shape[1])])
    large, losses = sizes[sizes > sizes.max() / 2], {}
    for edge in (sizes.max() or 1.0) * np.linspace(0.5, 1, 11):
        folded = (large**2 - np.minimum(large, 2 * edge - large) ** 2).sum() / len(sizes)
        step = float(edge) / amplitude
        losses[step] = 0.7 * math.sqrt(sample.shape[1]) * step + folded / max(reach, 1e-9)
    return min(losses.items(), key=lambda item: item[1])


def cycles_in_bytes(sample: Floats, k: int, n_points: int) -> float:
    """With 8-bit tiles on all axes: twice as quick, but their rounding lets more points through."""
    n_axes = sample.shape[1]
    if not multiplies_bytes() or n_axes not in _BYTE_AXES or len(sample) <= _NEAR:
        return math.inf
    near = np.sort(squared_distances(sample))[:, 1 : _NEAR + 1].clip(1e-12) ** 0.5
    # The points within a distance grow as this power of it (Hill's estimate).
    dimension = min(n_axes, 1 / max(1e-9, np.log(near[:, -1:] / near[:, :-1]).mean()))
    reach = np.median(near[:, -1]) * (k / n_points * len(sample) / _NEAR) ** (1 / dimension)
    allowance = step_within(sample, BYTE_AMPLITUDE, reach)[1]
    met = k / n_points * math.log(1 + n_points / k)
    extra = met * math.expm1(min(50, dimension * math.log1p(allowance / reach)))
    return tile_cycles(n_axes) / 2 + extra * _check_cycles(n_axes)
