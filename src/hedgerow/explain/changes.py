"""The fewest changes to a row that would change the class that a tree predicts.

For a row whose values every split can use, the tree is searched for the nearest node of another
class, which is exact. Missing values mix the predictions of many leaves, so for such rows smaller
sets of changes are then tried one by one, as far as a budget allows.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations, count
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.condition import merged
from hedgerow.explain.base import Row
from hedgerow.schema import SECONDS_A_DAY, Column, Value, printable
from hedgerow.tree import Condition, Node, Tree
from hedgerow.tree.arrays import ONE_PATH, SHARE, STOP

_BUDGET = 100_000
"""The most changed rows to try, which bounds the time that one explanation takes."""
_CALL_COST = 50
"""The overhead of one call to predict, in rows, which is charged to the budget."""

Conditions = tuple[Condition, ...]


@dataclass(frozen=True)
class Change:
    column: str
    condition: str
    """What the new value has to meet."""
    old_value: Any
    old_text: str
    new_value: Any
    """A value near the old one that meets the condition."""


@dataclass(frozen=True, repr=False)
class Counterfactual:
    changes: tuple[Change, ...]
    prediction: Value
    proven_fewest: bool

    def __repr__(self) -> str:
        changes = " and ".join(
            f"{change.condition} (now {change.old_text})" for change in self.changes
        )
        doubt = "" if self.proven_fewest else " Fewer changes may also do."
        return f"The answer would change to {printable(self.prediction)} if {changes}.{doubt}"


def fewest_changes(tree: Tree, row: Row) -> Counterfactual | None:
    """Find the fewest changes to a row that change its predicted class, or None if none can."""
    wanted = _nearest_other_class(tree, row)
    proven = True
    used = [row.schema.features[feature] for feature in tree.used]
    may_spread = tree.routing != ONE_PATH and any(
        math.isnan(row.code(column))
        or (column.categories and (tree.routing == SHARE or column.name in row.unseen))
        for column in used
    )
    if wanted and may_spread:
        smaller, proven = _try_smaller(tree, row, used, len(wanted))
        wanted = smaller or wanted
    if not wanted:
        return None
    codes = row.codes.copy()
    changes = []
    for part in wanted:
        column = part.feature
        part = replace(part, or_gap=part.takes_no_value)
        code = codes[row.schema.feature_index[column.name]] = nearest_code(part, row.code(column))
        changes.append(
            Change(column.name, str(part), row.value(column), row.text(column), column.value(code))
        )
    new_class = tree.predict(codes[:, None].copy(), False, 1).classes[0]
    return Counterfactual(tuple(changes), row.schema.classes[new_class], proven)


def _meets(part: Condition, code: float) -> bool:
    return bool(part.holds(np.array([code]))[0])


def distance_to(part: Condition, code: float) -> float:
    """Measure how far a value must move to meet a condition, as a share of its column's range.

    A change of category, or to or from a missing value, counts 1.
    """
    column = part.feature
    if column.low is None or column.high is None or math.isnan(code) or part.takes_no_value:
        return 1.0
    return max(part.above - code, code - part.up_to) / (column.high - column.low or 1)


def _next_steps(tree: Tree, node: Node) -> Iterator[tuple[Node, Condition | None, bool]]:
    """Yield each step from a node: where it leads, its condition, and whether the path ends.

    Categories that have no branch make a step that ends at the node itself.
    """
    steps = [(child, child.condition) for child in node.branches]
    yield from ((child, step, child.is_leaf) for child, step in steps)
    first = steps[0][1]
    if first and first.codes and tree.routing == STOP:
        taken = {code for _, step in steps if step for code in step.codes or ()}
        if others := tuple(
            code for code in range(len(first.feature.categories)) if code not in taken
        ):
            yield node, Condition(first.feature, codes=others), True


def _nearest_other_class(tree: Tree, row: Row) -> Conditions | None:
    """Find the fewest conditions that a row must newly meet to end in a node of another class.

    Best-first search is exact, since unmet conditions only grow in number and distance on a path.
    """
    tie_breaker = count()
    queue: list[tuple[int, float, int, Node, Conditions, Conditions, bool]] = [
        (0, 0.0, next(tie_breaker), tree.root, (), (), tree.root.is_leaf)
    ]
    while queue:
        _, _, _, node, conditions, unmet, ends = heapq.heappop(queue)
        if ends:
            if unmet and tree.outputs.classes[node.index] != row.predicted_class:
                return unmet
            continue
        for child, step, stops in _next_steps(tree, node):
            path = merged(conditions, step)
            if all(part.or_gap or not part.takes_no_value for part in path):
                unmet = tuple(part for part in path if not _meets(part, row.code(part.feature)))
                distance = sum(distance_to(part, row.code(part.feature)) for part in unmet)
                heapq.heappush(
                    queue, (len(unmet), distance, next(tie_breaker), child, path, unmet, stops)
                )
    return None


def _try_smaller(
    tree: Tree, row: Row, used: list[Column], size: int
) -> tuple[Conditions | None, bool]:
    """Search the sets of fewer than ``size`` changes for one that changes the predicted class.

    The second result says whether the search ended within its budget.
    """
    options = {column: _options(tree, row, column) for column in used} if size > 1 else {}
    codes = {
        column: [nearest_code(part, row.code(column)) for part in parts]
        for column, parts in options.items()
    }
    budget = _BUDGET
    for n_changes in range(1, size):
        for columns in combinations(used, n_changes):
            shape = [len(options[column]) for column in columns]
            budget -= math.prod(shape) + _CALL_COST
            if budget < 0:
                return None, False
            picks = np.indices(shape).reshape(n_changes, -1)
            values: Floats = np.repeat(row.codes[:, None], picks.shape[1], axis=1)
            for column, picked in zip(columns, picks, strict=True):
                values[row.schema.feature_index[column.name]] = np.take(codes[column], picked)
            if (changed := tree.predict(values, False, 1).classes != row.predicted_class).any():
                first = picks[:, changed.argmax()]
                chosen = zip(columns, first, strict=True)
                return tuple(options[column][pick] for column, pick in chosen), True
    return None, True


def _options(tree: Tree, row: Row, column: Column) -> list[Condition]:
    """List the ranges or categories of a column that the tree tells apart, the nearest first."""
    if column.categories:
        return [Condition(column, codes=(code,)) for code in range(len(column.categories))]
    nodes = tree.arrays.nodes
    thresholds = np.unique(
        nodes["threshold"][nodes["column"] == row.schema.feature_index[column.name]]
    ).tolist()
    ranges = [
        Condition(column, *ends)
        for ends in zip([-math.inf, *thresholds], [*thresholds, math.inf], strict=True)
    ]
    return sorted(ranges, key=lambda part: distance_to(part, row.code(column)))


def nearest_code(part: Condition, code: float) -> float:
    """Give an encoded value that meets the condition, as near to ``code`` as is natural."""
    if part.takes_no_value:
        return math.nan
    if part.codes is not None:
        return part.codes[0]
    if part.operator == "is not missing":
        return part.feature.low or 0.0
    if part.above == -math.inf or code > part.up_to or (math.isnan(code) and part.up_to < math.inf):
        return part.up_to
    # Step just above the threshold, by one in the last digit that it or the old value has.
    positions = [
        int(Decimal(repr(number)).normalize().as_tuple().exponent)
        for number in (part.above, code)
        if not math.isnan(number)
    ]
    step = Decimal(1).scaleb(min(0, *positions))
    if part.feature.is_temporal:
        units = (SECONDS_A_DAY, 60) if part.feature.kind == "date" else (60,)
        step = next((Decimal(unit) for unit in units if part.above % unit == 0), step)
    return min(
        part.up_to,
        max(float(Decimal(repr(part.above)) + step), math.nextafter(part.above, math.inf)),
    )
