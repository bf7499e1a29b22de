"""The row sketch of a model whose training rows are on the workers."""

from dataclasses import replace

from hedgerow.distributed.copies import distributed_copying
from hedgerow.distributed.passes import Lazy, compute, later, reduced
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.tasks.recognition import (
    MANY_REPEATS,
    AnyModel,
    HashSample,
    feature_sets,
    filter_of,
    merge_samples,
    row_hashes,
    sample_hashes,
    with_filters,
)


def with_distributed_sketch(
    model: AnyModel, table: DistributedTable, parts: list[Lazy]
) -> AnyModel:
    sets = feature_sets(model.schema, model.used)
    sampled = [later(_sample, part, sets=sets) for part in parts]
    samples = compute("Sketching the rows", reduced(_merge, sampled), sampled)
    every, *others = map(filter_of, samples, sets)
    if every.repeat_rate > MANY_REPEATS:  # copies say nothing of how often rows repeat by chance
        by_chance = distributed_copying(table, parts).repeat_rate
        every = replace(every, repeat_rate=min(every.repeat_rate, by_chance))
    return with_filters(model, (every, *others))


def _sample(part: Partition, sets: list[tuple[int, ...]]) -> list[HashSample]:
    return [sample_hashes(row_hashes(part.values, part.labels, features)) for features in sets]


def _merge(parts: list[list[HashSample]]) -> list[HashSample]:
    return [merge_samples(samples) for samples in zip(*parts, strict=True)]
