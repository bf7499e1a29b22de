"""Any model that can be read as rules, with each rule's figures."""

from functools import singledispatch
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Training
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata
from hedgerow.core.model import Model, Predictions
from hedgerow.errors import HedgerowError
from hedgerow.rules.model import RuleList
from hedgerow.rules.numbers import NumberRule, NumberRules
from hedgerow.rules.rule import Rule, Rules
from hedgerow.tree import Tree
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.predict import Endings
from hedgerow.tree.regression import RegressionTree

_RULES: WeakKeyDictionary[Tree, Rules] = WeakKeyDictionary()


@singledispatch
def rules_of(model: Model) -> Rules:
    """A model's rules. There are none if it cannot be read that way."""
    return Rules([])


@rules_of.register
def _rules_of_list(model: RuleList) -> Rules:
    return model.rules


@rules_of.register
def _rules_of_tree(tree: Tree) -> Rules:
    if tree not in _RULES:
        rules = [
            Rule(path, leaf.output, leaf.counts, leaf.probabilities, leaf.figures())
            for leaf, path in tree.paths()
        ]
        _RULES[tree] = Rules(rules)
    return _RULES[tree]


@rules_of.register
def _rules_of_numbers(tree: RegressionTree) -> Rules:
    if tree not in _RULES:
        leaves = ((tree.node(leaf.index), path) for leaf, path in tree.paths())
        _RULES[tree] = NumberRules(
            [NumberRule(path, leaf.output, {}, {}, leaf.figures(), leaf) for leaf, path in leaves]
        )
    return _RULES[tree]


@singledispatch
def _deciding(model: Model, values: Floats) -> Endings:
    """Rows, the indices of the rules that decide them, and the share that each rule decides."""
    raise NotImplementedError


@_deciding.register
def _deciding_rules(model: RuleList, values: Floats) -> Endings:
    rules = model.deciding_rules(values)
    return Endings(np.arange(len(rules)), rules, np.ones(len(rules)))


@_deciding.register
def _deciding_leaves(tree: Tree, values: Floats) -> Endings:
    rows, nodes, shares = tree.endings(values)
    kept = tree.is_leaf[nodes]
    return Endings(rows[kept], tree.leaf_numbers[nodes[kept]] - 1, shares[kept])


def rule_shares(model: Model, values: Floats) -> Endings:
    """Give rows with their rules' indices and shares, as the training rows were counted."""
    return _deciding(model, values)


@singledispatch
def counts_whole_rows(model: Model) -> bool:
    """Whether each training row had the very answer of the rule that counts it."""
    return bool(rules_of(model))


@counts_whole_rows.register
def _has_one_path(tree: Tree) -> bool:
    return tree.routing == ONE_PATH or not any(
        tree.schema.features[feature].gaps for feature in tree.used
    )


@singledispatch
def rule_numbers(model: Model, values: Floats) -> Ints:
    """The number, from 1, of each row's rule or leaf."""
    raise HedgerowError("Only trees and rule lists have leaves and reasons. See explain.")


@rule_numbers.register
def _rule_numbers(model: RuleList, values: Floats) -> Ints:
    return model.deciding_rules(values) + 1


@rule_numbers.register
def _leaf_numbers(tree: Tree, values: Floats) -> Ints:
    return tree.leaf_numbers[tree.leaves_of(values)]


def added_columns(
    fitted: Fitted, predictions: Predictions, values: Floats | None
) -> dict[str, Any]:
    """The columns that scoring adds to a table, with reasons if the encoded rows are given."""
    reasons = {} if values is None else _reason_columns(fitted.model, values)
    return fitted.output_columns(predictions) | reasons


def _reason_columns(model: Model, values: Floats) -> dict[str, Any]:
    """``leaf``, and its conditions as ``reason``."""
    numbers, rules = rule_numbers(model, values), rules_of(model)
    occurring, positions = np.unique(numbers, return_inverse=True)
    default = "no earlier rule applies" if len(rules) > 1 else "every row"
    reasons = pa.array([rules[number - 1].premise or default for number in occurring], pa.string())
    rows, deciding, shares = _deciding(model, values)
    whole = np.bincount(rows, shares * (deciding + 1 == numbers[rows]), len(numbers)) > 1 - 1e-9
    texts = reasons.take(positions)
    return {
        "leaf": numbers,
        "reason": pc.if_else(whole, texts, pc.binary_join_element_wise("mostly: ", texts, "")),
    }


def _required_rules(fitted: Fitted) -> Rules:
    if not (rules := rules_of(fitted.model)):
        raise HedgerowError(
            f"Only trees and rule lists have rules, and this is a {fitted.learner.name}."
        )
    return rules


def rule_table(fitted: Fitted, X: Any = None, y: Any = None) -> pa.Table:
    """Each rule's rows, support, confidence and lift, in training or on the rows of ``X``."""
    rules = _required_rules(fitted)
    if X is None:
        return rules.table()
    return measured_rules(fitted, fitted.labelled(X, y, Metadata()))


def measured_rules(fitted: Fitted, table: Training) -> pa.Table:
    """The table of rules, measured on encoded rows."""
    rules = _required_rules(fitted)
    values, labels, weights = table.values, table.labels, table.weights
    if not fitted.schema.classes:
        _, deciding, _ = _deciding(fitted.model, values)
        return cast(NumberRules, rules).measured(
            deciding, labels, fitted.predict(values).values[:, 0], weights
        )
    return rules.table(*rule_counts(fitted, values, labels, weights))


def rule_counts(
    fitted: Fitted, values: Floats, labels: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Count the encoded rows of each class that each rule decides, and those in all."""
    rules, (rows, deciding, shares) = rules_of(fitted.model), _deciding(fitted.model, values)
    width = len(fitted.labels) + 1  # the last is for classes that training never saw
    codes = labels.astype(np.int64) % width
    shares = shares if weights is None else shares * weights[rows]
    counts = np.bincount(deciding * width + codes[rows], shares, len(rules) * width)
    totals = np.bincount(codes, weights, width)
    return counts.reshape(-1, width).astype(float), totals.astype(float)
