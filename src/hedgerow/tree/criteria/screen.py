"""A quick, rough gain for every cut of a numeric column, to narrow down where the best lies.

It serves small nodes with few classes whose rows all weigh 1. There, what a row adds to the gain
on crossing a cut depends only on how many rows, and how many of its class, have crossed before.
So those amounts are worked out once for all columns, as whole numbers.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Ints, helper, inline
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.grow.sorting import LANE_BITS, LANE_MASK, PLACE_BITS, lane_of

MOST_ROWS = 1000
"""In larger nodes, counting by blocks is quicker."""
_UNITS = 2.0**16
"""In a bit. A rough gain is off by less than ``_ROUNDING`` of them."""
_ROUNDING = 8

Amounts = NDArray[np.int32]


class Screen(NamedTuple):
    steps: Amounts
    """For each class in turn, what each of its rows adds."""
    sides: Amounts
    """At each cut, what the weights of the two sides take away."""
    gains: Amounts
    lanes: Ints
    """Where each class's steps begin, packed in one integer."""


def new_screen() -> Screen:
    steps, sides, gains = np.empty((3, MOST_ROWS), np.int32)
    return Screen(steps, sides, gains, np.zeros(1, np.int64))


@helper
def set_screen(screen: Screen, counts: Floats, table: Floats) -> None:
    size, screen.lanes[0] = 0, 0
    for label in range(len(counts)):
        steps, before = screen.steps[size : size + int(counts[label])], 0
        for left in range(len(steps)):
            after = _change(left + 1, len(steps), table)
            steps[left], before = after - before, after
        screen.lanes[0] += size << LANE_BITS * label
        size += len(steps)
    for left in range(size):
        screen.sides[left] = _change(left, size, table)


@inline
def _change(left: int, size: int, table: Floats) -> int:
    """That in the sum of ``xlogx`` when rows are parted."""
    parts = table[np.uint64(left)] + table[np.uint64(size - left)]
    return int((parts - table[np.uint64(size)]) * _UNITS)


@inline
def narrowed(screen: Screen, entries: Ints, first: int, last: int, price: float) -> tuple[int, int]:
    """Two cuts between which the winner lies, or (1, 0) if no cut gains its price.

    A cut must beat the holder by a tolerance. Within as many tolerances of the highest gain as
    there are rows, one tolerance holds no gain, and no cut below that can affect the winner.
    """
    lanes: Any = screen.lanes[0]
    terms = 0
    for place in range(last):
        lane = lane_of(entries[place])
        terms += screen.steps[lanes >> lane & LANE_MASK]
        screen.gains[place + 1] = terms
        lanes += 1 << lane
    gains, sides = screen.gains[first : last + 1], screen.sides[first:]
    lower, upper, best = entries[first - 1 :], entries[first:], np.int32(0)
    for cut in range(len(gains)):
        is_cut = (lower[cut] ^ upper[cut]) >> PLACE_BITS != 0
        gains[cut] = np.int32(gains[cut] - sides[cut] if is_cut else -(2**30))
        best = max(best, gains[cut])
    if best + _ROUNDING < price * _UNITS:
        return 1, 0
    least = best - 2 * _ROUNDING - int(len(entries) ** 2 * EPSILON * _UNITS)
    while screen.gains[np.uint64(first)] < least:
        first += 1
    while screen.gains[np.uint64(last)] < least:
        last -= 1
    return first, last
