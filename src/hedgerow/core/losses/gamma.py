"""Gamma deviance, for positive amounts whose noise grows in proportion to their size."""

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses.base import LOG, Loss
from hedgerow.errors import DataError, quote


class GammaLoss(Loss):
    name = "gamma"
    measure = "deviance"
    link = LOG
    variance_power = 2.0
    lowest_target = 0.0

    def target_term(self, targets: Floats) -> Floats:
        return -np.log(targets)

    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        return 2 * (target_terms + weights * (np.log(predicted) - 1) + targets / predicted)

    def allows(self, lowest: float) -> bool:
        return lowest > 0

    def check_domain(self, name: str, lowest: float) -> None:
        if not self.allows(lowest):
            remedy = " For amounts that may be 0, use loss='tweedie' (--loss tweedie)."
            raise DataError(
                f"Gamma loss needs amounts above 0, and the target {quote(name)} goes down to "
                f"{lowest:g}.{remedy if lowest == 0 else ''}"
            )


GAMMA = GammaLoss()
