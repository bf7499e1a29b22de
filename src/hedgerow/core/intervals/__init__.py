"""Prediction intervals from held-out errors, after normalised conformal prediction.

::

    scale   = the typical error of the row's leaf, or of its neighbours
    spread  = a factor for each feature that the size of the errors still depends on
    bounds  = prediction + scale * spread * quantiles of (held-out error / (scale * spread))
"""

from hedgerow.core.intervals.bands import ErrorBands, NumberModel, calibrated_bands
from hedgerow.core.intervals.errors import (
    N_QUANTILES,
    FoldErrors,
    HeldOutErrors,
    errors_of_folds,
    held_out_errors,
)

__all__ = [
    "N_QUANTILES",
    "ErrorBands",
    "FoldErrors",
    "HeldOutErrors",
    "NumberModel",
    "calibrated_bands",
    "errors_of_folds",
    "held_out_errors",
]
