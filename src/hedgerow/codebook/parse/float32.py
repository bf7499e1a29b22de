"""Widening float32 values so that the decimals they were made from come back.

A float32 0.3 is 0.30000001192..., which is above a threshold of 0.3. Every decimal of up to six
digits has a float32 of its own, so rounding to six or seven digits finds it again. Values that
such a decimal would not give are widened as they are. Order is kept, and no two values merge.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, kernel, run

_DECIMALS = 5 - np.floor(np.log10(2.0) * np.arange(-127, 129))
"""The decimal places that give six digits to the least value of each binary exponent."""
_SCALES = 10.0**_DECIMALS
_MULTIPLIERS, _DIVISORS = 10.0 ** (-_DECIMALS).clip(0), 10.0 ** _DECIMALS.clip(0)
"""One of each pair is 1. Only the powers of ten above 1 are exact."""


def widen_if_float32(array: NDArray[Any], stored_numbers: bool) -> NDArray[Any]:
    """Apply ``widened`` to a float32 array, unless the model reads numbers as they are stored."""
    return widened(array) if array.dtype == np.float32 and not stored_numbers else array


def widened(singles: NDArray[np.float32]) -> Floats:
    """Convert float32 values to the float64 of the decimals that they were made from."""
    order: Literal["F", "C"] = "F" if singles.flags.f_contiguous else "C"
    flat = writable(singles.ravel(order), np.float32)
    doubles = np.empty(singles.size)
    jit.expect(flat.size)
    run(_widen, flat, flat.view(np.uint32), doubles)
    return doubles.reshape(singles.shape, order=order)


@kernel
def _widen(singles: NDArray[np.float32], bits: NDArray[np.uint32], doubles: Floats) -> None:
    for index in range(len(singles)):
        value = np.float64(singles[index])
        exponent = bits[index] >> 23 & 255
        decimal = np.rint(value * _SCALES[exponent]) * _MULTIPLIERS[exponent] / _DIVISORS[exponent]
        doubles[index] = decimal if np.float32(decimal) == singles[index] else value
