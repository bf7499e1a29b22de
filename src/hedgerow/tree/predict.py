"""Sending encoded rows down a finished tree.

Most rows have a branch at every split that they meet. They walk in blocks, one level at a time,
through two flat arrays::

    step = steps[node]
    node = routes[step.first_route + outcome(row[step.feature])]

A negative route ``~node`` ends the walk, at a leaf or at a split that has no single branch for the
row. From there ``_follow`` takes over. It is the one place that says where missing values
and unseen categories go, for predictions, explanations, pruning and counting on a cluster alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.intrinsics import prefetch
from hedgerow._runtime.jit import (
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    helper,
    inline,
    kernel,
    record,
    run,
)
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Outputs, decide
from hedgerow.core.model import Predictions
from hedgerow.tree.arrays import LEAF, ONE_PATH, STOP, clear
from hedgerow.tree.structure import Structure

NO_BRANCH = -1

_STEP = record(column=np.uint32, first_route=np.uint32, threshold=np.float64)
"""One split, as the fast walk reads it. A categorical split has a threshold of minus infinity."""
_PENDING = record(node=np.int64, weight=np.float64)
_BLOCK = 256
"""Rows walk level by level in blocks of this many, so that their memory reads overlap."""
_UNDECIDED = -1
_MOST_PREFETCHED_COLUMNS = 40
"""In a wider table, most cells are never read, so prefetching them all would waste time."""
_ROWS_PER_TASK = 16_384
"""Each thread takes this many rows at a time. Fewer are not worth starting threads for."""


class _Table(NamedTuple):
    """Encoded rows in row-major or column-major order, so that one kernel reads both uncopied."""

    cells: Floats
    column_stride: int
    row_stride: int
    n_columns: int


class Router(NamedTuple):
    """A tree arranged for prediction."""

    nodes: Records
    members: Records
    shares: Floats
    """Each node's share of its parent's weight."""
    outputs: Floats
    payoffs: Floats
    leaf_outputs: NDArray[np.int16]
    """Each leaf's class, and ``_UNDECIDED`` for other nodes."""
    steps: Records
    routes: NDArray[np.int32]
    """Where each outcome of a step leads: to a step, or to ``~node`` where quick walking ends.

    A step's outcomes are a missing value, then either <= and >, or an unseen category and each
    code.
    """
    most_pending: int
    """The size of the stack of branches that a row needs when it goes down several."""
    routing: int


def router_for(tree: Structure, outputs: Outputs) -> Router:
    """Build a router with the lookup tables that make prediction fast."""
    nodes, members, n_categories = tree.arrays.nodes, tree.arrays.members, tree.schema.n_categories
    inner, numeric = nodes["column"] != LEAF, nodes["n_members"] == 0
    width = np.append(n_categories, 0)[nodes["column"]]
    # A table for a node with few of very many categories would be mostly empty. Such a node
    # gets a numeric step that leads only to itself, and so leaves its rows to `_follow`.
    tabled = ~numeric & (width <= 64 + 8 * nodes["n_members"])
    sizes = np.where(inner, 3, 0)
    sizes[tabled] = width[tabled] + 2
    steps = np.zeros(len(nodes), _STEP)
    steps["column"] = np.maximum(nodes["column"], 0)
    steps["threshold"] = nodes["threshold"]
    steps["threshold"][tabled] = -np.inf
    steps["first_route"] = np.cumsum(sizes) - sizes
    routes = ~np.repeat(np.arange(len(nodes), dtype=np.int32), sizes)
    targets = np.where(inner, np.arange(len(nodes)), ~np.arange(len(nodes)))
    if tree.routing == ONE_PATH:
        others = targets[(nodes["first_child"] + nodes["other_branch"]) * inner]
        is_tabled = np.repeat(tabled, sizes)
        routes[is_tabled] = np.repeat(others, sizes)[is_tabled]
        if_missing = nodes["first_child"] + nodes["missing_branch"]
        routes[steps["first_route"][inner]] = targets[if_missing[inner]]
    splits = np.flatnonzero(inner & numeric)
    for branch in (0, 1):
        children = nodes["first_child"][splits] + branch
        routes[steps["first_route"][splits] + 1 + branch] = targets[children]
    owners = np.repeat(np.arange(len(nodes)), nodes["n_members"])
    listed = members[tabled[owners]]
    owners = owners[tabled[owners]]
    children = nodes["first_child"][owners] + listed["branch"]
    routes[steps["first_route"][owners] + 2 + listed["category"]] = targets[children]
    return bare_router(tree)._replace(
        outputs=outputs.values,
        payoffs=outputs.payoffs,
        leaf_outputs=np.where(inner, _UNDECIDED, outputs.classes).astype(np.int16),
        steps=steps,
        routes=routes,
    )


