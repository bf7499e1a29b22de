"""Sets of training rows as bits, so that a premise is tried on 64 rows at a time.

Conditions are numbered, and ``bits[number]`` holds the rows that meet one. Every row meets
condition 0. Kernels take premises as the rows of one array, filled up with zeros.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow._runtime.jit import (
    Flags,
    Floats,
    Hashes,
    Indices,
    Ints,
    expect,
    helper,
    inline,
    kernel,
    run,
)
from hedgerow.tree.grow.workspace import Samples

Parts = tuple[int, ...]
"""A premise, as the numbers of its conditions."""

NO_ROWS, ONE = np.uint64(0), np.uint64(1)
_EVERY_BYTE = np.uint64(0x0101_0101_0101_0101)
_PAIRS, _FOURS, _BYTES = (_EVERY_BYTE * np.uint64(byte) for byte in (0x55, 0x33, 0x0F))


def packed(flags: Flags) -> Hashes:
    whole_words = np.append(flags, np.zeros(-len(flags) % 64, np.bool_))
    return np.packbits(whole_words, bitorder="little").view("<u8")


def padded(premises: Sequence[Parts], width: int) -> Ints:
    rows = [parts + (0,) * (width - len(parts)) for parts in premises]
    return np.array(rows, np.int64).reshape(-1, width)


def twins_of(samples: Samples) -> Hashes:
    """For each row, the rows of its word that have its class and weight. They count together."""
    twins = np.zeros(len(samples.labels), np.uint64)
    expect(8 * len(twins))
    run(_find_twins, samples.labels, samples.weights, twins)
    return twins


@kernel
def _find_twins(labels: Indices, weights: Floats, twins: Hashes) -> None:
    for row in range(len(labels)):
        if twins[row] == NO_ROWS:
            word = slice(row // 64 * 64, row // 64 * 64 + 64)
            own_labels, own_weights, own_twins, found = (
                labels[word],
                weights[word],
                twins[word],
                NO_ROWS,
            )
            for i in range(len(own_labels)):
                is_twin = (own_labels[i] == labels[row]) & (own_weights[i] == weights[row])
                found |= np.uint64(is_twin) << np.uint64(i)
            for i in range(len(own_twins)):
                own_twins[i] = found if found >> np.uint64(i) & ONE else own_twins[i]


@helper
def all_meeting(bits: Hashes, parts: Ints, met: Hashes) -> None:
    """Set ``met`` to the rows that meet one padded premise."""
    first = bits[parts[0]]
    for word in range(len(met)):
        met[word] = first[word]
    for number in parts[1:]:
        other = bits[number]
        for word in range(len(met) if number else 0):
            met[word] &= other[word]


@inline
def meeting(bits: Hashes, premises: Ints, index: int, word: int) -> np.uint64:
    """The rows in one word that meet a premise."""
    met = bits[premises[index, 0], word]
    for part in range(1, premises.shape[1]):
        if met == NO_ROWS or premises[index, part] == 0:
            break
        met &= bits[premises[index, part], word]
    return met


@inline
def first_row(word: int, rows: np.uint64) -> np.uint64:
    """That of the lowest bit. ``rows &= rows - ONE`` clears it."""
    return np.uint64(64 * word) + count_bits(~rows & rows - ONE)


@inline
def count_bits(rows: np.uint64) -> np.uint64:
    """The number of bits, summed in pairs, then fours, then bytes. LLVM makes one instruction."""
    rows -= rows >> ONE & _PAIRS
    rows = (rows & _FOURS) + (rows >> np.uint64(2) & _FOURS)
    return (rows + (rows >> np.uint64(4)) & _BYTES) * _EVERY_BYTE >> np.uint64(56)
