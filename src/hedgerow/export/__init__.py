"""Trees and rules as SQL, Python, C, a native library, C#, ONNX or PMML, and proof of each."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Tally, as_frame
from hedgerow.codebook.frames.frame import Frame
from hedgerow.core.fitted import Fitted
from hedgerow.errors import (
    HedgerowError,
    MismatchError,
    MissingToolError,
    count,
    notify,
    quote,
    quote_some,
)
from hedgerow.export.lowered import lower
from hedgerow.export.rows import rows_of
from hedgerow.export.targets import TARGETS
from hedgerow.export.targets.base import Request, Results
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.rules.table import rule_numbers

_TOLERANCE = 1e-9


def export(
    fitted: Fitted,
    path: PathLike,
    to: str | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    verify: Any = None,
    other_columns: Sequence[str] = (),
) -> None:
    """Write an export. The arguments are those of an estimator's ``export``.

    ``other_columns`` names columns of the table to be scored, when it is not given to ``verify``.
    """
    hints, tally = fitted.learner.hints, Tally()
    model = lower(fitted.model, hints)
    columns = [item.name for item in fitted.schema.columns]
    columns += [fitted.target.name or "target", *other_columns]
    if verify is not None:
        verify = as_frame(verify, one_row=True)
        columns += verify.names
    request = Request(
        model,
        hints,
        name,
        table,
        dialect.lower(),
        Path(path).name,
        tuple(columns),
        fitted.target.name or "target",
    )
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
        _verify(fitted, request, to, contents[0], verify, tally, checking_file(path))
    for file, content in zip(paths, contents, strict=True):
        with replacing(file) as stream:
            stream.write(content)
    if respelled := [item.name for item in model.inputs if item.column.converted]:
        notify(_cannot_read(respelled))


def _cannot_read(names: list[str]) -> str:
    return (
        f"The export cannot read {quote_some(names)} as spelled in your table. Convert "
        "them first: to plain numbers (12 for 12% if the model prints 12) "
        "and to typed dates, times and durations."
    )


def files_written(path: PathLike, to: str | None) -> list[Path]:
    if not TARGETS[_target_name(path, to)].header:
        return [Path(path)]
    if Path(path).suffix == ".h":
        raise HedgerowError("A library's name cannot end in .h, which its header takes.")
    return [Path(path), Path(path).with_suffix(".h")]


def checking_file(path: PathLike) -> Path:
    """Where the query goes that checks SQL in a database that hedgerow cannot run."""
    return Path(path).with_suffix(".check.sql")


def _target_name(path: PathLike, to: str | None) -> str:
    for name, target in TARGETS.items():
        if to == name or (not to and Path(path).suffix.lower() in target.suffixes):
            return name
    raise HedgerowError(
        f"Say what to export to, with to= or --to: one of {quote_some(list(TARGETS), 9)}."
    )


def _expected(fitted: Fitted, values: Floats) -> Results:
    predictions, leaves = fitted.predict(values), rule_numbers(fitted.model, values)
    if not fitted.target.classes:
        return Results(np.zeros_like(leaves), predictions.values, leaves)
    classes = np.argsort(fitted.class_order)[predictions.classes]
    return Results(classes, fitted.as_output(predictions, True), leaves)


def _verify(
    fitted: Fitted,
    request: Request,
    to: str,
    content: bytes,
    frame: Frame,
    tally: Tally,
    check: Path,
) -> None:
    """Run the export on a table's raw values, and compare it with the model."""
    names = [item.name for item in request.model.inputs]
    values = fitted.encode(frame, tally)
    tally.announce()
    if respelled := [name for name in names if name in tally.converted]:
        raise MismatchError(f"{_cannot_read(respelled)} It was not written.")
    if not (rows := rows_of(fitted, frame, values, [item.column for item in request.model.inputs])):
        raise HedgerowError("There are no rows to verify the export on.")
    target, expected = TARGETS[to], _expected(fitted, values)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            (path := Path(folder, f"model{target.suffixes[0]}")).write_bytes(content)
            found = target.run(request, path, rows)
    except MissingToolError as error:
        if not target.check:
            raise
        with replacing(check) as stream:
            stream.write(target.check(request, rows, expected).encode())
        raise MissingToolError(
            f"{error} Run {check} in your database: it holds some of your rows with the "
            "model's answers, and returns those that differ."
        ) from None
    tolerances = (0, _TOLERANCE) if request.model.classes else (_TOLERANCE, request.model.rounding)
    differs = ~np.isclose(found.values, expected.values, *tolerances).all(axis=1)
    differs |= (found.classes != expected.classes) | (found.leaves != expected.leaves)
    if numbers := (np.flatnonzero(differs) + 1).tolist():
        cells = dict(zip(names, rows[numbers[0] - 1], strict=True))
        raise MismatchError(
            f"The {to} export differs from the model on {count(len(numbers), 'row')} "
            f"of {len(rows):,}: row {quote_some(numbers, 20)}. The first is {quote(cells)}. "
            "It was not written.",
            numbers,
        )
