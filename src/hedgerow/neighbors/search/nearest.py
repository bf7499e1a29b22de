"""Each query's nearest points so far, in a max-heap of fixed size.

The heaps of all queries lie end to end in flat arrays, like the rows of a CSR matrix. Entries are
ordered by distance and then by index, so the result does not depend on the order of the pushes.
The top entry's distance is the query's *radius*: no farther point can enter. A search runs::

    heap_reset(lists, query, radius)
    heap_push(lists, query, distance, point)    # for each candidate, or heap_push_all
    heap_sort(lists, query)                     # the list is now nearest first

For a radius query the lists only *collect*. The first entry keeps the radius, the points within it
follow in any order while there is room, and ``n_ties`` counts them all.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline
from hedgerow.neighbors.search.sorting import SortSpace, farther, sort_neighbors

_NO_POINT = 2**62
"""The index in an unfilled position. It loses a tie with any real point."""

MAX_SORTED_LENGTH = 48
"""Up to this length a list is kept sorted, farthest first, which is quicker than a heap."""


class NeighborLists(NamedTuple):
    """The neighbour lists of many queries: heaps during a search, and sorted after it."""

    starts: Ints
    """Query ``q`` has the positions from ``starts[q]`` to ``starts[q + 1]``."""
    distances: Floats
    points: Ints
    n_ties: Ints
    """For each query, how many more points lie at exactly its radius but did not fit."""
    collects: bool = False


def allocate_lists(sizes: Ints) -> NeighborLists:
    """Uninitialised lists, with room for ``sizes[q]`` neighbours of query ``q``."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    distances, points = np.empty(starts[-1]), np.empty(starts[-1], np.int64)
    return NeighborLists(starts, distances, points, np.zeros(len(sizes), np.int64))


def without_own(distances: Floats, rows: Ints, own: Ints) -> tuple[Floats, Ints]:
    """Drop each query's ``own`` row from its neighbours, or the last one if ties displaced it."""
    kept = rows != own[:, None]
    kept[kept.all(axis=1), -1] = False
    shape = len(rows), rows.shape[1] - 1
    return distances[kept].reshape(shape), rows[kept].reshape(shape)


@inline
def heap_reset(lists: NeighborLists, query: int, radius: float) -> None:
    """Empty a query's heap, so that it accepts only points within ``radius``."""
    start = lists.starts[query]
    for i in range(start, start + 1 if lists.collects else lists.starts[query + 1]):
        lists.distances[i], lists.points[i] = radius, _NO_POINT


@inline
def heap_radius(lists: NeighborLists, query: int) -> float:
    """The distance of a query's k-th nearest point so far, or its initial radius."""
    return lists.distances[lists.starts[query]]


@inline
def heap_push(lists: NeighborLists, query: int, distance: float, point: int) -> bool:
    """Replace a query's farthest neighbour if this point is nearer, and return whether it was."""
    start, stop = lists.starts[query], lists.starts[query + 1]
    distances, points = lists.distances[start:stop], lists.points[start:stop]
    radius, evicted = distances[0], points[0]
    if lists.collects:
        if distance <= radius:
            lists.n_ties[query] += 1
            if lists.n_ties[query] < len(points):
                distances[lists.n_ties[query]], points[lists.n_ties[query]] = distance, point
        return False
    if farther(distance, point, radius, evicted):
        lists.n_ties[query] += int(distance == radius)
        return False
    if len(points) > MAX_SORTED_LENGTH:
        _sift_down(distances, points, len(points), distance, point)
    else:
        i = 1
        while i < len(points) and distances[np.uint64(i)] >= distance:
            if distances[np.uint64(i)] == distance and points[np.uint64(i)] < point:
                break
            before = np.uint64(i - 1)
            distances[before] = distances[np.uint64(i)]
            points[before] = points[np.uint64(i)]
            i += 1
        distances[i - 1], points[i - 1] = distance, point
    # The evicted point is one more tie if the radius is unchanged. A smaller radius has none yet.
    n_ties = lists.n_ties[query] + int(evicted != _NO_POINT) if distances[0] == radius else 0
    lists.n_ties[query] = n_ties
    return True


