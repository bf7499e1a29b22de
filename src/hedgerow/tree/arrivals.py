"""The rows that pass through each node of a tree."""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.tree.model import Tree


class Arrivals:
    """Rows' endings in depth-first order of their nodes, so that each subtree's are a slice."""

    def __init__(self, tree: Tree, values: Floats) -> None:
        starts, stops = tree.depth_first_ranges
        rows, nodes, shares = tree.endings(values)
        order = np.argsort(starts[nodes], kind="stable")
        self.rows, self.nodes, self.shares = rows[order], nodes[order], shares[order]
        self._bounds = np.searchsorted(starts[self.nodes], np.column_stack([starts, stops]))

    def below(self, node: int) -> tuple[slice, Ints, Ints]:
        """The endings in a node's subtree, the rows that they belong to, and each one's row."""
        span = slice(*self._bounds[node])
        return span, *np.unique(self.rows[span], return_inverse=True)
