"""Trees and rules as SQL, Python, C, a native library, C# or ONNX, and proof that they agree."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.codebook import Tally, as_frame
from hedgerow.errors import HedgerowError, MismatchError, count, notify, quote, quote_some
from hedgerow.export.lowered import lower
from hedgerow.export.targets import TARGETS
from hedgerow.export.targets.base import Request
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.tasks.fitted import Fitted

_TOLERANCE = 1e-9


def export(
    fitted: Fitted,
    path: PathLike,
    to: str | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    verify: Any = None,
) -> None:
    """The arguments are those of an estimator's ``export``."""
    hints, tally = fitted.learner.hints, Tally()
    request = Request(lower(fitted.model, hints), hints, name, table, dialect.lower())
    to, paths = _target_name(path, to), files_written(path, to)
    if name and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise HedgerowError(
            f"name must be ASCII letters, digits and underscores, not {quote(name)}."
        )
    target = TARGETS[to]
    contents = [
        target.render(request),
        *([target.header(request).encode()] if target.header else []),
    ]
    if verify is not None:
        _verify(fitted, request, to, contents[0], verify, tally)
    for file, content in zip(paths, contents, strict=True):
        with replacing(file) as stream:
            stream.write(content)
    inputs = request.model.inputs
    if respelled := [
        item.name for item in inputs if item.column.converted or item.name in tally.converted
    ]:
        notify(
            f"The export cannot read {quote_some(respelled)} as spelled in your table. Convert "
            "them first: to plain numbers (12 for 12% if the model prints 12) "
            "and to typed dates, times and durations."
        )


def files_written(path: PathLike, to: str | None) -> list[Path]:
    if not TARGETS[_target_name(path, to)].header:
        return [Path(path)]
    if Path(path).suffix == ".h":
        raise HedgerowError("A library's name cannot end in .h, which its header takes.")
    return [Path(path), Path(path).with_suffix(".h")]


def _target_name(path: PathLike, to: str | None) -> str:
    for name, target in TARGETS.items():
        if to == name or (not to and Path(path).suffix.lower() in target.suffixes):
            return name
    raise HedgerowError(
        f"Say what to export to, with to= or --to: one of {quote_some(list(TARGETS), 9)}."
    )


def _verify(
    fitted: Fitted, request: Request, to: str, content: bytes, X: Any, tally: Tally
) -> None:
    """Run the export on a table's raw values, and compare it with the model."""
    frame, names = as_frame(X, one_row=True), [item.name for item in request.model.inputs]
    values = fitted.encode(frame, tally)
    tally.announce()
    if not (rows := fitted.encoder.raw_rows(frame, values, names)):
        raise HedgerowError("There are no rows to verify the export on.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, f"model{TARGETS[to].suffixes[0]}")).write_bytes(content)
        labels, probabilities = TARGETS[to].run(request, path, rows)
    expected = fitted.predict(values)
    close = np.abs(probabilities - fitted.as_output(expected, True)) <= _TOLERANCE
    differs = (labels != np.argsort(fitted.class_order)[expected.classes]) | ~close.all(axis=1)
    if numbers := (np.flatnonzero(differs) + 1).tolist():
        cells = dict(zip(names, rows[numbers[0] - 1], strict=True))
        raise MismatchError(
            f"The {to} export differs from the model on {count(len(numbers), 'row')} "
            f"of {len(rows):,}: row {quote_some(numbers, 20)}. The first is {quote(cells)}. "
            "It was not written.",
            numbers,
        )
