"""A shift among many categories, found by comparing them one by one.

A histogram groups many categories into a few bins, where their changes cancel: 3,000 categories
that shrink to 500 fill the bins as before. Taken singly, most have too few rows for the usual
tests. So a permutation test compares the G statistic with its value when the same rows are divided
at random into training and new rows. As in the actual division, each category keeps at least one
training row: it would otherwise be unseen.
"""

import math
from collections.abc import Mapping

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.drift.shift import Shift, Threshold, critical_z
from hedgerow.drift.summary import FIRST, category_sizes
from hedgerow.schema import Histogram, Schema

_DIVISIONS = 100
"""The number of random divisions. Only G's mean and variance are estimated, so few are needed."""
_LEAST_VARIANCE = 16.0
"""A floor on G's variance: about the square of its rise if two new rows share a rare category.

In a small batch that can happen by chance, and yet in none of the random divisions.
"""


class CategoryCounts:
    """A count of new rows by category, for features with too many categories for a bin each."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._sizes = {
            feature: np.zeros(len(histogram.sizes), np.int64)
            for feature, histogram in enumerate(schema.summary)
            if histogram.sizes
        }

    def add(self, values: Floats, features: list[int]) -> None:
        """Count a chunk of encoded rows, in those features that could be read."""
        for feature in self._sizes.keys() & features:
            self._sizes[feature] += category_sizes(values[feature], len(self._sizes[feature]))

    def revised(self, shifts: Mapping[int, Shift], threshold: Threshold) -> dict[int, Shift]:
        """Add a finding for each feature that has shifted in a way that its histogram hides."""
        revised = dict(shifts)
        for feature in self._sizes.keys() & shifts.keys():
            histogram = self._schema.summary[feature]
            now = self._sizes[feature]
            then = np.array(histogram.sizes)
            then, now = then[then > 0], now[then > 0]  # a refit may have had none of a category
            if shifts[feature].finding or not now.any():
                continue
            psi, z = _excess(then, now)
            is_large = psi >= threshold.psi + _left_out_allowance(histogram)
            if is_large and z > critical_z(threshold, len(shifts)):
                finding = (
                    f"its categories' shares have shifted, PSI {psi:.2f}; these rows have "
                    f"{np.count_nonzero(now):,} of training's {len(now):,}"
                )
                revised[feature] = shifts[feature]._replace(psi=psi, finding=finding)
        return revised


def _excess(then: Ints, now: Ints) -> tuple[float, float]:
    """Measure how far the G statistic of two sets of counts exceeds chance: as a PSI, and as z."""
    totals = then + now
    n_then = int(then.sum())
    new_share = _new_share(totals, n_then)
    random = np.random.default_rng(0)
    divisions = (_training_rows(totals, new_share, random) for _ in range(_DIVISIONS))
    sizes, by_chance = np.array(
        [(each.sum() - n_then, _g_statistic(each, totals, new_share)) for each in divisions]
    ).T
    # G rises or falls with a division's size, so it is read off a line at the actual size.
    design = np.column_stack([np.ones(_DIVISIONS), sizes])
    line = np.linalg.lstsq(design, by_chance, rcond=None)[0]
    deviation = math.sqrt(np.var(by_chance - design @ line, ddof=2) + _LEAST_VARIANCE)
    excess = _g_statistic(then, totals, new_share) - float(line[0])
    return excess * (1 / n_then + 1 / int(now.sum())), excess / deviation


def _new_share(totals: Ints, n_then: int) -> float:
    """Find by bisection the share of new rows at which ``n_then`` training rows are expected."""
    low, high = 0.0, 1.0
    for _ in range(40):
        share = (low + high) / 2
        if (totals * (1 - share) / (1 - share**totals)).sum() > n_then:
            low = share
        else:
            high = share
    return share


def _training_rows(totals: Ints, new_share: float, random: np.random.Generator) -> Ints:
    """Draw how many of each category's rows are training rows, given that at least one is.

    The position of the first has a truncated geometric distribution, and the later rows are free.
    """
    chances = random.random(len(totals)) * (1 - new_share**totals)
    first = np.ceil(np.log1p(-chances) / math.log(new_share)).astype(np.int64).clip(1, totals)
    return 1 + random.binomial(totals - first, 1 - new_share)


def _g_statistic(then: Ints, totals: Ints, new_share: float) -> float:
    counts = np.stack([then, totals - then])
    expected = np.outer([1 - new_share, new_share], totals)
    occurs = counts > 0
    return float(2 * (counts[occurs] * np.log(counts[occurs] / expected[occurs])).sum())


def _left_out_allowance(histogram: Histogram) -> float:
    """Estimate the PSI that the rows left out of training would add, if all had one category.

    New rows may be like those rows, whose categories were not counted one by one.
    """
    n_left_out = sum(histogram.left_out[FIRST:])
    share = n_left_out / max(n_left_out + sum(histogram.counts[FIRST:]), 1)
    return 2 * share * math.log1p(share * len(histogram.sizes))
