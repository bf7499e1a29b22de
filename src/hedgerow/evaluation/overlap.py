"""Whether a table to be scored holds rows that the model was trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Frame, as_frame
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.errors import DataError, quietly
from hedgerow.estimators import Estimator
from hedgerow.schema import fingerprint_of
from hedgerow.tasks.recognition import MANY_REPEATS, Overlap, find_overlap

_MOSTLY_REPEATS = 0.5


@dataclass(frozen=True)
class GivenRows:
    """The labelled rows of a table, as a fitted model reads them."""

    frame: Frame
    rows: Ints
    """Their indices in the table."""
    values: Floats
    targets: Floats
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

    def scored_table(self, y: Any) -> tuple[Frame, Any]:
        """Those rows of the table, and their labels."""
        rows = self.rows[self.scored]
        labels = y if isinstance(y, str) else target_cells(self.frame, y)[0].data.take(rows)
        return self.frame.take(rows), labels


def read_given(model: Estimator, X: Any, y: Any) -> GivenRows:
    frame, schema = as_frame(X), model._fitted.schema
    values, targets, _ = model._labelled(frame, y)
    labelled = ~np.isnan(encode_target(schema.target, target_cells(frame, y)[0], model._hints()))
    given = GivenRows(frame, np.flatnonzero(labelled), values, targets, model._model.used)
    if len(given.features) < len(schema.features):
        with (
            suppress(DataError),
            quietly(),
        ):  # the columns that the model does not use may be absent
            hints = replace(model._hints(), strict=False)
            values = Encoder(schema).encode(frame, hints, model.n_jobs).compress(labelled, axis=1)
            given = replace(given, values=values, features=range(len(schema.features)))
    if not schema.row_filters:
        same = _has_fingerprint(model._model, values, targets)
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


def _has_fingerprint(model: Any, values: Floats, targets: Floats) -> bool:
    """A model from a format 1 file knows its training rows only whole and in their order."""
    columns = ((model.schema.features[feature], values[feature]) for feature in model.used)
    same_ranges = all(
        column.high is None or column.high == np.fmax.reduce(codes) for column, codes in columns
    )
    return same_ranges and fingerprint_of(targets) == model.schema.fingerprint
