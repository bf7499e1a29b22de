"""A finished tree: frozen arrays and a schema."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import no_costs, payoffs_of
from hedgerow.tree.arrays import LEAF, Nodes
from hedgerow.tree.node import Node
from hedgerow.tree.predict import NO_BRANCH, Router, router_for, stops
from hedgerow.tree.text import tree_lines


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A decision tree. Start from ``root``, or walk ``depth_first`` or ``breadth_first``."""

    schema: Schema
    arrays: Nodes
    """In breadth-first order."""
    costs: Floats = field(default_factory=no_costs)
    """The cost of answering each class (across) for each true class (down), or empty."""
    shrinkage: float = 0.0
    """How many rows' worth of pull an ancestor has on a node's probabilities."""
    unseen_as_missing: bool = False
    """Whether a category with no branch at a node is spread like a gap, or stops there."""
    sizes: tuple[tuple[int, float], ...] = ()
    """For a tree that chose its own size: the held-out accuracy at each number of leaves."""
    by_gain: bool = False
    """For such a tree: whether plain gain beat gain ratio within its budget of leaves."""
    row_weight: float = 1.0
    """The weight in the counts that is one row of evidence: above 1 if rows had copies."""

    def __post_init__(self) -> None:
        for array in self.arrays:
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type["Tree"], tuple[object, ...]]:
        return Tree, tuple(getattr(self, part.name) for part in fields(self))

    def __len__(self) -> int:
        return len(self.arrays.nodes)

    def __repr__(self) -> str:
        return "\n".join(tree_lines(self))

    @property
    def root(self) -> Node:
        return Node(self, 0)

    def breadth_first(self) -> Iterator[Node]:
        """Every node, level by level."""
        return (Node(self, index) for index in range(len(self)))

    def depth_first(self) -> Iterator[Node]:
        """Every node, each followed by all that is below it."""
        return self.root.depth_first()

    def branches_of(self, places: Ints, codes: Floats) -> Ints:
        """The branch that each code takes at each node, or ``NO_BRANCH``, as for a gap."""
        nodes, known = self.arrays.nodes, ~np.isnan(codes)
        branches = np.where(known, codes > nodes["threshold"][places], NO_BRANCH)
        if (by_category := known & (nodes["n_members"][places] > 0)).any():
            keys = (places[by_category] << 32) + codes[by_category].astype(np.int64)
            found = np.searchsorted(self._member_keys, keys).clip(max=len(self._member_keys) - 1)
            listed = self._member_keys[found] == keys
            branches[by_category] = np.where(
                listed, self.arrays.members["branch"][found], NO_BRANCH
            )
        return branches

    @cached_property
    def _member_keys(self) -> Ints:
        owners = np.repeat(np.arange(len(self)), self.arrays.nodes["n_members"])
        return (owners << 32) + self.arrays.members["category"]

    def endings(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        """Where encoded rows end: a row, a node, and the share of that row which ends there."""
        nodes, n_rows = self.arrays.nodes, values.shape[1]
        rows, places, parts = np.arange(n_rows), stops(self.router, values), np.ones(n_rows)
        done = nodes["column"][places] == LEAF
        ended = [(rows[done], places[done], parts[done])]
        rows, places, parts = rows[~done], places[~done], parts[~done]
        while len(rows):
            columns = nodes["column"][places]
            inner = columns != LEAF
            codes = np.full(len(rows), np.nan)
            codes[inner] = values[columns[inner], rows[inner]]
            branches = self.branches_of(places, codes)
            spread = inner & (branches < 0) & (np.isnan(codes) | self.unseen_as_missing)
            copies = np.where(spread, nodes["n_children"][places], inner & (branches >= 0))
            ended.append((rows[copies == 0], places[copies == 0], parts[copies == 0]))
            source = np.repeat(np.arange(len(rows)), copies)
            turns = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
            places = nodes["first_child"][places[source]] + branches[source].clip(0) + turns
            rows = rows[source]
            parts = parts[source] * np.where(spread[source], self.shares[places], 1)
        rows, places, parts = map(np.concatenate, zip(*ended, strict=True))
        return rows, places, parts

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
    def proportions(self) -> Floats:
        """Of the classes at each node. A node with no weight has its parent's."""
        weights = self.weights
        proportions = self.arrays.counts / np.where(weights > 0, weights, 1)[:, None]
        for index in np.flatnonzero(weights == 0):
            proportions[index] = proportions[self.parents[index]]
        return proportions

    @cached_property
    def probabilities(self) -> Floats:
        """What each node answers."""
        return self.shrunk(self.shrinkage) if self.shrinkage else self.proportions

    def shrunk(self, shrinkage: float) -> Floats:
        """Hierarchical shrinkage (Agarwal et al. 2022): light nodes' tests move answers less."""
        counts, weights, parents = self.arrays.counts, self.weights, self.parents
        trust = weights / (weights + shrinkage * self.row_weight)
        moves = self.proportions - self.proportions.take(parents, axis=0)
        probabilities = moves * trust[parents, None]
        prior = self.row_weight * (counts[0] > 0) / np.count_nonzero(counts[0])
        probabilities[0] = (counts[0] + prior) / (weights[0] + self.row_weight)
        for level in self.levels[1:]:
            probabilities[level] += probabilities.take(parents[level], axis=0)
        return probabilities.clip(0)

    @cached_property
    def entropies(self) -> Floats:
        """In bits."""
        shares = self.proportions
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
        payoffs, n_categories = payoffs_of(self.costs), self.schema.n_categories
        return router_for(
            self.arrays,
            self.probabilities,
            self.shares,
            payoffs,
            n_categories,
            most_pending,
            self.unseen_as_missing,
        )
