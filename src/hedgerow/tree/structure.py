"""A tree's splits and training statistics, and the figures that follow from those alone."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, kernel, run
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, STOP, Nodes

_OWN_SHRINKAGE = 0.5
"""In rows, how far a node's own lightness shrinks it, so that a tiny pure leaf is not certain."""


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """A tree's splits and training statistics, without its predictions.

    Every array here has an item for each node, in breadth-first order.
    """

    schema: Schema
    arrays: Nodes
    routing: int = field(default=STOP, kw_only=True)

    def __post_init__(self) -> None:
        for array in self.arrays:
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.arrays.nodes)

    @cached_property
    def is_leaf(self) -> Flags:
        return self.arrays.nodes["column"] == LEAF

    @cached_property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @property
    def depth(self) -> int:
        """The number of splits on the longest path."""
        return len(self.levels) - 1

    @cached_property
    def levels(self) -> list[slice]:
        """The slice of node indices at each depth."""
        first_child = self.arrays.nodes["first_child"]
        starts = [0]
        while starts[-1] < len(self):
            starts.append(int(first_child[starts[-1]]))
        return [slice(start, stop) for start, stop in pairwise(starts)]

    @cached_property
    def depths(self) -> Ints:
        return np.repeat(np.arange(len(self.levels)), [s.stop - s.start for s in self.levels])

    @cached_property
    def parents(self) -> Ints:
        """The index of each node's parent. The root counts as its own parent."""
        return np.concatenate([[0], np.arange(len(self)).repeat(self.arrays.nodes["n_children"])])

    @cached_property
    def weights(self) -> Floats:
        return self.arrays.stats.sum(axis=1)

    @cached_property
    def shares(self) -> Floats:
        """Each node's share of its parent's weight, by which a missing value is divided."""
        parents = self.parents[1:]
        weights = self.weights[1:]
        totals = np.bincount(parents, weights, len(self))[parents]
        even = 1 / self.arrays.nodes["n_children"][parents]
        return np.append(1.0, np.divide(weights, totals, out=even, where=totals > 0))

    @cached_property
    def proportions(self) -> Floats:
        """The class proportions at each node. A node with no weight has its parent's."""
        weights = self.weights
        proportions = self.arrays.stats / np.where(weights > 0, weights, 1)[:, None]
        for index in np.flatnonzero(weights == 0):
            proportions[index] = proportions[self.parents[index]]
        return proportions

    def subtree_sums(self, amounts: Floats | Flags | Ints) -> Floats:
        """Sum an amount, or a row of amounts, over each node and all the nodes below it."""
        sums = amounts.astype(float, "C")
        jit.expect(sums.size)
        run(_sum_upward, self.parents, sums.reshape(len(self), -1))
        return sums

    @cached_property
    def depth_first_ranges(self) -> tuple[Ints, Ints]:
        """Each node's position in depth-first order, and the position after its subtree."""
        sizes = self.subtree_sums(np.ones(len(self))).astype(np.int64)
        before = np.cumsum(sizes) - sizes
        starts = np.append(
            0, 1 + before[1:] - before[self.arrays.nodes["first_child"][self.parents[1:]]]
        )
        for level in self.levels[1:]:
            starts[level] += starts[self.parents[level]]
        return starts, starts + sizes

    @cached_property
    def leaf_numbers(self) -> Ints:
        """Each leaf's number, from 1 in depth-first order. An inner node has 0."""
        positions = self.depth_first_ranges[0]
        return (1 + np.searchsorted(np.sort(positions[self.is_leaf]), positions)) * self.is_leaf

    def shrunk(self, shrinkage: float | Floats, own: float = _OWN_SHRINKAGE) -> Floats:
        """Class probabilities by hierarchical shrinkage (Agarwal et al. 2022).

        A split moves them less the lighter its node is. ``shrinkage`` is a weight, and so
        is ``own``, by which a light child also stays nearer its parent. An array of shrinkages
        gives an array of results.
        """
        counts = self.arrays.stats[0]
        root = (counts + (counts > 0) / np.count_nonzero(counts)) / (self.weights[0] + 1)
        outputs = self.shrunk_toward(root, shrinkage, own)
        return np.maximum(outputs, 0, out=outputs)

    def shrunk_toward(self, root: Floats, shrinkage: float | Floats, own: float = 0.0) -> Floats:
        """Apply hierarchical shrinkage to the nodes' means, given the root's output."""
        shrinkages = np.array(shrinkage, float, ndmin=1)
        outputs = np.empty((len(shrinkages), *self.proportions.shape))
        outputs[:, 0] = root
        jit.expect(outputs.size)
        run(_shrink, self.parents, self.weights.copy(), self.proportions, shrinkages, own, outputs)
        return outputs if np.ndim(shrinkage) else outputs[0]

    def variances_around(self, outputs: Floats) -> Floats:
        """The variance of one row's target in each node, if these were its true outputs."""
        return outputs * (1 - outputs)

    @cached_property
    def entropies(self) -> Floats:
        """The entropy of each node's class proportions, in bits."""
        return entropies_of(self.proportions)

    @cached_property
    def losses(self) -> Floats:
        """Each node's training loss as a leaf: its weight times its entropy."""
        return self.weights * self.entropies

    @cached_property
    def importances(self) -> Floats:
        """Each feature's share of the information that the tree's splits gain."""
        information = self.losses
        columns = self.arrays.nodes["column"]
        gains = information - np.bincount(self.parents[1:], information[1:], len(self))
        inner = columns != LEAF
        totals = np.bincount(columns[inner], gains[inner].clip(0), len(self.schema.features))
        return totals / (totals.sum() or 1)

    @cached_property
    def used(self) -> list[int]:
        """The features that some node splits on."""
        columns = self.arrays.nodes["column"]
        return sorted({*columns.tolist()} - {LEAF})


def entropies_of(shares: Floats) -> Floats:
    """Compute the entropy of each row of class proportions, in bits."""
    terms = np.log2(shares, out=np.zeros(shares.shape), where=shares > 0)
    terms *= shares
    return 0.0 - terms.sum(axis=1)


@kernel
def _sum_upward(parents: Ints, sums: Floats) -> None:
    for node in range(len(parents) - 1, 0, -1):
        for index in range(sums.shape[1]):
            sums[parents[node], index] += sums[node, index]


@kernel
def _shrink(
    parents: Ints, weights: Floats, means: Floats, shrinkages: Floats, own: float, outputs: Floats
) -> None:
    for which in range(len(shrinkages)):
        for node in range(1, len(parents)):
            parent = parents[node]
            trust = weights[parent] / (weights[parent] + shrinkages[which])
            own_trust = weights[node] / (weights[node] + own) if own else 1.0
            for index in range(means.shape[1]):
                step = (means[node, index] - means[parent, index]) * trust * own_trust
                outputs[which, node, index] = outputs[which, parent, index] + step
