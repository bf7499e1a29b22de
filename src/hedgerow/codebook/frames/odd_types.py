"""Rarer types of column, turned into the common Arrow types or refused."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import quote
from hedgerow.io.cells import as_column, as_text_array, missing_mask
from hedgerow.schema import SECONDS_A_DAY

_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
"""The memory layout of an SQL interval in Arrow."""
_READ_AS_TEXT = (
    pa.types.is_string_view,
    pa.types.is_decimal,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)
"""Tests for the Arrow types of declared categories that must be converted to plain text."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>$")


class UnreadableTypeError(Exception):
    """An error that says why a column's type cannot be read. The caller adds its name and type."""


def from_objects(cells: Sequence[Any]) -> pa.Array:
    """Convert Python values to an Arrow array, of text unless they share a type that Arrow has."""
    column = as_column(cells)
    if pa.types.is_string(column.type):
        refuse_addresses(cells)
    return column


def refuse_addresses(cells: Sequence[Any]) -> None:
    """Refuse objects whose only text is their memory address, which no later run would match."""
    one_of_each_type = dict(zip(map(type, cells), cells, strict=True))
    for example in one_of_each_type.values():
        if not isinstance(example, str) and _ADDRESS.search(str(example)):
            raise UnreadableTypeError(
                f"it holds objects of the class {quote(type(example).__name__)}, which have no "
                "text but their address in memory"
            )


def unwrapped(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode run-end, view and extension types to plain types that Arrow's functions take."""
    kind = data.type
    if pa.types.is_run_end_encoded(kind):
        return unwrapped(pc.run_end_decode(data))
    if pa.types.is_string_view(kind):
        return data.cast(pa.large_string())
    if pa.types.is_dictionary(kind) and any(test(kind.value_type) for test in _READ_AS_TEXT):
        spelled = pa.dictionary(kind.index_type, pa.string(), kind.ordered)
        return pa.chunked_array(map(_with_text_values, data.chunks), spelled)
    extension = getattr(kind, "extension_name", "")
    if extension == "arrow.opaque":
        raise UnreadableTypeError("only the program that wrote it knows what its bytes mean")
    if extension == "arrow.bool8":
        return data.cast(kind.storage_type).cast(pa.bool_())
    return data


def _with_text_values(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    values = as_text_array(chunk.dictionary)
    return pa.DictionaryArray.from_arrays(chunk.indices, values, ordered=chunk.type.ordered)


def interval_as_duration(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert SQL intervals to durations. Arrow has no cast between the two."""
    chunks = []
    for chunk in filter(len, data.chunks):
        parts = np.frombuffer(chunk.buffers()[1], _INTERVAL, chunk.offset + len(chunk))
        parts = parts[chunk.offset :]
        missing = missing_mask(chunk) if chunk.null_count else np.zeros(len(chunk), np.bool_)
        if parts["months"][~missing].any():
            raise UnreadableTypeError("it counts months or years, which have no fixed length")
        whole_days = parts["days"].astype(np.int64) * SECONDS_A_DAY * 10**6
        microseconds = whole_days + parts["nanoseconds"] // 1000
        chunks.append(pa.array(microseconds, pa.duration("us"), mask=missing))
    return pa.chunked_array(chunks, pa.duration("us"))
