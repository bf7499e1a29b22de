"""The rules of any tree or rule list, the rule that decides each row, and each rule's counts."""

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
from hedgerow.tree.predict import Destinations
from hedgerow.tree.regression import RegressionTree

_RULES: WeakKeyDictionary[Tree, Rules] = WeakKeyDictionary()


@singledispatch
def rules_of(model: Model) -> Rules:
    """Give a model's rules, or an empty sequence if it cannot be read as rules."""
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
        _RULES[tree] = Rules(rules, tree.schema.positive)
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
def rule_shares(model: Model, values: Floats) -> Destinations:
    """Give row indices, the index of a rule that decides each, and that rule's share of the row.

    A row that a tree divides among several leaves is listed once for each.
    """
    raise NotImplementedError


@rule_shares.register
def _deciding_rules(model: RuleList, values: Floats) -> Destinations:
    rules = model.deciding_rules(values)
    return Destinations(np.arange(len(rules)), rules, np.ones(len(rules)))


@rule_shares.register
def _deciding_leaves(tree: Tree, values: Floats) -> Destinations:
    rows, nodes, shares = tree.destinations(values)
    kept = tree.is_leaf[nodes]
    return Destinations(rows[kept], tree.leaf_numbers[nodes[kept]] - 1, shares[kept])


@singledispatch
def counts_whole_rows(model: Model) -> bool:
    """Say whether each training row was counted wholly by the one rule that predicts it."""
    return bool(rules_of(model))


@counts_whole_rows.register
def _has_one_path(tree: Tree) -> bool:
    return tree.routing == ONE_PATH or not any(
        tree.schema.features[feature].gaps for feature in tree.used
    )


@singledispatch
def rule_numbers(model: Model, values: Floats) -> Ints:
    """Give the number, from 1, of the rule or leaf that decides each encoded row."""
    raise NotImplementedError


@rule_numbers.register
def _rule_numbers(model: RuleList, values: Floats) -> Ints:
    return model.deciding_rules(values) + 1


@rule_numbers.register
def _leaf_numbers(tree: Tree, values: Floats) -> Ints:
    return tree.leaf_numbers[tree.leaves_of(values)]


def added_columns(
    fitted: Fitted, predictions: Predictions, values: Floats | None
) -> dict[str, Any]:
    """Give the columns that scoring adds to a table, with reasons if ``values`` is given."""
    reasons = {} if values is None else _reason_columns(fitted, values)
    return fitted.output_columns(predictions) | reasons


def _reason_columns(fitted: Fitted, values: Floats) -> dict[str, Any]:
    """Give the columns ``leaf``, each row's leaf or rule number, and ``reason``, its conditions."""
    rules = _required_rules(fitted, "leaves or rules to add (see --reasons N, or explain)")
    numbers = rule_numbers(fitted.model, values)
    occurring, positions = np.unique(numbers, return_inverse=True)
    default = "no earlier rule applies" if len(rules) > 1 else "every row"
    reasons = pa.array([rules[number - 1].premise or default for number in occurring], pa.string())
    rows, deciding, shares = rule_shares(fitted.model, values)
    whole = np.bincount(rows, shares * (deciding + 1 == numbers[rows]), len(numbers)) > 1 - 1e-9
    texts = reasons.take(positions)
    return {
        "leaf": numbers,
        "reason": pc.if_else(whole, texts, pc.binary_join_element_wise("mostly: ", texts, "")),
    }


def _required_rules(fitted: Fitted, wanted: str = "rules") -> Rules:
    if not (rules := rules_of(fitted.model)):
        raise HedgerowError(f"{fitted.learner.name} has no {wanted}. Only trees and rule lists do.")
    return rules


def rule_table(fitted: Fitted, X: Any = None, y: Any = None) -> pa.Table:
    """Tabulate each rule's support and accuracy, on the training rows or on those of ``X``."""
    rules = _required_rules(fitted)
    if X is None:
        return rules.table()
    return rule_table_on(fitted, fitted.labelled(X, y, Metadata()))


def rule_table_on(fitted: Fitted, table: Training) -> pa.Table:
    """Tabulate each rule's support and accuracy on encoded rows with known targets."""
    rules = _required_rules(fitted)
    values, labels, weights = table.values, table.labels, table.weights
    if not fitted.schema.classes:
        _, deciding, _ = rule_shares(fitted.model, values)
        return cast(NumberRules, rules).measured(
            deciding, labels, fitted.predict(values).values[:, 0], weights
        )
    return rules.table(*rule_counts(fitted, values, labels, weights))


def rule_counts(
    fitted: Fitted, values: Floats, labels: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Count the encoded rows of each class, by the rule that decides them and in total."""
    rules = rules_of(fitted.model)
    rows, deciding, shares = rule_shares(fitted.model, values)
    width = len(fitted.labels) + 1  # the last is for classes that training never saw
    codes = labels.astype(np.int64) % width
    shares = shares if weights is None else shares * weights[rows]
    counts = np.bincount(deciding * width + codes[rows], shares, len(rules) * width)
    totals = np.bincount(codes, weights, width)
    return counts.reshape(-1, width).astype(float), totals.astype(float)
