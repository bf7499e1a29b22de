"""Merging duplicate rows into one *point*, so that a mass of duplicates is searched once.

Rows are grouped by their hashes, and each is then compared with the first row of its group.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import are_distinct, first_rows_of, groups_of, hash_rows, words_of
from hedgerow._runtime.jit import Flags, Hashes, Ints, kernel, run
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

    def among(self, allowed: Flags) -> "DuplicateGroups":
        """The groups with only their allowed rows, which leaves some of them empty."""
        is_kept = allowed[self.rows]
        n_before = np.append(0, np.cumsum(is_kept))
        return self._replace(starts=n_before[self.starts], rows=self.rows[is_kept])


def single_rows(n_rows: int) -> DuplicateGroups:
    """The groups in which each row is a point of its own."""
    indices = np.arange(n_rows + 1)
    return DuplicateGroups(indices, indices[:-1], indices[:-1])


def has_many_duplicates(rows: Points) -> bool:
    """Whether a sample suggests that rows have more than about two duplicates each, on average.

    At that rate, a sample of ``4 * sqrt(n)`` of the ``n`` rows holds 16 equal pairs.
    """
    size = min(len(rows), 4 * math.isqrt(len(rows)))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    hashes = np.sort(hash_rows(sample, ThreadPool()))
    return int((np.arange(size) - np.searchsorted(hashes, hashes)).sum()) > 16


def distinct_points(rows: Points, pool: ThreadPool) -> tuple[Points, DuplicateGroups]:
    """The distinct rows, and which of the original rows each one stands for."""
    hashes = hash_rows(rows, pool)
    if are_distinct(hashes):
        return rows, single_rows(len(rows))

    def differ(ones: Ints, others: Ints) -> Flags:
        are_different = np.empty(len(ones), np.bool_)
        run(_compare_rows, words_of(rows), ones, others, are_different)
        return are_different

    groups = duplicate_groups(hashes, differ)
    return rows[groups.rows[groups.starts[:-1]]], groups


def duplicate_groups(hashes: Hashes, differ: Callable[[Ints, Ints], Flags]) -> DuplicateGroups:
    """Group rows by their hashes. ``differ`` compares pairs of rows, given by their indices.

    A row that shares only its hash with the first row of its group becomes a point of its own.
    """
    point_of, indices = groups_of(hashes), np.arange(len(hashes))
    firsts = first_rows_of(point_of)[point_of]
    later = np.flatnonzero(firsts != indices)
    collided = later[differ(later, firsts[later])]
    if len(collided):
        firsts[collided] = collided
        point_of = groups_of(firsts.view(np.uint64))
    return groups_from(point_of)


def groups_from(point_of: Ints) -> DuplicateGroups:
    """The groups in which each row has the given point."""
    members = np.sort(point_of << 32 | np.arange(len(point_of))) & 0xFFFFFFFF
    return DuplicateGroups(np.append(0, np.cumsum(np.bincount(point_of))), members, point_of)


@kernel
def _compare_rows(words: NDArray[Any], ones: Ints, others: Ints, are_different: Flags) -> None:
    """Set whether the two rows of each pair differ in any bit."""
    for pair in range(len(ones)):
        one, other = words[np.uint64(ones[pair])], words[np.uint64(others[pair])]
        differs = False
        for column in range(len(one)):
            differs |= one[column] != other[column]
        are_different[pair] = differs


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
