"""The shape of a table as people lay it out: titles, headers, blank rows and totals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.errors import DataError, notify, quote

_NUMERAL = re.compile(r"\s*-?\d+([.,]\d+)?\s*")
_FOOTER_ROWS = 4  # A row of totals may have a few lines of notes below it.
_TOTAL = re.compile(r"\s*((grand|sub)[ -]?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The index of the header among a file's first rows, below any titles and blank rows."""
    filled = [[index for index, cell in enumerate(row) if cell.strip()] for row in rows]
    used = [row for row, indices in enumerate(filled) if indices]
    if not used:
        raise DataError("there are no data rows.")
    sizes = sorted(len(filled[row]) for row in used)
    width = sizes[len(sizes) * 3 // 4]
    for row in used[:-1]:
        size = len(filled[row])
        set_apart = size < width and not filled[row + 1]
        # A header may lack its first name, above a column of row numbers.
        sparse = 2 * size <= width and (width > 2 or filled[row] == [0])
        if not (sparse or (set_apart and filled[row][0] == 0)):
            break
    else:
        row = used[-1]
    numerals = [cell for cell in rows[row] if _NUMERAL.fullmatch(cell)]
    # Whole numbers, such as years and ranks, may be names.
    has_measurements = not all(cell.strip().isdecimal() for cell in numerals)
    if 2 * len(numerals) >= len(filled[row]) and (has_measurements or (row and filled[row - 1])):
        raise DataError(
            f"line {row + 1} would be the header, but it holds numbers such as "
            f"{quote(numerals[0])}. "
            "Set header_row (--header-row) to the header's line, or to 0 if there is none."
        )
    if row != used[0]:
        title = rows[used[0]][filled[used[0]][0]]
        notify(f"Took {quote(title)} for a title above the header. If it is not, set header_row.")
    return row


def column_names(header: Sequence[str]) -> list[str]:
    """Trim the header's names, and name an empty one as pandas does: "Unnamed: 0"."""
    if len(header) > limits.COLUMNS:
        raise DataError(f"there are {len(header):,} columns; the limit is {limits.COLUMNS:,}.")
    return [name.strip() or f"Unnamed: {index}" for index, name in enumerate(header)]


def check_names(table: pa.Table) -> pa.Table:
    """Return the table, or raise an error if two of its columns share a name."""
    for name, times in Counter(table.column_names).items():
        if times > 1:
            indices = [index + 1 for index in table.schema.get_all_field_indices(name)]
            raise DataError(
                f"columns {indices[0]} and {indices[1]} are both named {quote(name)}, a duplicate. "
                "Rename one, or set header_row (--header-row) if this is not the header."
            )
    return table


def check_rows(
    chunks: Iterator[pa.Table], skip_rows: Sequence[int], may_be_empty: bool
) -> Iterator[pa.Table]:
    """Yield the chunks without ``skip_rows``. Refuse no rows, a repeated header or totals."""
    seen = 0
    pending = None  # the latest chunk is held back, since the last one is checked for totals
    for chunk in chunks:
        numbers = np.arange(seen + 1, seen + 1 + len(chunk))
        seen += len(chunk)
        if skip_rows:
            keep = ~np.isin(numbers, skip_rows)
            chunk = chunk.filter(keep)
            numbers = numbers[keep]
        _refuse_second_header(chunk, numbers)
        if pending and chunk:
            yield pending
        if chunk or pending is None:
            pending = chunk
    if pending is None or not (pending or may_be_empty):
        raise DataError("there are no data rows.")
    if beyond := [row for row in skip_rows if not 1 <= row <= seen]:
        raise DataError(f"cannot skip row {beyond[0]}: the data rows run from 1 to {seen:,}.")
    while seen in skip_rows:
        seen -= 1
    if pending:
        _refuse_totals(pending, seen)
    yield pending


def _skip_advice(number: int) -> str:
    return f"Delete it, or leave it out with skip_rows=[{number}] or --skip-row {number}."


def _refuse_second_header(table: pa.Table, numbers: NDArray[np.int64]) -> None:
    """Raise an error if a row repeats the header. ``numbers`` holds the rows' numbers, from 1."""
    if table.num_columns > 1 and all(pa.types.is_string(kind) for kind in table.schema.types):
        index = table[0].index(table.column_names[0]).as_py()
        if index >= 0 and all(
            column[index].as_py() == name
            for name, column in zip(table.column_names, table.columns, strict=True)
        ):
            number = numbers[index]
            raise DataError(f"row {number} repeats the header. {_skip_advice(number)}")


def _refuse_totals(table: pa.Table, last_number: int) -> None:
    """Raise an error if the last row, or the last above a short footer, looks like totals."""
    texts = [column for column in table.columns if pa.types.is_string(column.type)]
    for index in range(len(table) - 1, max(0, len(table) - 1 - _FOOTER_ROWS), -1):
        for column in texts:
            cell = column[index].as_py()
            number = last_number - (len(table) - 1 - index)
            # A category may be called "total", but then it seldom occurs at the very end alone.
            if cell and _TOTAL.fullmatch(cell) and column.index(cell).as_py() == index:
                raise DataError(
                    f"row {number} says {quote(cell)} and looks like totals. {_skip_advice(number)}"
                )
        if sum(column[index].is_valid for column in table.columns) > 1:
            return
