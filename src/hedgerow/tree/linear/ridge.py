"""Ridge regression on all the general columns, for a target that depends a little on many.

Stepwise regression keeps only the columns that stand out from the noise, and there may be none.
The penalty is that of the highest marginal likelihood. The error on new rows is estimated by
generalised cross-validation, or GCV (Golub, Heath and Wahba 1979).
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, run
from hedgerow.core.samples import Samples
from hedgerow.tree.linear.columns import general_columns, sum_of_squares
from hedgerow.tree.linear.designs import Design
from hedgerow.tree.linear.regression import Fit, is_allowed
from hedgerow.tree.linear.stepwise import sweep_all

_LEAST_PENALTY = 0.1
"""The smallest ridge penalty that is tried, in rows."""
_PENALTY_STEP = 4.0
"""The penalties rise by this factor, up to the weight of all the rows."""
_MARGIN = 0.02
"""A formula of every column is long, so it must explain this share more of the variance."""
_CHANCE_GAIN = 5.0
"""The formula must beat the mean by this many rows' squared errors, which chance might save."""


class _Ridge(NamedTuple):
    swept: Floats
    """The Gram matrix with the penalty added, and every column swept in."""
    rss: float
    deviance: float
    """Minus twice the logarithm of the marginal likelihood, up to a constant."""
    error: float
    """The mean squared error that GCV expects on new rows."""


def better_ridge(
    samples: Samples, root: Fit, tree_error: float, max_terms: int | None
) -> Fit | None:
    """Fit a ridge regression on the general columns, or None unless it beats the tree and mean."""
    weight = float(samples.weights.sum())
    variance = sum_of_squares(samples.labels, samples.weights) / weight
    to_beat = min(
        tree_error - _MARGIN * variance, variance * (1 - max(_MARGIN, _CHANCE_GAIN / weight))
    )
    general = general_columns(root.columns, samples)
    if to_beat <= 0 or not is_allowed(root.columns.features[general], max_terms):
        return None
    design = Design.of(root.columns, general)
    gram = design.gram(samples.values, samples.labels, samples.weights)
    if _ridge(gram, _LEAST_PENALTY).rss / weight >= to_beat:  # a higher penalty fits still worse
        return None
    ridge = _best_ridge(gram)
    return Fit(design, ridge.swept, root.promising) if ridge.error < to_beat else None


def _best_ridge(gram: Floats) -> _Ridge:
    """Fit a ridge regression at each of a range of penalties, and return the best."""
    n_steps = math.ceil(math.log(max(gram[0, 0], 1.0) / _LEAST_PENALTY, _PENALTY_STEP))
    fits = (_ridge(gram, _LEAST_PENALTY * _PENALTY_STEP**step) for step in range(n_steps + 1))
    return min(fits, key=lambda fit: fit.deviance)


def _ridge(gram: Floats, penalty: float) -> _Ridge:
    weight = gram[0, 0]
    swept = gram.copy()
    inputs = np.arange(1, len(gram) - 1)
    swept[inputs, inputs] += penalty
    jit.expect(gram.size * len(gram) / 2)
    pivots = np.empty(len(gram) - 1)
    run(sweep_all, swept, pivots)
    penalised = max(swept[-1, -1], 1e-300)
    rss = penalised - penalty * (swept[-1, inputs] ** 2).sum()
    n_spare = weight - 1 - (1 + penalty * swept[inputs, inputs]).sum()
    return _Ridge(
        swept,
        float(rss),
        (weight - 1) * math.log(penalised) + float(np.log(pivots[1:] / penalty).sum()),
        float(rss * weight / n_spare**2) if n_spare > 0 else math.inf,
    )
