"""The exact median and standard deviation of each column, across partitions."""

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.distributed.passes import Lazy, compute, later, reduced, summed
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.neighbors.space import Spreads, moments, spreads_from

_DIGITS = (12, 13, 13, 13, 13)
"""The median's 64 bits are found this many at a time, a pass for each."""
_SIGN = np.uint64(1 << 63)


def distributed_spreads(table: DistributedTable, parts: list[Lazy]) -> Spreads:
    n_categories, survey = table.schema.n_categories, table.survey
    lines, measured = np.flatnonzero(n_categories == 0), np.zeros((len(n_categories), 7))
    measured[:, 4] = 1
    if len(lines):
        known = table.schema.n_rows - survey.gaps[lines]
        middle = _at_ranks(parts, lines, np.column_stack([(known - 1) // 2, known // 2]))
        marks = np.column_stack([survey.lows[lines], middle, survey.highs[lines]])
        sums = [later(_moments, part, lines=lines, marks=marks) for part in parts]
        measured[lines] = np.hstack(
            [marks, compute("Measuring spreads", reduced(summed, sums), sums)]
        )
    return spreads_from(measured, n_categories)


def _moments(part: Partition, lines: Ints, marks: Floats) -> Floats:
    columns = (part.values[line] for line in lines)
    return np.array(
        [moments(codes[~np.isnan(codes)], *own) for codes, own in zip(columns, marks, strict=True)]
    )


def _at_ranks(parts: list[Lazy], lines: Ints, ranks: Ints) -> Floats:
    """Radix selection, on keys that order as the values do."""
    prefixes, left = np.zeros(ranks.shape, np.uint64), 64
    for width in _DIGITS:
        left -= width
        counted = [
            later(_count_digits, part, lines=lines, prefixes=prefixes, left=left, width=width)
            for part in parts
        ]
        running = np.cumsum(compute("Finding medians", reduced(summed, counted), counted), axis=2)
        below = running <= ranks[..., None]
        ranks = ranks - (running * below).max(axis=2)
        prefixes = prefixes << np.uint64(width) | below.sum(axis=2).astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)


def _count_digits(part: Partition, lines: Ints, prefixes: Hashes, left: int, width: int) -> Ints:
    counts = np.zeros((*prefixes.shape, 1 << width), np.int64)
    for place, line in enumerate(lines):
        bits = part.values[line][~np.isnan(part.values[line])].view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(left)
        for side, prefix in enumerate(prefixes[place]):
            digits = keys[keys >> np.uint64(width) == prefix] & np.uint64((1 << width) - 1)
            counts[place, side] = np.bincount(digits.view(np.int64), minlength=1 << width)
    return counts
