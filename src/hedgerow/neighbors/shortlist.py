"""The training rows that may be among the neighbours of a few queries, found with NumPy alone.

A process that scores a few rows then searches only those, in plain Python, and so neither builds an
index nor waits for the compiler. The distances here are rough, and decide no prediction.
"""

from dataclasses import replace

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints
from hedgerow.neighbors.space import Space

_MOST_QUERIES = 50
_MOST_CELLS = 50_000_000
"""The most queries times training cells that are compared here, which take about a second."""
_CELLS_PER_STEP = 500
_MARGIN = 1e-7


def shortlists(space: Space, training: Floats, values: Floats, k: int) -> list[Ints]:
    """List for each query the rows as near as its k-th. Give no lists if an index is quicker."""
    n_queries, n_rows = values.shape[1], training.shape[1]
    cells = n_queries * n_rows * len(space.features)
    is_few = 0 < n_queries <= _MOST_QUERIES and 0 < cells <= _MOST_CELLS
    if not (is_few and jit.is_plain() and 2 * k < n_rows):
        return []
    jit.expect(min(cells / _CELLS_PER_STEP, 30_000))  # so that a long run of calls gets an index
    found = []
    with np.errstate(all="ignore"):
        points = np.ascontiguousarray(_points(space, training).T)
        for query in _points(space, values):
            distances = _distances(space, points, query)
            kth = np.partition(distances, k - 1)[k - 1]
            is_far = distances > kth * (1 + _MARGIN) + _MARGIN * space.cosine  # and not NaN
            found.append(np.flatnonzero(~is_far))
    return found


def _points(space: Space, values: Floats) -> Floats:
    """Turn encoded rows into points as ``Space.points`` does, but without its kernel."""
    points = replace(space, cosine=False).points(values)
    if not space.cosine:
        return points
    points *= space.factors[space.features] / space.factors.max()
    largest = np.abs(points).max(axis=1, keepdims=True)
    points = np.hstack([points / np.where(largest, largest, 1), largest == 0])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _distances(space: Space, points: Floats, query: Floats) -> Floats:
    """Measure the distance from a query to each column of ``points``, without overflow."""
    metric = space.metric
    gaps = np.abs(points - query[:, None])
    gaps[metric.n_numeric :] = gaps[metric.n_numeric :] > 0
    gaps *= metric.factors[:, None]
    largest = gaps.max(axis=0)
    if metric.p == np.inf:
        return largest
    gaps /= np.where(largest, largest, 1)
    return largest * (gaps**metric.p).sum(axis=0) ** (1 / metric.p)
