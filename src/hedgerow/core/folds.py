"""The inner folds: parts of the training rows that a model holds out while it tunes itself."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.hashing import (
    canonical,
    groups_of,
    hash_labelled,
    hash_rows,
    scrambled,
)
from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling

Shares = NDArray[Any]
"""The share of each row that a fold holds out, as numbers or, for whole rows, perhaps as flags."""
Fractions = NDArray[np.float32]

N_FOLDS = 10
_ROWS_FOR_ALL_FOLDS = 5_000
_ROWS_TO_SORT = 20_000
"""Up to this many observations are dealt one by one. More are divided by their hashes alone."""
_ROWS_FOR_ONE_FOLD = 50_000
_FOLDS_TO_CHECK = 4, 5
"""Once the folds hold out enough rows, a small table still gets the first number of them, since
each fold's model differs. A large table that needs more than its usual folds gets up to the
second."""
_SALT = np.uint64(0x5851F42D4C957F2D)
"""It sets the draws apart from the hashes by which ``sampled_rows`` chooses."""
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


def draws_of(values: Floats, labels: NDArray[Any], low: float, high: float) -> jit.Hashes:
    """Give each row a random number that depends only on its contents, in any unit of the target.

    ``low`` and ``high`` are the least and the greatest label in the whole table.
    """
    targets = labels - low
    targets /= high - low or 1
    targets[:] = targets.astype(np.float32)
    draws = hash_labelled(values, targets, range(len(values)))
    draws *= _SALT
    return draws


def with_repeats_apart(draws: jit.Hashes, weights: Floats) -> jit.Hashes:
    """Give equal rows different draws, in such a way that their order plays no part."""
    if np.ptp(weights):
        draws = draws + (weights / weights.max()).astype(np.float32).view(np.uint32)
    groups = groups_of(draws)
    apart = np.empty_like(draws)
    jit.run(_redraw_repeats, draws, groups, np.zeros(groups.max(initial=0) + 1, np.uint64), apart)
    return apart


@jit.kernel
def _redraw_repeats(draws: jit.Hashes, groups: Ints, n_seen: jit.Hashes, apart: jit.Hashes) -> None:
    """Do as ``_scattered`` does without sorting, given the group of equal draws of each row."""
    for row in range(len(draws)):
        apart[row] = scrambled(draws[row] + n_seen[groups[row]])
        n_seen[groups[row]] += np.uint64(1)


def table_draws(
    values: Floats, labels: NDArray[Any], weights: Floats, may_repeat: bool = True
) -> jit.Hashes:
    """Give each row of a whole table its own random number, the same in any order of the table."""
    draws = draws_of(values, labels, float(labels.min()), float(labels.max()))
    return with_repeats_apart(draws, weights) if may_repeat else draws


def drawn_sample(draws: jit.Hashes, size: int, n_rows: int) -> Ints:
    """Choose, among some rows, those in a sample of about ``size`` of a table's ``n_rows``."""
    low_bits = draws.astype(np.uint32)  # the folds go by the high ones
    return np.flatnonzero(low_bits <= (2**32 - 1) * min(size, n_rows) // n_rows)


def fractions_of(draws: jit.Hashes) -> Fractions:
    """Turn draws into numbers from 0 up to 1. Each fold holds out one range of those."""
    return (draws >> np.uint64(40)).astype(np.float32) * np.float32(2.0**-24)


def is_in_fold(fractions: Fractions, fold: int, share: float) -> Flags:
    """Mark the rows of one fold, where each fold holds out this share of the rows."""
    return (fractions >= np.float32(fold * share)) & (fractions < np.float32((fold + 1) * share))


def held_out_shares(
    values: Floats,
    labels: NDArray[Any],
    weights: Floats,
    sampling: Sampling,
    n_folds: int = N_FOLDS,
    draws: Callable[[], jit.Hashes] | None = None,
    n_needed: int | None = None,
) -> list[Shares]:
    """For each inner fold, the share of each row that it holds out and does not train on.

    A share is 0 or 1, unless the row stands for several observations. Large tables get only some
    of the folds, since one part of many rows judges well enough. ``draws`` gives the
    ``table_draws``, if the caller has a quicker way to them. ``n_needed`` is as in
    ``n_folds_used``.
    """
    n_observations = len(labels) if sampling.counts is None else int(sampling.counts.sum())
    n_used = n_folds_used(n_observations, n_folds, n_needed)
    if sampling.counts is None and not sampling.has_dependent_rows and len(labels) > _ROWS_TO_SORT:
        fractions = fractions_of(draws() if draws else table_draws(values, labels, weights))
        return [is_in_fold(fractions, fold, 1 / n_folds) for fold in range(n_used)]
    counts = sampling.counts_of(len(labels))
    if sampling.times is not None:
        return _later_rows(sampling.times, counts)
    if sampling.groups is not None:
        return _whole_groups(sampling.groups, counts, n_folds, n_needed)
    if n_observations <= _ROWS_TO_SORT:
        return _dealt_by_values(values, labels, weights, counts, n_folds, n_needed)
    order = shuffled_rows(values, _strata(labels))
    chances = np.append(np.full(n_used, 1 / n_folds), 1 - n_used / n_folds)
    held = np.empty((len(labels), n_used + 1))
    held[order] = np.random.default_rng(0).multinomial(counts[order].astype(np.int64), chances)
    return [held[:, fold] / counts for fold in range(n_used)]


def n_folds_used(n_rows: int, n_folds: int, n_needed: int | None = None) -> int:
    """Count the folds that a table gets, of ``n_folds`` parts.

    ``n_needed`` is the number that would hold out enough rows of a rare class, if that is known.
    """
    usual = 1 if n_rows > _ROWS_FOR_ONE_FOLD else -(-n_folds * _ROWS_FOR_ALL_FOLDS // n_rows)
    fewest, most = min(usual, _FOLDS_TO_CHECK[0]), max(usual, _FOLDS_TO_CHECK[1])
    return min(n_folds, usual if n_needed is None else max(fewest, min(n_needed, most)))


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
    values: Floats,
    labels: NDArray[Any],
    weights: Floats,
    counts: Floats,
    n_folds: int,
    n_needed: int | None,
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
        for fold in range(n_folds_used(len(rows), n_folds, n_needed))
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


def _whole_groups(groups: Ints, counts: Floats, n_folds: int, n_needed: int | None) -> list[Floats]:
    """Make folds that hold out whole groups. Fewer of them are used where groups are many."""
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return []
    folds = group_folds(groups, counts, n_folds, 0)
    n_used = n_folds_used(n_groups, min(n_folds, n_groups), n_needed)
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
