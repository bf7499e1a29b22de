"""Bloom filters of a model's training rows, and finding those rows in another table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import scrambled
from hedgerow._runtime.jit import Flags, Floats, Hashes, expect, kernel, run
from hedgerow.codebook import Training
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.model import AnyModel
from hedgerow.errors import DataError
from hedgerow.repeats.copies import find_copies
from hedgerow.repeats.counting import MOST_HASHES, CountedRows, HashSample, checksum_of, row_hashes
from hedgerow.schema import UNSEEN, RowFilter, Schema, fingerprint_of

Bytes = NDArray[np.uint8]

_BITS_PER_ROW = 10
"""With this many bits, a filter mistakes under 1% of new rows for training rows."""
_BITS_PER_ROW_IF_SMALL, _BITS_IF_SMALL = 24, 192_000
"""A small table can afford a filter that hardly ever errs."""
MOST_FILTER_BYTES = MOST_HASHES * _BITS_PER_ROW // 8
N_PROBES = 7
"""The bits that each row sets: the best number for ten bits per row."""
_EVERY_HASH, _LOW_HALF = 2**64 - 1, 2**32 - 1
MANY_REPEATS = 0.2
"""Below this share of repeated rows, it hardly matters to the repeat rate if they are copies."""
_FEW_REPEATS = 0.05
"""If no more of the new rows equal a training row, leaving those out hardly biases a score."""
_SIGNIFICANCE = 1e-4
"""The level of the test for training rows. It is strict, as a false alarm can refuse a table."""


def feature_sets(schema: Schema, used: Sequence[int]) -> list[tuple[int, ...]]:
    """The features that each of a model's filters covers: all, and then the used ones if fewer."""
    every = tuple(range(len(schema.features)))
    return [every, tuple(used)] if 0 < len(used) < len(every) else [every]


