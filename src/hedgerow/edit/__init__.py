"""Changing a self-tuning tree by hand. Each edit gives a new tree, which records it."""

from dataclasses import replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from hedgerow._runtime.jit import Ints
from hedgerow.core.fitted import Fitted
from hedgerow.edit.rows import EditRows, read_rows
from hedgerow.edit.splits import feature_named, given_codes, split_for, with_split
from hedgerow.errors import HedgerowError, count, quote
from hedgerow.schema import printable
from hedgerow.tree import Node, Tree
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.evidence import leaf_weight
from hedgerow.tree.figures import rows_text
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.monotone import constrained


def split(
    fitted: Fitted,
    node: Any,
    X: Any,
    y: Any,
    column: Any,
    at: Any = None,
    sample_weight: Any = None,
) -> Fitted:
    """The arguments of the three edits are those of the estimators' methods."""
    tree, learner = _editable(fitted)
    index, feature = _node_index(tree, node), feature_named(tree.schema, column)
    rows = read_rows(fitted, learner, X, y, sample_weight)
    shaped, index_now = with_split(tree, index, split_for(tree, index, feature, at, rows))
    free = rows.recounted(shaped, is_new=True)
    left, right = free.node(index_now).branches
    least = leaf_weight(learner.min_leaf, float(free.weights[0]), 1.0) or 0.0
    if lighter := [side for side in (left, right) if side.weight < least - 1e-9]:
        raise HedgerowError(
            f"That split leaves {rows_text(lighter[0].weight)} where {lighter[0].condition}, "
            "which is below min_leaf."
        )
    column_of_answers = tree.schema.positive or 0
    low, high = free.answers.values[[left.index, right.index], column_of_answers]
    if dict(tree.monotone).get(feature, 0) * (high - low) < 0 and not _parts_missing(left, right):
        raise HedgerowError(
            f"That split breaks a constraint: the answer would be {low:.4g} "
            f"where {left.condition}, and {high:.4g} where {right.condition}."
        )
    edited = _within_constraints(tree, index, free, index_now)
    # A list of categories is recorded as it was given, and not by those that it left out.
    is_listed = isinstance(at, list | tuple | set) and right.condition and right.condition.codes
    named = (
        right
        if is_listed and given_codes(tree.schema, feature, at, learner.hints)[0] in is_listed
        else left
    )
    return _recorded(fitted, edited, f"split {_name(tree, index)} at {named.condition}", rows)


def merge(fitted: Fitted, node: Any) -> Fitted:
    tree, _ = _editable(fitted)
    index = _node_index(tree, node)
    if len(tree) == 1:
        raise HedgerowError("This tree has one leaf, so there is nothing to merge.")
    index = int(tree.parents[index]) if tree.is_leaf[index] else index
    free = tree.pruned(np.arange(len(tree)) == index)
    index_now = _node_index(free, int(_leaf_numbers_below(tree, index)[0]))
    edited = _within_constraints(tree, index, free, index_now)
    return _recorded(fitted, edited, f"merged {_name(tree, index)}", None)


def refit(fitted: Fitted, X: Any, y: Any, sample_weight: Any = None) -> Fitted:
    tree, learner = _editable(fitted)
    rows = read_rows(fitted, learner, X, y, sample_weight)
    edit = f"counted the leaves again on {count(len(rows.labelled.rows), 'row')}"
    return _recorded(fitted, constrained(rows.recounted(tree)), edit, rows)


def _editable(fitted: Fitted) -> tuple[Tree, SelfSizingLearner]:
    if "monotone" not in fitted.learner.parameter_names():
        raise HedgerowError(
            f"Only TreeClassifier and TreeRegressor can be edited, not {fitted.learner.name}."
        )
    if (tree := cast(Tree, fitted.model)).routing != ONE_PATH:
        raise HedgerowError(
            "This tree is from a format 1 file, and shares out missing values. "
            "Train it again to edit it."
        )
    return tree, cast(SelfSizingLearner, fitted.learner)


def _leaf_numbers_below(tree: Tree, index: int) -> Ints:
    starts, stops = tree.depth_first_ranges
    return np.sort(
        tree.leaf_numbers[tree.is_leaf & (starts >= starts[index]) & (starts < stops[index])]
    )


def _name(tree: Tree, index: int) -> str:
    numbers = _leaf_numbers_below(tree, index)
    return f"leaf {numbers[0]}" if len(numbers) == 1 else f"leaves {numbers[0]} to {numbers[-1]}"


def _node_index(tree: Tree, node: Any) -> int:
    """``node`` is a ``Node``, a leaf's number, or the first and last leaves below a node."""
    if isinstance(node, Node):
        if not np.array_equal(node.tree.arrays.nodes, tree.arrays.nodes):
            raise HedgerowError("That node belongs to another tree. Each edit gives a new one.")
        return node.index
    pair = tuple(node) if isinstance(node, tuple | list) else (node, node)
    if len(pair) != 2 or not all(
        isinstance(each, Integral) and 1 <= int(each) <= tree.n_leaves for each in pair
    ):
        raise HedgerowError(
            f"A node is a leaf's number from 1 to {tree.n_leaves}, "
            f"or the first and last below it, not {quote(node)}."
        )
    index, first, last = int(np.argmax(tree.leaf_numbers == min(pair))), min(pair), max(pair)
    while (numbers := _leaf_numbers_below(tree, index))[-1] < last:
        index = int(tree.parents[index])
    if (numbers[0], numbers[-1]) != (first, last):
        raise HedgerowError(
            f"No node has just leaves {first} to {last} below it. "
            f"The nearest has {_name(tree, index)}."
        )
    return index


def _parts_missing(*sides: Node) -> bool:
    return any(side.condition and side.condition.takes_no_value for side in sides)


def _within_constraints(before: Tree, index: int, free: Tree, index_now: int) -> Tree:
    """The edited tree under its constraints, unless those would overrule the edit itself."""

    def is_overruled(tree: Tree, node: int) -> bool:
        return any(each.is_constrained for each in tree.node(node).depth_first())

    edited = constrained(free)
    if is_overruled(edited, index_now) and not is_overruled(before, index):
        raise HedgerowError(
            f"That edit of {_name(before, index)} breaks a constraint, as its answers would be "
            f"out of order with other leaves'. {' '.join(before.notes()[: len(before.monotone)])}"
        )
    return edited


def _recorded(fitted: Fitted, tree: Tree, edit: str, rows: EditRows | None) -> Fitted:
    """The old score and the table of sizes were another tree's, so they go."""
    tree = replace(tree, edits=(*tree.edits, printable(edit)), sizes=())
    return Fitted(fitted.learner, rows.remembered(tree) if rows else tree)
