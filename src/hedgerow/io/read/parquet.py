"""Parquet files, and folders of them as one dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.io.cells import UNTYPED
from hedgerow.io.read.source import CHUNK_ROWS, Options, Source, first_bytes

_RUN_BYTES = 16 << 20  # This bounds the memory that streaming a dataset takes.
_INT96_UNIT = "us"
"""The unit for Spark's old timestamps. Arrow's nanoseconds wrap round outside 1677 to 2262."""


def _open(path: str | Path) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(
        path, pre_buffer=False, coerce_int96_timestamp_unit=_INT96_UNIT
    )


def read_parquet(source: Source, _options: Options) -> Iterator[pa.Table]:
    try:
        with _open(source.path) as file:
            yield file.schema_arrow.empty_table()
            for batch in file.iter_batches(CHUNK_ROWS):
                yield pa.Table.from_batches([batch])
    except OSError as error:  # what Arrow raises for a damaged page
        raise DataError(f"cannot be read as Parquet ({error}).") from error


@dataclass(frozen=True)
class ParquetPart:
    """Some or all row groups of one file of a dataset."""

    fragment: Any
    schema: pa.Schema
    """The schema of the whole dataset, with its partition keys."""
    null_columns: frozenset[str]
    """The columns that are all null in this file, and have another type than in the dataset."""

    def split(self, max_bytes: int) -> list[Self]:
        """Split into runs of row groups that each take about ``max_bytes`` as float64."""
        runs: list[list[int]] = [[]]
        size = 0
        for group in self.fragment.row_groups:
            if size >= max_bytes:
                runs.append([])
                size = 0
            runs[-1].append(group.id)
            size += 8 * group.num_rows * len(self.schema)
        return [replace(self, fragment=self.fragment.subset(row_group_ids=run)) for run in runs]

    def table(self, columns: Sequence[str] | None = None, use_threads: bool = False) -> pa.Table:
        """Read these row groups, with the dataset's types."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        stored = [name for name in schema.names if name not in self.null_columns]
        with _parquet_errors(self.fragment.path):
            table = self.fragment.to_table(
                self.schema, stored, batch_size=CHUNK_ROWS, use_threads=use_threads
            )
        arrays = [
            pa.nulls(len(table), field.type)
            if field.name in self.null_columns
            else table[field.name]
            for field in schema
        ]
        return pa.Table.from_arrays(arrays, schema=schema)

    def chunks(self) -> Iterator[pa.Table]:
        """Stream the rows, a few row groups at a time. Arrow's scanner would read far ahead."""
        yield self.schema.empty_table()
        for run in self.split(_RUN_BYTES):
            table = run.table(use_threads=True)
            for start in range(0, len(table), CHUNK_ROWS):
                yield table.slice(start, CHUNK_ROWS)


def partition_keys(files: Sequence[str], folder: str | None) -> list[str]:
    """The columns that hive partitioning keeps in the names of subfolders, as in ``year=2024``."""
    if folder is None:
        return []
    names = (name for file in files for name in Path(file).relative_to(folder).parts[:-1])
    return list(dict.fromkeys(unquote(name.partition("=")[0]) for name in names if "=" in name))


def dataset_parts(files: Sequence[str], folder: str | None) -> list[ParquetPart]:
    """A part for each file, or an empty list unless all are Parquet that can share a schema."""
    if not all(first_bytes(Path(file), 4) == b"PAR1" for file in files):
        return []
    import pyarrow.dataset

    paths = [Path(file).absolute().as_posix() for file in files]
    schemas, null_sets = zip(*map(_schema_and_null_columns, paths), strict=True)
    if (schema := _unify_schemas(schemas, null_sets)) is None:
        return []
    # Keys stay text, as the cells of a CSV file do. Arrow would read zip=02134 as 2134.
    keys = [
        pa.field(key, pa.string(), metadata={UNTYPED: b""})
        for key in partition_keys(files, folder)
        if key not in schema.names
    ]
    with _parquet_errors(folder or files[0]):
        dataset = pyarrow.dataset.dataset(
            paths,
            pa.schema([*schema, *keys], schema.metadata),
            pyarrow.dataset.ParquetFileFormat(
                pre_buffer=False, coerce_int96_timestamp_unit=_INT96_UNIT
            ),
            partitioning=pyarrow.dataset.HivePartitioning(pa.schema(keys)),
            partition_base_dir=folder and Path(folder).absolute().as_posix(),
        )
    parts = []
    for fragment, own, all_null in zip(dataset.get_fragments(), schemas, null_sets, strict=True):
        mistyped = (name for name in all_null if own.field(name).type != schema.field(name).type)
        parts.append(ParquetPart(fragment, dataset.schema, frozenset(mistyped)))
    return parts


def _schema_and_null_columns(path: str) -> tuple[pa.Schema, set[str]]:
    """A file's schema, and the columns that its statistics show to be all null."""
    with _parquet_errors(path), _open(path) as file:
        metadata = file.metadata
        schema = file.schema_arrow
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    all_null = {
        metadata.schema.column(index).path
        for index in range(metadata.num_columns)
        if all(
            getattr(group.column(index).statistics, "null_count", 0) == group.num_rows
            for group in groups
        )
    }
    return schema, all_null.intersection(schema.names)


def _unify_schemas(schemas: Sequence[pa.Schema], null_sets: Sequence[set[str]]) -> pa.Schema | None:
    """The files' common schema, or None. A column's type is ignored where it is all null."""
    first = schemas[0]
    if len(set(first.names)) < len(first) or len({frozenset(own.names) for own in schemas}) > 1:
        return None
    filled = [
        pa.schema(field for field in own if field.name not in all_null)
        for own, all_null in zip(schemas, null_sets, strict=True)
    ]
    try:
        types = pa.unify_schemas(filled, promote_options="permissive")
    except pa.ArrowException:
        return None
    fields = {field.name: field for field in [*first, *types]}
    return pa.schema([field.with_nullable(True) for field in fields.values()], first.metadata)


@contextmanager
def _parquet_errors(path: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: cannot be read as Parquet ({error}).") from error
