"""A finished tree: its structure, and what each node answers."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.core.decisions import Answers, Cutoff, no_costs
from hedgerow.core.model import Predictions
from hedgerow.core.weights import rescaled
from hedgerow.errors import count
from hedgerow.schema import Schema, printable
from hedgerow.tree.arrays import ONE_PATH, SHARE, STOP, Nodes, compact
from hedgerow.tree.condition import Condition, merged
from hedgerow.tree.grow.settings import BY_C45
from hedgerow.tree.node import Node
from hedgerow.tree.predict import Endings, Router, bare_router, endings, predict, router_for
from hedgerow.tree.structure import Structure
from hedgerow.tree.text import tree_lines

_ROWS_WORTH_TABLES = 2_000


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
    sizes: tuple[tuple[int, float], ...] = ()
    """For a tree that chose its own size: the held-out accuracy at each number of leaves."""
    selection: int = BY_C45
    """For such a tree: how its splits were chosen."""
    row_weight: float = 1.0
    """The weight in the counts that is one row of evidence: above 1 if rows had copies."""
    shrinkage: float = 0.0
    """For such a tree: how far its answers are shrunk, in rows of evidence."""
    monotone: tuple[tuple[int, int], ...] = ()
    """Features, each with 1 if the answer never falls as it rises, or -1 if it never rises."""
    edits: tuple[str, ...] = ()
    """What was changed by hand, in words."""

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(
            type(self), **{part.name: getattr(self, part.name) for part in fields(self)}
        ), ()

    def __repr__(self) -> str:
        return "\n".join(islice(self.text_lines(), 1, None))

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

    def paths(self) -> Iterator[tuple[Node, tuple[Condition, ...]]]:
        """Each leaf in printed order, with its path's conditions merged by column."""
        stack: list[tuple[Node, tuple[Condition, ...]]] = [(self.root, ())]
        while stack:
            node, conditions = stack.pop()
            if node.is_leaf:
                yield node, conditions
            stack += [
                (child, merged(conditions, child.condition)) for child in reversed(node.branches)
            ]

    @property
    def size(self) -> tuple[int, str]:
        return self.n_leaves, "leaves"

    def text_lines(self) -> Iterator[str]:
        yield f"A tree with {count(self.n_leaves, 'leaf', 'leaves')}:"
        yield from tree_lines(self.root)
        if self.routing == ONE_PATH and len(self) > 1:
            yield self.routing_text
        yield from self.notes()
        if self.cutoff:
            label = printable(self.schema.classes[self.cutoff.positive])
            percent = 100 * self.cutoff.probability
            yield f"It answers {label} from a probability of {percent:.6g}% up."

    def notes(self) -> list[str]:
        """Its constraints and edits, in sentences."""
        schema, notes = self.schema, []
        for feature, direction in self.monotone:
            subject = (
                f"probability of {printable(schema.classes[schema.positive or 0])}"
                if schema.classes
                else "prediction"
            )
            name = printable(schema.features[feature].name)
            notes.append(
                f"The {subject} never {'falls' if direction > 0 else 'rises'} as {name} rises."
            )
        return notes + [f"Edit {number}: {edit}." for number, edit in enumerate(self.edits, 1)]

    @property
    def routing_text(self) -> str:
        if self.routing == ONE_PATH:
            return "A missing value or new category that no branch names takes the larger branch."
        return "A missing value follows every branch, in proportion."

    @property
    def cutoff(self) -> Cutoff | None:
        return self.answers.cutoff

    def with_cutoff(self, cutoff: Cutoff | None) -> "Tree":
        return replace(self, answers=replace(self.answers, cutoff=cutoff))

    def settings(self) -> dict[str, Any]:
        return {}

    @cached_property
    def router(self) -> Router:
        return router_for(self, self.answers)

    @cached_property
    def _weighted(self) -> Structure:
        """The tree with its counts multiplied by the class weights."""
        return Structure(
            self.schema, self.arrays._replace(stats=self.arrays.stats * self.answers.class_weights)
        )

    @cached_property
    def shares(self) -> Floats:
        return self._weighted.shares if len(self.answers.class_weights) else super().shares

    @cached_property
    def importances(self) -> Floats:
        return (
            self._weighted.importances if len(self.answers.class_weights) else super().importances
        )

    def leaves_of(self, values: Floats) -> Ints:
        """Each row's leaf. A row that is shared out gets the first with its largest share."""
        is_brief = self.routing == ONE_PATH and values.shape[1] < _ROWS_WORTH_TABLES
        router = bare_router(self) if is_brief else self.router
        router = router._replace(routing=SHARE) if self.routing == STOP else router
        rows, nodes, shares = endings(router, values)
        if len(rows) == values.shape[1]:
            return nodes
        order = np.lexsort((-shares.round(12), rows))
        return nodes[order[np.searchsorted(rows, np.arange(values.shape[1]))]]

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        return predict(self.router, values, with_probabilities, n_jobs)

    def endings(self, values: Floats) -> Endings:
        return endings(self.router, values)

    def kept(self, collapsed: Flags) -> Flags:
        """Mark the nodes that are left when these become leaves."""
        kept = np.ones(len(self), np.bool_)
        for level in self.levels[1:]:
            kept[level] = kept[self.parents[level]] & ~collapsed[self.parents[level]]
        return kept

    def pruned(self, collapsed: Flags) -> Self:
        """A copy in which these nodes are leaves. Every node that is left keeps its answer."""
        sources = np.flatnonzero(self.kept(collapsed))
        return self.rearranged(compact(self.arrays, collapsed), sources)

    def parts(self) -> Iterator[tuple[Flags, "Tree"]]:
        """Yield pruned copies that have every node between them, each with the nodes it keeps.

        A tree whose counts would fill too much memory has several. Any other is its own.
        """
        yield np.ones(len(self), np.bool_), self

    def rearranged(self, arrays: Nodes, sources: Ints) -> Self:
        """A copy with these nodes, each of which takes the answer of its source in this tree."""
        probabilities, moved = self.answers.values[sources], self.answers.constrained
        answers = replace(
            self.answers,
            values=probabilities,
            constrained=moved[sources] if len(moved) else moved,
        )
        return replace(self, arrays=arrays, answers=answers)


def textbook_tree(
    schema: Schema, arrays: Nodes, costs: Floats | None = None, routing: int = STOP
) -> Tree:
    """A tree whose nodes answer with their own class proportions."""
    answers = Answers(Structure(schema, arrays).proportions, no_costs() if costs is None else costs)
    return Tree(schema, arrays, answers, routing=routing)


def with_true_counts(tree: Tree, class_weights: Floats) -> Tree:
    """The same answers, over counts from which the class weights have been taken out again."""
    if (class_weights == 1).all():
        return tree
    arrays = tree.arrays._replace(stats=rescaled(tree.arrays.stats, 1 / class_weights))
    return replace(tree, arrays=arrays, answers=replace(tree.answers, class_weights=class_weights))
