"""The labelled rows that an edit is given, and fitting any editable model again on them."""

from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

from hedgerow.codebook import Hints, Training
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.codebook.frames.streams import read_once
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.core.model import AnyModel
from hedgerow.drift.left_out import count_left_out, with_left_out
from hedgerow.errors import DataError, HedgerowError, quote
from hedgerow.fitting import Memory
from hedgerow.repeats.counting import count_table
from hedgerow.repeats.recognition import is_training_table, with_filters
from hedgerow.schema import UNSEEN, Schema


class EditTable(NamedTuple):
    labelled: Training
    are_training_rows: bool
    hints: Hints

    def remembered(self, model: AnyModel) -> AnyModel:
        """Copy a model so that it recognises these rows as training rows, as well as the old."""
        if self.are_training_rows:
            return model
        earlier = model.schema.row_filters
        table = self.labelled
        model = replace(model, schema=replace(model.schema, n_rows=len(table.rows)))
        model = Memory(table, count_table(table)).given_to(model)
        left_out = count_left_out(model.schema, table.frame, table.rows, self.hints)
        model = with_left_out(model, left_out)
        return with_filters(model, model.schema.row_filters + earlier)


def read_edit_table(fitted: Fitted, X: Any, y: Any, given: Metadata) -> EditTable:
    """Encode and weigh the table that an edit is given, as training would."""
    X = read_once(X)
    schema = fitted.schema
    table = fitted.labelled(X, y, fitted.required(X, given, "an edit"), all_features=True)
    if schema.classes and (unseen := table.rows[table.labels == UNSEEN]).size:
        raise DataError(
            f"Row {unseen[0] + 1} has a class that this model does not know. Train a new one."
        )
    is_same = is_training_table(schema, table, range(len(table.values)))
    return EditTable(table, is_same, fitted.learner.hints)


def feature_named(schema: Schema, column: Any) -> int:
    names = [each.name for each in schema.columns]
    name = names[column_positions(names, [column])[0]]
    if name not in schema.feature_index:
        raise HedgerowError(f"Training left out the column {quote(name)}, so no edit can use it.")
    return schema.feature_index[name]


def refit(
    fitted: Fitted, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None
) -> Fitted:
    """Copy a model with the same splits or lines, and with its numbers from these rows."""
    return refitted(fitted.learner, fitted, X, y, Metadata(sample_weight, exposure))


@singledispatch
def refitted(learner: Learner, fitted: Fitted, X: Any, y: Any, given: Metadata) -> Fitted:
    raise HedgerowError(
        f"{learner.name} cannot be edited. Only TreeClassifier, TreeRegressor and scorecards can."
    )
