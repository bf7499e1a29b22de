"""The rows that pass through each node of a tree."""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.tree.model import Tree


class Arrivals:
    """The nodes where some rows stop, sorted depth first so that each subtree's are a slice."""

    def __init__(self, tree: Tree, values: Floats) -> None:
        starts, stops = tree.depth_first_ranges
        rows, nodes, shares = tree.destinations(values)
        order = np.argsort(starts[nodes], kind="stable")
        self.rows, self.nodes, self.shares = rows[order], nodes[order], shares[order]
        self._bounds = np.searchsorted(starts[self.nodes], np.column_stack([starts, stops]))

    def below(self, node: int) -> tuple[slice, Ints, Ints]:
        """Find the rows that pass through a node.

        Returns the slice of ``rows``, ``nodes`` and ``shares`` that lies in its subtree, the
        distinct rows there, and the index among those of each item in the slice.
        """
        span = slice(*self._bounds[node])
        return span, *np.unique(self.rows[span], return_inverse=True)
