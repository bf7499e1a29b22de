"""Bringing each open leaf's rows together, with Dask's shuffle.

That shuffle goes through the workers' disks, and takes one task for each partition and each batch.
"""

from collections.abc import Iterator

import dask.dataframe as dd
import numpy as np
import pandas as pd

from hedgerow._jit import Floats, Ints
from hedgerow.distributed.passes import Lazy, later, runs_within, shared
from hedgerow.distributed.reading import Part
from hedgerow.distributed.upper import Upper, routed

_EXTRAS = {
    "label": np.uint16,
    "weight": np.float64,
    "leaf": np.uint32,
    "row": np.int64,
    "batch": np.int32,
}


def batches_of(
    parts: list[Lazy], first_rows: Ints, upper: Upper, most_rows: int
) -> tuple[list[Lazy], list[Lazy]]:
    """Batches that each hold all the rows of some open leaves, and the steps that lead to them."""
    runs = runs_within(upper.sizes[upper.open], most_rows)
    batch_of = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    plan = shared((upper, batch_of))
    dealt = [
        later(_deal, part, plan, first_row=int(first))
        for part, first in zip(parts, first_rows, strict=True)
    ]
    nothing = np.empty((len(upper.tree.schema.features), 0))
    frame = dd.from_delayed(dealt, _frame(nothing, *np.empty((len(_EXTRAS), 0))), verify_meta=False)
    return frame.set_index("batch", divisions=[*range(len(runs)), len(runs)]).to_delayed(), dealt


def _frame(values: Floats, *extras: Floats | Ints) -> pd.DataFrame:
    columns = {str(line): codes for line, codes in enumerate(values)}
    for (name, kind), column in zip(_EXTRAS.items(), extras, strict=True):
        columns[name] = column.astype(kind, copy=False)
    return pd.DataFrame(columns, copy=False)


def _deal(part: Part, plan: tuple[Upper, Ints], first_row: int) -> pd.DataFrame:
    upper, batch_of = plan
    rows, leaves, shares = routed(upper.tree, part.values, upper.open)
    weights = upper.weighing(part.weights, part.labels.astype(np.int64), first_row)[rows] * shares
    kept = weights > 0
    rows, leaves, weights = rows[kept], leaves[kept], weights[kept]
    values = part.values.take(rows, axis=1)
    return _frame(values, part.labels[rows], weights, leaves, first_row + rows, batch_of[leaves])


def leaves_in(batch: pd.DataFrame) -> Iterator[tuple[int, Part]]:
    """Each leaf's place among the open ones, with its rows in the order of the table."""
    labels, weights, leaves, rows = (batch[name].to_numpy() for name in list(_EXTRAS)[:-1])
    columns = [batch[name].to_numpy() for name in batch.columns if name not in _EXTRAS]
    order = np.lexsort((rows, leaves))
    found, starts = np.unique(leaves[order], return_index=True)
    for leaf, some in zip(found.tolist(), np.split(order, starts)[1:], strict=True):
        values = np.stack([column[some] for column in columns])
        yield leaf, Part(values, labels[some].astype(float), weights[some], rows[some], {})
