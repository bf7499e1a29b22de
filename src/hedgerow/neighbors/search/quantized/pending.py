"""The points that passed the scan's filters and wait for their exact distances, for each query.

Most points that come within a query's radius are pushed out again by nearer ones. So the scan lets
some gather, with their scores, and then *settles* the query: the best by score go first, which
shrinks the radius, and most of the others then need no exact distance. This affects only speed.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, Ints, inline
from hedgerow.neighbors.search.quantized.packing import Int32s

MAX_SCORE = 2**31 - 2
_TAKEN = MAX_SCORE + 1
"""The score of a point that has been chosen, which is beyond any limit."""


class PendingPoints(NamedTuple):
    counts: Ints
    scores: Int32s
    positions: Indices
    """With shape (query, room): each point's score, and its position in the scan's order."""
    chosen: Ints
    distances: Floats
    """The points of one query that are being verified, and their exact distances."""


def allocate_pending(n_queries: int, room: int) -> PendingPoints:
    """Empty lists, each with room for so many points."""
    scores = np.empty((n_queries, room), np.int32)
    positions = np.empty((n_queries, room), np.uint32)
    chosen, distances = np.empty(room, np.int64), np.empty(room)
    return PendingPoints(np.zeros(n_queries, np.int64), scores, positions, chosen, distances)


@inline
def score_at_rank(scores: Int32s, rank: int) -> int:
    """Find a threshold that at least ``rank`` of the scores, and few more, do not exceed.

    It bisects the range of the scores, because counting vectorises.
    """
    lowest = highest = scores[0]
    for i in range(len(scores)):
        lowest = min(lowest, scores[i])
        highest = max(highest, scores[i])
    low, high = np.int64(lowest), np.int64(highest)
    while low < high:
        middle, count = np.int32(low + (high - low) // 3), np.int32(0)
        for i in range(len(scores)):
            count = np.int32(count + (scores[i] <= middle))
        if rank <= count <= rank + 1 + rank // 8:
            return int(middle)
        low, high = (np.int64(middle) + 1, high) if count < rank else (low, np.int64(middle))
    return int(high)


@inline
def choose(pending: PendingPoints, query: int, limit: int) -> int:
    """Move the positions that score within ``limit`` to ``chosen``, and return their number."""
    scores = pending.scores[query]
    positions = pending.positions[query]
    n_chosen = np.uint64(0)
    for i in range(pending.counts[query]):
        is_chosen = scores[i] <= limit
        pending.chosen[n_chosen], scores[i] = positions[i], _TAKEN if is_chosen else scores[i]
        n_chosen += np.uint64(is_chosen)
    return int(np.int64(n_chosen))


@inline
def drop_beyond(pending: PendingPoints, query: int, limit: int) -> None:
    """Keep only the points that score within ``limit`` and have not been chosen."""
    scores = pending.scores[query]
    positions = pending.positions[query]
    n_left = np.uint64(0)
    for i in range(pending.counts[query]):
        score = scores[i]
        scores[n_left], positions[n_left] = score, positions[i]
        n_left += np.uint64(score <= limit)
    pending.counts[query] = n_left
