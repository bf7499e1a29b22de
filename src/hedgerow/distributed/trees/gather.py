"""Bringing together, with Dask's shuffle, the rows of each leaf that may still be split.

That shuffle goes through the workers' disks, and takes one task for each partition and each batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints, Records
from hedgerow.distributed.passes import Lazy, later, runs_within, shared
from hedgerow.distributed.reading import Partition
from hedgerow.tree.model import Tree


class Upper(NamedTuple):
    """The upper levels of a tree, in breadth-first order, and the leaves still to be grown."""

    tree: Tree
    sizes: Floats
    """The rows at each open leaf, counting a row with a missing value in every branch it takes."""
    open: Ints
    """The leaves that may still be split."""


def routed(tree: Tree, values: Floats, wanted: Ints) -> tuple[Ints, Ints, Floats]:
    """Route rows down a tree, and keep those that reach one of the ``wanted`` leaves.

    Returns their indices, their leaves' positions in ``wanted``, and their shares in those leaves.
    """
    slot_of = np.full(len(tree), -1)
    slot_of[wanted] = np.arange(len(wanted))
    rows, nodes, shares = tree.destinations(values)
    kept = np.flatnonzero(slot_of[nodes] >= 0)
    return rows[kept], slot_of[nodes[kept]], shares[kept]


def batches_of(
    parts: list[Lazy], first_rows: Ints, upper: Upper, most_rows: int
) -> tuple[list[Lazy], list[Lazy]]:
    """Shuffle the rows into lazy batches that each hold all the rows of some open leaves.

    Rows of no weight are left out. Also returns the tasks that feed the shuffle, for counting
    progress.
    """
    runs = runs_within(upper.sizes, 1.5 * most_rows)
    batch_of = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    plan = shared((upper, batch_of))
    labelled = [
        later(_assign_batches, part, plan, first_row=int(first))
        for part, first in zip(parts, first_rows, strict=True)
    ]
    empty = _frame(np.empty(0, _packed(len(upper.tree.schema.features))), batch_of[:0])
    frame = dd.from_delayed(labelled, empty, verify_meta=False)
    return frame.set_index("batch", divisions=list(range(len(runs) + 1))).to_delayed(), labelled


def _packed(n_features: int) -> np.dtype[np.void]:
    """The record type that packs a row into one cell, as the shuffle is slow for many columns."""
    extras = {"weight": np.float64, "row": np.int64, "leaf": np.uint32, "label": np.float64}
    return np.dtype([("values", np.float64, (n_features,)), *extras.items()])


def _frame(records: Records, batches: Ints) -> pd.DataFrame:
    starts = np.arange(len(records) + 1) * records.itemsize
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(records.view(np.uint8))]
    cells = pa.Array.from_buffers(pa.large_binary(), len(records), buffers)
    return pd.DataFrame(
        {"packed": pd.arrays.ArrowExtensionArray(cells), "batch": batches}, copy=False
    )


def _assign_batches(part: Partition, plan: tuple[Upper, Ints], first_row: int) -> pd.DataFrame:
    upper, batch_of = plan
    rows, leaves, shares = routed(upper.tree, part.values, upper.open)
    weights = part.weights[rows] * shares
    kept = weights > 0
    rows = rows[kept]
    records = np.empty(len(rows), _packed(len(part.values)))
    for feature, codes in enumerate(part.values):
        records["values"][:, feature] = codes[rows]
    records["weight"] = weights[kept]
    records["row"] = first_row + rows
    records["leaf"] = leaves[kept]
    records["label"] = part.labels[rows]
    return _frame(records, batch_of[leaves[kept]])


def leaves_in(batch: pd.DataFrame, n_features: int) -> Iterator[tuple[int, Partition]]:
    """Unpack a batch: yield each leaf's index among the open leaves, and its rows in order."""
    if not len(batch):
        return
    kind = _packed(n_features)
    cells = pa.table(batch[["packed"]])["packed"].cast(pa.binary(kind.itemsize)).combine_chunks()
    records = np.frombuffer(cells.buffers()[1], kind)[cells.offset :][: len(cells)]
    order = np.lexsort((records["row"], records["leaf"]))
    found, starts = np.unique(records["leaf"][order], return_index=True)
    for leaf, some in zip(found.tolist(), np.split(order, starts[1:]), strict=True):
        values = np.stack([codes[some] for codes in records["values"].T])
        labels, weights, rows = (records[name][some] for name in ("label", "weight", "row"))
        yield leaf, Partition(values, labels.astype(float), weights, rows, {})
