"""Sorting neighbours by distance and then by index, with few branches that cannot be predicted.

The neighbours are first distributed into buckets by distance, about one to a bucket, and an
insertion sort finishes the job. A bucket that ties or skew have crowded gets a merge sort.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline

_INSERTION_SORTED = 12
"""Up to this many neighbours, an insertion sort alone is quickest."""
_BUCKETS_EACH = 2
"""With two buckets for each neighbour, few neighbours share one."""


class SortSpace(NamedTuple):
    distances: Floats
    points: Ints
    bucket_ends: Ints


def allocate_sort_space(size: int) -> SortSpace:
    """Scratch arrays for sorting up to so many neighbours."""
    bucket_ends = np.empty(_BUCKETS_EACH * size + 1, np.int64)
    return SortSpace(np.empty(size), np.empty(size, np.int64), bucket_ends)


@inline
def farther(distance: float, point: int, other_distance: float, other: int) -> bool:
    """Whether ``(distance, point)`` sorts after ``(other_distance, other)``."""
    return (distance > other_distance) | ((distance == other_distance) & (point > other))


@helper
def sort_neighbors(distances: Floats, points: Ints, spare: SortSpace) -> None:
    """Sort neighbours in place by distance, and equal distances by index."""
    if len(points) > _INSERTION_SORTED:
        ends = spare.bucket_ends[: _BUCKETS_EACH * len(points) + 1]
        start = 0
        _distribute(distances, points, ends, spare)
        for end in ends:
            if end - start > 2 * _INSERTION_SORTED:
                _merge_sort(distances[start:end], points[start:end], spare)
            start = end
    _insertion_sort(distances, points)


@inline
def _distribute(distances: Floats, points: Ints, ends: Ints, spare: SortSpace) -> None:
    """Order the neighbours by bucket, and set where each bucket ends.

    Buckets are even in the squared distance beyond the nearest, as far neighbours lie denser.
    """
    nearest, farthest = math.inf, 0.0
    for i in range(len(points)):
        spare.distances[i], spare.points[i] = distances[i], points[i]
        nearest = min(nearest, distances[i])
        farthest = max(farthest, distances[i])
    scale = math.sqrt(len(ends) - 1) / (farthest - nearest)
    total = 0
    for bucket in range(len(ends)):
        ends[bucket] = 0 if 0 < scale < math.inf else len(points)
    if not 0 < scale < math.inf:  # they all share one bucket
        return
    for i in range(len(points)):
        ends[np.uint64(int(((distances[i] - nearest) * scale) ** 2))] += 1
    for bucket in range(len(ends)):
        ends[bucket], total = total, total + ends[bucket]
    for i in range(len(points)):
        own = np.uint64(int(((spare.distances[i] - nearest) * scale) ** 2))
        position = np.uint64(ends[own])
        distances[position], points[position] = spare.distances[i], spare.points[i]
        ends[own] += 1


@helper
def _insertion_sort(distances: Floats, points: Ints) -> None:
    for i in range(1, len(points)):
        distance, point, hole = distances[i], points[i], np.uint64(i)
        while hole:
            before = hole - np.uint64(1)
            if not farther(distances[before], points[before], distance, point):
                break
            distances[hole], points[hole], hole = distances[before], points[before], before
        distances[hole], points[hole] = distance, point


@helper
def _merge_sort(distances: Floats, points: Ints, spare: SortSpace) -> None:
    width = _INSERTION_SORTED
    for start in range(0, len(points), width):
        _insertion_sort(distances[start : start + width], points[start : start + width])
    while width < len(points):
        for start in range(0, len(points) - width, 2 * width):
            stop = start + 2 * width
            _merge(distances[start:stop], points[start:stop], width, spare)
        width *= 2


@inline
def _merge(distances: Floats, points: Ints, middle: int, spare: SortSpace) -> None:
    """Merge the sorted runs before and after ``middle``, in place."""
    for i in range(middle):
        spare.distances[i], spare.points[i] = distances[i], points[i]
    left, right = 0, middle
    while left < middle and right < len(points):
        one, one_point = spare.distances[np.uint64(left)], spare.points[np.uint64(left)]
        other, other_point = distances[np.uint64(right)], points[np.uint64(right)]
        takes_right = int(farther(one, one_point, other, other_point))
        out = np.uint64(left + right - middle)
        distances[out] = min(one, other)
        points[out] = one_point + takes_right * (other_point - one_point)
        left, right = left + 1 - takes_right, right + takes_right
    for i in range(left, middle):
        out = np.uint64(i + right - middle)
        distances[out], points[out] = spare.distances[i], spare.points[i]
