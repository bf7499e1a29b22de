"""C4.5's estimate of the errors that a leaf will make on new rows."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._jit import Floats, helper, inline
from hedgerow.decide import EPSILON
from hedgerow.tree.nodes import errors, total


class Pessimism(NamedTuple):
    confidence: float
    z: float
    """The standard normal quantile at ``1 - confidence``."""


def pessimism_at(confidence: float) -> Pessimism:
    confidence = float(np.float32(confidence))  # as J48 holds it
    return Pessimism(confidence, -NormalDist().inv_cdf(min(max(confidence, 1e-300), 0.5)))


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
