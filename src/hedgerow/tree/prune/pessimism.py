"""C4.5's estimate of the errors that a leaf will make on new rows.

It is an upper confidence bound on the training errors: the exact binomial bound for no errors,
Wilson's bound from one error up, and a straight line between the two.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, helper, inline, plain
from hedgerow.core.decisions import EPSILON
from hedgerow.core.wilson import wilson_bound
from hedgerow.tree.arrays import errors, total

SLACK = 0.1
"""C4.5's margin: a simpler tree wins even if its estimated errors are this much higher."""


class Pessimism(NamedTuple):
    """C4.5's confidence factor. The lower it is, the more is pruned."""

    confidence: float
    z: float
    """The standard normal quantile at ``1 - confidence``."""


@lru_cache
def pessimism_at(confidence: float) -> Pessimism:
    confidence = float(np.float32(confidence))  # as J48 holds it
    return Pessimism(confidence, -NormalDist().inv_cdf(min(max(confidence, 1e-300), 0.5)))


@lru_cache
def max_errors_always_pruned(confidence: float, min_cases: float) -> float:
    """The number of errors up to which pruning makes every node a leaf, so none need be grown.

    Up to one error, estimates are linear in the errors. A leaf's is highest when it has endless
    rows. A split's is lowest when two branches have ``min_cases`` each, and the errors are in one
    of them or in a branch of their own.
    """
    if confidence > 0.5 or min_cases < 2:
        return 0.0
    pessimism = pessimism_at(confidence)

    def estimate(weight: float, n_errors: float) -> float:
        return float(plain(_error_bound)(weight, n_errors, pessimism))

    pure = estimate(min_cases, 0)
    splits = 2 * pure, pure + min(estimate(min_cases, 1), pure + estimate(1, 0))
    # Half the slack is kept back for rounding.
    with_none, with_one = (splits[n] + SLACK / 2 - estimate(1e9, n) for n in (0, 1))
    return 0.0 if with_none <= 0 else with_none / (with_none - min(with_one, 0))


@helper
def estimated_errors(counts: Floats, pessimism: Pessimism) -> float:
    """Estimate the errors on new rows of a leaf with these class weights, as C4.5 does.

    The estimate never falls when rows are added, which lets a sum of them stop early.
    """
    return _error_bound(total(counts), errors(counts), pessimism)


@inline
def _error_bound(weight: float, n_errors: float, pessimism: Pessimism) -> float:
    """The upper confidence bound on the errors of a leaf with ``n_errors`` in ``weight``."""
    if weight < EPSILON:
        return 0.0
    if pessimism.confidence > 0.5:
        return n_errors
    if n_errors >= 1:
        return n_errors + _wilson_excess(weight, n_errors, pessimism.z)
    if_pure = weight * (1 - pessimism.confidence ** (1 / weight))
    return n_errors + if_pure + n_errors * (_wilson_excess(weight, 1.0, pessimism.z) - if_pure)


@inline
def _wilson_excess(weight: float, n_errors: float, z: float) -> float:
    """How far Wilson's upper bound, with a continuity correction, is above ``n_errors``."""
    if n_errors + 0.5 >= weight:
        return max(weight - n_errors, 0.0)
    return wilson_bound((n_errors + 0.5) / weight, weight, z, weight) - n_errors
