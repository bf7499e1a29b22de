"""Whether a table to be scored holds rows that the model was trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Frame, as_frame
from hedgerow.codebook.target import target_cells
from hedgerow.errors import DataError, quietly
from hedgerow.tasks.fitted import Fitted
from hedgerow.tasks.recognition import MANY_REPEATS, Overlap, find_overlap, is_training_table

_MOSTLY_REPEATS = 0.5


@dataclass(frozen=True)
class GivenRows:
    """The labelled rows of a table, as a fitted model reads them."""

    frame: Frame
    y: Any
    rows: Ints
    """Their indices in the table."""
    values: Floats
    targets: Floats
    weights: Floats
    features: Sequence[int]
    """Those that could be read: all of them, or else the ones that the model uses."""
    overlap: Overlap | None = None
    are_recognisable: bool = False
    """Whether training rows would have been noticed among them."""

    @property
    def are_all_training(self) -> bool:
        return self.overlap is not None and not self.overlap.is_new.any()

    @property
    def scored(self) -> Ints:
        """Which of them to score: the new ones, if there are both new and training rows."""
        if self.overlap is None or self.are_all_training:
            return np.arange(len(self.rows))
        return np.flatnonzero(self.overlap.is_new)

    def scored_table(self) -> tuple[Frame, Any, Floats]:
        """Those rows of the table, their labels and their weights."""
        rows, y = self.rows[self.scored], self.y
        labels = y if isinstance(y, str) else target_cells(self.frame, y)[0].data.take(rows)
        return self.frame.take(rows), labels, self.weights[self.scored]


def weights_to_score(fitted: Fitted, X: Any, given: Any) -> Any:
    """The weights that were given, or else the model's weight column. Rates need their exposure."""
    if fitted.learner.hints.exposures:
        return fitted.required_weights(X, given, "a score")
    return fitted.weights_for(X, given)


def read_given(fitted: Fitted, X: Any, y: Any = None, sample_weight: Any = None) -> GivenRows:
    """``y`` and the weights default to the columns of training."""
    fitted.schema.require_columns("evaluate")
    frame, schema, y = as_frame(X), fitted.schema, fitted.target.name if y is None else y
    values, targets, weights, rows = fitted.labelled(frame, y, sample_weight)
    given = GivenRows(frame, y, rows, values, targets, weights, fitted.model.used)
    if len(given.features) < len(schema.features):
        # The columns that the model does not use may be absent.
        with suppress(DataError), quietly():
            lenient = fitted.with_settings(strict=False)
            values = lenient.labelled(frame, y, sample_weight, all_features=True).values
            given = replace(given, values=values, features=range(len(schema.features)))
    if not schema.row_filters:
        same = is_training_table(schema, values, targets, fitted.model.used)
        overlap = Overlap(len(targets), np.zeros(len(targets), np.bool_)) if same else None
        return replace(given, overlap=overlap)
    filters = [each for each in schema.row_filters if {*each.features} <= {*given.features}]
    # Where all the features can be read, the used ones alone count only if they seldom repeat.
    filters[1:] = [each for each in filters[1:] if each.repeat_rate < MANY_REPEATS]
    overlaps = (find_overlap(each, values, targets) for each in filters)
    return replace(
        given,
        overlap=next(filter(None, overlaps), None),
        are_recognisable=any(each.repeat_rate < _MOSTLY_REPEATS for each in filters),
    )
