"""Whether a setting's gain in leave-one-out is clear enough to leave the plain setting for it."""

import numpy as np

from hedgerow._runtime.jit import Floats

_DISCOUNTED_ROWS = 3
"""A few rows can all favour one of many candidates by chance, so this many rows' gain is ignored.

A margin of two standard errors would guard small tables too, but loses real gains on larger ones.
"""


def is_clear_gain(gains: Floats) -> bool:
    """Test the rows' paired gains by the one-standard-error rule, with a small-sample correction.

    The standard error is that of the total if each gain's sign were random, as in McNemar's test.
    It is therefore not 0 where all the gains are equal, and five rows or fewer can never pass.
    """
    if not gains.any():
        return False
    sum_of_squares = np.square(gains).sum()
    standard_error = np.sqrt(sum_of_squares)
    typical_size = sum_of_squares / np.abs(gains).sum()
    return bool(gains.sum() > standard_error + _DISCOUNTED_ROWS * typical_size)
