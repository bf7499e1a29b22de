"""The exact median and spread of each column, with and without outliers, across partitions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.distributed.passes import Lazy, compute, compute_sum, later
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.neighbors.outliers import are_outliers, half_offsets, median_of, typical_rank
from hedgerow.neighbors.space import (
    ColumnStats,
    column_stats_from,
    feature_kinds,
    may_be_robust,
    moments,
)

_DIGITS = (12, 13, 13, 13, 13)
"""The bits of an order statistic that each pass finds. They add up to a float's 64."""
_SIGN = np.uint64(1 << 63)

_Select = Callable[[Partition, int], Floats]
"""A function that selects numbers from one feature of a partition, none of them NaN."""


def distributed_column_stats(
    table: DistributedTable, parts: list[Lazy], scale: str | None
) -> ColumnStats:
    """Compute each column's exact centre and spread, as ``column_stats`` does on one machine."""
    n_categories = feature_kinds(table.schema)[0]
    survey = table.survey
    features = np.flatnonzero(n_categories == 0)
    # Each row: the minimum, the two middle values, the maximum, and the three ``moments``.
    measured = np.zeros((len(n_categories), 7))
    measured[:, 4] = 1
    if not len(features):
        return column_stats_from(measured, measured, table.schema)
    n_known = table.schema.n_rows - survey.n_missing[features]
    ranks = np.column_stack([(n_known - 1) // 2, n_known // 2])
    measured[features, 0] = survey.lows[features]
    measured[features, 1:3] = _at_ranks(parts, _known, features, ranks)
    measured[features, 3] = survey.highs[features]
    measured[features, 4:] = _total_moments(parts, _known, features, measured[features, :4])
    robust = _without_outliers(parts, features, measured) if may_be_robust(scale) else measured
    return column_stats_from(measured, robust, table.schema)


def _without_outliers(parts: list[Lazy], features: Ints, measured: Floats) -> Floats:
    """Recompute the extremes and moments in ``measured``, leaving out each feature's outliers."""
    medians = median_of(measured[:, 1], measured[:, 2])
    offsets = partial(_positive_offsets, medians=medians)
    counted = [later(_sizes, part, select=offsets, features=features) for part in parts]
    n_offsets = compute_sum("Looking for outliers", counted)
    varying = features[n_offsets > 0]
    if not len(varying):
        return measured
    typical = np.zeros(len(measured))
    ranks = typical_rank(n_offsets[n_offsets > 0])
    typical[varying] = _at_ranks(parts, offsets, varying, ranks[:, None])[:, 0]

    inliers = partial(_inliers, medians=medians, typical=typical)
    found = [later(_extremes, part, select=inliers, features=varying) for part in parts]
    extremes = np.array(compute("Looking for outliers", found, found))
    robust = measured.copy()
    robust[varying, 0] = extremes[..., 0].min(axis=0)
    robust[varying, 3] = extremes[..., 1].max(axis=0)
    trimmed = np.flatnonzero((robust != measured).any(axis=1))
    if len(trimmed):
        robust[trimmed, 4:] = _total_moments(parts, inliers, trimmed, robust[trimmed, :4])
    return robust


def _known(part: Partition, feature: int) -> Floats:
    return part.values[feature][~np.isnan(part.values[feature])]


def _positive_offsets(part: Partition, feature: int, medians: Floats) -> Floats:
    offsets = half_offsets(part.values[feature], medians[feature])
    return offsets[offsets > 0]


def _inliers(part: Partition, feature: int, medians: Floats, typical: Floats) -> Floats:
    known = _known(part, feature)
    return known[~are_outliers(half_offsets(known, medians[feature]), typical[feature])]


def _sizes(part: Partition, select: _Select, features: Ints) -> Ints:
    return np.array([len(select(part, feature)) for feature in features])


def _extremes(part: Partition, select: _Select, features: Ints) -> Floats:
    columns = (select(part, feature) for feature in features)
    return np.array([[each.min(initial=np.inf), each.max(initial=-np.inf)] for each in columns])


def _total_moments(parts: list[Lazy], select: _Select, features: Ints, marks: Floats) -> Floats:
    sums = [later(_moments, part, select=select, features=features, marks=marks) for part in parts]
    return compute_sum("Measuring deviations", sums)


def _moments(part: Partition, select: _Select, features: Ints, marks: Floats) -> Floats:
    pairs = zip(features, marks, strict=True)
    return np.array([moments(select(part, feature), *own) for feature, own in pairs])


def _at_ranks(parts: list[Lazy], select: _Select, features: Ints, ranks: Ints) -> Floats:
    """Find each feature's values at the given ranks, by radix selection across the partitions."""
    prefixes = np.zeros(ranks.shape, np.uint64)
    left = 64
    for width in _DIGITS:
        left -= width
        count = partial(later, _count_digits, select=select, features=features, prefixes=prefixes)
        counted = [count(part, left=left, width=width) for part in parts]
        counts = compute_sum("Finding quantiles", counted)
        running = np.cumsum(counts, axis=2)
        below = running <= ranks[..., None]
        ranks = ranks - (running * below).max(axis=2)
        prefixes = prefixes << np.uint64(width) | below.sum(axis=2).astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)


def _count_digits(
    part: Partition, select: _Select, features: Ints, prefixes: Hashes, left: int, width: int
) -> Ints:
    counts = np.zeros((*prefixes.shape, 1 << width), np.int64)
    for position, feature in enumerate(features):
        bits = select(part, feature).view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(left)
        for side, prefix in enumerate(prefixes[position]):
            digits = keys[keys >> np.uint64(width) == prefix] & np.uint64((1 << width) - 1)
            counts[position, side] = np.bincount(digits.view(np.int64), minlength=1 << width)
    return counts
