"""What a worker does with one raw partition."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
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

_GLIMPSE = 50


@with_known_size
@dataclass(frozen=True)
class Partition:
    """The encoded rows of a partition that have a label and a weight."""

    values: Floats
    labels: Floats
    weights: Floats
    rows: Ints
    """Their positions in the partition."""
    identifiers: dict[str, list[str | None]]


@contextmanager
def located(location: str) -> Iterator[None]:
    """Rows are numbered within a partition, so errors say which."""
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
        """The labels and weights of the rows that count, and their positions."""
        assert self.target
        labels = encode_target(self.target, frame.column(frame.find([self.y])[0]), self.hints)
        weights = given_weights(frame, self.sample_weight, self.hints) / self.weight_unit
        has_label = ~np.isnan(labels) & ((labels != UNSEEN) | (not self.target.classes))
        rows = np.flatnonzero(has_label & (weights > 0))
        if self.exposure is not None:
            exposures = given_weights(frame, self.exposure, self.hints, "exposure")
            labels, weights = labels.copy(), weights * exposures
            labels[rows] = rates_of(labels[rows], exposures[rows], rows)
            rows = rows[weights[rows] > 0]
        return labels[rows], weights[rows], rows


def summarise_target(
    table: Any, reader: Reader, location: str, cap: int
) -> tuple[list[Summary], Floats]:
    """Summaries of all labels and of those that weigh something; the rows' number and weights."""
    with located(location):
        frame = as_frame(table)
        cells = frame.column(frame.find([reader.y])[0])
        weights = given_weights(frame, reader.sample_weight, reader.hints)
        every = summarise(cells, cap)
        weighing = every if weights.all() else summarise(cells.take(np.flatnonzero(weights)), cap)
        return [every, weighing], np.array([len(weights), weights.sum(), np.count_nonzero(weights)])


def target_unit(sample: Summary, reader: Reader) -> str:
    """The unit, such as kg, of a sample of a numeric target. Every partition is then held to it."""
    cells, hints = sample.cells(reader.y), reader.hints.for_column(reader.y)
    if form_of(cells) != "text" or spells_durations(cells, hints):
        return ""
    reading = read_with_any_unit(cells, "number", hints, Known(), np.empty(len(cells.data)))
    return reading.parsed.unit


def summarise_columns(
    table: Any, reader: Reader, location: str, names: list[str], in_full: set[str], cap: int
) -> list[Summary]:
    """A column that is typed as numbers or dates needs only a glimpse, unless it is ``in_full``."""
    with located(location):
        frame = as_frame(table)
        rows, summaries = reader.labelled(frame)[2], []
        for name, column in zip(names, frame.find(names), strict=True):
            cells = frame.column(column)
            cells = cells if len(rows) == frame.n_rows else cells.take(rows)
            if form_of(cells) in ORDERED_KINDS and name not in in_full:
                if isinstance(cells.data, np.ndarray):
                    missing = np.isnan(cells.data)
                else:
                    missing = cells.data.is_null(nan_is_null=True).to_numpy()
                cells = cells.take(np.flatnonzero(~missing)[:_GLIMPSE])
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
