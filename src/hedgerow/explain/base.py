"""What every explanation has: the prediction, and the row as the model read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Encoder
from hedgerow.core.decisions import Cutoff, overruling
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import DataError, quietly
from hedgerow.explain.layout import Grid, Line, lines_html
from hedgerow.io.text import number_text
from hedgerow.schema import UNSEEN, Column, Schema, Value, plain_data, printable
from hedgerow.tree import Condition

_SHOWN_CLASSES = 8
"""The most probabilities that are printed, so that they fit on one line."""


@dataclass(frozen=True)
class Row:
    """One encoded row, and the model's prediction for it."""

    schema: Schema
    codes: Floats
    unseen: dict[str, Any]
    """The row's own value in each column where training never saw it."""
    predicted_class: int
    """The code of the predicted class. It is 0 for a numeric target."""
    outputs: Floats
    """The probability of each class, or the one predicted number."""
    cutoff: Cutoff | None

    def code(self, column: Column) -> float:
        return float(self.codes[self.schema.feature_index[column.name]])

    def value(self, column: Column) -> Any:
        return self.unseen.get(column.name, column.value(self.code(column)))

    def text(self, column: Column) -> str:
        if column.name in self.unseen:
            return f"{printable(self.unseen[column.name])} (unseen category)"
        return code_text(column, self.code(column))

    def common_fields(self) -> dict[str, Any]:
        """Give this row's values of the fields that every ``Explanation`` has."""
        classes = self.schema.classes
        assert self.schema.target
        cause = overruling(self.predicted_class, self.outputs, self.cutoff) if classes else None
        return {
            "target": self.schema.target.name,
            "prediction": classes[self.predicted_class] if classes else float(self.outputs[0]),
            "probabilities": dict(sorted(zip(classes, self.outputs.tolist(), strict=False))),
            "unseen": self.unseen,
            "overruled_by": cause,
        }


def code_text(column: Column, code: float) -> str:
    unknown = math.isnan(code) or (column.categories and code == UNSEEN)
    return "missing" if unknown else column.text(code)


def explained_rows(
    fitted: Fitted, X: Any, row: int | None = None, encoder: Encoder | None = None
) -> list[Row]:
    """Encode and predict every row of a table, or only the one at position ``row``.

    ``encoder`` may read more columns than the model uses.
    """
    encoder = encoder or fitted.encoder
    frame = encoder.frame_of(X, one_row=True)
    if row is not None and row not in range(frame.n_rows):
        raise DataError(f"There is no row {row}: the rows run from 0 to {frame.n_rows - 1}.")
    rows = range(frame.n_rows) if row is None else [row]
    # The whole table is read, as other rows may settle how this one's dates are written.
    with quietly():
        values = encoder.encode(frame, fitted.learner.hints, fitted.learner.n_jobs).take(
            rows, axis=1
        )
    unseen = encoder.unseen_values(frame, values, rows)
    by_row = zip(encoder.each_row(values), unseen, *fitted.predict(values), strict=True)
    return [
        Row(fitted.schema, codes, unseen_values, predicted_class, outputs, fitted.model.cutoff)
        for codes, unseen_values, predicted_class, outputs in by_row
    ]


@dataclass(frozen=True)
class Check:
    """A model's condition on one column, with the explained row's value in that column."""

    column: str
    condition: str
    value: Any
    value_text: str

    @classmethod
    def of(cls, condition: Condition, row: Row) -> "Check":
        column = condition.feature
        text = row.text(column)
        is_first_missing = math.isnan(row.code(column)) and not column.gaps
        if is_first_missing and condition.or_gap and not condition.names_missing:
            text += ", which no training row was, so it takes the larger branch"
        return cls(column.name, str(condition), row.value(column), text)


def checks_text(checks: Sequence[Check], indent: str) -> list[Line]:
    rows = [(check.condition, f"this row: {check.value_text}") for check in checks]
    return [Grid(rows, "<<", indent)] if rows else []


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation:
    """The reason for one row's prediction. Print it to read it.

    Attributes
    ----------
    target : str
        The name of what is predicted.
    prediction : label or float
    probabilities : dict
        The probability of each class. It is empty for a numeric target.
    unseen : dict
        The row's values that training never saw, by column.
    overruled_by : str or None
        The costs or the cut-off, if that made the prediction other than the likeliest class.
    """

    target: str
    prediction: Value
    probabilities: dict[Value, float]
    unseen: dict[str, Any]
    overruled_by: str | None

    def to_dict(self) -> dict[str, Any]:
        """Give all the fields as plain values.

        Returns
        -------
        dict
            It suits ``json.dumps``. Dates, times and durations are text.
        """
        return plain_data(self)

    def _reasons(self) -> Sequence[Line]:
        """Give the lines that are printed under the prediction."""
        raise NotImplementedError

    def _lines(self) -> list[Line]:
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])[:_SHOWN_CLASSES]
        shares = ", ".join(
            f"{printable(label)} {share:.1%}" for label, share in ranked if share >= 0.0005
        )
        if ranked:
            prediction = f"{printable(self.prediction)}  ({shares})"
        else:
            prediction = number_text(float(self.prediction))
        lines: list[Line] = [f"{printable(self.target)}: {prediction}"]
        if self.overruled_by:
            lines.append(f"It is not the likeliest class, because of {self.overruled_by}.")
        return [*lines, *self._reasons()]

    def __repr__(self) -> str:
        return "\n".join(map(str, self._lines()))

    def _repr_html_(self) -> str:
        return lines_html(self._lines())


@singledispatch
def explain_row(model: Model, row: Row, n_jobs: int | None) -> Explanation:
    """Explain a model's prediction for one row. Every kind of model registers its own way."""
    raise NotImplementedError(f"{type(model).__name__} is not registered with explain_row.")
