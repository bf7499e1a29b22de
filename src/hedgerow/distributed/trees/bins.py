"""The ranges of the encoded columns, and the bins that the upper levels of a tree count in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.thresholds import round_thresholds
from hedgerow.distributed.passes import Lazy, compute, later, reduced, with_known_size
from hedgerow.distributed.reading import Partition
from hedgerow.schema import Schema
from hedgerow.scorecard.binning import Binning

MOST_BINS = 1_024
"""The most bins for a numeric column. A column with no more distinct values is split exactly."""

_QUANTILES = 4 * MOST_BINS
"""The values in a sketch: several for each bin, so that merging hardly moves the bins' edges."""

Sketch = tuple[Floats, Floats, bool]
"""A column's sorted values, the rows that each stands for, and whether no value was dropped."""


@with_known_size
@dataclass(frozen=True)
class Survey:
    sizes: Ints
    lows: Floats
    highs: Floats
    n_missing: Ints
    totals: Floats
    """The weight of each class."""
    lightest: float
    lowest_target: float
    highest_target: float
    sketches: list[Sketch]

    @property
    def first_rows(self) -> Ints:
        """The position of each partition's first row among all the training rows."""
        return np.cumsum(self.sizes) - self.sizes


def survey_partitions(parts: list[Lazy], schema: Schema) -> Survey:
    """Measure each feature's range, missing values and quantiles, in one pass."""
    surveys = [
        later(_survey, part, n_classes=len(schema.classes), n_categories=schema.n_categories)
        for part in parts
    ]
    return compute("Surveying the values", reduced(_merge_surveys, surveys), surveys)


def _survey(part: Partition, n_classes: int, n_categories: Ints) -> Survey:
    sketches = []
    for feature, codes in enumerate(part.values):
        numbers = codes[:0] if n_categories[feature] else codes[~np.isnan(codes)]
        distinct, counts = np.unique(numbers, return_counts=True)
        sketches.append(_thinned(distinct, counts.astype(float), True))
    totals = np.empty(0)
    if n_classes:
        totals = np.bincount(part.labels.astype(np.int64), part.weights, n_classes).astype(float)
    return Survey(
        np.array([len(part.labels)]),
        np.fmin.reduce(part.values, axis=1, initial=np.inf),
        np.fmax.reduce(part.values, axis=1, initial=-np.inf),
        np.isnan(part.values).sum(axis=1),
        totals,
        float(part.weights.min(initial=np.inf)),
        float(part.labels.min(initial=np.inf)),
        float(part.labels.max(initial=-np.inf)),
        sketches,
    )


def _merge_surveys(parts: list[Survey]) -> Survey:
    sketches = []
    for column in zip(*(part.sketches for part in parts), strict=True):
        values, counts, exact = zip(*column, strict=True)
        distinct, positions = np.unique(np.concatenate(values), return_inverse=True)
        totals = np.bincount(positions, np.concatenate(counts), len(distinct)).astype(float)
        sketches.append(_thinned(distinct, totals, all(exact)))
    return Survey(
        np.concatenate([part.sizes for part in parts]),
        np.min([part.lows for part in parts], axis=0),
        np.max([part.highs for part in parts], axis=0),
        np.sum([part.n_missing for part in parts], axis=0),
        np.sum([part.totals for part in parts], axis=0),
        min(part.lightest for part in parts),
        min(part.lowest_target for part in parts),
        max(part.highest_target for part in parts),
        sketches,
    )


def _quantile_positions(counts: Floats, n_quantiles: int) -> Ints:
    running = np.cumsum(counts)
    ranks = np.arange(1, n_quantiles + 1) * (running[-1] / n_quantiles)
    return np.unique(np.searchsorted(running, ranks).clip(max=len(counts) - 1))


def _thinned(values: Floats, counts: Floats, exact: bool) -> Sketch:
    if len(values) <= _QUANTILES:
        return values, counts, exact
    kept = _quantile_positions(counts, _QUANTILES)
    return values[kept], np.diff(np.cumsum(counts)[kept], prepend=0), False


@dataclass(frozen=True)
class Bins:
    """The bins of every feature. Bin ``b`` holds the values up to ``tops[feature][b]``.

    Bin 0 holds the missing values.
    """

    tops: list[Floats]
    exact: dict[int, Floats]
    """The distinct values of each numeric feature that has one bin for each value."""

    @property
    def starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.tops)])

    def of(self, values: Floats) -> NDArray[np.unsignedinteger]:
        dtype = np.uint16 if max(map(len, self.tops), default=0) < 2**16 else np.uint32
        binned = np.zeros(values.shape, dtype)
        for feature, tops in enumerate(self.tops):
            slots = np.append(np.arange(1, len(tops)), [0, 0]).astype(dtype)
            Binning(feature, False, tops[1:-1], np.empty(0), slots).add_to(binned[feature], values)
        return binned


def bins_for(schema: Schema, surveyed: Survey) -> Bins:
    tops = []
    exact = {}
    for feature, column in enumerate(schema.features):
        values, counts, whole = surveyed.sketches[feature]
        if column.categories:
            values = np.arange(len(column.categories), dtype=float)
        elif whole and len(values) <= MOST_BINS:
            exact[feature] = values
        else:  # round numbers near the quantiles, which read well as thresholds
            positions = _quantile_positions(counts, MOST_BINS)
            positions = positions[positions < len(values) - 1]
            are_temporal = np.full(len(positions), column.is_temporal)
            edges = round_thresholds(values[positions], values[positions + 1], are_temporal)
            values = np.append(edges, surveyed.highs[feature])
        tops.append(np.append(np.nan, values))
    return Bins(tops, exact)
