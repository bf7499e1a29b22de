"""The leaves' formulas as flat arrays, and the one way to compute them::

    output = intercept
    for each numeric term, in order:
        x = if_missing if the value is missing, else min(max(value, low), high)
        output += coefficient * ((x - origin) / unit)
    for each effect, in order:
        output += effect if the row has that category
    output = min(max(output, low), high)

Everything is in the user's own units, and already rounded as it is to be printed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Ints, Record, Records, inline, kernel, record, run
from hedgerow._runtime.threads import slices

TERM = record(
    feature=np.int64,
    coefficient=np.float64,
    low=np.float64,
    high=np.float64,
    if_missing=np.float64,  # stands in for a missing value
    origin=np.float64,  # 0, or for a temporal feature a midnight
    unit=np.float64,  # 1, or for a temporal feature the seconds in a day
)
EFFECT = record(feature=np.int64, category=np.int64, effect=np.float64)


class Formula(NamedTuple):
    """One node's formula. The default is that of an inner node, which is never used."""

    intercept: float = 0.0
    low: float = 0.0
    high: float = 0.0
    terms: Records = np.zeros(0, TERM)
    effects: Records = np.zeros(0, EFFECT)


@dataclass(frozen=True, eq=False)
class Formulas:
    """The formulas of all of a tree's nodes, as flat arrays.

    Node ``i`` has ``terms[first_term[i] : first_term[i + 1]]``, and likewise its effects.
    """

    intercepts: Floats
    lows: Floats
    highs: Floats
    first_term: Ints
    terms: Records
    """The numeric terms. Each node's are in order of feature."""
    first_effect: Ints
    effects: Records
    """The effects of categories. Each node's are in order of feature, then of category."""

    @classmethod
    def of(cls, formulas: Sequence[Formula]) -> Self:
        intercepts, lows, highs, terms, effects = zip(*formulas, strict=True)
        return cls(
            np.array(intercepts),
            np.array(lows),
            np.array(highs),
            np.cumsum([0, *map(len, terms)]),
            np.concatenate(terms, dtype=TERM),
            np.cumsum([0, *map(len, effects)]),
            np.concatenate(effects, dtype=EFFECT),
        )

    def __getitem__(self, node: int) -> Formula:
        return Formula(
            float(self.intercepts[node]),
            float(self.lows[node]),
            float(self.highs[node]),
            self.terms[self.first_term[node] : self.first_term[node + 1]],
            self.effects[self.first_effect[node] : self.first_effect[node + 1]],
        )

    def without_clipping(self) -> Self:
        """Copy the formulas, without the limits on their inputs and outputs."""
        terms = self.terms.copy()
        unbounded = np.full(len(self.lows), np.inf)
        terms["low"], terms["high"] = -np.inf, np.inf
        return replace(self, terms=terms, lows=-unbounded, highs=unbounded)

    def predict(self, values: Floats, leaves: Ints) -> Floats:
        """Evaluate, for each row of (n_features, n_rows) values, the formula of its leaf."""
        jit.expect(len(leaves) * 10)
        values, leaves = writable(values, float), writable(leaves, np.int64)
        outputs = self.intercepts[leaves]
        arrays = self.first_term, self.terms, self.first_effect, self.effects
        for part in slices(len(leaves), 1_000_000):
            run(_add_terms, *arrays, values, leaves, part.start, part.stop, outputs)
        return np.clip(outputs, self.lows[leaves], self.highs[leaves], out=outputs)

    def term_variances(self, values: Floats, weights: Floats, leaves: Ints, unit: float) -> Floats:
        """For each feature, the weighted sum of squares of its terms about their leaves' means.

        The terms are measured in ``unit``, so that their squares do not overflow.
        """
        sums, squares = np.zeros((2, len(self.intercepts), len(values)))
        arrays = self.first_term, self.terms, self.first_effect, self.effects
        jit.expect(len(leaves) * 10)
        rows = writable(values), writable(weights), writable(leaves, np.int64)
        run(_add_moments, *arrays, *rows, unit, sums, squares)
        totals = np.bincount(leaves, weights, len(sums))
        is_reached = totals > 0
        explained = sums[is_reached] ** 2 / totals[is_reached, None]
        return (squares[is_reached] - explained).clip(0).sum(axis=0)


@kernel
def _add_terms(
    first_term: Ints,
    terms: Records,
    first_effect: Ints,
    effects: Records,
    values: Floats,
    leaves: Ints,
    start: int,
    stop: int,
    outputs: Floats,
) -> None:
    for row in range(start, stop):
        leaf, output = leaves[row], outputs[row]
        for i in range(first_term[leaf], first_term[leaf + 1]):
            term = terms[i]
            value = _input_of(term, values[term.feature, row])
            output += term.coefficient * ((value - term.origin) / term.unit)
        for i in range(first_effect[leaf], first_effect[leaf + 1]):
            if values[effects[i].feature, row] == effects[i].category:
                output += effects[i].effect
        outputs[row] = output


@kernel
def _add_moments(
    first_term: Ints,
    terms: Records,
    first_effect: Ints,
    effects: Records,
    values: Floats,
    weights: Floats,
    leaves: Ints,
    unit: float,
    sums: Floats,
    squares: Floats,
) -> None:
    """Sum each leaf's terms and their squares. A numeric one is measured from near its mean."""
    for row in range(len(leaves)):
        leaf, weight = leaves[row], weights[row]
        for term in terms[first_term[leaf] : first_term[leaf + 1]]:
            distance = _input_of(term, values[term.feature, row]) - term.if_missing
            amount = distance * (term.coefficient / term.unit) / unit
            sums[leaf, term.feature] += weight * amount
            squares[leaf, term.feature] += weight * amount * amount
        for effect in effects[first_effect[leaf] : first_effect[leaf + 1]]:
            amount = (values[effect.feature, row] == effect.category) * (effect.effect / unit)
            sums[leaf, effect.feature] += weight * amount
            squares[leaf, effect.feature] += weight * amount * amount


@inline
def _input_of(term: Record, value: float) -> float:
    return min(max(value, term.low), term.high) if value == value else term.if_missing
