"""One column of any dataframe library, reduced to the few forms that the codebook reads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.frames.odd_types import (
    UnreadableTypeError,
    from_objects,
    interval_as_duration,
    refuse_addresses,
    unwrapped,
)
from hedgerow.codebook.parse.float32 import widen_if_float32, widened
from hedgerow.errors import DataError, quote
from hedgerow.io.cells import as_column, as_text, as_text_array, pandas_cells

Form = Literal["number", "date", "time", "duration", "text", "boolean", "declared"]

_LONG_COLUMN = 30_000  # Threads on fewer rows would only wait for the interpreter's lock.
_PANDAS_TEXT = ("str", "string", "string[pyarrow]", "large_string[pyarrow]")
_TYPES: dict[Form, list[pa.DataType]] = {
    "text": [pa.string(), pa.large_string()],
    "declared": [pa.dictionary(pa.int8(), pa.string())],
    "date": [pa.timestamp("s"), pa.date32(), pa.date64()],
    "time": [pa.time32("s"), pa.time64("us")],
    "duration": [pa.duration("s")],
    "boolean": [pa.bool_()],
}
_FORMS = {kind.id: form for form, kinds in _TYPES.items() for kind in kinds}
"""The form of each Arrow type id. A type's unit, zone and values do not change its id."""


@dataclass(frozen=True)
class Cells:
    """The raw values of one column, with its name and what is known of its origin."""

    name: str
    data: Any
    """A NumPy array of numbers, or Arrow data of any type."""
    row_numbers: Sequence[int] | NDArray[np.int64]
    """Each row's number in messages: its position in the user's table, from 1."""
    delimiter: bytes | None = None
    """The file's delimiter, if the column is from a file that states no types."""
    repeats: NDArray[np.int64] | None = None
    """The number of rows that each cell stands for, if the cells summarise a larger column."""
    exact: bool = False
    """Whether the cells are labels given apart from the table, which are taken exactly."""
    source: Any = None
    """The column in the user's own library. It is kept only for a target."""
    value_labels: Mapping[Any, str] | None = None
    """The label of each code that has one, for a column from SPSS or Stata."""

    def count(self, chosen: NDArray[np.bool_] | None = None) -> int:
        """Count the rows that the ``chosen`` cells stand for. By default all cells count."""
        if self.repeats is None:
            return len(self.data) if chosen is None else int(np.count_nonzero(chosen))
        return int(self.repeats.sum() if chosen is None else self.repeats[chosen].sum())

    def value(self, row: int) -> Any:
        cell = self.data[row]
        return cell.item() if isinstance(cell, np.generic) else cell.as_py()

    def at(self, row: int) -> str:
        """The start of an error message about one cell: its column, row number and value."""
        position = f", row {self.row_numbers[row]}" if self.repeats is None else ""
        return f"Column {quote(self.name)}{position}: {quote(self.value(row))}"

    def take(self, rows: NDArray[np.int64]) -> Self:
        numbers = np.asarray(self.row_numbers)[rows]
        return replace(self, data=self.data.take(rows), row_numbers=numbers, source=None)


def column_pool(n_jobs: int | None, n_rows: int, n_columns: int) -> ThreadPool:
    """A thread pool for reading a table's columns. It has one thread if they are short."""
    return ThreadPool(n_jobs, n_rows * n_columns if n_rows >= _LONG_COLUMN else 0)


def library_of(value: Any) -> str:
    """The name of the library, such as "pandas", that a value is from, or "". It imports none."""
    cls: type = type(value)
    return _library(cls)


@lru_cache(256)
def _library(cls: type) -> str:
    packages = {kind.__module__.partition(".")[0] for kind in cls.__mro__}
    return next(iter(packages & {"pandas", "polars", "pyarrow", "scipy", "dask"}), "")


class ArrowColumn(NamedTuple):
    """A column of an Arrow table with its field, whose metadata may refine the type."""

    cells: pa.Array | pa.ChunkedArray
    field: pa.Field


def as_data(column: Any, name: str, stored_numbers: bool = False) -> Any:
    """Convert a column of any library to NumPy numbers or Arrow data, or raise a ``DataError``.

    ``stored_numbers`` keeps float32 values, durations and Arrow's periods as the stored numbers.
    """
    try:
        return _converted(column, name, stored_numbers)
    except (UnreadableTypeError, pa.ArrowException, NotImplementedError, OverflowError) as error:
        if isinstance(error, MemoryError):
            raise
        cells = column.cells if isinstance(column, ArrowColumn) else column
        kind = getattr(cells, "dtype", None) or getattr(cells, "type", "object")
        raise DataError(
            f"Column {quote(name)}, of the type {kind}, cannot be read: {str(error).rstrip('.')}. "
            "Convert it, or give it the kind 'ignore' (kinds= or --ignore)."
        ) from None


