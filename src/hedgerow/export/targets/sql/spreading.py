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

from hedgerow.core.condition import Condition, merged
from hedgerow.export.branches import Branch, branches_of
from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.sql.columns import Columns
from hedgerow.export.targets.sql.dialect import grouped

_UNREACHED = 1 << 62
"""The cost of a branch that a row does not take. Any cost added to it still fits 64 bits."""
_TIE = 16
"""What each later leaf adds to its cost, so that rounding cannot break a tie in its favour."""


class _Algebra(NamedTuple):
    """The sum and product that combine the leaves' values into one expression for a tree."""

    leaf_value: Callable[[int], str | None]
    """A leaf's value, or None if it adds nothing."""
    share: Callable[[float], str]
    times: str
    one: str
    total: Callable[[list[str]], str]
    zero: str


class _Path(NamedTuple):
    """A path from the root: its conditions, and the shares that apply to rows that are shared."""

    conditions: tuple[Condition, ...] = ()
    shares: tuple[tuple[Condition, float], ...] = ()

    def then(self, way: Branch) -> "_Path":
        shares = dict(self.shares)
        if way.shared:
            shares[way.shared] = shares.get(way.shared, 1.0) * way.share
        return _Path(merged(self.conditions, way.condition), tuple(shares.items()))


def probabilities(model: Lowered, columns: Columns) -> list[str]:
    """Write an expression for each class's probability, summed over the leaves a row reaches."""
    amount = columns.dialect.amount
    branches = branches_of(model.graph, model.inputs)

    def of_class(values: list[float]) -> str:
        algebra = _Algebra(
            lambda leaf: amount(values[leaf]) if values[leaf] else None,
            amount,
            " * ",
            "1",
            lambda terms: grouped(terms, "", "\n  + "),
            "0",
        )
        return _expression(branches, columns, algebra) or amount(0)

    return list(map(of_class, model.graph.values.T[: len(model.classes)].tolist()))


def largest_leaf(model: Lowered, columns: Columns) -> str:
    """Write an expression for the number of the first leaf with the largest share of a row."""
    branches = branches_of(model.graph.without_stops(), model.inputs)
    base = 10 ** len(str(model.graph.n_leaves))
    top_costs = dict[int, float]()
    for node, own in branches.items():
        top_costs[node] = max(top_costs.get(way.target, 0) - math.log(way.share) for way in own)
    scale = min(1e14, _UNREACHED / 2 / base / (1 + top_costs[model.graph.start]))
    algebra = _Algebra(
        lambda leaf: str((leaf + 1) * (_TIE * base + 1)),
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
    """Combine a tree's leaves into one expression, or give None if no leaf adds anything."""

    def behind(path: _Path, value: str) -> str:
        """Write ``value`` times the path's shares if a row takes the path, and else zero."""
        factors = [
            f"CASE WHEN {columns.holds(shared)} THEN {algebra.share(share)} ELSE {algebra.one} END"
            for shared, share in path.shares
        ]
        taken = " AND ".join(map(columns.holds, path.conditions))
        product = algebra.times.join([*factors, value])
        return f"CASE WHEN {taken} THEN {product} ELSE {algebra.zero} END"

    def path_to(node: int) -> _Path:
        unknown = []
        while node in above and node not in paths:
            unknown.append(node)
            node = above[node][0]
        path = paths.get(node, _Path())
        for node in reversed(unknown):
            path = paths[node] = path.then(above[node][1])
        return path

    above = {way.target: (node, way) for node, own in branches.items() for way in own}
    paths = dict[int, _Path]()
    values = dict[int, str]()
    heights = dict[int, int]()
    lifted = []
    for node, own in branches.items():
        below = [
            (
                way,
                algebra.leaf_value(~way.target) if way.target < 0 else values.pop(way.target, None),
            )
            for way in own
        ]
        if not (kept := [(way, value) for way, value in below if value]):
            continue
        total = algebra.total([behind(_Path().then(way), value) for way, value in kept])
        heights[node] = 1 + max(heights.get(way.target, 0) for way, _ in kept)
        if node not in above:
            lifted.append(total)
        elif heights[node] < columns.dialect.nesting:
            values[node] = total
        else:
            lifted.append(behind(path_to(node), total))
            heights[node] = 0
    return algebra.total(lifted) if lifted else None
