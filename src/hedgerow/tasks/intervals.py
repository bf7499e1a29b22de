"""Prediction intervals from held-out errors, after normalised conformal prediction."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.tasks.learner import check_between

N_QUANTILES = 401
_LEVELS = np.linspace(0, 1, N_QUANTILES)


class NumberModel(Protocol):
    """What a model of a numeric target has beside the methods of every ``Model``."""

    def interval(self, values: Floats, coverage: float, n_jobs: int | None) -> Floats:
        """A lower and an upper bound for each encoded row."""


@dataclass(frozen=True, eq=False)
class ErrorBands:
    scales: Floats
    """The typical size of an error in each part of a model, such as each node of a tree."""
    quantiles: Floats
    """Of the errors (target less prediction) over their scales, at even levels from 0 to 1."""

    def around(self, predicted: Floats, parts: Any, coverage: float) -> Floats:
        """Bounds that leave out equal tails, for predictions made in these parts."""
        check_between("coverage", coverage, 0, 1)
        low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], _LEVELS, self.quantiles)
        return predicted[:, None] + np.outer(self.scales[parts], [min(low, 0), max(high, 0)])


def error_quantiles(errors: Floats, weights: Floats) -> Floats:
    """The k-th of n errors stands at level k / (n + 1), so that few rows give wider bands."""
    order = np.lexsort((weights, errors))
    running, row = np.cumsum(weights[order]), weights.mean()
    levels = (running - (weights[order] - row) / 2) / (running[-1] + row)
    return np.interp(_LEVELS, levels, errors[order])
