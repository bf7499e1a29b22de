"""Calibrating a card's prediction intervals on rows that other cards, fitted alike, held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hedgerow.codebook import Training
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.intervals import FoldErrors, calibrated_bands, errors_of_folds
from hedgerow.core.model import Model
from hedgerow.core.samples import Samples, samples_of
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

    def errors_of(model: Model, rows: Samples, sampling: Sampling) -> FoldErrors:
        predicted = model.predict(rows.values, True, 1).values[:, 0]
        errors = (rows.labels - predicted) / card.error_scales(predicted)
        return FoldErrors(rows.values, predicted, errors, rows.weights, sampling)

    folds = []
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
        folds.append(errors_of(fit(rest.take(kept)), *effective.held_out(shares)))
    if not folds:
        return card
    scaled = errors_of_folds(folds, has_rates)
    bands = calibrated_bands(np.ones(1), scaled, card.schema.n_categories)
    own = errors_of_folds([errors_of(card, samples, effective.sampling)], has_rates)
    return replace(card, bands=bands.covering(own))
