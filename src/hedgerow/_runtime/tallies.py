"""Summing weights by category or class, in one pass where ``np.bincount`` would need four."""

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, expect, kernel, run


def tally(codes: Floats, n_codes: int, weights: Floats | None = None) -> Floats:
    """Sum the weights of the rows with each code, or count them.

    Missing values and any other codes are left out.
    """
    sums = np.zeros(1 + n_codes)
    expect(len(codes) / 4)
    given = np.empty(0) if weights is None else writable(weights, float)
    run(_add_by_code, writable(codes, float), given, sums)
    return sums[1:]


@kernel
def _add_by_code(codes: Floats, weights: Floats, sums: Floats) -> None:
    for row in range(len(codes)):
        slot = codes[row] + 1
        sums[np.uint32(slot if 0 < slot < len(sums) else 0.0)] += (
            weights[row] if len(weights) else 1.0
        )
