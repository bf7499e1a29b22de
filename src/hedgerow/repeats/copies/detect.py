"""Deciding how many independent observations, or originals, each distinct row stands for.

1. A factor that all the counts share comes from copying the whole table.
2. A row is copied if it repeats far more than chance explains, or if it is rare and belongs to a
   class whose rows do so as a whole. A common row then stands for as many originals as the rate
   of copying in its class suggests, unless the copying has spared such rows.
3. Rows are not copied if those that share their features often differ in class.

Rows are taken in the order of their hashes, so their order in the table plays no part.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.hashing import (
    are_distinct,
    first_rows_of,
    groups_of,
    groups_of_values,
    hash_labelled,
)
from hedgerow._runtime.jit import Flags, Floats, Ints, kernel, run
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.metadata import is_frequency_table
from hedgerow.repeats.copies import chance
from hedgerow.repeats.copies.chance import DistinctRows
from hedgerow.repeats.copies.outcomes import (
    disagreement_in,
    has_own_target,
    targets_differ_throughout,
)

_FALSE_DISCOVERY_RATE = 0.001
"""The share of rows called copies that may be chance. It is low, since the estimates are rough."""
_CLEAR = 3.0
"""The standard errors by which a class's repeats must exceed chance for it to count as copied."""
_FAR_MORE = 1.5
"""The expected repeats are multiplied by this before that test, since they are only estimates."""
_SINGLES_WITHOUT_COPYING = 1 / 3
"""If more of a class's other rare rows than this occur once, only some rows were copied."""
_MOST_GRADES = 10
"""A numeric target with no more values than this is judged as classes are."""
_ROWS_TO_SHOW_A_PATTERN = 30
"""The fewest rows whose counts can show a common factor. Fewer may be round figures by hand."""


@dataclass(frozen=True)
class Copies:
    """The distinct rows of a table that has copies, in the order in which they first occur."""

    distinct: Ints
    """For each row of the table, the index of the distinct row that it equals."""
    first_rows: Ints
    counts: Floats
    """How many times each distinct row occurs."""
    n_originals: Floats
    """How many independent observations each distinct row stands for: a whole number from 1."""

    @property
    def row_weight(self) -> float:
        """The mean number of rows that an original and its copies make up."""
        return float(self.counts.sum() / self.n_originals.sum())

    def originals(self, weights: Floats) -> Ints:
        """Number the rows of a table without counts, so that copies share their original's number.

        Among equal rows, those of the most similar ``weights`` are taken for copies.
        """
        sizes = np.bincount(self.distinct)
        n_originals = self.n_originals.astype(np.int64)
        ranks = np.empty(len(self.distinct), np.int64)
        ranks[np.lexsort((weights, self.distinct))] = np.arange(len(ranks))
        ranks -= (np.cumsum(sizes) - sizes)[self.distinct]
        starts = np.cumsum(n_originals) - n_originals
        return starts[self.distinct] + ranks * n_originals[self.distinct] // sizes[self.distinct]


def find_copies(
    values: Floats,
    n_categories: Ints,
    targets: Floats,
    are_classes: bool,
    sampling: Sampling,
    coverage: float = 1.0,
) -> Copies | None:
    """Find the copies among encoded rows. It returns None if chance explains all the repeats.

    The rows may be a sample of a table's distinct rows, that makes up ``coverage`` of it.
    """
    hashes = hash_labelled(values, targets, range(len(values)))
    counts = sampling.counts_of(len(hashes))
    if not len(values) or (counts.max() <= 1 and are_distinct(hashes)):
        return None
    distinct = groups_of(hashes)
    first_rows = first_rows_of(distinct)
    distinct_counts = np.bincount(distinct, counts).astype(float)
    by_hash = hashes[first_rows].argsort()
    firsts, totals = first_rows[by_hash], distinct_counts[by_hash]

    cells = values.take(firsts, axis=1)
    is_numeric = n_categories == 0
    labels = targets[firsts]
    classes = labels.astype(np.int64) if are_classes else groups_of_values(labels)
    classes = classes - min(0, classes.min())  # a label that the model does not know has code -1
    has_numeric_target = not are_classes and bool(classes.max() >= _MOST_GRADES)
    if has_numeric_target:
        classes = np.zeros(len(firsts), np.int64)
        cells = np.vstack([cells, labels])
        is_numeric = np.append(is_numeric, True)
    table = DistinctRows(cells, is_numeric, classes, totals, coverage, has_numeric_target)
    # The figures of a published frequency table are often rounded, as to the nearest 10.
    may_be_rounded = sampling.are_counts_given and is_frequency_table(cells, labels)
    n_originals = _count_originals(table, 1 if may_be_rounded else _common_factor(totals))
    if (n_originals == totals).all():
        return None

    in_table_order = np.empty(len(by_hash))
    in_table_order[by_hash] = n_originals.round().clip(1)
    return Copies(distinct, first_rows, distinct_counts, in_table_order)


def _count_originals(table: DistinctRows, common_factor: int) -> Floats:
    """Estimate how many independent observations each distinct row stands for."""
    counts = table.counts / common_factor
    if counts.max() <= 1:
        return counts
    table = chance.without_one_hot(replace(table, counts=counts))
    expected, improbable, copied_classes = _judge(table)
    if not np.count_nonzero(improbable) and not np.count_nonzero(copied_classes):
        return counts
    n_originals = counts.copy()
    for label in np.union1d(table.classes[improbable], np.flatnonzero(copied_classes)):
        rows = table.classes == label
        n_originals[rows] = _originals_in_class(counts[rows], expected[rows], improbable[rows])
    return n_originals.clip(np.minimum(counts, 1), counts)


