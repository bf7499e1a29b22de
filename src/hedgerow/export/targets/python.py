"""A Python module with no dependencies."""

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import (
    ExportTarget,
    Request,
    Results,
    results,
)
from hedgerow.export.targets.source import fill, formula_terms, listed, number_writer, tie_margin


def _render(request: Request) -> bytes:
    model, number = request.model, number_writer("_INF")
    inputs = (
        f"({item.name!a}, {item.column.kind!r}, {item.trims}, {item.lowers}, "
        f"{dict(item.spellings)!a}, {item.missing_numbers}, "
        f"{ {stem.text: (stem.code, stem.needs_number) for stem in stems} })"
        for item, stems in zip(model.inputs, model.stems, strict=True)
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
        margin=tie_margin(model, "abs"),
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
    found = list[Any]()
    codes = [
        column.cells(partial(lambda item, cell: module["_encode"](cell, *item), item))
        for column, item in zip(rows.typed().columns, module["_INPUTS"], strict=True)
    ]
    for prediction, shares, leaf in map(module["_score"], rows.zipped(codes)):
        found += (
            prediction,
            leaf,
            *shares,
        )  # a list kept for each row would wake the garbage collector
    width = 2 + len(request.model.classes)
    predictions, leaves, *shares = (found[at::width] for at in range(width))
    return results(request.model, predictions, np.array(shares, float).T, leaves)


TARGET = ExportTarget((".py",), _render, _run)
