"""Choosing each feature's fine bins, from a sample that does not depend on the order of the rows.

A number is cut near its quantiles, at round values. The target plays no part in that choice.
"""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.hashing import hash_labelled
from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.tallies import tally
from hedgerow.core.thresholds import round_thresholds
from hedgerow.schema import Column, Schema
from hedgerow.scorecard.binning import Binning

SAMPLE_ROWS = 20_000
"""The distinct rows in a sample: enough to place a quantile within a third of a percent."""
MOST_CATEGORIES = 100
"""Only a feature's commonest categories have bins of their own. The others share one."""

_N_QUANTILES = 20
_TAILS = np.array([0.005, 0.0125, 0.025])
"""Risk often gathers in a feature's extremes, so these quantiles and their mirrors are added."""
_ROWS_IN_A_TAIL = 15
"""A tail is cut off only if it holds this many rows."""
_HEAVIEST_ROW = 0.05
"""A row counts for at most this share of a sample, however often it is repeated."""


class FeatureBins(NamedTuple):
    """The fine bins of one feature: its ordinary values, then its special codes, then missing."""

    binning: Binning
    positions: Floats | None
    """The mean value in each ordinary bin, or None if the categories have no order."""

    @property
    def n_ordinary(self) -> int:
        return self.binning.n_bins - len(self.binning.special) - 1


def sampled_rows(values: Floats, targets: Floats) -> tuple[Ints, Ints]:
    """Choose the rows with the lowest hashes. Give them, and a number that equal rows share.

    Sampling the joined samples of a table's parts gives the sample of the whole table.
    """
    hashes = hash_labelled(values, targets, range(len(values)))
    ordered = np.sort(hashes)
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])[:SAMPLE_ROWS]
    rows = np.flatnonzero(hashes <= distinct.max(initial=0))
    return rows, np.searchsorted(distinct, hashes[rows])


def category_weights(schema: Schema, values: Floats, weights: Floats) -> dict[int, Floats]:
    """Sum the weight of each category, for the features that have too many to bin one by one."""
    return {
        feature: tally(values[feature], schema.n_categories[feature], weights)
        for feature in np.flatnonzero(schema.n_categories > MOST_CATEGORIES).tolist()
    }


def bins_for(
    schema: Schema,
    values: Floats,
    targets: Floats,
    weights: Floats,
    special: Mapping[int, Floats],
    by_category: Mapping[int, Floats] | None = None,
) -> list[FeatureBins]:
    """Choose the bins of every feature. ``special`` has the special codes of some features.

    If the rows are only a sample, ``by_category`` has the whole table's ``category_weights``.
    """
    if by_category is None:
        by_category = category_weights(schema, values, weights)
    rows, numbers = sampled_rows(values, targets)
    shares = np.bincount(numbers, weights[rows])
    shares = np.minimum(shares / shares.sum(), _HEAVIEST_ROW)
    distinct_rows = np.empty(len(shares), np.int64)
    distinct_rows[numbers] = rows
    levels = _levels(len(shares))
    no_codes = np.empty(0)
    return [
        _feature_bins(
            feature,
            column,
            values[feature][distinct_rows],
            shares,
            special.get(feature, no_codes),
            levels,
            by_category.get(feature),
        )
        for feature, column in enumerate(schema.features)
    ]


def _levels(n_rows: int) -> Floats:
    """The ends of consecutive ranges of quantiles. Each range gets one threshold, its roundest."""
    tails = _TAILS[n_rows * _TAILS >= _ROWS_IN_A_TAIL]
    inner = np.arange(1, _N_QUANTILES) / _N_QUANTILES
    levels = np.concatenate([[0], tails, inner, 1 - tails[::-1], [1]])
    # The offset keeps rounding errors from deciding which side of a value an end is on.
    return (levels[:-1] + levels[1:]) / 2 + 1e-9


