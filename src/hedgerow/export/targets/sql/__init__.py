"""The SQL target. SQLite and DuckDB verify it in memory, and others get a checking query."""

import csv
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError, MissingToolError, needs, notify, quote
from hedgerow.export.targets.base import ExportTarget, Request, Results, Rows, as_number, results
from hedgerow.export.targets.sql.checking import checking_query
from hedgerow.export.targets.sql.dialects import DIALECTS, PORTABLE, SqlDialect
from hedgerow.export.targets.sql.query import select, statement

MOST_COLUMNS, MOST_CLASSES = 400, 200
"""Beyond these, SQLite's and PostgreSQL's own limits on expressions and columns come near."""

_ALIASES = {"postgresql": "postgres", "mariadb": "mysql"}
_ARROW_TYPES = {
    "number": pa.float64(),
    "date": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}


def _written(request: Request, write: Callable[[SqlDialect], str]) -> str:
    """SQL in the dialect asked for. sqlglot translates into those that are not listed."""
    model, name = request.model, _ALIASES.get(request.dialect, request.dialect)
    if len(model.inputs) > MOST_COLUMNS or len(model.classes) > MOST_CLASSES:
        raise HedgerowError(
            f"SQL is limited to {MOST_COLUMNS} columns and {MOST_CLASSES} classes, and this model "
            f"uses {len(model.inputs)} and {len(model.classes)}. Choose another target."
        )
    if name in DIALECTS:
        return write(DIALECTS[name])
    sqlglot = needs("sqlglot", "export")
    if sqlglot.Dialect.get(name) is None:
        raise HedgerowError(f"sqlglot knows no SQL dialect called {quote(name)}.")
    try:
        options = {"pretty": True, "unsupported_level": sqlglot.ErrorLevel.RAISE}
        return sqlglot.transpile(write(PORTABLE), "duckdb", name, **options)[0] + "\n"
    except sqlglot.errors.SqlglotError as error:
        raise HedgerowError(f"This model cannot be written in {name}: {error}") from None


def _query(request: Request, dialect: SqlDialect) -> str:
    source = ".".join(map(dialect.name, next(csv.reader([request.table or "."], delimiter="."))))
    names = list(map(dialect.name, request.model.output_names))
    return statement(*select(request, dialect, source, names))


def _render(request: Request) -> bytes:
    query = _written(request, lambda dialect: _query(request, dialect))
    if not DIALECTS.get(_ALIASES.get(request.dialect, request.dialect), PORTABLE).is_tested:
        notify(
            f"hedgerow's {request.dialect} SQL has not been run in that database. To check it "
            "there, give rows to verify it on, and run the checking query that is then written."
        )
    return query.encode()


def _check(request: Request, rows: Rows, expected: Results) -> str:
    return _written(request, lambda dialect: checking_query(request, dialect, rows, expected))


def _run(request: Request, _path: Path, rows: Rows) -> Results:
    if request.dialect not in ("sqlite", "duckdb"):
        raise MissingToolError(f"hedgerow cannot run {request.dialect} SQL.")
    model, dialect = request.model, DIALECTS[request.dialect]
    names = [f"output_{at}" for at in range(len(model.output_names))]
    named, body = select(request, dialect, "hedgerow_rows", names)
    query = statement(named, f"SELECT {', '.join(names)} FROM ({body}) ORDER BY hedgerow_row")
    run = _in_sqlite if request.dialect == "sqlite" else _in_duckdb
    prediction, *shares, leaves = run(request, list(zip(*rows, strict=True)), len(rows), query)
    return results(model, prediction, np.array(shares, float).T, leaves)


def _in_sqlite(request: Request, columns: list[Any], n_rows: int, query: str) -> list[Any]:
    declared, bound = ["hedgerow_row INTEGER PRIMARY KEY"], list[Any]([range(n_rows)])
    for item, cells in zip(request.model.inputs, columns, strict=True):
        declared.append(DIALECTS["sqlite"].name(item.name))
        if item.column.is_temporal:
            spell = as_number if item.column.kind == "duration" else str
            cells = [None if cell is None else spell(cell) for cell in cells]
        bound.append(cells)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE hedgerow_rows ({', '.join(declared)})")
        insert = f"INSERT INTO hedgerow_rows VALUES (?{', ?' * len(columns)})"
        database.executemany(insert, zip(*bound, strict=True))
        return list(zip(*database.execute(query), strict=True))


def _in_duckdb(request: Request, columns: list[Any], n_rows: int, query: str) -> list[Any]:
    table = {"hedgerow_row": pa.array(range(n_rows))} | {
        item.name: pa.array(cells, _ARROW_TYPES.get(item.column.kind, pa.string()))
        for item, cells in zip(request.model.inputs, columns, strict=True)
    }
    with closing(needs("duckdb", "export").connect(":memory:")) as database:
        database.register("hedgerow_rows", pa.table(table))
        return [column.tolist() for column in database.execute(query).fetchnumpy().values()]


TARGET = ExportTarget((".sql",), _render, _run, check=_check)
