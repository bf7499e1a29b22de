"""Fitting a model on this machine, together with what it remembers of its training rows."""

from typing import Any

from hedgerow.codebook import Training
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata, read_training
from hedgerow.core.model import AnyModel, Model
from hedgerow.drift.left_out import count_left_out, with_left_out
from hedgerow.drift.summary import summarise, with_summary
from hedgerow.repeats.counting import CountedRows, count_table, in_standard_form
from hedgerow.repeats.recognition import with_row_filters


def fit_table(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Fitted:
    """Read a user's table, and fit the learner to it."""
    training = read_training(learner, X, y, metadata)
    model = fit_encoded(learner, training)
    left_out = count_left_out(model.schema, training.frame, training.rows, learner.hints)
    return Fitted(learner, with_left_out(model, left_out))


def fit_encoded(learner: Learner, training: Training) -> Model:
    """Fit the learner to rows that are already encoded."""
    rows = count_table(training)
    table = in_standard_form(training, rows) if learner.merges_repeats else training
    model = learner.fit(table, may_have_copies=rows.has_repeats)
    return remembering(model, training, rows)


def remembering(model: AnyModel, training: Training, rows: CountedRows) -> AnyModel:
    """Give a model the filters that recognise these rows, and their histograms for drift."""
    return with_summary(with_row_filters(model, rows), summarise(model.schema, training.values))
