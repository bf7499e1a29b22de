"""PMML 4.4, for models whose rows each reach one leaf or rule: writing a file, and running it."""

import json
import re
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

from hedgerow.errors import HedgerowError, MissingToolError, needs, quote
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, as_number, results
from hedgerow.export.targets.pmml.document import Document
from hedgerow.export.targets.pmml.linear import LinearTreeDocument
from hedgerow.export.targets.pmml.scorecard import ScorecardDocument

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _document_of(request: Request) -> Document:
    if request.model.base is not None:
        return ScorecardDocument(request)
    if request.model.graph.formulas:
        return LinearTreeDocument(request)
    return Document(request)


def _render(request: Request) -> bytes:
    if request.model.spreads:
        raise HedgerowError(
            "PMML cannot give this tree's predictions exactly, as it shares a row with a missing "
            "value among its branches. Train a TreeClassifier or rules, or choose another target."
        )
    root = _document_of(request).root()
    ET.indent(root)
    for row in root.iter("row"):  # on one line
        row.text = row[0].tail = row[1].tail = None
    text = ET.tostring(root, "unicode").replace("\r", "&#13;")
    if found := _NOT_XML.search(text):
        raise HedgerowError(f"A name or category holds {quote(found[0])}, which XML cannot carry.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    """Score rows with pypmml. They go as JSON, as it would round the numbers of a DataFrame."""
    pypmml = needs("pypmml", "pmml")
    model = request.model
    if not shutil.which("java"):
        raise MissingToolError(
            "Running PMML needs Java. Install it (on Debian or Ubuntu: "
            "apt install default-jre-headless)."
        )
    records = [
        {
            item.name: cell if isinstance(cell, str) else as_number(cell)
            for item, cell in zip(model.inputs, row, strict=True)
            if cell is not None
        }
        for row in rows
    ]
    scored = json.loads(pypmml.Model.fromFile(str(path)).predict(json.dumps(records)))
    names = _document_of(request).outputs
    return results(model, [[row.get(name) for row in scored] for name in names])


TARGET = ExportTarget((".pmml",), _render, _run, gives_reasons=True)
