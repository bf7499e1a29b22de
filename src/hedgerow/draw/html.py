"""Models as HTML that needs no script, for notebooks and the report. All text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from hedgerow.draw.colours import bar_parts, class_colours, legend
from hedgerow.errors import count
from hedgerow.neighbors.model import Neighbors
from hedgerow.rules import RuleList
from hedgerow.schema import printable
from hedgerow.tree import Node, Tree
from hedgerow.tree.text import counts_text

_MOST_NODES, _DEEPEST = 5_000, 100
"""Browsers flatten very deep nesting. Subtrees beyond these limits are summarised."""
_OPEN_NODES = 60


def style() -> str:
    return files(__package__).joinpath("style.css").read_text("utf-8")


def table(rows: Iterable[Sequence[object]], sides: str, headed: bool = True) -> str:
    """``sides`` has < for each of the first columns that holds text. The others hold figures."""
    lines = []
    for number, row in enumerate(rows):
        tag = "th" if headed and not number else "td"
        marks = (
            "" if sides[place : place + 1] == "<" else ' class="figure"'
            for place in range(len(row))
        )
        lines.append(
            "<tr>"
            + "".join(
                f"<{tag}{mark}>{escape(str(cell))}</{tag}>"
                for mark, cell in zip(marks, row, strict=True)
            )
            + "</tr>"
        )
    return '<div class="wide"><table>' + "\n".join(lines) + "</table></div>"


def bar(parts: Iterable[tuple[str, float]]) -> str:
    spans = "".join(
        f'<i style="background:{colour};width:{share:.1%}"></i>' for colour, share in parts
    )
    return f'<span class="bar">{spans}</span>'


def tree_html(tree: Tree) -> str:
    colours = class_colours(tree.arrays.counts[0])
    keys = legend(list(map(printable, tree.schema.classes)), colours)
    parts = [
        '<p class="legend">',
        *(
            f'<span><i style="background:{colour}"></i>{escape(name)}</span> '
            for name, colour in keys
        ),
        '</p><div class="tree">',
    ]
    open_levels = sum(level.stop <= _OPEN_NODES for level in tree.levels) - 1
    stack: list[Node | None] = [tree.root]
    while stack:
        node = stack.pop()
        if node is None:
            parts.append("</details>")
            continue
        unfolds = not node.is_leaf and node.index < _MOST_NODES and node.depth < _DEEPEST
        answer = (
            ""
            if unfolds
            else f" &rarr; <b>{escape(printable(node.output))}</b>"
            + " (mostly; the tests below are not shown)" * (not node.is_leaf)
        )
        test = f'<span class="test">{escape(str(node.condition or "All rows"))}{answer}</span>'
        counts = f"<small>{escape(counts_text(node.counts, 4))}</small>"
        shares = bar(bar_parts(tree.arrays.counts[node.index], colours))
        line = f'<span class="line">{test}{counts}{shares}</span>'
        if unfolds:
            state = " open" * (node.depth < max(1, open_levels))
            parts.append(f"<details{state}><summary>{line}</summary>")
            stack += [None, *reversed(node.branches)]
        else:
            parts.append(f'<div class="leaf">{line}</div>')
    return "\n".join([*parts, "</div>"])


def notebook_html(model: Tree | RuleList | Neighbors) -> str:
    body = f"<pre>{escape(str(model))}</pre>"
    if isinstance(model, Tree):
        body = f"<p>A tree with {count(model.n_leaves, 'leaf', 'leaves')}</p>{tree_html(model)}"
    return f'<style>{style()}</style><div class="hedgerow">{body}</div>'
