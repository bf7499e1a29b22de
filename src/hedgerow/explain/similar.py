"""A table of the training rows that are most like a row with only a few fields."""

from functools import singledispatch
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.codebook import Encoder, as_frame
from hedgerow.codebook.frames.frame import Frame
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.explain.filters import Conditions
from hedgerow.io.cells import as_text
from hedgerow.neighbors.checks import check_k
from hedgerow.neighbors.comparables import comparables
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import plain_label


@singledispatch
def similar_rows(model: Model, fitted: Fitted, row: Any, k: int, where: Any = None) -> pa.Table:
    """Tabulate the ``k`` training rows that are nearest by the fields that ``row`` has.

    ``where`` is a mask over the training table, or ``Conditions``. It may leave fewer than ``k``.
    """
    raise HedgerowError(
        f"{fitted.learner.name} does not keep its training rows. Only a neighbours model does."
    )


@similar_rows.register
def _similar(model: Neighbors, fitted: Fitted, row: Any, k: int, where: Any = None) -> pa.Table:
    model.require_rows("similar")
    model.schema.require_columns("similar")
    schema = model.schema
    codes = _given_codes(fitted, row)
    allowed = _allowed(model, fitted, where)
    k = check_k(k, model.n_rows)
    distances, rows = comparables(model, codes, k, allowed, fitted.learner.n_jobs)
    targets = model.targets[rows].tolist()
    if schema.classes:
        targets = [plain_label(schema.classes[int(code)]) for code in targets]
    columns = {name: [cells[i] for i in rows] for name, cells in model.identifiers.items()}
    columns[fitted.target.name] = targets
    for feature in np.lexsort((-model.choices.feature_weights, np.isnan(codes))):
        column = schema.features[feature]
        name = _free_name(column.name, columns)
        columns[name] = list(map(column.value, model.values[feature, rows].tolist()))
    own = {"row": model.rows[rows] + 1, "distance": pa.array(distances, mask=np.isnan(distances))}
    own = {_free_name(name, columns): cells for name, cells in own.items()}
    return pa.table(own | {name: _as_array(cells) for name, cells in columns.items()})


def _allowed(model: Neighbors, fitted: Fitted, where: Any) -> Flags:
    """Flag the model's own rows that ``where`` allows, or raise an error if there are none."""
    if where is None:
        return np.ones(model.n_rows, np.bool_)
    if isinstance(where, Conditions):
        allowed = where.met_by(model, fitted)
    else:
        allowed = model.allowed_rows(where)[model.rows]
    if not allowed.any():
        raise HedgerowError("The filter allows none of the training rows.")
    return allowed


def _given_codes(fitted: Fitted, row: Any) -> Floats:
    """Encode one row, with NaN for each feature that it lacks. An unknown name is refused."""
    schema = fitted.schema
    frame = as_frame(row, one_row=True)
    if frame.n_rows != 1:
        raise DataError(f"similar takes one row, not {count(frame.n_rows, 'row')}.")
    if frame.named:
        names = [column.name for column in schema.columns]
        known = list(dict.fromkeys([*names, fitted.target.name]))
        positions = Frame(known, 0, lambda _: []).find(frame.names)
        given = {position: i for i, position in enumerate(positions)}
        fetch = frame.fetch
        frame = Frame(names, 1, lambda i: fetch(given[i]) if i in given else [None], schema.named)
    return Encoder(schema, None, fitted.learner.name).encode(frame, fitted.learner.hints)[:, 0]


def _free_name(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name


def _as_array(cells: list[Any]) -> pa.Array:
    """Convert cells to an Arrow array, as text if their types are mixed."""
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else as_text(cell) for cell in cells])
