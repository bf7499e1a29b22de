"""An approximate gain at every split position of a numeric feature, to narrow the exact search.

It serves small nodes with few classes whose rows all weigh 1. There, with ``change`` as in
``_xlogx_change``, the gain of sending ``pos`` rows left, ``left[k]`` of them of class ``k``, is::

    sum(change(left[k], count[k]) for each class k) - change(pos, n_rows)

Both terms are tabulated once per node, in fixed point. Scanning a feature then takes one table
read and one integer addition per row.

The scan keeps one 16-bit counter per class, all packed into one integer so that they stay in a
register. A sorted entry's tag is its row's class, and selects the counter.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints, helper, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.criteria.entries import N_TAGS, RANK_SHIFT, TAG_SHIFT

MAX_SCREENED_ROWS = 1000
"""The largest node that is screened. In larger nodes, counting by blocks is quicker."""
COUNTER_BITS = 16
COUNTER_MASK = (1 << COUNTER_BITS) - 1

_SCALE = 2.0**16
"""Fixed-point units in one bit. An approximate gain is off by fewer than ``_MAX_ERROR`` units."""
_MAX_ERROR = 8


class Screen(NamedTuple):
    """One node's fixed-point tables for approximating the gain at every split position."""

    class_steps: NDArray[np.int32]
    """For each class in turn, what its first, second, ... row adds to the gain by going left."""
    size_terms: NDArray[np.int32]
    """For each split position, what the sizes of the two sides take from the gain."""
    gains: NDArray[np.int32]
    class_starts: Ints
    """One integer of packed counters: where each class begins in ``class_steps``."""


def new_screen() -> Screen:
    class_steps, size_terms, gains = np.empty((3, MAX_SCREENED_ROWS), np.int32)
    return Screen(class_steps, size_terms, gains, np.zeros(1, np.int64))


@inline
def counter_shift(entry: int) -> int:
    """The bit offset, among the packed counters, of the one for this entry's class."""
    return COUNTER_BITS * (entry >> TAG_SHIFT & N_TAGS - 1)


@helper
def prepare_screen(screen: Screen, counts: Floats, n_rows: int, lookup: Floats) -> bool:
    """Fill the tables for a node with these class counts, or return False if it is unsuitable."""
    if not len(lookup) or len(counts) > N_TAGS or n_rows > MAX_SCREENED_ROWS:
        return False
    size, screen.class_starts[0] = 0, 0
    for label in range(len(counts)):
        steps, before = screen.class_steps[size : size + int(counts[label])], 0
        for left in range(len(steps)):
            after = _xlogx_change(left + 1, len(steps), lookup)
            steps[left], before = after - before, after
        screen.class_starts[0] += size << COUNTER_BITS * label
        size += len(steps)
    for left in range(size):
        screen.size_terms[left] = _xlogx_change(left, size, lookup)
    return True


@inline
def _xlogx_change(left: int, size: int, lookup: Floats) -> int:
    """The change in the sum of n*log2(n) when ``size`` rows split into ``left`` and the rest."""
    sides = lookup[np.uint64(left)] + lookup[np.uint64(size - left)]
    return int((sides - lookup[np.uint64(size)]) * _SCALE)


@inline
def narrow(screen: Screen, entries: Ints, first: int, last: int, penalty: float) -> tuple[int, int]:
    """Narrow the split positions to a range that holds the best, or (1, 0) if none is worth it.

    In the exact search, a position must beat the best so far by a tolerance. Within as many
    tolerances of the highest gain as there are rows, some interval of one tolerance holds no
    gain, and no position with a gain below that interval can affect the result.
    """
    counters: Any = screen.class_starts[0]
    class_terms = 0
    for i in range(last):
        shift = counter_shift(entries[i])
        class_terms += screen.class_steps[counters >> shift & COUNTER_MASK]
        screen.gains[i + 1] = class_terms
        counters += 1 << shift
    gains, size_terms = screen.gains[first : last + 1], screen.size_terms[first:]
    lower, upper, best = entries[first - 1 :], entries[first:], np.int32(0)
    for i in range(len(gains)):
        is_valid = (lower[i] ^ upper[i]) >> RANK_SHIFT != 0
        gains[i] = np.int32(gains[i] - size_terms[i] if is_valid else -(2**30))
        best = max(best, gains[i])
    if best + _MAX_ERROR < penalty * _SCALE:
        return 1, 0
    min_gain = best - 2 * _MAX_ERROR - int(len(entries) * len(entries) * EPSILON * _SCALE)
    while screen.gains[np.uint64(first)] < min_gain:
        first += 1
    while screen.gains[np.uint64(last)] < min_gain:
        last -= 1
    return first, last
