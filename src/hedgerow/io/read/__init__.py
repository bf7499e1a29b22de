"""Files to tables. Text stays text: what it means is the codebook's business."""

import os
from collections.abc import Iterable

import pyarrow as pa

from hedgerow.io.atomic import PathLike
from hedgerow.io.read.files import read_chunks, read_files
from hedgerow.io.read.source import Options

__all__ = ["Options", "read_chunks", "read_files", "read_table"]


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Iterable[int] = (),
) -> pa.Table:
    """Read a CSV, TSV, Parquet, ARFF, JSON or Excel file, compressed or not.

    Every column of a CSV or TSV file comes back as text, so nothing is lost to a guess. The
    other formats keep the types that they declare.

    Parameters
    ----------
    path
        A file, a folder of files, a pattern such as ``"2024/*.csv"``, or ``"-"`` for standard
        input.
    encoding
        The text encoding. UTF-8, UTF-16 and cp1252 are told apart without it.
    delimiter
        The character between cells. Comma, semicolon, tab, bar and space are found without it.
    sheet
        The sheet to read, where several hold tables.
    header_row
        The line or sheet row that holds the column names, from 1, or 0 if there is none.
    skip_rows
        Data rows to leave out, such as units or totals. Row 1 is the first below the header.

    Examples
    --------
    >>> import hedgerow as hr
    >>> table = hr.read_table("loans.csv")  # doctest: +SKIP
    """
    options = Options(encoding, delimiter, sheet, header_row, tuple(skip_rows), whole=True)
    return pa.concat_tables(read_files(os.fspath(path), options))
