"""Unpruned trees of many classes, which keep only the counts that are not zero.

Such a tree has nearly a node for each row, and most nodes hold only a few of the classes. With
100,000 rows of 1,000 classes, one array of all its counts takes over 600 MB, and choosing the
tree's size would need a dozen. So it is packed once grown, and unpacked a part at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import slices
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.model import Tree
from hedgerow.tree.structure import entropies_of

COUNTS_AT_ONCE = 1 << 20
"""A tree with more class counts than this (8 MB) is packed, and unpacked this many at a time."""


class SparseCounts(NamedTuple):
    """The class counts of a tree's nodes, as a compressed sparse row matrix.

    Node ``i`` has ``counts[starts[i] : starts[i + 1]]``, of the classes in ``labels`` there.
    """

    starts: Ints
    labels: Ints
    counts: Floats
    n_classes: int

    def dense(self, nodes: Ints) -> Floats:
        """Expand the counts of some nodes to an array of shape (n_nodes, n_classes)."""
        sizes = self.starts[nodes + 1] - self.starts[nodes]
        offsets = self.starts[nodes] - (np.cumsum(sizes) - sizes)
        positions = np.arange(sizes.sum()) + offsets.repeat(sizes)
        dense = np.zeros((len(nodes), self.n_classes))
        dense[np.arange(len(nodes)).repeat(sizes), self.labels[positions]] = self.counts[positions]
        return dense


def compact_and_pack(grown: Nodes) -> tuple[Nodes, SparseCounts]:
    """Put a tree in breadth-first order, and move its class counts to a sparse matrix.

    The returned nodes have their total weight as their only statistic.
    """
    numbered = compact(grown._replace(stats=np.arange(len(grown.nodes), dtype=float)[:, None]))
    sources = numbered.stats[:, 0].astype(np.int64)
    n_classes = grown.stats.shape[1]
    pieces = []
    for some in _node_slices(len(sources), n_classes):
        dense = grown.stats[sources[some]]
        nodes, labels = dense.nonzero()
        sizes = np.bincount(nodes, minlength=len(dense))
        pieces.append((dense.sum(axis=1), sizes, labels, dense[nodes, labels]))
    weights, sizes, labels, counts = map(np.concatenate, zip(*pieces, strict=True))
    sparse = SparseCounts(np.append(0, np.cumsum(sizes)), labels, counts, n_classes)
    return numbered._replace(stats=weights[:, None]), sparse


def _node_slices(n_nodes: int, n_classes: int) -> list[slice]:
    return slices(n_nodes, 1 + COUNTS_AT_ONCE // n_classes)


@dataclass(frozen=True, eq=False, repr=False)
class PackedTree(Tree):
    """A tree with sparse class counts. It can only route rows, or be pruned to an ordinary tree."""

    counts: SparseCounts = field(kw_only=True)

    @classmethod
    def of(cls, tree: Tree, counts: SparseCounts) -> "PackedTree":
        """Build a packed tree from the two results of ``compact_and_pack``."""
        return cls(
            tree.schema,
            tree.arrays,
            tree.outputs,
            selection=tree.selection,
            routing=tree.routing,
            counts=counts,
        )

    @cached_property
    def entropies(self) -> Floats:
        entropies = np.empty(len(self))
        nodes = np.arange(len(self))
        for some in _node_slices(len(self), self.counts.n_classes):
            entropies[some] = entropies_of(
                self.counts.dense(nodes[some]) / self.weights[some, None]
            )
        return entropies

    def rearranged(self, arrays: Nodes, sources: Ints) -> Tree:  # type: ignore[override]
        stats = self.counts.dense(sources)
        return Tree(
            self.schema,
            arrays._replace(stats=stats),
            replace(self.outputs, values=stats),
            selection=self.selection,
            routing=self.routing,
        )

    def parts(self) -> Iterator[tuple[Flags, Tree]]:
        """Yield small dense subtrees that cover all the nodes, each after a mask of its nodes.

        Each is a run of the nodes in depth-first order, with the paths that lead there.
        """
        starts, stops = self.depth_first_ranges
        for run in _node_slices(len(self), self.counts.n_classes):
            collapsed = (starts >= run.stop) | (stops <= run.start)
            yield self.kept(collapsed), self.pruned(collapsed)
