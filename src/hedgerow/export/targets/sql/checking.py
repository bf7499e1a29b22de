"""A query that checks an export in a database that hedgerow cannot reach.

It holds sample rows with the model's predictions, scores them, and returns the rows that differ.
"""

import datetime as dt
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import Request, Results, as_number, microseconds
from hedgerow.export.targets.sql.columns import Columns, is_boolean
from hedgerow.export.targets.sql.dialect import SqlDialect
from hedgerow.export.targets.sql.layouts import statement
from hedgerow.export.targets.sql.query import select
from hedgerow.schema import Column

MOST_ROWS = 200
"""The rows in the sample, which are few enough to write as literals in any database."""
_HEAD = (
    "-- Returns the sample rows on which the export differs from the model, so no rows is a pass.\n"
    "-- table_row is a row's number in your table. The inputs are in the export's order.\n"
)


def checking_query(request: Request, dialect: SqlDialect, rows: Rows, expected: Results) -> str:
    """Write a query that scores a sample of the rows, and returns those unlike ``expected``."""
    model = request.model
    chosen = _varied(rows, expected)
    # The sample's columns get plain names, so that none can clash with an output's.
    names = {item.name: f"input_{at}" for at, item in enumerate(model.inputs, 1)}
    inner = replace(dialect, quoted=names.__getitem__)
    sample = {"table_row": [str(row + 1) for row in chosen]}
    for at, item in enumerate(model.inputs):
        if rows.columns[at].holds_decimals:
            cells = _decimal_literals(dialect, pc.take(rows.columns[at].stored, chosen))
        else:
            cells = [_literal(dialect, item.column, rows[row][at]) for row in chosen]
        sample[names[item.name]] = cells
    numbers = [f"p_{at + 1}" for at in range(len(model.classes))] or ["prediction"]
    outputs = ["prediction", *numbers] if model.classes else ["prediction"]
    tests = []
    if integer := model.integer_name:
        outputs.append(integer)
        sample[f"expected_{integer}"] = list(map(str, expected.integers[chosen].tolist()))
        tests.append(f"{integer} = expected_{integer}")
    for name, texts in zip(model.reasons.names, expected.reasons, strict=True):
        outputs.append(name)
        sample[f"expected_{name}"] = [dialect.text(text or "-") for text in texts[chosen]]
        tests.append(f"COALESCE({name}, {dialect.text('-')}) = expected_{name}")
    if model.classes:
        labels = [model.classes[position] for position in expected.classes[chosen]]
        sample["expected_prediction"] = list(map(dialect.label, labels))
        tests.append("prediction = expected_prediction")
    for name, values in zip(numbers, expected.values[chosen].T.tolist(), strict=True):
        sample[f"expected_{name}"] = list(map(dialect.amount, values))
        scale = "" if model.classes else f" * ABS(expected_{name}) + {model.rounding!r}"
        tests.append(f"ABS({name} - expected_{name}) <= 1e-9{scale}")
    named, body = select(request, Columns(request, inner), "hedgerow_sample", outputs)
    named = [dialect.table("hedgerow_sample", sample), *named, f"hedgerow_scored AS ({body})"]
    agrees = "\n  AND ".join(tests)
    return _HEAD + statement(
        named, f"SELECT * FROM hedgerow_scored\nWHERE CASE WHEN {agrees} THEN 0 ELSE 1 END = 1"
    )


def _varied(rows: Rows, expected: Results) -> list[int]:
    """Choose a row for each leaf or total, then for each pattern of missing values, then any."""
    by_leaf, by_pattern = dict[int, int](), dict[tuple[Any, ...], int]()
    for position, (row, leaf) in enumerate(zip(rows, expected.integers.tolist(), strict=True)):
        by_leaf.setdefault(leaf, position)
        by_pattern.setdefault((leaf, *(cell is None for cell in row)), position)
    ranked = dict.fromkeys([*by_leaf.values(), *by_pattern.values(), *range(len(rows))])
    return sorted(list(ranked)[:MOST_ROWS])


def _decimal_literals(dialect: SqlDialect, cells: pa.Array) -> list[str]:
    """Write decimals with their column's precision and scale, which decide how they print."""
    column_type = dialect.decimal.format(cells.type.precision, cells.type.scale)
    texts = ("NULL" if cell is None else f"{cell:f}" for cell in cells.to_pylist())
    return [f"CAST({text} AS {column_type})" for text in texts]


def _literal(dialect: SqlDialect, column: Column, cell: Any) -> str:
    kind = column.kind
    if is_boolean(column) and not dialect.casts_booleans:
        code = None if cell is None else Lookup(column.categories).code(cell)
        truth = None if code is None else column.value(code)
        return "CAST(NULL AS BOOLEAN)" if truth is None else dialect.booleans[bool(truth)]
    if column.categories:
        return dialect.as_text.format("NULL") if cell is None else dialect.text(cell)
    column_type = dialect.types.get(kind, dialect.double)
    if cell is None:
        return f"CAST(NULL AS {column_type})"
    if kind not in dialect.types:
        return dialect.amount(as_number(cell))
    if isinstance(cell, dt.timedelta):
        return f"INTERVAL '{microseconds(cell)} microseconds'"
    if column_type == "TIMESTAMP":
        return f"TIMESTAMP '{cell}'"
    return f"CAST('{cell}' AS {column_type})"
