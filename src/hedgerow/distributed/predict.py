"""Lazy predictions for a table in partitions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any, Literal, cast
from uuid import uuid4

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Tally
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model, Predictions
from hedgerow.distributed.neighbors.sharded import ShardedNeighbors
from hedgerow.distributed.passes import Lazy, later, shared
from hedgerow.distributed.reading import located
from hedgerow.drift.watch import Watch, baseline_of
from hedgerow.errors import DataError, Notice
from hedgerow.scorecard.card.model import PointsCard

Output = Literal["prediction", "probabilities", "points"]
Sent = tuple[Lazy, Callable[[Lazy], Lazy]]
"""The lazy fitted model, and a function that predicts lazily from lazily encoded rows."""


@singledispatch
def _send(model: Model, fitted: Fitted) -> Sent:
    lazy = shared(fitted)
    return lazy, lambda values: later(Fitted.predict, lazy, values)


@_send.register
def _send_without_shards(model: ShardedNeighbors, fitted: Fitted) -> Sent:
    lazy = shared(replace(fitted, model=model.bare()))
    return lazy, lambda values: model.predict_later(values, fitted.learner.n_jobs)


def predictions_later(
    fitted: Fitted, tables: list[Lazy], names: list[str]
) -> tuple[Lazy, list[Lazy], list[Lazy], list[Lazy]]:
    """Plan the prediction of each partition, without computing anything.

    Returns the lazy model, and three lists: each partition's encoded rows, predictions and tally.
    """
    lazy, predict = _send(fitted.model, fitted.with_settings(n_jobs=fitted.learner.n_jobs or 1))
    encoded = [
        later(_encode, table, lazy, location=name)
        for table, name in zip(tables, names, strict=True)
    ]
    values = [part[0] for part in encoded]
    return lazy, values, list(map(predict, values)), [part[1] for part in encoded]


def _encode(table: Any, fitted: Fitted, location: str) -> tuple[Floats, Tally]:
    with located(location):
        return fitted.encode(table, tally := Tally()), tally


def predict_lazily(fitted: Fitted, table: Any, output: Output) -> Any:
    """Predict a Dask DataFrame lazily: a Series, or for probabilities a column for each class."""
    if not isinstance(table, dd.DataFrame):
        raise DataError("Of Dask's collections only a DataFrame is supported.")
    empty = make_meta(table)
    width = max(1, len(fitted.labels))
    no_rows = fitted.encode(empty)  # an absent column is reported now, not when it is computed
    no_predictions = Predictions(np.empty(0, np.int64), np.empty((0, width)))
    meta = _as_pandas(empty, no_rows, no_predictions, fitted, output)
    tables = table.to_delayed(optimize_graph=False)  # keeps the partitions as they are
    names = [f"partition {number}" for number in range(len(tables))]
    lazy, values, predictions, tallies = predictions_later(fitted, tables, names)
    parts = [
        later(_output_with_notices, *lazies, lazy, output=output)
        for lazies in zip(tables, values, predictions, tallies, strict=True)
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        divisions = table.divisions if table.known_divisions else None
        if not fitted.encoder.parses_text(empty):
            return dd.from_delayed(parts, meta, divisions, verify_meta=False)
        graph, keys = _in_one_style(parts, tallies, names)
        return dd.from_graph(graph, meta, table.divisions, keys, "predictions")


def _in_one_style(
    parts: list[Lazy], tallies: list[Lazy], names: list[str]
) -> tuple[dict[Any, Any], list[Any]]:
    """Build a graph that checks that all partitions write their numbers and dates in one style.

    Returns the graph and the keys of the checked parts. Only finished predictions wait, and only
    for earlier partitions. A chain of delayed values would copy the graph at every link.
    """
    graph = dict(later(list, parts).dask)
    token = uuid4().hex
    keys = [(f"agreed-{token}", number) for number in range(len(parts))]
    earlier: list[Any] = []
    for key, part, tally, name in zip(keys, parts, tallies, names, strict=True):
        styles = (f"styles-{token}", key[1])
        graph[styles] = (partial(_styles_so_far, name), *earlier, tally.key)
        graph[key] = (_after, part.key, styles)
        earlier = [styles]
    return graph, keys


def _styles_so_far(location: str, *tallies: Tally) -> Tally:
    total = Tally()
    with located(location):
        for tally in tallies:
            total.add(Tally(styles=tally.styles))
    return total


def _after(part: Any, _styles: Tally) -> Any:
    return part


def _output_with_notices(
    table: Any,
    values: Floats,
    predictions: Predictions,
    tally: Tally,
    fitted: Fitted,
    output: Output,
) -> Any:
    baseline = baseline_of(fitted.model)
    drifted = Watch.of(baseline, values).message_for_part(baseline)
    for message in filter(None, [*tally.messages(), drifted]):
        distributed.warn(message, Notice)  # reaches the client
    return _as_pandas(table, values, predictions, fitted, output)


def _as_pandas(
    table: Any, values: Floats, predictions: Predictions, fitted: Fitted, output: Output
) -> Any:
    if output == "points":
        return pd.Series(cast(PointsCard, fitted.model).points(values), table.index, name=output)
    found = fitted.as_output(predictions, output == "probabilities")
    if output == "probabilities":
        return pd.DataFrame(found, table.index, fitted.labels[fitted.class_order])
    return pd.Series(found, table.index, found.dtype, output)
