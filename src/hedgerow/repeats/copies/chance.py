"""Estimates of each distinct row's *repeats* by chance: the number of other rows that equal it.

No single estimate suits every table, so there are several. Whichever explains a row's repeats
clears it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.hashing import (
    canonical,
    first_rows_of,
    groups_of,
    groups_of_values,
    hash_terms,
    new_slots,
    number_groups,
)
from hedgerow._runtime.jit import Flags, Floats, Hashes, Indices, Ints, expect, kernel, run

_VALUES_TO_SHOW_PRECISION = 20
"""A feature with more values than this is a measurement, whose unshared values rarely recur."""
_MOST_FEATURES = 128
"""Wider tables are divided at only this many of their features."""
_ROWS_TO_SHOW_REDUNDANCY = 2_000
"""The rows that are read to see if one feature determines another, which bounds the time."""
_MOST_ANCHORS = 32
"""The most anchors that are tried, and the most values of one. Each costs a pass over the table."""


@dataclass(frozen=True)
class DistinctRows:
    """A table with its equal rows merged. A numeric target is one more feature."""

    values: Floats
    is_numeric: Flags
    classes: Ints
    counts: Floats
    coverage: float = 1.0
    """The share of a larger table's rows that these are. Repeats are expected in all of it."""
    has_numeric_target: bool = False
    """Whether the last feature is the target, in which case all the rows are of one class."""


class _Groups(NamedTuple):
    """Working arrays for one feature."""

    keys: Hashes
    slots: Indices
    codes: Ints
    pairs: Ints
    """For each row, a number for its value, and one for its value and class together."""
    totals: Floats
    """The count of each pair, the count of each value, and the distinct rows with each value."""


def repeats_by_frequency(table: DistinctRows) -> tuple[Floats, Flags]:
    """Each row's expected repeats if the features are independent, within its class or overall.

    It also returns which rows have a measurement that no other row has.
    """
    n_rows = len(table.counts)
    expected, blanks, sizes = np.ones((3, 2, n_rows))
    unshared: Any = np.zeros(table.values.shape, np.bool_)
    sizes[0], sizes[1] = np.bincount(table.classes, table.counts)[table.classes], table.counts.sum()
    keys, (codes, pairs) = np.empty(n_rows, np.uint64), np.empty((2, n_rows), np.int64)
    scratch = _Groups(keys, new_slots(n_rows), codes, pairs, np.empty((3, n_rows)))
    rows = writable(table.values, float), table.is_numeric, table.classes, table.counts
    expect(4 * table.values.size)
    run(_multiply_shares, *rows, sizes, scratch, expected, blanks, unshared)
    for feature in unshared.any(axis=1).nonzero()[0]:
        expected[:, unshared[feature]] *= _crowding(np.unique(table.values[feature]))
    return np.maximum(*(expected * blanks * sizes)) / table.coverage, unshared.any(axis=0)


@kernel
def _multiply_shares(
    values: Floats,
    is_numeric: Flags,
    classes: Ints,
    counts: Floats,
    sizes: Floats,
    groups: _Groups,
    products: Floats,
    blanks: Floats,
    unshared: Flags,
) -> None:
    """Multiply the frequencies of each row's values, both within its class and among all rows.

    Zeros and missing values come in blocks, as in an idle account. They count once, so ``blanks``
    gets the least of their shares. ``unshared`` marks the measurements that only one row has.
    """
    keys, codes, pairs, totals = groups.keys, groups.codes, groups.pairs, groups.totals
    for feature in range(len(values)):
        cells = values[feature]
        for row in range(len(cells)):
            keys[row] = np.float64(canonical(cells[row])).view(np.uint64)
            totals[0, row] = totals[1, row] = totals[2, row] = 0.0
        n_values = number_groups(keys, groups.slots, codes)
        for row in range(len(cells)):
            keys[row] = codes[row] << 32 | classes[row]
        number_groups(keys, groups.slots, pairs)
        for row in range(len(cells)):
            totals[0, pairs[row]] += counts[row]
            totals[1, codes[row]] += counts[row]
            totals[2, codes[row]] += 1
        is_graded = is_numeric[feature] and n_values > 2
        for row in range(len(cells)):
            is_blank = is_graded and not abs(cells[row]) > 0
            for scope in range(2):
                share = totals[scope, codes[row] if scope else pairs[row]] / sizes[scope, row]
                blanks[scope, row] = min(blanks[scope, row], share if is_blank else 1.0)
                products[scope, row] *= 1.0 if is_blank else share
            if is_graded and n_values > _VALUES_TO_SHOW_PRECISION:
                unshared[feature, row] = totals[2, codes[row]] == 1 and not is_blank


