"""Hashes of rows: of their bytes, or of the values that they hold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Hashes, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices

_HALF, _MIX = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS = np.uint64(0x7FF8 << 48)


def scrambled(words: Hashes) -> Hashes:
    """A one-to-one mixing, after which every bit depends on all the others."""
    for _ in range(2):
        words = (words ^ words >> _HALF) * _MIX
    return words ^ words >> _HALF


def hash_cells(cells: Floats, feature: int, ignored_bits: int = 0) -> Hashes:
    """A feature's term in the hash of each row. The terms of any set of features add up.

    All zeros are alike, and so are all missing values. ``ignored_bits`` of each value are rounded
    away. Model files keep these hashes, so they must never change.
    """
    words = (cells + 0.0).view(np.uint64)
    if (missing := np.isnan(cells)).any():
        words[missing] = _NAN_BITS
    if ignored_bits:
        words += np.uint64(1 << ignored_bits - 1)
        words >>= np.uint64(ignored_bits)
    words ^= words >> _HALF
    words *= scrambled(np.array([feature + 2], np.uint64))[0] | np.uint64(1)
    return words


def hash_labelled(
    values: Floats, targets: Floats, features: Iterable[int], ignored_bits: int = 0
) -> Hashes:
    """A hash of each row's target and of its values in some features."""
    sums = hash_cells(targets, -1, ignored_bits)
    for feature in features:
        sums += hash_cells(values[feature], feature, ignored_bits)
    return scrambled(sums + _MIX)


def words_of(rows: NDArray[Any]) -> NDArray[Any]:
    width = rows.shape[1] * rows.itemsize
    return rows.view(np.uint32 if width % 4 == 0 else np.uint8)


def hash_rows(rows: NDArray[Any], pool: ThreadPool) -> Hashes:
    words, hashes = words_of(rows), np.empty(len(rows), np.uint64)
    keys = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64) | np.uint64(1)
    parts = slices(len(rows), 1 + 2**21 // (len(keys) + 1))
    pool.map(lambda part: run(_hash, words[part], keys, hashes[part]), parts)
    return hashes


@kernel
def _hash(words: NDArray[Any], keys: Hashes, hashes: Hashes) -> None:
    for row in range(len(words)):
        mixed = np.uint64(0)
        for column in range(len(keys)):
            mixed += np.uint64(words[row, column]) * keys[column]
        mixed = (mixed ^ mixed >> _HALF) * _MIX
        hashes[row] = mixed ^ mixed >> _HALF
