"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hedgerow import limits
from hedgerow.errors import DataError, quote, quote_some
from hedgerow.io.cells import EXACT_INTEGERS, UNTYPED, as_column, as_text
from hedgerow.io.read.formulas import uncalculated_cell
from hedgerow.io.read.layout import column_names, find_header
from hedgerow.io.read.source import Options, Source

_HEAD_ROWS = 60  # The header is sought in this many rows, which leaves room for titles.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
"""The name of the stream in which Excel keeps a workbook that has a password."""

Rows = list[list[Any]]


def read_workbook(source: Source, options: Options) -> Iterator[pa.Table]:
    if zipped := zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
                raise DataError(f"it unpacks to over {limits.WORKBOOK_BYTES:,} bytes, the limit.")
    try:
        with source.path.open("rb") as stream:
            sheet, rows = _sheet_rows(CalamineWorkbook.from_filelike(stream), options.sheet)
        header_row = options.header_row
        if header_row is None:
            header_row = 1 + find_header([list(map(as_text, row)) for row in rows[:_HEAD_ROWS]])
        if zipped and (cell := uncalculated_cell(source.path, sheet, header_row)):
            raise DataError(
                f"cell {cell} holds a formula that was never calculated. Open the workbook in a "
                "spreadsheet program and save it."
            )
    except (CalamineError, ParseError) as error:
        if not zipped and _ENCRYPTED in source.path.read_bytes():
            raise DataError("it is protected by a password. Save a copy without one.") from None
        raise DataError(
            f"cannot be read as a workbook ({error}). It may be damaged, or have a password."
        ) from error
    yield _table(rows, header_row)


def _sheet_rows(book: CalamineWorkbook, wanted: str | None) -> tuple[str, Rows]:
    """The name and rows of the ``wanted`` sheet, or else of the only one that holds a table."""

    def rows_of(name: str) -> Rows:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False)

    if wanted is not None:
        if wanted not in book.sheet_names:
            raise DataError(f"no sheet is called {quote(wanted)}: {quote_some(book.sheet_names)}.")
        return wanted, rows_of(wanted)
    sheets = {
        sheet.name: rows_of(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    # A sheet of notes has no two rows of two cells, and counts only if there is nothing else.
    tables = [name for name in sheets if sum(_n_filled(row) > 1 for row in sheets[name]) > 1]
    tables = tables or [name for name in sheets if sheets[name]]
    if len(tables) > 1:
        raise DataError(
            f"several sheets hold tables: {quote_some(tables)}. Choose with sheet= or --sheet."
        )
    return (tables[0], sheets[tables[0]]) if tables else ("", [])


def _n_filled(row: list[Any]) -> int:
    """The number of cells that are not blank."""
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in row)


def _table(rows: Rows, header_row: int) -> pa.Table:
    """Build a table from the rows below the header, without blank rows or unused columns."""
    body = [row for row in rows[header_row:] if _n_filled(row)]
    if not body:
        raise DataError("there are no data rows.")
    unnamed = [f"x{index}" for index in range(len(body[0]))]
    header = list(map(as_text, rows[header_row - 1])) if header_row else unnamed
    fields = []
    columns = []
    for title, name, *cells in zip(header, column_names(header), *body, strict=True):
        if title.strip() or _n_filled(cells):
            columns.append(as_column([_cell_value(cell) for cell in cells]))
            fields.append(pa.field(name, columns[-1].type, metadata={UNTYPED: b""}))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _cell_value(cell: Any) -> Any:
    """Convert a whole float to an int, and the empty text of an empty or error cell to None."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_INTEGERS:
        return int(cell)
    return None if cell == "" else cell
