"""Each column offers a test; this picks among them."""

import numpy as np

from hedgerow._runtime.jit import Ints, Record, Records, helper, inline, kernel, record
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings

CANDIDATE = record(
    offered=np.bool_,
    gain=np.float64,  # bits per unit of the node's weight
    split_information=np.float64,
    ratio=np.float64,
    cut=np.int64,  # for a number: how many of the sorted rows go left
)

_AVERAGE_SLACK = 1e-3


@inline
def offer(candidate: Record, gain: float, split: float, weight: float) -> None:
    """Record a test. ``gain`` and ``split`` are in bits times weight."""
    candidate.offered = True
    candidate.gain = gain / weight
    candidate.split_information = split / weight
    candidate.ratio = gain / split if split >= EPSILON else 0.0


@helper
def least_gain(candidates: Records, n_categories: Ints, settings: GrowSettings) -> float:
    """The gain that C4.5 asks of a test: the average, without many-valued columns if it can."""
    all_gains = few_gains = 0.0
    n_all = n_few = 0
    for column in range(len(candidates)):
        if candidates[column].offered:
            all_gains += candidates[column].gain
            n_all += 1
            if n_categories[column] == 0 or settings.many_values - n_categories[column] > EPSILON:
                few_gains += candidates[column].gain
                n_few += 1
    return (few_gains / n_few if n_few else all_gains / max(n_all, 1)) - _AVERAGE_SLACK


@kernel
def verdict(candidates: Records, n_categories: Ints, settings: GrowSettings) -> tuple[int, float]:
    """The winning column or ``LEAF``, and the least gain allowed. In a tie the first wins."""
    # ID3 takes even a test that gains nothing: the next one may, as in XOR.
    winner, best = LEAF, 0.0 if settings.priced else -1.0
    floor = least_gain(candidates, n_categories, settings) if settings.choice == BY_C45 else -1.0
    for column in range(len(candidates)):
        candidate = candidates[column]
        score = candidate.gain if settings.choice == BY_GAIN else candidate.ratio
        if candidate.offered and candidate.gain >= floor and score - best > EPSILON:
            winner, best = column, score
    return winner, floor
