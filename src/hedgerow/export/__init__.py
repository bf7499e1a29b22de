"""Exporting a model to SQL, Python, C, a native library, C#, ONNX or PMML, and verifying it."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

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
from hedgerow.export.lowered import Lowered
from hedgerow.export.lowering import lower
from hedgerow.export.rows import rows_of
from hedgerow.export.targets import TARGETS
from hedgerow.export.targets.base import Request, Results
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.reasons import check_reasons, reason_columns
from hedgerow.rules.table import rule_numbers
from hedgerow.scorecard.card.model import PointsCard

_TOLERANCE = 1e-9
"""The error allowed in a probability, or relative to a number, as targets add in other orders."""
MOST_REASONS = 20
"""SQL takes two joins for each reason, and MySQL allows 61 in all."""


def export(
    fitted: Fitted,
    path: PathLike,
    to: str | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    verify: Any = None,
    other_columns: Sequence[str] = (),
    reasons: int | None = None,
) -> None:
    """Write an export. The arguments are those of an estimator's ``export``.

    ``other_columns`` names columns of the table to be scored, when it is not given to ``verify``.
    """
    hints = fitted.learner.hints
    target_column = fitted.target.name or "target"
    if reasons is not None:
        check_reasons(fitted, reasons, MOST_REASONS)
    model = lower(fitted.model, hints, reasons or 0)
    columns = [item.name for item in fitted.schema.columns]
    columns += [target_column, *other_columns]
    if verify is not None:
        verify = as_frame(verify, one_row=True)
        columns += verify.names
    request = Request(
        model, hints, name, table, dialect.lower(), Path(path).name, tuple(columns), target_column
    )
    to = _target_name(path, to)
    paths = files_written(path, to)
    if name and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise HedgerowError(
            f"name must be ASCII letters, digits and underscores, not {quote(name)}."
        )
    target = TARGETS[to]
    if reasons and not target.gives_reasons:
        able = " or ".join(name for name, own in TARGETS.items() if own.gives_reasons)
        raise HedgerowError(f"The {to} export cannot return reasons. Export to {able} for those.")
    contents = [target.render(request)]
    if target.header:
        contents.append(target.header(request).encode())
    if verify is not None:
        _verify(fitted, request, to, contents[0], verify, checking_file(path))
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
    """List the files that an export writes: ``path``, and the header of a native library."""
    if not TARGETS[_target_name(path, to)].header:
        return [Path(path)]
    if Path(path).suffix == ".h":
        raise HedgerowError("A library's name cannot end in .h, which its header takes.")
    return [Path(path), Path(path).with_suffix(".h")]


def checking_file(path: PathLike) -> Path:
    """The path of the query that checks an SQL export in a database that hedgerow cannot run."""
    return Path(path).with_suffix(".check.sql")


def _target_name(path: PathLike, to: str | None) -> str:
    for name, target in TARGETS.items():
        if to == name or (not to and Path(path).suffix.lower() in target.suffixes):
            return name
    raise HedgerowError(
        f"Say what to export to, with to= or --to: one of {quote_some(list(TARGETS), 9)}."
    )


def _expected(fitted: Fitted, values: Floats, model: Lowered) -> Results:
    """Compute the model's own outputs for encoded rows, which the export must match."""
    predictions = fitted.predict(values)
    integers = np.zeros(values.shape[1], np.int64)
    if model.has_leaf:
        integers = rule_numbers(fitted.model, values)
    elif model.scale:
        integers = cast(PointsCard, fitted.model).points(values)
    columns = reason_columns(fitted, values, model.reasons.n) if model.reasons.n else {}
    reasons = [np.array(column.to_pylist(), object) for column in columns.values()]
    if not fitted.target.classes:
        return Results(np.zeros_like(integers), predictions.values, integers, reasons)
    classes = np.argsort(fitted.class_order)[predictions.classes]
    return Results(classes, fitted.as_output(predictions, True), integers, reasons)


def _verify(
    fitted: Fitted, request: Request, to: str, content: bytes, frame: Frame, check: Path
) -> None:
    """Run the export on a table's raw values, and raise an error if it differs from the model."""
    model = request.model
    names = [item.name for item in model.inputs]
    tally = Tally()
    values = fitted.encode(frame, tally)
    tally.announce()
    if respelled := [name for name in names if name in tally.converted]:
        raise MismatchError(f"{_cannot_read(respelled)} It was not written.")
    rows = rows_of(fitted, frame, values, [item.column for item in model.inputs])
    if not rows:
        raise HedgerowError("There are no rows to verify the export on.")
    target = TARGETS[to]
    expected = _expected(fitted, values, model)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, f"model{target.suffixes[0]}")
            path.write_bytes(content)
            found = target.run(request, path, rows)
    except MissingToolError as error:
        if not target.check:
            raise
        with replacing(check) as stream:
            stream.write(target.check(request, rows, expected).encode())
        raise MissingToolError(
            f"{error} Run {check} in your database: it holds some of your rows with the "
            "model's predictions, and returns those that differ."
        ) from None
    tolerances = (0, _TOLERANCE) if model.classes else (_TOLERANCE, model.rounding)
    differs = ~np.isclose(found.values, expected.values, *tolerances).all(axis=1)
    differs |= (found.classes != expected.classes) | (found.integers != expected.integers)
    for given, wanted in zip(found.reasons, expected.reasons, strict=True):
        differs |= given != wanted
    if numbers := (np.flatnonzero(differs) + 1).tolist():
        cells = dict(zip(names, rows[numbers[0] - 1], strict=True))
        raise MismatchError(
            f"The {to} export differs from the model on {count(len(numbers), 'row')} "
            f"of {len(rows):,}: row {quote_some(numbers, 20)}. The first is {quote(cells)}. "
            "It was not written.",
            numbers,
        )
