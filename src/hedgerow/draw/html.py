"""Models as HTML that needs no script, for notebooks and the report.

Pages come from Jinja2 templates, which escape every value that is put into them.
"""

import re
from collections.abc import Sequence
from functools import cache, singledispatch
from typing import Any

from hedgerow.core.model import Model
from hedgerow.draw.cards import sheet_of
from hedgerow.draw.colours import node_bars
from hedgerow.draw.notes import notes_of
from hedgerow.errors import count
from hedgerow.schema import printable
from hedgerow.tree import Node, Tree

_MOST_NODES = 5_000
_DEEPEST = 100
"""Browsers flatten very deep nesting. Subtrees beyond these limits are summarised."""
_OPEN_NODES = 60
"""About as many nodes as this start unfolded, which is a screen or two."""
_MOST_CATEGORIES = 100
"""The most categories that a condition lists, so that one branch cannot fill the page."""
_LONGEST_WHOLE_NAME = 18
"""A longer name may be broken across lines, so that tables fit a narrow screen."""
_AFTER_JOINER = re.compile(r"(?<=[^\W_][_.])(?=[^\W\d_])|(?<=[a-z]{3})(?=[A-Z][a-z])")
"""Where a line may end within a name such as ``total_day_minutes``, but never within a number."""
_DATE_OR_LONG_NAME = re.compile(rf"(\d{{4}}-\d\d-\d\d)|([\w.]{{{_LONGEST_WHOLE_NAME + 1},}})")


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "printable": printable,
        "counted": count,
        "percent": "{:.1%}".format,
        "pieces": _pieces,
        "sides": _sides,
    }
    return environment


def _pieces(text: object) -> list[tuple[str, str]]:
    """Cut text for wrapping into pieces marked "date" (keep whole), "break" (may wrap) or ""."""
    pieces = []
    for index, part in enumerate(_DATE_OR_LONG_NAME.split(str(text))):
        if part:
            first, *rest = _AFTER_JOINER.split(part) if index % 3 == 2 else [part]
            pieces.append((first, "date" if index % 3 == 1 else ""))
            pieces += [(each, "break") for each in rest]
    return pieces


def _sides(rows: Sequence[Sequence[str]]) -> str:
    """Give each column's alignment: "<" if its cells hold words, and ">" if only numbers."""
    return "".join(
        "<" if any(map(str.isalpha, "".join(cells))) else ">"
        for _, *cells in zip(*rows, strict=True)
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@singledispatch
def diagram(model: Model) -> dict[str, Any] | None:
    """Give the values from which the ``tree`` macro draws a tree, or None for other models."""
    return None


@diagram.register
def _tree_diagram(tree: Tree) -> dict[str, Any]:
    legend, bar = node_bars(tree)
    return {
        "root": tree.root,
        "legend": legend,
        "most_categories": _MOST_CATEGORIES,
        "routing": tree.routing_text,
        "open_levels": max(1, sum(level.stop <= _OPEN_NODES for level in tree.levels) - 1),
        "unfolds": lambda node: (
            node.branches and node.index < _MOST_NODES and node.depth < _DEEPEST
        ),
        "figures": _outline_figures,
        "bar": lambda node: bar(node.index),
    }


def _outline_figures(node: Node) -> str:
    """Give a node's training figures, and for a leaf of classes the probability in use."""
    if not (node.is_leaf and node.tree.schema.classes):
        return node.figures(4)
    return "; ".join([node.counts_text(4), *node.adjustments])


def notebook_html(model: Model) -> str:
    return render(
        "notebook.html",
        model=model,
        diagram=diagram(model),
        sheet=sheet_of(model),
        notes=notes_of(model),
    )
