"""The SQL target. SQLite and DuckDB verify it in memory, and others get a checking query."""

import csv
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hedgerow.errors import HedgerowError, MissingToolError, needs, notify, quote, quote_some
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results
from hedgerow.export.targets.sql import running
from hedgerow.export.targets.sql.checking import checking_query
from hedgerow.export.targets.sql.columns import Columns
from hedgerow.export.targets.sql.databases import DIALECTS, PORTABLE
from hedgerow.export.targets.sql.dialect import SqlDialect
from hedgerow.export.targets.sql.layouts import statement
from hedgerow.export.targets.sql.limits import check_distinct, check_length
from hedgerow.export.targets.sql.query import select

MOST_COLUMNS, MOST_CLASSES = 400, 200
"""Beyond these, SQLite's and PostgreSQL's own limits on expressions and columns come near."""

_ALIASES = {"postgresql": "postgres", "mariadb": "mysql"}
_RUNNERS = {"sqlite": running.in_sqlite, "duckdb": running.in_duckdb}


def _written(request: Request, write: Callable[[SqlDialect], str]) -> str:
    """Call ``write`` for the requested dialect. sqlglot translates into an unlisted dialect."""
    model = request.model
    name = _ALIASES.get(request.dialect, request.dialect)
    if len(model.inputs) > MOST_COLUMNS or len(model.classes) > MOST_CLASSES:
        raise HedgerowError(
            f"SQL is limited to {MOST_COLUMNS} columns and {MOST_CLASSES} classes, and this model "
            f"uses {len(model.inputs)} and {len(model.classes)}. Choose another target."
        )
    if name in DIALECTS:
        return write(DIALECTS[name])
    sqlglot = needs("sqlglot", "export")
    if sqlglot.Dialect.get(name) is None:
        raise HedgerowError(
            f"There is no SQL dialect called {quote(name)}. Choose one of "
            f"{quote_some(list(DIALECTS), len(DIALECTS))}, or another that sqlglot knows."
        )
    try:
        options = {"pretty": True, "unsupported_level": sqlglot.ErrorLevel.RAISE}
        return sqlglot.transpile(write(PORTABLE), "duckdb", name, **options)[0] + "\n"
    except sqlglot.errors.SqlglotError as error:
        raise HedgerowError(f"This model cannot be written in {name}: {error}") from None


def _dialect(request: Request) -> SqlDialect:
    return DIALECTS.get(_ALIASES.get(request.dialect, request.dialect), PORTABLE)


def _query(request: Request, dialect: SqlDialect) -> str:
    model = request.model
    source = ".".join(map(dialect.name, next(csv.reader([request.table or "."], delimiter="."))))
    outputs = _output_names(request)
    check_distinct(dialect, [*(item.name for item in model.inputs), *outputs])
    names = list(map(dialect.name, outputs))
    query = statement(*select(request, Columns(request, dialect), source, names))
    check_length(dialect, query)
    return query


def _output_names(request: Request) -> list[str]:
    """Name the outputs unlike the table's columns, as ``predict`` does. SQL may ignore case."""
    taken = {name.lower() for name in request.columns}
    names = request.model.output_names
    while any(name.lower() in taken for name in names):
        names = [f"{name}_new" for name in names]
    return names


def _render(request: Request) -> bytes:
    query = _written(request, lambda dialect: _query(request, dialect))
    if (outputs := _output_names(request)) != request.model.output_names:
        notify(
            "The table has columns named like the new ones, so their names end in "
            f"{outputs[0].removeprefix('prediction')}."
        )
    if not _dialect(request).is_tested:
        notify(
            f"hedgerow's {request.dialect} SQL has not been run in that database. The checking "
            "query that verify= or --verify writes will test it there."
        )
    return query.encode()


def _check(request: Request, rows: Rows, expected: Results) -> str:
    return _written(request, lambda dialect: checking_query(request, dialect, rows, expected))


def _about_words(request: Request, rows: Rows) -> str:
    """Advise loading words such as NA as NULL, if the rows have any among numbers or dates."""
    inputs = zip(request.model.inputs, rows.columns, strict=True)
    words = {item.name: column.missing_word for item, column in inputs if column.missing_word}
    if not words:
        return ""
    return (
        "The SQL takes numbers and dates as typed columns, so load words such as "
        f"{quote(next(iter(words.values())))} in {quote_some(list(words))} as NULL."
    )


def _run(request: Request, _path: Path, rows: Rows) -> Results:
    """Score rows in SQLite or DuckDB, with the exported query rewritten for a table in memory."""
    dialect = _dialect(request)
    advice = "" if dialect.reads_words else _about_words(request, rows)
    if request.dialect not in _RUNNERS:
        raise MissingToolError(f"hedgerow cannot run {request.dialect} SQL. {advice}".strip())
    if advice:
        notify(advice)
    query = _query(replace(request, table=running.TABLE), dialect)
    return _RUNNERS[request.dialect](request.model, query, rows)


TARGET = ExportTarget((".sql",), _render, _run, check=_check, gives_reasons=True)
