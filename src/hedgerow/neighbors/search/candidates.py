"""The kd-tree's list of candidate neighbours for one query, kept without unpredictable branches.

Pushing points on a heap in the order in which a search meets them spends most of its time on
mispredicted branches. So the search appends each leaf's points here with their reduced distances
(``rdist``: the distance before its p-th root), and tracks only the k smallest of those, which give
its pruning ``limit``. At the end it sorts the few candidates still within the limit, and pushes
just those.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, inline
from hedgerow.neighbors.search.metric import rdist_bound, rdist_to_distance

CAPACITY, _MAX_TRACKED_K = 160, 64
"""The list's size, and the largest k whose k-th distance is tracked.

The size must stay within 256, as sorting keeps a candidate's index in one byte.
"""


class CandidateList(NamedTuple):
    positions: Ints
    """Each candidate's position in the tree's ordering of the points."""
    rdists: Floats
    keys: Ints
    """An integer view of ``rdists``. Non-negative floats sort as their bits do."""
    smallest: Floats
    """The ``k`` smallest reduced distances so far, in ascending order."""
    selected: Ints
    """The output of ``select_candidates``."""


def allocate_candidates() -> CandidateList:
    """An uninitialised list, which one thread reuses for all its queries."""
    positions, selected = np.empty((2, CAPACITY), np.int64)
    rdists, smallest = np.empty(CAPACITY), np.empty(_MAX_TRACKED_K)
    return CandidateList(positions, rdists, rdists.view(np.int64), smallest, selected)


@inline
def add_candidates(
    found: CandidateList, size: int, rdists: Floats, start: int, limit: float
) -> int:
    """Append the points within ``limit`` to a list of ``size``, and return its new size.

    ``rdists`` belongs to the consecutive positions from ``start``.
    """
    for i in range(len(rdists)):
        found.positions[np.uint64(size)] = start + i
        found.rdists[np.uint64(size)] = rdists[i]
        size += int(rdists[i] <= limit)
    return size


@inline
def kth_rdist_bound(found: CandidateList, start: int, stop: int, k: int, p: float) -> float:
    """An upper bound on the k-th smallest reduced distance, after the candidates ``start:stop``.

    It is infinite for a ``k`` too large to track here. The heap's radius then gives the limit.
    """
    if k > len(found.smallest):
        return np.inf
    smallest = found.smallest[:k]
    for rdist in found.rdists[start:stop]:
        for i in range(len(smallest)):
            held = smallest[i]
            smallest[i] = rdist if rdist < held else held
            rdist = held if held > rdist else rdist
    return rdist_bound(rdist_to_distance(smallest[k - 1], p), p)


@inline
def select_candidates(found: CandidateList, size: int, limit: float, sorts: bool) -> int:
    """Put the positions within ``limit`` in ``selected``, and return their number.

    If it ``sorts``, that is by a rank sort, nearest first. This ignores the distances' last 8 bits,
    as the heap settles the exact order.
    """
    n_kept = 0
    for i in range(size):
        rdist, kept = found.rdists[i], np.uint64(n_kept)
        found.positions[kept] = found.selected[kept] = found.positions[i]
        found.rdists[kept] = rdist
        n_kept += int(rdist <= limit)
    if sorts:
        keys = found.keys
        for i in range(n_kept):
            keys[i] = keys[i] & ~0xFF | i  # break ties, so that the ranks are distinct
        for i in range(n_kept):
            rank = 0
            for other in range(n_kept):
                rank += int(keys[other] < keys[i])
            found.selected[np.uint64(rank)] = found.positions[i]
    return n_kept