def bare_router(tree: Structure) -> Router:
    """Build a router without lookup tables or outputs: quick to make, but slower for each row.

    It serves only ``destinations``.
    """
    nodes, members, _ = tree.arrays
    shares = np.empty(0)
    most_pending = 1
    if tree.routing != ONE_PATH:
        shares = tree.shares
        most_pending += sum(int(nodes["n_children"][level].max()) for level in tree.levels)
    no_outputs = np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int16)
    no_tables = np.empty(0, _STEP), np.empty(0, np.int32)
    return Router(nodes, members, shares, *no_outputs, *no_tables, most_pending, tree.routing)


def _table(values: Floats) -> _Table:
    by_row = not values.flags.c_contiguous
    strides: tuple[int, int] = (1, len(values)) if by_row else (values.shape[1], 1)
    cells = values.ravel("F" if by_row else "C")
    cells.flags.writeable = False
    return _Table(cells, *strides, len(values))


class Destinations(NamedTuple):
    """The nodes where rows stop, in row order. A row with a missing value may have several."""

    rows: Ints
    nodes: Ints
    shares: Floats


def destinations(router: Router, values: Floats) -> Destinations:
    """Send rows down the tree, and list the nodes where each stops, with its share in each."""
    table = _table(values)
    stops = np.empty(values.shape[1], np.int64)
    jit.expect(8 * len(stops))
    run(_walk_rows, router, table, 0, stops, np.empty(_BLOCK, np.uint32))
    pending = np.empty(router.most_pending, _PENDING)
    size = len(stops)
    while True:
        found = Destinations(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
        if (size := run(_list_destinations, router, table, stops, pending, found)) == len(
            found.rows
        ):
            return found


@kernel
def _list_destinations(
    router: Router, table: _Table, stops: Ints, pending: Records, found: Destinations
) -> int:
    """Write the nodes where rows stop to ``found``, as far as it has room, and count them all."""
    size = 0
    for row in range(len(stops)):
        pending[0].node, pending[0].weight, n_pending = ~stops[row], 1.0, np.int64(1)
        while n_pending:
            node, share, n_pending = _follow(router, table, row, pending, n_pending)
            if size < len(found.rows):
                found.rows[size], found.nodes[size], found.shares[size] = row, node, share
            size += 1
    return size


@kernel
def _walk_rows(
    router: Router, table: _Table, first_row: int, stops: Ints, walking: Indices
) -> None:
    """Send rows down the lookup tables a block at a time, and record where each one ``stops``."""
    for start in range(0, len(stops), _BLOCK):
        _walk(router, table, first_row + start, stops[start : start + _BLOCK], walking)


def predict(
    router: Router, values: Floats, with_probabilities: bool, n_jobs: int | None
) -> Predictions:
    """Predict each row's class and, if asked for, its probabilities."""
    n_rows = values.shape[1]
    n_classes = router.outputs.shape[1]
    labels = np.empty(n_rows, np.int64)
    probabilities = np.empty((n_rows if with_probabilities else 0, n_classes))
    jit.expect(4 * n_rows)

    table = _table(values)

    def walk(rows: slice) -> None:
        scratch = (
            np.empty(_BLOCK, np.uint32),
            np.empty(router.most_pending, _PENDING),
            np.empty(n_classes),
        )
        run(_predict_rows, router, table, rows.start, labels[rows], probabilities[rows], *scratch)

    if n_rows <= _ROWS_PER_TASK:
        walk(slice(0, n_rows))
    else:
        with ThreadPool(n_jobs) as pool:
            pool.map(walk, slices(n_rows, _ROWS_PER_TASK))
    return Predictions(labels, probabilities)


@kernel
def _predict_rows(
    router: Router,
    table: _Table,
    first_row: int,
    labels: Ints,
    probabilities: Floats,
    walking: Indices,
    pending: Records,
    mixture: Floats,
) -> None:
    """Write each row's class to ``labels``, and its ``probabilities`` unless that is empty."""
    _walk_rows(router, table, first_row, labels, walking)
    for row in range(len(labels)):
        node = ~labels[row]
        output, labels[row] = router.outputs[node], router.leaf_outputs[node]
        if labels[row] == _UNDECIDED:
            _mix(router, table, first_row + row, node, pending, mixture)
            output, labels[row] = mixture, decide(mixture, router.payoffs)
        if len(probabilities):
            for label in range(len(output)):
                probabilities[row, label] = output[label]


@inline
def _walk(router: Router, table: _Table, first_row: int, stops: Ints, walking: Indices) -> None:
    """Send one block of rows down the lookup tables, and write each one's ``~node`` to ``stops``.

    A row stops at a leaf, or at a split that has no single branch for it in the tables.
    """
    n_walking = len(stops) if len(router.routes) else 0
    for row in range(len(stops)):
        walking[row], stops[row] = row, 0 if n_walking else ~0
    _fetch_block(table, first_row, n_walking)
    by_category = len(router.members) > 0
    while n_walking:
        for turn in range(n_walking):
            row = walking[turn]
            step = router.steps[np.uint64(stops[row])]
            value = _cell(table, step.column, first_row + row)
            outcome = int(value == value) + int(value > step.threshold)
            if by_category:
                code = min(value, 2.0**30) if value == value else 0.0
                outcome += int(max(code, -1.0)) * int(step.threshold == -np.inf)
            stops[row] = router.routes[np.uint64(step.first_route + outcome)]
        # In a loop of its own: on some CPUs, reads wait until earlier writes know their address.
        n_before, n_walking = n_walking, 0
        for turn in range(n_before):
            row = walking[np.uint64(n_walking)] = walking[turn]
            n_walking += int(stops[row] >= 0)


@inline
def _cell(table: _Table, column: int, row: int) -> float:
    """The code of one row in one feature."""
    return table.cells[np.uint64(column * table.column_stride + row * table.row_stride)]


@inline
def _fetch_block(table: _Table, first_row: int, n_rows: int) -> None:
    """Prefetch a block of a narrow table into the cache, since the walk reads it in no order."""
    if table.n_columns <= _MOST_PREFETCHED_COLUMNS and table.row_stride == 1:
        for column in range(table.n_columns):
            for row in range(first_row, first_row + n_rows, 8):
                prefetch(table.cells, column * table.column_stride + row)
    elif table.n_columns <= _MOST_PREFETCHED_COLUMNS:
        for cell in range(first_row * table.n_columns, (first_row + n_rows) * table.n_columns, 8):
            prefetch(table.cells, cell)


@inline
def branch_of(members: Records, node: Record, value: float) -> int:
    """The branch that a known value takes, or ``NO_BRANCH``."""
    if node.n_members == 0:
        return int(value > node.threshold)
    low, high = np.int64(node.first_member), np.int64(node.first_member + node.n_members)
    while high - low > 1:
        middle = (low + high) // 2
        if members[middle].category <= value:
            low = middle
        else:
            high = middle
    return members[low].branch if members[low].category == value else NO_BRANCH


@helper
def _mix(
    router: Router, table: _Table, row: int, start: int, pending: Records, mixture: Floats
) -> None:
    """Set ``mixture`` to the weighted mean output of the nodes where a divided row stops."""
    clear(mixture)
    pending[0].node, pending[0].weight, n_pending = start, 1.0, np.int64(1)
    while n_pending:
        node, share, n_pending = _follow(router, table, row, pending, n_pending)
        for label in range(len(mixture)):
            mixture[label] += share * router.outputs[node, label]


@inline
def _follow(
    router: Router, table: _Table, row: int, pending: Records, n_pending: Any
) -> tuple[int, float, Any]:
    """Pop a branch off the stack ``pending``, and follow the row down it until it stops.

    Returns the node, the row's share in it, and the stack's new size. Where a value takes every
    branch, the later ones go on the stack.
    """
    n_pending -= 1
    index, weight = pending[n_pending].node, pending[n_pending].weight
    node = router.nodes[index]
    while node.column != LEAF:
        value = _cell(table, node.column, row)
        branch = branch_of(router.members, node, value) if value == value else NO_BRANCH
        if branch == NO_BRANCH and router.routing == ONE_PATH:
            branch = node.other_branch if value == value else node.missing_branch
        if branch == NO_BRANCH and value == value and router.routing == STOP:
            break
        index = node.first_child + max(branch, 0)
        if branch == NO_BRANCH:
            for child in range(index + node.n_children - 1, index, -1):
                pending[n_pending].node = child
                pending[n_pending].weight = weight * router.shares[child]
                n_pending += 1
            weight *= router.shares[index]
        node = router.nodes[index]
    return index, weight, n_pending
