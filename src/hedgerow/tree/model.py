"""A finished tree: frozen arrays and a schema."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from hedgerow._jit import Floats, Ints
from hedgerow.schema import Schema
from hedgerow.tree.node import Node
from hedgerow.tree.nodes import LEAF, Nodes
from hedgerow.tree.predict import NO_BRANCH, Router, router_for
from hedgerow.tree.text import tree_text


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A decision tree. Start from ``root``, or walk ``depth_first`` or ``breadth_first``."""

    schema: Schema
    arrays: Nodes
    """In breadth-first order."""

    def __post_init__(self) -> None:
        for array in self.arrays:
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type["Tree"], tuple[Schema, Nodes]]:
        return Tree, (self.schema, self.arrays)

    def __len__(self) -> int:
        return len(self.arrays.nodes)

    def __repr__(self) -> str:
        return tree_text(self)

    @property
    def root(self) -> Node:
        return Node(self, 0)

    def breadth_first(self) -> Iterator[Node]:
        """Every node, level by level."""
        return (Node(self, index) for index in range(len(self)))

    def depth_first(self) -> Iterator[Node]:
        """Every node, each followed by all that is below it."""
        return self.root.depth_first()

    def branches_of(self, index: int, codes: Floats) -> Ints:
        """The branch that each code takes at a node, or ``NO_BRANCH``, as for a gap."""
        node = self.arrays.nodes[index]
        if not node.n_members:
            return np.where(np.isnan(codes), NO_BRANCH, codes > node.threshold)
        members = self.arrays.members[node.first_member : node.first_member + node.n_members]
        found = members[np.searchsorted(members["category"], codes).clip(max=len(members) - 1)]
        return np.where(found["category"] == codes, found["branch"], NO_BRANCH)

    @cached_property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.arrays.nodes["column"] == LEAF))

    @property
    def depth(self) -> int:
        """The number of tests on the longest path."""
        return len(self.levels) - 1

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth."""
        first_child, starts = self.arrays.nodes["first_child"], [0]
        while starts[-1] < len(self):
            starts.append(int(first_child[starts[-1]]))
        return [slice(start, stop) for start, stop in pairwise(starts)]

    @cached_property
    def depths(self) -> Ints:
        return np.repeat(np.arange(len(self.levels)), [s.stop - s.start for s in self.levels])

    @cached_property
    def parents(self) -> Ints:
        """The root counts as its own parent."""
        return np.append(0, np.repeat(np.arange(len(self)), self.arrays.nodes["n_children"]))

    @cached_property
    def weights(self) -> Floats:
        return self.arrays.counts.sum(axis=1)

    @cached_property
    def shares(self) -> Floats:
        """The part of a row with a gap that goes from each node's parent to it."""
        parents, weights = self.parents[1:], self.weights[1:]
        totals = np.bincount(parents, weights, len(self))[parents]
        even = 1 / self.arrays.nodes["n_children"][parents]
        return np.append(1.0, np.divide(weights, totals, out=even, where=totals > 0))

    @cached_property
    def probabilities(self) -> Floats:
        """What each node answers: its class proportions, or its parent's if it has no weight."""
        weights = self.weights
        proportions = self.arrays.counts / np.where(weights > 0, weights, 1)[:, None]
        for index in np.flatnonzero(weights == 0):
            proportions[index] = proportions[self.parents[index]]
        return proportions

    @cached_property
    def entropies(self) -> Floats:
        """In bits."""
        shares = self.arrays.counts / np.where(self.weights > 0, self.weights, 1)[:, None]
        return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)

    @cached_property
    def importances(self) -> Floats:
        """Each feature's share of the information that the tree's tests gain."""
        information, columns = self.weights * self.entropies, self.arrays.nodes["column"]
        gains = information - np.bincount(self.parents[1:], information[1:], len(self))
        inner = columns != LEAF
        totals = np.bincount(columns[inner], gains[inner].clip(0), len(self.schema.features))
        return totals / (totals.sum() or 1)

    @cached_property
    def used(self) -> list[int]:
        """The features that some node tests."""
        columns = self.arrays.nodes["column"]
        return np.unique(columns[columns != LEAF]).tolist()

    @cached_property
    def router(self) -> Router:
        widths = self.arrays.nodes["n_children"]
        most_pending = 1 + sum(int(widths[level].max()) for level in self.levels)
        return router_for(
            self.arrays, self.probabilities, self.shares, self.schema.n_categories, most_pending
        )
