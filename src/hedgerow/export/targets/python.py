"""A Python module with no dependencies."""

import runpy
from functools import partial
from pathlib import Path
from typing import Any

from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, results
from hedgerow.export.targets.source import fill, formula_terms, listed, number_writer, output_code


def _render(request: Request) -> bytes:
    model = request.model
    graph = model.graph
    number = number_writer("_INF")
    inputs = (
        f"({item.name!a}, {item.column.kind!r}, {item.trims}, {item.lowers}, "
        f"{dict(item.spellings)!a}, {item.missing_numbers}, "
        f"{ {stem.text: (stem.code, stem.needs_number) for stem in stems} })"
        for item, stems in zip(model.inputs, model.stems, strict=True)
    )
    nodes = []
    for node in graph.nodes:
        limits = ", ".join(number(limit) for limit, _ in node.steps)
        targets = [to for _, to in node.steps]
        nodes.append(f"({node.input}, {node.on_missing}, [{limits}], {targets})")
    formulas = (
        repr((*formula[:3], formula_terms(formula))).replace("inf", "_INF")
        for formula in graph.formulas
    )
    return fill(
        "model.py.txt",
        classes=ascii(list(model.classes)),
        preference=list(model.decision.preference),
        inputs=listed(inputs),
        has_forks=graph.has_forks,
        outputs=list(graph.leaf_classes),
        has_classes=bool(model.classes),
        n_leaves=graph.n_leaves,
        resumes=list(graph.resumes),
        formulas=listed(formulas),
        start=graph.start,
        nodes=listed(nodes),
        answers=listed(map(repr, graph.values.tolist())),
        **output_code(model, "math.exp", "abs"),
    ).encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    """Score rows with the module's ``_score``, which all its public functions call."""
    module = runpy.run_path(str(path))
    found = list[Any]()
    codes = [
        column.cells(partial(lambda item, cell: module["_encode"](cell, *item), item))
        for column, item in zip(rows.typed().columns, module["_INPUTS"], strict=True)
    ]
    for prediction, probabilities, *integer in map(module["_score"], rows.zipped(codes)):
        # One flat list, as a list kept for each row would wake the garbage collector.
        found += (prediction, *probabilities, *integer)
    width = len(request.model.output_names)
    return results(request.model, [found[at::width] for at in range(width)])


TARGET = ExportTarget((".py",), _render, _run)
