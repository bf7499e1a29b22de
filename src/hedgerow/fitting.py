"""Fitting a model on this machine, together with what it remembers of its training rows."""

from typing import Any

from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata, read_training
from hedgerow.core.model import AnyModel, Model
from hedgerow.drift.left_out import count_left_out, with_left_out
from hedgerow.drift.summary import summarise, with_summary
from hedgerow.repeats.counting import CountedRows, count_table, in_standard_form
from hedgerow.repeats.recognition import RowFilters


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
    with ThreadPool(learner.n_jobs, training.values.size) as pool:
        memory = pool.submit(lambda rows: Memory(training, rows), rows)
        rows = rows.without_hashes()
        model = learner.fit(table, may_have_copies=rows.has_repeats)
        return memory.result().given_to(model)


class Memory:
    """The filters that recognise a table's rows, and their histograms for drift."""

    def __init__(self, training: Training, rows: CountedRows) -> None:
        self._filters = RowFilters(training.schema, rows)
        self._summary = summarise(training.schema, training.values)

    def given_to(self, model: AnyModel) -> AnyModel:
        return with_summary(self._filters.given_to(model), self._summary)
