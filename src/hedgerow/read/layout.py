"""The shape of a table as people lay it out: titles, headers, blank rows and totals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from hedgerow import limits
from hedgerow.errors import DataError, notify, quote

_TOTAL = re.compile(r"\s*((grand|sub)[ -]?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The place of the header among a file's first rows, below any titles and blank rows."""
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in rows]
    used = [row for row, places in enumerate(filled) if places]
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
    if row != used[0]:
        title = rows[used[0]][filled[used[0]][0]]
        notify(f"Took {quote(title)} for a title above the header. If it is not, set header_row.")
    return row


def column_names(header: Sequence[str]) -> list[str]:
    """Trim the names, and call a column without one what pandas calls it."""
    if len(header) > limits.COLUMNS:
        raise DataError(f"there are {len(header):,} columns; the limit is {limits.COLUMNS:,}.")
    return [name.strip() or f"Unnamed: {place}" for place, name in enumerate(header)]


def check_names(table: pa.Table) -> pa.Table:
    for name, times in Counter(table.column_names).items():
        if times > 1:
            places = [place + 1 for place in table.schema.get_all_field_indices(name)]
            raise DataError(
                f"columns {places[0]} and {places[1]} are both named {quote(name)}, a duplicate. "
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


def _refuse_totals(table: pa.Table, number: int) -> None:
    for column in table.columns:
        cell = column[-1].as_py() if pa.types.is_string(column.type) else None
        # A category may be called "total", but then it seldom occurs in the last row alone.
        if cell and _TOTAL.fullmatch(cell) and 0 < column.index(cell).as_py() == len(table) - 1:
            raise DataError(
                f"the last row, row {number}, says {quote(cell)} and looks like totals. Delete "
                f"it, or leave it out with skip_rows=[{number}] or --skip-row {number}."
            )
