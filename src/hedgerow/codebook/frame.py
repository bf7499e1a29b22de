"""The dataframe boundary: whatever the user brings, as named columns of cells."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow._cells import UNTYPED, as_column, as_text
from hedgerow.codebook.spelling import fold
from hedgerow.errors import DataError, quote, quote_some


@dataclass(frozen=True)
class Cells:
    """One column as it came."""

    name: str
    data: Any
    """A NumPy array of numbers, or Arrow data of any type."""
    row_numbers: Sequence[int] | NDArray[np.int64]
    """What messages call each row: its place in the user's table, from 1."""
    delimiter: bytes | None = None
    """Set for a column from a file that states no types."""
    repeats: NDArray[np.int64] | None = None
    """For a summary of a larger column: how many rows each cell stands for."""

    def count(self, chosen: NDArray[np.bool_] | None = None) -> int:
        """The rows that some cells, or all, stand for."""
        if self.repeats is None:
            return len(self.data) if chosen is None else int(np.count_nonzero(chosen))
        return int(self.repeats.sum() if chosen is None else self.repeats[chosen].sum())

    def value(self, row: int) -> Any:
        cell = self.data[row]
        return cell.item() if isinstance(cell, np.generic) else cell.as_py()

    def at(self, row: int) -> str:
        """The start of a message about one cell."""
        place = f", row {self.row_numbers[row]}" if self.repeats is None else ""
        return f"Column {quote(self.name)}{place}: {quote(self.value(row))}"

    def take(self, rows: NDArray[np.int64]) -> Self:
        numbers = np.asarray(self.row_numbers)[rows]
        return replace(self, data=self.data.take(rows), row_numbers=numbers)


@dataclass(frozen=True)
class Frame:
    names: Sequence[str]
    n_rows: int
    fetch: Callable[[int], Any]
    """Gives a column in the user's own library. Columns that nobody asks for are not touched."""
    named: bool = True
    delimiters: Sequence[bytes | None] | None = None
    matrix: Callable[[], NDArray[Any] | None] = lambda: None
    """Gives the whole table as one array, if it holds nothing but numbers."""
    numbers: Sequence[int] | NDArray[np.int64] | None = None
    """What messages call the rows, if not 1, 2, 3 and so on."""

    def column(self, place: int) -> Cells:
        name = self.names[place]
        delimiter = self.delimiters[place] if self.delimiters else None
        return Cells(name, as_data(self.fetch(place), name), self.row_numbers, delimiter)

    def cached(self) -> "Frame":
        """The same table, converting each column only once."""
        return replace(self, fetch=cache(lambda place: self.column(place).data))

    def take(self, rows: NDArray[np.int64]) -> "Frame":
        """Some rows. Messages still call them by their numbers in this table."""

        def fetch(place: int) -> Any:
            return self.column(place).data.take(rows)

        numbers = rows + 1 if self.numbers is None else np.asarray(self.numbers)[rows]
        return Frame(self.names, len(rows), fetch, self.named, self.delimiters, numbers=numbers)

    @property
    def row_numbers(self) -> Sequence[int] | NDArray[np.int64]:
        return range(1, self.n_rows + 1) if self.numbers is None else self.numbers

    def find(self, wanted: Sequence[str], role: str = "column") -> list[int]:
        """Match names exactly, or else without regard to case and spacing."""
        places = {name: place for place, name in enumerate(self.names)}
        if all(name in places for name in wanted):
            return [places[name] for name in wanted]
        taken = set(wanted)
        loose: dict[str, list[str]] = {}
        for name in self.names:
            if name not in taken:
                loose.setdefault(fold(name), []).append(name)
        matches = [[name] if name in places else loose.get(fold(name), []) for name in wanted]
        if absent := [name for name, match in zip(wanted, matches, strict=True) if not match]:
            raise DataError(
                f"The table has no {role} {quote_some(absent)}. "
                f"Its columns are {quote_some(self.names, 20)}."
            )
        times = Counter(match[0] for match in matches)
        for name, match in zip(wanted, matches, strict=True):
            if len(match) > 1 or times[match[0]] > 1:
                raise DataError(
                    f"Cannot tell which column is {quote(name)}: names such as "
                    f"{quote_some(match)} differ only in case or spacing. Rename them."
                )
        return [places[match[0]] for match in matches]


