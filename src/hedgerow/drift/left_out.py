"""The rows that training left out, for want of a label or a weight, in the summary's bins.

New rows have no labels either, so a batch holds rows of both sorts.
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
    """Count a table's other rows than ``kept``. A column that cannot be read there has none."""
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
    """Add those counts to the summary, scaled down as far as its own sample of the rows is."""
    if not counts.any():
        return model
    summary = model.schema.summary
    scaled = np.rint(counts * sum(summary[0].counts) / model.schema.n_rows).astype(np.int64)
    histograms = (
        replace(each, left_out=tuple(row[: len(each.counts)]))
        for each, row in zip(summary, scaled.tolist(), strict=True)
    )
    return with_summary(model, tuple(histograms))