def _converted(column: Any, name: str, stored_numbers: bool) -> Any:
    library = library_of(column)
    if library == "pandas":
        column = _from_series(column)
    elif library == "polars":
        column = _from_polars(column)
    elif library == "pyarrow" or isinstance(column, ArrowColumn):
        column, field = (column, pa.field(name, column.type)) if library else column
        if not stored_numbers:
            column = pandas_cells(column, field) or column

    if isinstance(column, np.ndarray):
        if column.dtype.kind == "c":
            raise DataError(f"Complex data not supported, as in column {quote(name)}.")
        if column.dtype.kind in "fiu" and np.ma.isMaskedArray(column):
            column = pa.array(np.ma.getdata(column), mask=np.ma.getmaskarray(column))
        elif column.dtype.kind in "fiu":
            return widen_if_float32(column, stored_numbers)
        elif column.dtype.kind in "Mm":
            column = pa.array(column.astype(f"{column.dtype.kind}8[us]"))
        else:
            column = _as_strings(column) or column.tolist()
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = from_objects(list(column))
    data = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if is_text(data.type):
        return data
    data = unwrapped(data)
    if stored_numbers and pa.types.is_duration(data.type):
        return seconds_of(data)
    if not stored_numbers and pa.types.is_float32(data.type):
        return widened(data.to_numpy())
    return _simplify(data)


def _as_strings(column: NDArray[Any]) -> pa.Array | None:
    """Convert an object array of text and missing values to Arrow, or return None for any other."""
    if column.dtype.kind == "O" and type(column) is np.ndarray and str in map(type, column[:9]):
        with suppress(pa.ArrowException, TypeError, ValueError):
            return pa.array(column, pa.string(), from_pandas=True)
    return None


def _from_polars(series: Any) -> Any:
    kind = type(series.dtype).__name__
    if kind in ("Object", "Int128", "UInt128"):  # Arrow has no such types
        return series.to_list()
    # Unlike an Enum, a polars Categorical declares neither its values nor their order.
    return (series.cast(str) if kind == "Categorical" else series).to_arrow()


def _from_series(series: Any) -> Any:
    if isinstance(dtype := series.dtype, np.dtype):
        return series.to_numpy()
    array = getattr(series, "array", series)  # a Categorical is its own array
    if dtype.name == "category":
        codes = array.codes
        indices = pa.array(codes, mask=codes < 0 if codes.min(initial=0) < 0 else None)
        return pa.DictionaryArray.from_arrays(
            indices, _declared_categories(dtype.categories), ordered=bool(dtype.ordered), safe=False
        )
    if dtype.name.startswith(("period", "interval", "Sparse")):
        return series.tolist()
    return array.__arrow_array__() if _is_arrow_text(dtype) else pa.array(array)


def _is_arrow_text(dtype: Any) -> bool:
    return getattr(dtype, "storage", "") == "pyarrow" and dtype.name in _PANDAS_TEXT


def index_labels(index: Any) -> list[Any]:
    """The labels of a pandas Index as a list. Its own ``tolist`` is slow on Arrow's strings."""
    if _is_arrow_text(index.dtype) and not (texts := index.array.__arrow_array__()).null_count:
        return texts.to_pylist()
    return index.tolist()


def _declared_categories(categories: Any) -> pa.Array:
    """Convert the categories of a pandas Categorical to an Arrow array."""
    if _is_arrow_text(categories.dtype) and (texts := categories.array.__arrow_array__()):
        return texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    declared = categories.tolist()
    refuse_addresses(declared)
    basic = all(isinstance(value, str | int | float) for value in declared)
    return as_column(declared if basic else list(map(as_text, declared)))


def _simplify(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast Arrow data to one of the few types that have a ``Form``."""
    kind = data.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return data
    if kind == pa.month_day_nano_interval():
        return interval_as_duration(data)
    if pa.types.is_decimal(kind):  # through text, which rounds correctly
        return data.cast(pa.string()).cast(pa.float64())
    if pa.types.is_time(kind):
        return data.cast(pa.time64("us"), safe=False)
    if pa.types.is_duration(kind):
        return data.cast(pa.duration("us"), safe=False)
    if kind.id in _FORMS:
        return data
    return pa.chunked_array([as_text_array(data)])


def is_text(kind: pa.DataType) -> bool:
    return _FORMS.get(kind.id) == "text"


def form_of(cells: Cells) -> Form:
    """The form in which a column is stored, such as "number", "text" or "declared" categories."""
    if isinstance(cells.data, np.ndarray):
        return "number"
    return _FORMS.get(cells.data.type.id, "number")


def seconds_of(data: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Convert dates to seconds since 1970, and times of day or durations to seconds."""
    if _FORMS.get(data.type.id) == "date":
        data = data.cast(pa.timestamp("us", getattr(data.type, "tz", None)), safe=False)
    elif pa.types.is_duration(data.type):
        data = data.cast(pa.duration("us"), safe=False)
    return data.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
