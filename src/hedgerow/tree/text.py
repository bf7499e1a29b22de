"""The printed tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hedgerow.schema import Value, printable

if TYPE_CHECKING:
    from hedgerow.tree.model import Tree


def weight_text(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".")


def counts_text(counts: Mapping[Value, float]) -> str:
    """Such as "Yes: 9, No: 5": the heaviest first, and without those that round to nothing."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = [item for item in ranked if item[1] >= 0.005] or ranked[:1]
    return ", ".join(f"{printable(label)}: {weight_text(weight)}" for label, weight in shown)


def tree_text(tree: "Tree") -> str:
    """A line for each branch. A leaf adds its class and its training counts."""
    lines = []
    for node in tree.depth_first():
        line = "every row" if node.is_root else "|   " * (node.depth - 1) + str(node.condition)
        if node.is_leaf:
            lines.append(f"{line}: {printable(node.output)}  ({counts_text(node.counts)})")
        elif not node.is_root:
            lines.append(line)
    return "\n".join(lines)
