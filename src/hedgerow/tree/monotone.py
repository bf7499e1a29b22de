"""Making a tree's predictions monotone in some features, whatever the values of the others.

::

    list the pairs of leaves that a row can pass between as one such feature rises
    find the nearest predictions that keep every pair in order: isotonic regression on that graph
    merge sibling leaves that now predict the same

The method is that of van de Kamp, Feelders and Barile (2009). It never changes the counts.
A missing value has no place in its feature's order, and so is not constrained.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, kernel, run
from hedgerow.core.condition import Condition
from hedgerow.errors import HedgerowError
from hedgerow.tree.model import Tree

AnyTree = TypeVar("AnyTree", bound=Tree)

_MOST_LEAVES = 20_000
"""Larger trees are refused, since the pairs of leaves can grow as the square of their number."""
_SWEEPS = 2_000
"""The most passes of the isotonic solver. If it stops early, the result is still put in order."""
_DIGITS = 6
"""Predictions are rounded to this many digits of their range, so that near ties become exact."""


def constrained(tree: AnyTree) -> AnyTree:
    """Move the leaves' predictions as little as possible to satisfy ``tree.monotone``."""
    if not any(feature in tree.used for feature, _ in tree.monotone):
        return tree
    if tree.n_leaves > _MOST_LEAVES:
        raise HedgerowError(f"monotone is limited to {_MOST_LEAVES:,} leaves. Set max_leaves.")
    column = tree.schema.positive or 0
    outputs = tree.outputs.values.copy()
    before = outputs[:, column].copy()
    if (after := LeafOrder(tree).nearest(before)) is before:
        return tree
    outputs[:, column] = after
    if tree.schema.classes:
        outputs[:, 1 - column] = 1 - after
    moved = np.abs(after - before) > 2 * 10.0**-_DIGITS * np.ptp(before)
    if len(tree.outputs.constrained):
        moved |= tree.outputs.constrained
    return replace(tree, outputs=replace(tree.outputs, values=outputs, constrained=moved))


def without_redundant_splits(tree: AnyTree) -> AnyTree:
    """Merge sibling leaves to which the monotone constraints have given the same prediction."""
    if not len(tree.outputs.constrained):
        return tree
    outputs = tree.outputs.values.copy()
    collapsed = tree.is_leaf.copy()
    for node in np.flatnonzero(~collapsed)[::-1]:
        left = tree.arrays.nodes["first_child"][node]
        if collapsed[left] and collapsed[left + 1] and (outputs[left] == outputs[left + 1]).all():
            collapsed[node] = True
            outputs[node] = outputs[left]
    merged = replace(tree, outputs=replace(tree.outputs, values=outputs)).pruned(collapsed)
    return merged.with_sizes_of(tree)


class LeafOrder:
    """The pairs of a tree's leaves in which ``lower`` must not predict more than ``upper``."""

    def __init__(self, tree: Tree) -> None:
        paths = list(tree.paths())
        by_name = [{part.column: part for part in conditions} for _, conditions in paths]
        self._tree, self._ranges = tree, {}
        for feature in tree.used:
            column = tree.schema.features[feature]
            codes = tuple(range(len(column.categories))) or None
            anything = Condition(column, codes=codes, or_gap=True, or_unseen=True)
            conditions = [each.get(column.name, anything) for each in by_name]
            self._ranges[feature] = _LeafRanges(conditions)
        leaves = np.array([leaf.index for leaf, _ in paths])
        self.lower, self.upper = leaves[np.hstack([np.empty((2, 0), np.int64), *self._pairs()])]

    def _pairs(self) -> Iterator[Ints]:
        """Yield the pairs of leaves that meet at each threshold of each constrained feature.

        Each array has the lower leaves in row 0 and the upper in row 1, as printed positions.
        """
        for feature, direction in self._tree.monotone:
            if not (ranges := self._ranges.get(feature)):
                continue
            for edge in np.unique(ranges.highs[np.isfinite(ranges.highs)]):
                below, above = (
                    np.flatnonzero((ends == edge) & (ranges.lows < ranges.highs))
                    for ends in (ranges.highs, ranges.lows)
                )
                below, above = np.repeat(below, len(above)), np.tile(above, len(below))
                for other in self._ranges.keys() - {feature}:
                    meet = self._ranges[other].overlap(below, above)
                    below, above = below[meet], above[meet]
                yield np.array([below, above])[::direction]

    def nearest(self, outputs: Floats) -> Floats:
        """Find the nearest node outputs that keep every pair in order, by isotonic regression.

        If they are in order already, the same array is returned.
        """
        if (outputs[self.lower] <= outputs[self.upper]).all():
            return outputs
        return _isotonic(outputs, self._tree.weights, self.lower, self.upper)

    def partners(self, leaf: int, part: Condition | None = None) -> tuple[Ints, Ints]:
        """List the leaves that bound this leaf's prediction from below, and those from above.

        With ``part``, list only those that border the part of the leaf that meets that condition.
        """
        below, above = self.lower[self.upper == leaf], self.upper[self.lower == leaf]
        if part is None:
            return below, above
        ranges = self._ranges[self._tree.schema.feature_index[part.column]]
        positions = self._tree.leaf_numbers - 1
        in_part = part.holds(ranges.probes)

        def kept(others: Ints) -> Ints:
            shared = ranges.met(positions[others]) & ranges.met(positions[leaf])
            return others[(shared & in_part).any(axis=1) | ~shared.any(axis=1)]

        return kept(below), kept(above)


