"""A training table on the workers, with the schema that one machine would give it."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from hedgerow import limits
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Frame, Hints, as_frame
from hedgerow.codebook.frames.cells import Cells
from hedgerow.codebook.infer import Inferred, named_like_identifier
from hedgerow.codebook.leakage import sampled_rows
from hedgerow.codebook.learn import (
    Task,
    announced,
    check_labelled,
    describe_columns,
    kinds_by_position,
    note_leakage,
    weight_unit,
)
from hedgerow.codebook.target import find_classes
from hedgerow.core.metadata import Metadata, check_has_features
from hedgerow.distributed import passes, reading, summaries
from hedgerow.distributed.passes import Lazy, compute, later, reduced
from hedgerow.distributed.reading import Partition, Reader
from hedgerow.distributed.source import EXPOSURE, WEIGHT, PartitionSource, from_dask
from hedgerow.distributed.summaries import Summary
from hedgerow.distributed.trees.bins import Survey, survey_partitions
from hedgerow.errors import DataError, HedgerowError, quote
from hedgerow.schema import CATEGORICAL_KINDS, Column, Kind, Schema, Target


@dataclass(frozen=True)
class DistributedTable:
    schema: Schema
    source: PartitionSource
    reader: Reader
    survey: Survey
    sizes: Ints
    """The number of rows in each raw partition. ``survey.sizes`` counts only the training rows."""
    total_weight: float
    kept_parts: list[Lazy] | None = None

    def kept(self) -> "DistributedTable":
        """Encode the partitions once and keep them on the workers, for a fit of many passes."""
        return replace(self, kept_parts=passes.persisted(self.parts()))

    def parts(self, identify: bool = False) -> list[Lazy]:
        """The lazy encoded partitions. Unless they are kept, each call encodes them again."""
        if self.kept_parts and not identify:
            return self.kept_parts
        return _encoded(self.source, self.reader, self.schema, identify)

    def sample(self, rows: Ints, parts: list[Lazy]) -> Lazy:
        """Gather the training rows at these positions, in this order, into one lazy partition."""
        starts = self.survey.first_rows
        order = np.argsort(rows)
        chosen = np.split(rows[order], np.searchsorted(rows[order], starts[1:]))
        pieces = [
            later(take, part, rows=some - start)
            for part, some, start in zip(parts, chosen, starts, strict=True)
            if len(some)
        ]
        return later(take, later(join, pieces), rows=np.argsort(order))


def take(part: Partition, rows: Ints) -> Partition:
    names = {name: [cells[row] for row in rows] for name, cells in part.identifiers.items()}
    values = part.values.take(rows, axis=1)
    return Partition(values, part.labels[rows], part.weights[rows], part.rows[rows], names)


def join(parts: list[Partition]) -> Partition:
    values, labels, weights, rows = (
        np.concatenate([getattr(part, name) for part in parts], axis=-1)
        for name in ("values", "labels", "weights", "rows")
    )
    identifiers = {
        name: [cell for part in parts for cell in part.identifiers[name]]
        for name in parts[0].identifiers
    }
    return Partition(values, labels, weights, rows, identifiers)


def _encoded(source: PartitionSource, reader: Reader, schema: Schema, identify: bool) -> list[Lazy]:
    shared = passes.shared((reader, replace(schema, named=True)))
    return source.map(reading.encode_part, None, shared, identify=identify)


def read_distributed(
    table: Any, y: Any, task: Task, hints: Hints, metadata: Metadata
) -> DistributedTable:
    """Learn a Dask table's schema in three passes: the target, the columns, the encoded values."""
    if metadata.groups is not None or metadata.time is not None:
        raise HedgerowError("groups and time are not supported on a cluster.")
    source, y, metadata = from_dask(table, y, metadata)
    header = as_frame(Frame(source.names, 0, lambda _: []))
    kinds = kinds_by_position(header, hints, y)
    target_position = header.find([y], "target column")[0]
    weight_name, exposure_name = (
        None if name is None else source.names[header.find([name])[0]]
        for name in (metadata.sample_weight, metadata.exposure)
    )
    reader = Reader(hints, source.names[target_position], weight_name, exposure_name)
    reader, sizes, total_weight = _read_target(source, reader, task, kinds.get(target_position))
    given = {
        name: "ignore" if name in (weight_name, exposure_name) else kinds.get(position)
        for position, name in enumerate(source.names)
    }
    given = {name: kind for name, kind in given.items() if name not in (reader.y, WEIGHT, EXPOSURE)}
    if not given:
        raise DataError(f"The table has no column but the target, {quote(reader.y)}.")
    found = _read_columns(source, reader, given, int(sizes.sum()))
    schema = Schema(tuple(item.column for item in found), reader.target, source.named, 0)
    check_has_features(schema)

    surveyed = survey_partitions(_encoded(source, reader, schema, False), schema)
    n_rows = int(surveyed.sizes.sum())
    assert reader.target
    n_unlabelled = reader.target.gaps if task == "classes" else int(sizes.sum()) - n_rows
    never_negative = task == "numbers" and surveyed.lowest_target >= 0
    target = replace(reader.target, gaps=n_unlabelled, never_negative=never_negative)
    check_labelled(target, n_rows)
    announced(found)
    columns = tuple(_with_surveyed_range(schema, column, surveyed) for column in schema.columns)
    schema = replace(schema, columns=columns, target=target, n_rows=n_rows)
    if weight_name is not None:
        weight_column = None if weight_name == WEIGHT else weight_name
        schema = replace(schema, is_weighted=True, weight_column=weight_column)
    if exposure_name is not None:
        exposure_column = None if exposure_name == EXPOSURE else exposure_name
        schema = replace(schema, has_exposure=True, exposure_column=exposure_column)
    return DistributedTable(schema, source, reader, surveyed, sizes, total_weight)


