"""Conditions written as text, such as ``sold>=2025-01-01``, and the training rows that meet them.

A value is read just as a cell of its column would be, so dates, money and units all work.
"""

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.codebook import Encoder
from hedgerow.codebook.frames.frame import Frame
from hedgerow.codebook.target import encode_target
from hedgerow.core.fitted import Fitted
from hedgerow.errors import DataError, HedgerowError, quietly, quote
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import UNSEEN

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*(.+?)\s*({'|'.join(_COMPARISONS)})\s*(\S.*?)\s*")


class Conditions(NamedTuple):
    """Conditions that a row must all meet. A missing value meets none."""

    texts: Sequence[str]

    def met_by(self, model: Neighbors, fitted: Fitted) -> Flags:
        """Flag the model's rows that meet every condition."""
        return np.all([_met(text, model, fitted) for text in self.texts], axis=0)


def _met(text: str, model: Neighbors, fitted: Fitted) -> Flags:
    parts = _CONDITION.fullmatch(text)
    if not parts:
        raise HedgerowError(
            "A condition is a column, one of =, !=, <, <=, > and >=, and a value. "
            f"{quote(text)} is not."
        )
    name, sign, value = parts.groups()
    names = [column.name for column in model.schema.columns]
    names = list(dict.fromkeys([*names, fitted.target.name]))
    name = names[Frame(names, 0, lambda _: []).find([name])[0]]
    try:
        with quietly():
            codes, code, has_order = _encoded(name, value, model, fitted)
    except DataError as error:
        raise DataError(
            f"In the condition {quote(text)}, {quote(value)} cannot be read as a value of "
            f"{quote(name)}."
        ) from error
    if not (has_order or sign in ("=", "==", "!=")):
        raise HedgerowError(f"The values of {quote(name)} have no order, so use = or !=.")
    if np.isnan(code):
        raise HedgerowError(
            f"{quote(value)} is a missing value, which no row can be compared with."
        )
    return _COMPARISONS[sign](codes, code) & ~np.isnan(codes)


def _encoded(name: str, value: str, model: Neighbors, fitted: Fitted) -> tuple[Floats, float, bool]:
    """The codes of a column's rows, the code of a value, and whether the codes have an order."""
    schema = model.schema
    hints = fitted.learner.hints
    if name in schema.feature_index:
        feature = schema.feature_index[name]
        column = schema.features[feature]
        row = Frame([each.name for each in schema.columns], 1, lambda _: [value], schema.named)
        code = Encoder(schema, [feature]).encode(row, hints)[feature, 0]
        if column.categories and code == UNSEEN:
            raise HedgerowError(f"No training row has {quote(value)} in {quote(name)}.")
        return model.values[feature], code, column.ordered or not column.categories
    if name == fitted.target.name:
        cells = Frame([name], 1, lambda _: [value]).column(0)
        code = encode_target(fitted.target, cells, hints)[0]
        if schema.classes and code == UNSEEN:
            raise HedgerowError(f"No training row has {quote(value)} in {quote(name)}.")
        return model.targets, code, not schema.classes
    if name in model.identifiers:
        matches = [np.nan if cell is None else cell == value for cell in model.identifiers[name]]
        return np.array(matches, float), 1.0, False
    raise HedgerowError(
        f"Training left out {quote(name)}, so the model does not hold its values. To keep a "
        "column without comparing rows by it, give it a feature weight of 0."
    )