def library_of(value: Any) -> str:
    """The library that a value's type comes from, found without importing any."""
    cls: type = type(value)
    return _library(cls)


@lru_cache(256)
def _library(cls: type) -> str:
    packages = {kind.__module__.partition(".")[0] for kind in cls.__mro__}
    return next(iter(packages & {"pandas", "polars", "pyarrow", "scipy", "dask"}), "")


def is_spread(table: Any) -> bool:
    """Whether a table lies in partitions, for a cluster."""
    return library_of(table) == "dask" or type(table).__module__ == "hedgerow.distributed.source"


def as_frame(table: Any, *, one_row: bool = False) -> Frame:
    """Wrap a table. With ``one_row``, a dict of single values or a pandas row is one too."""
    frame = table if isinstance(table, Frame) else _wrap(table, one_row)
    if len(frame.names) > limits.COLUMNS:
        raise DataError(
            f"The table has {len(frame.names):,} columns; the limit is {limits.COLUMNS:,}."
        )
    if len(set(frame.names)) < len(frame.names):
        name = Counter(frame.names).most_common(1)[0][0]
        raise DataError(f"Two columns are both named {quote(name)}, a duplicate. Rename one.")
    return frame


def single_row(table: Any) -> dict[Any, Any] | list[Any] | None:
    """The cells of a table of one row, by name or by place, where they are quick to get."""
    if type(table) is dict:
        return table
    if type(table) is np.ndarray:
        plain = table.ndim == 2 and len(table) == 1 and table.dtype.kind in "fiuO"
        return table[0].tolist() if plain else None
    if type(table) is list:
        return table[0] if len(table) == 1 and type(table[0]) in (dict, list) else None
    if library_of(table) == "pandas" and table.ndim == 2 and len(table) == 1:
        cells = dict(zip(table.columns.tolist(), table.to_numpy(object)[0].tolist(), strict=True))
        return cells if len(cells) == table.shape[1] else None
    return None


def _wrap(table: Any, one_row: bool) -> Frame:
    library = library_of(table)
    if library == "dask":
        raise DataError(
            "Only fit, predict and predict_proba take a Dask DataFrame. Here, give a part of it: "
            "call compute() or head()."
        )
    if library == "scipy":
        raise DataError("A sparse matrix is not supported: call its toarray() first.")
    if library == "pandas" and table.ndim == 2:
        return _from_pandas(table)
    if library == "pandas" and one_row and all(isinstance(key, str) for key in table.index):
        return _from_records([table.to_dict()])
    if library == "polars" and hasattr(table, "collect_schema"):
        table = table.lazy().collect()
        return Frame(table.columns, table.height, table.to_series)
    if isinstance(table, pa.Table | pa.RecordBatch):
        marks = [(field.metadata or {}).get(UNTYPED) for field in table.schema]
        return Frame(table.schema.names, table.num_rows, table.column, delimiters=marks)
    if isinstance(table, Mapping):
        if not any(map(_is_sequence, table.values())):
            return _from_records([table])
        return _from_columns(table)
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return _from_records(table)
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise DataError(f"Expected a table, but got {quote(table)}. Open files with read_table.")
    return _from_array(table)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _from_pandas(table: Any) -> Frame:
    labels = table.columns.tolist()
    named = labels != list(range(len(labels)))
    names = [str(label) if named else f"x{label}" for label in labels]

    def matrix() -> NDArray[Any] | None:
        return table.to_numpy() if all(kind == np.float64 for kind in table.dtypes) else None

    return Frame(names, len(table), lambda place: table[labels[place]], named, matrix=matrix)


