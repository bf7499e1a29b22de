"""The row sketch of a model whose training rows are on the workers."""

from dataclasses import replace

from hedgerow.distributed.copies import copying_across
from hedgerow.distributed.passes import Lazy, compute, later, reduced
from hedgerow.distributed.reading import Part
from hedgerow.distributed.table import SpreadTable
from hedgerow.recognition import (
    MANY_REPEATS,
    HashSample,
    Model,
    feature_sets,
    filter_of,
    merge_samples,
    row_hashes,
    sample_hashes,
    with_filters,
)


def with_sketch_across(model: Model, table: SpreadTable, parts: list[Lazy]) -> Model:
    sets = feature_sets(model.schema, model.used)
    sampled = [later(_sample, part, sets=sets) for part in parts]
    samples = compute("Sketching the rows", reduced(_merge, sampled), sampled)
    every, *others = map(filter_of, samples, sets)
    if every.repeat_rate > MANY_REPEATS:  # copies say nothing of how often rows repeat by chance
        by_chance = copying_across(table, parts).repeat_rate
        every = replace(every, repeat_rate=min(every.repeat_rate, by_chance))
    return with_filters(model, (every, *others))


def _sample(part: Part, sets: list[tuple[int, ...]]) -> list[HashSample]:
    return [sample_hashes(row_hashes(part.values, part.labels, features)) for features in sets]


def _merge(parts: list[list[HashSample]]) -> list[HashSample]:
    return [merge_samples(samples) for samples in zip(*parts, strict=True)]
