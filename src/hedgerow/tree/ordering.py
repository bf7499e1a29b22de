"""Sorting inside a kernel, which cannot allocate."""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, helper

_MOST_RANKED = 100


@helper
def argsort(keys: Floats, ties: Ints, order: Ints) -> None:
    """Begin ``order`` with the indices of ``keys``, from lowest to highest.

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
                wins_tie = (keys[other] == keys[i]) & (ties[other] < ties[i])
                rank += int((keys[other] < keys[i]) | wins_tie)
            order[np.uint64(rank)] = i
        return
    while stride > 1:
        stride = max(1, stride * 3 // 7)
        for i in range(stride, size):
            item, hole = order[i], i
            while hole >= stride:
                earlier = order[hole - stride]
                if (keys[earlier], ties[earlier]) < (keys[item], ties[item]):
                    break
                order[hole], hole = earlier, hole - stride
            order[hole] = item
