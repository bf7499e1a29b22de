"""Merging duplicate rows into one *point*, so that a mass of duplicates is searched once.

Rows are hashed. If no two hashes are equal, every row is its own point. Otherwise a hash table
compares the rows bit for bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import hash_rows, words_of
from hedgerow._runtime.jit import Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool
from hedgerow.neighbors.search.metric import Points
from hedgerow.neighbors.search.nearest import NeighborLists, heap_push, heap_reset, heap_sort


class DuplicateGroups(NamedTuple):
    """The rows at each point. Points are numbered in the order of their first rows."""

    starts: Ints
    rows: Ints
    """Point ``p`` has the rows ``rows[starts[p] : starts[p + 1]]``, in ascending order."""
    point_of: Ints
    """Each row's point."""


def single_rows(n_rows: int) -> DuplicateGroups:
    """The groups in which each row is a point of its own."""
    indices = np.arange(n_rows + 1)
    return DuplicateGroups(indices, indices[:-1], indices[:-1])


def has_many_duplicates(rows: Points) -> bool:
    """Whether a row has more than about two duplicates on average, going by a sample.

    Among ``4 * sqrt(n)`` of ``n`` rows, that makes 16 equal pairs.
    """
    size = min(len(rows), 4 * math.isqrt(len(rows)))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    hashes = np.sort(hash_rows(sample, ThreadPool()))
    return int((np.arange(size) - np.searchsorted(hashes, hashes)).sum()) > 16


def distinct_points(rows: Points, pool: ThreadPool) -> tuple[Points, DuplicateGroups]:
    """The distinct rows, and which of the original rows each one stands for."""
    hashes = hash_rows(rows, pool)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return rows, single_rows(len(rows))
    point_of, table = np.empty(len(rows), np.int64), np.full(2 << len(rows).bit_length(), -1)
    slots = (hashes % np.uint64(len(table))).view(np.int64)
    run(_assign_points, words_of(rows), slots, table, point_of)
    members = np.sort(point_of << 32 | np.arange(len(rows))) & 0xFFFFFFFF
    starts = np.concatenate([[0], np.cumsum(np.bincount(point_of))])
    return rows[members[starts[:-1]]], DuplicateGroups(starts, members, point_of)


@kernel
def _assign_points(words: NDArray[Any], slots: Ints, table: Ints, point_of: Ints) -> None:
    """Set each row's point index in ``point_of``.

    ``words`` holds the rows' bits and ``slots`` their hash slots. ``table`` is a hash table with
    linear probing, which holds the first row of each point, or -1 in a free slot.
    """
    n_points = 0
    for row in range(len(words)):
        slot, same = slots[row], False
        while table[slot] >= 0 and not same:
            same = True
            for column in range(words.shape[1]):
                same &= words[row, column] == words[table[slot], column]
            slot = slot if same else (slot + 1) % len(table)
        if same:
            point_of[row] = point_of[table[slot]]
        else:
            table[slot], point_of[row] = row, n_points
            n_points += 1


@kernel
def expand_to_rows(found: NeighborLists, groups: DuplicateGroups, rows: NeighborLists) -> None:
    """Fill ``rows`` with each query's nearest rows, given its nearest points in ``found``."""
    for query in range(len(found.n_ties)):
        heap_reset(rows, query, np.inf)
        for i in range(found.starts[query], found.starts[query + 1]):
            point = found.points[i]
            for member in range(groups.starts[point], groups.starts[point + 1]):
                if not heap_push(rows, query, found.distances[i], groups.rows[member]):
                    break
        heap_sort(rows, query)
