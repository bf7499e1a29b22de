"""``Frame``: one interface to every type of table that a user may give."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.codebook.frames.cells import ArrowColumn, Cells, as_data, index_labels, library_of
from hedgerow.codebook.frames.streams import is_stream, read_stream
from hedgerow.codebook.parse.float32 import widen_if_float32
from hedgerow.codebook.parse.spellings import fold
from hedgerow.errors import DataError, quote, quote_some
from hedgerow.io.cells import UNTYPED, VALUE_LABELS


@dataclass(frozen=True)
class Frame:
    """A user's table as named columns, each of which is converted only when it is asked for."""

    names: Sequence[str]
    n_rows: int
    fetch: Callable[[int], Any]
    """A function from a position to that column in the user's own library."""
    named: bool = True
    delimiters: Sequence[bytes | None] | None = None
    matrix: Callable[[], NDArray[Any] | None] = lambda: None
    """A function that returns the table as one array, or None unless it is all numbers."""
    numbers: Sequence[int] | NDArray[np.int64] | None = None
    """The row numbers that messages use, if not 1, 2, 3 and so on."""
    stored_numbers: bool = False
    """Whether to read values as format 1 models do. See ``Schema.stored_numbers``."""
    value_labels: Sequence[Mapping[Any, str] | None] | None = None
    """Each column's labels of its codes, for a table from SPSS or Stata."""

    def column(self, position: int) -> Cells:
        name = self.names[position]
        delimiter = self.delimiters[position] if self.delimiters else None
        data = as_data(self.fetch(position), name, self.stored_numbers)
        labels = self.value_labels[position] if self.value_labels else None
        return Cells(name, data, self.row_numbers, delimiter, value_labels=labels)

    def float_matrix(self) -> NDArray[np.float64] | None:
        """The whole table as a float64 matrix, or None unless it is one array of numbers."""
        if (matrix := self.matrix()) is None:
            return None
        return np.asarray(widen_if_float32(matrix, self.stored_numbers), np.float64)

    def cached(self) -> "Frame":
        """A copy of the frame that converts each column only once."""
        return replace(self, fetch=cache(lambda position: self.column(position).data))

    def take(self, rows: NDArray[np.int64]) -> "Frame":
        """Select some rows. Messages still give their row numbers in the whole table."""

        def fetch(position: int) -> Any:
            return self.column(position).data.take(rows)

        numbers = rows + 1 if self.numbers is None else np.asarray(self.numbers)[rows]
        return replace(self, n_rows=len(rows), fetch=fetch, matrix=lambda: None, numbers=numbers)

    @property
    def row_numbers(self) -> Sequence[int] | NDArray[np.int64]:
        return range(1, self.n_rows + 1) if self.numbers is None else self.numbers

    def find(self, wanted: Sequence[str], role: str = "column") -> list[int]:
        """The positions of the named columns, matched exactly or else ignoring case and spacing."""
        positions = {name: position for position, name in enumerate(self.names)}
        if all(name in positions for name in wanted):
            return [positions[name] for name in wanted]
        taken = set(wanted)
        loose: dict[str, list[str]] = {}
        for name in self.names:
            if name not in taken:
                loose.setdefault(fold(name), []).append(name)
        matches = [[name] if name in positions else loose.get(fold(name), []) for name in wanted]
        if absent := [name for name, match in zip(wanted, matches, strict=True) if not match]:
            message = (
                f"The table has no {role} {quote_some(absent)}. "
                f"Its columns are {quote_some(self.names, 20)}."
            )
            # ASCII names survive a wrong encoding, so only other names can be lost to one.
            if not "".join(absent).isascii() and not "".join(self.names).isascii():
                message += (
                    " If their letters look wrong, name the file's encoding, such as gbk or "
                    "cp1251, with encoding= or --encoding."
                )
            raise DataError(message)
        times = Counter(match[0] for match in matches)
        for name, match in zip(wanted, matches, strict=True):
            if len(match) > 1 or times[match[0]] > 1:
                raise DataError(
                    f"Cannot tell which column is {quote(name)}: names such as "
                    f"{quote_some(match)} differ only in case or spacing. Rename them."
                )
        return [positions[match[0]] for match in matches]


def is_distributed(table: Any) -> bool:
    """Whether a table is a Dask DataFrame, or files that a cluster reads in partitions."""
    return library_of(table) == "dask" or type(table).__module__ == "hedgerow.distributed.source"


def as_frame(table: Any, *, one_row: bool = False) -> Frame:
    """Wrap any table as a ``Frame``. With ``one_row``, a pandas Series may stand for a row."""
    frame = table if isinstance(table, Frame) else _wrap(table, one_row)
    if len(frame.names) > limits.COLUMNS:
        raise DataError(
            f"The table has {len(frame.names):,} columns; the limit is {limits.COLUMNS:,}."
        )
    if len(set(frame.names)) < len(frame.names):
        name = Counter(frame.names).most_common(1)[0][0]
        raise DataError(f"Two columns are both named {quote(name)}, a duplicate. Rename one.")
    return frame


