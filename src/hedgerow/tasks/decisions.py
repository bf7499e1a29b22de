"""From class weights or probabilities to one class, with or without costs of errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, inline, kernel, run

EPSILON = 1e-6
"""As in C4.5, two weights, gains or probabilities this close count as equal."""


@dataclass(frozen=True, eq=False)
class Answers:
    """What each node of a tree, or each rule, answers. That need not follow from its counts."""

    probabilities: Floats
    costs: Floats
    """The cost of answering each class (columns) for each true class (rows), or empty."""

    @cached_property
    def classes(self) -> Ints:
        return decide_all(self.probabilities, payoffs_of(self.costs))


def no_costs() -> Floats:
    return np.empty((0, 0))


def payoffs_of(costs: Floats) -> Floats:
    """Costs as gains from 0 to 1, so that the best answer is the highest, as without costs."""
    return 1 - costs / (costs.max(initial=0) or 1)


@inline
def majority(counts: Floats) -> int:
    """The heaviest class. A later class has to beat an earlier one by more than rounding."""
    best, heaviest = 0, 0.0
    for label in range(len(counts)):
        if counts[label] - heaviest > EPSILON:
            best, heaviest = label, counts[label]
    return best


@inline
def _worth(probabilities: Floats, payoffs: Floats, answer: int) -> float:
    if not len(payoffs):
        return probabilities[answer]
    expected = 0.0
    for label in range(len(probabilities)):
        expected += probabilities[label] * payoffs[label, answer]
    return expected


@inline
def decide(probabilities: Floats, payoffs: Floats) -> int:
    """The first class within rounding of the likeliest, or of the highest expected payoff."""
    highest = 0.0
    for answer in range(len(probabilities)):
        highest = max(highest, _worth(probabilities, payoffs, answer))
    for answer in range(len(probabilities)):
        if _worth(probabilities, payoffs, answer) >= highest - EPSILON:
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
