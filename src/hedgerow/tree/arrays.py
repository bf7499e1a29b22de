"""A tree as three flat arrays, and the edits that growing and pruning share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import (
    Flags,
    Floats,
    Ints,
    Records,
    copy_into,
    enlarged,
    inline,
    kernel,
    record,
    run,
)
from hedgerow.tasks.decisions import majority

LEAF = -1
ANY_VALUE = float(np.finfo(float).max)
"""With this for a threshold, or its negative, a split parts missing values from all others."""
STOP, SHARE, ONE_PATH = 0, 1, 2
"""The kinds of routing. Under the first two a missing value takes every branch by its share, and a
category with no branch stops, or is shared too. Under the last, each split names their branches."""

NODE = record(
    column=np.int32,  # LEAF for a leaf
    first_child=np.int32,  # a node's children are neighbours in the array
    n_children=np.int32,
    first_member=np.int32,
    n_members=np.int32,  # 0 for a split on a number, whose children are <= and >
    # In a two-way tree whose rows each take one path:
    missing_branch=np.int16,  # the branch of a missing value
    other_branch=np.int16,  # the branch of any category that is not a member
    threshold=np.float64,
    above=np.float64,  # while growing: the least value at the node above the threshold
)
MEMBER = record(category=np.int32, branch=np.int32)
"""Sends a category down a branch. A node's members are sorted by category."""


class Nodes(NamedTuple):
    """Node 0 is the root. Only branches that training rows took exist."""

    nodes: Records
    members: Records
    stats: Floats
    """Each node's training statistics: for classes, the weight of each."""


def blank(n_nodes: int, n_members: int, n_classes: int) -> Nodes:
    return Nodes(
        np.zeros(n_nodes, NODE), np.zeros(n_members, MEMBER), np.zeros((n_nodes, n_classes))
    )


def with_room(tree: Nodes, n_nodes: int, n_members: int) -> Nodes:
    """A copy with this many more nodes and members."""
    size = len(tree.nodes) + n_nodes
    members = enlarged(tree.members, len(tree.members) + n_members)
    return Nodes(enlarged(tree.nodes, size), members, enlarged(tree.stats, size))


def graft(trunk: Nodes, shoots: Sequence[tuple[Ints, Nodes]]) -> Nodes:
    """Join subtrees on. Each shoot's first nodes take the places in the trunk that it names."""
    parts = [trunk, *(shoot for _, shoot in shoots)]
    tree = blank(
        sum(len(p.nodes) for p in parts), sum(len(p.members) for p in parts), trunk.stats.shape[1]
    )
    node = member = 0
    for part, positions in zip(parts, [None, *(positions for positions, _ in shoots)], strict=True):
        nodes = tree.nodes[node : node + len(part.nodes)]
        copy_into(nodes, part.nodes)
        nodes["first_child"] += node
        nodes["first_member"] += member
        tree.stats[node : node + len(nodes)] = part.stats
        copy_into(tree.members[member:], part.members)
        if positions is not None:
            tree.nodes[positions] = nodes[: len(positions)]
            nodes["column"][: len(positions)] = LEAF
        node, member = node + len(nodes), member + len(part.members)
    return tree


def compact(tree: Nodes, collapsed: Flags | None = None) -> Nodes:
    """What hangs from the root, in breadth-first order. ``collapsed`` nodes become leaves."""
    inner = tree.nodes["column"] != LEAF
    if collapsed is not None:
        inner &= ~collapsed
    order = np.zeros(len(inner), np.int64)
    order = order[
        : run(
            _breadth_first,
            tree.nodes["first_child"].copy(),
            tree.nodes["n_children"] * inner,
            order,
        )
    ]
    nodes, leaves = tree.nodes.take(order), np.flatnonzero(~inner[order])
    nodes.put(leaves, np.array([(LEAF, 0, 0, 0, 0, 0, 0, 0, 0)], NODE))
    old_firsts = nodes["first_member"].copy()
    link(nodes)
    shifts = np.repeat(old_firsts - nodes["first_member"], nodes["n_members"])
    members = tree.members.take(np.arange(len(shifts)) + shifts)
    return Nodes(nodes, members, tree.stats.take(order, axis=0))


def link(nodes: Records) -> None:
    """Set the links of nodes in breadth-first order, which follow from their sizes."""
    nodes["first_child"] = 1 + np.cumsum(nodes["n_children"]) - nodes["n_children"]
    nodes["first_member"] = np.cumsum(nodes["n_members"]) - nodes["n_members"]


@kernel
def _breadth_first(
    first_child: NDArray[np.int32], n_children: NDArray[np.int32], order: Ints
) -> int:
    done, size = 0, 1
    while done < size:
        for branch in range(n_children[order[done]]):
            order[size] = first_child[order[done]] + branch
            size += 1
        done += 1
    return size


@inline
def total(counts: Floats) -> float:
    weight = 0.0
    for label in range(len(counts)):
        weight += counts[label]
    return weight


@inline
def errors(counts: Floats) -> float:
    return total(counts) - counts[majority(counts)]


@inline
def clear(counts: Floats) -> None:
    for label in range(len(counts)):
        counts[label] = 0.0
