"""Sets of training rows as bits, so that a premise is tried on 64 rows at a time.

Conditions are numbered, and ``bits[number]`` holds the rows that meet one. Every row meets
condition 0. Kernels take premises as the rows of one array, filled up with zeros.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow._runtime.jit import Flags, Hashes, Ints, inline

Parts = tuple[int, ...]
"""A premise, as the numbers of its conditions."""

NO_ROWS, ONE = np.uint64(0), np.uint64(1)
_DE_BRUIJN, _SHIFT = np.uint64(0x03F79D71B4CB0A89), np.uint64(58)
_BIT_NUMBERS = np.argsort(_DE_BRUIJN << np.arange(64, dtype=np.uint64) >> _SHIFT)


def packed(flags: Flags) -> Hashes:
    whole_words = np.append(flags, np.zeros(-len(flags) % 64, np.bool_))
    return np.packbits(whole_words, bitorder="little").view("<u8")


def padded(premises: Sequence[Parts], width: int) -> Ints:
    rows = [parts + (0,) * (width - len(parts)) for parts in premises]
    return np.array(rows, np.int64).reshape(-1, width)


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
def first_row(word: int, rows: np.uint64) -> int:
    """The lowest bit, found by a de Bruijn sequence. ``rows &= rows - ONE`` clears it."""
    return 64 * word + _BIT_NUMBERS[(rows & (~rows + ONE)) * _DE_BRUIJN >> _SHIFT]
