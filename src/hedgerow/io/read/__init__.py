"""Files to Arrow tables. Text stays text: the codebook decides what it means.

``files`` expands a path and picks a reader for each file. ``source`` unpacks the file, and finds
its format and encoding. The readers are ``delimited`` (with ``dialect``), ``parquet``,
``workbook`` (with ``formulas``), ``jsonl``, ``arff`` and ``statistical``. Each yields *chunks*:
tables of one schema. ``layout`` finds headers and checks rows, and ``pieces`` splits files for a
cluster.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from hedgerow.io.atomic import PathLike
from hedgerow.io.read.files import read_files
from hedgerow.io.read.source import Options

__all__ = ["Options", "read_files", "read_table"]


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Iterable[int] = (),
) -> pa.Table:
    """Read a CSV, TSV, Parquet, ARFF, JSON, Excel, SPSS, SAS or Stata file, compressed or not.

    Every column of a CSV or TSV file comes back as text, so nothing is lost to a guess. The
    other formats keep the types that they declare.

    Parameters
    ----------
    path : str or path-like
        A file, a folder of files, a pattern such as ``"2024/*.csv"``, or ``"-"`` for standard
        input. Files may be compressed with gzip, bzip2, xz, Zstandard or zip.
    encoding : str, optional
        The text encoding. By default UTF-8, UTF-16 or cp1252 is detected.
    delimiter : str, optional
        The character between cells, or ``"whitespace"`` for any run of spaces and tabs. By default
        comma, semicolon, tab, bar or white space is detected.
    sheet : str, optional
        The name of the workbook's sheet to read. It is needed only if several hold tables.
    header_row : int, optional
        The line or sheet row that holds the column names, from 1, or 0 if there is none. By
        default it is the first one below any titles.
    skip_rows : iterable of int, default=()
        Data rows to leave out, such as units or totals. Row 1 is the first below the header.

    Returns
    -------
    table : pyarrow.Table
        The rows of all the files, in order of file name. Empty cells are null.

    Raises
    ------
    DataError
        If a file is damaged, has no data rows or can be read in more than one way, or if several
        files disagree on their columns. The message names the cause.
    HedgerowError
        If an argument has the wrong shape, or ``skip_rows`` is given for more than one file.
    MissingToolError
        If an SPSS, SAS or Stata file is read without the ``stats`` extra.
    OSError
        If a file does not exist or cannot be opened.

    Warns
    -----
    Notice
        When something is assumed or left out, such as an encoding, a title or an empty row.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import hedgerow as hr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "loans.csv")
    ...     _ = path.write_text("zip;status\\n02134;good\\n10001;\\n")
    ...     table = hr.read_table(path)
    >>> table.to_pydict()
    {'zip': ['02134', '10001'], 'status': ['good', None]}
    """
    is_list = isinstance(skip_rows, Iterable) and not isinstance(skip_rows, str | Mapping)
    rows: Any = tuple(skip_rows) if is_list else skip_rows  # Options refuses any other shape
    options = Options(encoding, delimiter, sheet, header_row, rows, whole=True)
    return pa.concat_tables(read_files(os.fspath(path), options))
