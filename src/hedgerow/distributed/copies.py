"""Finding copies in a table that no worker can hold, from a sample of its distinct rows."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.hashing import hash_labelled
from hedgerow._runtime.jit import Floats
from hedgerow.distributed.passes import Lazy, compute, later, reduced
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.schema import Schema
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.copies.detect import is_listed_by_chance
from hedgerow.tasks.recognition import repeat_rate

_SAMPLE_CELLS, _LEAST_ROWS = 500_000, 1_000


class Copying(NamedTuple):
    row_weight: float = 1.0
    """The mean weight of an original together with its copies."""
    repeats_rows: bool = False
    """Whether copies are rows of their own, and not only weights."""
    repeat_rate: float = 1.0
    """If so, the chance that a new row equals one of the originals."""


class _Sample(NamedTuple):
    values: Floats
    labels: Floats
    weights: Floats
    listings: Floats
    """How many rows of the table each stands for."""


def distributed_copying(table: DistributedTable, parts: list[Lazy]) -> Copying:
    size = max(_LEAST_ROWS, _SAMPLE_CELLS // (len(table.schema.features) + 3))
    sampled = [later(_sample, part, size=size) for part in parts]
    merged = reduced(_merge, sampled, size=size)
    found = later(_copying, merged, schema=table.schema, lightest=table.survey.lightest)
    return compute("Looking for copies", found, sampled)


def _sample(part: Partition, size: int) -> _Sample:
    every_row = _Sample(part.values, part.labels, part.weights, np.ones(len(part.labels)))
    return _merge([every_row], size)


def _merge(samples: list[_Sample], size: int) -> _Sample:
    """The distinct rows whose features have the ``size`` lowest hashes, under all their labels."""
    values, labels, weights, listings = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*samples, strict=True)
    )
    hashes = hash_labelled(values, np.zeros(len(labels)), range(len(values)))
    rows = np.flatnonzero(hashes <= np.unique(hashes)[:size].max(initial=0))
    keys = hashes[rows] + hash_labelled(values, labels[rows], ())
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    sums = (np.bincount(codes, amounts[rows]).astype(float) for amounts in (weights, listings))
    return _Sample(values.take(rows[firsts], axis=1), labels[rows[firsts]], *sums)


def _copying(sample: _Sample, schema: Schema, lightest: float) -> Copying:
    values, labels, weights, listings = sample
    is_survey = lightest != 1 and is_listed_by_chance(listings)
    counts, n_listed = listings if is_survey else weights, listings.sum()
    are_classes, coverage = bool(schema.classes), n_listed / schema.n_rows
    copies = find_copies(values, schema.n_categories, labels, are_classes, counts, coverage)
    if copies is None and not is_survey:
        return Copying()
    originals = listings if copies is None else copies.n_originals
    row_weight = float(weights.sum() / originals.sum())
    return Copying(row_weight, bool(originals.sum() < n_listed), repeat_rate(originals))