@inline
def heap_push_all(
    lists: NeighborLists, query: int, distances: Floats, points: Ints, spare: SortSpace
) -> None:
    """Push many points on a query's heap, overwriting their arrays. Never mix with ``heap_push``.

    A long list is then kept sorted too, farthest first, which is one of the orders of a heap.
    """
    radius, size = heap_radius(lists, query), 0
    for i in range(len(points)):
        distance = distances[i]
        distances[np.uint64(size)], points[np.uint64(size)] = distance, points[i]
        size += int(distance <= radius)
    start, stop = lists.starts[query], lists.starts[query + 1]
    if lists.collects:
        first = start + 1 + lists.n_ties[query]
        for i in range(min(size, stop - first)):
            position = np.uint64(first + i)
            lists.distances[position], lists.points[position] = distances[i], points[i]
        lists.n_ties[query] += size
    elif stop - start <= MAX_SORTED_LENGTH:
        for i in range(size):
            heap_push(lists, query, distances[i], points[i])
    else:
        sort_neighbors(distances[:size], points[:size], spare)
        _merge_into(lists, query, distances[:size], points[:size])


@helper
def _merge_into(lists: NeighborLists, query: int, new_distances: Floats, new_points: Ints) -> None:
    """Merge points that are sorted nearest first into a list that is sorted farthest first."""
    start, stop = lists.starts[query], lists.starts[query + 1]
    distances, points = lists.distances[start:stop], lists.points[start:stop]
    old = 0
    n_new = len(new_points)
    last_dropped = distances[0]
    n_ties = lists.n_ties[query]
    while n_new:
        position = old - n_new  # it is negative for the farthest, which no longer fit
        distance, point = new_distances[np.uint64(n_new - 1)], new_points[np.uint64(n_new - 1)]
        held = np.uint64(min(old, len(points) - 1))
        takes_old = int(old < len(points)) & int(
            farther(distances[held], points[held], distance, point)
        )
        distance = max(distance, distances[held]) if old < len(points) else distance
        point += takes_old * (points[held] - point)
        old, n_new = old + takes_old, n_new - 1 + takes_old
        if position >= 0:
            distances[np.uint64(position)], points[np.uint64(position)] = distance, point
        else:
            n_ties = n_ties * int(distance == last_dropped) + int(point != _NO_POINT)
            last_dropped = distance
    lists.n_ties[query] = n_ties if last_dropped == distances[0] else 0


@helper
def _sift_down(distances: Floats, points: Ints, size: int, distance: float, point: int) -> None:
    """Replace the top of a heap of ``size`` entries with this point, and restore heap order."""
    hole, child = 0, 1
    while child < size:
        right = child + 1
        if right < size:
            child += int(farther(distances[right], points[right], distances[child], points[child]))
        if not farther(distances[child], points[child], distance, point):
            break
        distances[hole], points[hole] = distances[child], points[child]
        hole, child = child, 2 * child + 1
    distances[hole], points[hole] = distance, point


@helper
def heap_sort(lists: NeighborLists, query: int) -> None:
    """Sort a query's heap in place, nearest first."""
    if lists.collects:
        return
    start, stop = lists.starts[query], lists.starts[query + 1]
    distances, points = lists.distances[start:stop], lists.points[start:stop]
    n_inversions = 0
    for i in range(1, len(points) if len(points) > MAX_SORTED_LENGTH else 0):
        n_inversions += int(farther(distances[i], points[i], distances[i - 1], points[i - 1]))
    if n_inversions:
        for size in range(len(points) - 1, 0, -1):
            distance, point = distances[size], points[size]
            distances[size], points[size] = distances[0], points[0]
            _sift_down(distances, points, size, distance, point)
        return
    for low in range(len(points) // 2):
        high = len(points) - 1 - low
        distances[low], distances[high] = distances[high], distances[low]
        points[low], points[high] = points[high], points[low]
