"""A tree's reasons: how the prediction changes along a row's path, added up by column.

A row that ID3 or C4.5 shares out has several paths, each of which counts by its share. The split
that shares it out counts for nothing, as the row meets none of its conditions. A column is then
named by its condition on the path where it raised the prediction most.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Ints, Records, expect, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.condition import Condition, merged
from hedgerow.reasons.base import NO_REASON, Codes, Ranked, least_rise, rank, rank_by_leaf, reached
from hedgerow.tree import Tree
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.predict import NO_BRANCH, Destinations, branch_of

ROWS_PER_TASK = 1 << 16
"""The rows that a kernel ranks in one call, few enough for Ctrl-C to be heard between calls."""

_TEXTS: WeakKeyDictionary[Tree, dict[int, str]] = WeakKeyDictionary()


class Paths(NamedTuple):
    """A tree arranged for walking up from a node. A node's feature is that of the split above."""

    nodes: Records
    members: Records
    parents: Ints
    features: Ints
    earlier: Ints
    """Each node's nearest ancestor that has the same feature, or 0."""
    changes: Floats
    """How far the splits on each node's feature have moved the prediction, down to that node."""
    used: Ints
    least_rise: float

    @classmethod
    def of(cls, tree: Tree) -> Self:
        parents = tree.parents
        features = tree.arrays.nodes["column"][parents].astype(np.int64)
        earlier = parents.copy()
        searching = np.arange(len(tree))
        while len(searching):
            above = earlier[searching]
            searching = searching[(above > 0) & (features[above] != features[searching])]
            earlier[searching] = parents[earlier[searching]]
        outputs = tree.outputs.values[:, tree.schema.positive or 0]
        changes = outputs - outputs[parents]
        for level in tree.levels:
            changes[level] += changes[earlier[level]]
        used = np.array(tree.used, np.int64)
        return cls(*tree.arrays[:2], parents, features, earlier, changes, used, least_rise(outputs))

    def text(self, tree: Tree, node: int) -> str:
        """Write the conditions on a node's feature that lead to it, merged into one."""
        texts = _TEXTS.setdefault(tree, {})
        if node not in texts:
            chain = [node]
            while self.earlier[chain[0]]:
                chain.insert(0, int(self.earlier[chain[0]]))
            none: tuple[Condition, ...] = ()
            texts[node] = str(reduce(merged, (tree.node(at).condition for at in chain), none)[0])
        return texts[node]


class Accounts(NamedTuple):
    """Scratch space for one row, with an item for each feature."""

    totals: Floats
    largest: Floats
    keys: Ints
    """The key of the largest rise."""
    last_path: Ints
    """The number of the last path that has credited the feature."""

    @classmethod
    def of(cls, tree: Tree) -> Self:
        size = len(tree.schema.features)
        return cls(np.zeros(size), np.zeros(size), np.zeros(size, np.int64), np.full(size, -1))


@rank.register
def _rank_paths(tree: Tree, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    if tree.routing != ONE_PATH:
        return _ranked(tree, lambda rows: tree.destinations(values[:, rows]), values, n, n_jobs)
    leaves, positions = reached(tree.leaves_of(values))
    return _ranked_leaves(tree, leaves, n).take(positions)


@rank_by_leaf.register
def _rank_by_leaf(tree: Tree, n: int) -> Ranked | None:
    if tree.routing != ONE_PATH and len(tree) > 1:
        return None
    return _ranked_leaves(tree, np.argsort(tree.leaf_numbers)[-tree.n_leaves :], n)


def _ranked_leaves(tree: Tree, leaves: Ints, n: int) -> Ranked:
    """Rank the reasons of rows that each go whole to one of these leaves. No value is read."""

    def whole(rows: slice) -> Destinations:
        size = len(leaves[rows])
        return Destinations(np.arange(size), leaves[rows], np.ones(size))

    return _ranked(tree, whole, np.empty((0, len(leaves))), n, 1)


def _ranked(
    tree: Tree,
    destinations: Callable[[slice], Destinations],
    values: Floats,
    n: int,
    n_jobs: int | None,
) -> Ranked:
    """Rank the reasons of encoded rows, given a way to find where any block of them stops."""
    paths = Paths.of(tree)
    values = writable(values, float)
    n_rows = values.shape[1]
    keys = np.full((n, n_rows), NO_REASON, np.int32)

    def rank_block(rows: slice) -> None:
        found = destinations(rows)
        first_paths = np.append(
            0, np.cumsum(np.bincount(found.rows, minlength=rows.stop - rows.start))
        )
        expect(20 * len(found.rows))
        run(_rank_rows, paths, found, first_paths, values, rows.start, Accounts.of(tree), keys)

    with ThreadPool(n_jobs, n_rows) as pool:
        pool.map(rank_block, slices(n_rows, ROWS_PER_TASK))
    return Ranked.of(keys, lambda node: paths.text(tree, node))


@kernel
def _rank_rows(
    paths: Paths,
    found: Destinations,
    first_paths: Ints,
    values: Floats,
    start: int,
    accounts: Accounts,
    keys: Codes,
) -> None:
    for own in range(len(first_paths) - 1):
        row, is_shared = start + own, first_paths[own + 1] - first_paths[own] > 1
        for path in range(first_paths[own], first_paths[own + 1]):
            node = found.nodes[path]
            while node:
                if not is_shared or _has_branch(paths, node, values[paths.features[node], row]):
                    credit_node(paths, accounts, node, path, found.shares[path])
                node = paths.parents[node]
        settle(paths, accounts, keys, row)


@inline
def _has_branch(paths: Paths, node: int, value: float) -> bool:
    """Whether the split above a node has a branch for this value."""
    split = paths.nodes[paths.parents[node]]
    return value == value and branch_of(paths.members, split, value) != NO_BRANCH


@inline
def credit_node(paths: Paths, accounts: Accounts, node: int, path: int, share: float) -> None:
    """Credit a node's feature, unless a deeper node of the same path has done so."""
    feature = paths.features[node]
    if accounts.last_path[feature] != path:
        accounts.last_path[feature] = path
        credit(accounts, feature, share * paths.changes[node], node)


@inline
def credit(accounts: Accounts, feature: int, change: float, key: int) -> None:
    accounts.totals[feature] += change
    # Arithmetic in place of a branch, which would often be mispredicted.
    accounts.keys[feature] += (key - accounts.keys[feature]) * (change > accounts.largest[feature])
    accounts.largest[feature] = max(accounts.largest[feature], change)


@inline
def settle(paths: Paths, accounts: Accounts, keys: Codes, row: int) -> None:
    """Write the keys of the features that rose most as a row's reasons, and clear the accounts."""
    for place in range(len(keys)):
        best = -1
        highest = paths.least_rise
        for feature in paths.used:
            total = accounts.totals[np.uint64(feature)]
            best = feature if total > highest else best
            highest = max(highest, total)
        if best < 0:
            break
        keys[place, row] = accounts.keys[best]
        accounts.totals[best] = 0.0
    for feature in paths.used:
        accounts.totals[feature] = accounts.largest[feature] = 0.0
