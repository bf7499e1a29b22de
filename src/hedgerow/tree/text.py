"""The printed tree."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from hedgerow.core.condition import Condition
from hedgerow.core.figures import weight_text
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.tree.node import Node


def figures_text(table: pa.Table) -> list[list[str]]:
    """Format a table of rules, sizes or gains as rows of text cells, with the headings first."""
    forms: dict[str, Callable[[Any], str]] = {
        "rows": weight_text,
        "positives": weight_text,
        "lift": "{:.2f}".format,
        "cumulative_lift": "{:.2f}".format,
        "chosen": lambda chosen: "yes" if chosen else "",
    }
    shares = "support", "confidence", "accuracy", "rate", "share", "gain"
    forms |= dict.fromkeys((*shares, "min_probability", "mean_probability"), "{:.1%}".format)
    forms |= dict.fromkeys(("mean", "rmse"), number_text)
    forms |= dict.fromkeys(("r2", "skill"), "{:.3f}".format)
    if "mean" in table.column_names:
        forms["prediction"] = lambda cell: cell if isinstance(cell, str) else number_text(cell)
    rows = [
        ["-" if cell is None else forms.get(name, printable)(cell) for name, cell in row.items()]
        for row in table.to_pylist()
    ]
    return [table.column_names, *rows]


def _branch_texts(nodes: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """Pair each of some nodes, which come in printed order, with its indented condition."""
    path: list[Condition] = []
    for node in nodes:
        if condition := node.condition:
            path[node.depth - 1 :] = [condition.below(path[: node.depth - 1])]
            yield node, "|   " * (node.depth - 1) + str(path[-1])
        elif node.is_leaf:
            yield node, "every row"


def _leaf_line(leaf: Node, text: str) -> str:
    return f"{text}: {leaf.printed_prediction}  ({leaf.figures()})  [{leaf.number}]"


def tree_lines(root: Node) -> Iterator[str]:
    """Yield a printed line for each branch. A leaf's also has its prediction, rows and number."""
    for node, text in _branch_texts(root.depth_first()):
        yield _leaf_line(node, text) if node.is_leaf else text


def top_lines(root: Node, n_groups: int) -> Iterator[str]:
    """Yield the lines of a tree that is unfolded, level by level, into this many groups of rows.

    Within a level the heaviest nodes go first. A subtree that stays folded is one line, which ends
    with the numbers of its leaves.
    """
    groups, unfolded = [root], []
    while len(groups) < n_groups and (inner := [node for node in groups if not node.is_leaf]):
        chosen = min(inner, key=lambda node: (node.depth, -node.weight))
        groups = [node for node in groups if node is not chosen] + list(chosen.branches)
        unfolded.append(chosen)
    tree = root.tree
    starts, stops = tree.depth_first_ranges
    folded = {node.index for node in groups}
    for node, text in _branch_texts(sorted(groups + unfolded, key=lambda node: starts[node.index])):
        if node.is_leaf:
            yield _leaf_line(node, text)
        elif node.index in folded:
            is_below = (starts[node.index] <= starts) & (starts < stops[node.index])
            numbers = tree.leaf_numbers[is_below & tree.is_leaf]
            span = f"{numbers.min()}-{numbers.max()}"
            yield f"{text}: {len(numbers):,} leaves  ({node.branch_figures})  [{span}]"
        else:
            yield f"{text}  ({node.branch_figures})"
