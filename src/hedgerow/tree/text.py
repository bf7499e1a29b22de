"""The printed tree."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from hedgerow.schema import Value, printable
from hedgerow.tree.node import Node


def weight_text(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".")


def counts_text(counts: Mapping[Value, float], most: int = 10) -> str:
    """Such as "Yes: 9, No: 5": the heaviest first, and without those that round to nothing."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown: list[tuple[Value, float]] = [item for item in ranked if item[1] >= 0.005] or ranked[:1]
    if len(shown) > most:
        shown[most - 1 :] = [
            (f"{len(shown) - most + 1} others", sum(weight for _, weight in shown[most - 1 :]))
        ]
    return ", ".join(f"{printable(label)}: {weight_text(weight)}" for label, weight in shown)


def figures_text(table: pa.Table) -> list[list[str]]:
    """A table of rules or sizes as cells of text, under a row of headings."""
    forms: dict[str, Callable[[Any], str]] = {
        "rows": weight_text,
        "lift": "{:.2f}".format,
        "chosen": lambda chosen: "yes" * chosen,
    }
    forms |= dict.fromkeys(("support", "confidence", "accuracy"), "{:.1%}".format)
    rows = [
        ["-" if cell is None else forms.get(name, printable)(cell) for name, cell in row.items()]
        for row in table.to_pylist()
    ]
    return [table.column_names, *rows]


def tree_lines(root: Node) -> Iterator[str]:
    """A line for each branch. A leaf adds its class and its training counts."""
    for node in root.depth_first():
        line = "every row" if node.is_root else "|   " * (node.depth - 1) + str(node.condition)
        if node.is_leaf:
            yield f"{line}: {printable(node.output)}  ({counts_text(node.counts)})"
        elif not node.is_root:
            yield line
