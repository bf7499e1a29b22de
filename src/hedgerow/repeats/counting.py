"""Hashes of the training rows, and through them the rows that repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.hashing import first_rows_of, groups_of, hash_labelled
from hedgerow._runtime.jit import Floats, Hashes, Ints, expect, kernel, run
from hedgerow.codebook import Training

MOST_HASHES = 1_000_000
"""A model recognises each of up to this many distinct training rows."""
_IGNORED_BITS = 12
"""The low bits that hashes ignore, since a trip through a text file may change them."""
_WORTH_MERGING = 0.6
"""Equal rows are merged if at most this share of the rows is left. Less gain repays no copy."""
_HARMLESS_SHARES = 0.002, 0.01
"""Repeats are ignored if, even as copies, they would cost no class more than this share of its
effective size. The second is for a large table, where the search for copies outlasts a fit."""
_LARGE_TABLE = 20_000
_CELLS_TO_WRITE_OUT = 5_000_000
"""The most cells that counts are expanded to, which bounds memory. Larger tables keep counts."""


class HashSample(NamedTuple):
    """The lowest distinct hashes of some rows, with their counts.

    Samples of parts can be merged.
    """

    hashes: Hashes
    counts: Floats
    checksum: int

    @property
    def distinct_share(self) -> float:
        """The estimated number of distinct rows, as a share of all the rows."""
        return len(self.hashes) / float(self.counts.sum())

    def has_repeats(self, by_class: Callable[["HashSample"], Floats] | None) -> bool:
        """Whether enough rows repeat to be searched for copies, overall or in any one class.

        ``by_class`` gives the table's ``repeats_by_class``, for the hashes that repeat.
        """
        is_repeated = self.counts > 1
        counts, n_sampled = self.counts[is_repeated], self.counts.sum()
        share = (counts * (counts - 1)).sum() / n_sampled
        harmless = _HARMLESS_SHARES[int(n_sampled > _LARGE_TABLE)]
        if by_class is None or not 0 < share <= harmless:
            return bool(share > harmless)
        n_repeats, sizes = by_class(self._replace(hashes=self.hashes[is_repeated], counts=counts))
        return bool((n_repeats > harmless * sizes * n_sampled / sizes.sum()).any())


def repeats_by_class(
    repeated: HashSample, hashes: Hashes, labels: Floats, n_classes: int
) -> Floats:
    """Count, for each class, the other rows that its rows equal, and then all its rows.

    The counts of a table's parts add up.
    """
    may_repeat = np.zeros(2**16, np.bool_)  # a first look at 16 bits spares most rows the search
    may_repeat[repeated.hashes.astype(np.uint16)] = True
    rows = np.flatnonzero(may_repeat[hashes.astype(np.uint16)])
    found = repeated.hashes.searchsorted(hashes[rows]).clip(max=len(repeated.hashes) - 1)
    n_others = (repeated.counts[found] - 1) * (repeated.hashes[found] == hashes[rows])
    codes = labels.clip(0).astype(np.int64)
    return np.array(
        [np.bincount(codes[rows], n_others, n_classes), np.bincount(codes, None, n_classes)]
    )


def row_hashes(values: Floats, targets: Floats, features: Sequence[int]) -> Hashes:
    """The hash of each row's target and features by which a model recognises its training rows."""
    return hash_labelled(values, targets, features, _IGNORED_BITS)


def sample_hashes(hashes: Hashes, counts: Floats | None = None) -> HashSample:
    """Keep the lowest distinct hashes, and count each.

    A row counts once unless ``counts`` is given.
    """
    if counts is None:
        return _sample_sorted(np.sort(hashes), np.ones(len(hashes)))
    order = hashes.argsort()
    sample = _sample_sorted(hashes[order], counts[order])
    return HashSample(sample.hashes, sample.counts.round(6), checksum_of(hashes, counts))


def checksum_of(hashes: Hashes, counts: Floats | None) -> int:
    """A checksum of a table's rows that depends neither on their order nor on their merging."""
    return int(hashes.sum() if counts is None else hashes @ counts.astype(np.uint64))