class _LeafRanges:
    """The values of one feature that can reach each leaf. Categories count as their codes."""

    def __init__(self, conditions: list[Condition]) -> None:
        distinct = {condition: number for number, condition in enumerate(dict.fromkeys(conditions))}
        self._numbers = np.array([distinct[condition] for condition in conditions])
        ends = np.array([self._ends(condition) for condition in distinct])
        self.lows, self.highs = ends[self._numbers].T
        # One value from each range that the conditions tell apart, and a missing one.
        n_categories = len(conditions[0].feature.categories)
        self.probes = np.append(
            np.arange(-1.0, n_categories) if n_categories else np.unique(ends), np.nan
        )
        self._met = np.array([condition.holds(self.probes) for condition in distinct])
        self._overlaps = self._met.astype(np.float32) @ self._met.T > 0

    def met(self, leaves: Ints) -> Flags:
        """Mark, for each of these leaves, the probe values that meet its condition."""
        return self._met[self._numbers[leaves]]

    @staticmethod
    def _ends(condition: Condition) -> tuple[float, float]:
        if condition.codes is None:
            return condition.above, condition.up_to
        if not condition.codes:
            return math.inf, math.inf
        return condition.codes[0] - 1, condition.codes[-1]

    def overlap(self, some: Ints, others: Ints) -> Flags:
        """Mark the pairs of leaves that one value of this feature, or a missing one, can reach."""
        return self._overlaps[self._numbers[some], self._numbers[others]]


def _isotonic(values: Floats, weights: Floats, lower: Ints, upper: Ints) -> Floats:
    """Find the nearest values, by weighted least squares, with each ``lower`` at most ``upper``.

    Rounding makes near ties exact. Then the mean of two envelopes leaves no pair out of order.
    """
    least, span = values.min(), np.ptp(values)
    scaled = (values - least) / span
    jit.expect(50 * len(lower))
    run(_project, scaled, 1 / weights, lower.copy(), upper.copy(), np.zeros(len(lower)))
    floor, ceiling = scaled.round(_DIGITS), scaled.round(_DIGITS)
    while (floor[lower] > floor[upper]).any() or (ceiling[lower] > ceiling[upper]).any():
        np.minimum.at(floor, lower, floor[upper])
        np.maximum.at(ceiling, upper, ceiling[lower])
    return (least + span * (floor + ceiling) / 2).clip(least, values.max())


@kernel
def _project(values: Floats, inverses: Floats, lower: Ints, upper: Ints, duals: Floats) -> None:
    """Move ``values`` in place toward the isotonic fit, a pair at a time (Hildreth's method)."""
    for _ in range(_SWEEPS):
        largest = 0.0
        for pair in range(len(lower)):
            low, high = lower[pair], upper[pair]
            step = max(
                -duals[pair], (values[low] - values[high]) / (inverses[low] + inverses[high])
            )
            duals[pair] += step
            values[low] -= step * inverses[low]
            values[high] += step * inverses[high]
            largest = max(largest, abs(step) * (inverses[low] + inverses[high]))
        if largest < 1e-10:
            break
