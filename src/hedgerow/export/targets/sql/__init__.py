"""The SQL target, which is verified in a database in memory."""

import datetime as dt
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from hedgerow.errors import MissingToolError, needs
from hedgerow.export.targets.base import (
    ExportTarget,
    Request,
    Results,
    Rows,
    as_number,
    results,
)
from hedgerow.export.targets.sql import values as sql_values
from hedgerow.export.targets.sql.query import sql_source


def _render(request: Request) -> bytes:
    return sql_source(request.model, request.table, request.dialect).encode()


def _run(request: Request, _path: Path, rows: Rows) -> Results:
    model, dialect, table = request.model, request.dialect, "hedgerow_rows"
    query = sql_source(model, table, dialect)
    if dialect not in ("sqlite", "duckdb"):
        raise MissingToolError(
            f"hedgerow cannot run {dialect} SQL. "
            "It can run the sqlite and duckdb dialects, which have the same logic."
        )
    types = {"number": "DOUBLE", "date": "TIMESTAMP", "time": "TIME", "duration": "INTERVAL"}
    if dialect == "sqlite":
        types = {"number": "DOUBLE", "duration": "DOUBLE"}
    columns = [
        f"{sql_values.name(item.name)} {types.get(item.column.kind, 'TEXT')}"
        for item in model.inputs
    ]

    def bound(cell: Any) -> Any:
        if isinstance(cell, dt.timedelta):
            return as_number(cell) if dialect == "sqlite" else cell
        return str(cell) if isinstance(cell, dt.datetime | dt.time) else cell

    numbered = [(position, *map(bound, row)) for position, row in enumerate(rows)]
    engine = sqlite3 if dialect == "sqlite" else needs("duckdb", "export")
    name = sql_values.name(table)
    with closing(engine.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {name} ({', '.join(['hedgerow_row INTEGER', *columns])})")
        if dialect == "sqlite":
            database.executemany(f"INSERT INTO {name} VALUES (?{', ?' * len(columns)})", numbered)
        else:
            lists = [list(cells) for cells in zip(*numbered, strict=True)]
            unnested = "UNNEST(?)" + ", UNNEST(?)" * len(columns)
            database.execute(f"INSERT INTO {name} SELECT {unnested}", lists)
        found = [
            row[1 + len(columns) :]
            for row in sorted(database.execute(query).fetchall(), key=lambda row: row[0])
        ]
    return results(model, [row[0] for row in found], [row[1:] for row in found])


TARGET = ExportTarget((".sql",), _render, _run)
