"""A model paired with the learner that made it, which together can predict a user's own table."""

from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Frame, Tally, Training
from hedgerow.codebook.learn import read_weights
from hedgerow.codebook.parse.spellings import fold
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.core.intervals import NumberModel
from hedgerow.core.learner import Learner
from hedgerow.core.losses import Loss
from hedgerow.core.metadata import Metadata, with_exposure, with_weight_kind
from hedgerow.core.model import Model, Predictions
from hedgerow.core.score_summary import ScoreSummary
from hedgerow.errors import DataError, HedgerowError, notify, quote, quote_some
from hedgerow.io.cells import as_text
from hedgerow.schema import Schema, Target, plain_label, printable

_WEIGHT_NOTES = {
    "importance": "The sample weights were taken as importance. "
    "If each is a number of rows, give weight_kind='counts' (--weight-kind counts).",
    "counts": "The sample weights were taken as counts of rows, since this is a frequency table.",
}


@singledispatch
def encoder_for(model: Model, owner: str) -> Encoder:
    """Make the encoder that reads new rows for a model. Its messages call the model ``owner``."""
    return Encoder(model.schema, model.used, owner)


@singledispatch
def overview(model: Model, loss: Loss | None) -> list[str] | None:
    """Give a screenful of lines about a model that is too large to print whole, or else None."""
    return None


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model and its learner, whose settings say how new rows are read."""

    learner: Learner
    model: Model
    scorecard: ScoreSummary | None = None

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
    def labels(self) -> NDArray[Any]:
        """The classes in the user's type and the schema's order."""
        return np.array(self.target.classes, self.target.dtype)

    @cached_property
    def class_order(self) -> Ints:
        """The class codes, in the sorted order of the columns of ``predict_proba``."""
        return np.argsort(self.labels)

    def with_settings(self, **settings: Any) -> "Fitted":
        return replace(self, learner=replace(self.learner, **settings))

    def learner_to_validate(self) -> Learner:
        """Give the learner for cross-validation. Refuse if the model was edited by hand."""
        self.schema.require_columns("evaluate")
        if self.model.edits:
            raise HedgerowError(
                "This model was edited by hand, and cross-validation would score it without the "
                "edits. Score it on new rows: with cv=None, or without --folds, --group and --time."
            )
        return self.learner

    def encode(self, X: Any, tally: Tally | None = None) -> Floats:
        return self.encoder.encode(X, self.learner.hints, self.learner.n_jobs, tally)

    def predict(self, values: Floats, with_probabilities: bool = True) -> Predictions:
        return self.model.predict(values, with_probabilities, self.learner.n_jobs)

    def intervals_for(self, X: Any) -> "Intervals":
        """Prepare to give prediction intervals for this table, and any chunks that follow it."""
        schema = self.schema
        used = set(self.model.used)
        wanted = cast(NumberModel, self.model).spread_features - used
        if not wanted:
            return Intervals(self, self.encoder, True)
        present = set(map(fold, self.encoder.frame_of(X, one_row=True).names))
        names = [schema.features[feature].name for feature in sorted(wanted)]
        if schema.named and (absent := [name for name in names if fold(name) not in present]):
            notify(
                f"The size of this model's errors depends on {quote_some(absent)}, which the "
                "table lacks. The intervals hold on average, but are too narrow for noisy rows."
            )
            return Intervals(self, self.encoder, False)
        return Intervals(self, Encoder(schema, sorted(used | wanted), self.learner.name), True)

    def as_output(self, predictions: Predictions, as_probabilities: bool) -> NDArray[Any]:
        """Convert predictions to what the user gets: labels, probabilities or numbers."""
        if as_probabilities:
            if (np.diff(self.class_order) > 0).all():  # with many classes a copy is large
                return predictions.values
            return predictions.values.take(self.class_order, axis=1)
        if self.target.classes:
            return self.labels.take(predictions.classes)
        return predictions.values[:, 0]

    def output_columns(self, predictions: Predictions) -> dict[str, Any]:
        """Lay predictions out as the columns ``prediction`` and, for each class, ``p_<class>``."""
        if not self.target.classes:
            return {"prediction": predictions.values[:, 0]}
        labels = list(map(plain_label, self.target.classes))
        columns = {"prediction": pa.array(labels).take(predictions.classes)}
        return columns | {
            f"p_{as_text(labels[code])}": predictions.values[:, code] for code in self.class_order
        }

    @property
    def weight_noun(self) -> str:
        """The word for what the leaves' training figures sum: "rows", "weight" or "exposure"."""
        if not self.schema.has_weighted_figures:
            return "rows"
        return "exposure" if self.learner.predicts_rates else "weight"

    def notes(self) -> list[str]:
        """The lines under the printed model: the kind of weight assumed, and the unit of rates."""
        schema = self.schema
        notes = []
        if schema.weight_kind and self.learner.weight_kind == "auto":
            notes.append(_WEIGHT_NOTES[schema.weight_kind])
        if schema.has_exposure:
            unit = printable(schema.exposure_column or "exposure")
            notes.append(f"Its answers are rates per unit of {unit}.")
        return notes

    def overview(self) -> list[str] | None:
        """The lines that are printed in place of a large model, or None if it is printed whole."""
        return overview(self.model, self.learner.loss_function)

    def __str__(self) -> str:
        return "\n".join([*(self.overview() or [str(self.model)]), *self.notes()])

    def remembered(self, X: Any, given: Metadata) -> Metadata:
        """Complete ``given`` with the columns that training used, where the table has them."""
        schema = self.schema
        frame = self.encoder.frame_of(X)
        has_folds = given.groups is not None or given.time is not None
        return Metadata(
            _given_or_column(given.sample_weight, schema.weight_column, frame),
            _given_or_column(given.exposure, schema.exposure_column, frame),
            given.groups if has_folds else _given_or_column(None, schema.group_column, frame),
            given.time if has_folds else _given_or_column(None, schema.time_column, frame),
        )

    def required(self, X: Any, given: Metadata, purpose: str) -> Metadata:
        """Complete ``given`` with training's columns. Refuse if the sample weights are absent."""
        metadata = self.remembered(X, given)
        name = self.schema.weight_column
        if metadata.sample_weight is None and self.schema.is_weighted:
            remedy = f"Give a table with the column {quote(name)}" if name else "Give them again"
            raise DataError(
                f"This model was trained with sample weights, so {purpose} needs them too. "
                f"{remedy}, or set sample_weight=1 to do without."
            )
        return metadata

    def check_exposure(self, metadata: Metadata) -> None:
        """Refuse to compare a model's rates with totals whose exposure is unknown."""
        metadata.check(self.learner)
        if self.schema.has_exposure and metadata.exposure is None:
            name = self.schema.exposure_column
            remedy = f"Give a table with the column {quote(name)}"
            if name is None:
                remedy = "Fit with the name of a column, or give exposure= to evaluate or score"
            raise DataError(
                "This model predicts a rate per unit of exposure, so the targets need their "
                f"exposures too. {remedy}."
            )

    def labelled_as_given(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any = None
    ) -> Training:
        """Read labelled rows with only the weights that are given, as scikit-learn does."""
        weights = 1 if sample_weight is None else sample_weight
        return self.with_settings(weight_kind="importance").labelled(
            X, y, Metadata(weights, exposure)
        )

    def labelled(self, X: Any, y: Any, given: Metadata, all_features: bool = False) -> Training:
        """Read the rows that have a target and a weight, by default from training's columns."""
        frame = self.encoder.frame_of(X)
        hints = self.learner.hints
        metadata = self.remembered(frame, given)
        self.check_exposure(metadata)
        y = self.target.name if y is None else y
        targets = encode_target(self.target, target_cells(frame, y)[0], hints)
        weights = read_weights(frame, metadata.sample_weight, hints)
        rows = np.flatnonzero(~np.isnan(targets) & (weights > 0))
        if not len(rows):
            raise DataError(f"No row has a value for the target, {self.target.name!r}.")
        encoder = Encoder(self.schema, None, self.learner.name) if all_features else self.encoder
        values = encoder.encode(frame, hints, self.learner.n_jobs).take(rows, axis=1)
        total = float(weights.sum())
        table = Training(self.schema, values, targets[rows], weights[rows], rows, total, frame)
        table = with_weight_kind(table, y, metadata, self.learner)
        if metadata.exposure is None:
            return table
        table = with_exposure(table, metadata.exposure, hints)
        return table.take(np.flatnonzero(table.weights))


class Intervals(NamedTuple):
    """Reads the columns that a model's intervals need, which may be more than it uses."""

    fitted: Fitted
    encoder: Encoder
    with_spread: bool

    def encode(self, X: Any, tally: Tally | None = None) -> Floats:
        learner = self.fitted.learner
        return self.encoder.encode(X, learner.hints, learner.n_jobs, tally)

    def bounds(self, values: Floats, coverage: float) -> Floats:
        """A lower and an upper bound for each encoded row."""
        fitted = self.fitted
        model = cast(NumberModel, fitted.model)
        bounds = model.interval(values, coverage, fitted.learner.n_jobs, self.with_spread)
        return bounds.clip(0) if fitted.target.never_negative else bounds


def _given_or_column(given: Any, name: str | None, frame: Frame) -> Any:
    if given is not None or name is None:
        return given
    return name if fold(name) in map(fold, frame.names) else None
