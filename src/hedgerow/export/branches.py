"""A part's splits as conditions, for the targets that write conditions out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.lowered import FORK, GraphNode, Lowered, Part
from hedgerow.schema import UNSEEN, Column
from hedgerow.tree import Condition


class Branch(NamedTuple):
    """A way out of a split, to another split or to the leaf ``~target``."""

    condition: Condition
    """The condition met by every row that takes the branch, whole or in part."""
    target: int
    shared: Condition | None = None
    """The condition met by the rows that send only ``share`` of their weight down the branch."""
    share: float = 1.0
    whole: Condition | None = None
    """The condition met by the rows that take the branch whole, if any do."""


def branches_of(part: Part, inputs: tuple[Input, ...]) -> dict[int, list[Branch]]:
    """List each split's branches in printed order. A tree's splits are listed bottom up."""
    found = dict[int, list[Branch]]()
    first_leaves = dict[int, int]()
    for index, node in reversed(list(enumerate(part.nodes))):
        if node.input == FORK:
            continue
        conditions = _conditions(inputs[node.input].column, node)
        if part.has_forks:
            branches = _sharing_branches(dict(conditions), node, part.nodes[node.on_missing])
        else:
            branches = [Branch(condition, to, whole=condition) for to, condition in conditions]
        branches.sort(key=lambda branch: first_leaves.get(branch.target, ~branch.target))
        found[index] = branches
        first_leaves[index] = first_leaves.get(branches[0].target, ~branches[0].target)
    return found


def _sharing_branches(
    conditions: dict[int, Condition], split: GraphNode, fork: GraphNode
) -> list[Branch]:
    """Make the branches of a split whose missing values are shared out by a fork."""
    shared = conditions.pop(split.on_missing)
    shares = {to: share for share, to in fork.steps if share}
    branches = [Branch(own, to, whole=own) for to, own in conditions.items() if to not in shares]
    for to, share in shares.items():
        either = replace(conditions.get(to, shared), or_gap=True, or_unseen=shared.or_unseen)
        if shared.codes:
            either = replace(either, codes=tuple(sorted({*shared.codes, *(either.codes or ())})))
        branches.append(Branch(either, to, shared, share, conditions.get(to)))
    return branches


def _conditions(column: Column, node: GraphNode) -> list[tuple[int, Condition]]:
    """Pair a split's targets with their conditions. Several ranges may lead to one target."""
    found = list[tuple[int, Condition]]()
    if column.categories:
        codes = dict[int, list[int]]()
        start = int(UNSEEN)
        for limit, to in node.steps:
            stop = int(min(limit + 1, len(column.categories)))
            codes.setdefault(to, []).extend(range(max(start, 0), stop))
            start = stop
        for to, own in codes.items():
            found.append(
                (to, Condition(column, codes=tuple(own), or_unseen=to == node.steps[0][1]))
            )
        only_missing = Condition(column, codes=(), or_gap=True)
    else:
        low = -math.inf
        for limit, to in node.steps:
            found.append((to, Condition(column, low, limit)))
            low = limit
        only_missing = Condition(column, above=math.inf, or_gap=True)
    for position, (to, condition) in enumerate(found):
        if to == node.on_missing:
            found[position] = (to, replace(condition, or_gap=True))
            return found
    return [*found, (node.on_missing, only_missing)]


def distinguished_codes(model: Lowered) -> list[set[int]]:
    """For each input, find the codes (``MISSING`` too) that the model tells from unseen ones."""
    found = [set[int]() for _ in model.inputs]
    for node in model.graph.nodes:
        if node.input != FORK and (categories := model.inputs[node.input].column.categories):
            limits, targets = map(np.array, zip(*node.steps, strict=True))
            taken = targets[np.searchsorted(limits, np.arange(len(categories)))]
            found[node.input].update(np.flatnonzero(taken != targets[0]).tolist())
            if node.on_missing != targets[0]:
                found[node.input].add(MISSING)
    for formula in model.graph.formulas:
        for position, code, _ in formula.effects.tolist():
            found[position].add(code)
    return found