def with_leakage_notes(table: DistributedTable, parts: list[Lazy]) -> Lazy:
    """The lazy schema, with a note on each column that predicts the target almost perfectly."""
    sample = table.sample(sampled_rows(table.schema.n_rows), parts)
    return later(_noted, sample, schema=table.schema)


def _noted(sample: Partition, schema: Schema) -> Schema:
    return note_leakage(schema, sample.values, sample.labels, np.arange(len(sample.labels)))


def _with_surveyed_range(schema: Schema, column: Column, surveyed: Survey) -> Column:
    if column.low is None:
        return column
    feature = schema.feature_index[column.name]
    return replace(
        column,
        low=float(surveyed.lows[feature]) + 0.0,  # never -0
        high=float(surveyed.highs[feature]) + 0.0,
        gaps=int(surveyed.n_missing[feature]),
    )


def _merge_each(parts: list[list[Summary]], cap: int) -> list[Summary]:
    return [summaries.merge(list(column), cap) for column in zip(*parts, strict=True)]


def _read_target(
    source: PartitionSource, reader: Reader, task: Task, kind: Kind | None
) -> tuple[Reader, Ints, float]:
    cap = 10 * limits.CLASSES if task == "classes" else limits.CLASSES
    parts = source.map(reading.summarise_target, reader.columns, reader=reader, cap=cap)
    merged = reduced(_merge_each, [part[0] for part in parts], cap=cap)
    results = [merged, *(part[1] for part in parts)]
    (every, weighted), *figures = compute("Reading the target", results, parts)
    sizes, weights, n_positive = np.transpose(figures)
    if not sizes.sum():
        raise DataError("The table has no rows (0 samples) to learn from.")
    unit = weight_unit(float(weights.sum()), int(n_positive.sum()))
    target = Target(reader.y, dtype="float64")
    if task == "classes":
        weighs = np.isin(np.arange(len(every.values)), _codes_in(weighted, every))
        cells = replace(every.cells(reader.y), exact=not source.target_in_table)
        target = find_classes(cells, reader.hints, kind, weighs & (every.counts > 0))[0]
    else:
        target = replace(target, unit=reading.target_unit(every, reader))
    if reader.exposure is not None:  # so that the weights keep the exposure's unit
        unit = float(weights.sum() / n_positive.sum())
    elif reader.hints.keeps_weight_unit:
        unit = 1.0
    reader = replace(reader, target=target, weight_unit=unit)
    return reader, sizes.astype(np.int64), float(weights.sum()) / unit


def _codes_in(some: Summary, every: Summary) -> list[int]:
    occurring = set(compress(some.values.to_pylist(), some.counts))
    return [code for code, value in enumerate(every.values.to_pylist()) if value in occurring]


def _read_columns(
    source: PartitionSource, reader: Reader, kinds: dict[str, Kind | None], n_rows: int
) -> list[Inferred]:
    """Infer each column's kind and categories from a sample of its distinct cells.

    A column that turns out to need all its distinct cells gets a second pass.
    """
    names = list(kinds)
    wanted = [name for name in names if kinds[name] != "ignore"]
    in_full = {
        name
        for name in wanted
        if kinds[name] in CATEGORICAL_KINDS or (not kinds[name] and named_like_identifier(name))
    }
    known: dict[str, Summary] = {}

    def fetch(feature: int) -> tuple[Cells, Floats]:
        cells = known[names[feature]].cells(names[feature])
        return cells, np.empty(len(cells.data))

    for cap in (summaries.CAP, 2 * limits.CATEGORIES):
        settings = {"reader": reader, "names": wanted, "in_full": in_full, "cap": cap}
        parts = source.map(reading.summarise_columns, [*wanted, *reader.columns], **settings)
        merged = compute("Reading the columns", reduced(_merge_each, parts, cap=cap), parts)
        known |= zip(wanted, merged, strict=True)
        found = describe_columns(names, list(kinds.values()), fetch, reader.hints, ThreadPool())
        sampled = {name for name, summary in known.items() if not summary.whole}
        unsure = [item.column for item in found if item.column.name in sampled]
        wanted = [
            column.name
            for column in unsure
            if column.categories
            or (column.identifier and column.name in in_full and n_rows <= 2 * limits.CATEGORIES)
        ]
        if not wanted:
            break
    return found
