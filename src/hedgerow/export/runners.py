"""Running an export, in its real runtime, on rows of raw values."""

import base64
import ctypes
import datetime as dt
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.errors import MissingToolError, needs
from hedgerow.export.lowered import Lowered
from hedgerow.export.targets import sql_values
from hedgerow.export.targets.native import run_tool
from hedgerow.export.targets.source import csharp_harness

Rows = list[tuple[Any, ...]]
"""A cell for each input: None, a float, a datetime in UTC, a time, a timedelta, or text."""
Results = tuple[Ints, Floats]
"""Each row's place in the sorted classes, and its probabilities."""

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_ONNX_ROWS = 2_000


def _microseconds(cell: dt.datetime | dt.time | dt.timedelta) -> int:
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell)
    return (cell - _EPOCH if isinstance(cell, dt.datetime) else cell) // _MICROSECOND


def _as_number(cell: Any) -> float:
    if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
        return float(_microseconds(cell)) / 1e6
    return cell if isinstance(cell, float) else np.nan


def _results(model: Lowered, labels: Any, probabilities: Any) -> Results:
    places = {label: place for place, label in enumerate(model.classes)}
    return np.array([places.get(label, -1) for label in labels]), np.array(probabilities, float)


def run_python(model: Lowered, path: Path, rows: Rows) -> Results:
    module = runpy.run_path(str(path))
    records = [
        {item.name: cell for item, cell in zip(model.inputs, row, strict=True)} for row in rows
    ]
    return _results(
        model,
        map(module["predict"], records),
        [list(module["predict_proba"](row).values()) for row in records],
    )


class _Value(ctypes.Structure):
    _fields_ = (("number", ctypes.c_double), ("text", ctypes.c_char_p))


def run_library(model: Lowered, path: Path, name: str, rows: Rows) -> Results:
    predict = getattr(ctypes.CDLL(str(path)), f"{name}_predict")
    labels, probabilities = np.empty(len(rows), np.int64), np.empty((len(rows), len(model.classes)))
    for place, row in enumerate(rows):
        texts = [cell.encode() if isinstance(cell, str) else None for cell in row]
        values = (_Value * len(row))(*map(_Value, map(_as_number, row), texts))
        labels[place] = predict(values, ctypes.c_void_p(probabilities[place].ctypes.data))
    return labels, probabilities


def run_csharp(path: Path, name: str, rows: Rows) -> Results:
    if not (shutil.which("mcs") and shutil.which("mono")):
        raise MissingToolError(
            "Running C# needs Mono's mcs and mono. Install them (on Debian or Ubuntu: "
            "apt install mono-mcs)."
        )

    def spelled(cell: Any) -> str:
        if isinstance(cell, str):
            return f"t{base64.b64encode(cell.encode()).decode()}"
        if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
            return f"{'d' if isinstance(cell, dt.datetime) else 's'}{_microseconds(cell)}"
        return "-" if cell is None else f"n{np.float64(cell).view(np.int64)}"

    harness, program = path.with_name("Harness.cs"), path.with_name("Harness.exe")
    harness.write_text(csharp_harness(name), "ascii")
    run_tool(["mcs", f"-out:{program}", str(path), str(harness)])
    lines = run_tool(
        ["mono", str(program)], "".join(" ".join(map(spelled, row)) + "\n" for row in rows)
    )
    found = np.array(lines.split(), np.int64).reshape(len(rows), -1)
    return found[:, 0], found[:, 1:].copy().view(np.float64)


def run_onnx(model: Lowered, path: Path, rows: Rows) -> Results:
    session = needs("onnxruntime", "export").InferenceSession(
        str(path), providers=["CPUExecutionProvider"]
    )
    parts = []
    for start in range(0, len(rows), _ONNX_ROWS):
        columns = zip(
            model.inputs, zip(*rows[start : start + _ONNX_ROWS], strict=True), strict=True
        )
        feed = {
            item.name: np.array([cell or "" for cell in cells], object)
            if item.column.categories
            else np.array(list(map(_as_number, cells)))
            for item, cells in columns
        }
        parts.append(session.run(None, feed))
    labels, probabilities = map(np.concatenate, zip(*parts, strict=True))
    return _results(model, labels.tolist(), probabilities)


def run_sql(model: Lowered, query: str, table: str, dialect: str, rows: Rows) -> Results:
    """In a database in memory. The query must have been written for ``table``."""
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
            return _as_number(cell) if dialect == "sqlite" else cell
        return str(cell) if isinstance(cell, dt.datetime | dt.time) else cell

    numbered = [(place, *map(bound, row)) for place, row in enumerate(rows)]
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
    return _results(model, [row[0] for row in found], [row[1:] for row in found])
