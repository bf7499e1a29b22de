"""A tree's nodes as users read them, in their own column names and values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.condition import Condition
from hedgerow.core.decisions import Outputs
from hedgerow.core.figures import adjustments, causes_text, counts_text, rates_text
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.schema import Column, Label, printable
from hedgerow.tree.arrays import LEAF, ONE_PATH
from hedgerow.tree.structure import Structure


@dataclass(frozen=True, repr=False)
class Node:
    """A read-only view of one node of a tree.

    Attributes
    ----------
    is_root, is_leaf : bool
    depth : int
        The number of splits above it.
    number : int or None
        A leaf's number, as ``apply`` gives it.
    parent : Node or None
    branches : tuple of Node
        Its children.
    column : str or None
        The column that it splits on.
    condition : Condition or None
        The condition on the branch from the parent to this node.
    counts : dict
        The training weight of each class.
    weight, entropy : float
        The sum of the counts, and their entropy in bits.
    probabilities : dict
        The predicted probabilities, which smoothing may have moved away from the counts.
    output : label
        The class that it predicts, or would as a leaf.
    """

    tree: Structure
    outputs: Outputs
    index: int
    """The node's position in breadth-first order."""

    def _node(self, index: int) -> "Node":
        return type(self)(self.tree, self.outputs, int(index))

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
        return None if self.is_root else self._node(self.tree.parents[self.index])

    @property
    def branches(self) -> tuple["Node", ...]:
        """The node's children, each with the ``condition`` that leads to it."""
        first = self._field("first_child")
        return tuple(self._node(first + branch) for branch in range(self._field("n_children")))

    @property
    def column(self) -> str | None:
        """The name of the column that this node splits on."""
        return None if self.is_leaf else self._feature.name

    @property
    def _feature(self) -> Column:
        return self.tree.schema.features[self._field("column")]

    @property
    def condition(self) -> Condition | None:
        """The condition on the branch from the parent to this node, or None at the root."""
        parent = self.parent
        if parent is None:
            return None
        branch = self.index - parent._field("first_child")
        first = parent._field("first_member")
        members = self.tree.arrays.members[first : first + parent._field("n_members")]
        feature = parent._feature
        one_path = self.tree.routing == ONE_PATH
        or_gap = one_path and parent._field("missing_branch") == branch
        or_unseen = one_path and len(members) > 0 and parent._field("other_branch") == branch
        is_smaller = (or_gap or or_unseen) and branch != parent._larger_branch
        is_named = or_gap and (feature.gaps > 0 or is_smaller)
        missing_is_unreachable = is_named and not self._takes_missing(parent._field("column"))
        condition = partial(
            Condition,
            feature,
            or_gap=or_gap,
            missing_is_unreachable=missing_is_unreachable,
            is_smaller=is_smaller,
        )
        if not len(members):
            threshold = parent._field("threshold")
            threshold = threshold * math.inf if abs(threshold) == ANY_VALUE else threshold
            above, up_to = (threshold, math.inf) if branch else (-math.inf, threshold)
            return condition(above, up_to)
        if or_unseen:
            codes = np.delete(
                np.arange(len(feature.categories)), members["category"][members["branch"] != branch]
            )
            return condition(codes=tuple(codes.tolist()), or_unseen=True)
        if len(members) == parent._field("n_children") and members["branch"][branch] == branch:
            members = members[branch : branch + 1]  # spares a search among very many branches
        codes = members["category"][members["branch"] == branch]
        return condition(codes=tuple(codes.tolist()))

    @property
    def shown_condition(self) -> Condition | None:
        """The node's ``condition``, naming only the categories that can reach its parent."""
        condition = self.condition
        if condition is None or condition.codes is None:
            return condition
        above = self.parent
        while above and (parent := above.parent):
            if parent.column == condition.column and (earlier := above.shown_condition):
                return condition.below([earlier])
            above = parent
        return condition

    @property
    def _larger_branch(self) -> int:
        """The branch of a two-way split that has more weight, or the first if they tie."""
        first = self._field("first_child")
        left, right = self.tree.weights[first : first + 2]
        return int(right > left and not math.isclose(left, right))

    def _takes_missing(self, feature: int) -> bool:
        """Whether every split on this feature above the node sends a missing value its way."""
        nodes, index = self.tree.arrays.nodes, self.index
        while index:
            parent = self.tree.parents[index]
            split = nodes[parent]
            if (
                split["column"] == feature
                and split["first_child"] + split["missing_branch"] != index
            ):
                return False
            index = parent
        return True

    @property
    def number(self) -> int | None:
        """A leaf's number, from 1 in printed order."""
        return int(self.tree.leaf_numbers[self.index]) or None

    @property
    def output(self) -> Label:
        """The class that this node predicts, or would predict as a leaf."""
        return self.tree.schema.classes[self.outputs.classes[self.index]]

    @property
    def departure(self) -> str | None:
        """The reason why the predicted class is not the node's commonest one, or None if it is."""
        return self.outputs.departure(self.index, self.tree.arrays.stats[self.index])

    @property
    def adjustments(self) -> list[str]:
        """Short phrases that say how and why the prediction differs from the training figures."""
        return adjustments(self.outputs, self.index, self.counts, self.tree.schema)

    @property
    def is_constrained(self) -> bool:
        """Whether a monotone constraint has moved the node's prediction."""
        return bool(self.outputs.constrained[self.index : self.index + 1].any())

    @property
    def prediction_text(self) -> str:
        return printable(self.output)

    @property
    def printed_prediction(self) -> str:
        """The prediction as a leaf's line in the printed tree gives it."""
        return self.prediction_text

    @property
    def branch_figures(self) -> str:
        """The training rows and their rate or mean, for an inner node's line in an overview."""
        return self.figures()

    def counts_text(self, most: int) -> str:
        if self.tree.routing == ONE_PATH:
            return rates_text(self.counts, self.tree.schema, min(most, 6))
        return counts_text(self.counts, self.tree.schema.target_name, most)

    def figures(self, most: int = 10) -> str:
        """Describe the node's class counts, and why a leaf does not predict its commonest class."""
        text = self.counts_text(most)
        if self.is_constrained:
            probability = self.outputs.values[self.index, self.tree.schema.positive]
            return f"{text}; held to {probability:.1%} by the constraints"
        if not self.is_leaf:
            return text
        return text + causes_text(self.outputs, self.index, self.counts, self.tree.schema)

    @property
    def counts(self) -> dict[Label, float]:
        """The training weight of each class here. In C4.5 and ID3, rows may arrive in fractions."""
        return self._by_class(self.tree.arrays.stats)

    @property
    def probabilities(self) -> dict[Label, float]:
        return self._by_class(self.outputs.values)

    def _by_class(self, figures: Floats) -> dict[Label, float]:
        return dict(zip(self.tree.schema.classes, figures[self.index].tolist(), strict=False))

    @property
    def weight(self) -> float:
        return float(self.tree.weights[self.index])

    @property
    def entropy(self) -> float:
        """The entropy of the node's class counts, in bits."""
        return float(self.tree.entropies[self.index])

    def depth_first(self) -> Iterator["Node"]:
        """Yield this node and all the nodes below it, each followed by its own subtree."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.branches)

    def __repr__(self) -> str:
        return f"<Node {self.condition or 'root'}: {self.output}>"
