"""Each query's list of the nearest points so far, ordered by distance and then by number."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline

NOBODY = 2**62

_SORTED_UP_TO = 48
"""A short list is kept sorted, farthest first. A longer one is a heap, also farthest first."""


class Lists(NamedTuple):
    starts: Ints
    """Query ``q`` has the places from ``starts[q]`` to ``starts[q + 1]``."""
    distances: Floats
    points: Ints
    ties: Ints
    """For each query, how many points at its last distance did not fit."""


def lists_for(sizes: Ints) -> Lists:
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return Lists(
        starts, np.empty(starts[-1]), np.empty(starts[-1], np.int64), np.zeros(len(sizes), np.int64)
    )


@inline
def begin(lists: Lists, query: int, reach: float) -> None:
    """Start a list that takes only points within ``reach``."""
    for place in range(lists.starts[query], lists.starts[query + 1]):
        lists.distances[place], lists.points[place] = reach, NOBODY


@inline
def reach_of(lists: Lists, query: int) -> float:
    return lists.distances[lists.starts[query]]


@inline
def _farther(distance: float, point: int, other_distance: float, other: int) -> bool:
    return distance > other_distance or (distance == other_distance and point > other)


@inline
def offer(lists: Lists, query: int, distance: float, point: int) -> bool:
    """Keep a point if it is among the nearest."""
    start, stop = lists.starts[query], lists.starts[query + 1]
    distances, points = lists.distances[start:stop], lists.points[start:stop]
    reach, last = distances[0], points[0]
    if _farther(distance, point, reach, last):
        lists.ties[query] += int(distance == reach)
        return False
    if len(points) > _SORTED_UP_TO:
        _sift(distances, points, len(points), distance, point)
    else:
        place = 1
        while place < len(points) and distances[np.uint64(place)] >= distance:
            if distances[np.uint64(place)] == distance and points[np.uint64(place)] < point:
                break
            before = np.uint64(place - 1)
            distances[before] = distances[np.uint64(place)]
            points[before] = points[np.uint64(place)]
            place += 1
        distances[place - 1], points[place - 1] = distance, point
    lists.ties[query] = lists.ties[query] + int(last != NOBODY) if distances[0] == reach else 0
    return True


@helper
def _sift(distances: Floats, points: Ints, size: int, distance: float, point: int) -> None:
    """Put a point in place of a heap's top."""
    hole, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += int(
                _farther(distances[child + 1], points[child + 1], distances[child], points[child])
            )
        if not _farther(distances[child], points[child], distance, point):
            break
        distances[hole], points[hole] = distances[child], points[child]
        hole, child = child, 2 * child + 1
    distances[hole], points[hole] = distance, point


@helper
def finish(lists: Lists, query: int) -> None:
    """Put a list in order, nearest first."""
    start, stop = lists.starts[query], lists.starts[query + 1]
    distances, points = lists.distances[start:stop], lists.points[start:stop]
    if len(points) > _SORTED_UP_TO:
        for size in range(len(points) - 1, 0, -1):
            distance, point = distances[size], points[size]
            distances[size], points[size] = distances[0], points[0]
            _sift(distances, points, size, distance, point)
        return
    for low in range(len(points) // 2):
        high = len(points) - 1 - low
        distances[low], distances[high] = distances[high], distances[low]
        points[low], points[high] = points[high], points[low]
