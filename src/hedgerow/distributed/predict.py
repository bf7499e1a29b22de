"""Lazy predictions for a table in partitions."""

from copy import copy
from typing import Any

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Tally
from hedgerow.distributed.neighbors.sharded import ShardedNeighbors
from hedgerow.distributed.passes import Lazy, later, shared
from hedgerow.distributed.reading import located
from hedgerow.errors import DataError, Notice


def answers_later(
    estimator: Any, tables: list[Lazy], places: list[str]
) -> tuple[Lazy, list[Lazy], list[Lazy]]:
    """A copy of the estimator for the workers, and each partition's answers and notice tally."""
    light, model = copy(estimator), estimator._model
    light.n_jobs = estimator.n_jobs or 1
    if isinstance(model, ShardedNeighbors):
        light._model = model.bare()
    lazy = shared(light)
    encoded = [
        later(_encode, table, lazy, place=place)
        for table, place in zip(tables, places, strict=True)
    ]
    if isinstance(model, ShardedNeighbors):
        return (
            lazy,
            [model.answers_later(part[0], light.n_jobs) for part in encoded],
            [part[1] for part in encoded],
        )
    return lazy, [later(_answer, part[0], lazy) for part in encoded], [part[1] for part in encoded]


def _encode(table: Any, estimator: Any, place: str) -> tuple[Floats, Tally]:
    with located(place):
        return estimator._encode(table, tally := Tally()), tally


def _answer(values: Floats, estimator: Any) -> Any:
    return estimator._answer(values, True)


def predict_lazily(estimator: Any, table: Any, with_probabilities: bool) -> Any:
    """A Dask Series of predictions, or a DataFrame with a column for each class."""
    if not hasattr(table, "columns"):
        raise DataError("Of Dask's collections only a DataFrame is supported.")
    empty = table._meta
    meta = _framed(
        empty,
        (np.empty(0, np.int64), np.empty((0, max(1, len(estimator._fitted.schema.classes))))),
        estimator,
        with_probabilities,
    )
    estimator._encode(empty)  # an absent column is reported now, not when the result is computed
    tables = table.to_delayed(optimize_graph=False)  # keeps the partitions as they are
    lazy, answers, tallies = answers_later(
        estimator, tables, [f"partition {number}" for number in range(len(tables))]
    )
    parts = [
        later(_announced, *lazies, lazy, with_probabilities=with_probabilities)
        for lazies in zip(tables, answers, tallies, strict=True)
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(
            parts, meta, table.divisions if table.known_divisions else None, verify_meta=False
        )


def _announced(
    table: Any, answers: Any, tally: Tally, estimator: Any, with_probabilities: bool
) -> Any:
    for message in tally.messages():
        distributed.warn(message, Notice)  # reaches the client
    return _framed(table, answers, estimator, with_probabilities)


def _framed(table: Any, answers: Any, estimator: Any, with_probabilities: bool) -> Any:
    found = estimator._shown(*answers, with_probabilities)
    if with_probabilities:
        return pd.DataFrame(found, table.index, estimator.classes_)
    return pd.Series(found, table.index, found.dtype, "prediction")
