"""Python values as Arrow columns, and the marks that readers leave on a column."""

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

TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
"""A numeral whose point may separate decimals or thousands."""

_WHOLE_TYPES = {pa.from_numpy_dtype(code).id: np.dtype(code) for code in "bBhHiIqQ"}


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


def among_text(cell: Any) -> str:
    """Like ``as_text``, but a typed 1.125 becomes 1.1250, which nobody can read as thousands."""
    text = as_text(cell)
    return (
        f"{text}0" if isinstance(cell, float | np.floating) and TWO_WAYS.fullmatch(text) else text
    )


def missing_mask(chunk: pa.Array) -> NDArray[np.bool_]:
    """A flag for each null of a chunk, or an empty array if it has none."""
    if not chunk.null_count:
        return np.empty(0, np.bool_)
    # NumPy unpacks bits many times as fast as Arrow.
    first, skipped = divmod(chunk.offset, 8)
    valid = np.frombuffer(chunk.buffers()[0], np.uint8)[first : first + len(chunk) // 8 + 2]
    return np.unpackbits(~valid, bitorder="little")[skipped : skipped + len(chunk)].view(np.bool_)


def stored_values(chunk: pa.Array) -> NDArray[Any]:
    """A view of a chunk of whole numbers. Where one is null, it holds anything."""
    dtype = _WHOLE_TYPES[chunk.type.id]
    return np.frombuffer(chunk.buffers()[1] or b"", dtype, chunk.offset + len(chunk))[
        chunk.offset :
    ]


def pandas_cells(cells: pa.Array | pa.ChunkedArray, field: pa.Field) -> list[Any] | None:
    """pandas' periods or intervals, which Arrow holds as numbers. None for any other column."""
    if isinstance(cells.type, pa.ExtensionType):
        name, settings = cells.type.extension_name.encode(), cells.type.__arrow_ext_serialize__()
    else:  # until pandas has told Arrow of its types, only the field's metadata marks them
        marks = field.metadata or {}
        name, settings = marks.get(b"ARROW:extension:name"), marks.get(b"ARROW:extension:metadata")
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
    """Keep the cells' type if they share one, and otherwise turn them all into text."""
    types = set(map(type, cells))
    # Arrow would join these without a word, dropping the time of day or making True a number.
    lossy = {dt.date, dt.datetime} <= types or (bool in types and types & {int, float})
    if not lossy:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            pass
    texts = [
        None if is_missing(cell) else among_text(cell).encode(errors="replace") for cell in cells
    ]
    return pa.array(texts, pa.string())
