"""The interface of an export target, and helpers for running an export on raw rows."""

import datetime as dt
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError
from hedgerow.export.lowered import Lowered
from hedgerow.export.rows import Rows

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


class Results(NamedTuple):
    """The outputs of an export, or of its model, for some rows."""

    classes: Ints
    """Each row's position in the sorted classes, or 0 from a regressor."""
    values: Floats
    """Each row's probabilities, or its one number."""
    integers: Ints
    """Each row's leaf number or total of points, or 0 from a model that has neither."""
    reasons: Sequence[NDArray[np.object_]] = ()
    """Each row's first reason, then each row's second, and so on: a text, or None."""


@dataclass(frozen=True)
class Request:
    """A lowered model, and the user's options for its export."""

    model: Lowered
    hints: Hints
    name: str | None
    table: str
    dialect: str
    file_name: str
    columns: tuple[str, ...]
    """The column names seen in training and in verifying, which a scored table may have too."""
    target: str
    """The name of what the model predicts."""


@dataclass(frozen=True)
class ExportTarget:
    suffixes: tuple[str, ...]
    render: Callable[[Request], bytes]
    run: Callable[[Request, Path, Rows], Results]
    """Score rows with a rendered file, in its real runtime. The file's folder is scratch space."""
    header: Callable[[Request], str] | None = None
    """Write the ``.h`` file that goes beside the rendered file."""
    check: Callable[[Request, Rows, Results], str] | None = None
    """Write a program that checks given rows and outputs, for when ``run`` lacks its tool."""
    gives_reasons: bool = False


def microseconds(cell: dt.datetime | dt.time | dt.timedelta) -> int:
    """Count the microseconds since 1970, since midnight, or in a duration."""
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell)
    return (cell - _EPOCH if isinstance(cell, dt.datetime) else cell) // _MICROSECOND


def as_number(cell: object) -> float:
    """Convert a cell to a double: seconds if it is temporal, and NaN if it is missing or text."""
    if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
        return float(microseconds(cell)) / 1e6
    return cell if isinstance(cell, float) else np.nan


def results(model: Lowered, outputs: Sequence[Any]) -> Results:
    """Gather an export's output columns, in the order of ``output_names``. NULL comes as None."""
    predictions = outputs[0]
    integers = np.zeros(len(predictions), np.int64)
    if model.integer_name:
        integers[:] = np.nan_to_num(np.array(outputs[1 + len(model.classes)], float))
    reasons = [np.array(column, object) for column in outputs[len(outputs) - model.reasons.n :]]
    if not model.classes:
        numbers = np.array(predictions, float)[:, None]
        return Results(np.zeros_like(integers), numbers, integers, reasons)
    positions = {label: position for position, label in enumerate(model.classes)}
    classes = np.fromiter(map(positions.get, predictions, repeat(-1)), np.int64)
    return Results(classes, np.array(outputs[1 : 1 + len(positions)], float).T, integers, reasons)


def run_tool(command: list[str], given: str = "") -> str:
    """Run a program with ``given`` as its input, and return its output or raise its error."""
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise HedgerowError(
            f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()[:2000]}"
        )
    return done.stdout
