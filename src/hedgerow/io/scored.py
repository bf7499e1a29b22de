"""Scored rows: a table with its predictions added, written as CSV, Parquet or JSON Lines."""

import gzip
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow._runtime.threads import ThreadPool, in_background, slices
from hedgerow.errors import DataError, HedgerowError, notify, quote
from hedgerow.io.atomic import replacing, write_behind
from hedgerow.io.cells import as_text, as_text_array, pandas_cells
from hedgerow.io.lines import joined_lines, text_of

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_UNSUPPORTED_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".arff", ".tsv", ".sav", ".sas7bdat", ".xpt", ".dta"),
    *(".zip", ".bz2", ".xz", ".zst"),
)
_FORMULA = r"^[\s\x{a0}]*[-=+@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
_MAY_START_A_FORMULA = np.isin(np.arange(256), [*range(ord(" ") + 1), *b"-=+@\xc2\xef"])
"""For each byte, whether a cell that starts with it may be a spreadsheet formula."""
_SIGNED_AMOUNT = (
    r"^ *[-+]([$€£¥₹]? ?[.,]?[0-9][0-9.,'’ \x{a0}\x{202f}]*([eE][-+]?[0-9]+)?[%$€£¥₹]?"
    r"|[0-9]+h [0-9]+m [0-9.]+s|(?i:inf|infinity))? *$"
)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_CELLS_PER_PIECE = 1 << 20  # This bounds the text that one thread builds at a time.
_SAMPLE_SIZE = 4_000  # So many floats show whether a column repeats its values.

Write = Callable[[pa.Table], None]


def scored(table: pa.Table, added: dict[str, Any]) -> pa.Table:
    """Append the ``added`` columns to a table, with a suffix on their names if any is taken."""
    suffix = ""
    while any(name + suffix in table.column_names for name in added):
        suffix += "_new"
    if suffix:
        notify(f"The table has columns named like the new ones, so their names end in {suffix}.")
    names = [*table.column_names, *(name + suffix for name in added)]
    return pa.table([*table.columns, *added.values()], names)


def write_tables(tables: Iterable[pa.Table], path: Path | None, kind: str | None) -> None:
    """Write tables of one schema, one after another, to a file or to standard output."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if kind is None and suffix in _UNSUPPORTED_SUFFIXES:
        raise HedgerowError(
            f"Output is CSV, Parquet or JSON Lines, not {suffix}. Use .csv, .parquet or .jsonl."
        )
    writers = {"csv": _csv_writer, "parquet": _parquet_writer, "jsonl": _jsonl_writer}
    writer = writers[kind or _FORMATS.get(suffix, "csv")]
    with ExitStack() as stack:
        file = stack.enter_context(replacing(path)) if path else sys.stdout.buffer
        stream: Any = file
        if path and path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        write = None
        for table in tables:
            if write is None:
                write = stack.enter_context(writer(stream, table.schema))
                # A pipe may block for ever, and a thread that waited on it could not be stopped.
                if file.seekable():
                    write = stack.enter_context(in_background(partial(_to_disk, write, file)))
            write(table)


def _to_disk(write: Write, file: BinaryIO, table: pa.Table) -> None:
    write(table)
    write_behind(file)


@contextmanager
def _parquet_writer(stream: BinaryIO, schema: pa.Schema) -> Iterator[Write]:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, schema) as writer:
        yield writer.write_table


@contextmanager
def _jsonl_writer(stream: BinaryIO, _schema: pa.Schema) -> Iterator[Write]:
    encoder = json.JSONEncoder(ensure_ascii=False, default=as_text)

    def plain(cell: Any) -> Any:
        if not isinstance(cell, float) or math.isfinite(cell):
            return cell
        return None if math.isnan(cell) else str(cell)

    def write(table: pa.Table) -> None:
        for batch in _with_readable_columns(table).to_batches(5_000):
            columns = []
            for field, cells in zip(batch.schema, batch.columns, strict=True):
                with _text_errors(field):
                    columns.append(map(plain, cells.to_pylist()))
            names = batch.schema.names
            lines = (
                encoder.encode(dict(zip(names, row, strict=True))) + "\n"
                for row in zip(*columns, strict=True)
            )
            stream.write("".join(lines).encode())

    yield write


@contextmanager
def _csv_writer(stream: BinaryIO, schema: pa.Schema) -> Iterator[Write]:
    """Write a CSV header, and yield a function that writes a table's rows.

    Arrow's own writer would put quotes round every number that was read as text.
    """
    stream.write((",".join(_csv_cells(pa.array(schema.names)).to_pylist()) + "\n").encode())

    def write(table: pa.Table) -> None:
        with ThreadPool(None, table.num_rows * table.num_columns) as pool:
            size = min(1 + _CELLS_PER_PIECE // table.num_columns, 1 + len(table) // pool.size)
            for lines in pool.map(_csv_lines, (table[rows] for rows in slices(len(table), size))):
                stream.write(lines)

    yield write


def _csv_lines(table: pa.Table) -> pa.Buffer:
    columns = []
    for field, cells in zip(table.schema, _with_readable_columns(table).columns, strict=True):
        with _text_errors(field):
            whole = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
            columns.append(_csv_cells(whole))
    return joined_lines(columns)


@contextmanager
def _text_errors(field: pa.Field) -> Iterator[None]:
    """Turn a failure to write a column's values as text into an error that names the column."""
    try:
        yield
    # An unknown time zone is a KeyError to Python, and a date beyond its years an OverflowError.
    except (pa.ArrowNotImplementedError, KeyError, OverflowError, ValueError) as error:
        advice = "Write Parquet, which keeps it as it is (--format parquet)."
        if "tz=" in str(field.type):
            advice += " If its time zone is not installed here, install or update tzdata."
        raise DataError(
            f"Column {quote(field.name)}, of the type {field.type}, cannot be written as text "
            f"({error}). {advice}"
        ) from None


