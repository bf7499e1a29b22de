"""The splits of a kd-tree, which order points so that nearby ones share a leaf.

``kdtree`` and ``sweep`` build it on the points, and ``scan`` on their quantised codes.

The tree is implicit. Node 1 is the root, node ``n`` has children ``2n`` and ``2n + 1``, and a
node at height ``h`` covers ``2**h`` leaves of ``leaf_size`` consecutive positions in ``order``.
Nodes beyond the last point are empty. It is built from the root down::

    choose the column in which the node's points are most spread out
    quickselect on that column, so that the smallest values fill the left child
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, helper, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Points

_MIN_SAMPLED_PAIRS = 24
"""The fewest pairs of points that a column's spread is judged by. A rough spread is enough."""
_ROWS_PER_TASK = 1 << 16
"""A node with at most this many points stays in the cache, so one task finishes it."""


class SplitTree(NamedTuple):
    order: Ints
    """The points' indices, leaf by leaf."""
    leaf_size: int
    height: int
    columns: Ints
    thresholds: Floats
    """A point at or above its node's threshold, in its column, belongs to the right child."""


def build_split_tree(
    points: Points, factors: Floats, n_numeric: int, leaf_size: int, pool: ThreadPool
) -> SplitTree:
    """Split ``points`` down to leaves. ``factors`` scales each column when spreads are compared.

    The columns after the first ``n_numeric`` hold categories.
    """
    height = ((len(points) - 1) // leaf_size).bit_length()
    columns = np.zeros(1 << height, np.int64)
    thresholds = np.full(1 << height, np.inf)
    tree = SplitTree(np.arange(len(points)), leaf_size, height, columns, thresholds)
    keys = np.empty(len(points))

    def split(job: tuple[slice, int, int]) -> None:
        pool.check()
        rows, highest, lowest = job
        run(
            _split_levels,
            points,
            factors,
            n_numeric,
            tree,
            keys,
            rows.start,
            rows.stop,
            highest,
            lowest,
        )

    level = height if len(factors) else 0
    rows_per_task = min(_ROWS_PER_TASK, max(1 << 12, len(points) // pool.size))
    while level:
        # Large nodes split a level at a time. Small ones finish while they are in the cache.
        span = leaf_size << level
        lowest = level if span > rows_per_task else 1
        pool.map(split, [(rows, level, lowest) for rows in slices(len(points), span)])
        level = lowest - 1
    return tree


@kernel
def _split_levels(
    points: Points,
    factors: Floats,
    n_numeric: int,
    tree: SplitTree,
    keys: Floats,
    first: int,
    last: int,
    highest: int,
    lowest: int,
) -> None:
    """Split the nodes over positions ``first:last``, from height ``highest`` down to ``lowest``."""
    for level in range(highest, lowest - 1, -1):
        span = tree.leaf_size << level
        for start in range(first, last - span // 2, span):
            stop = min(start + span, last)
            node = (1 << (tree.height - level)) + start // span
            order, values = tree.order[start:stop], keys[start:stop]
            column = _widest_column(points, factors, n_numeric, order)
            for i in range(len(order)):
                values[i] = points[np.uint64(order[i]), np.uint64(column)]
            _quickselect(values, order, span // 2)
            tree.columns[node], tree.thresholds[node] = column, values[span // 2]


@helper
def _widest_column(points: Points, factors: Floats, n_numeric: int, order: Ints) -> int:
    """The column in which the points in ``order`` have the largest scaled spread.

    Spread is the sum of absolute differences in a few pairs, which one outlier seldom sways.
    """
    widest, max_spread = 0, -1.0
    n_pairs = min(_MIN_SAMPLED_PAIRS + len(order) // 256, len(order) // 2)
    stride = len(order) // 2 // n_pairs
    for column in range(len(factors)):
        spread = 0.0
        cap = np.inf if column < n_numeric else 1.0  # unequal categories differ by 1
        for i in range(0, n_pairs * stride, stride):
            one = points[np.uint64(order[np.uint64(i)]), column]
            other = points[np.uint64(order[np.uint64(len(order) - 1 - i)]), column]
            spread += min(abs(np.float64(one) - np.float64(other)), cap)
        if spread * factors[column] > max_spread:
            widest, max_spread = column, spread * factors[column]
    return widest


@helper
def _quickselect(keys: Floats, order: Ints, rank: int) -> None:
    """Partition ``keys`` around the key of this ``rank``, and reorder ``order`` in the same way."""
    low, high, attempt = 0, len(keys), 0
    while high - low > 1:
        attempt += 1  # varies the samples, so that no regular pattern makes every pivot poor
        size = high - low
        a = keys[low + (attempt * 40503 & 0xFFFF) * size // 0x10000]
        b = keys[low + size // 2]
        c = keys[high - 1 - (attempt * 27145 & 0xFFFF) * size // 0x10000]
        pivot = max(min(a, b), min(max(a, b), c))
        below = low + _partition(keys[low:high], order[low:high], pivot, False)
        if rank < below:
            high = below
        elif below > low:
            low = below
        else:  # the pivot is the smallest key, so skip all the keys that equal it
            low += _partition(keys[low:high], order[low:high], pivot, True)
            if rank < low:
                return


@helper
def _partition(keys: Floats, order: Ints, pivot: float, with_equals: bool) -> int:
    """Move the keys below ``pivot``, or also those equal to it, to the front. Returns their number.

    It swaps at every step, which is quicker than a branch that cannot be predicted.
    """
    front = np.uint64(0)
    for i in range(len(keys)):
        key, point = keys[i], order[i]
        keys[i], order[i] = keys[front], order[front]
        keys[front], order[front] = key, point
        front += np.uint64(key <= pivot if with_equals else key < pivot)
    return int(np.int64(front))


def flags_by_leaf(tree: SplitTree, flags: Flags) -> Flags:
    """Arrange a flag for each point with a row for each leaf. The last is padded with False."""
    padded = np.append(flags[tree.order], np.zeros(-len(flags) % tree.leaf_size, np.bool_))
    return padded.reshape(-1, tree.leaf_size)


def sort_by_leaf(tree: SplitTree, queries: Points) -> tuple[Ints, Ints]:
    """The queries' indices, sorted by the leaf that contains each, and those leaves."""
    leaves = np.empty(len(queries), np.int64)
    run(find_leaves, tree, queries, leaves)
    packed = np.sort(leaves << 32 | np.arange(len(queries)))
    return packed & 0xFFFFFFFF, packed >> 32


@kernel
def find_leaves(tree: SplitTree, queries: Points, leaves: Ints) -> None:
    """Set ``leaves`` to the index of the leaf that contains each query."""
    for start in range(0, len(leaves), 64):  # interleave 64 descents, to hide memory latency
        nodes = leaves[start : start + 64]
        for query in range(len(nodes)):
            nodes[query] = 1
        for _ in range(tree.height if queries.shape[1] else 0):
            for query in range(len(nodes)):
                node = np.uint64(nodes[query])
                right = queries[start + query, tree.columns[node]] >= tree.thresholds[node]
                nodes[query] = 2 * nodes[query] + int(right)
        for query in range(len(nodes)):
            nodes[query] = max(0, nodes[query] - (1 << tree.height))


@inline
def bound_rows(points: Points, rows: Ints, low: Points, high: Points) -> None:
    """Set ``low`` and ``high`` to the minimum and maximum of some rows' first columns."""
    for column in range(len(low)):
        least = most = points[rows[0], column]
        for i in range(len(rows)):
            value = points[np.uint64(rows[i]), np.uint64(column)]
            least, most = min(least, value), max(most, value)
        low[column], high[column] = least, most


def node_boxes(tree: SplitTree, lows: Points, highs: Points) -> tuple[Points, Points]:
    """The corners of each node's bounding box, given the leaves'. An empty node's is inverted."""
    first_leaf, corners = 1 << tree.height, []
    for leaves, outer, empty in ((lows, np.minimum, np.inf), (highs, np.maximum, -np.inf)):
        nodes = np.full((2 * first_leaf, leaves.shape[1]), empty, leaves.dtype)
        nodes[first_leaf : first_leaf + len(leaves)] = leaves
        for level in range(tree.height, 0, -1):
            children = nodes[1 << level : 2 << level]
            outer(children[::2], children[1::2], out=nodes[1 << level - 1 : 1 << level])
        corners.append(nodes)
    return corners[0], corners[1]
