"""A tree as DOT, and through the Graphviz that pygraphviz bundles, as SVG and PNG."""

import heapq
import re
from dataclasses import dataclass
from functools import singledispatch
from html import escape
from pathlib import Path

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.figures import rates_text, rows_text
from hedgerow.core.learner import check_whole
from hedgerow.draw.colours import FAINT, INK, OTHER, node_bars
from hedgerow.draw.fonts import fonts_for, system_fonts
from hedgerow.draw.notes import notes_of
from hedgerow.draw.wrapping import wrapped
from hedgerow.errors import HedgerowError, count, needs, quote
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.schema import printable
from hedgerow.tree import Condition, Node, Tree
from hedgerow.tree.linear.model import LinearNode
from hedgerow.tree.linear.text import formula_parts

_MOST_BRANCHES = 16
_DEEPEST = 40
"""Branches and levels beyond these are folded, so that the picture stays readable."""
_WIDEST_DOWNWARD = 8
"""A tree with more leaves than this is drawn left to right, where labels have room."""
_BAR_WIDTH = 96
_KEYS_IN_A_ROW = 4
# Widths in characters, and the most lines of each kind of label, keep the boxes compact.
_LINE_WIDTH = 26
_NOTE_WIDTH = 80
_LINES = 5
_BRANCH_LINES = 10
_PREDICTION_LINES = 16
_FORMULA_LINES = 100
_FONT = "Helvetica,Arial,sans-serif"


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing of a tree, as ``draw`` gives it. It shows itself in a notebook.

    Attributes
    ----------
    dot : str
        The drawing in Graphviz's DOT language.
    """

    dot: str

    def render(self, kind: str) -> bytes:
        """Render the drawing as the bytes of an SVG, PNG or DOT file.

        Parameters
        ----------
        kind : {"svg", "png", "dot"}

        Returns
        -------
        bytes
        """
        if kind in ("dot", "gv"):
            return self.dot.encode()
        if kind not in ("svg", "png"):
            raise HedgerowError(f"A tree is drawn as .svg, .png or .dot, not as {quote(kind)}.")
        graph = needs("pygraphviz", "plot").AGraph(string=self.dot)
        if kind == "png":
            graph.graph_attr.update(dpi=144, size="100,100")
            if not re.sub("[≤“”]", "", self.dot).isascii():
                fonts_for(self.dot, system_fonts())
        return graph.draw(format=kind, prog="dot")

    def save(self, path: PathLike) -> None:
        """Write the picture.

        Parameters
        ----------
        path : str or path
            Its suffix chooses the format: ``.svg``, ``.png`` or ``.dot``.
        """
        content = self.render(Path(path).suffix.lower().removeprefix("."))
        with replacing(path) as stream:
            stream.write(content)

    def _repr_svg_(self) -> str:
        svg = self.render("svg").decode()
        return svg[svg.index("<svg") :]


def tree_picture(tree: Tree, codes: Floats | None, max_leaves: int) -> Picture:
    """Draw a tree with at most ``max_leaves`` leaves, highlighting the encoded row ``codes``."""
    check_whole("max_leaves", max_leaves, 1)
    taken = np.zeros(len(tree))
    predicted = None
    if codes is not None:
        predicted = int(tree.predict(codes[:, None], False, 1).classes[0])
        _, ends, shares = tree.destinations(codes[:, None])
        taken = tree.subtree_sums(np.bincount(ends, shares, len(tree)).astype(float))
    opened = unfolded_nodes(tree, taken, max_leaves)
    leaves = tree.subtree_sums(tree.is_leaf)
    drawn = [0, *(child for shown in opened.values() for child in shown)]
    keys, bar = node_bars(tree, [index for index in drawn if index not in opened], predicted)
    n_ends = 1 + sum(len(shown) - 1 for shown in opened.values())
    direction = "TB" if n_ends <= _WIDEST_DOWNWARD else "LR"
    lines = [
        "digraph tree {",
        f"  graph [rankdir={direction}, ordering=out, nodesep=0.2, ranksep=0.3, pad=0.15,",
        f'    fontname="{_FONT}", fontsize=11, labelloc=b, label={_legend(tree, keys)}];',
        '  node [shape=box, style="rounded,filled", fillcolor=white, color="#999999", '
        f'margin="0.08,0.04", fontname="{_FONT}", fontsize=12, fontcolor="{INK}"];',
        '  edge [color="#999999", arrowsize=0.6, '
        f'fontname="{_FONT}", fontsize=11, fontcolor="{INK}"];',
    ]
    for index in drawn:
        node = tree.node(index)
        bold = f', color="{INK}", penwidth=2.5' if taken[index] else ""
        folded = 0 if node.is_leaf or index in opened else int(leaves[index])
        fill = ', fillcolor="#F2F2F2"' if node.is_leaf else ""
        if folded:
            fill = ', style="rounded,filled,dashed"'
        lines.append(f"  n{index} [label={_node_label(node, folded, bar(index))}{fill}{bold}];")
        if node.parent and (condition := node.shown_condition):
            text = _text(_branch_text(condition), _BRANCH_LINES)
            if 0 < taken[index] < 1 - 1e-9:
                text += f"<br/><i>{taken[index]:.0%} of this row</i>"
            label = _stacked([text], 3)
            lines.append(f"  n{node.parent.index} -> n{index} [label=<{label}>{bold}];")
    for index, shown in opened.items():
        if hidden := int(tree.arrays.nodes["n_children"][index]) - len(shown):
            label = count(hidden, "more branch", "more branches")
            lines.append(f'  more{index} [label="{label}", style="rounded,dashed"];')
            lines.append(f"  n{index} -> more{index} [style=dashed];")
    return Picture("\n".join([*lines, "}", ""]))


def unfolded_nodes(
    tree: Tree, row_shares: Floats | None, max_leaves: int, max_depth: int = _DEEPEST
) -> dict[int, list[int]]:
    """Choose the nodes to draw unfolded, and map each one's index to its children that are drawn.

    The nodes on a highlighted row's path come first, and then those with the most training rows.
    """
    taken = np.zeros(len(tree)) if row_shares is None else row_shares

    def rank(index: int) -> tuple[float, float, int]:
        return -taken[index], -tree.weights[index], index

    opened = {}
    queue = [rank(0)]
    n_ends = 1
    while queue:
        index = heapq.heappop(queue)[2]
        children = [child.index for child in tree.node(index).branches]
        shown = sorted(sorted(children, key=rank)[:_MOST_BRANCHES])
        # A node that takes a fifth of the highlighted row is opened even beyond the limit.
        has_room = n_ends + len(shown) - 1 <= max_leaves or taken[index] >= 0.2
        if shown and has_room and tree.depths[index] < max_depth:
            opened[index] = shown
            n_ends += len(shown) - 1
            for child in shown:
                heapq.heappush(queue, rank(child))
    return opened


def _text(text: str, most_lines: int | None = _LINES, width: int = _LINE_WIDTH) -> str:
    """Escape a user's text, and wrap it between words, for one of Graphviz's HTML labels."""
    lines = wrapped(printable(text), width, most_lines) or [" "]
    # Graphviz would put a name in place of \N, \G and the like. A tag parts the two letters.
    return "<br/>".join(re.sub(r"\\(?=.)", r"<font>\\</font>", escape(line)) for line in lines)


def _stacked(cells: list[str], padding: int = 1) -> str:
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in cells)
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{rows}</table>'


def _branch_text(condition: Condition) -> str:
    """Give a branch's condition without its column's name, which the node above shows."""
    text = condition.text(8).removeprefix(printable(condition.column))
    text = text.removeprefix(" = ").strip()
    if text.startswith("in {"):
        return "".join(text.removeprefix("in {").rsplit("}", 1))
    return text.replace("<=", "≤", 1) if condition.operator == "<=" else text


@singledispatch
def _prediction_label(leaf: Node) -> str:
    return _text(leaf.prediction_text, _PREDICTION_LINES)


@_prediction_label.register
def _formula_label(leaf: LinearNode) -> str:
    """Format a linear leaf's formula for its label, with a line for each term."""
    parts = formula_parts(leaf.formula, leaf.tree.schema)
    if (n_hidden := len(parts) - _FORMULA_LINES) > 1:
        parts[_FORMULA_LINES:] = [f"and {n_hidden:,} more terms"]
    end = '<br align="left"/>' if len(parts) > 1 else ""
    return "".join(_text(part, None, len(part)) + end for part in parts)


