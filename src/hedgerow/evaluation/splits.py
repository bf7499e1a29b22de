"""The outer folds of cross-validation: which rows are held out together."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.folds import group_folds, n_earlier
from hedgerow.errors import DataError, HedgerowError, count


@dataclass(frozen=True)
class Splits:
    folds: Ints
    """Each row's fold."""
    method: str
    by_time: bool = False
    """Whether a fold is predicted from the earlier ones alone. The first is then never tested."""
    groups: Ints | None = None
    originals: Ints | None = None
    """If the table has copies: for each row, a number from 0 that its copies share."""

    def pairs(self) -> list[tuple[Ints, Ints]]:
        """The training rows and the test rows of each fold. No test row has a copy in training."""
        folds = self.folds
        pairs = []
        for fold in np.unique(folds)[int(self.by_time) :]:
            train = folds < fold if self.by_time else folds != fold
            test = folds == fold
            if self.originals is not None:
                train &= ~np.isin(self.originals, self.originals[test])
            if not train.any():
                raise DataError(
                    "Every training row of a fold is a copy of a row that the fold holds out, so "
                    "there is nothing to learn from. Drop the copies, or choose other folds."
                )
            pairs.append((np.flatnonzero(train), np.flatnonzero(test)))
        return pairs

    def minding_copies(self, originals: Ints | None) -> "Splits":
        """Record the copies, so that each fold's training rows leave out those of its test rows."""
        if originals is None:
            return self
        firsts = np.unique(originals, return_index=True)[1][originals]
        method = self.method
        if (self.folds != self.folds[firsts]).any():
            method += ", with copies of held-out rows left out of training"
        return replace(
            self,
            method=method,
            groups=None if self.groups is None else self.groups[firsts],
            originals=originals,
        )


def check_folds(cv: Any) -> int:
    if isinstance(cv, bool) or not isinstance(cv, Integral) or int(cv) < 2:
        raise HedgerowError(
            f"cv must be a number of folds from 2, a fold for each row, or None, not {cv!r}."
        )
    return int(cv)


def stratified(targets: Floats, are_classes: bool, n_folds: int, seed: int) -> Splits:
    """Make random folds of equal size, in which each class has its usual share."""
    if len(targets) < 2:
        raise DataError("Cross-validation needs at least 2 labelled rows.")
    n_folds = min(n_folds, len(targets))
    order = np.random.default_rng(seed).permutation(len(targets))
    if are_classes:
        order = order[np.argsort(targets[order], kind="stable")]
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    method = f"{n_folds}-fold cross-validation"
    return Splits(folds, f"stratified {method}" if are_classes else method)


def by_original(
    targets: Floats, are_classes: bool, n_folds: int, seed: int, originals: Ints | None
) -> Splits:
    """Stratified folds in which each row's copies go with it.

    A row without copies keeps its usual fold while that has room, so a few copies change little.
    """
    usual = stratified(targets, are_classes, n_folds, seed)
    if originals is None:
        return usual
    _, firsts, sizes = np.unique(originals, return_index=True, return_counts=True)
    if len(firsts) < 2:
        raise DataError("Cross-validation needs at least 2 rows that are not copies of each other.")
    plan = stratified(targets[firsts], are_classes, n_folds, seed)
    strata = targets[firsts].astype(np.int64) if are_classes else np.zeros(len(firsts), np.int64)
    folds = usual.folds[firsts]
    width = usual.folds.max() + 1
    slots = strata * width + plan.folds
    wanted = strata * width + folds
    room = np.bincount(slots, minlength=wanted.max() + 1)
    stays = sizes == 1
    stays[stays] = _ranks_among_equals(wanted[stays]) < room[wanted[stays]]
    is_free = _ranks_among_equals(slots) >= np.bincount(wanted[stays], minlength=len(room))[slots]
    order = np.argsort(strata, kind="stable")
    folds[order[~stays[order]]] = plan.folds[order[is_free[order]]]
    return Splits(folds[originals], f"{plan.method}, with copies held out together")


def _ranks_among_equals(keys: Ints) -> Ints:
    """How many earlier items have each item's key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def given(folds: Any, n_rows: int, rows: Ints) -> Splits:
    folds = np.asarray(folds)
    if folds.shape != (n_rows,) or folds.dtype.kind == "O" or len(np.unique(folds[rows])) < 2:
        raise HedgerowError(
            f"cv must give a fold for each of the {n_rows:,} rows, and at least 2 folds."
        )
    names, numbers = np.unique(folds[rows], return_inverse=True)
    return Splits(numbers, f"cross-validation on {len(names)} given folds")


def by_group(groups: Ints, counts: Floats, name: str, n_folds: int, seed: int) -> Splits:
    """Hold out whole groups. ``counts`` is the number of observations in each row."""
    folds = group_folds(groups, counts, n_folds, seed)
    n_groups = len(np.unique(groups))
    method = f"{folds.max() + 1}-fold cross-validation by {name} ({count(n_groups, 'group')})"
    return Splits(folds, method, groups=groups)


def by_time(times: Floats, counts: Floats, name: str, n_folds: int) -> Splits:
    """Make folds that are successive periods of about equal size. One moment is never divided."""
    folds = (n_earlier(times, counts) * (n_folds + 1) // counts.sum()).astype(np.int64)
    if not folds.any():
        folds = (times == times.max()).astype(np.int64)
    periods = count(len(np.unique(folds)) - 1, "period")
    return Splits(folds, f"{periods} of {name}, each predicted from those before it", by_time=True)
