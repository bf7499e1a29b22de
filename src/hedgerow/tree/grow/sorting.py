"""Sorting each numeric column once, into the list of entries that the grower keeps in order.

An entry packs a value's rank into its upper half and its row's place into its lower half, so
entries compare by value, and two hold equal values when their upper halves are equal. Two bits of
the lower half hold the row's class, if there are few, so that counting need not look it up.
"""

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Indices, Ints, inline, kernel, run

Tags = NDArray[np.uint8]

PLACE_BITS, TAG_SHIFT, N_TAGS = 32, 30, 4
PLACE_MASK = (1 << TAG_SHIFT) - 1
GAP_ENTRY = ((1 << 31) - 1) << PLACE_BITS
"""Gaps have the highest rank, so they sit at the end of every list."""
LANE_BITS = 16
LANE_MASK = (1 << LANE_BITS) - 1

_MAGNITUDE = (1 << 63) - 1
_INFINITY = 0x7FF << 52


def sort_column(values: Floats, tags: Tags, entries: Ints, order: Indices) -> None:
    """Fill ``entries``, and ``order`` with the rows from lowest value to highest.

    NumPy sorts integers with vector instructions, several times as fast as it finds an order.
    So each row's number rides in the low bits of a shortened key.
    """
    row_bits = len(values).bit_length()
    run(_pack_keys, values.view(np.int64), row_bits, entries)
    entries.sort()
    if not run(_finish, values, tags, row_bits, entries, order):
        entries[:] = np.argsort(values, kind="stable")
        run(_finish, values, tags, row_bits, entries, order)


@inline
def lane_of(entry: int) -> int:
    """Counters for all tags share a register, so that none waits on memory. This is one's shift."""
    return LANE_BITS * (entry >> TAG_SHIFT & N_TAGS - 1)


@inline
def _key(bits: int) -> int:
    """Half of an integer that orders as the float with these bits does."""
    return (bits >> 1) if bits >= 0 else -((bits & _MAGNITUDE) >> 1)


@kernel
def _pack_keys(bits: Ints, row_bits: int, keys: Ints) -> None:
    low, high = _INFINITY >> 1, -(_INFINITY >> 1)
    for row in range(len(bits)):
        if bits[row] & _MAGNITUDE < _INFINITY:
            low, high = min(low, _key(bits[row])), max(high, _key(bits[row]))
    # Spend the key's bits on the column's range, so that timestamps stay apart.
    shift, gap = 0, (1 << (63 - row_bits)) - 1
    while (high - low) >> shift >= gap:
        shift += 1
    for row in range(len(bits)):
        known = bits[row] & _MAGNITUDE < _INFINITY
        keys[row] = ((_key(bits[row]) - low) >> shift if known else gap) << row_bits | row


@kernel
def _finish(values: Floats, tags: Tags, row_bits: int, entries: Ints, order: Indices) -> bool:
    """Sort values that shared a key, and rank all. Gives up if too many are out of order.

    Values lie all over memory, so they are read only where keys are equal.
    """
    moves_left, previous = 4 * len(values), -1
    for place in range(len(values)):
        key, row, hole = entries[place] >> row_bits, entries[place] & (1 << row_bits) - 1, place
        while key == previous and hole > 0 and values[order[hole - 1]] > values[row]:
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole], previous = row, key
        moves_left -= place - hole
        if moves_left < 0:
            return False
    rank, previous = 0, -1
    for place in range(len(values)):
        key, row = entries[place] >> row_bits, np.int64(order[place])
        rank += int(key != previous or values[row] != values[order[place - 1]])
        is_missing = key == entries[len(values) - 1] >> row_bits and values[row] != values[row]
        tagged = np.int64(tags[row]) << TAG_SHIFT | row
        entries[place], previous = (GAP_ENTRY if is_missing else rank << PLACE_BITS) | tagged, key
    return True