def _sample_sorted(hashes: Hashes, counts: Floats) -> HashSample:
    """Make the sample of hashes that are already sorted. It overwrites both arrays."""
    expect(min(len(hashes), MOST_HASHES) // 4)
    checksum = int(hashes.sum())
    size = run(_merge_runs, hashes, counts)
    if 2 * size < len(hashes):  # so that the sample does not keep the rest alive
        return HashSample(hashes[:size].copy(), counts[:size].copy(), checksum)
    return HashSample(hashes[:size], counts[:size], checksum)


@kernel
def _merge_runs(hashes: Hashes, counts: Floats) -> int:
    """Merge runs of equal hashes in place, up to ``MOST_HASHES``, and return how many are left."""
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
    counts: Floats | None
    every: HashSample
    """The sample of the hashes that cover all the features."""
    has_repeats: bool
    """Whether so many rows equal others that, if they were copies, a model would trust the table
    too much. Only then is it searched for copies."""
    first_rows: Ints | None = None
    """If equal rows were merged, the position in the table of each that was kept."""

    def without_hashes(self) -> "CountedRows":
        """Let go of the sample of all the features, which is as large as two columns."""
        return replace(self, every=sample_hashes(np.empty(0, np.uint64)))

    def sample(self, features: Sequence[int], shares: Floats | None = None) -> HashSample:
        """Sample the rows' hashes of some features. ``shares`` scales each row's count."""
        if len(features) == len(self.values) and shares is None:
            return self.every
        hashes = row_hashes(self.values, self.targets, features)
        if shares is None:
            return sample_hashes(hashes, self.counts)
        sample = sample_hashes(hashes, shares if self.counts is None else self.counts * shares)
        return sample._replace(checksum=checksum_of(hashes, self.counts))


def count_rows(
    values: Floats, targets: Floats, counts: Floats | None = None, n_classes: int = 0
) -> CountedRows:
    """Count equal rows, and merge them if many repeat.

    ``counts`` gives each row's number of observations, if that is not one.
    """
    hashes = row_hashes(values, targets, range(len(values)))
    every = sample_hashes(hashes, counts)
    by_class = partial(repeats_by_class, hashes=hashes, labels=targets, n_classes=n_classes)
    has_repeats = counts is not None or every.has_repeats(by_class if n_classes else None)
    if every.distinct_share <= _WORTH_MERGING:
        groups = groups_of(hashes)
        totals = np.bincount(groups, counts).astype(float)
        first_rows = first_rows_of(groups)
        expect(values.size // 4)
        if run(_are_equal, writable(values, float), writable(targets, float), groups, first_rows):
            distinct = values.take(first_rows, axis=1), targets[first_rows]
            return CountedRows(*distinct, totals, every, has_repeats, first_rows)
    return CountedRows(values, targets, counts, every, has_repeats)


def count_table(table: Training) -> CountedRows:
    """Count the equal rows of an encoded table, with any counts that it already has."""
    return count_rows(table.values, table.labels, table.sampling.counts, len(table.schema.classes))


def in_standard_form(training: Training, rows: CountedRows) -> Training:
    """The table in a form that is the same whether its repeats were listed or given as counts.

    Equal rows are merged if many repeat and nothing else tells them apart. Otherwise any counts
    are written out.
    """
    sampling = training.sampling
    if rows.first_rows is None or rows.counts is None or sampling.has_dependent_rows:
        return written_out(training)
    relative = training.weights / sampling.counts_of(len(training.weights))
    if np.ptp(relative):
        return written_out(training)
    return replace(
        training,
        values=rows.values,
        labels=rows.targets,
        weights=relative[0] * rows.counts,
        rows=training.rows[rows.first_rows],
        sampling=sampling._replace(counts=rows.counts),
    )


def written_out(table: Training) -> Training:
    """Repeat each row as often as its count says, unless the table would become too large."""
    counts = table.sampling.counts
    if counts is None or counts.sum() > _most_rows_written_out(table):
        return table
    return _repeated(table, counts, counts)


def written_out_in_proportion(table: Training) -> Training:
    """Repeat each row by its count, after scaling the counts down if they are too large."""
    counts = table.sampling.counts
    if counts is None:
        return table
    scale = min(1.0, _most_rows_written_out(table) / counts.sum())
    return _repeated(table, counts, np.ceil(scale * counts))


def _most_rows_written_out(table: Training) -> float:
    n_rows = len(table.labels)
    return max(_CELLS_TO_WRITE_OUT / (1 + table.values.size / n_rows), n_rows / _WORTH_MERGING)


def _repeated(table: Training, counts: Floats, repeats: Floats) -> Training:
    each_once = replace(
        table, weights=table.weights / counts, sampling=table.sampling._replace(counts=None)
    )
    return each_once.take(np.arange(len(counts)).repeat(repeats.astype(np.int64)))


@kernel
def _are_equal(values: Floats, targets: Floats, groups: Ints, first_rows: Ints) -> bool:
    """Whether every row has exactly the values and the target of the first row of its group."""
    n_different = 0
    for feature in range(len(values) + 1):
        cells = values[feature] if feature < len(values) else targets
        for row in range(len(groups)):
            own, first = cells[row], cells[np.uint64(first_rows[np.uint64(groups[row])])]
            n_different += int((own < first) | (own > first) | ((own != own) != (first != first)))
    return n_different == 0
