"""Sorting inside a kernel, which cannot allocate."""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper, inline

_MOST_RANKED = 100
"""Ranking by counting takes quadratic time, so more keys than this get a Shell sort."""


@helper
def argsort(keys: Floats, ties: Ints, order: Ints) -> None:
    """Write the indices that sort ``keys``, lowest first, to the start of ``order``.

    Equal keys go by their ``ties``, which must differ. A few keys are ranked by counting, which has
    no branch to mispredict. More get a Shell sort.
    """
    size = stride = len(keys)
    for i in range(size):
        order[i] = i
    if size <= _MOST_RANKED:
        for i in range(size):
            rank = 0
            for other in range(size):
                rank += int(_precedes(keys, ties, other, i))
            order[np.uint64(rank)] = i
        return
    while stride > 1:
        stride = max(1, stride * 3 // 7)
        for i in range(stride, size):
            item, hole = order[i], i
            while hole >= stride:
                earlier = order[hole - stride]
                if _precedes(keys, ties, earlier, item):
                    break
                order[hole], hole = earlier, hole - stride
            order[hole] = item


@inline
def _precedes(keys: Floats, ties: Ints, one: int, other: int) -> bool:
    return (keys[one] < keys[other]) | ((keys[one] == keys[other]) & (ties[one] < ties[other]))
