"""Learning an adjustment's schedules from the smooth additive fit that scorecards copy.

A card's steps would give near neighbours no adjustment or a jump, so a number's effects are joined
by straight lines. Pairs are left out: the neighbours already follow how features act together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Frame, Training
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import shuffled_rows
from hedgerow.core.losses import SQUARED
from hedgerow.neighbors.adjustment.schedules import Adjustment, Schedule
from hedgerow.repeats.counting import written_out_in_proportion
from hedgerow.schema import UNSEEN, Schema
from hedgerow.scorecard.binning import MISSING_SLOT, bins_of, starts_of
from hedgerow.scorecard.local import local_likelihood
from hedgerow.scorecard.quantiles import FeatureBins, bins_for
from hedgerow.scorecard.smooth import fit_smooth

_MOST_ROWS = 50_000
"""Schedules are fitted to a sample of this many rows, since more hardly change them."""
_DECIMALS = 9
"""Standardised effects are rounded to this many decimals, as BLAS's last bits vary with the CPU."""


def training_of(
    schema: Schema, values: Floats, targets: Floats, weights: Floats, sampling: Sampling
) -> Training:
    """Wrap encoded rows as a training table that has no frame."""
    rows = values, targets, weights, np.arange(len(targets))
    return Training(schema, *rows, float(weights.sum()), Frame([], 0, lambda _: []), sampling)


class Adjuster:
    """Fits adjustments to a table, or to parts of it. Those share bins, which no target decides."""

    def __init__(
        self, table: Training, features: Sequence[int], may_have_copies: bool, n_jobs: int | None
    ) -> None:
        self._unit = float(2.0 ** (np.frexp(np.abs(table.labels).max())[1] - 1))
        table = written_out_in_proportion(replace(table, labels=table.labels / self._unit))
        # In this order, that of the user's table cannot change a sum.
        self._table = table = table.take(shuffled_rows(table.values, table.labels))
        self._may_have_copies = may_have_copies
        self._n_jobs = n_jobs
        sample = table.take(np.arange(min(len(table.rows), _MOST_ROWS)))
        every = bins_for(sample.schema, sample.values, sample.labels, sample.weights, {})
        self._bins = [every[feature] for feature in features]

    def fit(self, share: float, rows: Ints | None = None) -> Adjustment:
        """Fit schedules to all the rows, or to some, and keep this share of their amounts.

        There are none if no feature clearly bears on the target.
        """
        table = self._table
        kept = np.flatnonzero(np.isin(table.rows, table.rows if rows is None else rows))
        sample = table.take(kept[:_MOST_ROWS])
        with local_likelihood(sample, SQUARED, self._may_have_copies, self._n_jobs) as likelihood:
            smooth = fit_smooth(likelihood, self._bins, with_pairs=False)
        with np.errstate(over="ignore"):
            amounts = smooth.effects.round(_DECIMALS) * smooth.target.scale * share * self._unit
        by_feature = np.split(amounts, starts_of(smooth.terms))[1:-1]
        schedules = tuple(map(self._schedule, smooth.features, by_feature))
        adjustment = Adjustment(schedules, share)
        return adjustment if schedules and adjustment.is_in_range else Adjustment()

    def _schedule(self, bins: FeatureBins, by_bin: Floats) -> Schedule:
        """Place each of a number's amounts at its bin's mean, and a category's at its code."""
        binning = bins.binning
        if_missing = float(by_bin[binning.bin_of_slot[MISSING_SLOT]])
        if bins.positions is None or binning.is_categorical:
            n_categories = self._table.schema.n_categories[binning.feature]
            codes = np.arange(UNSEEN, n_categories, dtype=float)
            amounts = by_bin[bins_of((replace(binning, feature=0),), codes[None])]
        else:
            column = self._table.values[binning.feature]
            # A mean of equal values may be off in its last bits, and so outside the column's range.
            means = bins.positions.clip(np.fmin.reduce(column), np.fmax.reduce(column))
            codes, own_bins = np.unique(means, return_index=True)
            amounts = by_bin[own_bins]
        return Schedule(binning.feature, codes, amounts, if_missing)