def _from_columns(table: Mapping[Any, Any]) -> Frame:
    columns = list(table.values())
    lengths = [len(column) if _is_sequence(column) else -1 for column in columns]
    for name, length in zip(table, lengths, strict=True):
        if length != max(lengths):
            raise DataError(f"Column {quote(name)} should be a list of {max(lengths):,} values.")
    return Frame(list(map(str, table)), lengths[0], columns.__getitem__)


def _from_records(records: Sequence[Any]) -> Frame:
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DataError(f"Row {number} should be a dict like row 1, not {quote(record)}.")
    keys = list({key: None for record in records for key in record})

    def fetch(place: int) -> list[Any]:
        return [record.get(keys[place]) for record in records]

    return Frame(list(map(str, keys)), len(records), fetch)


def _from_array(table: Any) -> Frame:
    if isinstance(table, np.ma.MaskedArray) and table.ndim == 2:
        table = table.tolist()  # masked cells become None
    # Asked to choose, NumPy would turn a list's numbers and gaps into text.
    array = np.asarray(table, object if isinstance(table, list | tuple) else None)
    if array.dtype.names:
        return _from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"Expected a table with rows of equal length, but got {array.ndim}D data. Reshape "
            "your data: reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    by_column = cache(lambda: np.asfortranarray(array))
    names = [f"x{place}" for place in range(array.shape[1])]
    matrix = array if array.dtype.kind in "fiu" else None
    return Frame(
        names, len(array), lambda place: by_column()[:, place], False, matrix=lambda: matrix
    )


def as_data(column: Any, name: str) -> NDArray[Any] | pa.ChunkedArray:
    """A column of any library as NumPy numbers or as Arrow data."""
    library = library_of(column)
    if library == "pandas":
        column = _from_series(column)
    elif library == "polars":
        # Unlike an Enum, a polars Categorical declares neither its values nor their order.
        loose = type(column.dtype).__name__ == "Categorical"
        column = (column.cast(str) if loose else column).to_arrow()
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "c":
            raise DataError(f"Complex data not supported, as in column {quote(name)}.")
        if column.dtype.kind in "fiu" and not np.ma.isMaskedArray(column):
            return column
        if column.dtype.kind in "Mm":
            column = pa.array(column.astype(f"{column.dtype.kind}8[us]"))
        else:
            column = column.tolist()
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = as_column(list(column))
    data = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    return _simplify(data)


def _from_series(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    array = getattr(series, "array", series)  # a Series or Index wraps one; a Categorical is one
    if series.dtype.name == "category":
        codes, declared = np.asarray(array.codes), series.dtype.categories.tolist()
        basic = all(isinstance(value, str | int | float) for value in declared)
        values = as_column(declared if basic else list(map(as_text, declared)))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if series.dtype.name.startswith(("period", "interval", "Sparse")):
        return series.tolist()
    return pa.array(array)


def _simplify(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """Reduce Arrow's many types to numbers, times, text, booleans and declared categories."""
    kind, types = data.type, pa.types
    if types.is_string_view(kind):
        return data.cast(pa.large_string())
    if types.is_decimal(kind):  # through text, which rounds correctly
        return data.cast(pa.string()).cast(pa.float64())
    if types.is_duration(kind):
        seconds = data.to_numpy() / np.timedelta64(1, "s")
        return pa.chunked_array([pa.array(seconds, from_pandas=True)])
    simple = (types.is_integer, types.is_floating, types.is_boolean, types.is_dictionary)
    if is_text(kind) or is_time(kind) or any(test(kind) for test in simple):
        return data
    texts = [None if cell is None else as_text(cell) for cell in data.to_pylist()]
    return pa.chunked_array([pa.array(texts, pa.string())])


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def form_of(cells: Cells) -> str:
    """How a column is held: as "number", "date", "text", "boolean" or "declared"."""
    if isinstance(cells.data, np.ndarray):
        return "number"
    kind = cells.data.type
    if is_text(kind):
        return "text"
    if pa.types.is_dictionary(kind):
        return "declared"
    return "date" if is_time(kind) else "boolean" if pa.types.is_boolean(kind) else "number"
