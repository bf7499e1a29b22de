"""Changing a self-tuning tree by hand."""

from dataclasses import replace
from functools import singledispatch
from numbers import Integral
from typing import Any, cast

import numpy as np

from hedgerow._runtime.jit import Ints
from hedgerow.core.figures import rows_text
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.edit.rows import EditRows, read_rows
from hedgerow.edit.splits import given_codes, split_for, with_split
from hedgerow.edit.table import feature_named, refitted
from hedgerow.errors import HedgerowError, count, quote
from hedgerow.repeats.effective import leaf_weight
from hedgerow.schema import printable
from hedgerow.tree import Node, Tree
from hedgerow.tree.arrays import ONE_PATH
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
    """Copy a tree with one node split on ``column``, at ``at`` or else at the best place."""
    tree, learner = _editable(fitted.learner, fitted)
    index = _node_index(tree, node)
    feature = feature_named(tree.schema, column)
    rows = read_rows(fitted, learner, X, y, Metadata(sample_weight))
    shaped, index_now = with_split(tree, index, split_for(tree, index, feature, at, rows))
    unconstrained = rows.recounted(shaped, is_new=True)
    left, right = unconstrained.node(index_now).branches
    least = leaf_weight(learner.min_leaf, float(unconstrained.weights[0]), 1.0) or 0.0
    if lighter := [side for side in (left, right) if side.weight < least - 1e-9]:
        raise HedgerowError(
            f"That split leaves {rows_text(lighter[0].weight, tree.schema)} "
            f"where {lighter[0].condition}, which is below min_leaf."
        )
    output = tree.schema.positive or 0
    low, high = unconstrained.outputs.values[[left.index, right.index], output]
    if dict(tree.monotone).get(feature, 0) * (high - low) < 0 and not _splits_off_missing(
        left, right
    ):
        raise HedgerowError(
            f"That split breaks a constraint: the answer would be {low:.4g} "
            f"where {left.condition}, and {high:.4g} where {right.condition}."
        )
    edited = _within_constraints(tree, index, unconstrained, index_now)
    # A list of categories is recorded as it was given, and not by those that it left out.
    named = left
    if isinstance(at, list | tuple | set) and right.condition and right.condition.codes:
        first_listed = given_codes(tree.schema, feature, at, learner.hints)[0]
        named = right if first_listed in right.condition.codes else left
    return _recorded(fitted, edited, f"split {_node_text(tree, index)} at {named.condition}", rows)


def merge(fitted: Fitted, node: Any) -> Fitted:
    """Copy a tree with the leaves below a node merged into one. A leaf stands for its parent."""
    tree, _ = _editable(fitted.learner, fitted)
    index = _node_index(tree, node)
    if len(tree) == 1:
        raise HedgerowError("This tree has one leaf, so there is nothing to merge.")
    index = int(tree.parents[index]) if tree.is_leaf[index] else index
    unconstrained = tree.pruned(np.arange(len(tree)) == index)
    index_now = _node_index(unconstrained, int(_leaf_numbers_below(tree, index)[0]))
    edited = _within_constraints(tree, index, unconstrained, index_now)
    return _recorded(fitted, edited, f"merged {_node_text(tree, index)}", None)


@refitted.register
def _refit(learner: SelfSizingLearner, fitted: Fitted, X: Any, y: Any, given: Metadata) -> Fitted:
    tree, _ = _editable(learner, fitted)
    rows = read_rows(fitted, learner, X, y, given)
    edit = f"counted the leaves again on {count(len(rows.table.labelled.rows), 'row')}"
    return _recorded(fitted, constrained(rows.recounted(tree)), edit, rows)


@singledispatch
def _editable(learner: Learner, fitted: Fitted) -> tuple[Tree, SelfSizingLearner]:
    """Give the tree to edit and its learner, or refuse a model that cannot be edited."""
    raise HedgerowError(
        f"{learner.name} cannot be edited by splitting or merging. "
        "Only TreeClassifier and TreeRegressor can."
    )


@_editable.register
def _editable_tree(learner: SelfSizingLearner, fitted: Fitted) -> tuple[Tree, SelfSizingLearner]:
    if (tree := cast(Tree, fitted.model)).routing != ONE_PATH:
        raise HedgerowError(
            "This tree is from a format 1 file, and shares out missing values. "
            "Train it again to edit it."
        )
    return tree, learner


def _leaf_numbers_below(tree: Tree, index: int) -> Ints:
    starts, stops = tree.depth_first_ranges
    return np.sort(
        tree.leaf_numbers[tree.is_leaf & (starts >= starts[index]) & (starts < stops[index])]
    )


def _node_text(tree: Tree, index: int) -> str:
    numbers = _leaf_numbers_below(tree, index)
    return f"leaf {numbers[0]}" if len(numbers) == 1 else f"leaves {numbers[0]} to {numbers[-1]}"


def _node_index(tree: Tree, node: Any) -> int:
    """Find the index of a ``Node``, a numbered leaf, or the node over a range of leaves."""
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
    first, last = sorted(pair)
    index = int(np.argmax(tree.leaf_numbers == first))
    while (numbers := _leaf_numbers_below(tree, index))[-1] < last:
        index = int(tree.parents[index])
    if (numbers[0], numbers[-1]) != (first, last):
        raise HedgerowError(
            f"No node has just leaves {first} to {last} below it. "
            f"The nearest has {_node_text(tree, index)}."
        )
    return index


def _splits_off_missing(*sides: Node) -> bool:
    return any(side.condition and side.condition.takes_no_value for side in sides)


def _within_constraints(before: Tree, index: int, unconstrained: Tree, index_now: int) -> Tree:
    """Apply the monotone constraints to an edited tree. Refuse an edit that they overrule."""

    def is_overruled(tree: Tree, node: int) -> bool:
        return any(each.is_constrained for each in tree.node(node).depth_first())

    edited = constrained(unconstrained)
    if is_overruled(edited, index_now) and not is_overruled(before, index):
        constraints = " ".join(before.notes()[: len(before.monotone)])
        raise HedgerowError(
            f"That edit of {_node_text(before, index)} breaks a constraint, as its answers would "
            f"be out of order with other leaves'. {constraints}"
        )
    return edited


def _recorded(fitted: Fitted, tree: Tree, edit: str, rows: EditRows | None) -> Fitted:
    """Add an edit to a tree's record, and drop the scores, which were those of the old tree."""
    tree = replace(tree, edits=(*tree.edits, printable(edit)), sizes=())
    return Fitted(fitted.learner, rows.table.remembered(tree) if rows else tree)
