"""Squared error, for amounts whose noise does not depend on their size."""

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses.base import IDENTITY, Loss


class SquaredLoss(Loss):
    name = "squared"
    measure = "RMSE"
    link = IDENTITY
    variance_power = 0.0
    lowest_target = -np.inf

    def target_term(self, targets: Floats) -> Floats:
        return targets * targets

    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        return target_terms - 2 * predicted * targets + weights * predicted**2

    def deviance(self, targets: Floats, predicted: Floats) -> Floats:
        """Subtracting before squaring keeps the precision of targets that are far from 0."""
        return self.target_term(targets - predicted)


SQUARED = SquaredLoss()