def _node_label(node: Node, folded: int, parts: list[tuple[str, float]]) -> str:
    widths = [max(1, round(_BAR_WIDTH * share)) for _, share in parts]
    cells = "".join(
        f'<td bgcolor="{colour}" width="{width}" height="8" fixedsize="true"></td>'
        for (colour, _), width in zip(parts, widths, strict=True)
    )
    bar = (
        '<table border="0" cellspacing="0" cellpadding="0" fixedsize="true" '
        f'width="{sum(widths)}" height="8"><tr>{cells}</tr></table>'
    )
    schema = node.tree.schema
    rows = rows_text(node.weight, schema)
    title = _text(f"{node.column}")
    if node.is_leaf:
        title = f"<b>{_prediction_label(node)}</b>"
    elif folded:
        title = _text(f"{'mostly' if schema.classes else 'about'} {node.prediction_text}")
    if not schema.classes:
        rows = _text(node.figures())
    elif schema.positive is not None:
        rows = _text(rates_text(node.counts, schema))
    elif node.is_leaf or folded:
        rows = f"{node.counts[node.output] / (node.weight or 1):.0%} of {rows}"
    if node.is_leaf and schema.classes:
        rows += "".join(f"<br/>{_text(line, width=_NOTE_WIDTH)}" for line in node.adjustments)
    if folded or node.is_leaf:
        rows += f"<br/>{folded:,} leaves folded" if folded else f"<br/>leaf {node.number}"
    small = f'<font point-size="10" color="{FAINT}">{rows}</font>'
    return f"<{_stacked([title, bar, small])}>"


def _legend(tree: Tree, legend: list[tuple[str, str]]) -> str:
    """Build the picture's caption: the key to the colours, then constraints, edits and cut-off."""
    assert tree.schema.target
    # A cell grows with its row, so each swatch is a table of its own inside one.
    keys = [
        '<td><table border="0" cellspacing="0" cellpadding="0" fixedsize="true" width="11" '
        f'height="11"><tr><td bgcolor="{colour}" width="11" height="11"></td></tr></table></td>'
        f'<td align="left" balign="left">{_text(name, None if colour == OTHER else _LINES)}</td>'
        for name, colour in legend
    ]
    rows = ["".join(keys[i : i + _KEYS_IN_A_ROW]) for i in range(0, len(keys), _KEYS_IN_A_ROW)]
    title = f"<td><b>{_text(tree.schema.target.name)}</b></td>"
    cells = "</tr><tr><td></td>".join(rows)
    table = f'<table border="0" cellspacing="4"><tr>{title}{cells}</tr></table>'
    notes = [_text(note, None, _NOTE_WIDTH) for note in notes_of(tree)]
    return f"<{_stacked([table, *notes]) if notes else table}>"
