"""Equal rows become one point, so that a mass of duplicates is searched once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import hash_rows, words_of
from hedgerow._runtime.jit import Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool
from hedgerow.neighbors.search.metric import Points
from hedgerow.neighbors.search.nearest import Lists, begin, finish, offer


class Groups(NamedTuple):
    """The rows at each point. Points are numbered in the order of their first rows."""

    starts: Ints
    rows: Ints
    point_of: Ints


def distinct_points(rows: Points, pool: ThreadPool) -> tuple[Points, Groups]:
    hashes, everyone = hash_rows(rows, pool), np.arange(len(rows) + 1)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return rows, Groups(everyone, everyone[:-1], everyone[:-1])
    point_of, table = np.empty(len(rows), np.int64), np.full(2 << len(rows).bit_length(), -1)
    run(
        _number_points,
        words_of(rows),
        (hashes % np.uint64(len(table))).view(np.int64),
        table,
        point_of,
    )
    members = np.sort(point_of << 32 | everyone[:-1]) & 0xFFFFFFFF
    starts = np.concatenate([[0], np.cumsum(np.bincount(point_of))])
    return rows[members[starts[:-1]]], Groups(starts, members, point_of)


@kernel
def _number_points(words: NDArray[Any], slots: Ints, table: Ints, point_of: Ints) -> None:
    """``table`` holds the first row of each point, at or just after its slot."""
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
def expand(found: Lists, groups: Groups, rows: Lists) -> None:
    """From each query's nearest points to its nearest rows."""
    for query in range(len(found.ties)):
        begin(rows, query, np.inf)
        for place in range(found.starts[query], found.starts[query + 1]):
            point = found.points[place]
            for member in range(groups.starts[point], groups.starts[point + 1]):
                if not offer(rows, query, found.distances[place], groups.rows[member]):
                    break
        finish(rows, query)
