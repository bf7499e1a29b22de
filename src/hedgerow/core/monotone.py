"""Reading the ``monotone`` parameter: the direction in which each feature may move predictions."""

from typing import Any

import numpy as np

from hedgerow.codebook.frames.frame import column_positions
from hedgerow.core.figures import class_text
from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import Schema, printable


def check_monotone(monotone: Any) -> None:
    is_valid = isinstance(monotone, dict) and all(
        np.ndim(direction) == 0 and direction in (1, -1) for direction in monotone.values()
    )
    if monotone is not None and not is_valid:
        raise HedgerowError(
            f"monotone must be a dict from columns to 1 or -1, not {quote(monotone)}."
        )


def directions_of(monotone: dict[Any, int], schema: Schema) -> tuple[tuple[int, int], ...]:
    """Convert the user's ``monotone`` to (feature, direction) pairs, skipping ignored columns."""
    names = [column.name for column in schema.columns]
    found = {}
    for position, direction in zip(
        column_positions(names, monotone), monotone.values(), strict=True
    ):
        column = schema.columns[position]
        if column.categories and not column.ordered:
            raise HedgerowError(
                f"monotone needs numbers, dates or ordered categories, and {quote(column.name)} "
                "has categories in no order."
            )
        if column.kind != "ignore":
            found[schema.feature_index[column.name]] = int(direction)
    return tuple(sorted(found.items()))


def monotone_notes(schema: Schema, directions: tuple[tuple[int, int], ...]) -> list[str]:
    """Describe each constraint in a sentence."""
    subject = "prediction"
    if schema.classes:
        label = schema.classes[schema.positive or 0]
        subject = f"probability of {class_text(label, schema.target_name)}"
    return [
        f"The {subject} never {'falls' if direction > 0 else 'rises'} as "
        f"{printable(schema.features[feature].name)} rises."
        for feature, direction in directions
    ]
