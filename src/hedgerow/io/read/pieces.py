"""Splitting files into *pieces* that a cluster's workers can read in parallel.

A piece is a run of a Parquet file's row groups, a byte range of a large CSV file, or a whole file.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from hedgerow.errors import DataError, HedgerowError, quietly
from hedgerow.io.read.delimited import find_layout
from hedgerow.io.read.files import files_of, parquet_parts, read_chunks, reading_errors
from hedgerow.io.read.parquet import ParquetPart, dataset_parts
from hedgerow.io.read.source import Options, Source

_PIECE_BYTES = 32 << 20  # A worker holds several pieces in memory at once.


@dataclass(frozen=True)
class Piece:
    """The part of a file that one worker reads, as one partition of the table."""

    path: str
    options: Options
    part: ParquetPart | None = None
    """The row groups to read, if the piece is part of a Parquet file."""
    span: tuple[int, int, int] | None = None
    """The header's size and the start and stop of the lines, in bytes, for part of a CSV file."""

    def __str__(self) -> str:
        if self.span:
            return f"{self.path} from byte {self.span[1]:,}"
        groups = self.part.fragment.row_groups if self.part else []
        first = min((group.id for group in groups), default=0)
        return f"{self.path} from row group {first}" if first else self.path


def pieces_of(path: str, options: Options) -> list[Piece]:
    """The pieces of a file, a folder or a pattern, in the order of their rows."""
    if path == "-" or options.skip_rows:
        raise HedgerowError("Standard input and --skip-row are not supported on a cluster.")
    files = files_of(path)
    if parts := parquet_parts(path, files):
        return _parquet_pieces(parts, options)
    return [piece for file in files for piece in _file_pieces(file, options)]


def _parquet_pieces(parts: list[ParquetPart], options: Options) -> list[Piece]:
    runs = (run for part in parts for run in part.split(_PIECE_BYTES))
    return [Piece(run.fragment.path, options, run) for run in runs]


def _file_pieces(path: str, options: Options) -> list[Piece]:
    """Split one file into pieces. It stays whole unless it can be cut at row boundaries."""
    if parts := dataset_parts([path], None):
        return _parquet_pieces(parts, options)
    source = Source(Path(path).absolute(), path)
    whole = Piece(str(source.path), options)
    is_small = source.path.stat().st_size < 2 * _PIECE_BYTES
    if source.is_compressed() or is_small or source.format() != "csv":
        return [whole]
    with reading_errors(path):
        layout = find_layout(source, options)
    if not layout.dialect.is_standard or "16" in layout.encoding or "32" in layout.encoding:
        return [whole]
    options = replace(options, encoding=layout.encoding, delimiter=layout.dialect.delimiter)
    with source.path.open("rb") as stream:
        starts = [sum(map(len, islice(stream, layout.header_lines)))]
        quotes = 0
        while block := stream.read(_PIECE_BYTES) + stream.readline():
            # A piece must not end inside a quoted cell.
            if (quotes := quotes + block.count(b'"')) % 2 == 0:
                starts.append(stream.tell())
        stops = sorted({*starts[1:], stream.tell()})
    return [
        Piece(whole.path, options, span=(starts[0], start, stop))
        for start, stop in zip(starts, stops, strict=False)
    ]


def read_piece(
    piece: Piece, columns: Sequence[str] | None = None, header_only: bool = False
) -> pa.Table:
    """Read a piece, which may have no rows. Columns other than ``columns`` may be left out."""
    if part := piece.part:
        known = columns is not None and set(columns) <= set(part.schema.names)
        wanted = list(dict.fromkeys(columns)) if columns and known else None
        return part.schema.empty_table() if header_only else part.table(wanted)
    with quietly(), tempfile.TemporaryDirectory() as folder:
        path = piece.path
        if piece.span:
            path = str(Path(folder, "piece.csv"))
            header, start, stop = piece.span
            with Path(piece.path).open("rb") as stream, Path(path).open("wb") as copy:
                copy.write(stream.read(header))
                stream.seek(start)
                copy.write(stream.read(stop - start))
        try:
            chunks = read_chunks(path, replace(piece.options, may_be_empty=True))
            return next(chunks)[:0] if header_only else pa.concat_tables(chunks)
        except DataError as error:
            raise DataError(str(error).replace(path, str(piece))) from None
