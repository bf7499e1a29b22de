"""Spotting a column that alone all but gives the target away."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import scrambled

_SAMPLE = 2_000
_FEWEST_ROWS = 30
_SUSPICIOUS = 0.04
_GOLDEN_SECTION = 0.6180339887


def sampled_rows(n_rows: int) -> NDArray[np.int64]:
    """Rows from all over a table, shuffled. A generator would take several times as long."""
    stride = round(n_rows * _GOLDEN_SECTION)
    while math.gcd(stride, n_rows) > 1:
        stride += 1
    return _shuffled()[_shuffled() < n_rows] * stride % n_rows


@cache
def _shuffled() -> NDArray[np.int64]:
    return scrambled(np.arange(_SAMPLE, dtype=np.uint64)).argsort()


def giveaways(
    values: NDArray[np.float64],
    targets: NDArray[np.float64],
    rows: NDArray[np.int64],
    n_classes: int,
) -> list[int]:
    """The columns in whose order the target changes under 4% as often as by chance.

    ``rows`` are a shuffled sample. For a regression target (``n_classes`` is 0) the size
    of each change counts, squared.
    """
    sample = targets[rows]
    if n_classes:
        shares = np.bincount(sample.astype(np.int64)) / len(sample)
        chance, unavoidable = 1 - shares @ shares, int(np.count_nonzero(shares)) - 1
        if chance * len(sample) < max(_FEWEST_ROWS / 2, 4 * unavoidable):
            return []
    else:
        sample = sample / (np.abs(sample).max() or 1)
        chance, unavoidable = 2 * sample.var(), 0
        if len(sample) < _FEWEST_ROWS or chance == 0:
            return []
    suspects, most = np.arange(len(values)), _SUSPICIOUS * chance * len(sample) + unavoidable
    # Classes change no less often among all the rows than among a few, which clear most columns.
    for n_rows in (
        (len(sample) // 10, len(sample) // 3, len(sample)) if n_classes else (len(sample),)
    ):
        if not len(suspects):
            break
        cells = values.take(rows[:n_rows], axis=1)[suspects]
        cells[np.isnan(cells)] = np.inf
        ordered = sample.take(cells.argsort())
        steps = ordered[:, 1:] - ordered[:, :-1]
        changes = (steps != 0).sum(axis=1) if n_classes else (steps * steps).sum(axis=1)
        suspects = suspects[changes < most]
    return suspects.tolist()
