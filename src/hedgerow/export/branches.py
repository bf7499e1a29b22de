"""A lowered tree's splits as conditions, for targets that spell them out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow.export.inputs import MISSING
from hedgerow.export.lowered import FORK, GraphNode, Lowered
from hedgerow.schema import UNSEEN, Column
from hedgerow.tree import Condition


class Branch(NamedTuple):
    """A way out of a split, to a split or to ``~answer``."""

    condition: Condition
    """What every row that takes it meets, whole or in part."""
    target: int
    shared: Condition | None = None
    """What the rows meet that take it only in part."""
    share: float = 1.0
    whole: Condition | None = None
    """What the rows meet that take it whole, if any do."""


def branches_of(model: Lowered) -> dict[int, list[Branch]]:
    """Each split's branches in printed order. A split comes after all those below it."""
    found, first_answers = dict[int, list[Branch]](), dict[int, int]()
    for index, node in reversed(list(enumerate(model.nodes))):
        if node.input == FORK:
            continue
        conditions = _conditions(model.inputs[node.input].column, node)
        shared, shares = None, {}
        if model.spreads:
            shared = conditions.pop(node.on_missing)
            shares = {to: share for share, to in model.nodes[node.on_missing].steps if share}
        branches = [
            Branch(part, to, whole=part) for to, part in conditions.items() if to not in shares
        ]
        for to, share in shares.items():
            assert shared
            either = replace(conditions.get(to, shared), or_gap=True, or_unseen=shared.or_unseen)
            if shared.codes:
                either = replace(
                    either, codes=tuple(sorted({*shared.codes, *(either.codes or ())}))
                )
            branches.append(Branch(either, to, shared, share, conditions.get(to)))
        branches.sort(key=lambda branch: first_answers.get(branch.target, ~branch.target))
        found[index], first = branches, branches[0].target
        first_answers[index] = first_answers.get(first, ~first)
    return found


def _conditions(column: Column, node: GraphNode) -> dict[int, Condition]:
    """What the rows meet that go to each of a split's targets."""
    found, low = dict[int, Condition](), -math.inf
    if column.categories:
        codes, start = dict[int, list[int]](), int(UNSEEN)
        for limit, to in node.steps:
            stop = int(min(limit + 1, len(column.categories)))
            codes.setdefault(to, []).extend(range(max(start, 0), stop))
            start = stop
        for to, own in codes.items():
            found[to] = Condition(column, codes=tuple(own), or_unseen=to == node.steps[0][1])
        nothing = Condition(column, codes=())
    else:
        for limit, to in node.steps:
            found[to], low = Condition(column, low, limit), limit
        nothing = Condition(column, above=math.inf)
    found[node.on_missing] = replace(found.get(node.on_missing, nothing), or_gap=True)
    return found


def telling_codes(model: Lowered) -> list[set[int]]:
    """For each input: the categories, and ``MISSING``, that are not treated as unseen ones are."""
    found = [set[int]() for _ in model.inputs]
    for node in model.nodes:
        if node.input != FORK and (categories := model.inputs[node.input].column.categories):
            limits, targets = map(np.array, zip(*node.steps, strict=True))
            taken = targets[np.searchsorted(limits, np.arange(len(categories)))]
            found[node.input].update(np.flatnonzero(taken != targets[0]).tolist())
            found[node.input].update([MISSING] * int(node.on_missing != targets[0]))
    for formula in model.formulas:
        for position, code, _ in formula.effects.tolist():
            found[position].add(code)
    return found
