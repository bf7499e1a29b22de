"""The training rows that are most like a row of which only a few fields are known."""

from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.errors import DataError
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.space import Space, column_stats, space_for


def comparables(
    model: Neighbors, codes: Floats, k: int, allowed: Flags, n_jobs: int | None
) -> tuple[Floats, Ints]:
    """The distances and indices of up to ``k`` allowed rows nearest to ``codes``, in its features.

    Rows that have all those features come first, then rows that lack one, and so on. A row that
    lacks any has an unknown distance, which is NaN. Among such rows, imputed values set the order.
    """
    is_given = ~np.isnan(codes)
    if not is_given.any():
        raise DataError("The row has no value in any column that the model compares rows by.")
    space = _space_of(model, is_given, n_jobs)
    query = space.points(codes[:, None])
    n_missing = np.isnan(model.values[is_given]).sum(axis=0)
    distances, rows = np.empty(0), np.arange(0)
    for level in np.unique(n_missing[allowed]):
        group = np.flatnonzero(allowed & (n_missing == level))
        search = space.search(model.values.take(group, axis=1), n_jobs)
        found, positions = search.nearest_rows(query, min(k - len(rows), len(group)), n_jobs)
        distances = np.append(distances, found)
        rows = np.append(rows, group[positions])
        if len(rows) == k:
            break
    return np.where(n_missing[rows] > 0, np.nan, distances), rows


def _space_of(model: Neighbors, is_given: Flags, n_jobs: int | None) -> Space:
    """The model's scaling and weights, for the given features alone.

    A given feature with no weight in the model counts like the lightest of the other given ones.
    """
    choices = model.choices
    space = choices.space
    weights = choices.feature_weights * is_given
    if weights[is_given].all():
        return replace(space, factors=space.factors * is_given)
    weights[is_given & (weights == 0)] = weights[weights > 0].min() if weights.any() else 1
    with ThreadPool(n_jobs, model.values.size) as pool:
        stats = column_stats(model.values, model.schema, pool, choices.scale)
    return space_for(stats, space.p, choices.scale, weights, space.cosine)