def _feature_bins(
    feature: int,
    column: Column,
    codes: Floats,
    shares: Floats,
    special: Floats,
    levels: Floats,
    by_category: Floats | None,
) -> FeatureBins:
    is_ordinary = codes == codes
    for code in special:
        is_ordinary &= codes != code
    codes = codes[is_ordinary]
    shares = shares[is_ordinary]
    n_categories = len(column.categories)
    thresholds = np.empty(0)
    positions = None
    if n_categories and not column.ordered:
        ordinary_bins, n_ordinary = _category_bins(n_categories, by_category)
        unseen_bin = n_ordinary - 1
    else:
        thresholds, positions = _ranges(codes, shares, levels, column)
        n_ordinary = len(positions)
        ordinary_bins = np.arange(n_ordinary)
        unseen_bin = n_ordinary + len(special)
    special_bins = n_ordinary + np.arange(len(special))
    if n_categories and column.ordered:
        ordinary_bins = np.searchsorted(thresholds, np.arange(n_categories))
        thresholds = np.empty(0)
    if n_categories:
        ordinary_bins[special.astype(np.int64)] = special_bins
        special_bins = special_bins[:0]
    slots = np.concatenate([ordinary_bins, special_bins, [unseen_bin, n_ordinary + len(special)]])
    is_whole = column.kind == "number" and bool((codes == np.floor(codes)).all())
    bin_of_slot = slots.astype(np.uint8)
    binning = Binning(feature, n_categories > 0, thresholds, special, bin_of_slot, is_whole)
    return FeatureBins(binning, positions)


def _category_bins(n_categories: int, weights: Floats | None) -> tuple[Ints, int]:
    """Give each category's bin, and the number of bins. The last is for the rarest categories."""
    commonest = np.arange(n_categories)
    if weights is not None:
        shares = (weights / (weights.sum() or 1)).round(12)
        commonest = np.sort(np.argsort(-shares, kind="stable")[:MOST_CATEGORIES])
    bins = np.full(n_categories, len(commonest))
    bins[commonest] = np.arange(len(commonest))
    return bins, len(commonest) + 1


def _ranges(codes: Floats, shares: Floats, levels: Floats, column: Column) -> tuple[Floats, Floats]:
    """Choose round thresholds near the quantiles. Give them, and the mean value in each range."""
    if not len(codes):
        return np.empty(0), np.zeros(1)
    order = np.argsort(codes)
    codes = codes[order]
    firsts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    distinct = codes[firsts]
    masses = np.add.reduceat(shares[order], firsts) / shares.sum()
    lows = np.arange(len(distinct) - 1)
    highs = lows + 1
    if len(distinct) > len(levels):
        ends = np.searchsorted(np.cumsum(masses), levels).clip(max=len(distinct) - 1)
        lows, highs = ends[:-1], ends[1:]
        # A value that is common enough to fill a bin has a threshold on each side.
        common = np.flatnonzero(masses > 1 / _N_QUANTILES + 1e-9)
        beside = np.concatenate([common - 1, common, lows[lows == highs]])
        beside = beside[(beside >= 0) & (beside < len(distinct) - 1)]
        lows, highs = (
            np.append(lows[lows < highs], beside),
            np.append(highs[lows < highs], beside + 1),
        )
    thresholds = _roundest(distinct[lows], distinct[highs], highs == lows + 1, column)
    starts, kept = np.unique(np.searchsorted(distinct, thresholds, "right"), return_index=True)
    starts = np.append(0, starts)
    means = np.add.reduceat(masses * distinct, starts) / np.add.reduceat(masses, starts)
    return thresholds[kept], means


def _roundest(below: Floats, above: Floats, are_adjacent: Flags, column: Column) -> Floats:
    """Choose a threshold of few digits from each ``below`` up to its ``above``.

    Among equally short ones, a value that occurs comes first if there is none between the two
    ends, and then one that ends in 5.
    """
    shortest = round_thresholds(below, above, np.full(len(below), column.is_temporal))
    if column.kind == "date":
        return _on_the_calendar(shortest, below, above, column)
    if column.is_temporal or np.abs([below, above]).max(initial=0) > 1e300:
        return shortest
    halves = round_thresholds(2 * below, 2 * above, np.zeros(len(below), np.bool_)) / 2
    options = np.array([np.where(are_adjacent, below + 0.0, halves), halves, shortest])
    return np.array([min(three, key=_n_digits) for three in options.T.tolist()])


def _on_the_calendar(thresholds: Floats, below: Floats, above: Floats, column: Column) -> Floats:
    """Move each date to the end of a year or else of a month, if one lies between its two ends."""
    seconds = thresholds.astype(np.int64).astype("datetime64[s]")
    for unit, n_later in product("MY", (0, 1)):
        starts = (seconds.astype(f"datetime64[{unit}]") + n_later).astype("datetime64[s]")
        ends = starts.astype(float) - (0 if column.has_times_of_day else 86_400)
        thresholds = np.where((below <= ends) & (ends < above), ends, thresholds)
    return thresholds


def _n_digits(number: float) -> int:
    return len(repr(number).partition("e")[0].replace(".", "").strip("-0"))
