"""A column as its distinct values and, for each row, which of them it holds.

All cleaning and parsing then works on the distinct values alone.
"""

from collections.abc import Sequence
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
    """A dictionary-encoded column, with the number of rows that hold each distinct value."""

    values: pa.Array
    positions: NDArray[Any]
    """For each row, its value's position. A missing value has the position after the last."""
    counts: NDArray[np.int64]

    def as_list(self) -> list[Value | None]:
        values = self.values.to_pylist()
        if pa.types.is_temporal(self.values.type):
            return [as_text(value) for value in values]
        return [None if value != value else value for value in values]

    def expand(
        self, codes: Sequence[float] | NDArray[np.float64], out: NDArray[np.float64]
    ) -> None:
        """Write to ``out`` each row's code, given one code per distinct value. Missing is NaN."""
        padded = np.empty(len(codes) + 1)
        padded[:-1] = codes
        padded[-1] = np.nan
        if self.positions.dtype == np.uint16:
            take_codes(padded, self.positions, out)
        else:
            padded.take(self.positions, out=out, mode="clip")

    def example_rows(self) -> NDArray[np.int64]:
        """The index of one row that holds each distinct value, or 0 if no row does."""
        rows = np.zeros(len(self.values) + 1, np.int64)
        rows[self.positions] = np.arange(len(self.positions))
        return rows

    def first_row(self, chosen: NDArray[np.bool_]) -> int:
        """The index of the first row whose value is among the ``chosen`` distinct values."""
        return int(np.argmax(np.append(chosen, False)[self.positions]))


def distinct_of(cells: Cells) -> Distinct:
    """Dictionary-encode a column, by its declared categories or else by the values that occur."""
    data = cells.data
    if isinstance(data, np.ndarray):
        data = pa.chunked_array([pa.array(data, from_pandas=True)])
    is_plain_text = is_text(data.type) and cells.repeats is None
    if is_plain_text and (encoded := dictionary_encode_strings(data)):
        return Distinct(*encoded)
    if not pa.types.is_dictionary(data.type):
        data = pc.dictionary_encode(data)
    elif data.num_chunks > 1:
        data = pa.chunked_array(map(_without_null_entry, data.chunks)).unify_dictionaries()
    if not data.num_chunks:
        empty = np.empty(0, np.int64)
        return Distinct(pa.array([], data.type.value_type), empty, empty)
    chunks = data.chunks
    values = chunks[-1].dictionary
    start = 0
    is_narrow = len(values) < 2**16 and cells.repeats is None and suits_kernels(len(data))
    positions: NDArray[Any] = np.empty(len(data), np.uint16 if is_narrow else np.int64)
    for chunk in chunks:
        indices = chunk.indices
        part = positions[start : start + len(indices)]
        start += len(indices)
        part[:] = stored_values(indices)
        if indices.null_count:
            np.putmask(part, missing_mask(indices), len(values))
    if is_narrow:
        counts = np.zeros(len(values) + 1, np.int64)
        count_indices(positions, counts)
    else:
        counts = np.bincount(positions, cells.repeats, len(values) + 1)
    return Distinct(values, positions, counts[:-1].astype(np.int64, copy=False))


def _without_null_entry(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    """Move a dictionary's null entry into the indices, so that Arrow can unify the dictionary."""
    if not chunk.dictionary.null_count:
        return chunk
    values = chunk.dictionary.drop_null()
    indices = pc.index_in(chunk.dictionary, values).take(chunk.indices).cast(chunk.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=chunk.type.ordered)
