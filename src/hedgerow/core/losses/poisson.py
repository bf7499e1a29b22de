"""Poisson deviance, for counts and for rates over an exposure."""

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses.base import LOG, SMALLEST_RATE, Loss


class PoissonLoss(Loss):
    name = "poisson"
    measure = "deviance"
    link = LOG
    variance_power = 1.0
    lowest_target = 0.0

    def target_term(self, targets: Floats) -> Floats:
        return targets * np.log(np.where(targets > 0, targets, 1))

    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        logs = np.log(np.maximum(predicted, SMALLEST_RATE))
        return 2 * (target_terms - targets * logs - targets + weights * predicted)


POISSON = PoissonLoss()
