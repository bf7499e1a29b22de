"""Widening float32 values so that the decimals they were made from come back.

A float32 0.3 is 0.30000001192..., which is above a threshold of 0.3. Every decimal of up to six
digits has a float32 of its own, so rounding to six or seven digits finds it again. Values that
such a decimal would not give are widened as they are. Order is kept, and no two values merge.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, kernel, run

_DECIMALS = 5 - np.floor(np.log10(2.0) * np.arange(-127, 129))
"""For each binary exponent: the decimal places that give its least value six digits."""
_SCALES = 10.0**_DECIMALS
_MULTIPLIERS, _DIVISORS = 10.0 ** (-_DECIMALS).clip(0), 10.0 ** _DECIMALS.clip(0)
"""One of each pair is 1. Only the powers of ten above 1 are exact."""


def widened(singles: NDArray[Any]) -> Floats:
    """An array of any shape as float64."""
    order: Any = "F" if singles.flags.f_contiguous else "C"
    flat, doubles = writable(singles.ravel(order), np.float32), np.empty(singles.size)
    jit.expect(flat.size)
    run(_widen, flat, flat.view(np.uint32), doubles)
    return doubles.reshape(singles.shape, order=order)


@kernel
def _widen(singles: NDArray[np.float32], bits: NDArray[np.uint32], doubles: Floats) -> None:
    for index in range(len(singles)):
        value, exponent = np.float64(singles[index]), bits[index] >> 23 & 255
        decimal = np.rint(value * _SCALES[exponent]) * _MULTIPLIERS[exponent] / _DIVISORS[exponent]
        doubles[index] = decimal if np.float32(decimal) == singles[index] else value
