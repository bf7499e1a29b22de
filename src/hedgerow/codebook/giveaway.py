"""Spotting a column that alone all but gives the target away."""

import numpy as np
from numpy.typing import NDArray

_SAMPLE = 2_000
_FEWEST_ROWS = 30
_SUSPICIOUS = 0.04


def sampled_rows(n_rows: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE), replace=False)


def giveaways(
    values: NDArray[np.float64], sample: NDArray[np.float64], n_classes: int
) -> list[int]:
    """The columns in whose order the target changes under 4% as often as by chance.

    The rows are a sample in random order. For a regression target (``n_classes`` is 0) the size
    of each change counts, squared.
    """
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
    found = []
    for position, column in enumerate(values):
        steps = np.diff(sample[np.argsort(np.nan_to_num(column, nan=np.inf))])
        changes = np.count_nonzero(steps) if n_classes else steps @ steps
        if changes - unavoidable < _SUSPICIOUS * chance * len(sample):
            found.append(position)
    return found
