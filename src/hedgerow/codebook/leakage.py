"""Detecting target leakage: a single column that predicts the target almost perfectly."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import scrambled

_SAMPLE_ROWS = 2_000  # The check runs on every fit, so it reads only a sample.
_FEWEST_ROWS = 30  # With fewer rows, a column may sort the target by chance.
_MAX_CHANGE_RATIO = 0.04  # It is strict, so that a merely strong predictor is not flagged.
_GOLDEN_SECTION = 0.6180339887  # Strides of this share of a table spread evenly over it.


def sampled_rows(n_rows: int) -> NDArray[np.int64]:
    """Sample row indices from all over a table, shuffled. It is faster than a random generator."""
    stride = round(n_rows * _GOLDEN_SECTION)
    while math.gcd(stride, n_rows) > 1:
        stride += 1
    return _shuffled()[_shuffled() < n_rows] * stride % n_rows


@cache
def _shuffled() -> NDArray[np.int64]:
    return scrambled(np.arange(_SAMPLE_ROWS, dtype=np.uint64)).argsort()


def leaking_features(
    values: NDArray[np.float64],
    targets: NDArray[np.float64],
    rows: NDArray[np.int64],
    n_classes: int,
) -> list[int]:
    """The indices of the features that alone predict the target almost perfectly.

    With the rows sorted by such a feature, the target changes between neighbours under 4% as often
    as by chance. For a regression target (``n_classes`` is 0) each change counts by its squared
    size. ``rows`` are a shuffled sample.
    """
    sample = targets[rows]
    if n_classes:
        shares = np.bincount(sample.astype(np.int64)) / len(sample)
        chance = 1 - shares @ shares
        unavoidable = int(np.count_nonzero(shares)) - 1
        if chance * len(sample) < max(_FEWEST_ROWS / 2, 4 * unavoidable):
            return []
    else:
        sample = sample / (np.abs(sample).max() or 1)
        chance = 2 * sample.var()
        unavoidable = 0
        if len(sample) < _FEWEST_ROWS or chance == 0:
            return []
    suspects = np.arange(len(values))
    most = _MAX_CHANGE_RATIO * chance * len(sample) + unavoidable
    # More rows never have fewer changes of class, so small samples rule most columns out cheaply.
    sizes = (len(sample) // 10, len(sample) // 3, len(sample)) if n_classes else (len(sample),)
    for n_rows in sizes:
        if not len(suspects):
            break
        cells = values.take(rows[:n_rows], axis=1)[suspects]
        cells[np.isnan(cells)] = np.inf
        ordered = sample.take(cells.argsort())
        steps = ordered[:, 1:] - ordered[:, :-1]
        changes = (steps != 0).sum(axis=1) if n_classes else (steps * steps).sum(axis=1)
        suspects = suspects[changes < most]
    return suspects.tolist()
