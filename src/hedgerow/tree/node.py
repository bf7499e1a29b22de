"""A tree's nodes as users read them, in their own column names and values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hedgerow.schema import Column, Value
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.condition import Condition

if TYPE_CHECKING:
    from hedgerow.tree.model import Tree


@dataclass(frozen=True, repr=False)
class Node:
    """A read-only view of one node."""

    tree: "Tree"
    index: int
    """The node's place in breadth-first order."""

    def _field(self, name: str) -> Any:
        return self.tree.arrays.nodes[name][self.index].item()

    @property
    def is_root(self) -> bool:
        return self.index == 0

    @property
    def is_leaf(self) -> bool:
        return self._field("column") == LEAF

    @property
    def depth(self) -> int:
        return int(self.tree.depths[self.index])

    @property
    def parent(self) -> "Node | None":
        return None if self.is_root else Node(self.tree, int(self.tree.parents[self.index]))

    @property
    def branches(self) -> tuple["Node", ...]:
        """The children. Each has the ``condition`` that leads to it."""
        first = self._field("first_child")
        return tuple(Node(self.tree, first + branch) for branch in range(self._field("n_children")))

    @property
    def column(self) -> str | None:
        """The name of the column that this node tests."""
        return None if self.is_leaf else self._tested.name

    @property
    def _tested(self) -> Column:
        return self.tree.schema.features[self._field("column")]

    @property
    def condition(self) -> Condition | None:
        """What a row meets to come here from the parent. None at the root."""
        parent = self.parent
        if parent is None:
            return None
        branch, first = self.index - parent._field("first_child"), parent._field("first_member")
        members = self.tree.arrays.members[first : first + parent._field("n_members")]
        if len(members) == parent._field("n_children") and members["branch"][branch] == branch:
            return Condition(parent._tested, codes=(int(members["category"][branch]),))
        if len(members):
            return Condition(
                parent._tested,
                codes=tuple(members["category"][members["branch"] == branch].tolist()),
            )
        threshold = parent._field("threshold")
        return (
            Condition(parent._tested, above=threshold)
            if branch
            else Condition(parent._tested, up_to=threshold)
        )

    @property
    def output(self) -> Value:
        """The class that this node answers, or would as a leaf."""
        return self.tree.schema.classes[self.tree.router.outputs[self.index]]

    @property
    def counts(self) -> dict[Value, float]:
        """The training weight of each class here. Rows with gaps arrive in fractions."""
        return dict(
            zip(self.tree.schema.classes, self.tree.arrays.counts[self.index].tolist(), strict=True)
        )

    @property
    def probabilities(self) -> dict[Value, float]:
        return dict(
            zip(self.tree.schema.classes, self.tree.probabilities[self.index].tolist(), strict=True)
        )

    @property
    def weight(self) -> float:
        return float(self.tree.weights[self.index])

    @property
    def entropy(self) -> float:
        """In bits."""
        return float(self.tree.entropies[self.index])

    def depth_first(self) -> Iterator["Node"]:
        """This node and all below it, each followed by its own subtree."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.branches)

    def __repr__(self) -> str:
        return f"<Node {self.condition or 'root'}: {self.output}>"
