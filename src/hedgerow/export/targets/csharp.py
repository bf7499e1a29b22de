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
from hedgerow.export.targets.base import (
    ExportTarget,
    Request,
    Results,
    microseconds,
    run_tool,
)
from hedgerow.export.targets.source import fill, tables, tie_margin


def _csharp_text(text: str) -> str:
    units = text.encode("utf-16-be")
    codes = (int.from_bytes(units[position : position + 2]) for position in range(0, len(units), 2))
    return (
        '"'
        + "".join(
            chr(code) if 32 <= code < 127 and chr(code) not in '"\\' else f"\\u{code:04x}"
            for code in codes
        )
        + '"'
    )


def _render(request: Request) -> bytes:
    if not (name := request.name or "Model")[0].isupper():  # which also rules out every keyword
        raise HedgerowError(
            f"A C# class's name must start with a capital, and {quote(name)} does not."
        )
    arrays = tables(request.model, _csharp_text, "double.PositiveInfinity", 8)
    arrays["margin"] = tie_margin(request.model, "Math.Abs")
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
    name, n_classes = request.name or "Model", len(request.model.classes)
    harness.write_text(fill("harness.cs.txt", name=name, n_classes=n_classes), "ascii")
    run_tool(["mcs", f"-out:{program}", str(path), str(harness)])
    lines = run_tool(
        ["mono", str(program)], "".join(" ".join(map(spelled, row)) + "\n" for row in rows)
    )
    found = np.array(lines.split(), np.int64).reshape(len(rows), -1)
    return Results(found[:, 1], found[:, 2:].copy().view(np.float64), found[:, 0])


TARGET = ExportTarget((".cs",), _render, _run)
