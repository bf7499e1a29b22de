"""Any model that can be read as rules, with each rule's figures."""

from functools import singledispatch
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.model import RuleList
from hedgerow.rules.rule import Rule, Rules, paths
from hedgerow.tasks.fitted import Fitted
from hedgerow.tasks.model import Model
from hedgerow.tree import Tree
from hedgerow.tree.predict import Endings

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
            Rule(path, leaf.output, leaf.counts, leaf.probabilities) for leaf, path in paths(tree)
        ]
        _RULES[tree] = Rules(rules)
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
    positions = tree.depth_first_ranges[0]
    rows, nodes, shares = tree.endings(values)
    rules, kept = (
        np.searchsorted(np.sort(positions[tree.is_leaf]), positions[nodes]),
        tree.is_leaf[nodes],
    )
    return Endings(rows[kept], rules[kept], shares[kept])


def rule_table(fitted: Fitted, X: Any = None, y: Any = None) -> pa.Table:
    """Each rule's rows, support, confidence and lift, in training or on the rows of ``X``."""
    if not (rules := rules_of(fitted.model)):
        raise HedgerowError(
            f"Only trees and rule lists have rules, and this is a {fitted.learner.name}."
        )
    if X is None:
        return rules.table()
    values, labels, _, _ = fitted.labelled(X, y)
    rows, deciding, shares = _deciding(fitted.model, values)
    width = len(fitted.labels) + 1  # the last is for classes that training never saw
    codes = labels.astype(np.int64) % width
    counts = np.bincount(deciding * width + codes[rows], shares, len(rules) * width)
    totals = np.bincount(codes, minlength=width)
    return rules.table(counts.reshape(-1, width).astype(float), totals.astype(float))
