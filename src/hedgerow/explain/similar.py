"""A table of the training rows that are most like a row with only a few fields."""

from functools import singledispatch
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Encoder, as_frame
from hedgerow.codebook.frames.frame import Frame
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.io.cells import as_text
from hedgerow.neighbors.comparables import comparables
from hedgerow.neighbors.index import check_k
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import plain_label


@singledispatch
def similar_rows(model: Model, fitted: Fitted, row: Any, k: int) -> pa.Table:
    """The ``k`` nearest training rows by the fields of ``row``, with those fields first."""
    raise HedgerowError(
        f"Only a neighbours model keeps its training rows, and this is a {fitted.learner.name}."
    )


@similar_rows.register
def _similar(model: Neighbors, fitted: Fitted, row: Any, k: int) -> pa.Table:
    model.require_rows("similar")
    model.schema.require_columns("similar")
    codes, schema = _given_codes(fitted, row), model.schema
    distances, rows = comparables(model, codes, check_k(k, model.n_rows), fitted.learner.n_jobs)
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


def _given_codes(fitted: Fitted, row: Any) -> Floats:
    """The code of each feature, or NaN if the row lacks it. A name that is no column is refused."""
    frame, schema = as_frame(row, one_row=True), fitted.schema
    if frame.n_rows != 1:
        raise DataError(f"similar takes one row, not {count(frame.n_rows, 'row')}.")
    if frame.named:
        names = [column.name for column in schema.columns]
        known = list(dict.fromkeys([*names, fitted.target.name]))
        positions = Frame(known, 0, lambda _: []).find(frame.names)
        given, fetch = {position: i for i, position in enumerate(positions)}, frame.fetch
        frame = Frame(names, 1, lambda i: fetch(given[i]) if i in given else [None], schema.named)
    return Encoder(schema, None, fitted.learner.name).encode(frame, fitted.learner.hints)[:, 0]


def _free_name(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name


def _as_array(cells: list[Any]) -> pa.Array:
    """Categories of mixed types become text."""
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else as_text(cell) for cell in cells])
