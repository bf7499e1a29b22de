"""Models as HTML that needs no script, for notebooks and the report.

Pages come from Jinja2 templates, which escape every value that is put into them.
"""

import re
from collections.abc import Sequence
from functools import cache, singledispatch
from typing import Any

from hedgerow.core.model import Model
from hedgerow.draw.colours import node_bars
from hedgerow.draw.notes import notes_of
from hedgerow.errors import count
from hedgerow.schema import printable
from hedgerow.tree import Tree

_MOST_NODES, _DEEPEST = 5_000, 100
"""Browsers flatten very deep nesting. Subtrees beyond these limits are summarised."""
_OPEN_NODES, _MOST_CATEGORIES = 60, 100
_LONGEST_WHOLE_NAME = 18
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
    """Cut text into pieces of a kind: a date, one that a line may end before, or any other."""
    pieces = []
    for index, part in enumerate(_DATE_OR_LONG_NAME.split(str(text))):
        if part:
            first, *rest = _AFTER_JOINER.split(part) if index % 3 == 2 else [part]
            pieces += [(first, "date" * (index % 3 == 1)), *((each, "break") for each in rest)]
    return pieces


def _sides(rows: Sequence[Sequence[str]]) -> str:
    """For each column under its heading: < if it holds words, and > if it holds only figures."""
    return "".join(
        "<" if any(map(str.isalpha, "".join(cells))) else ">"
        for _, *cells in zip(*rows, strict=True)
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@singledispatch
def diagram(model: Model) -> dict[str, Any] | None:
    """What the ``tree`` macro needs, for a model that can be shown as a tree."""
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
        "bar": lambda node: bar(node.index),
    }


def notebook_html(model: Model) -> str:
    return render("notebook.html", model=model, diagram=diagram(model), notes=notes_of(model))
