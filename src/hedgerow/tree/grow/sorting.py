"""Sorting each numeric feature once, into the entries that the grower then keeps in order.

``criteria/entries.py`` describes an entry. A feature with few values gets the sort in ``counting``.
NumPy sorts integers with vector instructions, several times as fast as it does an argsort. So for
the others::

    key each row by its value, shortened to leave the low bits for the row's index
    sort the keys
    insertion-sort the rows whose shortened values are equal, or fall back on argsort
    replace each key by an entry: the value's rank, the row's tag and its index
"""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, inline, kernel, run
from hedgerow.tree.criteria.entries import MISSING_ENTRY, RANK_SHIFT, TAG_SHIFT
from hedgerow.tree.grow.counting import Tags, Tally, new_tally, sort_by_counting

_MAGNITUDE = (1 << 63) - 1
_INFINITY = 0x7FF << 52


def sort_features(
    values: Floats, features: Ints, tags: Tags, entries: Ints, order: Indices
) -> None:
    """Sort each of these features, and fill its row of ``entries`` and of ``order``."""
    n_rows = values.shape[1]
    is_done = np.zeros(len(features), np.bool_)
    job = values, features, tags, n_rows.bit_length(), entries, order, is_done
    run(_count_or_pack, *job, values.view(np.int64), new_tally(n_rows))
    if not (packed := (~is_done).nonzero()[0].tolist()):
        return
    for i in packed:
        entries[i, :n_rows].sort()
    run(_rank_all, *job)
    if failed := (~is_done).nonzero()[0].tolist():
        for i in failed:
            entries[i, :n_rows] = np.argsort(values[features[i]], kind="stable")
        run(_rank_all, *job)


@kernel
def _count_or_pack(
    values: Floats,
    features: Ints,
    tags: Tags,
    row_bits: int,
    entries: Ints,
    order: Indices,
    is_done: Flags,
    bits: Ints,
    tally: Tally,
) -> None:
    """Sort each feature by counting if it has few values, or else write its sort keys."""
    for i in range(len(features)):
        is_done[i] = sort_by_counting(values[features[i]], tags, tally, entries[i], order[i])
        if not is_done[i]:
            _pack_keys(bits[features[i]], row_bits, entries[i])


@kernel
def _rank_all(
    values: Floats,
    features: Ints,
    tags: Tags,
    row_bits: int,
    entries: Ints,
    order: Indices,
    is_done: Flags,
) -> None:
    for i in range(len(features)):
        is_done[i] = is_done[i] or _rank(values[features[i]], tags, row_bits, entries[i], order[i])


@inline
def _key(bits: int) -> int:
    """Map a float's bits to an integer of the same order, halved so that differences fit."""
    return (bits >> 1) if bits >= 0 else -((bits & _MAGNITUDE) >> 1)


@inline
def _pack_keys(bits: Ints, row_bits: int, keys: Ints) -> None:
    """Compute each row's sort key from the bits of its value. Missing values get the highest."""
    low, high = _INFINITY >> 1, -(_INFINITY >> 1)
    for row in range(len(bits)):
        if bits[row] & _MAGNITUDE < _INFINITY:
            low, high = min(low, _key(bits[row])), max(high, _key(bits[row]))
    # Spend the key's bits on the feature's range, so that timestamps stay apart.
    shift, missing_key = 0, (1 << (63 - row_bits)) - 1
    while (high - low) >> shift >= missing_key:
        shift += 1
    for row in range(len(bits)):
        known = bits[row] & _MAGNITUDE < _INFINITY
        keys[row] = ((_key(bits[row]) - low) >> shift if known else missing_key) << row_bits | row


@inline
def _rank(values: Floats, tags: Tags, row_bits: int, entries: Ints, order: Indices) -> bool:
    """Turn sorted keys into entries, or return False if too many rows are still out of order.

    Values lie all over memory, so they are read only where keys are equal.
    """
    moves_left, previous = 4 * len(values), -1
    for i in range(len(values)):
        key = entries[i] >> row_bits
        row = entries[i] & (1 << row_bits) - 1
        hole = i
        while key == previous and hole > 0 and values[order[hole - 1]] > values[row]:
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole], previous = row, key
        moves_left -= i - hole
        if moves_left < 0:
            return False
    rank, previous = 0, -1
    for i in range(len(values)):
        key, row = entries[i] >> row_bits, np.int64(order[i])
        rank += int(key != previous or values[row] != values[order[i - 1]])
        is_missing = key == entries[len(values) - 1] >> row_bits and values[row] != values[row]
        tagged = np.int64(tags[row]) << TAG_SHIFT | row
        entries[i] = (MISSING_ENTRY if is_missing else rank << RANK_SHIFT) | tagged
        previous = key
    return True
