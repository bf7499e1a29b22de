"""Tweedie deviance, for amounts that are often 0 and otherwise skewed, such as claim costs."""

from dataclasses import dataclass

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses.base import LOG, SMALLEST_RATE, Loss


@dataclass(frozen=True)
class TweedieLoss(Loss):
    name = "tweedie"
    measure = "deviance"
    link = LOG
    lowest_target = 0.0

    power: float = 1.5
    """Between Poisson's 1 and gamma's 2."""

    @property
    def variance_power(self) -> float:  # type: ignore[override]
        return self.power

    @property
    def setting(self) -> str | float:
        return self.name if self == TWEEDIE else self.power

    def target_term(self, targets: Floats) -> Floats:
        return targets ** (2 - self.power) / ((1 - self.power) * (2 - self.power))

    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        power = self.power
        observed = targets * np.maximum(predicted, SMALLEST_RATE) ** (1 - power) / (power - 1)
        expected = weights * np.maximum(predicted, 0) ** (2 - power) / (2 - power)
        return 2 * (target_terms + observed + expected)


TWEEDIE = TweedieLoss()
