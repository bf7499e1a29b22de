"""A tree as three flat arrays, and the edits that growing and pruning share."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.arrays import writable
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
from hedgerow.core.decisions import majority

LEAF = -1
STOP, SHARE, ONE_PATH = 0, 1, 2
"""The ways to route rows. Under ``STOP`` and ``SHARE``, a missing value is divided among all the
branches. A category with no branch stops at the split under ``STOP``, and is divided under
``SHARE``. Under ``ONE_PATH``, each split names one branch for each of the two cases."""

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
"""One category of a categorical split, and its branch. A node's members are sorted by category."""


class Nodes(NamedTuple):
    """A tree as flat arrays, with the root at 0. Only branches that training rows took exist."""

    nodes: Records
    members: Records
    stats: Floats
    """Each node's training statistics: for classes, the weight of each."""


def blank(n_nodes: int, n_members: int, n_classes: int) -> Nodes:
    return Nodes(
        np.zeros(n_nodes, NODE), np.zeros(n_members, MEMBER), np.zeros((n_nodes, n_classes))
    )


def with_room(tree: Nodes, n_nodes: int, n_members: int) -> Nodes:
    """Copy a tree's arrays, with spare room for this many more nodes and members."""
    size = len(tree.nodes) + n_nodes
    members = enlarged(tree.members, len(tree.members) + n_members)
    return Nodes(enlarged(tree.nodes, size), members, enlarged(tree.stats, size))


def graft(main: Nodes, subtrees: Iterable[tuple[Ints, Nodes]]) -> Nodes:
    """Graft each subtree onto the main tree, at the nodes that it lists.

    A subtree that nothing else refers to is freed as soon as it has been copied.
    """
    parts: deque[tuple[Ints | None, Nodes]] = deque([(None, main), *subtrees])
    n_nodes = sum(len(part.nodes) for _, part in parts)
    n_members = sum(len(part.members) for _, part in parts)
    tree = blank(n_nodes, n_members, main.stats.shape[1])
    node = member = 0
    while parts:
        positions, part = parts.popleft()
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
    """Copy the reachable nodes in breadth-first order, with ``collapsed`` nodes as leaves."""
    source = Nodes._make(map(writable, tree))
    order, is_cut = np.zeros(len(tree.nodes), np.int64), np.zeros(len(tree.nodes), np.bool_)
    if collapsed is not None:
        is_cut[:] = collapsed
    out = blank(*run(_list_breadth_first, source.nodes, is_cut, order), tree.stats.shape[1])
    run(_copy_listed, source, is_cut, order, out)
    return out


@kernel
def _list_breadth_first(nodes: Records, collapsed: Flags, order: Ints) -> tuple[int, int]:
    """Fill ``order`` with the nodes that are kept, and return the numbers of nodes and members."""
    done, n_nodes, n_members = 0, 1, 0
    while done < n_nodes:
        node = nodes[order[done]]
        if node.column != LEAF and not collapsed[order[done]]:
            for branch in range(node.n_children):
                order[n_nodes + branch] = node.first_child + branch
            n_nodes, n_members = n_nodes + int(node.n_children), n_members + int(node.n_members)
        done += 1
    return n_nodes, n_members


@kernel
def _copy_listed(tree: Nodes, collapsed: Flags, order: Ints, out: Nodes) -> None:
    """Copy the nodes listed in ``order`` to the blank tree ``out``, and link them."""
    n_nodes, n_members = 1, 0
    for index in range(len(out.nodes)):
        old, new = tree.nodes[order[index]], out.nodes[index]
        new.column = LEAF
        if old.column != LEAF and not collapsed[order[index]]:
            out.nodes[index] = old
        for i in range(new.n_members):
            out.members[n_members + i] = tree.members[old.first_member + i]
        for k in range(tree.stats.shape[1]):
            out.stats[index, k] = tree.stats[order[index], k]
        new.first_child, new.first_member = n_nodes, n_members
        n_nodes, n_members = n_nodes + int(new.n_children), n_members + int(new.n_members)


def link(nodes: Records) -> None:
    """Set ``first_child`` and ``first_member`` of breadth-first nodes, from the nodes' sizes."""
    nodes["first_child"] = 1 + np.cumsum(nodes["n_children"]) - nodes["n_children"]
    nodes["first_member"] = np.cumsum(nodes["n_members"]) - nodes["n_members"]


@inline
def total(counts: Floats) -> float:
    weight = 0.0
    for label in range(len(counts)):
        weight += counts[label]
    return weight


@inline
def errors(counts: Floats) -> float:
    """The weight outside the majority class."""
    return total(counts) - counts[majority(counts)]


@inline
def clear(counts: Floats) -> None:
    for label in range(len(counts)):
        counts[label] = 0.0
