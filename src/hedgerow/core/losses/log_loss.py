"""The log-loss of two classes, coded as 0 and 1. It is no choice for a numeric target."""

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses.base import LOGIT, Loss


class LogLoss(Loss):
    name = "log-loss"
    measure = "log-loss"
    link = LOGIT
    lowest_target = 0.0

    def variance(self, predicted: Floats) -> Floats:
        return predicted * (1 - predicted)

    def target_term(self, targets: Floats) -> Floats:
        return np.zeros(len(targets))

    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        return -2 * (targets * np.log(predicted) + (weights - targets) * np.log1p(-predicted))


LOG_LOSS = LogLoss()
