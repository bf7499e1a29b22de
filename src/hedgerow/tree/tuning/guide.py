"""The targets that a guided tree grows on: mostly the smooth fit, and partly the labels.

A split that is chosen on the labels of a small node follows their noise. The smooth fit has
learned each feature's effect from all the rows, so splits that copy it agree from one sample to
the next. The labels' share lets the tree still see what that fit has missed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread
from hedgerow.core.losses import LOG_LOSS
from hedgerow.core.samples import Samples
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.scorecard.binning import binned, starts_of, sum_over_bins
from hedgerow.scorecard.likelihood import likelihood_of
from hedgerow.scorecard.local import rows_per_observation
from hedgerow.scorecard.quantiles import bins_for, sampled_rows
from hedgerow.scorecard.rows import LocalRows
from hedgerow.scorecard.smooth import SmoothFit, fit_smooth
from hedgerow.scorecard.smooth.folds import effects_without
from hedgerow.tree.tuning.objectives import Objective

SMOOTH_SHARE = 0.7
"""The smooth fit's share of a blended target. From 0.6 to 0.85, trees score alike."""
_PROBABILITY_STEP = 2.0**-24
"""Blended probabilities are multiples of this, so that their sums are exact in any order."""


class GuideRows(NamedTuple):
    """The distinct rows that a guide is fitted to, with their labels as the user gave them."""

    values: Floats
    labels: Floats
    weights: Floats
    counts: Floats
    """The number of observations that each row stands for."""

    def chosen(self, objective: Objective) -> tuple[Ints, Ints]:
        """Choose rows as ``sampled_rows`` does, but the same ones in any unit of the target."""
        return sampled_rows(
            self.values, objective.scaled(self.labels).astype(np.float32).astype(float)
        )

    def sampled(self, objective: Objective) -> "GuideRows":
        """Take the chosen rows, in an order that depends only on their contents."""
        return self.merged(*self.chosen(objective))

    def merged(self, rows: Ints, numbers: Ints) -> "GuideRows":
        """Take some rows, and merge those that have the same number."""
        _, firsts, positions = np.unique(numbers, return_index=True, return_inverse=True)
        distinct = rows[firsts]
        weights, counts = (
            np.bincount(positions, amounts[rows]).astype(float)
            for amounts in (self.weights, self.counts)
        )
        return GuideRows(self.values.take(distinct, axis=1), self.labels[distinct], weights, counts)

    @classmethod
    def joined(cls, parts: Sequence["GuideRows"], objective: Objective) -> "GuideRows":
        """Combine the samples of a table's parts into the sample of the whole table."""
        fields = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        return cls(*fields).sampled(objective)

    def scaled(self, objective: Objective) -> LocalRows:
        targets = objective.scaled(self.labels)
        return LocalRows(self.values, targets, self.weights, self.counts, ThreadPool())


@dataclass(frozen=True)
class Guide:
    """A smooth fit of all the rows, and its effects as refitted without each inner fold."""

    smooth: SmoothFit
    fold_effects: Sequence[Floats] = ()

    def blends(self, values: Floats, targets: Floats) -> list[Floats]:
        """Blend these rows' scaled targets with each fold's fit, and last with that of all rows."""
        smooth = self.smooth
        bins = binned(smooth.terms, values)
        starts = starts_of(smooth.terms)
        blends = []
        for effects in (*self.fold_effects, smooth.effects):
            predicted = smooth.target.predicted(sum_over_bins(bins, starts, effects))
            predicted = smooth.target.centre + smooth.target.scale * predicted
            blend = SMOOTH_SHARE * predicted + (1 - SMOOTH_SHARE) * targets
            if smooth.target.loss == LOG_LOSS:
                blend = (blend / _PROBABILITY_STEP).round() * _PROBABILITY_STEP
            blends.append(blend)
        return blends


def guide_of(
    objective: Objective, effective: EffectiveRows, folds: Sequence[Floats] = ()
) -> Guide | None:
    """Fit a guide to a sample of the rows, given the share of each row that each fold holds out.

    There is none for more than two classes, or if nothing clearly bears on the target.
    """
    if objective.guide_loss is None:
        return None
    samples = effective.samples
    counts = effective.sampling.counts_of(len(samples.labels))
    every = GuideRows(samples.values, samples.labels.astype(float), samples.weights, counts)
    rows, numbers = every.chosen(objective)

    def held_out(shares: Floats) -> GuideRows:
        is_held = shares[rows] > 0
        held = every._replace(weights=every.weights * shares, counts=counts * shares)
        return held.merged(rows[is_held], numbers[is_held])

    sample = every.merged(rows, numbers)
    return fit_guide(objective, sample, rows_per_observation(effective), list(map(held_out, folds)))


def blended_targets(objective: Objective, effective: EffectiveRows, rows: Samples) -> Floats:
    """Blend some rows' scaled targets with a guide that is fitted to ``effective``, if any is."""
    guide = guide_of(objective, effective)
    return guide.blends(rows.values, rows.labels)[-1] if guide else rows.labels.astype(float)


def fit_guide(
    objective: Objective, sample: GuideRows, row_weight: float, folds: Sequence[GuideRows] = ()
) -> Guide | None:
    """Fit a guide to a sample, in which ``row_weight`` counts as one observation.

    Each fold has the rows of the sample that it holds out.
    """
    assert objective.guide_loss
    features = bins_for(objective.schema, sample.values, sample.labels, sample.weights, {})
    with blas_on_one_thread():
        likelihood = likelihood_of(sample.scaled(objective), objective.guide_loss, row_weight)
        smooth = fit_smooth(likelihood, features)
        if not smooth.terms:
            return None
        held_out = [fold.scaled(objective) for fold in folds]
        return Guide(smooth, effects_without(smooth, likelihood, held_out))
