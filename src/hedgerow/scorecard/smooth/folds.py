"""The smooth fit as it would be without some of its rows, for cross-validation.

The bins, the pairs and the priors stay as they are. The coefficients take one Newton step on the
other rows, whose sums are those of all the rows less those of the held-out ones. So all the folds
together cost about two passes over the rows.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.scorecard.likelihood import Likelihood
from hedgerow.scorecard.rows import Rows
from hedgerow.scorecard.smooth.fit import SmoothFit


def effects_without(
    smooth: SmoothFit, likelihood: Likelihood, folds: Sequence[Rows]
) -> list[Floats]:
    """Give the smooth fit's effects as refitted without each fold's rows."""
    if not folds:
        return []
    design = smooth.design
    precisions = np.append(0, smooth.dispersion / smooth.variances[design.groups])
    every = likelihood.derivatives(smooth.terms, smooth.effects)
    information = design.information(every.information) + np.diag(precisions)
    gradient = design.by_coefficient(every.gradient) - precisions * smooth.coefficients

    def without(rows: Rows) -> Floats:
        held = likelihood._replace(rows=rows).derivatives(smooth.terms, smooth.effects)
        step = np.linalg.solve(
            information - design.information(held.information),
            gradient - design.by_coefficient(held.gradient),
        )
        return design.effects(smooth.coefficients + step)

    return list(map(without, folds))
