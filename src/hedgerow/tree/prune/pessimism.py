"""C4.5's estimate of the errors that a leaf will make on new rows."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, helper, inline, plain
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import errors, total

SLACK = 0.1
"""A simpler tree wins even if its estimated errors are this much higher."""


class Pessimism(NamedTuple):
    confidence: float
    z: float
    """The standard normal quantile at ``1 - confidence``."""


def pessimism_at(confidence: float) -> Pessimism:
    confidence = float(np.float32(confidence))  # as J48 holds it
    return Pessimism(confidence, -NormalDist().inv_cdf(min(max(confidence, 1e-300), 0.5)))


def never_worth_splitting(confidence: float, min_cases: float) -> float:
    """Pruning makes a leaf of every node with up to this many errors, so none need be grown.

    Up to one error, estimates are linear in the errors. A leaf's is highest when it has endless
    rows. A split's is lowest when two branches have ``min_cases`` each, and the errors are in one
    of them or in a branch of their own.
    """
    if confidence > 0.5 or min_cases < 2:
        return 0.0
    pessimism = pessimism_at(confidence)

    def estimate(weight: float, wrong: float) -> float:
        return plain(upper_errors)(weight, wrong, pessimism)

    pure = estimate(min_cases, 0)
    splits = 2 * pure, pure + min(estimate(min_cases, 1), pure + estimate(1, 0))
    # Half the slack is kept back for rounding.
    with_none, with_one = (splits[wrong] + SLACK / 2 - estimate(1e9, wrong) for wrong in (0, 1))
    return 0.0 if with_none <= 0 else with_none / (with_none - min(with_one, 0))


@helper
def estimated_errors(counts: Floats, pessimism: Pessimism) -> float:
    """It never falls when rows are added, which lets a sum of these stop early."""
    return upper_errors(total(counts), errors(counts), pessimism)


@inline
def upper_errors(weight: float, wrong: float, pessimism: Pessimism) -> float:
    if weight < EPSILON:
        return 0.0
    if pessimism.confidence > 0.5:
        return wrong
    if wrong >= 1:
        return wrong + _extra(weight, wrong, pessimism.z)
    none_wrong = weight * (1 - pessimism.confidence ** (1 / weight))
    return wrong + none_wrong + wrong * (_extra(weight, 1.0, pessimism.z) - none_wrong)


@inline
def _extra(weight: float, wrong: float, z: float) -> float:
    """How far Wilson's upper bound, with a continuity correction, is above ``wrong``."""
    if wrong + 0.5 >= weight:
        return max(weight - wrong, 0.0)
    rate = (wrong + 0.5) / weight
    spread = math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + z * spread) / (1 + z * z / weight) - wrong