def _csv_cells(cells: pa.Array) -> pa.Array:
    """Format a column as CSV cells, quoted where needed.

    Text that a spreadsheet would run as a formula, starting with = + - or @, gets an apostrophe.
    """
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _nulls_as_empty(_numerals(cells))
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        cells = as_text_array(cells)
    texts = _nulls_as_empty(cells.cast(pa.string()))
    text = text_of(texts).to_pybytes()
    if any(byte in text for byte in b"=+-@\t\r\xef"):  # most columns have none of these characters
        texts = _escape_formulas(texts)
    if any(byte in text for byte in b'",;\t\r\n'):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(pc.match_substring_regex(texts, '[",;\t\r\n]'), quoted, texts)
    return texts


def _nulls_as_empty(texts: pa.Array) -> pa.Array:
    return texts.fill_null("") if texts.null_count else texts


def _numerals(numbers: pa.Array) -> pa.Array:
    """Format numbers as text. Floats are slow to format, so repeated ones are formatted once."""
    if pa.types.is_float64(numbers.type):
        bits = numbers.view(pa.int64())
        if len(bits[:_SAMPLE_SIZE].unique()) < _SAMPLE_SIZE / 2:
            encoded = bits.dictionary_encode()
            return encoded.dictionary.view(pa.float64()).cast(pa.string()).take(encoded.indices)
    return numbers.cast(pa.string())


def _escape_formulas(texts: pa.Array) -> pa.Array:
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts)]
    first_bytes = np.frombuffer(texts.buffers()[2], np.uint8).take(offsets, mode="clip")
    risky = _MAY_START_A_FORMULA[first_bytes]
    for pattern, is_risk in (_SIGNED_AMOUNT, False), (_FORMULA, True):
        if risky.any():
            matches = pc.match_substring_regex(texts.filter(risky), pattern)
            risky[risky.copy()] = matches.to_numpy(zero_copy_only=False) == is_risk
    if not risky.any():
        return texts
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _with_readable_columns(table: pa.Table) -> pa.Table:
    """Decode dictionary columns, and convert durations, times, periods and intervals to text."""
    return pa.table(list(map(_readable_column, table.schema, table.columns)), table.column_names)


def _readable_column(field: pa.Field, cells: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_dictionary(cells.type):
        with _text_errors(field):
            cells = cells.cast(cells.type.value_type)
    if pa.types.is_duration(cells.type):
        return _duration_texts(cells)
    if pa.types.is_time(cells.type):
        return _without_trailing_zeros(cells.cast(pa.string()))
    if (objects := pandas_cells(cells, field)) is None:
        return cells
    return pa.array([None if cell is None else str(cell) for cell in objects], pa.string())


def _duration_texts(cells: pa.ChunkedArray) -> pa.Array:
    """Format durations as in ``-1h 30m 5.25s``, which cannot be taken for a time or a length."""
    ticks = cells.cast(pa.int64()).fill_null(0).to_numpy()
    per_second = _TICKS_PER_SECOND[cells.type.unit]
    seconds, fraction = np.divmod(np.abs(ticks), per_second)
    hours, minutes, whole, decimals = (
        pa.array(part).cast(pa.string())
        for part in (seconds // 3600, seconds // 60 % 60, seconds % 60, per_second + fraction)
    )
    exact = pc.binary_join_element_wise(whole, pc.utf8_slice_codeunits(decimals, 1), ".")
    sign = pc.if_else(pc.less(cells.cast(pa.int64()), 0), "-", "")  # null where the cell is
    return pc.binary_join_element_wise(
        sign, hours, "h ", minutes, "m ", _without_trailing_zeros(exact), "s", ""
    )


def _without_trailing_zeros(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
