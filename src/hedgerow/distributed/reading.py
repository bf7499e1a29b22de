"""The tasks that summarise and encode one raw partition on a worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.codebook import Encoder, Frame, Hints, as_frame
from hedgerow.codebook.frames.cells import form_of
from hedgerow.codebook.learn import given_weights, identifiers_of
from hedgerow.codebook.parse.ordered import read_with_any_unit
from hedgerow.codebook.parse.styles import Known
from hedgerow.codebook.target import encode_target, spells_durations
from hedgerow.core.metadata import rates_of
from hedgerow.distributed.passes import with_known_size
from hedgerow.distributed.summaries import Summary, summarise
from hedgerow.errors import DataError
from hedgerow.schema import ORDERED_KINDS, UNSEEN, Schema, Target

_TYPED_SAMPLE = 50
"""The cells sampled from a column of typed numbers or dates, whose type already gives its kind."""


@with_known_size
@dataclass(frozen=True)
class Partition:
    """The encoded rows of a partition that have a label and a weight."""

    values: Floats
    labels: Floats
    weights: Floats
    rows: Ints
    """The position of each row in the raw partition."""
    identifiers: dict[str, list[str | None]]
    draws: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """For a tree that holds rows out, each row's random number."""


@contextmanager
def located(location: str) -> Iterator[None]:
    """Prefix any ``DataError`` with the partition's name, since rows are numbered within it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In {location}: {error}") from None


@dataclass(frozen=True)
class Reader:
    hints: Hints
    y: str
    sample_weight: str | None
    exposure: str | None
    target: Target | None = None
    weight_unit: float = 1.0

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.y, self.sample_weight, self.exposure) if name is not None]

    def labelled(self, frame: Frame) -> tuple[Floats, Floats, Ints]:
        """The labels, weights and positions of the rows that have a label and a positive weight."""
        assert self.target
        labels = encode_target(self.target, frame.column(frame.find([self.y])[0]), self.hints)
        weights = given_weights(frame, self.sample_weight, self.hints) / self.weight_unit
        has_label = ~np.isnan(labels) & ((labels != UNSEEN) | (not self.target.classes))
        rows = np.flatnonzero(has_label & (weights > 0))
        if self.exposure is not None:
            exposures = given_weights(frame, self.exposure, self.hints, "exposure")
            labels = labels.copy()
            weights = weights * exposures
            labels[rows] = rates_of(labels[rows], exposures[rows], rows)
            rows = rows[weights[rows] > 0]
        return labels[rows], weights[rows], rows


def summarise_target(
    table: Any, reader: Reader, location: str, cap: int
) -> tuple[list[Summary], Floats]:
    """Summarise a partition's target: in all rows, and in the rows with a positive weight.

    Also returns the number of rows, their total weight, and the number with a positive weight.
    """
    with located(location):
        frame = as_frame(table)
        cells = frame.column(frame.find([reader.y])[0])
        weights = given_weights(frame, reader.sample_weight, reader.hints)
        every = summarise(cells, cap)
        weighted = every if weights.all() else summarise(cells.take(np.flatnonzero(weights)), cap)
        return [every, weighted], np.array([len(weights), weights.sum(), np.count_nonzero(weights)])


def target_unit(sample: Summary, reader: Reader) -> str:
    """Find the unit, such as kg, in a sample of a numeric target. Every partition must use it."""
    cells = sample.cells(reader.y)
    hints = reader.hints.for_column(reader.y)
    if form_of(cells) != "text" or spells_durations(cells, hints):
        return ""
    reading = read_with_any_unit(cells, "number", hints, Known(), np.empty(len(cells.data)))
    return reading.parsed.unit


def summarise_columns(
    table: Any, reader: Reader, location: str, names: list[str], in_full: set[str], cap: int
) -> list[Summary]:
    """Count the distinct cells of each named column, in a partition's labelled rows.

    Of typed numbers or dates only a few cells are read, unless the column is ``in_full``.
    """
    with located(location):
        frame = as_frame(table)
        rows = reader.labelled(frame)[2]
        summaries = []
        for name, column in zip(names, frame.find(names), strict=True):
            cells = frame.column(column)
            cells = cells if len(rows) == frame.n_rows else cells.take(rows)
            if form_of(cells) in ORDERED_KINDS and name not in in_full:
                if isinstance(cells.data, np.ndarray):
                    missing = np.isnan(cells.data)
                else:
                    missing = cells.data.is_null(nan_is_null=True).to_numpy()
                cells = cells.take(np.flatnonzero(~missing)[:_TYPED_SAMPLE])
            summaries.append(summarise(cells, cap))
        return summaries


def encode_part(
    table: Any, shared: tuple[Reader, Schema], location: str, identify: bool
) -> Partition:
    reader, schema = shared
    with located(location):
        frame = as_frame(table)
        labels, weights, rows = reader.labelled(frame)
        kept = frame if len(rows) == frame.n_rows else frame.take(rows)
        hints = Hints(None, reader.hints.missing, reader.hints.decimal, reader.hints.date_order)
        values = np.ascontiguousarray(Encoder(schema).encode(kept, hints, 1))
        identifiers = identifiers_of(frame, schema, rows) if identify else {}
        return Partition(values, labels, weights, rows, identifiers)
