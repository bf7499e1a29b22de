"""Sets of training rows as bits, so that a premise is tried on 64 rows at a time.

Conditions are numbered, and ``bits[number]`` holds the rows that meet one. Every row meets
condition 0. Kernels take premises as the rows of one array, padded with zeros.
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
from hedgerow.core.samples import Samples

Parts = tuple[int, ...]
"""A premise, as the numbers of its conditions."""

ROWS_PER_CALL = 1 << 26
"""The most rows times premises in one kernel call, so that Ctrl-C is noticed between calls."""
NO_ROWS = np.uint64(0)
ONE = np.uint64(1)
_EVERY_BYTE = np.uint64(0x0101_0101_0101_0101)
_PAIRS, _FOURS, _BYTES = (_EVERY_BYTE * np.uint64(byte) for byte in (0x55, 0x33, 0x0F))


def packed(flags: Flags) -> Hashes:
    whole_words = np.append(flags, np.zeros(-len(flags) % 64, np.bool_))
    return np.packbits(whole_words, bitorder="little").view("<u8")


def padded(premises: Sequence[Parts], width: int) -> Ints:
    rows = [parts + (0,) * (width - len(parts)) for parts in premises]
    return np.array(rows, np.int64).reshape(-1, width)


def equal_rows_of(samples: Samples) -> Hashes:
    """Give, for each row, the bits of the rows in its 64-bit word with its class and weight."""
    equal_rows = np.zeros(len(samples.labels), np.uint64)
    expect(8 * len(equal_rows))
    run(_find_equal_rows, samples.labels, samples.weights, equal_rows)
    return equal_rows


@kernel
def _find_equal_rows(labels: Indices, weights: Floats, equal_rows: Hashes) -> None:
    for row in range(len(labels)):
        if equal_rows[row] == NO_ROWS:
            word = slice(row // 64 * 64, row // 64 * 64 + 64)
            own_labels = labels[word]
            own_weights = weights[word]
            own_equal = equal_rows[word]
            found = NO_ROWS
            for i in range(len(own_labels)):
                is_equal = (own_labels[i] == labels[row]) & (own_weights[i] == weights[row])
                found |= np.uint64(is_equal) << np.uint64(i)
            for i in range(len(own_equal)):
                own_equal[i] = found if found >> np.uint64(i) & ONE else own_equal[i]


@helper
def find_rows_meeting(bits: Hashes, parts: Ints, met: Hashes) -> None:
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
    """Give the bits of the rows in one 64-bit word that meet the premise at ``index``."""
    met = bits[premises[index, 0], word]
    for part in range(1, premises.shape[1]):
        if met == NO_ROWS or premises[index, part] == 0:
            break
        met &= bits[premises[index, part], word]
    return met


@inline
def first_row(word: int, rows: np.uint64) -> np.uint64:
    """Give the row number of the lowest bit that is set in ``rows``, the word at index ``word``."""
    return np.uint64(64 * word) + count_bits(~rows & rows - ONE)


@inline
def count_bits(rows: np.uint64) -> np.uint64:
    """Count the set bits, in pairs, then fours, then bytes. LLVM makes this one instruction."""
    rows -= rows >> ONE & _PAIRS
    rows = (rows & _FOURS) + (rows >> np.uint64(2) & _FOURS)
    return (rows + (rows >> np.uint64(4)) & _BYTES) * _EVERY_BYTE >> np.uint64(56)
