"""Hashes of the training rows, and through them the rows that repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.hashing import groups_of, hash_labelled
from hedgerow._runtime.jit import Floats, Hashes, Ints, expect, kernel, run
from hedgerow.codebook import Training

MOST_HASHES = 19_200
_IGNORED_BITS = 12
"""A number that went through a text file may differ in its last bits."""
_WORTH_MERGING = 0.6
"""Equal rows are merged if that leaves no more than this share."""


class HashSample(NamedTuple):
    """The lowest distinct hashes of some rows. Samples of a table's parts merge into its own."""

    hashes: Hashes
    counts: Floats
    checksum: int

    @property
    def distinct_share(self) -> float:
        """About what share of all the rows would be left without repeats."""
        return len(self.hashes) / float(self.counts.sum())


def row_hashes(values: Floats, targets: Floats, features: Sequence[int]) -> Hashes:
    return hash_labelled(values, targets, features, _IGNORED_BITS)


def sample_hashes(hashes: Hashes, counts: Floats | None = None) -> HashSample:
    """Each row counts once, unless ``counts`` says otherwise. The checksum counts each once."""
    if counts is None:
        return _sample_sorted(np.sort(hashes), np.ones(len(hashes)))
    order = hashes.argsort()
    return _sample_sorted(hashes[order], counts[order])


def _sample_sorted(hashes: Hashes, counts: Floats) -> HashSample:
    """It overwrites both arrays."""
    expect(min(len(hashes), MOST_HASHES) // 4)
    checksum, size = int(hashes.sum()), run(_merge_runs, hashes, counts)
    return HashSample(hashes[:size].copy(), counts[:size].round(6), checksum)


@kernel
def _merge_runs(hashes: Hashes, counts: Floats) -> int:
    """Merge equal neighbours in place, keeping ``MOST_HASHES`` at most. Returns how many."""
    size = 0
    for i in range(len(hashes)):
        if size and hashes[i] == hashes[size - 1]:
            counts[size - 1] += counts[i]
        elif size == MOST_HASHES:
            break
        else:
            hashes[size], counts[size], size = hashes[i], counts[i], size + 1
    return size


def merge_samples(samples: Sequence[HashSample]) -> HashSample:
    hashes, counts, checksums = zip(*samples, strict=True)
    merged = sample_hashes(np.concatenate(hashes), np.concatenate(counts))
    return merged._replace(checksum=sum(checksums) % 2**64)


@dataclass(frozen=True)
class CountedRows:
    """A table's encoded rows. Where many repeat, only the first of each is kept, with its count."""

    values: Floats
    targets: Floats
    every: HashSample
    """Of the hashes of all the features."""
    has_repeats: bool
    first_rows: Ints | None = None
    counts: Floats | None = None

    def sample(self, features: Sequence[int], shares: Floats | None = None) -> HashSample:
        """Of the whole table's hashes of some features. A row may count for only its share."""
        if len(features) == len(self.values) and shares is None:
            return self.every
        hashes = row_hashes(self.values, self.targets, features)
        if self.counts is None:
            return sample_hashes(hashes, shares)
        sample = sample_hashes(hashes, self.counts if shares is None else self.counts * shares)
        return sample._replace(checksum=int(hashes @ self.counts.astype(np.uint64)))

    def as_weights(self, training: Training) -> Training:
        """The same table with the counts for weights, unless it has weights of its own."""
        if self.first_rows is None or self.counts is None or training.schema.is_weighted:
            return training
        rows = training.rows[self.first_rows]
        return replace(
            training, values=self.values, labels=self.targets, weights=self.counts, rows=rows
        )


def count_rows(values: Floats, targets: Floats) -> CountedRows:
    hashes = row_hashes(values, targets, range(len(values)))
    ordered = np.sort(hashes)
    has_repeats = bool(np.count_nonzero(ordered[1:] == ordered[:-1]))
    every = _sample_sorted(ordered, np.ones(len(ordered)))
    if every.distinct_share <= _WORTH_MERGING:
        groups = groups_of(hashes)
        counts = np.bincount(groups).astype(float)
        first_rows = np.empty(len(counts), np.int64)
        expect(values.size // 4)
        if run(_find_firsts, writable(values, float), writable(targets, float), groups, first_rows):
            distinct = values.take(first_rows, axis=1), targets[first_rows]
            return CountedRows(*distinct, every, has_repeats, first_rows, counts)
    return CountedRows(values, targets, every, has_repeats)


@kernel
def _find_firsts(values: Floats, targets: Floats, groups: Ints, first_rows: Ints) -> bool:
    """Find each group's first row, and return whether all its rows are exactly alike."""
    for row in range(len(groups) - 1, -1, -1):
        first_rows[np.uint64(groups[row])] = row
    n_different = 0
    for feature in range(len(values) + 1):
        cells = values[feature] if feature < len(values) else targets
        for row in range(len(groups)):
            own, first = cells[row], cells[np.uint64(first_rows[np.uint64(groups[row])])]
            n_different += int((own < first) | (own > first) | ((own != own) != (first != first)))
    return n_different == 0
