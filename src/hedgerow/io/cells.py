"""Converting Python values to Arrow columns, and the metadata that readers put on a column."""

import datetime as dt
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow.errors import DataError, quote

UNTYPED = b"hedgerow.untyped"
"""Field metadata on a column from a text file, whose type nobody has stated.

Its value is the file's delimiter.
"""

VALUE_LABELS = b"hedgerow.value_labels"
"""Field metadata on a column from SPSS or Stata: JSON pairs of a code and its label."""

AMBIGUOUS_NUMERAL = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
"""A numeral whose point may separate decimals or thousands."""

EXACT_INTEGERS = 2**53
"""The magnitude beyond which a float64 cannot hold every integer."""

_INTEGER_TYPES = {pa.from_numpy_dtype(code).id: np.dtype(code) for code in "bBhHiIqQ"}


def is_missing(cell: Any) -> bool:
    """Whether a Python value is None, NaN, or pandas' NA or NaT."""
    if isinstance(cell, float | np.floating | np.datetime64):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def as_text(cell: Any) -> str:
    """Spell a value as a clean CSV file would, so that 2.0 and "2" are one category."""
    if isinstance(cell, float | np.floating) and cell.is_integer() and -1e16 < cell < 1e16:
        return str(int(cell))
    if isinstance(cell, dt.datetime) and cell.time() == dt.time() and not cell.tzinfo:
        return str(cell.date())
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def as_text_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert Arrow data of any type to strings with ``as_text``. Nulls stay null."""
    texts = [None if cell is None else as_text(cell) for cell in cells.to_pylist()]
    return pa.array(texts, pa.string())


def as_unambiguous_text(cell: Any) -> str:
    """Spell a value as text, with the float 1.125 as 1.1250 so that it cannot be read as 1125."""
    text = as_text(cell)
    is_ambiguous = isinstance(cell, float | np.floating) and AMBIGUOUS_NUMERAL.fullmatch(text)
    return f"{text}0" if is_ambiguous else text


def missing_mask(chunk: pa.Array) -> NDArray[np.bool_]:
    """A flag for each null of a chunk, or an empty array if it has none."""
    if not chunk.null_count:
        return np.empty(0, np.bool_)
    # NumPy unpacks bits many times as fast as Arrow.
    first, skipped = divmod(chunk.offset, 8)
    valid = np.frombuffer(chunk.buffers()[0], np.uint8)[first : first + len(chunk) // 8 + 2]
    return np.unpackbits(~valid, bitorder="little")[skipped : skipped + len(chunk)].view(np.bool_)


def stored_values(chunk: pa.Array) -> NDArray[Any]:
    """View an Arrow array of integers as NumPy, without a copy. A null's value is arbitrary."""
    dtype = _INTEGER_TYPES[chunk.type.id]
    values = np.frombuffer(chunk.buffers()[1] or b"", dtype, chunk.offset + len(chunk))
    return values[chunk.offset :]


def pandas_cells(cells: pa.Array | pa.ChunkedArray, field: pa.Field) -> list[Any] | None:
    """Rebuild pandas' periods or intervals from Arrow's numbers. None for any other column."""
    if isinstance(cells.type, pa.ExtensionType):
        name = cells.type.extension_name.encode()
        settings = cells.type.__arrow_ext_serialize__()
    else:  # until pandas has told Arrow of its types, only the field's metadata marks them
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name")
        settings = metadata.get(b"ARROW:extension:metadata")
    if name not in (b"pandas.period", b"pandas.interval"):
        return None
    try:
        import pandas
    except ImportError:
        raise DataError(f"Column {quote(field.name)} can only be read with pandas.") from None
    options = json.loads(settings)

    def rebuilt(cell: Any) -> Any:
        if name == b"pandas.period":
            return pandas.Period(ordinal=cell, freq=options["freq"])
        return pandas.Interval(cell["left"], cell["right"], options["closed"])

    return [None if cell is None else rebuilt(cell) for cell in cells.to_pylist()]


def as_column(cells: Sequence[Any]) -> pa.Array:
    """Convert Python values to an Arrow array of their shared type, or else of text."""
    types = set(map(type, cells))
    # Arrow would silently mix these types, dropping the time of day or making True a number.
    lossy = {dt.date, dt.datetime} <= types or (bool in types and types & {int, float})
    if not lossy:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            pass
    texts = [
        None if is_missing(cell) else as_unambiguous_text(cell).encode(errors="replace")
        for cell in cells
    ]
    return pa.array(texts, pa.string())