def _crowding(levels: Floats) -> float:
    """Estimate the share of possible values that occur: 1 for ages, and near 0 for measurements."""
    steps = np.diff(levels[~np.isnan(levels)] / 2)
    return float(steps.min() / (np.median(steps) or 1))


def repeats_by_near_rows(table: DistinctRows) -> Iterator[Floats]:
    """Yield each row's expected repeats, judged by near matches, for each division of the features.

    Divide the features in two. If ``a`` other rows match a row in the first part alone, ``b`` in
    the second alone and ``c`` in neither, then independent parts give it ``a * b / c`` repeats.
    Features within a part may be correlated in any way. The first part is each feature in turn,
    and then each leading run of them.
    """
    counts = table.counts
    features = _essential_features(table.values)
    whole = hash_terms(table.values, features)
    both, least = _sharing(whole, counts), counts.min()
    others = counts.sum() - both

    def expected(part: Hashes) -> Floats:
        first, second = _sharing(part, counts) - both, _sharing(whole - part, counts) - both
        neither = np.maximum(others - first - second, least)
        return np.maximum(first, 0) * np.maximum(second, 0) / neither / table.coverage

    leading = np.zeros_like(whole)
    stride = 1 + len(features) // (_MOST_FEATURES + 1)
    for position, feature in enumerate(features):
        single = hash_terms(table.values, [feature])
        leading += single
        if position % stride == 0:
            yield expected(single)
            if 0 < position < len(features) - 2:
                yield expected(leading)


def _essential_features(values: Floats) -> list[int]:
    """List the features that no other feature determines, as a town determines its county."""
    kept = np.ones(len(values), np.bool_)
    if len(values) <= _MOST_FEATURES:
        sample = values[:, :_ROWS_TO_SHOW_REDUNDANCY]
        codes = np.array(list(map(groups_of_values, sample)), np.int16)
        for feature, own in enumerate(codes):
            firsts = first_rows_of(own)
            if kept[feature] and 2 * len(firsts) <= len(own):
                kept &= (codes.take(firsts[own], axis=1) != codes).any(axis=1)
                kept[feature] = True
    return np.flatnonzero(kept).tolist()


def repeats_by_anchor(table: DistinctRows, rows: Ints) -> Iterator[Floats]:
    """Yield some rows' expected repeats if one feature of few values, the anchor, drives the rest.

    This explains the typical rows of a table whose features are all strongly correlated.
    """
    if len(table.values) > _MOST_FEATURES:
        return
    codes = list(map(groups_of_values, table.values))
    anchors = [anchor for anchor in codes if anchor.max() < _MOST_ANCHORS]
    for anchor in anchors[:_MOST_ANCHORS]:
        sizes = np.bincount(anchor, table.counts)[anchor[rows]]
        n_values = anchor.max() + 1
        expected = sizes / table.coverage
        for other in codes:
            pairs = other * n_values + anchor
            expected *= np.bincount(pairs, table.counts)[pairs[rows]] / sizes
        yield expected


def in_any_class(table: DistinctRows) -> Floats:
    """For each row, the total count of the rows with its features, whatever their class."""
    return _sharing(hash_terms(table.values, range(len(table.values))), table.counts)


def without_one_hot(table: DistinctRows) -> DistinctRows:
    """Make one categorical feature of each run of indicators that exclude each other."""
    features: list[Floats] = []
    is_numeric: list[bool] = []
    run_length = 0
    indicators = ((table.values == 0) | (table.values == 1)).all(axis=1).tolist()
    for cells, numeric, is_indicator in zip(
        table.values, table.is_numeric.tolist(), indicators, strict=True
    ):
        if is_indicator and run_length and not np.count_nonzero(features[-1] * cells):
            run_length += 1
            features[-1], is_numeric[-1] = features[-1] + run_length * cells, False
        else:
            run_length = int(is_indicator)
            features.append(cells)
            is_numeric.append(numeric)
    if len(features) == len(table.values):
        return table
    return replace(table, values=np.array(features), is_numeric=np.array(is_numeric))


def _sharing(keys: Hashes, counts: Floats) -> Floats:
    """For each row, the total count of the rows with its key."""
    groups = groups_of(keys)
    return np.bincount(groups, counts).astype(float, copy=False).take(groups)