def single_row(table: Any, stored_numbers: bool) -> dict[Any, Any] | list[Any] | None:
    """The cells of a one-row table as a dict or list, or None if there is no fast way to them."""
    if type(table) is dict:
        return table
    if type(table) is np.ndarray:
        if table.ndim != 2 or len(table) != 1 or table.dtype.kind not in "fiuO":
            return None
        return widen_if_float32(table[0], stored_numbers).tolist()
    if type(table) is list:
        return table[0] if len(table) == 1 and type(table[0]) in (dict, list) else None
    if library_of(table) == "pandas" and table.ndim == 2 and len(table) == 1:
        row = table.to_numpy(object)[0].tolist()
        # pandas has already widened any float32, so a value that may be one takes the slow path.
        if any(type(cell) is float and _may_be_float32(cell) for cell in row):
            return None
        cells = dict(zip(index_labels(table.columns), row, strict=True))
        return cells if len(cells) == table.shape[1] else None
    return None


def _may_be_float32(value: float) -> bool:
    """Whether a float fits float32's 24 bits but has over six digits, as a widened 0.3 does."""
    return (math.frexp(value)[0] * 2**24).is_integer() and float(f"{value:.6g}") != value


def _wrap(table: Any, one_row: bool) -> Frame:
    library = library_of(table)
    if library == "dask":
        raise DataError(
            "Only fit, predict and predict_proba take a Dask DataFrame. Here, give a part of it: "
            "call compute() or head()."
        )
    if library == "scipy":
        return _from_array(to_dense(table))
    if library == "pandas" and table.ndim == 2:
        return _from_pandas(table)
    if library == "pandas" and one_row and all(isinstance(key, str) for key in table.index):
        return _from_records([dict(zip(table.index, table.array, strict=True))])
    if library == "polars" and hasattr(table, "collect_schema"):
        table = table.lazy().collect()
        return Frame(table.columns, table.height, table.to_series)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _from_arrow(table)
    if is_stream(table):
        return _from_arrow(read_stream(table))
    if isinstance(table, Mapping):
        if not any(map(_is_sequence, table.values())):
            return _from_records([table])
        return _from_columns(table)
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return _from_records(table)
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise DataError(f"Expected a table, but got {quote(table)}. Open files with read_table.")
    return _from_array(table)


def to_dense(matrix: Any) -> NDArray[Any]:
    """Convert a SciPy sparse matrix to an array, or raise an error if that would be too large."""
    if (cells := math.prod(matrix.shape)) > limits.EXPANDED_CELLS:
        raise DataError(
            f"This sparse matrix has {cells:,} cells when it is made dense; the limit is "
            f"{limits.EXPANDED_CELLS:,}. Give categories as they are, without one-hot encoding, or "
            "use fewer columns. Neighbours that are fitted on sparse data keep it sparse."
        )
    return matrix.toarray()


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _from_arrow(table: pa.Table | pa.RecordBatch) -> Frame:
    columns = list(map(ArrowColumn, table.columns, table.schema))
    metadata = [column.field.metadata or {} for column in columns]
    return Frame(
        table.schema.names,
        table.num_rows,
        columns.__getitem__,
        delimiters=[items.get(UNTYPED) for items in metadata],
        value_labels=[
            dict(json.loads(items[VALUE_LABELS])) if VALUE_LABELS in items else None
            for items in metadata
        ],
    )


def _from_pandas(table: Any) -> Frame:
    labels = index_labels(table.columns)
    named = labels != list(range(len(labels)))
    names = [str(label) if named else f"x{label}" for label in labels]

    # Making a Series takes as long as encoding a few thousand rows, so use pandas' private
    # accessor where it exists.
    fetch = getattr(table, "_get_column_array", lambda position: table.iloc[:, position])
    return Frame(names, len(table), fetch, named, matrix=partial(_pandas_matrix, table))


def _pandas_matrix(table: Any) -> NDArray[Any] | None:
    return table.to_numpy() if all(kind == np.float64 for kind in table.dtypes) else None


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

    def fetch(position: int) -> list[Any]:
        return [record.get(keys[position]) for record in records]

    return Frame(list(map(str, keys)), len(records), fetch)


def _from_array(table: Any) -> Frame:
    if isinstance(table, np.ma.MaskedArray) and table.ndim == 2:
        names = [f"x{index}" for index in range(table.shape[1])]
        return Frame(names, len(table), table.T.__getitem__, False)
    # Left to choose a dtype, NumPy would turn a list's numbers and missing values into text.
    array = np.asarray(table, object if isinstance(table, list | tuple) else None)
    if array.dtype.names:
        return _from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"Expected a table with rows of equal length, but got {array.ndim}D data. Reshape "
            "your data: reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    by_column = cache(lambda: np.asfortranarray(array))
    names = [f"x{position}" for position in range(array.shape[1])]
    matrix = array if array.dtype.kind in "fiu" else None
    return Frame(
        names, len(array), lambda position: by_column()[:, position], False, matrix=lambda: matrix
    )


def column_positions(names: list[str], keys: Iterable[Any]) -> list[int]:
    """The positions of columns that a user gave by name or by position."""
    wanted = [names[key] if key in range(len(names)) else str(key) for key in keys]
    return list(Frame(names, 0, lambda _: []).find(wanted))
