"""Finding copied rows in a table that no worker can hold, from a sample of its distinct rows."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.hashing import hash_labelled, hash_unlabelled
from hedgerow._runtime.jit import Floats, Hashes
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.metadata import is_frequency_table
from hedgerow.distributed.passes import Lazy, compute, compute_sum, later, reduced, shared
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.repeats.copies import find_copies
from hedgerow.repeats.counting import (
    HashSample,
    merge_samples,
    repeats_by_class,
    row_hashes,
    sample_hashes,
)
from hedgerow.repeats.recognition import repeat_rate
from hedgerow.schema import Schema

_SAMPLE_CELLS = 500_000
"""The size of the sample: 4 MB, so that merging the partitions' samples is cheap."""
_LEAST_ROWS = 1_000
"""The smallest sample, so that a wide table still gives enough rows to judge by."""


class Copying(NamedTuple):
    rows_per_original: float = 1.0
    """The mean number of rows that an original and its copies make up, with counts written out."""
    repeat_rate: float = 1.0
    """If there are copies, the chance that a new row equals one of the originals."""


class _Sample(NamedTuple):
    values: Floats
    labels: Floats
    weights: Floats
    occurrences: Floats
    """The number of times that each distinct row occurs in the table."""


def has_repeats(table: DistributedTable) -> bool:
    """Whether enough of the table's rows repeat to matter, as one machine would judge it."""
    n_classes = len(table.schema.classes)

    def by_class(repeated: HashSample) -> Floats:
        given = shared(repeated)
        counted = [later(_by_class, part, given, n_classes=n_classes) for part in table.parts()]
        return compute_sum("Counting repeats", counted)

    sampled = [later(_hash_sample, part) for part in table.parts()]
    sample = compute("Looking for repeats", reduced(merge_samples, sampled), sampled)
    return sample.has_repeats(by_class if n_classes else None)


def _hashes(part: Partition) -> Hashes:
    return row_hashes(part.values, part.labels, range(len(part.values)))


def _hash_sample(part: Partition) -> HashSample:
    return sample_hashes(_hashes(part))


def _by_class(part: Partition, repeated: HashSample, n_classes: int) -> Floats:
    return repeats_by_class(repeated, _hashes(part), part.labels, n_classes)


def distributed_copying(table: DistributedTable, parts: list[Lazy]) -> Copying:
    """Estimate how often the table's rows were copied, from a sample of its distinct rows."""
    sampled, merged = _sampled(table, parts)
    return compute("Looking for copies", later(_copying, merged, schema=table.schema), sampled)


def lists_frequencies(table: DistributedTable, parts: list[Lazy]) -> bool:
    """Whether the table lists each combination of values once, as a frequency table does."""
    sampled, merged = _sampled(table, parts)
    return compute("Reading the weights", later(_lists_frequencies, merged), sampled)


def _lists_frequencies(sample: _Sample) -> bool:
    return bool(sample.occurrences.max() == 1) and is_frequency_table(sample.values, sample.labels)


def _sampled(table: DistributedTable, parts: list[Lazy]) -> tuple[list[Lazy], Lazy]:
    """Sample each partition lazily. Returns those samples, and the sample of the whole table."""
    size = max(_LEAST_ROWS, _SAMPLE_CELLS // (len(table.schema.features) + 3))
    sampled = [later(_sample, part, size=size) for part in parts]
    return sampled, reduced(_merge, sampled, size=size)


def _sample(part: Partition, size: int) -> _Sample:
    every_row = _Sample(part.values, part.labels, part.weights, np.ones(len(part.labels)))
    return _merge([every_row], size)


def _merge(samples: list[_Sample], size: int) -> _Sample:
    """Merge samples, keeping the distinct rows whose features have the ``size`` lowest hashes."""
    values, labels, weights, occurrences = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*samples, strict=True)
    )
    hashes = hash_unlabelled(values)
    rows = np.flatnonzero(hashes <= np.unique(hashes)[:size].max(initial=0))
    keys = hashes[rows] + hash_labelled(values, labels, ())[rows]
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    sums = (np.bincount(codes, amounts[rows]).astype(float) for amounts in (weights, occurrences))
    return _Sample(values.take(rows[firsts], axis=1), labels[rows[firsts]], *sums)


def _copying(sample: _Sample, schema: Schema) -> Copying:
    values, labels, weights, occurrences = sample
    are_counts = schema.weight_kind == "counts"
    sampling = Sampling(weights if are_counts else occurrences, are_counts_given=are_counts)
    are_classes = bool(schema.classes)
    coverage = occurrences.sum() / schema.n_rows
    copies = find_copies(values, schema.n_categories, labels, are_classes, sampling, coverage)
    if copies is None:
        return Copying()
    return Copying(copies.row_weight, repeat_rate(copies.n_originals))
