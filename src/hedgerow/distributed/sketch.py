"""The row sketch and the drift summary of a model whose training rows are on the workers."""

from dataclasses import replace
from typing import Any

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import as_frame
from hedgerow.core.model import AnyModel
from hedgerow.distributed.copies import distributed_copying
from hedgerow.distributed.passes import (
    Lazy,
    added_by_key,
    compute,
    compute_sum,
    later,
    reduced,
    shared,
)
from hedgerow.distributed.reading import Partition, Reader
from hedgerow.distributed.table import DistributedTable
from hedgerow.drift.left_out import count_left_out, with_left_out
from hedgerow.drift.summary import (
    SUMMARY_ROWS,
    count_categories,
    histograms_of,
    sample_rows,
    with_sizes,
    with_summary,
)
from hedgerow.repeats.counting import HashSample, merge_samples, row_hashes, sample_hashes
from hedgerow.repeats.recognition import (
    MANY_REPEATS,
    feature_sets,
    filter_of,
    with_filters,
)
from hedgerow.schema import Histogram, Schema


def with_distributed_sketch(
    model: AnyModel, table: DistributedTable, parts: list[Lazy]
) -> AnyModel:
    """Add to a model the histograms that detect drift and the filters that recognise its rows."""
    sets = feature_sets(model.schema, model.used)
    are_counts = model.schema.weight_kind == "counts"
    sampled = [later(_sample, part, sets=sets, are_counts=are_counts) for part in parts]
    some = table.sample(sample_rows(model.schema.n_rows, SUMMARY_ROWS), parts)
    schema = shared(model.schema)
    counted = [later(_count_categories, part, schema) for part in parts]
    wanted = [
        reduced(_merge, sampled),
        later(_summarise, some, schema=model.schema),
        reduced(added_by_key, counted),
    ]
    samples, histograms, sizes = compute("Sketching the rows", wanted, sampled)
    summary = with_sizes(histograms, sizes)
    every, *others = map(filter_of, samples, sets)
    if every.repeat_rate > MANY_REPEATS:  # copies say nothing of how often rows repeat by chance
        by_chance = distributed_copying(table, parts).repeat_rate
        every = replace(every, repeat_rate=min(every.repeat_rate, by_chance))
    return with_filters(with_summary(model, summary), (every, *others))


def _summarise(part: Partition, schema: Schema) -> tuple[Histogram, ...]:
    return histograms_of(schema, part.values)


def _count_categories(part: Partition, schema: Schema) -> dict[int, Ints]:
    return count_categories(schema, part.values)


def _sample(part: Partition, sets: list[tuple[int, ...]], are_counts: bool) -> list[HashSample]:
    counts = part.weights if are_counts else None
    return [sample_hashes(row_hashes(part.values, part.labels, each), counts) for each in sets]


def _merge(parts: list[list[HashSample]]) -> list[HashSample]:
    return [merge_samples(samples) for samples in zip(*parts, strict=True)]


def with_distributed_left_out(model: AnyModel, table: DistributedTable) -> AnyModel:
    """Add to the model's drift summary the rows that had no label or no weight, if any."""
    if table.sizes.sum() == table.schema.n_rows:
        return model
    settings = shared((table.reader, replace(model.schema, named=True)))
    parts = [later(_count_left_out, part, settings) for part in table.source.load(None)]
    return with_left_out(model, compute_sum("Counting the rows left out", parts))


def _count_left_out(part: Any, settings: tuple[Reader, Schema]) -> Floats:
    reader, schema = settings
    frame = as_frame(part)
    return count_left_out(schema, frame, reader.labelled(frame)[2], reader.hints)
