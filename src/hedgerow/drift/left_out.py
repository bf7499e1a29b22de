"""Counting, in the drift summary's bins, the rows that had no label or no weight in training.

New rows have no labels either, so they may resemble these rows as well as the training rows.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Frame, Hints
from hedgerow.core.model import AnyModel
from hedgerow.drift.summary import N_BINS, Baseline, with_summary
from hedgerow.errors import DataError, quietly
from hedgerow.schema import Schema


def count_left_out(schema: Schema, frame: Frame, kept: Ints, hints: Hints) -> Floats:
    """Bin each feature in the rows that are not in ``kept``. An unreadable column counts zero."""
    features = range(len(schema.features))
    counts = np.zeros((len(features), N_BINS))
    if len(kept) == frame.n_rows:
        return counts
    others = frame.take(np.delete(np.arange(frame.n_rows), kept))
    if not schema.named:  # the table may still hold its target, so positions would not match
        schema, others = replace(schema, named=True), replace(others, named=True)

    def count(some: list[int]) -> None:
        with quietly():
            values = Encoder(schema, some).encode(others, replace(hints, strict=False), 1)
        counts[some] = Baseline(schema, some).count(values)

    try:
        count(list(features))
    except DataError:
        for feature in features:
            with suppress(DataError):
                count([feature])
    return counts


def with_left_out(model: AnyModel, counts: Floats) -> AnyModel:
    """Add the left-out rows' counts to the model's histograms, scaled to their sample size."""
    if not counts.any():
        return model
    summary = model.schema.summary
    scaled = np.rint(counts * sum(summary[0].counts) / model.schema.n_rows).astype(np.int64)
    histograms = (
        replace(each, left_out=tuple(row[: len(each.counts)]))
        for each, row in zip(summary, scaled.tolist(), strict=True)
    )
    return with_summary(model, tuple(histograms))
