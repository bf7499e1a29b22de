"""Running an exported query on a table in memory, in SQLite or DuckDB."""

import datetime as dt
import sqlite3
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._runtime.threads import slices
from hedgerow.errors import needs
from hedgerow.export.lowered import Lowered
from hedgerow.export.rows import RawColumn, Rows
from hedgerow.export.targets.base import Results, as_number, results
from hedgerow.export.targets.sql.databases import DIALECTS
from hedgerow.schema import TEMPORAL_KINDS

TABLE = "hedgerow_rows"
"""The table that the query must select from."""

_MOST_PARAMETERS = 999
"""The limit on a statement's parameters in SQLite before 3.32."""
_ARROW_TYPES = {
    "number": pa.float64(),
    "date": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}


def _outputs_only(model: Lowered, query: str) -> str:
    """Wrap a query to select each row's place and outputs, by position, as names may repeat."""
    inputs = [f"input_{at}" for at in range(len(model.inputs))]
    outputs = [f"output_{at}" for at in range(len(model.output_names))]
    return (
        f"WITH hedgerow_scored ({', '.join(['place', *inputs, *outputs])}) AS ({query})\n"
        f"SELECT place, {', '.join(outputs)} FROM hedgerow_scored"
    )


def _in_order(model: Lowered, columns: list[Any]) -> Results:
    """Gather the columns of ``_outputs_only`` into results in the order of the table's rows."""
    order = np.argsort(np.asarray(columns[0], np.int64), kind="stable")
    found = results(model, columns[1:])
    reasons = [column[order] for column in found.reasons]
    return Results(found.classes[order], found.values[order], found.integers[order], reasons)


def in_duckdb(model: Lowered, query: str, rows: Rows) -> Results:
    table = {"hedgerow_row": pa.array(np.arange(len(rows)))}
    for item, column in zip(model.inputs, rows.columns, strict=True):
        table[item.name] = column.stored
        if column.stored is None:
            distinct = pa.array(column.distinct, _ARROW_TYPES.get(item.column.kind, pa.string()))
            table[item.name] = distinct.take(column.positions)
    with closing(needs("duckdb", "export").connect(":memory:")) as database:
        database.register(TABLE, pa.table(table))
        scored = database.execute(_outputs_only(model, query)).fetchnumpy().values()
    return _in_order(model, [part.tolist() if np.ma.is_masked(part) else part for part in scored])


def in_sqlite(model: Lowered, query: str, rows: Rows) -> Results:
    names = ["hedgerow_row", *(DIALECTS["sqlite"].name(item.name) for item in model.inputs)]
    cells = np.empty((len(rows), len(names)), object)
    cells[:, 0] = np.arange(len(rows))
    for at, (item, column) in enumerate(zip(model.inputs, rows.columns, strict=True), 1):
        cells[:, at] = _as_stored(item.column.kind, column)
    found = list[Any]()
    with closing(sqlite3.connect(":memory:")) as database:
        _load(database, names, cells)
        for row in database.execute(_outputs_only(model, query)):
            found += row  # a tuple kept for each row would wake the garbage collector
    width = 1 + len(model.output_names)
    return _in_order(model, [found[at::width] for at in range(width)])


def _as_stored(kind: str, column: RawColumn) -> list[Any]:
    """Convert cells for SQLite: dates to ISO text, durations to seconds, decimals to doubles."""
    if column.stored is not None:
        return column.typed().cells(_as_sqlite_holds)
    if kind not in TEMPORAL_KINDS:
        return column.cells()
    spell: Callable[[Any], object] = as_number if kind == "duration" else str
    return column.cells(lambda cell: None if cell is None else spell(cell))


def _as_sqlite_holds(cell: Any) -> Any:
    if isinstance(cell, Decimal):
        return float(cell)
    is_too_large = isinstance(cell, int) and cell >= 2**63
    return str(cell) if isinstance(cell, dt.date) or is_too_large else cell


def _load(database: sqlite3.Connection, names: list[str], cells: Any) -> None:
    database.execute(f"CREATE TABLE {TABLE} ({', '.join(names)})")
    row = f"({', '.join('?' * len(names))})"
    for batch in slices(len(cells), _MOST_PARAMETERS // len(names)):
        listed = ", ".join([row] * (batch.stop - batch.start))
        database.execute(f"INSERT INTO {TABLE} VALUES {listed}", cells[batch].ravel().tolist())
