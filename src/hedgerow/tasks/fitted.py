"""A model with the learner that made it, which together can answer a user's own table."""

from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Tally, learn
from hedgerow.codebook.learn import read_weights
from hedgerow.codebook.parse.spellings import fold
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.errors import DataError, HedgerowError, quote
from hedgerow.io.cells import as_text
from hedgerow.schema import Schema, Target, plain_label
from hedgerow.tasks.drift.left_out import count_left_out, with_left_out
from hedgerow.tasks.drift.summary import Baseline
from hedgerow.tasks.drift.watch import LEAST_ROWS, Watch
from hedgerow.tasks.intervals import NumberModel
from hedgerow.tasks.learner import Learner
from hedgerow.tasks.model import Model, Predictions
from hedgerow.tasks.recognition import with_sketch
from hedgerow.tasks.repeats import count_rows
from hedgerow.tasks.scorecard import Scorecard


class Labelled(NamedTuple):
    """The encoded rows of a table that have a target and a weight."""

    values: Floats
    targets: Floats
    weights: Floats
    rows: Ints
    """Their indices in the table."""


@singledispatch
def encoder_for(model: Model, owner: str) -> Encoder:
    """What reads new rows for a model. Messages call the model ``owner``."""
    return Encoder(model.schema, model.used, owner)


@dataclass(frozen=True, eq=False)
class Fitted:
    """The learner's settings say how new rows are read. Several threads may share one."""

    learner: Learner
    model: Model
    scorecard: Scorecard | None = None

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @cached_property
    def target(self) -> Target:
        assert self.schema.target
        return self.schema.target

    @cached_property
    def encoder(self) -> Encoder:
        return encoder_for(self.model, self.learner.name)

    @cached_property
    def baseline(self) -> Baseline:
        """The training histograms of the features that the model uses."""
        return Baseline(self.schema, self.model.used)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes in the user's type and the schema's order."""
        return np.array(self.target.classes, self.target.dtype)

    @cached_property
    def class_order(self) -> Ints:
        """The class codes in the sorted order in which users get probabilities."""
        return np.argsort(self.labels)

    def with_settings(self, **settings: Any) -> "Fitted":
        return replace(self, learner=replace(self.learner, **settings))

    def learner_to_validate(self) -> Learner:
        """The learner, unless fitting it again would give another kind of model than this."""
        self.schema.require_columns("evaluate")
        if self.model.edits:
            raise HedgerowError(
                "This tree was edited by hand, and cross-validation would score trees without the "
                "edits. Score it on new rows: with cv=None, or without --folds, --group and --time."
            )
        return self.learner

    def encode(self, X: Any, tally: Tally | None = None) -> Floats:
        return self.encoder.encode(X, self.learner.hints, self.learner.n_jobs, tally)

    def encode_batch(self, X: Any) -> Floats:
        """Encode a whole batch, with a notice if it is far from the training rows."""
        values = self.encode(X)
        if values.shape[1] >= LEAST_ROWS:
            Watch.of(self.baseline, values).announce(self.baseline)
        return values

    def predict(self, values: Floats, with_probabilities: bool = True) -> Predictions:
        return self.model.predict(values, with_probabilities, self.learner.n_jobs)

    def interval(self, values: Floats, coverage: float) -> Floats:
        """For a numeric target: a lower and an upper bound for each encoded row."""
        bounds = cast(NumberModel, self.model).interval(values, coverage, self.learner.n_jobs)
        return bounds.clip(0) if self.target.never_negative else bounds

    def as_output(self, predictions: Predictions, as_probabilities: bool) -> NDArray[Any]:
        """Predictions as the user gets them: labels, probabilities or numbers."""
        if as_probabilities:
            if (np.diff(self.class_order) > 0).all():  # with many classes a copy is large
                return predictions.values
            return predictions.values.take(self.class_order, axis=1)
        if self.target.classes:
            return self.labels.take(predictions.classes)
        return predictions.values[:, 0]

    def output_columns(self, predictions: Predictions) -> dict[str, Any]:
        """``prediction``, and ``p_<class>`` for each class."""
        if not self.target.classes:
            return {"prediction": predictions.values[:, 0]}
        labels = list(map(plain_label, self.target.classes))
        columns = {"prediction": pa.array(labels).take(predictions.classes)}
        return columns | {
            f"p_{as_text(labels[code])}": predictions.values[:, code] for code in self.class_order
        }

    @property
    def weight_noun(self) -> str:
        """What the training figures of its leaves are sums of."""
        if not self.schema.is_weighted:
            return "rows"
        return "exposure" if self.learner.hints.exposures else "weight"

    def weights_for(self, X: Any, given: Any = None) -> Any:
        """The sample weights that were given, or else the weight column if the table has it."""
        name = self.schema.weight_column
        if given is not None or name is None:
            return given
        return name if fold(name) in map(fold, self.encoder.frame_of(X).names) else None

    def required_weights(self, X: Any, given: Any, purpose: str) -> Any:
        """As ``weights_for``, for a purpose that would go wrong without a model's weights."""
        weights, name = self.weights_for(X, given), self.schema.weight_column
        if weights is None and self.schema.is_weighted:
            remedy = f"Give a table with the column {quote(name)}" if name else "Give them again"
            raise DataError(
                f"This model was trained with sample weights, so {purpose} needs them too. "
                f"{remedy}, or set sample_weight=1 to do without."
            )
        return weights

    def labelled_as_given(self, X: Any, y: Any, sample_weight: Any) -> Labelled:
        """As ``labelled``, but as in scikit-learn, rows without given weights count alike."""
        return self.labelled(X, y, 1 if sample_weight is None else sample_weight)

    def labelled(
        self, X: Any, y: Any = None, sample_weight: Any = None, all_features: bool = False
    ) -> Labelled:
        """Read rows with their targets and weights, by default from the columns of training."""
        frame, hints = self.encoder.frame_of(X), self.learner.hints
        cells = target_cells(frame, self.target.name if y is None else y)[0]
        targets = encode_target(self.target, cells, hints)
        weights = read_weights(frame, self.weights_for(frame, sample_weight), hints)
        rows = np.flatnonzero(~np.isnan(targets) & (weights > 0))
        if not len(rows):
            raise DataError(f"No row has a value for the target, {self.target.name!r}.")
        encoder = Encoder(self.schema, None, self.learner.name) if all_features else self.encoder
        values = encoder.encode(frame, hints, self.learner.n_jobs)
        return Labelled(values.take(rows, axis=1), targets[rows], weights[rows], rows)


def fit_table(learner: Learner, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
    """Learn from a table on this machine."""
    training = learn(X, y, learner.task, learner.hints, sample_weight, learner.n_jobs)
    rows = count_rows(training.values, training.labels)
    merged = rows.as_weights(training) if learner.merges_repeats else training
    model = learner.fit(merged, may_have_copies=rows.has_repeats or training.schema.is_weighted)
    model = with_sketch(model, training.values, training.labels, rows)
    left_out = count_left_out(model.schema, training.frame, training.rows, learner.hints)
    return Fitted(learner, with_left_out(model, left_out))
