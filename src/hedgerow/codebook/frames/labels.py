"""Class labels that are neither text nor numbers: matched as text, returned in their own type."""

import datetime as dt
from typing import Any

import numpy as np

from hedgerow.codebook.frames.cells import ArrowColumn, Cells, form_of, library_of
from hedgerow.schema import TEMPORAL_KINDS, Label

_SAVED_TYPES = (bytes, dt.date, dt.time, dt.timedelta)


def holds_only_text(cells: Cells) -> bool:
    """Whether the dtype of a pandas column, or of its categories, allows only strings."""
    dtype = getattr(cells.source, "dtype", None)
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    return getattr(dtype, "type", None) is str


def labels_as_given(cells: Cells, rows: list[int]) -> tuple[Label, ...] | None:
    """The original label objects in these rows, or None if they cannot be kept.

    They are kept if all have one type that sorts and that a model file can hold.
    """
    if form_of(cells) in TEMPORAL_KINDS:
        labels = [_as_python(cells.value(row)) for row in rows]
    elif cells.source is None:
        return None
    else:
        column = cells.source.cells if isinstance(cells.source, ArrowColumn) else cells.source
        column = getattr(column, "array", column)  # a Series would look rows up in its index
        column = column if hasattr(column, "__getitem__") else list(column)
        labels = [_as_python(column[row]) for row in rows]
    if len(set(map(type, labels))) != 1 or not all(map(_can_be_saved, labels)):
        return None
    try:
        sorted(labels)
    except (TypeError, ValueError):  # such as dates with and without a zone
        return None
    return tuple(labels)


def _as_python(cell: Any) -> Any:
    """Convert a NumPy, Arrow or pandas scalar to the matching type of the standard library."""
    for method in ("as_py", "to_pydatetime", "to_pytimedelta"):
        cell = getattr(cell, method)() if hasattr(cell, method) else cell
    return bytes(cell) if isinstance(cell, bytes) else cell


def _can_be_saved(label: Any) -> bool:
    name = type(label).__name__ if library_of(label) == "pandas" else ""
    if name == "Interval":
        return isinstance(label.left, int | float | np.number)
    return name == "Period" or isinstance(label, _SAVED_TYPES)


def label_type(cells: Cells, classes: tuple[Label, ...]) -> str:
    """The NumPy type in which predictions are returned."""
    given = getattr(cells.source, "dtype", None)
    if isinstance(given, np.dtype) and given.kind in "Mm":
        return np.dtype(f"{given.kind}8[us]").name
    if isinstance(cells.data, np.ndarray):
        return cells.data.dtype.name
    if all(isinstance(value, int | float) for value in classes):
        return np.array(classes).dtype.name
    return "object"
