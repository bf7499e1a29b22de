"""The training rows that are most like a row of which only a few fields are known."""

from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.errors import DataError
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.space import column_stats, space_for


def comparables(model: Neighbors, codes: Floats, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
    """The distances and indices of the ``k`` nearest rows, by the codes that are not NaN.

    The model's scaling and weights apply. A given feature that has no weight in the model counts
    like the lightest of the other given ones.
    """
    choices, is_given = model.choices, ~np.isnan(codes)
    if not is_given.any():
        raise DataError("The row has no value in any column that the model compares rows by.")
    space, weights = choices.space, choices.feature_weights * is_given
    if weights[is_given].all():
        space = replace(space, factors=space.factors * is_given)
    else:
        weights[is_given & (weights == 0)] = weights[weights > 0].min() if weights.any() else 1
        with ThreadPool(n_jobs, model.values.size) as pool:
            stats = column_stats(model.values, model.schema, pool)
        space = space_for(stats, space.p, choices.scale, weights, space.cosine)
    search = space.search(model.values, n_jobs)
    distances, rows = search.nearest_rows(space.points(codes[:, None]), k, n_jobs)
    return distances[0], rows[0]