def _originals_in_class(counts: Floats, expected: Floats, improbable: Flags) -> Floats:
    """Estimate each row's originals in a class with copies.

    Its rarest rows show the copying rate.
    """
    rate = max(1.0, _rarer_half(counts, expected).mean())
    is_rare = improbable | (expected < rate - 1)  # among the originals, it expects under one repeat
    if not improbable.all():
        others = _rarer_half(counts[~improbable], expected[~improbable])
        if (others <= 1).mean() > _SINGLES_WITHOUT_COPYING:
            return np.where(is_rare, 1, counts)
    return np.where(is_rare, 1, (counts / rate).round())


def _rarer_half(counts: Floats, expected: Floats) -> Floats:
    """The counts of the half of the rows that are least expected to repeat."""
    return counts[expected <= np.median(expected)]


def _common_factor(counts: Floats) -> int:
    """The number of times that the whole table seems to have been copied, or 1."""
    if len(counts) < _ROWS_TO_SHOW_A_PATTERN or counts.min() == 1:
        return 1
    if counts.max() > 2**53:
        return 1
    levels = np.unique(counts).astype(np.int64)
    factor = int(np.gcd.reduce(levels))
    # A sample's counts run on from each other. Round figures such as 100 and 900 do not.
    return factor if len(levels) == 1 or np.diff(levels).min() == factor else 1


def _judge(table: DistinctRows) -> tuple[Floats, Flags, Flags]:
    """Each row's expected repeats, which rows have too many, and which classes are copied."""
    counts = table.counts
    classes = table.classes
    in_any_class = chance.in_any_class(table)
    # Copies keep their label, so features that occur under two labels do repeat by chance.
    repeats = np.where(in_any_class > counts, 0, (counts - 1).clip(0))

    def exceed(estimate: Floats, margin: float) -> Flags:
        """Flag the classes that repeat more than estimated, by ``margin`` standard errors."""
        excess = counts / counts.max() * (in_any_class - 1 - _FAR_MORE * estimate)
        return np.bincount(classes, excess) > margin * np.sqrt(np.bincount(classes, excess**2))

    def outnumber(estimate: Floats) -> Flags:
        return _improbable(repeats[repeated], estimate, len(repeats))

    expected, alone = chance.repeats_by_frequency(table)
    repeated = np.flatnonzero(repeats)
    exceeding = exceed(expected, _CLEAR)
    suspects = outnumber(expected[repeated])
    if not alone[counts > 1].all():  # no other row can clear one with a value of its own
        estimates = chance.repeats_by_near_rows(table)
        while (exceeding.any() or suspects.any()) and (near := next(estimates, None)) is not None:
            expected = np.maximum(expected, near)
            if exceeding.any():
                exceeding &= exceed(near, 1)  # a noisy estimate, which need only agree
            suspects = outnumber(expected[repeated])
        estimates = chance.repeats_by_anchor(table, repeated)
        anchored = expected[repeated]
        alone = alone[repeated]
        while (suspects & ~alone).any() and (near := next(estimates, None)) is not None:
            anchored = np.maximum(anchored, np.where(alone, 0, near))
            suspects = outnumber(anchored)
    improbable = np.zeros(len(repeats), np.bool_)
    improbable[repeated] = suspects
    lacking = np.zeros(len(exceeding), np.bool_)
    run(_find_lack_of_singles, counts, classes, np.zeros((len(lacking), 4)), lacking)
    copied_classes = exceeding | lacking
    if not (improbable.any() or copied_classes.any()):
        return expected, improbable, copied_classes
    if table.has_numeric_target:
        if targets_differ_throughout(table):
            improbable &= has_own_target(table)
            copied_classes[:] = False
    else:
        disagreement = disagreement_in(table, in_any_class, expected)
        for label in np.flatnonzero(copied_classes):
            copied_classes[label] = not disagreement.shows_observations(classes == label)
        are_crowded = _improbable(in_any_class - 1, expected, len(repeats))
        if disagreement.shows_observations(are_crowded):
            improbable &= copied_classes[classes]
    return expected, improbable, copied_classes


def _improbable(repeats: Floats, expected: Floats, n_rows: int) -> Flags:
    """Flag the rows that repeat too often for chance, by Benjamini-Hochberg over ``n_rows`` tests.

    The expectation is rough, so the tail is the geometric one and not the thinner Poisson.
    """
    chances = (expected / (1 + expected)) ** repeats
    ranked = np.sort(chances)
    passed = ranked[ranked <= _FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / n_rows]
    return chances <= passed.max(initial=-1)


@kernel
def _find_lack_of_singles(
    counts: Floats, classes: Ints, frequencies: Floats, lacking: Flags
) -> None:
    """Flag the classes with too many rows that occur twice, for those that occur once and thrice.

    By chance each row's count is Poisson, with some mean ``m``. Summing ``(m - t)² m exp(-m)``
    over the rows shows that ``t² f1 - 4 t f2 + 6 f3`` is expected to be positive for every ``t``,
    where ``fk`` rows occur ``k`` times.
    """
    for row in range(len(counts)):
        if counts[row] <= 3 and counts[row] == int(counts[row]):
            frequencies[classes[row], int(counts[row])] += 1
    for label in range(len(lacking)):
        once, twice, thrice = frequencies[label, 1], frequencies[label, 2], frequencies[label, 3]
        for t in (2, 4, 8):
            variance = t**4 * once + 16 * t * t * twice + 36 * thrice
            if t * t * once - 4 * t * twice + 6 * thrice < -(_CLEAR + 1) * math.sqrt(variance):
                lacking[label] = True
