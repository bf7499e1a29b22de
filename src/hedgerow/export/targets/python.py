"""A Python module with no dependencies."""

import runpy
from pathlib import Path

from hedgerow.export.targets.base import (
    ExportTarget,
    Request,
    Results,
    Rows,
    results,
)
from hedgerow.export.targets.source import fill, listed, number_writer


def _render(request: Request) -> bytes:
    model, number = request.model, number_writer("_INF")
    inputs = (
        f"({item.name!a}, {item.column.kind!r}, {item.trims}, {item.lowers}, "
        f"{dict(item.spellings)!a}, {item.missing_numbers})"
        for item in model.inputs
    )
    nodes = []
    for node in model.nodes:
        limits = ", ".join(number(limit) for limit, _ in node.steps)
        targets = [to for _, to in node.steps]
        nodes.append(f"({node.input}, {node.on_missing}, [{limits}], {targets})")
    return fill(
        "model.py.txt",
        classes=ascii(list(model.classes)),
        preference=list(model.preference),
        inputs=listed(inputs),
        start=model.start,
        nodes=listed(nodes),
        answers=listed(map(repr, model.answers.tolist())),
    ).encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    model, module = request.model, runpy.run_path(str(path))
    records = [
        {item.name: cell for item, cell in zip(model.inputs, row, strict=True)} for row in rows
    ]
    return results(
        model,
        map(module["predict"], records),
        [list(module["predict_proba"](row).values()) for row in records],
    )


TARGET = ExportTarget((".py",), _render, _run)
