"""A notice of rows that lie beyond the training rows, where no held-out error says anything."""

from collections.abc import Iterable
from functools import singledispatch

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.model import Model
from hedgerow.errors import notify, quote
from hedgerow.schema import Schema

_MARGIN = 0.1
"""A value is far out if it is beyond the training range by this share of that range.

New rows often lie just outside it by chance.
"""


@singledispatch
def clipped_features(model: Model) -> list[int]:
    """The features that a model's formulas clip to their training range."""
    return []


class Extrapolation:
    """Finds, in the chunks of one table, a value far outside each feature's training range."""

    def __init__(self, schema: Schema, features: Iterable[int]) -> None:
        self._schema = schema
        self._limits: dict[int, tuple[float, float]] = {}
        self._examples: dict[int, float] = {}
        for feature in features if schema.columns else ():
            column = schema.features[feature]
            if column.low is not None and column.high is not None:
                margin = _MARGIN * (column.high - column.low)
                self._limits[feature] = column.low - margin, column.high + margin

    def add(self, values: Floats) -> "Extrapolation":
        for feature, (low, high) in self._limits.items():
            is_far = (values[feature] < low) | (values[feature] > high)
            if is_far.any():
                self._examples.setdefault(feature, float(values[feature, np.argmax(is_far)]))
        return self

    def announce(self) -> None:
        for feature, code in self._examples.items():
            column = self._schema.features[feature]
            low = column.text(column.low or 0.0)
            high = column.text(column.high or 0.0)
            notify(
                f"Column {quote(column.name)}: {column.text(code)} is far outside the training "
                f"range, {low} to {high}. The model has seen nothing like it, and its answer "
                "may be far off."
            )
