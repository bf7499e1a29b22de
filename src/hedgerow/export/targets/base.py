"""What an export target is, and what running one on raw rows takes."""

import datetime as dt
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError
from hedgerow.export.lowered import Lowered

Rows = list[tuple[Any, ...]]
"""A cell for each input: None, a float, a datetime in UTC, a time, a timedelta, or text."""
Results = tuple[Ints, Floats]
"""Each row's position in the sorted classes, and its probabilities."""

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)


@dataclass(frozen=True)
class Request:
    """A lowered model, and the user's options for its export."""

    model: Lowered
    hints: Hints
    name: str | None
    table: str
    dialect: str


@dataclass(frozen=True)
class ExportTarget:
    suffixes: tuple[str, ...]
    render: Callable[[Request], bytes]
    run: Callable[[Request, Path, Rows], Results]
    """Score rows with a rendered file, in its real runtime. The file's folder is scratch space."""
    header: Callable[[Request], str] | None = None
    """The text of a ``.h`` file that goes beside it."""


def microseconds(cell: dt.datetime | dt.time | dt.timedelta) -> int:
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell)
    return (cell - _EPOCH if isinstance(cell, dt.datetime) else cell) // _MICROSECOND


def as_number(cell: Any) -> float:
    if isinstance(cell, dt.datetime | dt.time | dt.timedelta):
        return float(microseconds(cell)) / 1e6
    return cell if isinstance(cell, float) else np.nan


def results(model: Lowered, labels: Any, probabilities: Any) -> Results:
    positions = {label: position for position, label in enumerate(model.classes)}
    return np.array([positions.get(label, -1) for label in labels]), np.array(probabilities, float)


def run_tool(command: list[str], given: str = "") -> str:
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise HedgerowError(
            f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()[:2000]}"
        )
    return done.stdout
