"""The top of a tree as boxes and lines that fit the width of a page."""

from functools import singledispatch
from typing import NamedTuple

from hedgerow.core.figures import rates_text, rows_text
from hedgerow.core.model import Model
from hedgerow.draw.colours import node_bars
from hedgerow.draw.tree import unfolded_nodes
from hedgerow.io.text import number_text
from hedgerow.report.sets import Wording
from hedgerow.tree import Node, Tree
from hedgerow.tree.linear.model import LinearNode
from hedgerow.tree.regression import NumberNode

_MOST_LEAVES, _MOST_LEVELS = 12, 5
"""The size of the largest drawing that stays legible on one page."""


class Box(NamedTuple):
    condition: str
    figures: str
    adjustments: list[str]
    bar: list[tuple[str, float]]
    answer: str
    """A leaf's prediction. It is empty for any other node."""
    leaves: str
    """The numbers of the leaves that the box stands for, if nothing is drawn below it."""
    branches: list["Box"]
    n_hidden_branches: int


class Drawing(NamedTuple):
    root: Box
    legend: list[tuple[str, str]]
    n_levels: int
    is_whole: bool


@singledispatch
def drawing_of(model: Model, wording: Wording) -> Drawing | None:
    return None


@drawing_of.register
def _tree_drawing(tree: Tree, wording: Wording) -> Drawing:
    opened = unfolded_nodes(tree, None, max(_MOST_LEAVES, len(tree.root.branches)), _MOST_LEVELS)
    shown = [0, *(child for children in opened.values() for child in children)]
    legend, bar = node_bars(tree, [index for index in shown if tree.is_leaf[index]])

    def box(index: int) -> Box:
        node = tree.node(index)
        children = opened.get(index, [])
        condition = node.shown_condition
        return Box(
            wording.condition(condition) if condition else "All training rows",
            _figures(node),
            node.adjustments if node.is_leaf else [],
            bar(index),
            short_prediction(node) if node.is_leaf else "",
            "" if children else _leaves_text(node),
            list(map(box, children)),
            len(node.branches) - len(children) if children else 0,
        )

    return Drawing(box(0), legend, max(1, int(tree.depths[shown].max())), len(shown) == len(tree))


def _leaves_text(node: Node) -> str:
    first = last = node
    while not first.is_leaf:
        first = first.branches[0]
    while not last.is_leaf:
        last = last.branches[-1]
    return f"leaf {node.number}" if node.is_leaf else f"leaves {first.number} to {last.number}"


@singledispatch
def _figures(node: Node) -> str:
    text = rates_text(node.counts, node.tree.schema, 1)
    return text.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")


@_figures.register
def _number_figures(node: NumberNode) -> str:
    if node.tree.loss.takes_exposure:
        return f"exposure {number_text(node.weight)}, rate {node.tree.text_of(node.mean)}"
    return f"{rows_text(node.weight, node.tree.schema)}, mean {node.tree.text_of(node.mean)}"


@singledispatch
def short_prediction(leaf: Node) -> str:
    """A leaf's prediction as text, or "formula N" if the leaf has a linear formula."""
    return leaf.prediction_text


@short_prediction.register
def _formula_prediction(leaf: LinearNode) -> str:
    if len(leaf.formula.terms) + len(leaf.formula.effects):
        return f"formula {leaf.number}"
    return number_text(leaf.output)
