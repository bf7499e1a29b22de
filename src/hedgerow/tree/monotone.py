"""Making a tree's answers monotone in some features, whatever the values of the others.

::

    list the pairs of leaves that a row can pass between as one such feature rises
    find the nearest answers that keep every pair in order: isotonic regression on that graph
    merge sibling leaves that now give one answer

The method is that of van de Kamp, Feelders and Barile (2009). It changes answers, never counts.
A missing value has no place in its feature's order, and so is not constrained.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, kernel, run
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import Schema
from hedgerow.tree.condition import Condition
from hedgerow.tree.model import Tree

AnyTree = TypeVar("AnyTree", bound=Tree)

MOST_LEAVES = 20_000
_SWEEPS, _DIGITS = 2_000, 6


def check_monotone(monotone: Any) -> None:
    directions = monotone.values() if isinstance(monotone, dict) else [0] * (monotone is not None)
    if not all(np.ndim(direction) == 0 and direction in (1, -1) for direction in directions):
        raise HedgerowError(
            f"monotone must be a dict from columns to 1 or -1, not {quote(monotone)}."
        )


def directions_of(monotone: dict[Any, int], schema: Schema) -> tuple[tuple[int, int], ...]:
    """Each constrained feature with its direction. A column that was left out needs none."""
    names, found = [column.name for column in schema.columns], {}
    for position, direction in zip(
        column_positions(names, monotone), monotone.values(), strict=True
    ):
        column = schema.columns[position]
        if column.categories and not column.ordered:
            raise HedgerowError(
                f"monotone needs numbers, dates or ordered categories, and {quote(column.name)} "
                "has categories in no order."
            )
        if column.kind != "ignore":
            found[schema.feature_index[column.name]] = int(direction)
    return tuple(sorted(found.items()))


def constrained(tree: AnyTree) -> AnyTree:
    """The tree with its leaves' answers in the order that ``tree.monotone`` asks for."""
    if not any(feature in tree.used for feature, _ in tree.monotone):
        return tree
    if tree.n_leaves > MOST_LEAVES:
        raise HedgerowError(f"monotone is limited to {MOST_LEAVES:,} leaves. Set max_leaves.")
    column, answers = tree.schema.positive or 0, tree.answers.values.copy()
    before = answers[:, column].copy()
    if (after := LeafOrder(tree).nearest(before)) is before:
        return tree
    answers[:, column] = after
    if tree.schema.classes:
        answers[:, 1 - column] = 1 - after
    moved = np.abs(after - before) > 2 * 10.0**-_DIGITS * np.ptp(before)
    moved |= tree.answers.constrained if len(tree.answers.constrained) else False
    return replace(tree, answers=replace(tree.answers, values=answers, constrained=moved))


def without_idle_splits(tree: AnyTree) -> AnyTree:
    """The tree without the splits whose two leaves the constraints have given one answer."""
    if not len(tree.answers.constrained):
        return tree
    answers, collapsed = tree.answers.values.copy(), tree.is_leaf.copy()
    for node in np.flatnonzero(~collapsed)[::-1]:
        left = tree.arrays.nodes["first_child"][node]
        if collapsed[left] and collapsed[left + 1] and (answers[left] == answers[left + 1]).all():
            collapsed[node], answers[node] = True, answers[left]
    merged = replace(tree, answers=replace(tree.answers, values=answers)).pruned(collapsed)
    scores = dict(tree.sizes)
    if scores:  # the score of the chosen size now stands for this smaller tree
        scores[merged.n_leaves] = scores.pop(tree.n_leaves)
    return replace(merged, sizes=tuple(sorted(scores.items())))


class LeafOrder:
    """The pairs of a tree's leaves in which ``lower`` may not answer more than ``upper``."""

    def __init__(self, tree: Tree) -> None:
        paths = list(tree.paths())
        by_name = [{part.column: part for part in conditions} for _, conditions in paths]
        self._tree, self._boxes = tree, {}
        for feature in tree.used:
            column = tree.schema.features[feature]
            codes = tuple(range(len(column.categories))) or None
            anything = Condition(column, codes=codes, or_gap=True, or_unseen=True)
            self._boxes[feature] = _Sides([each.get(column.name, anything) for each in by_name])
        leaves = np.array([leaf.index for leaf, _ in paths])
        self.lower, self.upper = leaves[np.hstack([np.empty((2, 0), np.int64), *self._pairs()])]

    def _pairs(self) -> Iterator[Ints]:
        """By position in printed order, for each threshold of each constrained feature."""
        for feature, direction in self._tree.monotone:
            if not (sides := self._boxes.get(feature)):
                continue
            for edge in np.unique(sides.highs[np.isfinite(sides.highs)]):
                below, above = (
                    np.flatnonzero((ends == edge) & (sides.lows < sides.highs))
                    for ends in (sides.highs, sides.lows)
                )
                below, above = np.repeat(below, len(above)), np.tile(above, len(below))
                for other in self._boxes.keys() - {feature}:
                    meet = self._boxes[other].overlap(below, above)
                    below, above = below[meet], above[meet]
                yield np.array([below, above])[::direction]

    def nearest(self, answers: Floats) -> Floats:
        """The nearest answers of all nodes that are in order: these very ones, if they are."""
        if (answers[self.lower] <= answers[self.upper]).all():
            return answers
        return _isotonic(answers, self._tree.weights, self.lower, self.upper)

    def partners(self, leaf: int, part: Condition | None = None) -> tuple[Ints, Ints]:
        """The leaves just below a leaf and just above, or only those of a part of it."""
        below, above = self.lower[self.upper == leaf], self.upper[self.lower == leaf]
        if part is None:
            return below, above
        sides = self._boxes[self._tree.schema.feature_index[part.column]]
        positions, in_part = self._tree.leaf_numbers - 1, part.holds(sides.probes)

        def kept(others: Ints) -> Ints:
            shared = sides.met(positions[others]) & sides.met(positions[leaf])
            return others[(shared & in_part).any(axis=1) | ~shared.any(axis=1)]

        return kept(below), kept(above)


class _Sides:
    """What each leaf asks of one feature. Categories count as their codes."""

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
        """Which of the probes meet each leaf's condition."""
        return self._met[self._numbers[leaves]]

    @staticmethod
    def _ends(condition: Condition) -> tuple[float, float]:
        if condition.codes is None:
            return condition.above, condition.up_to
        return (
            (condition.codes[0] - 1, condition.codes[-1])
            if condition.codes
            else (math.inf, math.inf)
        )

    def overlap(self, some: Ints, others: Ints) -> Flags:
        """Whether some value, or a missing one, meets the conditions of both leaves."""
        return self._overlaps[self._numbers[some], self._numbers[others]]


def _isotonic(values: Floats, weights: Floats, lower: Ints, upper: Ints) -> Floats:
    """The nearest values, by weighted least squares, with each ``lower`` at most its ``upper``.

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
    """Hildreth's method: put each pair in order in turn, undoing what is no longer needed."""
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
