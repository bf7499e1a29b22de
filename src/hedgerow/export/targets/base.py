"""What an export target is, and what running one on raw rows takes."""

import datetime as dt
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError
from hedgerow.export.lowered import Lowered
from hedgerow.export.rows import Rows

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)


class Results(NamedTuple):
    """What an export answers for some rows."""

    classes: Ints
    """Each row's position in the sorted classes, or 0 from a regressor."""
    values: Floats
    """Each row's probabilities, or its one number."""
    leaves: Ints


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
    """The names that the table to be scored may have: those in training and in verifying."""
    target: str
    """The name of what the model predicts."""


@dataclass(frozen=True)
class ExportTarget:
    suffixes: tuple[str, ...]
    render: Callable[[Request], bytes]
    run: Callable[[Request, Path, Rows], Results]
    """Score rows with a rendered file, in its real runtime. The file's folder is scratch space."""
    header: Callable[[Request], str] | None = None
    """The text of a ``.h`` file that goes beside it."""
    check: Callable[[Request, Rows, Results], str] | None = None
    """Where it cannot be run: a program that holds rows and their answers, to run elsewhere."""


def microseconds(cell: dt.datetime | dt.time | dt.timedelta) -> int:
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell)
    return (cell - _EPOCH if isinstance(cell, dt.datetime) else cell) // _MICROSECOND


def as_number(cell: Any) -> float:
    if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
        return float(microseconds(cell)) / 1e6
    return cell if isinstance(cell, float) else np.nan


def results(model: Lowered, predictions: Any, probabilities: Any, leaves: Any) -> Results:
    """Results from the outputs as a user gets them, in which None is no answer."""
    numbers = np.nan_to_num(np.array(leaves, float)).astype(np.int64)
    if not model.classes:
        return Results(np.zeros_like(numbers), np.array(predictions, float)[:, None], numbers)
    positions = {label: position for position, label in enumerate(model.classes)}
    classes = np.fromiter(map(positions.get, predictions, repeat(-1)), np.int64)
    return Results(classes, np.array(probabilities, float), numbers)


def run_tool(command: list[str], given: str = "") -> str:
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise HedgerowError(
            f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()[:2000]}"
        )
    return done.stdout
