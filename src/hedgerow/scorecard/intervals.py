"""Calibrating a card's prediction intervals on rows that other cards, fitted alike, held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hedgerow.codebook import Training
from hedgerow.codebook.sampling import joined
from hedgerow.core.intervals import calibrated_bands, held_out_errors
from hedgerow.core.model import Model
from hedgerow.core.samples import samples_of
from hedgerow.repeats.effective import effective_rows_of
from hedgerow.scorecard.card.model import NumberCard
from hedgerow.scorecard.quantiles import sampled_rows

_N_FOLDS = 5


def with_intervals(
    card: NumberCard, training: Training, may_have_copies: bool, fit: Callable[[Training], Model]
) -> NumberCard:
    """Give a card its intervals. ``fit`` makes a card of the same sort from some of the rows.

    A sample of a large table serves, since the errors hardly shrink with more rows.
    """
    training = training.take(sampled_rows(training.values, training.labels)[0])
    has_rates = card.loss.takes_exposure
    effective = effective_rows_of(
        samples_of(training), training.sampling, may_have_copies, has_rates
    )
    samples = effective.samples
    counts = effective.sampling.counts
    predictions, parts, samplings = [], [], []
    for shares in effective.held_out_shares(_N_FOLDS):
        kept = np.flatnonzero(shares < 1)
        rest = replace(
            training,
            schema=replace(card.schema, n_rows=len(kept)),
            values=samples.values,
            labels=samples.labels,
            weights=samples.weights * (1 - shares),
            rows=np.arange(len(shares)),
            sampling=effective.sampling._replace(
                counts=None if counts is None else (counts * (1 - shares)).round()
            ),
        )
        held, sampling = effective.held_out(shares)
        predictions.append(fit(rest.take(kept)).predict(held.values, True, 1).values[:, 0])
        parts.append(held)
        samplings.append(sampling)
    if not parts:
        return card
    sampling = joined(samplings)
    predicted = np.concatenate(predictions)
    errors = np.concatenate([part.labels for part in parts]) - predicted
    weights = np.concatenate([part.weights for part in parts])
    if has_rates:  # a range is to cover a share of the rows, not of the exposure
        weights = sampling.counts_of(len(weights))
    values = np.hstack([part.values for part in parts])
    scaled = held_out_errors(
        values, predicted, errors / card.error_scales(predicted), weights, sampling
    )
    return replace(card, bands=calibrated_bands(np.ones(1), scaled, card.schema.n_categories))
