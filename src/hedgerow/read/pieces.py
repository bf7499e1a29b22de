"""Folders and patterns of files, and large files in pieces that can be read side by side."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from hedgerow.errors import DataError, HedgerowError, quietly, quote_some
from hedgerow.read import read_chunks
from hedgerow.read.delimited import find_layout
from hedgerow.read.source import Options, Source

_PIECE_BYTES = 32 << 20
_TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson")


def files_of(path: str) -> list[str]:
    """The files that a folder or a pattern stands for, in order of name; or the one file."""
    if Path(path).is_dir():
        found = [
            file
            for file in Path(path).rglob("*")
            if file.name.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES)
        ]
        found = [
            file
            for file in found
            if not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
    elif not Path(path).exists() and any(sign in path for sign in "*?["):
        found = list(map(Path, glob.glob(path, recursive=True)))  # noqa: PTH207
    else:
        return [path]
    if not (files := sorted(str(file) for file in found if file.is_file())):
        raise DataError(f"There are no Parquet, CSV or JSON Lines files in {path}.")
    if Path(path).is_dir() and any(
        "=" in part for file in files for part in Path(file).relative_to(path).parts[:-1]
    ):
        raise DataError(
            f"{path} keeps a column in its folders' names, which would be lost. Read it with "
            "dask.dataframe.read_parquet, or give a pattern of files to do without that column."
        )
    return files


@dataclass(frozen=True)
class Piece:
    path: str
    options: Options
    row_groups: tuple[int, ...] | None = None
    span: tuple[int, int, int] | None = None
    """For part of a CSV file: the bytes in its header, and where its lines start and stop."""

    def __str__(self) -> str:
        if self.span:
            return f"{self.path} from byte {self.span[1]:,}"
        return (
            f"{self.path} from row group {self.row_groups[0]}"
            if self.row_groups and self.row_groups[0]
            else self.path
        )


def pieces_of(path: str, options: Options) -> list[Piece]:
    if path == "-" or options.skip_rows:
        raise HedgerowError("Standard input and --skip-row are not supported on a cluster.")
    source = Source(Path(path).absolute(), path)
    whole = Piece(str(source.path), options)
    if source.format() == "parquet":
        return [replace(whole, row_groups=groups) for groups in _row_groups(source)]
    if (
        source.format() != "csv"
        or path.endswith(".gz")
        or source.path.stat().st_size < 2 * _PIECE_BYTES
    ):
        return [whole]
    layout = find_layout(source, options)
    if layout.spaced or "16" in layout.encoding or "32" in layout.encoding:
        return [whole]
    options = replace(options, encoding=layout.encoding, delimiter=layout.delimiter)
    with source.path.open("rb") as stream:
        starts, quotes = [sum(map(len, islice(stream, layout.header_lines)))], 0
        while block := stream.read(_PIECE_BYTES) + stream.readline():
            # A piece must not end inside a quoted cell.
            if (quotes := quotes + block.count(b'"')) % 2 == 0:
                starts.append(stream.tell())
        stops = sorted({*starts[1:], stream.tell()})
    return [
        Piece(whole.path, options, span=(starts[0], start, stop))
        for start, stop in zip(starts, stops, strict=False)
    ]


def _row_groups(source: Source) -> list[tuple[int, ...]]:
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(source.path)
    except pa.ArrowException as error:
        raise DataError(f"{source.name}: cannot be read as Parquet ({error}).") from None
    pieces, size = [list[int]()], 0
    for group in range(metadata.num_row_groups):
        if size >= _PIECE_BYTES:
            pieces, size = [*pieces, []], 0
        pieces[-1].append(group)
        size += 8 * metadata.row_group(group).num_rows * metadata.num_columns
    return list(map(tuple, pieces))


def read_piece(
    piece: Piece, columns: Sequence[str] | None = None, header_only: bool = False
) -> pa.Table:
    """``columns`` may spare reading the others. A piece with no rows is no error."""
    if piece.row_groups is not None:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(piece.path, pre_buffer=False) as file:
            known = columns is not None and set(columns) <= set(file.schema_arrow.names)
            return file.read_row_groups(
                () if header_only else piece.row_groups,
                columns if known else None,
                use_threads=False,
            )
    with quietly(), tempfile.TemporaryDirectory() as folder:
        path = piece.path
        if piece.span:
            path, (header, start, stop) = str(Path(folder, "piece.csv")), piece.span
            with Path(piece.path).open("rb") as stream, Path(path).open("wb") as copy:
                copy.write(stream.read(header))
                stream.seek(start)
                copy.write(stream.read(stop - start))
        try:
            chunks = read_chunks(path, replace(piece.options, may_be_empty=True))
            return next(chunks)[:0] if header_only else pa.concat_tables(chunks)
        except DataError as error:
            raise DataError(str(error).replace(path, str(piece))) from None


def read_files(path: str, options: Options) -> Iterator[pa.Table]:
    """Chunks of a file, or of all the files of a folder or pattern."""
    files, schema = files_of(path), None
    if len(files) > 1 and options.skip_rows:
        raise HedgerowError("--skip-row applies to a single file.")
    for file in files:
        for chunk in read_chunks(file, replace(options, may_be_empty=len(files) > 1)):
            yield conformed(chunk, schema := schema or chunk.schema, file)


def conformed(table: pa.Table, schema: pa.Schema, place: str) -> pa.Table:
    """A later part of a table, with the columns and types of the first."""
    if table.schema.equals(schema):
        return table
    spelled = {name.casefold(): name for name in schema.names}
    if len(spelled) == len(schema.names):
        table = table.rename_columns(
            [spelled.get(name.casefold(), name) for name in table.column_names]
        )
    if sorted(table.column_names) != sorted(schema.names):
        differing = sorted(set(table.column_names) ^ set(schema.names))
        raise DataError(f"{place} has other columns than the first file: {quote_some(differing)}.")
    try:
        return table.select(schema.names).cast(schema)
    except pa.ArrowException as error:
        raise DataError(f"{place} has other types than the first file ({error}).") from None
