"""The figures of a scorecard's lines on the labelled rows given."""

from functools import singledispatch

import numpy as np

from hedgerow.core.model import Model
from hedgerow.draw.cards import Measures, mean_text, measure_headings, size_text
from hedgerow.report.scoring import Scoring
from hedgerow.scorecard.binning import bins_of
from hedgerow.scorecard.card.model import Card


@singledispatch
def held_out_lines(model: Model, scoring: Scoring) -> list[Measures]:
    """Give each line's size, and its actual and predicted mean, if there are labelled rows."""
    return []


@held_out_lines.register
def _held_out_card_lines(card: Card, scoring: Scoring) -> list[Measures]:
    if scoring.labelled is None:
        return []
    table = scoring.labelled.scored_table()
    positive = card.schema.positive or 0
    actual = table.labels == positive if card.schema.classes else table.labels
    predicted = card.predict(table.values, True, 1).values[:, positive]
    counts = table.sampling.counts_of(len(actual))
    summed = counts, table.weights, table.weights * actual, table.weights * predicted
    cells = []
    for group in card.groups:
        bins = bins_of(group.term, table.values)
        sums = np.array([np.bincount(bins, each, len(group.amounts)) for each in summed])
        for rows, weight, *totals in sums.T[group.printed_bins].tolist():
            means = (mean_text(card, total / weight if weight else np.nan) for total in totals)
            cells.append([size_text(card, rows, weight), *means])
    source = "given" if scoring.may_be_training_rows else "new"
    return [Measures(source, [*measure_headings(card), "predicted"], cells)]
