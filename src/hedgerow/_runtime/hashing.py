"""Hashing rows, by their values or by their bytes, and grouping rows with equal hashes.

No hash here may change. Model files keep those of ``hash_terms`` and ``hash_labelled``, and those
of ``hash_rows`` order the inner folds. Index files keep ``checksums``.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Hashes, Indices, Ints, expect, helper, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices

_HALF, _MIX = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS, _INFINITY = np.uint64(0x7FF8 << 48), np.uint64(0x7FF0 << 48)
_MAGNITUDE = np.uint64(2**63 - 1)


@inline
def scrambled(words: Any) -> Any:
    """Mix the bits of a hash or an array of hashes, one to one, so each depends on all others."""
    for _ in range(2):
        words = (words ^ words >> _HALF) * _MIX
    return words ^ words >> _HALF


@inline
def canonical(values: Any) -> Any:
    """A float or an array with -0 as 0 and NaN as infinity, so that equal cells have equal bits."""
    return np.fmin(values + 0.0, np.inf)


def hash_terms(values: Floats, features: Iterable[int], ignored_bits: int = 0) -> Hashes:
    """A hash of each row's values in some features. The hashes of disjoint sets of features add up.

    All zeros hash alike, and so do all missing values. The last ``ignored_bits`` of each value are
    rounded away.
    """
    return _hashed(values, np.empty(0), features, ignored_bits)


def hash_labelled(
    values: Floats, targets: Floats, features: Iterable[int], ignored_bits: int = 0
) -> Hashes:
    """A hash of each row's target and of its values in some features."""
    return _hashed(values, targets, features, ignored_bits)


def hash_unlabelled(values: Floats) -> Hashes:
    """A hash of each row's values in all the features, which rows share whatever their targets."""
    return hash_labelled(values, np.zeros(values.shape[1]), range(len(values)))


@lru_cache(16)
def _keys(n_features: int) -> Hashes:
    """The odd multipliers of the hash: the target's, and then each feature's."""
    return scrambled(np.arange(1, n_features + 2, dtype=np.uint64)) | np.uint64(1)


def _hashed(values: Floats, targets: Floats, features: Iterable[int], ignored_bits: int) -> Hashes:
    sums = np.full(values.shape[1], 0, np.uint64)  # adding to np.zeros would fault each page twice
    indices = np.fromiter(features, np.int64)
    words, labels = (writable(each, float).view(np.uint64) for each in (values, targets))
    expect((len(indices) + 1) * len(sums) // 4)
    run(_sum_terms, words, labels, indices, _keys(len(values)), np.uint64(ignored_bits), sums)
    return sums


@kernel
def _sum_terms(
    words: Hashes, targets: Hashes, features: Ints, keys: Hashes, ignored: np.uint64, sums: Hashes
) -> None:
    """Sum each row's terms. If there are targets, add their terms too, and scramble the sums."""
    for feature in features:
        _add_terms(words[feature], keys[1 + feature], ignored, sums)
    _add_terms(targets, keys[0], ignored, sums)
    for row in range(len(targets)):
        sums[row] = scrambled(sums[row] + _MIX)


@helper
def _add_terms(cells: Hashes, key: np.uint64, ignored: np.uint64, sums: Hashes) -> None:
    """Add one column's term to each row's sum: the cell's rounded bits, mixed, times ``key``."""
    half_unit = np.uint64(1) << ignored >> np.uint64(1)
    for row in range(len(cells)):
        magnitude = cells[row] & _MAGNITUDE
        word = cells[row] if magnitude else magnitude
        word = _NAN_BITS if magnitude > _INFINITY else word
        word = word + half_unit >> ignored
        sums[row] += (word ^ word >> _HALF) * key


def groups_of(keys: Hashes) -> Ints:
    """Number equal keys alike, from 0 in order of first occurrence. Quicker than sorting them."""
    groups = np.empty(len(keys), np.int64)
    expect(len(keys))
    run(number_groups, keys, new_slots(len(keys)), groups)
    return groups


def groups_of_values(values: Floats) -> Ints:
    """Number equal values alike, as ``groups_of`` does. All missing values are one group."""
    return groups_of(canonical(values).view(np.uint64))


def first_rows_of(groups: Ints) -> Ints:
    """The position of each group's first row, for groups numbered as ``groups_of`` numbers them."""
    highest = np.maximum.accumulate(groups)
    is_first = np.ones(len(groups), np.bool_)
    is_first[1:] = highest[1:] != highest[:-1]
    return np.flatnonzero(is_first)


def are_distinct(keys: Hashes) -> bool:
    """Whether no two keys are equal."""
    ordered = np.sort(keys)
    return not np.count_nonzero(ordered[1:] == ordered[:-1])


def new_slots(n_keys: int) -> Indices:
    """Allocate the hash table that ``number_groups`` needs for this many keys."""
    return np.empty(1 << (3 * n_keys).bit_length(), np.uint32)


@kernel
def number_groups(keys: Hashes, slots: Indices, groups: Ints) -> int:
    """Write each key's group number to ``groups``, and return the number of groups.

    ``slots`` is a hash table with linear probing. A slot holds 1 plus a group's first row, or 0.
    """
    n_groups = 0
    for i in range(len(slots)):
        slots[i] = 0
    for row in range(len(keys)):
        slot: Any = np.int64(scrambled(keys[row]) >> _HALF) & len(slots) - 1
        while slots[slot] and keys[slots[slot] - 1] != keys[row]:
            slot = slot + 1 & len(slots) - 1
        if slots[slot]:
            groups[row] = groups[slots[slot] - 1]
        else:
            slots[slot], groups[row], n_groups = row + 1, n_groups, n_groups + 1
    return n_groups


def words_of(rows: NDArray[Any]) -> NDArray[Any]:
    """View the rows' bytes as 32-bit words, or as single bytes if their width forbids that."""
    width = rows.shape[1] * rows.itemsize
    return rows.view(np.uint32 if width % 4 == 0 else np.uint8)


def hash_rows(rows: NDArray[Any], pool: ThreadPool) -> Hashes:
    """A hash of each row's bytes. ``rows`` has the shape (row, column)."""
    words, hashes = words_of(rows), np.empty(len(rows), np.uint64)
    keys = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64) | np.uint64(1)
    parts = slices(len(rows), 1 + 2**21 // (len(keys) + 1))
    pool.map(lambda part: run(_hash, words[part], keys, hashes[part]), parts)
    return hashes


def checksums(words: NDArray[np.uint32], rows: Ints) -> Hashes:
    """A checksum of each of some rows of words. A change to any one word always changes it."""
    sums = np.empty(len(rows), np.uint64)
    expect(len(rows) * words.shape[1])
    run(_sum_words, words, rows, _keys(words.shape[1] - 1), sums)
    return sums


@inline
def _keyed_sum(words: NDArray[Any], keys: Hashes) -> np.uint64:
    """The sum of each word times its key, modulo 2 to the 64."""
    total = np.uint64(0)
    for column in range(len(keys)):
        total += np.uint64(words[column]) * keys[column]
    return total


@kernel
def _sum_words(words: NDArray[np.uint32], rows: Ints, keys: Hashes, sums: Hashes) -> None:
    for i in range(len(rows)):
        sums[i] = _keyed_sum(words[rows[i]], keys)


@kernel
def _hash(words: NDArray[Any], keys: Hashes, hashes: Hashes) -> None:
    for row in range(len(words)):
        mixed = _keyed_sum(words[row], keys)
        mixed = (mixed ^ mixed >> _HALF) * _MIX
        hashes[row] = mixed ^ mixed >> _HALF
