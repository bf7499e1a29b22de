"""The inner folds: parts of the training rows that a model holds out while it tunes itself."""

import heapq
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.hashing import (
    are_distinct,
    canonical,
    groups_of,
    hash_labelled,
    hash_rows,
    scrambled,
)
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling

N_FOLDS = 10
_ROWS_FOR_ALL_FOLDS = 5_000
_ROWS_TO_SORT = 20_000
"""Up to this many observations are dealt one by one. More are divided by their hashes alone."""
_ROWS_FOR_ONE_FOLD = 50_000
_TARGET_STEPS = 2.0**16
"""For hashing, the targets are rounded to this many steps of their range."""
_CLASS_SHIFT = 48
"""A row's sorting key has its class above this bit, and its hash below."""
_TRAINING_SHARES = (0.6, 0.7, 0.8, 0.9)
"""With times, each fold trains on this share of the earliest rows and holds out all the rest."""


def _hashes(values: Floats, targets: Floats) -> jit.Hashes:
    jit.expect(values.size)
    varied = ~(values == values[:, :1]).all(axis=1)  # a constant column changes nothing
    rows = canonical(np.vstack([values[varied], targets]).T)
    return hash_rows(np.ascontiguousarray(rows), ThreadPool())


def _scattered(hashes: jit.Hashes, weights: Floats) -> jit.Hashes:
    """Give equal rows different hashes, so that sorting by hash shuffles them like any others."""
    order = np.lexsort((weights, hashes))
    ordered = hashes[order]
    repeat_numbers = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    scattered = np.empty_like(hashes)
    scattered[order] = np.where(
        repeat_numbers, scrambled(ordered + repeat_numbers.astype(np.uint64)), ordered
    )
    return scattered


def shuffled_rows(values: Floats, targets: Floats) -> Ints:
    """Shuffle the row indices by hashing each row's values, so that the table's order is
    irrelevant.
    """
    return np.argsort(_scattered(_hashes(values, targets), np.ones(len(targets))))


def _draws(values: Floats, labels: NDArray[Any], weights: Floats) -> jit.Hashes:
    """Give each row of a large table its own hash, in which the target's unit plays no part."""
    low, high = labels.min(), labels.max()
    targets = np.floor((labels - low) / (high - low or 1) * _TARGET_STEPS + 1 / np.pi)
    hashes = hash_labelled(values, targets, range(len(values)))
    if np.ptp(weights):
        hashes += (weights / weights.max()).astype(np.float32).view(np.uint32)
        hashes = scrambled(hashes)
    if not are_distinct(hashes):
        jit.run(_rehash_repeats, hashes, groups_of(hashes), np.zeros(len(hashes), np.uint64))
    return hashes


@jit.kernel
def _rehash_repeats(hashes: jit.Hashes, groups: Ints, n_seen: jit.Hashes) -> None:
    """Do as ``_scattered`` does without sorting, given the group of equal hashes of each row."""
    for row in range(len(hashes)):
        hashes[row] = scrambled(hashes[row] + n_seen[groups[row]])
        n_seen[groups[row]] += np.uint64(1)


