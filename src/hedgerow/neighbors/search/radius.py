"""Radius queries, on top of any search method.

The size of a result is not known beforehand. So each query first collects into a list of a guessed
size, which also counts what did not fit. Only those that overflowed are searched again, with room
for exactly their counts, once it is known that the result is within the limit.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow import limits
from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.errors import HedgerowError
from hedgerow.neighbors.search.duplicates import DuplicateGroups
from hedgerow.neighbors.search.metric import Metric, reported_distances, search_radii
from hedgerow.neighbors.search.nearest import NeighborLists, allocate_lists
from hedgerow.neighbors.search.sorting import SortSpace, allocate_sort_space, sort_neighbors

_FIRST_CHUNK, _FIRST_ROOM = 64, 512
"""The first chunk has few queries with much room each. Its results size the later chunks."""
_ENTRIES_PER_CHUNK = 1 << 20
"""The room in all of a chunk's lists, which bounds memory."""
_QUERIES_PER_TASK = 256

Fill = Callable[[Ints, Floats, NeighborLists], None]
"""A search, given the indices of some queries, a radius for each, and the lists to fill."""


class Matches(NamedTuple):
    """The rows within the radius of each query, query after query, in no order within one."""

    sizes: Ints
    distances: Floats
    rows: Ints


def within_radius(
    fill: Fill, n_queries: int, radius: float, metric: Metric, groups: DuplicateGroups | None
) -> list[Matches]:
    """Find the rows within ``radius`` of each query, for consecutive chunks of the queries.

    ``groups`` turns points into rows, if duplicates were merged.
    """
    chunks: list[Matches] = []
    start, size, room, n_found = 0, _FIRST_CHUNK, _FIRST_ROOM, 0
    while start < n_queries:
        ids = np.arange(start, min(start + size, n_queries))
        found = _collect(fill, ids, search_radii(np.full(len(ids), radius), metric), room, n_found)
        room = max(16, 2 * int(np.quantile(found.sizes, 0.9)))
        found = found._replace(distances=reported_distances(found.distances, metric))
        if not (kept := found.distances <= radius).all():
            found = _repeated(found, kept.astype(np.int64))[0]
        if groups:
            copies = np.diff(groups.starts)[found.rows]
            check_size(n_found + int(copies.sum()))
            found, turns = _repeated(found, copies)
            found = found._replace(rows=groups.rows[groups.starts[found.rows] + turns])
        chunks.append(found)
        n_found += len(found.rows)
        start, size = start + size, 1 + _ENTRIES_PER_CHUNK // (room + len(metric.factors))
    return chunks


def check_size(n_pairs: int) -> None:
    """Raise an error if a radius query would return more neighbours than the limit."""
    if n_pairs > limits.RADIUS_PAIRS:
        raise HedgerowError(
            f"This radius takes in at least {n_pairs:,} neighbours, which need "
            f"{16 * n_pairs / 1e9:.1f} GB of memory; the limit is {limits.RADIUS_PAIRS:,}. "
            "Use a smaller radius, or fewer queries at a time."
        )


def _collect(fill: Fill, ids: Ints, radii: Floats, room: int, n_before: int) -> Matches:
    """Find the points within the radii of some queries, searching again where ``room`` was short.

    ``n_before`` is the number of matches of earlier queries, which count toward the limit.
    """
    first = allocate_lists(np.full(len(ids), room + 1))._replace(collects=True)
    fill(ids, radii, first)
    sizes = first.n_ties
    check_size(n_before + int(sizes.sum()))
    found = Matches(sizes, np.empty(sizes.sum()), np.empty(sizes.sum(), np.int64))
    starts = np.cumsum(sizes) - sizes
    again = np.flatnonzero(sizes > room)
    jit.expect(len(found.rows))
    run(_copy_collected, first, starts, found)
    if len(again):
        second = allocate_lists(sizes[again] + 1)._replace(collects=True)
        fill(ids[again], radii[again], second)
        run(_copy_collected, second, starts[again], found)
    return found


@kernel
def _copy_collected(lists: NeighborLists, starts: Ints, found: Matches) -> None:
    """Copy each list that did not overflow to its position in ``starts``."""
    for query in range(len(starts)):
        first = lists.starts[query] + 1
        if first + lists.n_ties[query] <= lists.starts[query + 1]:
            for i in range(lists.n_ties[query]):
                found.distances[starts[query] + i] = lists.distances[first + i]
                found.rows[starts[query] + i] = lists.points[first + i]


def _repeated(found: Matches, copies: Ints) -> tuple[Matches, Ints]:
    """Repeat each match ``copies`` times. It also returns each result's number among its copies."""
    running = np.concatenate([[0], np.cumsum(copies)])
    sizes = np.diff(running[np.cumsum(found.sizes)], prepend=0)
    turns = np.arange(running[-1]) - running[:-1].repeat(copies)
    return Matches(sizes, found.distances.repeat(copies), found.rows.repeat(copies)), turns


def sorted_per_query(chunks: list[Matches], pool: ThreadPool) -> tuple[list[Floats], list[Ints]]:
    """Each query's distances and rows, nearest first and then by row. It sorts in place."""
    distances: list[Floats] = []
    rows: list[Ints] = []
    for found in chunks:
        bounds = np.concatenate([[0], np.cumsum(found.sizes)])

        def sort(part: slice, found: Matches = found, bounds: Ints = bounds) -> None:
            pool.check()
            spare = allocate_sort_space(int(found.sizes[part].max()))
            run(_sort_matches, found, bounds[part.start : part.stop + 1], spare)

        pool.map(sort, slices(len(found.sizes), _QUERIES_PER_TASK))
        ends = bounds.tolist()
        distances += [found.distances[start:stop] for start, stop in pairwise(ends)]
        rows += [found.rows[start:stop] for start, stop in pairwise(ends)]
    return distances, rows


@kernel
def _sort_matches(found: Matches, bounds: Ints, spare: SortSpace) -> None:
    """Sort the matches between each two ``bounds`` by distance and row."""
    for query in range(len(bounds) - 1):
        start, stop = bounds[query], bounds[query + 1]
        sort_neighbors(found.distances[start:stop], found.rows[start:stop], spare)
