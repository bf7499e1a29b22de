"""Choosing a node's split. The criterion finds one candidate per feature; this picks among them."""

import numpy as np

from hedgerow._runtime.jit import Ints, Records, helper, kernel, record
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import LEAF
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings

CANDIDATE = record(
    is_valid=np.bool_,  # whether the feature has a valid split; if not, the rest means nothing
    gain=np.float64,  # per unit of the node's weight
    split_information=np.float64,
    ratio=np.float64,  # gain over split information
    split_pos=np.int64,  # for a numeric feature: how many of the sorted rows go left
)

_AVERAGE_SLACK = 1e-3
"""As in J48, a gain this far below the average still counts as average."""


@helper
def _average_gain(candidates: Records, n_categories: Ints, settings: GrowSettings) -> float:
    """The mean gain of the valid splits, leaving out many-valued features if there are others."""
    all_gains = few_gains = 0.0
    n_all = n_few = 0
    for feature in range(len(candidates)):
        if candidates[feature].is_valid:
            all_gains += candidates[feature].gain
            n_all += 1
            if (
                n_categories[feature] == 0
                or settings.many_categories - n_categories[feature] > EPSILON
            ):
                few_gains += candidates[feature].gain
                n_few += 1
    return few_gains / n_few if n_few else all_gains / max(n_all, 1)


@kernel
def choose_feature(
    candidates: Records, n_categories: Ints, settings: GrowSettings
) -> tuple[int, float]:
    """Choose the feature to split on, or ``LEAF``, and return it with the least gain allowed.

    In a tie the first feature wins.
    """
    # ID3 takes even a split that gains nothing: the next one may, as in XOR.
    best_feature = LEAF
    best_score = 0.0 if settings.mdl_penalty else -1.0
    min_gain = -1.0
    if settings.selection == BY_C45:
        min_gain = _average_gain(candidates, n_categories, settings) - _AVERAGE_SLACK
    for feature in range(len(candidates)):
        candidate = candidates[feature]
        score = candidate.gain if settings.selection == BY_GAIN else candidate.ratio
        if candidate.is_valid and candidate.gain >= min_gain and score - best_score > EPSILON:
            best_feature, best_score = feature, score
    return best_feature, min_gain
