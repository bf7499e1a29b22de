"""Fitting a scorecard on a cluster. The workers sum over their rows, and the client does the rest.

Those sums are all that a local fit takes from its rows too, so the card is the same.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import blas_on_one_thread
from hedgerow.codebook import Frame, Training
from hedgerow.codebook.sampling import Sampling
from hedgerow.distributed.passes import (
    Lazy,
    added_by_key,
    compute,
    later,
    persisted,
    reduced,
    shared,
)
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.distributed.weights import WeightSums, sample_size_of
from hedgerow.schema import Schema
from hedgerow.scorecard.binning import Term
from hedgerow.scorecard.card.model import Card, NumberCard
from hedgerow.scorecard.learners import CardLearner, NumberCardLearner
from hedgerow.scorecard.likelihood import likelihood_of
from hedgerow.scorecard.quantiles import FeatureBins, category_weights, sampled_rows
from hedgerow.scorecard.rows import BinnedRows, Block, Measure, Sums, added


class _Rows(NamedTuple):
    """Encoded rows, with the number of observations that each stands for."""

    values: Floats
    targets: Floats
    weights: Floats
    counts: Floats


class ClusterRows:
    """Rows on the workers, which keep their bins in the terms that were last asked for."""

    def __init__(self, parts: list[Lazy]) -> None:
        self._parts = parts
        self._terms: list[Term] | None = None
        self._binned: list[Lazy] = []
        self._n_passes = 0

    def total(self, terms: Sequence[Term], measure: Measure) -> Sums:
        if list(terms) != self._terms:
            self._terms = list(terms)
            sent = shared(self._terms)
            self._binned = persisted([later(_binned, part, sent) for part in self._parts])
        self._n_passes += 1
        sent = shared(measure)
        sums = [later(_measured, rows, sent) for rows in self._binned]
        return compute(f"Fitting the card, pass {self._n_passes}", reduced(added, sums), sums)


def card_on_cluster(learner: CardLearner, table: DistributedTable, sums: WeightSums) -> Card:
    """Fit a card to all the rows. Its fine bins and any intervals come from a sample of them."""
    surveyed = table.survey
    schema = learner.prepared(table.schema, surveyed.totals, surveyed.lowest_target)
    are_counts = schema.weight_kind == "counts"
    learner.check_size(sums.total if are_counts else schema.n_rows)
    parts = [
        later(_counted, part, are_counts=are_counts)
        for part, size in zip(table.parts(), surveyed.sizes, strict=True)
        if size
    ]
    samples = [later(_sample, [part]) for part in parts]
    (sample,) = persisted([reduced(_sample, samples)])
    sent = shared(schema)
    counted = [later(_category_weights, part, sent) for part in parts]
    fine_bins = later(_fine_bins, sample, reduced(added_by_key, counted), sent, learner=learner)
    features = compute("Choosing the bins", fine_bins, counted)
    row_weight = sample_size_of(table, sums).row_weight
    with blas_on_one_thread():
        likelihood = likelihood_of(ClusterRows(parts), learner.fitting_loss, row_weight)
        card = learner.card_of(schema, likelihood, features)
    if schema.classes:
        return card
    calibrated = later(_with_intervals, sample, learner=learner, card=card)
    return cast(NumberCard, compute("Calibrating the intervals", calibrated, []))


def _counted(part: Partition, are_counts: bool) -> _Rows:
    counts = part.weights if are_counts else np.ones(len(part.weights))
    return _Rows(part.values, part.labels, part.weights, counts)


def _binned(rows: _Rows, terms: list[Term]) -> BinnedRows:
    return Block(*rows).binned(terms)


def _measured(rows: BinnedRows, measure: Measure) -> Sums:
    return measure(rows)


def _sample(parts: list[_Rows]) -> _Rows:
    """Sample the rows of several parts. Equal rows are merged, so that the sample stays small."""
    values, targets, weights, counts = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)
    )
    rows, numbers = sampled_rows(values, targets)
    firsts = rows[np.unique(numbers, return_index=True)[1]]
    sums = (np.bincount(numbers, each[rows]).astype(float) for each in (weights, counts))
    return _Rows(values.take(firsts, axis=1), targets[firsts], *sums)


def _category_weights(rows: _Rows, schema: Schema) -> dict[int, Floats]:
    return category_weights(schema, rows.values, rows.weights)


def _fine_bins(
    sample: _Rows, by_category: dict[int, Floats], schema: Schema, learner: CardLearner
) -> list[FeatureBins]:
    return learner.fine_bins(schema, sample.values, sample.targets, sample.weights, by_category)


def _with_intervals(sample: _Rows, learner: NumberCardLearner, card: NumberCard) -> NumberCard:
    values, targets, weights, counts = sample
    has_repeats = bool(counts.max() > 1)
    are_given = card.schema.weight_kind == "counts"
    sampling = Sampling(counts, are_counts_given=are_given) if has_repeats else Sampling()
    rows = values, targets, weights, np.arange(len(targets))
    no_columns = Frame([], 0, lambda _: [])
    training = Training(card.schema, *rows, float(weights.sum()), no_columns, sampling)
    return learner.with_intervals(card, training, has_repeats)
