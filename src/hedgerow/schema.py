"""The schema: what a model knows of each column of its training table, and of the target."""

import datetime as dt
import math
import zlib
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import HedgerowError

Value = str | int | float | bool
Label = Any
"""A class label as the user gave it: a ``Value``, bytes, a date, a pandas interval or the like."""
Kind = Literal["number", "date", "time", "duration", "category", "exact", "ignore"]

WeightKind = Literal["importance", "counts"]
"""What sample weights mean: how much each row matters, or how many rows it stands for."""

CATEGORICAL_KINDS = ("category", "exact")
TEMPORAL_KINDS = ("date", "time", "duration")
"""The kinds whose codes are seconds: since 1970 (UTC), since midnight, or elapsed."""
ORDERED_KINDS = ("number", *TEMPORAL_KINDS)

SECONDS_A_DAY = 86_400
CODE_RANGES = {
    "date": (-62_135_596_800.0, 253_402_300_799.99997),  # the years 1 to 9999
    "time": (0.0, SECONDS_A_DAY - 1e-6),
    "duration": (-9e12, 9e12),  # what 64 bits hold as microseconds
}

UNSEEN = -1.0
"""The code of a category that training never saw. The code of a missing value is NaN."""

_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Column:
    """The description of one column of the training table, and of how its values are encoded.

    A number is its own code, and a category's code is its index in ``categories``. The code of a
    date is its seconds since 1970 (UTC), of a time its seconds since midnight, and of a duration
    its seconds.
    """

    name: str
    kind: Kind
    categories: tuple[Value, ...] = ()
    low: float | None = None
    high: float | None = None
    gaps: int = 0
    """The number of missing values in training."""
    style: str | None = None
    """How training read ambiguous text, such as 1,250, 01/02/2024 or a duration 12:30.

    It is a decimal mark, a date order, ``"h:m"`` or ``"m:s"``. None where training left it open.
    """
    unit: str = ""
    """The sign or word beside the numbers of the training text, such as %, $ or kg."""
    notes: tuple[str, ...] = ()
    """Descriptions, for the user, of what was merged, parsed or left out. No code acts on them."""
    declared: bool = False
    """Whether the table declared the categories and their order, as a categorical dtype does."""
    ordered: bool = False
    """Whether the table declared the categories to be ordinal, as from small to large."""
    identifier: bool = False
    """Whether the column was left out as a row identifier."""
    converted: bool = False
    """Whether the training text needed more parsing than plain numerals or ISO dates and times."""
    may_leak: bool = False
    """Whether the column alone predicts the training targets almost perfectly."""

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_temporal(self) -> bool:
        """Whether the column holds dates, times of day or durations."""
        return self.kind in TEMPORAL_KINDS

    @property
    def has_times_of_day(self) -> bool:
        """Whether the column holds dates with times, as far as its first and last ones show."""
        return self.kind == "date" and any((end or 0) % 86_400 for end in (self.low, self.high))

    def value(self, code: float) -> Value | dt.datetime | dt.time | dt.timedelta | None:
        """Decode a code to the user's value, or to None if it is missing or an unseen category."""
        if code != code:
            return None
        if self.categories:
            return None if code == UNSEEN else self.categories[int(code)]
        if not self.is_temporal:
            return float(code)
        low, high = CODE_RANGES[self.kind]
        length = dt.timedelta(seconds=min(max(code, low), high))
        if self.kind == "duration":
            return length
        return _EPOCH + length if self.kind == "date" else (_EPOCH + length).time()

    def text(self, code: float) -> str:
        """Format a code's value for printing. A number keeps its full precision."""
        value = self.value(code)
        return repr(value).removesuffix(".0") if self.kind == "number" else printable(value)


@dataclass(frozen=True)
class Target:
    """What a model predicts: one of ``classes``, or a number if there are none."""

    name: str
    classes: tuple[Label, ...] = ()
    """The classes that occur, in the order that settles ties: as declared, or else sorted."""
    n_declared: int = 0
    """The number of classes, counting those that were declared and never occur."""
    dtype: str = "object"
    """The NumPy type in which labels are returned."""
    gaps: int = 0
    notes: tuple[str, ...] = ()
    declared: bool = False
    """Whether the table declared the classes and their order, as a categorical dtype does."""
    positive: int | None = None
    """The code of the positive class of a binary target, which rates and cut-offs refer to."""
    exact: bool = False
    """Whether training took the labels exactly, without merging spellings."""
    never_negative: bool = False
    """Whether no training target was below 0, so that prediction intervals may stop at 0."""
    unit: str = ""
    """The sign or word beside the numbers of the training text, such as $ or kg."""


@dataclass(frozen=True)
class RowFilter:
    """A Bloom filter of the training rows, each taken as its target and some of its features.

    It holds no values. It can only say that a given row was probably, or surely not, among them.
    """

    features: tuple[int, ...]
    checksum: int
    """A checksum of all the training rows that does not depend on their order."""
    bits: bytes
    highest_hash: int
    """The highest row hash that the filter covers. A large table is sampled by lowering it."""
    repeat_rate: float
    """The chance that a new row equals a training row."""


