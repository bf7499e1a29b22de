"""What the model does, in one sentence."""

from functools import singledispatch

import numpy as np

from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import count
from hedgerow.neighbors.model import Neighbors
from hedgerow.rules import RuleList
from hedgerow.schema import printable
from hedgerow.tree import Tree
from hedgerow.tree.linear.model import LinearTree

_NAMED_COLUMNS = 3


def purpose_text(fitted: Fitted) -> str:
    model, schema = fitted.model, fitted.schema
    target = printable(fitted.target.name)
    if schema.positive is not None:
        target = f"whether {target} is “{printable(schema.classes[schema.positive])}”"
    elif schema.classes:
        target = f"{target}, one of {count(len(schema.classes), 'class', 'classes')},"
    if not model.used:
        return f"This model predicts {target} from no column: every row gets the same answer."
    used = np.array(model.used)
    heaviest = used[np.argsort(-model.importances[used], kind="stable")[:_NAMED_COLUMNS]]
    *others, last = (printable(schema.features[index].name) for index in heaviest)
    columns = f"{', '.join(others)} and {last}" if others else last
    if len(used) > _NAMED_COLUMNS:
        is_even = np.ptp(model.importances[used]) < 1e-9
        columns = f"{len(used):,} columns" + ("" if is_even else f", chiefly {columns}")
    return f"This model predicts {target} {_method(model)}, using {columns}."


@singledispatch
def _method(model: Model) -> str:
    return "with {:,} {}".format(*model.size)


@_method.register
def _tree_method(tree: Tree) -> str:
    return f"by sorting rows into {count(tree.n_leaves, 'segment')}"


@_method.register
def _linear_method(tree: LinearTree) -> str:
    if tree.n_leaves == 1:
        return "with one formula"
    return f"with a formula for each of {tree.n_leaves:,} segments"


@_method.register
def _rules_method(model: RuleList) -> str:
    return f"with a list of {count(model.size[0], 'rule')}"


@_method.register
def _neighbors_method(model: Neighbors) -> str:
    return f"from the {count(model.size[0], 'most similar training row')}"
