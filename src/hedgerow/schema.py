"""What a model knows of its table: each column's meaning, and the target's."""

import datetime as dt
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hedgerow.row_sketch import RowSketch

Value = str | int | float | bool
Kind = Literal["number", "date", "category", "ignore"]

UNSEEN = -1.0
"""The code of a category that training never saw. The code of a gap is NaN."""

IDENTIFIER = "an identifier"
"""The note on a column that was left out because it names its rows."""

_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Column:
    """One column of the training table.

    A number is its own code, a date's code is its seconds since 1970 (UTC), and a category's
    code is its place in ``categories``.
    """

    name: str
    kind: Kind
    categories: tuple[Value, ...] = ()
    low: float | None = None
    high: float | None = None
    gaps: int = 0
    style: str | None = None
    """The decimal mark or date order of the training text. It settles doubtful new values."""
    unit: str = ""
    """The sign or word beside the numbers of the training text, such as %, $ or kg."""
    notes: tuple[str, ...] = ()
    """Everything that was merged, parsed or left out, in words. No decision rests on them."""
    declared: bool = False
    """Whether the table declared the categories and their order, as a categorical dtype does."""

    def __hash__(self) -> int:
        return hash(self.name)

    def value(self, code: float) -> Value | dt.datetime | None:
        """The user's value for a code. None for a gap or an unseen category."""
        if code != code:
            return None
        if self.kind == "category":
            return None if code == UNSEEN else self.categories[int(code)]
        return _EPOCH + dt.timedelta(seconds=code) if self.kind == "date" else float(code)

    def text(self, code: float) -> str:
        """A code as it is printed. A number keeps every digit that tells it from another."""
        value = self.value(code)
        if isinstance(value, dt.datetime):
            return str(value).removesuffix(" 00:00:00")
        return repr(value).removesuffix(".0") if self.kind == "number" else printable(value)


@dataclass(frozen=True)
class Target:
    """What a model predicts: one of ``classes``, or a number if there are none."""

    name: str
    classes: tuple[Value, ...] = ()
    """The classes that occur, in the order that settles ties: as declared, or else sorted."""
    n_declared: int = 0
    """The number of classes, counting those that were declared and never occur."""
    dtype: str = "object"
    """The NumPy type in which labels are returned."""
    gaps: int = 0
    notes: tuple[str, ...] = ()
    declared: bool = False
    """Whether the table declared the classes and their order, as a categorical dtype does."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    """Every column but the target, with those left out."""
    target: Target | None
    named: bool
    """False for a table without column names, whose columns match by position."""
    n_rows: int
    fingerprint: int = field(default=0, compare=False)
    """A checksum of the training targets, in the order of their rows."""
    row_sketch: RowSketch | None = field(default=None, compare=False)
    """What recognises the training rows in any order. A format 1 file has none."""

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """The columns that a model may use, in the order of the encoded table."""
        return tuple(column for column in self.columns if column.kind != "ignore")

    @cached_property
    def lines(self) -> dict[str, int]:
        """Each feature's place in the encoded table."""
        return {column.name: line for line, column in enumerate(self.features)}

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.target.classes if self.target else ()

    @property
    def n_categories(self) -> NDArray[np.int64]:
        """For each feature; 0 for a number or a date."""
        return np.array([len(column.categories) for column in self.features], np.int64)


def fingerprint_of(targets: NDArray[np.float64]) -> int:
    return zlib.crc32(np.ascontiguousarray(targets, "<f8").data)


def printable(value: object) -> str:
    """A value on one line, with newlines and terminal control characters escaped."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
