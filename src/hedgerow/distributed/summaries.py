"""A column's distinct cells with their counts, which can be merged across partitions.

Beyond a cap, a summary keeps the cells with the lowest hashes, with exact counts. That is a fair
sample, and is the same however the rows were partitioned.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from hedgerow._runtime.jit import Ints
from hedgerow.codebook.frames.cells import Cells, form_of
from hedgerow.distributed.passes import with_known_size
from hedgerow.io.cells import as_column, as_text

CAP = 20_000
"""The distinct cells kept in a first pass. A column that needs more gets a second pass."""


@with_known_size
@dataclass(frozen=True)
class Summary:
    values: pa.Array
    """The distinct cells. A null stands for the missing values."""
    counts: Ints
    declared: bool
    whole: bool
    """Whether every distinct cell is here."""
    delimiter: bytes | None
    dtype: str | None
    """The name of the NumPy type, if the column was an array of numbers."""
    ordered: bool = False

    def cells(self, name: str) -> Cells:
        data = pa.chunked_array([self.values])
        if self.declared:  # a declared category that never occurs has a count of 0
            codes = pc.dictionary_encode(self.values)
            array = pa.DictionaryArray.from_arrays(
                codes.indices, codes.dictionary, ordered=self.ordered
            )
            data = pa.chunked_array([array])
        elif self.dtype:
            data = self.values.to_numpy(zero_copy_only=False).astype(self.dtype)
        return Cells(name, data, range(1, len(data) + 1), self.delimiter, self.counts)


def summarise(cells: Cells, cap: int) -> Summary:
    data = cells.data
    dtype = None
    if isinstance(data, np.ndarray):
        dtype = data.dtype.name
        data = pa.chunked_array([pa.array(data, from_pandas=True)])
    declared = form_of(cells) == "declared"
    dictionaries = [chunk.dictionary for chunk in data.chunks] if declared else []
    parts = [(values, np.zeros(len(values), np.int64)) for values in dictionaries]
    counted = pc.value_counts(data.cast(data.type.value_type) if declared else data)
    parts.append((counted.field("values"), counted.field("counts").to_numpy()))
    ordered = declared and data.type.ordered
    summaries = [Summary(*part, declared, True, cells.delimiter, dtype, ordered) for part in parts]
    return merge(summaries, cap)


def merge(parts: list[Summary], cap: int) -> Summary:
    filled = [part for part in parts if part.values.null_count < len(part.values)] or parts[:1]
    kinds = {str(part.values.type).removeprefix("large_") for part in filled}
    arrays = [part.values for part in parts]
    if len(kinds) > 1:  # say, whole numbers in one partition and fractions or text in another
        types = [part.values.type for part in filled]
        if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
            arrays = [array.cast(pa.float64(), safe=False) for array in arrays]
        else:
            arrays = list(map(_as_texts, arrays))
    kind = next(a.type for a, part in zip(arrays, parts, strict=True) if part is filled[0])
    arrays = [pa.nulls(len(a), kind) if a.null_count == len(a) else a.cast(kind) for a in arrays]
    weights = np.concatenate([part.counts for part in parts])
    if kind == pa.null():
        values, indices = pa.nulls(1, pa.string()), np.zeros(len(weights), np.int64)
    else:
        encoded = pc.dictionary_encode(pa.concat_arrays(arrays), null_encoding="encode")
        values, indices = encoded.dictionary, encoded.indices.to_numpy()
    counts = np.bincount(indices, weights, len(values)).astype(np.int64)
    whole = all(part.whole for part in parts)
    declared = all(part.declared for part in filled)
    if len(values) > cap and not declared:
        kept = _lowest_hashes(values, cap)
        values, counts = values.take(kept), counts[kept]
        whole = False
    dtypes = [part.dtype for part in parts if len(part.values)]
    dtype = np.result_type(*dtypes).name if dtypes and all(dtypes) else None
    ordered = all(part.ordered for part in filled)
    return Summary(values, counts, declared, whole, filled[0].delimiter, dtype, ordered)


def _as_texts(cells: pa.Array) -> pa.Array:
    return as_column([None if cell is None else as_text(cell) for cell in cells.to_pylist()])


def _lowest_hashes(values: pa.Array, cap: int) -> Ints:
    hashes = hash_array(values.to_numpy(zero_copy_only=False), categorize=False)
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        # A single 02134 makes a column categorical, so such cells are kept before all others.
        zero_led = pc.match_substring_regex(values, r"^\s*0[0-9]+\s*$").fill_null(False)
        hashes[zero_led.to_numpy(zero_copy_only=False)] >>= np.uint64(40)
    return np.sort(np.argpartition(hashes, cap)[:cap])
