"""Wilson's score interval for a proportion (Wilson 1927)."""

from typing import Any

import numpy as np

from hedgerow._runtime.jit import inline


@inline
def wilson_bound(rate: Any, n: Any, z: float, scale: float = 1.0) -> Any:
    """Give one bound of the interval for a proportion seen to be ``rate`` in ``n`` trials.

    ``z`` is a standard normal quantile: positive for the upper bound, negative for the lower. The
    bound is multiplied by ``scale``. Outside kernels, call ``plain(wilson_bound)``.
    """
    deviation = np.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    return scale * (rate + z * z / (2 * n) + z * deviation) / (1 + z * z / n)
