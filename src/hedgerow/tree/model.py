"""A fitted tree: its structure, and what each node predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.core.condition import Condition, merged
from hedgerow.core.decisions import Cutoff, Outputs
from hedgerow.core.figures import class_text
from hedgerow.core.fitted import overview
from hedgerow.core.losses import Loss
from hedgerow.core.model import Predictions, Size
from hedgerow.core.monotone import monotone_notes
from hedgerow.errors import count
from hedgerow.tree.arrays import ONE_PATH, SHARE, STOP, Nodes, compact
from hedgerow.tree.grow.settings import BY_C45
from hedgerow.tree.node import Node
from hedgerow.tree.predict import (
    Destinations,
    Router,
    bare_router,
    destinations,
    predict,
    router_for,
)
from hedgerow.tree.sizes import smaller_sizes_text
from hedgerow.tree.structure import Structure
from hedgerow.tree.text import top_lines, tree_lines

_ROWS_WORTH_TABLES = 2_000
"""For fewer rows, building the router's lookup tables takes longer than it saves."""
_MOST_LEAVES_PRINTED = 25
"""A tree of this many leaves prints about 50 lines. A larger one prints an overview."""
_GROUPS_IN_OVERVIEW = 12
"""The leaves and folded subtrees in an overview, which take 22 lines."""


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

    outputs: Outputs
    sizes: tuple[Size, ...] = ()
    """For a self-sizing tree, the held-out scores at each number of leaves."""
    selection: int = BY_C45
    """For a self-sizing tree, the rule that chose its splits, as in ``GrowSettings``."""
    row_weight: float = 1.0
    """The weight in the counts that equals one independent row: above 1 if rows had copies."""
    shrinkage: float = 0.0
    """For a self-sizing tree, the strength of hierarchical shrinkage, in independent rows."""
    monotone: tuple[tuple[int, int], ...] = ()
    """Constrained features, each with its direction: 1 for increasing, or -1 for decreasing."""
    edits: tuple[str, ...] = ()
    """A description of each change that was made by hand."""

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {part.name: getattr(self, part.name) for part in fields(self)}
        return partial(type(self), **arguments), ()

    def __repr__(self) -> str:
        return "\n".join(islice(self.text_lines(), 1, None))

    @property
    def root(self) -> Node:
        return self.node(0)

    def node(self, index: int) -> Node:
        """The node at this position in breadth-first order."""
        return Node(self, self.outputs, index)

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
        """Yield each leaf in printed order, with its path's conditions merged by column."""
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
        yield from self.closing_lines()

    def closing_lines(self) -> Iterator[str]:
        """Yield the sentences below the branches: the routing, constraints, edits and cut-off."""
        if self.routing == ONE_PATH and len(self) > 1:
            yield self.routing_text
        yield from self.notes()
        if self.cutoff:
            label = class_text(self.schema.classes[self.cutoff.positive], self.schema.target_name)
            yield f"It answers {label} from a probability of {self.cutoff.text} up."

    def notes(self) -> list[str]:
        """Describe the tree's monotone constraints and edits, in a sentence each."""
        notes = monotone_notes(self.schema, self.monotone)
        return notes + [f"Edit {number}: {edit}." for number, edit in enumerate(self.edits, 1)]

    @property
    def routing_text(self) -> str:
        if self.routing == ONE_PATH:
            return "A missing value or new category that no branch names takes the larger branch."
        return "A missing value follows every branch, in proportion."

    @property
    def cutoff(self) -> Cutoff | None:
        return self.outputs.cutoff

    def with_cutoff(self, cutoff: Cutoff | None) -> "Tree":
        return replace(self, outputs=replace(self.outputs, cutoff=cutoff))

    def with_sizes_of(self, chosen: "Tree") -> Self:
        """Copy the size table of the tree that this one was adjusted from, at this tree's size."""
        sizes = {size[0]: size for size in chosen.sizes}
        if sizes:
            sizes[self.n_leaves] = (self.n_leaves, *sizes.pop(chosen.n_leaves)[1:])
        return replace(self, sizes=tuple(sorted(sizes.values())))

    def settings(self) -> dict[str, Any]:
        return {}

    @cached_property
    def router(self) -> Router:
        return router_for(self, self.outputs)

    @cached_property
    def _weighted(self) -> Structure:
        """The tree with its counts multiplied by the class weights."""
        return Structure(
            self.schema, self.arrays._replace(stats=self.arrays.stats * self.outputs.class_weights)
        )

    @cached_property
    def shares(self) -> Floats:
        return self._weighted.shares if len(self.outputs.class_weights) else super().shares

    @cached_property
    def importances(self) -> Floats:
        return (
            self._weighted.importances if len(self.outputs.class_weights) else super().importances
        )

    def leaves_of(self, values: Floats) -> Ints:
        """Find the node index of each row's leaf.

        A row that is divided among several leaves gets the first that has its largest share.
        """
        has_few_rows = self.routing == ONE_PATH and values.shape[1] < _ROWS_WORTH_TABLES
        router = bare_router(self) if has_few_rows else self.router
        router = router._replace(routing=SHARE) if self.routing == STOP else router
        rows, nodes, shares = destinations(router, values)
        if len(rows) == values.shape[1]:
            return nodes
        order = np.lexsort((-shares.round(12), rows))
        return nodes[order[np.searchsorted(rows, np.arange(values.shape[1]))]]

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        return predict(self.router, values, with_probabilities, n_jobs)

    def destinations(self, values: Floats) -> Destinations:
        """Find the nodes where each row stops, and its share in each."""
        return destinations(self.router, values)

    def kept(self, collapsed: Flags) -> Flags:
        """Mark the nodes that remain if the ``collapsed`` nodes become leaves."""
        kept = np.ones(len(self), np.bool_)
        for level in self.levels[1:]:
            kept[level] = kept[self.parents[level]] & ~collapsed[self.parents[level]]
        return kept

    def pruned(self, collapsed: Flags) -> Self:
        """Copy the tree with the ``collapsed`` nodes as leaves, keeping each node's prediction."""
        sources = np.flatnonzero(self.kept(collapsed))
        return self.rearranged(compact(self.arrays, collapsed), sources)

    def parts(self) -> Iterator[tuple[Flags, "Tree"]]:
        """Yield pruned copies that together cover all the nodes, each after a mask of its nodes.

        An ordinary tree yields only itself. A ``PackedTree`` yields several, to save memory.
        """
        yield np.ones(len(self), np.bool_), self

    def rearranged(self, arrays: Nodes, sources: Ints) -> Self:
        """Copy the tree with new arrays, in which node ``i`` predicts as ``sources[i]`` did."""
        moved = self.outputs.constrained
        moved = moved[sources] if len(moved) else moved
        outputs = replace(self.outputs, values=self.outputs.values[sources], constrained=moved)
        return replace(self, arrays=arrays, outputs=outputs)


@overview.register
def _tree_overview(tree: Tree, loss: Loss | None) -> list[str] | None:
    """ID3 and C4.5 always print whole, so that they can be compared with the textbook and J48."""
    if tree.routing != ONE_PATH or tree.n_leaves <= _MOST_LEAVES_PRINTED:
        return None
    lines = [
        f"A tree with {tree.n_leaves:,} leaves in {tree.depth} levels. Its top levels:",
        *top_lines(tree.root, _GROUPS_IN_OVERVIEW),
        *tree.closing_lines(),
        "For the whole tree, use print(model.tree_) or hedgerow show MODEL --all.",
    ]
    if tree.sizes and not tree.edits:
        lines.append("Held-out scores by size, to help choose max_leaves (--max-leaves):")
        lines += smaller_sizes_text(tree, loss).split("\n")
    return lines
