"""Whether a table to be scored holds rows that the model was trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Ints
from hedgerow.codebook import Training, as_frame
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata, read_keys
from hedgerow.errors import DataError, notify, quietly
from hedgerow.repeats.recognition import MANY_REPEATS, Overlap, find_overlap, is_training_table

_MOSTLY_REPEATS = 0.5


@dataclass(frozen=True)
class GivenRows:
    """The labelled rows of a table, as a fitted model reads them."""

    table: Training
    y: Any
    features: Sequence[int]
    """The features that could be read: all of them, or else only those that the model uses."""
    overlap: Overlap | None = None
    are_recognisable: bool = False
    """Whether the model's training rows would have been noticed, were they in the table."""

    @property
    def are_all_training(self) -> bool:
        return self.overlap is not None and not self.overlap.is_new.any()

    @property
    def scored(self) -> Ints:
        """The indices of the rows to score: only the new ones, if training rows are mixed in."""
        if self.overlap is None or self.are_all_training:
            return np.arange(len(self.table.rows))
        return np.flatnonzero(self.overlap.is_new)

    def scored_table(self) -> Training:
        return self.table.take(self.scored)


def metadata_to_score(fitted: Fitted, X: Any, given: Metadata) -> Metadata:
    """Complete ``given`` with the model's own columns. Rates cannot be scored without exposures."""
    if fitted.learner.predicts_rates and given.exposure is None:
        metadata = fitted.required(X, given, "a score")
    else:
        metadata = fitted.remembered(X, given)
    fitted.check_exposure(metadata)
    return metadata


def check_for_validation(fitted: Fitted, metadata: Metadata) -> None:
    """Check that cross-validation has the groups, times and weights that the model's fit had."""
    role = fitted.schema.held_out_by
    if lacks_folds(fitted, metadata):
        raise DataError(
            f"This model was fitted with {role}=, so random folds would flatter it. Give {role}= "
            "again, or a table with that column."
        )
    if fitted.schema.is_weighted and metadata.sample_weight is None:
        notify(
            "This model was trained with sample weights, but these rows have none, so the folds "
            "are trained and scored without. To use weights, give sample_weight."
        )


def lacks_folds(fitted: Fitted, metadata: Metadata) -> bool:
    """Whether the model was fitted with groups or times, and ``metadata`` has neither."""
    is_given = metadata.groups is not None or metadata.time is not None
    return fitted.schema.held_out_by is not None and not is_given


def read_given(fitted: Fitted, X: Any, y: Any, metadata: Metadata) -> GivenRows:
    """Read a table to be scored, and find the model's training rows in it.

    ``y`` and the metadata default to the columns that training used.
    """
    fitted.schema.require_columns("evaluate")
    frame = as_frame(X)
    schema = fitted.schema
    y = fitted.target.name if y is None else y
    given = GivenRows(fitted.labelled(frame, y, metadata), y, fitted.model.used)
    if len(given.features) < len(schema.features):
        # The columns that the model does not use may be absent.
        with suppress(DataError), quietly():
            lenient = fitted.with_settings(strict=False)
            table = lenient.labelled(frame, y, metadata, all_features=True)
            given = replace(given, table=table, features=range(len(schema.features)))
    if (groups := fitted.remembered(frame, metadata).groups) is not None:
        codes = read_keys(given.table, groups, "groups", fitted.learner.hints)[0]
        sampling = given.table.sampling._replace(groups=codes.astype(np.int64))
        given = replace(given, table=replace(given.table, sampling=sampling))
    if not schema.row_filters:
        n_rows = len(given.table.rows)
        if is_training_table(schema, given.table, fitted.model.used):
            return replace(given, overlap=Overlap(n_rows, np.zeros(n_rows, np.bool_)))
        return given
    readable = [each for each in schema.row_filters if {*each.features} <= {*given.features}]
    widest = max((len(each.features) for each in readable), default=0)
    first = [each for each in readable if len(each.features) == widest]
    # Filters of fewer features find training rows whose other columns have changed.
    others = [each for each in readable if each not in first and each.repeat_rate < MANY_REPEATS]
    return replace(
        given,
        overlap=find_overlap(first, given.table) or find_overlap(others, given.table),
        are_recognisable=any(each.repeat_rate < _MOSTLY_REPEATS for each in first + others),
    )
