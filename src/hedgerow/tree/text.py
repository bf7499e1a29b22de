"""The printed tree."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.tree.figures import weight_text
from hedgerow.tree.node import Node


def figures_text(table: pa.Table) -> list[list[str]]:
    """A table of rules, sizes or gains as cells of text, under a row of headings."""
    forms: dict[str, Callable[[Any], str]] = {
        "rows": weight_text,
        "positives": weight_text,
        "lift": "{:.2f}".format,
        "cumulative_lift": "{:.2f}".format,
        "chosen": lambda chosen: "yes" * chosen,
    }
    shares = "support", "confidence", "accuracy", "rate", "share", "gain"
    forms |= dict.fromkeys((*shares, "min_probability", "mean_probability"), "{:.1%}".format)
    forms |= dict.fromkeys(("mean", "rmse"), number_text) | {"r2": "{:.3f}".format}
    if "mean" in table.column_names:
        forms["prediction"] = lambda cell: cell if isinstance(cell, str) else number_text(cell)
    rows = [
        ["-" if cell is None else forms.get(name, printable)(cell) for name, cell in row.items()]
        for row in table.to_pylist()
    ]
    return [table.column_names, *rows]


def tree_lines(root: Node) -> Iterator[str]:
    """A line for each branch. A leaf adds its answer, its training rows and its number."""
    for node in root.depth_first():
        line = "every row" if node.is_root else "|   " * (node.depth - 1) + str(node.condition)
        if node.is_leaf:
            yield f"{line}: {node.answer_text}  ({node.figures()})  [{node.number}]"
        elif not node.is_root:
            yield line
