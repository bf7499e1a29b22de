"""The target: classes or numbers, for training and for measuring a model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow._cells import as_text
from hedgerow.codebook import ordered
from hedgerow.codebook.categories import find_categories
from hedgerow.codebook.distinct import distinct_of
from hedgerow.codebook.frame import Cells, Frame, as_data, form_of, library_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.spelling import Lookup
from hedgerow.errors import DataError, count, notify, quote
from hedgerow.schema import Target

_MANY_CLASSES = 20


class ContinuousTargetError(DataError):
    """A target of numbers, given to a classifier."""


def target_cells(frame: Frame, y: Any) -> tuple[Cells, int | None]:
    """The target's cells, and their place in the table if ``y`` names a column."""
    if y is None:
        raise DataError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        place = frame.find([y], "target column")[0]
        return frame.column(place), place
    name = getattr(y, "name", None)
    if not library_of(y) or len(getattr(y, "shape", ())) > 1:
        array = np.asarray(y, object if isinstance(y, list | tuple) else None)
        if array.ndim == 2 and array.shape[1] == 1:
            from sklearn.utils import column_or_1d

            array = column_or_1d(array, warn=True)
        if array.ndim != 1:
            raise DataError(
                f"y should be a 1d array or a column's name, not of shape {array.shape}."
            )
        y = array
    if len(y) != frame.n_rows:
        raise DataError(f"The table has {count(frame.n_rows, 'row')}, but y has {len(y):,}.")
    name = name if isinstance(name, str) and name else "y"
    return Cells(name, as_data(y, name), frame.row_numbers), None


def read_numbers(cells: Cells, hints: Hints) -> NDArray[np.float64]:
    """A regression target, or weights."""
    values = np.empty(len(cells.data))
    reading = ordered.read_ordered(cells, "number", hints, hints.decimal, values)
    if reading.strays is not None and np.isnan(values).all():
        raise DataError(f"Column {quote(cells.name)} holds no numbers. Classes need a classifier.")
    ordered.refuse_strays(cells, "number", reading, training=False)
    row = reading.doubtful_row
    if row is not None and not hints.decimal and ordered.needs_settling(cells, "number", row):
        raise ordered.ambiguity(cells, "number", row)
    ordered.refuse_infinity(cells, values)
    return values


def find_classes(
    cells: Cells, hints: Hints, *, forced: bool, in_table: bool, counted: NDArray[np.bool_] | None
) -> tuple[Target, NDArray[np.float64]]:
    """The classes, and each row's code.

    ``forced`` makes classes even of continuous values. Only ``counted`` rows bring classes.
    """
    if cells.delimiter is not None and not forced:
        cells = _typed(cells, hints)
    form, distinct = form_of(cells), distinct_of(cells)
    if form == "number" and not forced:
        _refuse_continuous(cells, distinct.values.to_numpy(zero_copy_only=False), in_table)
    if len(distinct.values) > limits.CATEGORIES:
        raise _too_many(cells, len(distinct.values))
    found = find_categories(distinct, form, hints, trim=cells.delimiter is not None)
    codes = np.empty(len(cells.data))
    distinct.spread(found.codes, codes)
    known = ~np.isnan(codes)
    labels = codes[known if counted is None else known & counted].astype(np.int64)
    occurs = np.bincount(labels, minlength=len(found.values)) > 0
    if not occurs.all():
        renumbered = np.append(np.where(occurs, np.cumsum(occurs) - 1, np.nan), np.nan)
        codes = renumbered[np.where(known, codes, -1).astype(np.int64)]
    classes = tuple(value for value, used in zip(found.values, occurs, strict=True) if used)
    if len(classes) > limits.CLASSES:
        raise _too_many(cells, len(classes))
    if form != "number" and len(classes) > max(_MANY_CLASSES, cells.count() / 2):
        notify(
            f"The target {quote(cells.name)} has {len(classes):,} classes, most with one row. "
            "Is it the right column?"
        )
    for notice in found.notices:
        notify(f"Target {quote(cells.name)}: {notice}.")
    n_declared = len(found.values if form == "declared" else classes)
    notes = found.notices + found.notes
    gaps = cells.count(~known)
    dtype = _label_type(cells, classes)
    return Target(cells.name, classes, n_declared, dtype, gaps, notes, form == "declared"), codes


def encode_target(target: Target, cells: Cells, hints: Hints) -> NDArray[np.float64]:
    """New labels as codes, with ``UNSEEN`` for a class that training never saw."""
    if not target.classes:
        return read_numbers(cells, hints)
    lookup, distinct = Lookup(target.classes), distinct_of(cells)
    codes = np.empty(len(cells.data))
    found = [np.nan if v is None else lookup.code(v, hints.markers) for v in distinct.as_list()]
    distinct.spread(found, codes)
    return codes


def _typed(cells: Cells, hints: Hints) -> Cells:
    """Labels from a text file are numbers if every one of them is a plain number."""
    if form_of(cells) != "text" or ordered.guess_kind(cells, hints) != "number":
        return cells
    values = np.empty(len(cells.data))
    reading = ordered.read_ordered(cells, "number", hints, hints.decimal, values)
    if reading.strays is not None or reading.leading_zeros:
        return cells
    known = values[~np.isnan(values)]
    if (known != np.floor(known)).any() or np.isinf(known).any():
        return replace(cells, data=values)
    if (reading.note and len(np.unique(known)) <= _MANY_CLASSES) or (np.abs(known) > 2**53).any():
        return cells  # 10% and 20% are names
    return replace(
        cells, data=pa.chunked_array([pa.array(values, from_pandas=True).cast(pa.int64())])
    )


def _refuse_continuous(cells: Cells, values: NDArray[Any], in_table: bool) -> None:
    values = values[~np.isnan(values)]
    if np.isinf(values).any():
        raise DataError(f"The target {quote(cells.name)} holds infinity, which is not a class.")
    fractions = values[values != np.floor(values)]
    advice = "To predict a number, use the regressor: KNNRegressor, or --model knn-regressor."
    many = len(values) > max(_MANY_CLASSES, 2 * cells.count() ** 0.5)
    numbered = np.ptp(values) < 2 * len(values) if many else True  # as codes of classes would be
    if len(fractions) or (in_table and not numbered):
        example = as_text(fractions[0] if len(fractions) else values[0])
        raise ContinuousTargetError(
            f"Unknown label type: the target {quote(cells.name)} is continuous, with "
            f"{count(len(values), 'different value')} such as {example}. {advice} If they are "
            "classes, give the target the kind 'category' with kinds= or --kind."
        )
    if many:
        notify(
            f"The target has {len(values):,} different numbers, each taken for a class. {advice}"
        )


def _too_many(cells: Cells, n_classes: int) -> DataError:
    return DataError(
        f"The target {quote(cells.name)} has {n_classes:,} classes; "
        f"the limit is {limits.CLASSES:,}."
    )


def _label_type(cells: Cells, classes: tuple[Any, ...]) -> str:
    if isinstance(cells.data, np.ndarray):
        return cells.data.dtype.name
    if any(isinstance(value, str) for value in classes):
        return "object"
    return np.array(classes).dtype.name
