"""Ordering points so that each block of them, and each pair of blocks, and so on, is compact.

The tree is implicit. Node 1 is the root, node ``n`` has children ``2n`` and ``2n + 1``, and a
node at height ``h`` covers ``2**h`` blocks. Nodes beyond the last point are empty.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Points

_SPREAD_SAMPLE = 24
_ROWS_PER_TASK = 1 << 16


class Partition(NamedTuple):
    order: Ints
    block_size: int
    height: int
    columns: Ints
    thresholds: Floats
    """A point at or above its node's threshold, in its column, belongs to the right child."""


def partition(points: Points, factors: Floats, block_size: int, pool: ThreadPool) -> Partition:
    height = ((len(points) - 1) // block_size).bit_length()
    tree = Partition(
        np.arange(len(points)),
        block_size,
        height,
        np.zeros(1 << height, np.int64),
        np.full(1 << height, np.inf),
    )
    keys = np.empty(len(points))

    def split(job: tuple[slice, int, int]) -> None:
        pool.check()
        run(_split_levels, points, factors, tree, keys, job[0].start, job[0].stop, job[1], job[2])

    level = height if len(factors) else 0
    while level:
        # Large nodes split a level at a time. Small ones finish while they are in the cache.
        span = block_size << level
        lowest = level if span > _ROWS_PER_TASK else 1
        pool.map(split, [(rows, level, lowest) for rows in slices(len(points), span)])
        level = lowest - 1
    return tree


@kernel
def _split_levels(
    points: Points,
    factors: Floats,
    tree: Partition,
    keys: Floats,
    first: int,
    last: int,
    top: int,
    lowest: int,
) -> None:
    for level in range(top, lowest - 1, -1):
        span = tree.block_size << level
        for start in range(first, last - span // 2, span):
            stop, node = min(start + span, last), (1 << (tree.height - level)) + start // span
            order, values = tree.order[start:stop], keys[start:stop]
            column = _widest_column(points, factors, order)
            for place in range(len(order)):
                values[place] = points[np.uint64(order[place]), np.uint64(column)]
            _select(values, order, span // 2)
            tree.columns[node], tree.thresholds[node] = column, values[span // 2]


@helper
def _widest_column(points: Points, factors: Floats, order: Ints) -> int:
    """Judged by the mean difference within a few pairs, which one outlier seldom sways."""
    widest, most = 0, -1.0
    n_pairs = min(_SPREAD_SAMPLE + len(order) // 256, len(order) // 2)
    stride = len(order) // 2 // n_pairs
    for column in range(len(factors)):
        spread = 0.0
        for place in range(0, n_pairs * stride, stride):
            one, other = points[order[place], column], points[order[len(order) - 1 - place], column]
            spread += abs(np.float64(one) - np.float64(other))
        if spread * factors[column] > most:
            widest, most = column, spread * factors[column]
    return widest


@helper
def _select(keys: Floats, order: Ints, rank: int) -> None:
    """Quickselect: no key before ``rank`` ends up above it, and none after it below."""
    low, high, turn = 0, len(keys), 0
    while high - low > 1:
        turn += 1  # moves the samples about, so that no regular pattern makes every pivot poor
        size = high - low
        a = keys[low + turn * 7919 % size]
        b = keys[low + size // 2]
        c = keys[high - 1 - turn * 104729 % size]
        pivot = max(min(a, b), min(max(a, b), c))
        below = low + _move_to_front(keys[low:high], order[low:high], pivot, False)
        if rank < below:
            high = below
        elif below > low:
            low = below
        else:  # the pivot is the least key: set all its equals aside
            low += _move_to_front(keys[low:high], order[low:high], pivot, True)
            if rank < low:
                return


@helper
def _move_to_front(keys: Floats, order: Ints, pivot: float, with_equals: bool) -> int:
    """It swaps at every step, which is quicker than a branch that cannot be predicted."""
    front = np.uint64(0)
    for place in range(len(keys)):
        key, point = keys[place], order[place]
        keys[place], order[place] = keys[front], order[front]
        keys[front], order[front] = key, point
        front += np.uint64(key <= pivot if with_equals else key < pivot)
    return int(np.int64(front))


def visiting_order(tree: Partition, queries: Points) -> tuple[Ints, Ints]:
    """The queries sorted by the block that each falls in, and those blocks."""
    homes = np.empty(len(queries), np.int64)
    run(_find_homes, tree, queries, homes)
    packed = np.sort(homes << 32 | np.arange(len(queries)))
    return packed & 0xFFFFFFFF, packed >> 32


@kernel
def _find_homes(tree: Partition, queries: Points, homes: Ints) -> None:
    for start in range(0, len(homes), 64):  # many walks at once, so that their reads overlap
        nodes = homes[start : start + 64]
        for query in range(len(nodes)):
            nodes[query] = 1
        for _ in range(tree.height if queries.shape[1] else 0):
            for query in range(len(nodes)):
                node = np.uint64(nodes[query])
                right = queries[start + query, tree.columns[node]] >= tree.thresholds[node]
                nodes[query] = 2 * nodes[query] + int(right)
        for query in range(len(nodes)):
            nodes[query] = max(0, nodes[query] - (1 << tree.height))


def block_boxes(ordered: Points, block_size: int) -> tuple[Floats, Floats]:
    """The least and greatest value of each column in each block."""
    n_blocks = -(-len(ordered) // block_size)
    lows = np.full((n_blocks, ordered.shape[1]), np.inf)
    highs = np.full((n_blocks, ordered.shape[1]), -np.inf)
    run(_stretch_boxes, ordered, block_size, lows, highs)
    return lows, highs


@kernel
def _stretch_boxes(ordered: Points, block_size: int, lows: Floats, highs: Floats) -> None:
    for block in range(len(lows)):
        rows = ordered[block * block_size : (block + 1) * block_size]
        low = lows[block]
        high = highs[block]
        for row in range(len(rows)):
            for column in range(len(low)):
                low[column] = min(low[column], rows[row, column])
                high[column] = max(high[column], rows[row, column])
