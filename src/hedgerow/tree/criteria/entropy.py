"""Entropy in bits, times weight. Every split is scored in this unit."""

import math

import numpy as np

from hedgerow._runtime.jit import Floats, inline, kernel
from hedgerow.tasks.decisions import EPSILON

_LOG2_E = 1 / math.log(2)


@inline
def log2(x: float) -> float:
    return math.log(x) * _LOG2_E


@inline
def xlogx(x: float, table: Floats) -> float:
    """``x * log2(x)``. At a node whose rows all weigh 1, ``table`` has it; else it is empty."""
    if len(table):
        return table[np.uint32(x)]
    return x * log2(x) if x >= EPSILON else 0.0


@inline
def information(counts: Floats, table: Floats) -> float:
    weight = terms = 0.0
    for label in range(len(counts)):
        weight += counts[label]
        terms += xlogx(counts[label], table)
    return xlogx(weight, table) - terms


@kernel
def fill_table(table: Floats) -> None:
    for whole in range(1, len(table)):
        table[whole] = whole * log2(whole)
