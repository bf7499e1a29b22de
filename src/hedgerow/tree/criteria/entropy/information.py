"""Information, the unit in which every split is scored: entropy in bits, times weight.

With ``xlogx(x) = x * log2(x)``, rows whose classes weigh ``c[0], c[1], ...`` hold::

    information(c) = xlogx(sum(c)) - sum(xlogx(c[k]) for each class k)

A split's gain is the node's information less that of its branches. Where weights are whole, all
arguments of ``xlogx`` are integers, and a lookup table replaces the logarithm.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, inline, kernel
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.criteria.interface import SplitRules

_LOG2_E = 1 / math.log(2)


class NodeClasses(NamedTuple):
    """The classes of a node's rows, renumbered without those that are absent from the node."""

    labels: Indices
    weights: Floats
    counts: Floats
    """The weight of each class."""
    known: Floats
    """The weight of each class among the rows in which the feature being scored is not missing."""
    local_label: Indices
    """For each class of the training set, its number at this node."""
    xlogx_table: Floats
    """The ``lookup`` for ``xlogx``. It is empty unless the node's weights are whole numbers."""
    unit_weights: bool
    rules: SplitRules


@inline
def log2(x: float) -> float:
    """The base-2 logarithm, with the same bits in compiled code and in plain Python."""
    return math.log(x) * _LOG2_E


@inline
def xlogx(x: float, lookup: Floats) -> float:
    """``x * log2(x)``, read from the table ``lookup`` unless that is empty."""
    if len(lookup):
        return lookup[np.uint32(x)]
    return x * log2(x) if x >= EPSILON else 0.0


@inline
def information(counts: Floats, lookup: Floats) -> float:
    """The entropy of some class weights in bits, times their sum."""
    weight = terms = 0.0
    for label in range(len(counts)):
        weight += counts[label]
        terms += xlogx(counts[label], lookup)
    return xlogx(weight, lookup) - terms


@kernel
def fill_xlogx_table(lookup: Floats) -> None:
    """Set ``lookup[n]`` to ``n * log2(n)``, from 1 up."""
    for n in range(1, len(lookup)):
        lookup[n] = n * log2(n)