def filter_of(sample: HashSample, features: tuple[int, ...]) -> RowFilter:
    """Build the Bloom filter of the hashes in a sample."""
    n_rows = len(sample.hashes)
    n_bits = max(n_rows * _BITS_PER_ROW, min(n_rows * _BITS_PER_ROW_IF_SMALL, _BITS_IF_SMALL))
    bits = np.full(max(16, n_bits // 8), 0, np.uint8)
    _probe(sample.hashes, bits, True)
    highest = int(sample.hashes[-1]) if len(sample.hashes) == MOST_HASHES else _EVERY_HASH
    return RowFilter(features, sample.checksum, bits.tobytes(), highest, repeat_rate(sample.counts))


def repeat_rate(counts: Floats) -> float:
    """The chance that a new row equals some training row, by the Good-Turing estimate."""
    return round(max(0.0, 1 - int(np.count_nonzero(counts <= 1)) / (float(counts.sum()) + 1)), 9)


def _probe(hashes: Hashes, bits: Bytes, may_set: bool) -> Flags:
    """Whether each row's bits are all set in a filter, after setting them if asked."""
    found = np.empty(len(hashes), np.bool_)
    expect(N_PROBES * len(hashes))
    run(_probe_rows, hashes, bits, int(may_set), found)
    return found


@kernel
def _probe_rows(hashes: Hashes, bits: Bytes, may_set: int, found: Flags) -> None:
    """Test each row's bits in a Bloom filter, after setting them if ``may_set`` is 1.

    The positions come from the two halves of one hash (Kirsch and Mitzenmacher 2006).
    """
    for row in range(len(hashes)):
        mixed: Any = np.uint64(scrambled(hashes[row])).view(np.int64)
        first = mixed & _LOW_HALF
        step = mixed >> 32 & _LOW_HALF
        all_set = 1
        for turn in range(N_PROBES):
            bit = (first + turn * step & _LOW_HALF) * 8 * len(bits) >> 32
            byte = bits[np.uint64(bit >> 3)] | may_set << (bit & 7)
            bits[np.uint64(bit >> 3)], all_set = byte, all_set & byte >> (bit & 7)
        found[row] = all_set


class RowFilters:
    """The Bloom filters of some training rows. That of all the features needs no model."""

    def __init__(self, schema: Schema, rows: CountedRows) -> None:
        self._rows = rows
        self._shares = None
        sampling = Sampling(rows.counts, are_counts_given=schema.weight_kind == "counts")
        if rows.every.distinct_share < 1 - MANY_REPEATS and (
            copies := find_copies(
                rows.values, schema.n_categories, rows.targets, bool(schema.classes), sampling
            )
        ):
            # Copies say nothing of how often rows repeat by chance.
            self._shares = (copies.n_originals / copies.counts)[copies.distinct]
        self._every = self._filter(tuple(range(len(schema.features))))
        self._rows = rows.without_hashes()

    def _filter(self, features: tuple[int, ...]) -> RowFilter:
        return filter_of(self._rows.sample(features, self._shares), features)

    def given_to(self, model: AnyModel) -> AnyModel:
        """Copy a model, so that it recognises these rows."""
        _, *fewer = feature_sets(model.schema, model.used)
        return with_filters(model, (self._every, *map(self._filter, fewer)))


def with_filters(model: AnyModel, filters: tuple[RowFilter, ...]) -> AnyModel:
    return replace(model, schema=replace(model.schema, row_filters=filters))


def is_training_table(schema: Schema, table: Training, features: Sequence[int]) -> bool:
    """Whether a table holds all of a model's training rows and no others, in any order.

    A model from a format 1 file knows only its targets in their order, and its features' ranges.
    """
    values, targets = table.values, table.labels
    if schema.row_filters:
        every = schema.row_filters[0]
        return _has_checksum(every, row_hashes(values, targets, every.features), table)
    return fingerprint_of(targets) == schema.fingerprint and all(
        UNSEEN not in values[feature]
        if column.categories
        else column.high == np.nanmax(values[feature], initial=-np.inf)
        for feature, column in enumerate(schema.features)
        if feature in features
    )


def _has_checksum(row_filter: RowFilter, hashes: Hashes, table: Training) -> bool:
    """Whether a table is the one that a filter was made of, with or without its counts."""
    checksums = checksum_of(hashes, None), checksum_of(hashes, table.sampling.counts)
    return row_filter.checksum in checksums


@dataclass(frozen=True)
class Overlap:
    """How many rows of a table are training rows, and which rows are surely new."""

    n_rows: int
    is_new: Flags


def find_overlap(row_filters: Sequence[RowFilter], table: Training) -> Overlap | None:
    """Find the rows of any of a model's training tables. None if there is no clear sign of any.

    A table that mixes them with new rows is refused unless the new ones can be picked out fairly.
    """
    n_rows = len(table.rows)
    matches = [(each, found) for each in row_filters if (found := _matches(each, table))]
    if not matches:
        return None
    is_training = np.any([found.is_training for _, found in matches], axis=0)
    is_checked = np.all([found.is_checked for _, found in matches], axis=0)
    is_new = is_checked & ~is_training
    if not is_new.any():
        return Overlap(n_rows, is_new)
    repeat_rate = max(each.repeat_rate for each, _ in matches)
    if not is_checked.all():
        cause = "it was trained on too many rows to remember each one"
    elif repeat_rate > _FEW_REPEATS:
        cause = f"about {repeat_rate:.0%} of new rows equal a training row by chance"
    else:
        return Overlap(int(is_training.sum()), is_new)
    raise DataError(
        "This table mixes new rows with rows that the model was trained on, and the two cannot "
        f"be told apart: {cause}. Give only the new rows, or cross-validate (cv=10, --folds 10)."
    )


class _Matches(NamedTuple):
    is_training: Flags
    is_checked: Flags
    """False for the rows that a filter of a sample says nothing about."""


def _matches(row_filter: RowFilter, table: Training) -> _Matches | None:
    """Find the rows that a filter recognises. None unless they are clearly more than by chance."""
    hashes = row_hashes(table.values, table.labels, row_filter.features)
    if _has_checksum(row_filter, hashes, table):
        every_row = np.ones(len(hashes), np.bool_)
        return _Matches(every_row, every_row)
    is_checked = hashes <= np.uint64(row_filter.highest_hash)
    distinct, inverse = np.unique(hashes[is_checked], return_inverse=True)
    bits = np.frombuffer(row_filter.bits, np.uint8).copy()
    found = _probe(distinct, bits, False)
    false_rate = float(np.unpackbits(bits).mean()) ** N_PROBES
    chance = row_filter.repeat_rate + (1 - row_filter.repeat_rate) * false_rate
    # The distinct rows must show it too, so that one much-repeated row cannot settle it. Where
    # many repeat by chance they cannot, since the rate is that of rows and not of distinct ones.
    matches = found[inverse]
    if not _exceeds(int(matches.sum()), len(matches), chance) or not (
        chance > MANY_REPEATS or _exceeds(int(found.sum()), len(found), chance)
    ):
        return None
    is_training = np.zeros(len(hashes), np.bool_)
    is_training[is_checked] = matches
    return _Matches(is_training, is_checked)


def _exceeds(n_matches: int, n_rows: int, chance: float) -> bool:
    """Whether significantly more rows match than ``chance`` predicts, by Chernoff's bound.

    The chance is an estimate, so its odds are first doubled.
    """
    chance = 2 * chance / (1 + chance)
    if n_matches <= chance * n_rows:
        return False
    share = n_matches / n_rows
    divergence = share * math.log(share / chance)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance))
    return n_rows * divergence > -math.log(_SIGNIFICANCE)
