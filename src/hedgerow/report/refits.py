"""The checks that fit many models to the training rows: a challenger, and stability."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hedgerow.codebook import Training, as_frame
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata
from hedgerow.errors import DataError, quietly
from hedgerow.evaluation.group_scores import measure_text
from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score, read_given
from hedgerow.report.labels import Labels, relabelled_stability
from hedgerow.validation.stability import Stability, measure_stability

if TYPE_CHECKING:
    from hedgerow.validation.comparison import Comparison

_OWN = "this model"
_CHALLENGER = "boosting"
_N_FOLDS = 10
_N_REFITS = 20
_UNSTABLE = 0.5
"""A model is unstable if a refit moves its predictions by over this share of their spread."""
_MANY_FLIPS = 0.1
"""It is also unstable if a refit changes over this share of its decisions."""


class Refits(NamedTuple):
    comparison: "Comparison"
    stability: Stability
    relative_movement: float
    """A refit's mean change in a prediction, over the predictions' mean absolute deviation."""

    @property
    def loses(self) -> bool:
        """Whether boosting is clearly better."""
        (difference,) = self.comparison.differences
        return difference.is_clear and difference.better == _CHALLENGER

    @property
    def is_unstable(self) -> bool:
        return self.relative_movement > _UNSTABLE or (self.stability.flipped or 0) > _MANY_FLIPS

    @property
    def source(self) -> str:
        return self.comparison.results[_OWN].scorecard().heading

    @property
    def comparison_text(self) -> str:
        measure = self.comparison.measure
        scores = self.comparison.scores
        own, other = (measure_text(measure, scores[name]) for name in (_OWN, _CHALLENGER))
        (difference,) = self.comparison.differences
        finding = "is not clearly better"
        if difference.is_clear:
            finding = f"is clearly {'better' if self.loses else 'worse'}"
        return (
            f"Boosting {finding}: its cross-validated {measure} is {other}, "
            f"against this model's {own}."
        )

    def comparison_rows(self) -> list[list[str]]:
        """Give the two models' figures as rows of text, without those that would mislead.

        Accuracy depends on a cut-off that boosting lacks, and a single row's rate is mostly chance.
        """
        measure = self.comparison.measure
        shown = {"model", measure, "log-loss", "avg precision", "cost per row", "size"}
        if measure == "RMSE":
            shown |= {"MAE", "R²"}
        return [
            list(row) for row in zip(*self.comparison.text_rows(), strict=True) if row[0] in shown
        ]

    def relabelled(self, labels: Labels) -> "Refits":
        return self._replace(stability=relabelled_stability(self.stability, labels))


def refits_of(fitted: Fitted, training: Any, y: Any) -> Refits | None:
    """Run both checks, if the training rows are given and no edit would be lost by a refit."""
    if training is None or fitted.model.edits:
        return None
    frame = as_frame(training)
    y = fitted.target.name if y is None else y
    metadata = metadata_to_score(fitted, frame, Metadata())
    check_for_validation(fitted, metadata)
    with quietly():
        given = read_given(fitted, frame, y, metadata)
        if given.are_recognisable and not given.overlap:
            raise DataError(
                "The table in training (--training) has none of the rows that this model was "
                "trained on. Give new rows as the report's own table."
            )
        stability = measure_stability(fitted, frame, y, metadata, _N_REFITS, 0)
        comparison = _with_boosting(fitted, frame, y, metadata)
    spread = _spread(fitted, given.table) if fitted.model.used else 0
    return Refits(comparison, stability, stability.movement / spread if spread else 0)


def _with_boosting(fitted: Fitted, training: Any, y: Any, metadata: Metadata) -> "Comparison":
    # These imports load much of scikit-learn, which no other part of a report needs.
    from threadpoolctl import threadpool_limits

    from hedgerow.validation.challengers import boosting_for
    from hedgerow.validation.comparison import compare_models

    learner = fitted.learner
    if fitted.schema.positive is not None:
        learner = learner.with_positive(fitted.schema.classes[fitted.schema.positive])
    models = {_OWN: learner, _CHALLENGER: boosting_for(learner)}
    # Boosting's threads wait for each other by spinning, which is very slow on a busy machine.
    with threadpool_limits(1, "openmp"):
        return compare_models(models, training, y, metadata, _N_FOLDS, 0, shares_costs=True)


def _spread(fitted: Fitted, table: Training) -> float:
    """The mean distance of a prediction from the mean one, as ``Stability.movement`` measures."""
    predicted = fitted.predict(table.values).values
    shares = table.weights / table.weights.sum()
    distance = float(shares @ np.abs(predicted - shares @ predicted).sum(axis=1))
    return distance / 2 if fitted.schema.classes else distance