@dataclass(frozen=True)
class Histogram:
    """How one feature was distributed in the training rows, or in a sample of a large table."""

    edges: tuple[float, ...]
    """The upper bounds of the bins but the last, or the codes of the commonest categories."""
    counts: tuple[int, ...]
    """The number of rows in each bin, in the order that ``drift.summary`` describes."""
    n_singletons: int
    """The number of categories that occurred once."""
    left_out: tuple[int, ...] = ()
    """The bin counts of any rows without a label or a weight, on the scale of ``counts``."""
    sizes: tuple[int, ...] = ()
    """The whole table's row count of each category, if categories share bins. Not in format 2."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    """Every column except the target, including the ignored ones."""
    target: Target | None
    named: bool
    """Whether the table had column names. If not, new columns are matched by position."""
    n_rows: int
    fingerprint: int = field(default=0, compare=False)
    """A checksum of the training targets, in the order of their rows."""
    row_filters: tuple[RowFilter, ...] = field(default=(), compare=False)
    """The Bloom filters that recognise training rows. Format 1 has none.

    One covers all the features. Another covers only those that the model uses, since a table to be
    scored may lack the rest. After an edit on other rows, the earlier tables' filters follow.
    """
    stored_numbers: bool = False
    """Whether float32 values, durations and Arrow's periods are read as their stored numbers.

    Models in format 1 files were trained that way, so their thresholds depend on it.
    """
    summary: tuple[Histogram, ...] = field(default=(), compare=False)
    """A histogram of each feature, to measure drift against. Format 1 has none."""
    n_sparse_columns: int = 0
    """The width of a sparse matrix that was kept sparse. Then ``columns`` is empty."""
    is_weighted: bool = False
    """Whether the training rows had sample weights."""
    weight_column: str | None = None
    """The name of the column of sample weights, if there was one."""
    weight_kind: WeightKind | None = None
    """The meaning of the sample weights. None without any, and in format 1 and 2 files."""
    has_exposure: bool = False
    """Whether each training target was a total over an exposure, so that predictions are rates."""
    held_out_by: Literal["groups", "time"] | None = None
    """The argument of ``fit`` that said which training rows go together, if one did."""
    exposure_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    """The columns that held the training rows' exposures, groups and times, if any did."""

    @property
    def has_weighted_figures(self) -> bool:
        """Whether the training figures are sums of sample weights or exposures, not of rows."""
        return self.is_weighted or self.has_exposure

    @property
    def n_unlabelled(self) -> int:
        """The number of rows that training left out because they had no target."""
        return self.target.gaps if self.target else 0

    @property
    def n_columns(self) -> int:
        return self.n_sparse_columns or len(self.columns)

    def require_columns(self, purpose: str) -> None:
        """Raise an error that names ``purpose`` if the model was fitted on a sparse matrix."""
        if self.n_sparse_columns:
            raise HedgerowError(f"{purpose} is not supported for a model of a sparse matrix.")

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """The columns that a model may use, in the order of the encoded table."""
        return tuple(column for column in self.columns if column.kind != "ignore")

    @cached_property
    def feature_index(self) -> dict[str, int]:
        """Each feature's position in the encoded table."""
        return {column.name: feature for feature, column in enumerate(self.features)}

    @property
    def target_name(self) -> str:
        assert self.target
        return self.target.name

    @property
    def positive(self) -> int | None:
        return self.target.positive if self.target else None

    def by_column(self, by_feature: NDArray[np.float64]) -> NDArray[np.float64]:
        """Expand one number per feature to one per column, with 0 for the ignored columns."""
        figures = np.zeros(len(self.columns))
        figures[[column.kind != "ignore" for column in self.columns]] = by_feature
        return figures

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.target.classes if self.target else ()

    @property
    def n_categories(self) -> NDArray[np.int64]:
        """The number of categories of each feature, or 0 for a number, date, time or duration."""
        return np.array([len(column.categories) for column in self.features], np.int64)


def fingerprint_of(targets: NDArray[np.float64]) -> int:
    """A checksum of the targets, which depends on their order."""
    return zlib.crc32(np.ascontiguousarray(targets, "<f8").data)


def duration_text(length: dt.timedelta) -> str:
    """Format a duration as in "1d 2h 30m" or "-0.5s", leaving out the parts that are zero."""
    size = abs(length)
    seconds = f"{size.seconds % 60}.{size.microseconds:06}".rstrip("0").rstrip(".")
    parts = (
        f"{size.days}d",
        f"{size.seconds // 3600}h",
        f"{size.seconds // 60 % 60}m",
        f"{seconds}s",
    )
    text = " ".join(part for part in parts if part[:-1] != "0") or "0s"
    return f"-{text}" if length < dt.timedelta(0) else text


def value_text(value: object) -> str:
    """Format a value as people write it, without a date's midnight or a time's zero seconds."""
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, dt.time):
        return value.isoformat("auto" if value.second or value.microsecond else "minutes")
    if isinstance(value, dt.timedelta):
        return duration_text(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def plain_label(label: Label) -> Value:
    """Convert a class label to text or a number, which JSON, Arrow and the exports can hold."""
    return label if isinstance(label, str | int | float) else value_text(label)


def plain_data(value: Any) -> Any:
    """Convert nested dataclasses, dicts, sequences and arrays to values that JSON can hold."""
    if is_dataclass(value):
        return {part.name: plain_data(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, dict):
        return {plain_label(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist())
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return None if value is None else plain_label(value)


def printable(value: object) -> str:
    """Format a value on one line, with newlines and terminal control characters escaped."""
    text = value_text(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
