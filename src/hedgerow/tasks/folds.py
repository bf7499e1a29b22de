"""Parts of the training rows that a model holds back while it tunes itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.hashing import hash_rows
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool

N_FOLDS = 10
_ROWS_FOR_ALL_FOLDS = 5_000
_ROWS_TO_HOLD_BACK = 20_000


def _hashes(values: Floats, targets: Floats) -> jit.Hashes:
    jit.expect(values.size)
    varied = ~(values == values[:, :1]).all(axis=1)  # a constant column changes nothing
    rows = np.vstack([values[varied], targets]).T + 0.0  # one zero, and below one NaN
    return hash_rows(np.ascontiguousarray(np.where(np.isnan(rows), np.inf, rows)), ThreadPool())


def shuffled_rows(values: Floats, targets: Floats) -> Ints:
    """The rows in an order that looks random, and that depends on what they hold, not where."""
    hashes = _hashes(values, targets)
    order = np.argsort(hashes)
    # Equal rows would stay together. Numbering the copies scatters them.
    copies = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    return order[
        np.argsort(hashes[order] + copies.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    ]


def held_back_weights(
    values: Floats, labels: NDArray[Any], weights: Floats, n_folds: int = N_FOLDS
) -> list[Floats]:
    """For each stratified fold, how much of each row it holds back.

    A whole-number weight is shared among the folds like that many rows. Large tables get fewer of
    the folds, since one part of many rows judges well enough.
    """
    n_rows = len(labels)
    if labels.dtype.kind == "f":  # ranks, unlike the numbers, are the same in any unit
        labels = (
            np.unique(labels, return_inverse=True)[1]
            if n_rows <= _ROWS_TO_HOLD_BACK
            else np.zeros(n_rows, np.uint16)
        )
    if n_rows > _ROWS_TO_HOLD_BACK:
        order = np.random.default_rng(0).permutation(n_rows)
        if labels.any():
            order = order[np.argsort(labels[order].astype(np.uint16), kind="stable")]
    else:
        order = np.lexsort((weights, _hashes(values, labels.astype(float)), labels))
    copies = weights if (weights == np.floor(weights)).all() else np.ones(n_rows)
    stops = np.empty(n_rows, np.int64 if copies.sum() < 2**53 else float)
    stops[order] = np.cumsum(copies[order])
    n_folds = int(min(n_folds, stops[order[-1]]))
    n_used = (
        min(n_folds, -(-n_folds * _ROWS_FOR_ALL_FOLDS // n_rows))
        if n_rows <= 2.5 * _ROWS_TO_HOLD_BACK
        else 1
    )
    # A row's copies have the numbers from its start to before its stop, and go round the folds.
    starts, shares = stops - copies.astype(stops.dtype), weights / copies
    return [
        ((fold - starts) // n_folds - (fold - stops) // n_folds) * shares
        for fold in range(n_used if n_folds > 1 else 0)
    ]
