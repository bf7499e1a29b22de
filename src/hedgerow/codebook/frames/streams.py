"""Tables that come through the Arrow stream interface, such as DuckDB's relations."""

from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from hedgerow.codebook.frames.cells import library_of
from hedgerow.errors import DataError

_TABLE_OF_READER: WeakKeyDictionary[pa.RecordBatchReader, pa.Table] = WeakKeyDictionary()
"""The rows of each live reader. A reader gives them only once, and one call may need them twice."""


def is_stream(value: Any) -> bool:
    """Whether a value is an Arrow stream, and not from a library that has its own faster path."""
    if isinstance(value, pa.RecordBatchReader):
        return True
    return hasattr(type(value), "__arrow_c_stream__") and not library_of(value)


def read_once(table: Any) -> Any:
    """Read an Arrow stream into a table that can be used again. Return other tables unchanged.

    A second reading of a stream may give no rows, or those of a query in another order.
    """
    return read_stream(table) if is_stream(table) else table


def read_stream(stream: Any) -> pa.Table:
    """Read all the record batches of a stream into a table."""
    try:
        if not isinstance(stream, pa.RecordBatchReader):
            return pa.RecordBatchReader.from_stream(stream).read_all()
        if stream not in _TABLE_OF_READER:
            _TABLE_OF_READER[stream] = stream.read_all()
        return _TABLE_OF_READER[stream]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise DataError(
            f"The {type(stream).__name__} cannot be read as a table of Arrow's types ({error})."
        ) from None


def read_column_stream(stream: Any) -> pa.ChunkedArray:
    """Read a stream of one column, given as that column or as a table."""
    cells = pa.chunked_array(stream)
    if not pa.types.is_struct(cells.type):
        return cells
    if cells.type.num_fields != 1:
        raise DataError(f"y should be one column, but it has {cells.type.num_fields}.")
    return cells.flatten()[0]
