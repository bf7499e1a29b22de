"""The printed tree."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from hedgerow.schema import Value, printable
from hedgerow.tree.arrays import ONE_PATH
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


def rates_text(counts: Mapping[Value, float], positive: int | None, most: int = 6) -> str:
    """The rows, and the positive class's rate or else the largest shares in a fixed order."""
    total, labels = sum(counts.values()), list(counts)
    rows = f"{total:,.2f}".removesuffix(".00") + " row" + "s" * (total != 1)
    if positive is not None:
        return (
            f"{rows}, {counts[labels[positive]] / (total or 1):.1%} {printable(labels[positive])}"
        )
    if len(labels) > most:
        least = max(sorted(counts.values())[-most], 0.005 * total)
        labels = [label for label in labels if counts[label] >= least][:most]
    shares = (f"{counts[label] / (total or 1):.0%} {printable(label)}" for label in labels)
    return ", ".join([rows, *shares])


def node_figures(node: Node, most: int = 10) -> str:
    """What was counted at a node, and why a leaf does not answer its commonest class."""
    if node.tree.routing == ONE_PATH:
        text = rates_text(node.counts, node.tree.schema.positive, min(most, 6))
    else:
        text = counts_text(node.counts, most)
    return f"{text}; by {node.departure}" if node.is_leaf and node.departure else text


def tree_lines(root: Node) -> Iterator[str]:
    """A line for each branch. A leaf adds its answer, its training rows and its number."""
    for node in root.depth_first():
        line = "every row" if node.is_root else "|   " * (node.depth - 1) + str(node.condition)
        if node.is_leaf:
            yield f"{line}: {printable(node.output)}  ({node_figures(node)})  [{node.number}]"
        elif not node.is_root:
            yield line
