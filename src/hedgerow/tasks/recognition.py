"""Making a model's row sketch, and finding its training rows in another table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import scrambled
from hedgerow._runtime.jit import Flags, Floats, Hashes, expect, kernel, run
from hedgerow.schema import UNSEEN, RowFilter, Schema, fingerprint_of
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.drift.summary import summarise
from hedgerow.tasks.model import Model
from hedgerow.tasks.repeats import MOST_HASHES, CountedRows, HashSample, count_rows, row_hashes

AnyModel = TypeVar("AnyModel", bound=Model)
Bytes = NDArray[np.uint8]

MOST_FILTER_BYTES = MOST_HASHES * 10 // 8
"""A full filter has ten bits for each row."""
N_PROBES = 7
"""The bits that each row sets."""
_BITS_PER_ROW = 24
_EVERY_HASH, _LOW_HALF = 2**64 - 1, 2**32 - 1
MANY_REPEATS = 0.2
"""With fewer, it hardly matters to the repeat rate whether they are copies."""
_SIGNIFICANCE = 1e-4


def feature_sets(schema: Schema, used: Sequence[int]) -> list[tuple[int, ...]]:
    """The features of each filter in a model's sketch."""
    every = tuple(range(len(schema.features)))
    return [every, tuple(used)] if 0 < len(used) < len(every) else [every]


def filter_of(sample: HashSample, features: tuple[int, ...]) -> RowFilter:
    n_bytes = min(MOST_FILTER_BYTES, max(16, len(sample.hashes) * _BITS_PER_ROW // 8))
    bits = np.zeros(n_bytes, np.uint8)
    _probe(sample.hashes, bits, True)
    highest = int(sample.hashes[-1]) if len(sample.hashes) == MOST_HASHES else _EVERY_HASH
    return RowFilter(features, sample.checksum, bits.tobytes(), highest, repeat_rate(sample.counts))


def repeat_rate(counts: Floats) -> float:
    """After Good and Turing: a new row is unlike all others as often as a training row was."""
    return round(max(0.0, 1 - int(np.count_nonzero(counts <= 1)) / (float(counts.sum()) + 1)), 9)


def _probe(hashes: Hashes, bits: Bytes, may_set: bool) -> Flags:
    """Whether each row's bits are all set in a filter, after setting them if asked."""
    found = np.empty(len(hashes), np.bool_)
    expect(N_PROBES * len(hashes))
    run(_probe_rows, hashes, bits, int(may_set), found)
    return found


@kernel
def _probe_rows(hashes: Hashes, bits: Bytes, may_set: int, found: Flags) -> None:
    """A row's bits come from the halves of one hash (Kirsch and Mitzenmacher 2006)."""
    for row in range(len(hashes)):
        mixed: Any = np.uint64(scrambled(hashes[row])).view(np.int64)
        first, step, all_set = mixed & _LOW_HALF, mixed >> 32 & _LOW_HALF, 1
        for turn in range(N_PROBES):
            bit = (first + turn * step & _LOW_HALF) * 8 * len(bits) >> 32
            byte = bits[np.uint64(bit >> 3)] | may_set << (bit & 7)
            bits[np.uint64(bit >> 3)], all_set = byte, all_set & byte >> (bit & 7)
        found[row] = all_set


def with_sketch(
    model: AnyModel, values: Floats, targets: Floats, rows: CountedRows | None = None
) -> AnyModel:
    """The same model, with a sketch and a summary of its training rows in its schema."""
    schema, rows, shares = model.schema, rows or count_rows(values, targets), None
    if rows.every.distinct_share < 1 - MANY_REPEATS and (
        copies := find_copies(
            rows.values, schema.n_categories, rows.targets, bool(schema.classes), rows.counts
        )
    ):
        # Copies say nothing of how often rows repeat by chance.
        shares = (copies.n_originals / copies.weights)[copies.distinct]
    filters = [
        filter_of(rows.sample(each, shares), each) for each in feature_sets(schema, model.used)
    ]
    schema = replace(schema, summary=summarise(schema, values), row_filters=tuple(filters))
    return replace(model, schema=schema)


def with_filters(model: AnyModel, filters: tuple[RowFilter, ...]) -> AnyModel:
    return replace(model, schema=replace(model.schema, row_filters=filters))


def is_training_table(
    schema: Schema, values: Floats, targets: Floats, features: Sequence[int]
) -> bool:
    """Whether these are all the training rows and no others, in any order.

    A model from a format 1 file knows only its targets in their order, and its features' ranges.
    """
    if schema.row_filters:
        every = schema.row_filters[0]
        return int(row_hashes(values, targets, every.features).sum()) == every.checksum
    return fingerprint_of(targets) == schema.fingerprint and all(
        UNSEEN not in values[feature]
        if column.categories
        else column.high == np.nanmax(values[feature], initial=-np.inf)
        for feature, column in enumerate(schema.features)
        if feature in features
    )


@dataclass(frozen=True)
class Overlap:
    """The training rows among the rows of a table."""

    n_rows: int
    is_new: Flags
    """The rows that surely are not training rows."""
    is_exact: bool = True
    """False if ``n_rows`` is estimated from a sample, in which all the new rows then lie."""


def find_overlap(row_filter: RowFilter, values: Floats, targets: Floats) -> Overlap | None:
    """None unless clearly more rows match the training rows than new rows would by chance."""
    hashes = row_hashes(values, targets, row_filter.features)
    if int(hashes.sum()) == row_filter.checksum:
        return Overlap(len(hashes), np.zeros(len(hashes), np.bool_))
    covered = np.flatnonzero(hashes <= np.uint64(row_filter.highest_hash))
    distinct, inverse = np.unique(hashes[covered], return_inverse=True)
    bits = np.frombuffer(row_filter.bits, np.uint8).copy()
    found, false_rate = _probe(distinct, bits, False), float(np.unpackbits(bits).mean()) ** N_PROBES
    chance = row_filter.repeat_rate + (1 - row_filter.repeat_rate) * false_rate
    # The distinct rows must show it too, so that one much-repeated row cannot settle it. Where
    # many repeat by chance they cannot, since the rate is that of rows and not of distinct ones.
    matches = found[inverse]
    if not _exceeds(int(matches.sum()), len(matches), chance) or not (
        chance > MANY_REPEATS or _exceeds(int(found.sum()), len(found), chance)
    ):
        return None
    is_new = np.zeros(len(hashes), np.bool_)
    is_new[covered[~matches]] = True
    n_rows = max(1, round(len(hashes) * (1 - (1 - matches.mean()) / (1 - false_rate))))
    if row_filter.highest_hash == _EVERY_HASH:
        return Overlap(int(matches.sum()), is_new)
    return Overlap(n_rows, is_new, is_exact=False)


def _exceeds(n_matches: int, n_rows: int, chance: float) -> bool:
    """By Chernoff's bound. The chance is an estimate, so its odds are first doubled."""
    chance = 2 * chance / (1 + chance)
    if n_matches <= chance * n_rows:
        return False
    share = n_matches / n_rows
    divergence = share * math.log(share / chance)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance))
    return n_rows * divergence > -math.log(_SIGNIFICANCE)
