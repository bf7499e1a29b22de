"""A finished tree: its structure, and what each node answers."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.errors import count
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import Answers, no_costs
from hedgerow.tasks.model import Predictions
from hedgerow.tree.arrays import Nodes, compact
from hedgerow.tree.node import Node
from hedgerow.tree.predict import Endings, Router, endings, predict, router_for
from hedgerow.tree.structure import Structure
from hedgerow.tree.text import tree_lines


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Structure):
    """A decision tree, as a fitted estimator's ``tree_`` holds it.

    Start from ``root``, or walk ``depth_first()`` or ``breadth_first()``. ``len`` gives the number
    of nodes, and ``print`` the whole tree.

    Attributes
    ----------
    root : Node
    n_leaves, depth : int

    Examples
    --------
    >>> import hedgerow as hr
    >>> tree = hr.ID3Classifier().fit(hr.load_example("tennis"), "PlayTennis").tree_
    >>> [node.column for node in tree.breadth_first() if not node.is_leaf]
    ['Outlook', 'Wind', 'Humidity']
    """

    importance_meaning: ClassVar[str] = "information that the tree's splits gain"

    answers: Answers
    unseen_as_missing: bool = False
    """Whether a category with no branch at a node goes as a missing value does, or stops there."""
    sizes: tuple[tuple[int, float], ...] = ()
    """For a tree that chose its own size: the held-out accuracy at each number of leaves."""
    by_gain: bool = False
    """For such a tree: whether plain gain beat gain ratio within its budget of leaves."""
    row_weight: float = 1.0
    """The weight in the counts that is one row of evidence: above 1 if rows had copies."""

    def __reduce__(self) -> tuple[type["Tree"], tuple[object, ...]]:
        return Tree, tuple(getattr(self, part.name) for part in fields(self))

    def __repr__(self) -> str:
        return "\n".join(tree_lines(self.root))

    @property
    def root(self) -> Node:
        return self.node(0)

    def node(self, index: int) -> Node:
        """The node at this position in breadth-first order."""
        return Node(self, self.answers, index)

    def breadth_first(self) -> Iterator[Node]:
        """Walk the tree level by level.

        Yields
        ------
        Node
        """
        return map(self.node, range(len(self)))

    def depth_first(self) -> Iterator[Node]:
        """Walk the tree in printed order: each node is followed by all that is below it.

        Yields
        ------
        Node
        """
        return self.root.depth_first()

    @property
    def size(self) -> tuple[int, str]:
        return self.n_leaves, "leaves"

    def text_lines(self) -> Iterator[str]:
        yield f"A tree with {count(self.n_leaves, 'leaf', 'leaves')}:"
        yield from tree_lines(self.root)

    def settings(self) -> dict[str, Any]:
        return {}

    @cached_property
    def router(self) -> Router:
        return router_for(self, self.answers, self.unseen_as_missing)

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        return predict(self.router, values, with_probabilities, n_jobs)

    def endings(self, values: Floats) -> Endings:
        return endings(self.router, values)

    def pruned(self, collapsed: Flags) -> "Tree":
        """A copy in which these nodes are leaves. Every node that is left keeps its answer."""
        kept = np.ones(len(self), np.bool_)
        for level in self.levels[1:]:
            kept[level] = kept[self.parents[level]] & ~collapsed[self.parents[level]]
        answers = replace(self.answers, probabilities=self.answers.probabilities[kept])
        return replace(self, arrays=compact(self.arrays, collapsed), answers=answers)


def textbook_tree(
    schema: Schema, arrays: Nodes, costs: Floats | None = None, unseen_as_missing: bool = False
) -> Tree:
    """A tree whose nodes answer with their own class proportions."""
    answers = Answers(Structure(schema, arrays).proportions, no_costs() if costs is None else costs)
    return Tree(schema, arrays, answers, unseen_as_missing)
