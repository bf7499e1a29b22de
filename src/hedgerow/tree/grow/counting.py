"""A counting sort, for a numeric feature that has few distinct values.

::

    number each row's value through a hash table, and count its rows; give up if there are too many
    sort the distinct values
    write each row's entry at the next position of its value
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import canonical
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, inline
from hedgerow._runtime.sorting import argsort
from hedgerow.tree.criteria.entries import MISSING_ENTRY, RANK_SHIFT, ROW_MASK, TAG_SHIFT

Tags = NDArray[np.uint8]

_ROWS_PER_VALUE = 24
"""Counting beats a general sort only if each distinct value has about this many rows."""
_MOST_VALUES = 1_000
"""The most distinct values that are counted, so that the hash table stays in the cache."""
_SLOTS_PER_VALUE = 8
"""The hash table is kept this sparse, so that few values collide."""
_MOST_PROBES = 16
"""After this many collisions in a row, counting gives up in favour of the general sort."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Tally(NamedTuple):
    """The counting sort's working arrays. Distinct values are numbered from 1 as they occur."""

    slots: Indices
    """The hash table, with linear probing. A slot holds a value's number, or 0 if it is empty."""
    values: Floats
    """The distinct values, by number. Infinity stands for a missing value."""
    positions: Ints
    """At first each value's number of rows, and later the position of its next entry."""
    ranks: Ints
    """The high bits of each value's entries."""
    order: Ints


def new_tally(n_rows: int) -> Tally:
    size = 2 + min(n_rows // _ROWS_PER_VALUE, _MOST_VALUES)
    slots = np.empty(_SLOTS_PER_VALUE * size + _MOST_PROBES, np.uint32)
    return Tally(slots, np.empty(size), *np.empty((3, size), np.int64))


@helper
def sort_by_counting(
    values: Floats, tags: Tags, tally: Tally, entries: Ints, order: Indices
) -> bool:
    """Fill one feature's ``entries`` and ``order``, or return False if it has too many values.

    Until the end, ``order`` holds the number of each row's value.
    """
    n_values = _number_values(values, tally, order)
    if n_values < 0:
        return False
    # No two keys are equal, so any array will do for the ties.
    argsort(tally.values[1 : n_values + 1], tally.positions[1:], tally.order)
    start = 0
    for rank in range(n_values):
        number = tally.order[rank] + 1
        is_missing = tally.values[number] == math.inf
        tally.ranks[number] = MISSING_ENTRY if is_missing else rank << RANK_SHIFT
        tally.positions[number], start = start, start + tally.positions[number]
    for row in range(len(values)):
        position = tally.positions[order[row]]
        tally.positions[order[row]] = position + 1
        tagged = np.int64(tags[row]) << TAG_SHIFT | row
        entries[np.uint64(position)] = tally.ranks[order[row]] | tagged
    for i in range(len(values)):
        order[i] = entries[i] & ROW_MASK
    return True


@inline
def _number_values(values: Floats, tally: Tally, numbers: Indices) -> int:
    """Write the number of each row's distinct value. Returns their count, or -1 if too many."""
    for i in range(len(tally.slots)):
        tally.slots[i] = 0
    n_values, n_slots = 0, np.uint64(len(tally.slots) - _MOST_PROBES)
    for row in range(len(values)):
        value = canonical(values[row])
        bits = np.float64(value).view(np.uint64)
        slot = first = ((bits ^ bits >> _HALF) * _MIX >> _HALF) * n_slots >> _HALF
        while tally.slots[slot] and tally.values[tally.slots[slot]] != value:
            slot += np.uint64(1)
            if slot - first == _MOST_PROBES:
                return -1
        if not tally.slots[slot]:
            n_values += 1
            if n_values == len(tally.values):
                return -1
            tally.slots[slot] = n_values
            tally.values[n_values] = value
            tally.positions[n_values] = 0
        numbers[row] = tally.slots[slot]
        tally.positions[tally.slots[slot]] += 1
    return n_values
