"""A C# class with no dependencies."""

import base64
import datetime as dt
import shutil
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError, MissingToolError, quote
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, microseconds, run_tool
from hedgerow.export.targets.source import fill, output_code, tables


def _csharp_text(text: str) -> str:
    """Write a C# string in ASCII, with an escape for each other UTF-16 code unit."""
    codes = np.frombuffer(text.encode("utf-16-be"), ">u2").tolist()
    escaped = "".join(
        chr(code) if 32 <= code < 127 and chr(code) not in '"\\' else f"\\u{code:04x}"
        for code in codes
    )
    return f'"{escaped}"'


def _render(request: Request) -> bytes:
    name = request.name or "Model"
    if not name[0].isupper():  # which also rules out every keyword
        raise HedgerowError(
            f"A C# class's name must start with a capital, and {quote(name)} does not."
        )
    arrays = tables(request.model, _csharp_text, "double.PositiveInfinity", 8)
    arrays |= output_code(request.model, "Math.Exp", "Math.Abs")
    return fill("model.cs.txt", name=name, **arrays).encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    if not (shutil.which("mcs") and shutil.which("mono")):
        raise MissingToolError(
            "Running C# needs Mono's mcs and mono. Install them (on Debian or Ubuntu: "
            "apt install mono-mcs)."
        )

    def spelled(cell: Any) -> str:
        if isinstance(cell, str):
            return f"t{base64.b64encode(cell.encode()).decode()}"
        if isinstance(cell, Decimal):
            return f"m{cell:f}"
        if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
            return f"{'d' if isinstance(cell, dt.datetime) else 's'}{microseconds(cell)}"
        return "-" if cell is None else f"n{np.float64(cell).view(np.int64)}"

    columns = [column.typed() if column.holds_decimals else column for column in rows.columns]
    rows = Rows(columns, len(rows))
    harness, program = path.with_name("Harness.cs"), path.with_name("Harness.exe")
    model = request.model
    name = request.name or "Model"
    code = fill(
        "harness.cs.txt", name=name, n_classes=len(model.classes), integer=model.integer_name
    )
    harness.write_text(code, "ascii")
    run_tool(["mcs", f"-out:{program}", str(path), str(harness)])
    lines = run_tool(
        ["mono", str(program)], "".join(" ".join(map(spelled, row)) + "\n" for row in rows)
    )
    found = np.array(lines.split(), np.int64).reshape(len(rows), -1)
    return Results(found[:, 1], found[:, 2:].copy().view(np.float64), found[:, 0])


TARGET = ExportTarget((".cs",), _render, _run)
