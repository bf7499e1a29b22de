"""The bounds around a model's predictions."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.intervals.errors import LEVELS, HeldOutErrors, error_quantiles
from hedgerow.core.intervals.spread import Spread, fit_spread
from hedgerow.core.learner import check_between
from hedgerow.errors import DataError

_ROOM_FOR_ROUNDING = 1 + 1e-6
"""A bound that is meant to reach a value goes this much further, lest rounding leave it short."""


class NumberModel(Protocol):
    """The methods for intervals that a model of a numeric target adds to those of ``Model``."""

    @property
    def spread_features(self) -> set[int]:
        """The features that the width of the model's intervals depends on, used in it or not."""

    def interval(
        self, values: Floats, coverage: float, n_jobs: int | None, with_spread: bool = True
    ) -> Floats:
        """A lower and an upper bound for each encoded row.

        Without ``with_spread``, only the features that the model uses need be encoded.
        """


@dataclass(frozen=True, eq=False)
class ErrorBands:
    scales: Floats
    """The typical size of an error in each part of a model, such as each node of a tree."""
    quantiles: Floats
    """The quantiles, at even levels from 0 to 1, of the held-out errors divided by their scales."""
    n_errors: float | None = None
    """The effective number of independent held-out errors. Format 2 files do not hold it."""
    spread: Spread | None = None

    @property
    def spread_features(self) -> set[int]:
        return self.spread.features if self.spread else set()

    def without_spread(self) -> "ErrorBands":
        return replace(self, spread=None)

    def covering(self, own: HeldOutErrors) -> "ErrorBands":
        """Widen the bands wherever the finished model's own scaled errors reach further.

        The folds' models predict a little differently. So a bound from their errors can stop just
        short of a value that many rows share, such as no claims, and miss all of those rows.
        """
        bands = replace(self, quantiles=_widened(self.quantiles, own.errors, own.weights))
        if not self.spread:
            return bands
        ratios = own.errors / self.spread.of(own.values, own.predicted)
        quantiles = _widened(self.spread.quantiles, ratios, own.weights)
        return replace(bands, spread=replace(self.spread, quantiles=quantiles))

    def around(self, predicted: Floats, parts: Any, values: Floats, coverage: float) -> Floats:
        """Give a lower and an upper bound around each prediction, leaving out equal tails.

        ``parts`` indexes ``scales``, as with the leaf of each row.
        """
        self._check_coverage(coverage)
        scales = self.scales[parts]
        quantiles = self.quantiles
        if self.spread:
            scales = scales * self.spread.of(values, predicted)
            quantiles = self.spread.quantiles
        low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, quantiles)
        return predicted[:, None] + np.outer(scales, [min(low, 0), max(high, 0)])

    def _check_coverage(self, coverage: float) -> None:
        """Refuse a coverage that there are too few held-out errors to support.

        A new error falls between the least and the greatest of n with chance (n - 1) / (n + 1).
        """
        check_between("coverage", coverage, 0, 1)
        if self.n_errors is None:
            return
        most = (self.n_errors - 1) / (self.n_errors + 1)
        if coverage > most + 1e-9:
            needed = math.ceil((1 + coverage) / (1 - coverage) - 1e-6)
            digits = 10 ** max(2, math.ceil(math.log10(self.n_errors + 1)))
            highest = math.floor(most * digits + 1e-6) / digits
            remedy = "Train on more rows, or with more even weights"
            if highest > 0:
                remedy = f"Ask for a coverage (--interval) of at most {highest:g}, or train on more"
            raise DataError(
                f"A coverage of {coverage:g} needs errors from at least {needed:,} independent "
                f"rows, and this model has {math.floor(self.n_errors + 1e-6):,}. {remedy}."
            )


def _widened(quantiles: Floats, errors: Floats, weights: Floats) -> Floats:
    """Move each quantile away from the median, as far as that of these errors if it is further."""
    others = _ROOM_FOR_ROUNDING * error_quantiles(errors, weights)
    return np.where(LEVELS < 0.5, np.minimum(quantiles, others), np.maximum(quantiles, others))


def calibrated_bands(scales: Floats, scaled: HeldOutErrors, n_categories: Ints) -> ErrorBands:
    """Build the error bands from held-out errors that are already divided by their scales."""
    quantiles = error_quantiles(scaled.errors, scaled.weights)
    n_errors = round(float(scaled.weights.sum()), 6)
    return ErrorBands(scales, quantiles, n_errors, fit_spread(scaled, n_categories))
