"""A column as its distinct values and, for each row, which of them it holds.

All cleaning and parsing then works on the distinct values alone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow.codebook.frames.cells import Cells, is_text
from hedgerow.codebook.parse.strings import (
    count_indices,
    dictionary_encode_strings,
    suits_kernels,
    take_codes,
)
from hedgerow.io.cells import as_text, missing_mask, stored_values
from hedgerow.schema import Value


@dataclass(frozen=True)
class Distinct:
    values: pa.Array
    positions: NDArray[Any]
    """For each row, its value's position. A missing value has the position after the last."""
    counts: NDArray[np.int64]

    def as_list(self) -> list[Value | None]:
        values = self.values.to_pylist()
        if pa.types.is_temporal(self.values.type):
            return [as_text(value) for value in values]
        return [None if value != value else value for value in values]

    def expand(self, codes: Any, out: NDArray[np.float64]) -> None:
        """Give each row the code of its value, and each missing value NaN."""
        padded = np.empty(len(codes) + 1)
        padded[:-1], padded[-1] = codes, np.nan
        if self.positions.dtype == np.uint16:
            take_codes(padded, self.positions, out)
        else:
            padded.take(self.positions, out=out, mode="clip")

    def some_rows(self) -> NDArray[np.int64]:
        """For each value that occurs, one of the rows that hold it."""
        rows = np.zeros(len(self.values) + 1, np.int64)
        rows[self.positions] = np.arange(len(self.positions))
        return rows

    def first_row(self, chosen: NDArray[np.bool_]) -> int:
        return int(np.argmax(np.append(chosen, False)[self.positions]))


def distinct_of(cells: Cells) -> Distinct:
    """The declared values of a column if it has them, and otherwise those that occur."""
    data = cells.data
    if isinstance(data, np.ndarray):
        data = pa.chunked_array([pa.array(data, from_pandas=True)])
    if (
        is_text(data.type)
        and cells.repeats is None
        and (numbered := dictionary_encode_strings(data))
    ):
        return Distinct(*numbered)
    if not pa.types.is_dictionary(data.type):
        data = pc.dictionary_encode(data)
    elif data.num_chunks > 1:
        data = pa.chunked_array(map(_without_null_entry, data.chunks)).unify_dictionaries()
    if not data.num_chunks:
        return Distinct(
            pa.array([], data.type.value_type), np.empty(0, np.int64), np.empty(0, np.int64)
        )
    chunks = data.chunks
    values, start = chunks[-1].dictionary, 0
    is_narrow = len(values) < 2**16 and cells.repeats is None and suits_kernels(len(data))
    positions: NDArray[Any] = np.empty(len(data), np.uint16 if is_narrow else np.int64)
    for chunk in chunks:
        indices = chunk.indices
        part, start = positions[start : start + len(indices)], start + len(indices)
        part[:] = stored_values(indices)
        if indices.null_count:
            np.putmask(part, missing_mask(indices), len(values))
    if is_narrow:
        count_indices(positions, counts := np.zeros(len(values) + 1, np.int64))
    else:
        counts = np.bincount(positions, cells.repeats, len(values) + 1)
    return Distinct(values, positions, counts[:-1].astype(np.int64, copy=False))


def _without_null_entry(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    """The same cells, with nulls only in the indices. Arrow cannot unify other dictionaries."""
    if not chunk.dictionary.null_count:
        return chunk
    values = chunk.dictionary.drop_null()
    indices = pc.index_in(chunk.dictionary, values).take(chunk.indices).cast(chunk.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=chunk.type.ordered)
