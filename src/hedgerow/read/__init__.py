"""Files to tables. Text stays text: what it means is the codebook's business."""

import csv
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from hedgerow._files import PathLike
from hedgerow.errors import DataError
from hedgerow.read.arff import read_arff
from hedgerow.read.delimited import read_delimited
from hedgerow.read.jsonl import read_jsonl
from hedgerow.read.layout import check_names, check_rows
from hedgerow.read.parquet import read_parquet
from hedgerow.read.source import Options, Source, open_source
from hedgerow.read.workbook import read_workbook

__all__ = ["Options", "read_chunks", "read_table"]

_READERS: dict[str, Callable[[Source, Options], Iterator[pa.Table]]] = {
    "arff": read_arff,
    "csv": read_delimited,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "workbook": read_workbook,
}


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Iterable[int] = (),
) -> pa.Table:
    """Read a CSV, TSV, Parquet, ARFF, JSON Lines or Excel file, gzipped or not.

    Every column of a CSV or TSV file comes back as text, so nothing is lost to a guess. The
    other formats keep the types that they declare.

    Parameters
    ----------
    path
        The file, or ``"-"`` for standard input.
    encoding
        The text encoding. UTF-8, UTF-16 and cp1252 are told apart without it.
    delimiter
        The character between cells. Comma, semicolon, tab and bar are found without it.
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
    return pa.concat_tables(read_chunks(path, options))


def read_chunks(path: PathLike, options: Options) -> Iterator[pa.Table]:
    """Read a file as tables of one schema. Workbooks and ARFF files come in one piece."""
    with open_source(path) as source:
        if source.suffix == ".tsv" and options.delimiter is None:
            options = replace(options, delimiter="\t")
        try:
            chunks = map(check_names, _READERS[source.format()](source, options))
            yield from check_rows(chunks, options.skip_rows, options.may_be_empty)
        except DataError as error:
            raise DataError(f"{source.name}: {error}") from None
        except UnicodeError as error:
            raise DataError(
                f"{source.name}: the text is not in the encoding that it was read with ({error}). "
                "Name the right one with encoding= or --encoding."
            ) from None
        except (pa.ArrowException, csv.Error, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise DataError(f"{source.name}: cannot be read as a table ({error}).") from error
