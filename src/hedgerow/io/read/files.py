"""A file, a folder or a pattern of files, as chunks of one table."""

import csv
import glob
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError, HedgerowError, notify, quote, quote_some
from hedgerow.io.atomic import PathLike
from hedgerow.io.read.arff import read_arff
from hedgerow.io.read.delimited import read_delimited
from hedgerow.io.read.jsonl import read_jsonl
from hedgerow.io.read.layout import check_names, check_rows
from hedgerow.io.read.parquet import ParquetPart, dataset_parts, partition_keys, read_parquet
from hedgerow.io.read.source import Options, Source, open_source, uncompressed_name
from hedgerow.io.read.statistical import FORMATS, read_statistical
from hedgerow.io.read.workbook import read_workbook

_TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson")
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".arff", ".json", ".sav", ".sas7bdat", ".xpt", ".dta")
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie/hoodie.properties": "a Hudi",
}
_READERS: dict[str, Callable[[Source, Options], Iterator[pa.Table]]] = {
    "arff": read_arff,
    "csv": read_delimited,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "workbook": read_workbook,
    **dict.fromkeys(FORMATS, read_statistical),
}


def read_files(path: str, options: Options) -> Iterator[pa.Table]:
    """Read a file, or all the files of a folder or pattern, as chunks of one schema."""
    files = files_of(path)
    schema = None
    if len(files) > 1 and options.skip_rows:
        raise HedgerowError("--skip-row applies to a single file.")
    if parts := parquet_parts(path, files):
        chunks = (chunk for part in parts for chunk in part.chunks())
        yield from check_rows(chunks, options.skip_rows, options.may_be_empty)
        return
    for file in files:
        for chunk in read_chunks(file, replace(options, may_be_empty=len(files) > 1)):
            schema = schema or chunk.schema
            yield conform_to_schema(chunk, schema, file)


def read_chunks(path: PathLike, options: Options) -> Iterator[pa.Table]:
    """Read a file as chunks of one schema. Only CSV, Parquet and JSON give more than one."""
    with open_source(path) as source, reading_errors(source.name):
        chunks = map(check_names, _READERS[source.format()](source, options))
        yield from check_rows(chunks, options.skip_rows, options.may_be_empty)


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Turn what goes wrong in reading a file into an error that names it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise DataError(
            f"{name}: the text is not in the encoding that it was read with ({error}). "
            "Name the right one with encoding= or --encoding. If the file mixes encodings, "
            "save it in one."
        ) from None
    except (pa.ArrowException, csv.Error, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"{name}: cannot be read as a table ({error}).") from error


def files_of(path: str) -> list[str]:
    """The files that a folder or a pattern stands for, in order of name; or the one file."""
    if path != "-" and Path(path).is_dir():
        visible = sorted(
            file
            for file in Path(path).rglob("*")
            if not any(_is_hidden(name) for name in file.relative_to(path).parts)
        )
        found = [file for file in visible if _suffix(file) in _TABLE_SUFFIXES]
        _refuse_versioned({Path(path)})
        if others := [file.name for file in visible if _suffix(file) in _OTHER_SUFFIXES]:
            notify(f"Passed over {quote_some(others)} in {path}. A pattern of files can read them.")
    elif not Path(path).exists() and any(sign in path for sign in "*?["):
        found = list(map(Path, glob.glob(path, recursive=True)))  # noqa: PTH207
    else:
        return [path]
    if not (files := sorted(str(file) for file in found if file.is_file())):
        raise DataError(f"There are no Parquet, CSV or JSON Lines files in {path}.")
    _refuse_versioned({file.parent for file in found if file.suffix == ".parquet"})
    name, times = Counter(map(uncompressed_name, files)).most_common(1)[0]
    if times > 1:
        raise DataError(
            f"{name} is there both compressed and not, or compressed in two ways, so its rows "
            "would be read twice. Remove one, or give a pattern of files."
        )
    return files


def _suffix(file: Path) -> str:
    return Path(uncompressed_name(file.name)).suffix.lower()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_versioned(folders: set[Path]) -> None:
    """Refuse Delta Lake, Iceberg and Hudi tables: only their logs say which rows are current."""
    resolved = {folder.resolve() for folder in folders}
    for folder in sorted(resolved.union(*(folder.parents for folder in resolved))):
        for log, kind in _TABLE_LOGS.items():
            if any(folder.glob(log)):
                raise DataError(
                    f"{folder} is {kind} table, whose files also hold deleted and replaced rows. "
                    "Read it with its own library, and pass on the result or save it as Parquet."
                )


def parquet_parts(path: str, files: list[str]) -> list[ParquetPart]:
    """The parts of a folder or pattern that is one Parquet dataset, or else an empty list."""
    if files == [path]:
        return []
    folder = path if Path(path).is_dir() else None
    parts = dataset_parts(files, folder)
    if not parts and (keys := partition_keys(files, folder)):
        raise DataError(
            f"{path} keeps {quote_some(keys)} in its folders' names. That is read only from "
            "Parquet files that agree on their columns and types. Give a pattern of files to do "
            "without it."
        )
    return parts


def conform_to_schema(table: pa.Table, schema: pa.Schema, name: str) -> pa.Table:
    """Give a later chunk the column order and types of the first, or raise an error."""
    if table.schema.equals(schema):
        return table
    spellings = {column.casefold(): column for column in schema.names}
    if len(spellings) == len(schema.names):
        respelled = [spellings.get(column.casefold(), column) for column in table.column_names]
        table = table.rename_columns(respelled)
    if sorted(table.column_names) != sorted(schema.names):
        differing = sorted(set(table.column_names) ^ set(schema.names))
        raise DataError(f"{name} has other columns than the first file: {quote_some(differing)}.")
    for field in schema:
        cells = table[field.name]
        text_as_number = pa.types.is_string(cells.type) and (
            pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        )
        if text_as_number and pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py():
            raise DataError(
                f"{name} has codes with a leading zero in {quote(field.name)}, where the first "
                "file has numbers. Give that column one type in all the files."
            )
    try:
        return table.select(schema.names).cast(schema)
    except pa.ArrowException as error:
        raise DataError(f"{name} has other types than the first file ({error}).") from None
