"""The printed tree."""

from collections.abc import Callable, Iterator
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
    forms |= dict.fromkeys(("mean", "rmse"), number_text) | {"r2": "{:.3f}".format}
    if "mean" in table.column_names:
        forms["prediction"] = lambda cell: cell if isinstance(cell, str) else number_text(cell)
    rows = [
        ["-" if cell is None else forms.get(name, printable)(cell) for name, cell in row.items()]
        for row in table.to_pylist()
    ]
    return [table.column_names, *rows]


def tree_lines(root: Node) -> Iterator[str]:
    """Yield a printed line for each branch. A leaf's also has its prediction, rows and number."""
    path: list[Condition] = []
    for node in root.depth_first():
        line = "every row"
        if condition := node.condition:
            path[node.depth - 1 :] = [condition.below(path[: node.depth - 1])]
            line = "|   " * (node.depth - 1) + str(path[-1])
        if node.is_leaf:
            yield f"{line}: {node.prediction_text}  ({node.figures()})  [{node.number}]"
        elif not node.is_root:
            yield line
