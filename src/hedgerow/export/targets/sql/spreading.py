"""SQL for a tree that shares a row with a missing value among its leaves, without recursion.

Each probability is one expression that names every branch at most once::

    p(split) = sum over its branches of
        CASE WHEN the row takes it THEN (its share if the value is missing, else 1) * p(below) END

The leaf is found in the same way, with a minimum for the sum and a sum for the product. A branch
costs the negative logarithm of its share, as a whole number, and the leaf's own number rides in
the lowest digits of the total. Where a dialect cannot nest any deeper, a subtree is lifted to the
top, behind the conditions that lead to it, which are merged column by column.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from hedgerow.export.branches import Branch, branches_of
from hedgerow.export.lowered import Lowered, without_stops
from hedgerow.export.targets.sql.columns import Columns
from hedgerow.export.targets.sql.dialect import grouped
from hedgerow.tree.condition import Condition, merged

_UNREACHED = 1 << 62
_TIE = 16
"""What each later leaf adds to its cost, so that rounding cannot break a tie in its favour."""


class _Algebra(NamedTuple):
    """How the values of leaves make the value of a tree."""

    answer: Callable[[int], str | None]
    """A leaf's value, or None if it adds nothing."""
    share: Callable[[float], str]
    times: str
    one: str
    total: Callable[[list[str]], str]
    zero: str


class _WayDown(NamedTuple):
    """What a row must meet to go some way down the tree, and the shares that it may lose."""

    conditions: tuple[Condition, ...] = ()
    shares: tuple[tuple[Condition, float], ...] = ()

    def then(self, way: Branch) -> "_WayDown":
        shares = dict(self.shares)
        if way.shared:
            shares[way.shared] = shares.get(way.shared, 1.0) * way.share
        return _WayDown(merged(self.conditions, way.condition), tuple(shares.items()))


def probabilities(model: Lowered, columns: Columns) -> list[str]:
    """An expression for each class."""
    amount, branches = columns.dialect.amount, branches_of(model)

    def of_class(values: list[float]) -> str:
        algebra = _Algebra(
            lambda answer: amount(values[answer]) if values[answer] else None,
            amount,
            " * ",
            "1",
            lambda terms: grouped(terms, "", "\n  + "),
            "0",
        )
        return _expression(branches, columns, algebra) or amount(0)

    return list(map(of_class, model.answers.T[: len(model.classes)].tolist()))


def largest_leaf(model: Lowered, columns: Columns) -> str:
    """The number of the first leaf with the largest share."""
    branches, base = branches_of(without_stops(model)), 10 ** len(str(model.n_leaves))
    dearest = dict[int, float]()
    for node, own in branches.items():
        dearest[node] = max(dearest.get(way.target, 0) - math.log(way.share) for way in own)
    scale = min(1e14, _UNREACHED / 2 / base / (1 + dearest[model.start]))
    algebra = _Algebra(
        lambda answer: str((answer + 1) * (_TIE * base + 1)),
        lambda share: str(round(-math.log(share) * scale) * base),
        " + ",
        "0",
        lambda terms: grouped(terms, columns.dialect.extremes[0], ",\n  "),
        str(_UNREACHED),
    )
    return columns.dialect.remainder.format(f"({_expression(branches, columns, algebra)})", base)


def _expression(
    branches: dict[int, list[Branch]], columns: Columns, algebra: _Algebra
) -> str | None:
    def behind(path: _WayDown, value: str) -> str:
        factors = [
            f"CASE WHEN {columns.holds(shared)} THEN {algebra.share(share)} ELSE {algebra.one} END"
            for shared, share in path.shares
        ]
        taken = " AND ".join(map(columns.holds, path.conditions))
        product = algebra.times.join([*factors, value])
        return f"CASE WHEN {taken} THEN {product} ELSE {algebra.zero} END"

    def path_to(node: int) -> _WayDown:
        unknown = []
        while node in above and node not in paths:
            unknown.append(node)
            node = above[node][0]
        path = paths.get(node, _WayDown())
        for node in reversed(unknown):
            path = paths[node] = path.then(above[node][1])
        return path

    above = {way.target: (node, way) for node, own in branches.items() for way in own}
    paths = dict[int, _WayDown]()
    values, heights, lifted = dict[int, str](), dict[int, int](), []
    for node, own in branches.items():
        below = [
            (way, algebra.answer(~way.target) if way.target < 0 else values.pop(way.target, None))
            for way in own
        ]
        if not (kept := [(way, value) for way, value in below if value]):
            continue
        total = algebra.total([behind(_WayDown().then(way), value) for way, value in kept])
        heights[node] = 1 + max(heights.get(way.target, 0) for way, _ in kept)
        if node not in above:
            lifted.append(total)
        elif heights[node] < columns.dialect.nesting:
            values[node] = total
        else:
            lifted.append(behind(path_to(node), total))
            heights[node] = 0
    return algebra.total(lifted) if lifted else None