def sample_by_values(values: Floats, labels: NDArray[Any], weights: Floats, size: int) -> Ints:
    """Choose about ``size`` rows at random, but the same ones in any order of the table."""
    if len(labels) <= size:
        return np.arange(len(labels))
    low_bits = _draws(values, labels, weights).astype(np.uint16)  # the folds go by the high ones
    return np.flatnonzero(low_bits <= 2**16 * size // len(labels))


def _cut_by_hashes(
    values: Floats, labels: NDArray[Any], weights: Floats, n_folds: int, n_used: int
) -> list[Floats]:
    """Make the first folds of a large table, by cutting each class's hashes into equal parts."""
    classes = np.zeros(1, np.uint64) if labels.dtype.kind == "f" else labels.astype(np.uint64)
    keys = classes << _CLASS_SHIFT | _draws(values, labels, weights) >> 64 - _CLASS_SHIFT
    ordered = np.sort(keys)
    lowest_keys = np.arange(int(classes.max()) + 2, dtype=np.uint64) << _CLASS_SHIFT
    starts = ordered.searchsorted(lowest_keys)
    ends = starts[:-1] + np.outer(np.arange(n_used + 1), np.diff(starts)) // n_folds
    bounds = np.append(ordered, ordered[-1] + np.uint64(1))[ends]
    is_below = [keys < by_class[classes.view(np.int64)] for by_class in bounds]
    return [(upper & ~lower).astype(float) for lower, upper in pairwise(is_below)]


def held_out_shares(
    values: Floats,
    labels: NDArray[Any],
    weights: Floats,
    sampling: Sampling,
    n_folds: int = N_FOLDS,
) -> list[Floats]:
    """For each inner fold, the share of each row that it holds out and does not train on.

    A share is 0 or 1, unless the row stands for several observations. Large tables get only some
    of the folds, since one part of many rows judges well enough.
    """
    counts = sampling.counts_of(len(labels))
    if sampling.times is not None:
        return _later_rows(sampling.times, counts)
    if sampling.groups is not None:
        return _whole_groups(sampling.groups, counts, n_folds)
    if counts.sum() <= _ROWS_TO_SORT:
        return _dealt_by_values(values, labels, weights, counts, n_folds)
    n_used = _n_folds_used(len(labels), n_folds)
    if sampling.counts is None:
        return _cut_by_hashes(values, labels, weights, n_folds, n_used)
    order = shuffled_rows(values, _strata(labels))
    held = np.empty((len(labels), n_folds))
    held[order] = np.random.default_rng(0).multinomial(
        counts[order].astype(np.int64), np.full(n_folds, 1 / n_folds)
    )
    return [held[:, fold] / counts for fold in range(n_used)]


def _n_folds_used(n_rows: int, n_folds: int) -> int:
    if n_rows > _ROWS_FOR_ONE_FOLD:
        return 1
    return min(n_folds, -(-n_folds * _ROWS_FOR_ALL_FOLDS // n_rows))


def _strata(labels: NDArray[Any]) -> Floats:
    """Give the classes, or the ranks of numeric targets, which do not depend on the unit."""
    if labels.dtype.kind == "f":
        labels = np.unique(labels, return_inverse=True)[1]
    return labels.astype(float)


def _in_turn(order: Ints, n_folds: int) -> Ints:
    """Deal the rows to the folds in turn, in this order, and give the fold of each row."""
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def _dealt_by_values(
    values: Floats, labels: NDArray[Any], weights: Floats, counts: Floats, n_folds: int
) -> list[Floats]:
    """Stratified folds, among which equal observations fall at random.

    If equal observations were shared out evenly, each fold would mirror its own training rows,
    and a tree of pure noise would seem to predict it.
    """
    rows = np.arange(len(labels)).repeat(counts.astype(np.int64))
    n_folds = min(n_folds, len(rows))
    if n_folds < 2:
        return []
    strata = _strata(labels)
    hashes = _scattered(_hashes(values, strata)[rows], (weights / counts)[rows])
    folds = _in_turn(np.lexsort((hashes, strata[rows])), n_folds)
    return [
        np.bincount(rows[folds == fold], minlength=len(labels)) / counts
        for fold in range(_n_folds_used(len(rows), n_folds))
    ]


def group_folds(groups: Ints, counts: Floats, n_folds: int, seed: int) -> Ints:
    """Assign each row a fold. Each group goes whole to the smallest fold, largest first."""
    codes = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(codes, counts)
    order = np.random.default_rng(seed).permutation(len(sizes))
    smallest_first = [(0.0, fold) for fold in range(min(n_folds, len(sizes)))]
    folds = np.empty(len(sizes), np.int64)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        filled, folds[group] = smallest_first[0]
        heapq.heapreplace(smallest_first, (filled + float(sizes[group]), int(folds[group])))
    return folds[codes]


def _whole_groups(groups: Ints, counts: Floats, n_folds: int) -> list[Floats]:
    """Make folds that hold out whole groups. Fewer of them are used where groups are many."""
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return []
    folds = group_folds(groups, counts, n_folds, 0)
    n_used = _n_folds_used(n_groups, min(n_folds, n_groups))
    return [(folds == fold).astype(float) for fold in range(n_used)]


def n_earlier(times: Floats, counts: Floats) -> Floats:
    """For each row, the number of observations at an earlier time."""
    moments = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(moments, counts).astype(float)
    return (np.cumsum(sizes) - sizes)[moments]


def _later_rows(times: Floats, counts: Floats) -> list[Floats]:
    """Make folds that hold out the latest rows. Rows of one moment stay together."""
    earlier = n_earlier(times, counts)
    starts = np.unique(earlier)[1:]
    if not len(starts):
        return []
    nearest = {int(np.abs(starts - share * counts.sum()).argmin()) for share in _TRAINING_SHARES}
    return [(earlier >= starts[index]).astype(float) for index in sorted(nearest)]
