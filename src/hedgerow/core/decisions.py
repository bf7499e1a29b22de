"""Choosing one class from probabilities, by the highest one, by costs or by a cut-off."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, inline, kernel, run

EPSILON = 1e-6
"""The tolerance within which two weights, gains or probabilities are equal, as in C4.5."""

PAYOFF_TOLERANCE = 1e-12
"""Two expected payoffs count as equal if they differ by this share of their size: by rounding."""


class Cutoff(NamedTuple):
    """The probability from which the positive class of two is predicted."""

    positive: int
    probability: float

    @property
    def text(self) -> str:
        """The cut-off as a percentage, with enough digits to give the same decisions if typed."""
        return f"{100 * self.probability:.12g}%"


@dataclass(frozen=True, eq=False)
class Outputs:
    """The prediction of each node of a tree, or of each rule, and how its class is chosen.

    Smoothing, class weights and constraints can make it differ from the training counts.
    """

    values: Floats
    """A column of probabilities for each class or, for a numeric target, one column of numbers."""
    costs: Floats
    """The cost of predicting each class (columns) for each true class (rows), or empty."""
    class_weights: Floats = field(default_factory=lambda: np.empty(0))
    """The class weights that have been applied to the probabilities, or empty."""
    cutoff: Cutoff | None = None
    constrained: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """Whether a monotone constraint has moved each prediction, or empty."""

    @cached_property
    def payoffs(self) -> Floats:
        return payoffs_of(self.costs, self.cutoff)

    @cached_property
    def classes(self) -> Ints:
        return decide_all(self.values, self.payoffs)

    def probability(self, index: int, positive: int | None) -> float:
        """A prediction's probability of the positive class, or if there is none of its own."""
        return float(self.values[index, self.classes[index] if positive is None else positive])

    def mover(self, index: int, counts: Floats, positive: int | None) -> str | None:
        """Name what moved ``probability`` away from the rate in ``counts``, if the two differ."""
        if not counts.any():
            return None
        rate = counts[self.classes[index] if positive is None else positive] / counts.sum()
        if f"{rate:.1%}" == f"{self.probability(index, positive):.1%}":
            return None
        return self._mover(index)

    def _mover(self, index: int) -> str:
        if self.constrained[index : index + 1].any():
            return "the constraints"
        return "the class weights" if (self.class_weights != 1).any() else "smoothing"

    def departure(self, index: int, counts: Floats) -> str | None:
        """Name what made a predicted class differ from the commonest in ``counts``, if it does.

        Under a cut-off, also name what moved the counted rate across the cut-off.
        """
        answer = self.classes[index]
        if self.cutoff and counts.any():
            is_reached = counts[self.cutoff.positive] >= self.cutoff.probability * counts.sum()
            if is_reached != (answer == self.cutoff.positive):
                probability = self.probability(index, self.cutoff.positive)
                return f"{self._mover(index)}, to {probability:.1%}"
        if counts[answer] >= counts.max() * (1 - EPSILON):
            return None
        return overruling(answer, self.values[index], self.cutoff) or self._mover(index)


def overruling(answer: int, probabilities: Floats, cutoff: Cutoff | None) -> str | None:
    """Name the cut-off or the costs, if the class ``answer`` is not the likeliest one."""
    if probabilities[answer] >= probabilities.max() - 2 * EPSILON:
        return None
    return f"the cut-off of {cutoff.text}" if cutoff else "the costs"


def reweighted(probabilities: Floats, class_weights: Floats) -> Floats:
    """Each row's probabilities if every class were commoner by its weight (Bayes's rule)."""
    if not len(class_weights) or (class_weights == 1).all():
        return probabilities
    weighted = probabilities * class_weights
    return weighted / weighted.sum(axis=1, keepdims=True)


def no_costs() -> Floats:
    return np.empty((0, 0))


def payoffs_of(costs: Floats, cutoff: Cutoff | None = None) -> Floats:
    """Turn costs or a cut-off into payoffs, of which the best class has the highest expectation.

    A payoff is minus the regret: the cost beyond the least that the true class allows. No payoff
    is then positive, so their sums keep full precision however far apart the costs are.

    Under a cut-off the positive class pays its probability. The other class pays just under the
    cut-off, so that it loses a tie.
    """
    if cutoff is None:
        return costs.min(axis=1, keepdims=True, initial=np.inf) - costs
    payoffs = np.eye(2)
    payoffs[:, 1 - cutoff.positive] = cutoff.probability - 2 * PAYOFF_TOLERANCE
    return payoffs


@inline
def majority(counts: Floats) -> int:
    """Find the class with the most weight. In a tie, within rounding, the first one wins."""
    best, heaviest = 0, 0.0
    for label in range(len(counts)):
        if counts[label] - heaviest > EPSILON:
            best = label
            heaviest = counts[label]
    return best


@inline
def _expected_payoff(probabilities: Floats, payoffs: Floats, answer: int) -> float:
    if not len(payoffs):
        return probabilities[answer]
    expected = 0.0
    for label in range(len(probabilities)):
        expected += probabilities[label] * payoffs[label, answer]
    return expected


@inline
def decide(probabilities: Floats, payoffs: Floats) -> int:
    """Choose the likeliest class, or that of the highest expected payoff. The first wins a tie."""
    highest = -np.inf
    for answer in range(len(probabilities)):
        highest = max(highest, _expected_payoff(probabilities, payoffs, answer))
    tolerance = PAYOFF_TOLERANCE * abs(highest) if len(payoffs) else EPSILON
    for answer in range(len(probabilities)):
        if _expected_payoff(probabilities, payoffs, answer) >= highest - tolerance:
            return answer
    return 0


def decide_all(probabilities: Floats, payoffs: Floats) -> Ints:
    labels = np.empty(len(probabilities), np.int64)
    jit.expect(len(labels))
    run(_decide_all, np.ascontiguousarray(probabilities), payoffs, labels)
    return labels


@kernel
def _decide_all(probabilities: Floats, payoffs: Floats, labels: Ints) -> None:
    for row in range(len(labels)):
        labels[row] = decide(probabilities[row], payoffs)
