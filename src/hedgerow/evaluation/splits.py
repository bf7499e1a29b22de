"""Which rows are held out together."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hedgerow._jit import Floats, Ints
from hedgerow.errors import DataError, HedgerowError, count


@dataclass(frozen=True)
class Splits:
    folds: Ints
    """Each row's fold."""
    method: str
    by_time: bool = False
    """Whether a fold is predicted from the earlier ones alone. The first is then never tested."""
    groups: Ints | None = None

    def pairs(self) -> list[tuple[Ints, Ints]]:
        """The training rows and the test rows of each fold."""
        folds = self.folds
        return [
            (
                np.flatnonzero(folds < fold if self.by_time else folds != fold),
                np.flatnonzero(folds == fold),
            )
            for fold in np.unique(folds)[int(self.by_time) :]
        ]


def check_folds(cv: Any) -> int:
    if isinstance(cv, bool) or not isinstance(cv, Integral) or int(cv) < 2:
        raise HedgerowError(
            f"cv must be a number of folds from 2, a fold for each row, or None, not {cv!r}."
        )
    return int(cv)


def stratified(targets: Floats, are_classes: bool, n_folds: int, seed: int) -> Splits:
    """Shuffle, sort by class, and deal the rows out."""
    if len(targets) < 2:
        raise DataError("Cross-validation needs at least 2 labelled rows.")
    n_folds = min(n_folds, len(targets))
    order = np.random.default_rng(seed).permutation(len(targets))
    if are_classes:
        order = order[np.argsort(targets[order], kind="stable")]
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return Splits(folds, f"{'stratified ' * are_classes}{n_folds}-fold cross-validation")


def given(folds: Any, n_rows: int, rows: Ints) -> Splits:
    folds = np.asarray(folds)
    if folds.shape != (n_rows,) or folds.dtype.kind == "O" or len(np.unique(folds[rows])) < 2:
        raise HedgerowError(
            f"cv must give a fold for each of the {n_rows:,} rows, and at least 2 folds."
        )
    names, numbers = np.unique(folds[rows], return_inverse=True)
    return Splits(numbers, f"cross-validation on {len(names)} given folds")


def by_group(codes: Floats, name: str, n_folds: int, seed: int) -> Splits:
    """Each group goes whole to the smallest fold so far, the largest groups first."""
    _, groups, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise DataError(f"Folds by group need at least 2 groups, and {name!r} has 1.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold_of = [0] * min(n_folds, len(sizes)), np.empty(len(sizes), np.int64)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        fold = fold_of[group] = filled.index(min(filled))
        filled[fold] += int(sizes[group])
    method = f"{len(filled)}-fold cross-validation by {name} ({count(len(sizes), 'group')})"
    return Splits(fold_of[groups], method, groups=groups)


def by_time(times: Floats, name: str, n_folds: int) -> Splits:
    """Cut the rows into periods. Rows of one moment stay together."""
    earlier = np.searchsorted(np.sort(times), times)
    folds = earlier * (n_folds + 1) // len(times)
    if not folds.any():
        folds = (times == times.max()) & (earlier > 0)
    if not folds.any():
        raise DataError(f"Folds by time need at least 2 different times, and {name!r} has 1.")
    periods = count(len(np.unique(folds)) - 1, "period")
    return Splits(
        folds.astype(np.int64),
        f"{periods} of {name}, each predicted from those before it",
        by_time=True,
    )
