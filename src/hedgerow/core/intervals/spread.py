"""How the size of a model's errors depends on the features and on the prediction.

A feature may leave the mean alone, so that the model never uses it, and still make some rows far
noisier than others. The spread is a product of factors, each looked up by the bin of one feature.
Features join one at a time, for as long as one clearly explains the sizes that are left.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import hash_unlabelled
from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.intervals.errors import HeldOutErrors, error_quantiles

PREDICTION = -1
"""Stands in for a feature's index, in a factor that depends on the prediction."""
MOST_FACTORS = 6
_MOST_ROWS, _MOST_CELLS = 10_000, 2_000_000
_MOST_BINS = 12
_CLEAR = 1.5
"""The standard errors by which a feature must beat what irrelevant features would show."""
_LEAST_SHRINKAGE = 3.0
"""A bin's factor is drawn toward 1 by at least this many rows."""
_LARGEST_SIZES = 0.995
"""Sizes are capped at this quantile, so that one wild error cannot widen its whole bin."""


class Factor(NamedTuple):
    feature: int
    edges: Floats
    """The upper bounds of the bins. One more bin is above the last, and then one for missing."""
    factors: Floats


@dataclass(frozen=True, eq=False)
class Spread:
    factors: tuple[Factor, ...]
    quantiles: Floats
    """The quantiles of the held-out errors, each divided by its scale and its spread."""

    @property
    def features(self) -> set[int]:
        return {factor.feature for factor in self.factors} - {PREDICTION}

    def of(self, values: Floats, predicted: Floats) -> Floats:
        """Give the factor by which each encoded row's interval is widened."""
        spreads = np.ones(len(predicted))
        for feature, edges, factors in self.factors:
            codes = predicted if feature == PREDICTION else values[feature]
            spreads *= factors[_bins(codes, edges)]
        return spreads


def fit_spread(held: HeldOutErrors, n_categories: Ints) -> Spread | None:
    """Find the features that the size of the errors depends on. Give None if there are none.

    The errors in ``held`` are already divided by their scales.
    """
    most_rows = max(1_000, min(_MOST_ROWS, _MOST_CELLS // (1 + len(n_categories))))
    if len(held.errors) > most_rows:
        # Equal errors go by their rows' hashes, so that the order of the table plays no part.
        hashes = hash_unlabelled(held.values[: len(n_categories)])
        by_error = np.argsort(held.errors.round(6) + 1e-6 * 2.0**-64 * hashes)
        held = held.take(by_error[np.linspace(0, len(by_error) - 1, most_rows).astype(np.int64)])
    ratios, weights = held.errors, held.weights
    n_bins = int(np.clip(round(math.sqrt(weights.sum() / 20)), 2, _MOST_BINS))
    # In a trend, a prediction mostly says which fold made it. The last fold looks least far ahead,
    # so the spread would narrow the ranges of just the predictions that come next.
    predicted = np.zeros(len(ratios)) if held.are_forecasts else held.predicted
    columns = {PREDICTION: predicted} | dict(enumerate(held.values[: len(n_categories)]))
    edges = {
        feature: _edges(codes, n_bins, feature != PREDICTION and n_categories[feature] > 0)
        for feature, codes in columns.items()
    }
    bins = {feature: _bins(codes, edges[feature]) for feature, codes in columns.items()}
    totals_of = {feature: np.bincount(codes, weights) for feature, codes in bins.items()}
    needed = math.sqrt(2 * math.log(len(columns))) + _CLEAR
    factors: list[Factor] = []
    while len(factors) < MOST_FACTORS:
        sizes = np.abs(ratios)
        sizes = np.minimum(sizes, np.quantile(sizes, _LARGEST_SIZES))
        roots = np.sqrt(sizes)  # these are near enough to normal for the test
        if np.ptp(roots) <= 1e-6 * roots.max():
            break
        roots -= np.average(roots, weights=weights)
        roots /= math.sqrt(np.average(roots**2, weights=weights))
        roots *= weights
        tests = {
            feature: _test(np.bincount(codes, roots), totals_of[feature])
            for feature, codes in bins.items()
        }
        best = max(tests, key=lambda feature: round(tests[feature].z, 6))
        if tests[best].z < needed:
            break
        sizes /= np.average(sizes, weights=weights)
        codes = bins[best]
        width = len(edges[best]) + 2
        prior = tests[best].shrinkage
        sums = np.bincount(codes, weights * sizes, width) + prior
        totals = np.bincount(codes, weights, width) + prior
        factors.append(Factor(best, edges[best], sums / totals))
        # Each error is measured against a factor that it had no part in.
        ratios = ratios * (totals[codes] - weights) / (sums[codes] - weights * sizes)
    return Spread(tuple(factors), error_quantiles(ratios, weights)) if factors else None


def _edges(codes: Floats, n_bins: int, is_categorical: bool) -> Floats:
    """Choose the edges of bins of about equal size, or of one bin for each category that occurs."""
    known = np.sort(codes[~np.isnan(codes)])
    if is_categorical:
        categories = np.unique(known)
        return np.union1d(categories - 0.5, categories + 0.5)
    if not len(known):
        return known
    cuts = known[np.arange(1, n_bins) * len(known) // n_bins]
    # A cut just under the highest value sets it apart, if many rows have it.
    below = known[(np.searchsorted(known, cuts) - 1).clip(0)]
    return np.unique(np.where(cuts == known[-1], below, cuts))


def _bins(codes: Floats, edges: Floats) -> Ints:
    return np.append(edges, np.inf).searchsorted(codes)  # a missing value sorts last


class _Test(NamedTuple):
    z: float
    """How clearly the bins differ, in standard errors."""
    shrinkage: float
    """The number of rows by which James and Stein's rule draws each bin toward the mean."""


def _test(sums: NDArray[Any], totals: NDArray[Any]) -> _Test:
    """Test whether bins have different means, by a one-way analysis of variance.

    The bins' ``sums`` are of standardised values, times the weights that add up to ``totals``. The
    tail of the statistic is approximated as by Wilson and Hilferty.
    """
    occurs = totals > 0
    freedom = int(occurs.sum()) - 1
    if not freedom:
        return _Test(-math.inf, math.inf)
    ratio = float((sums[occurs] ** 2 / totals[occurs]).sum()) / freedom
    variance = 2 / (9 * freedom)
    z = (ratio ** (1 / 3) - 1 + variance) / math.sqrt(variance)
    shrinkage = float(totals[occurs].mean()) / max(ratio - 1, 1e-9)
    return _Test(z, max(_LEAST_SHRINKAGE, shrinkage))
