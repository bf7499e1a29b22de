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
from hedgerow.export.targets.source import fill, formula_terms, listed, number_writer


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
    formulas = (
        repr((*formula[:3], formula_terms(formula))).replace("inf", "_INF")
        for formula in model.formulas
    )
    return fill(
        "model.py.txt",
        classes=ascii(list(model.classes)),
        preference=list(model.preference),
        inputs=listed(inputs),
        spreads=model.spreads,
        outputs=list(model.outputs),
        has_classes=bool(model.classes),
        n_leaves=model.n_leaves,
        resumes=list(model.resumes),
        formulas=listed(formulas),
        start=model.start,
        nodes=listed(nodes),
        answers=listed(map(repr, model.answers.tolist())),
    ).encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    """The public functions each give a part of ``_score``, so one call for a row covers them."""
    module = runpy.run_path(str(path))
    columns = []
    for cells, item in zip(zip(*rows, strict=True), module["_INPUTS"], strict=True):
        codes = {cell: module["_encode"](cell, *item) for cell in set(cells)}
        columns.append(map(codes.__getitem__, cells))
    scores = map(module["_score"], zip(*columns, strict=True) if columns else rows)
    return results(request.model, *zip(*scores, strict=True))


TARGET = ExportTarget((".py",), _render, _run)
