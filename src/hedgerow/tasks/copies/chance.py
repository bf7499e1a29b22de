"""How many twins each distinct row would have by chance.

No single estimate suits every table, so there are several. Whichever explains a row's repeats
clears it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.hashing import hash_cells
from hedgerow._runtime.jit import Flags, Floats, Hashes, Ints

_VALUES_TO_SHOW_PRECISION = 20
_MOST_FEATURES = 128
"""Wider tables are divided at only this many of their features."""
_ROWS_TO_SHOW_REDUNDANCY = 2_000
_MOST_ANCHORS = 32
"""Also the most values that an anchor may have."""


@dataclass(frozen=True)
class DistinctRows:
    """A table with its equal rows merged. A numeric target is one more feature."""

    values: Floats
    is_numeric: Flags
    classes: Ints
    counts: Floats
    coverage: float = 1.0
    """The share of a larger table's rows that these are. Twins are expected in all of it."""


def twins_by_frequency(table: DistinctRows) -> tuple[Floats, Flags]:
    """The twins expected of independent features, within a row's class or in the whole table.

    Also says which rows have a measurement that no other row has.
    """
    counts, classes = table.counts, table.classes
    sizes = np.stack([np.bincount(classes, counts)[classes], np.full(len(counts), counts.sum())])
    expected, blanks, alone = sizes.copy(), np.ones(sizes.shape), np.zeros(len(counts), np.bool_)
    for cells, is_numeric in zip(table.values, table.is_numeric, strict=True):
        levels, codes = _levels(cells)
        in_class = _sharing(codes * (classes.max() + 1) + classes, counts)
        shares = np.stack([in_class, np.bincount(codes, counts)[codes]]) / sizes
        if is_numeric and len(levels) > 2:
            # Zeros and missing values come in blocks, as in an idle account. They count once.
            blank = (cells == 0) | np.isnan(cells)
            blanks = np.minimum(blanks, np.where(blank, shares, 1))
            shares = np.where(blank, 1, shares)
            if len(levels) > _VALUES_TO_SHOW_PRECISION:
                unshared = (np.bincount(codes)[codes] == 1) & ~blank
                shares *= np.where(unshared, _crowding(levels), 1)
                alone |= unshared
        expected *= shares
    return (expected * blanks).max(axis=0) / table.coverage, alone


def _crowding(levels: Floats) -> float:
    """About what share of the possible values occur: 1 for ages, and near 0 for measurements."""
    steps = np.diff(levels[~np.isnan(levels)] / 2)
    return float(steps.min() / (np.median(steps) or 1))


def twins_by_near_rows(table: DistinctRows) -> Iterator[Floats]:
    """The twins expected from the rows that nearly match, for each division of the features.

    Divide the features in two. If ``a`` other rows match a row in the first part alone, ``b`` in
    the second alone and ``c`` in neither, then independent parts give it ``a * b / c`` twins.
    Features within a part may be correlated in any way. The first part is each feature in turn,
    and then each leading run of them.
    """
    counts, features = table.counts, _essential_features(table.values)
    whole = np.zeros(len(counts), np.uint64)
    for feature in features:
        whole += hash_cells(table.values[feature], feature)
    both = _sharing(whole, counts)

    def expected(part: Hashes) -> Floats:
        first, second = _sharing(part, counts) - both, _sharing(whole - part, counts) - both
        neither = counts.sum() - both - first - second
        return first.clip(0) * second.clip(0) / np.maximum(neither, counts.min()) / table.coverage

    leading, stride = np.zeros_like(whole), 1 + len(features) // (_MOST_FEATURES + 1)
    for position, feature in enumerate(features):
        single = hash_cells(table.values[feature], feature)
        leading += single
        if position % stride == 0:
            yield expected(single)
            if 0 < position < len(features) - 2:
                yield expected(leading)


def _essential_features(values: Floats) -> list[int]:
    """Leave out features that another determines, as a town does its county."""
    kept = np.ones(len(values), np.bool_)
    if len(values) <= _MOST_FEATURES:
        sample = np.nan_to_num(values[:, :_ROWS_TO_SHOW_REDUNDANCY], nan=np.inf)
        for feature, cells in enumerate(sample):
            _, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
            if kept[feature] and 2 * len(firsts) <= len(cells):
                kept &= (sample[:, firsts[codes]] != sample).any(axis=1)
                kept[feature] = True
    return np.flatnonzero(kept).tolist()


def twins_by_anchor(table: DistinctRows) -> Iterator[Floats]:
    """The twins expected if one feature of few values, the anchor, drives all the others.

    This explains the typical rows of a table whose features are all strongly correlated.
    """
    if len(table.values) > _MOST_FEATURES:
        return
    codes = [_levels(cells)[1] for cells in table.values]
    anchors = [anchor for anchor in codes if anchor.max() < _MOST_ANCHORS]
    for anchor in anchors[:_MOST_ANCHORS]:
        sizes = np.bincount(anchor, table.counts)[anchor]
        expected = sizes / table.coverage
        for other in codes:
            pairs = other * (anchor.max() + 1) + anchor
            expected *= np.bincount(pairs, table.counts)[pairs] / sizes
        yield expected


def in_any_class(table: DistinctRows) -> Floats:
    """For each row, the total count of the rows with its features, whatever their class."""
    whole = np.zeros(len(table.counts), np.uint64)
    for feature, cells in enumerate(table.values):
        whole += hash_cells(cells, feature)
    return _sharing(whole, table.counts)


def without_one_hot(table: DistinctRows) -> DistinctRows:
    """Make one categorical feature of each run of indicators that exclude each other."""
    features: list[Floats] = []
    is_numeric: list[bool] = []
    run_length = 0
    for cells, numeric in zip(table.values, table.is_numeric.tolist(), strict=True):
        is_indicator = bool(((cells == 0) | (cells == 1)).all())
        if is_indicator and run_length and not (features[-1] * cells).any():
            run_length += 1
            features[-1], is_numeric[-1] = features[-1] + run_length * cells, False
        else:
            run_length = int(is_indicator)
            features.append(cells)
            is_numeric.append(numeric)
    if len(features) == len(table.values):
        return table
    return replace(table, values=np.array(features), is_numeric=np.array(is_numeric))


def _sharing(keys: Hashes | Ints, counts: Floats) -> Floats:
    """For each row, the total count of the rows with its key."""
    codes = keys if keys.max() < len(keys) else np.unique(keys, return_inverse=True)[1]
    return np.bincount(codes.view(np.int64), counts).astype(float)[codes]


def _levels(cells: Floats) -> tuple[Floats, Ints]:
    """The distinct values, and each cell's index among them. Searching is quicker among few."""
    levels = np.unique(cells)
    if len(levels) > _MOST_ANCHORS:
        return np.unique(cells, return_inverse=True)
    return levels, np.searchsorted(levels, cells)
