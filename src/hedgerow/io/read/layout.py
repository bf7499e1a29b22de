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
_FOOTER_ROWS = 4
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
    measured = any(
        not cell.strip().isdecimal() for cell in numerals
    )  # years and ranks may be names
    if 2 * len(numerals) >= len(filled[row]) and (measured or (row and filled[row - 1])):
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
    """Trim the names, and call a column without one what pandas calls it."""
    if len(header) > limits.COLUMNS:
        raise DataError(f"there are {len(header):,} columns; the limit is {limits.COLUMNS:,}.")
    return [name.strip() or f"Unnamed: {index}" for index, name in enumerate(header)]


def check_names(table: pa.Table) -> pa.Table:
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
    """Leave out the rows that the user names, and refuse no rows at all or a row of totals."""
    seen = 0
    held = None  # the latest chunk waits, as it may turn out to be the last
    for chunk in chunks:
        numbers = np.arange(seen + 1, seen + 1 + len(chunk))
        seen += len(chunk)
        kept = chunk.filter(~np.isin(numbers, skip_rows)) if skip_rows else chunk
        _refuse_second_header(kept, numbers[~np.isin(numbers, skip_rows)] if skip_rows else numbers)
        if held and kept:
            yield held
        held = kept if kept or held is None else held
    if held is None or not (held or may_be_empty):
        raise DataError("there are no data rows.")
    if beyond := [row for row in skip_rows if not 1 <= row <= seen]:
        raise DataError(f"cannot skip row {beyond[0]}: the data rows run from 1 to {seen:,}.")
    while seen in skip_rows:
        seen -= 1
    if held:
        _refuse_totals(held, seen)
    yield held


def _skip_advice(number: int) -> str:
    return f"Delete it, or leave it out with skip_rows=[{number}] or --skip-row {number}."


def _refuse_second_header(table: pa.Table, numbers: NDArray[np.int64]) -> None:
    if table.num_columns > 1 and all(pa.types.is_string(kind) for kind in table.schema.types):
        index = table[0].index(table.column_names[0]).as_py()
        if index >= 0 and all(
            column[index].as_py() == name
            for name, column in zip(table.column_names, table.columns, strict=True)
        ):
            raise DataError(
                f"row {numbers[index]} repeats the header. {_skip_advice(numbers[index])}"
            )


def _refuse_totals(table: pa.Table, last_number: int) -> None:
    """Totals come last, or just above a footer with at most one cell in each row."""
    texts = [column for column in table.columns if pa.types.is_string(column.type)]
    for index in range(len(table) - 1, max(0, len(table) - 1 - _FOOTER_ROWS), -1):
        for column in texts:
            cell, number = column[index].as_py(), last_number - (len(table) - 1 - index)
            # A category may be called "total", but then it seldom occurs at the very end alone.
            if cell and _TOTAL.fullmatch(cell) and column.index(cell).as_py() == index:
                raise DataError(
                    f"row {number} says {quote(cell)} and looks like totals. {_skip_advice(number)}"
                )
        if sum(column[index].is_valid for column in table.columns) > 1:
            return
