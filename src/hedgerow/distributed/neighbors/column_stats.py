"""The exact median and standard deviation of each column, across partitions."""

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.distributed.passes import Lazy, compute, later, reduced, summed
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.neighbors.space import ColumnStats, column_stats_from, feature_kinds, moments

_DIGITS = (12, 13, 13, 13, 13)
"""The median's 64 bits are found this many at a time, a pass for each."""
_SIGN = np.uint64(1 << 63)


def distributed_column_stats(table: DistributedTable, parts: list[Lazy]) -> ColumnStats:
    n_categories, survey = feature_kinds(table.schema)[0], table.survey
    features, measured = np.flatnonzero(n_categories == 0), np.zeros((len(n_categories), 7))
    measured[:, 4] = 1
    if len(features):
        known = table.schema.n_rows - survey.n_missing[features]
        middle = _at_ranks(parts, features, np.column_stack([(known - 1) // 2, known // 2]))
        marks = np.column_stack([survey.lows[features], middle, survey.highs[features]])
        sums = [later(_moments, part, features=features, marks=marks) for part in parts]
        totals = compute("Measuring deviations", reduced(summed, sums), sums)
        measured[features] = np.hstack([marks, totals])
    return column_stats_from(measured, table.schema)


def _moments(part: Partition, features: Ints, marks: Floats) -> Floats:
    columns = zip((part.values[feature] for feature in features), marks, strict=True)
    return np.array([moments(codes[~np.isnan(codes)], *own) for codes, own in columns])


def _at_ranks(parts: list[Lazy], features: Ints, ranks: Ints) -> Floats:
    """Radix selection, on keys that order as the values do."""
    prefixes, left = np.zeros(ranks.shape, np.uint64), 64
    for width in _DIGITS:
        left -= width
        counted = [
            later(_count_digits, part, features=features, prefixes=prefixes, left=left, width=width)
            for part in parts
        ]
        running = np.cumsum(compute("Finding medians", reduced(summed, counted), counted), axis=2)
        below = running <= ranks[..., None]
        ranks = ranks - (running * below).max(axis=2)
        prefixes = prefixes << np.uint64(width) | below.sum(axis=2).astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)


def _count_digits(part: Partition, features: Ints, prefixes: Hashes, left: int, width: int) -> Ints:
    counts = np.zeros((*prefixes.shape, 1 << width), np.int64)
    for position, feature in enumerate(features):
        bits = part.values[feature][~np.isnan(part.values[feature])].view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(left)
        for side, prefix in enumerate(prefixes[position]):
            digits = keys[keys >> np.uint64(width) == prefix] & np.uint64((1 << width) - 1)
            counts[position, side] = np.bincount(digits.view(np.int64), minlength=1 << width)
    return counts
