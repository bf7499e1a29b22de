"""Arrow tables of rules, sizes, gains and similar rows that a notebook displays as tables.

An Arrow table cannot be subclassed or given methods. So ours carry a mark in their metadata, and
IPython gets a formatter that renders marked tables and leaves all others as they were.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hedgerow.draw.html import render
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.tree.text import figures_text

_MARK = b"hedgerow.columns"
_USER_COLUMNS = b"hedgerow.user_columns"
_MOST_ROWS = 200
"""The most rows that are displayed, so that a notebook stays small."""


def displayed(table: pa.Table, has_user_columns: bool = False) -> pa.Table:
    """Mark an Arrow table so that a notebook displays it as HTML, and register the formatter.

    Numbers are formatted by their column's name, unless the names are the user's own.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["text/html"]
        earlier = formatter.for_type(pa.Table)
        if not isinstance(earlier, _TableFormatter):
            formatter.for_type(pa.Table, _TableFormatter(earlier))
    marks = {_MARK: json.dumps(_columns(table)), _USER_COLUMNS: json.dumps(has_user_columns)}
    return table.replace_schema_metadata(marks)


def _columns(table: pa.Table) -> list[str]:
    return [f"{field.name}: {field.type}" for field in table.schema]


def _values_text(table: pa.Table) -> list[list[str]]:
    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return number_text(cell) if len(repr(cell)) > 12 else repr(cell).removesuffix(".0")
        return "-" if cell is None else printable(cell)

    return [table.column_names, *(list(map(text, row.values())) for row in table.to_pylist())]


@dataclass(frozen=True)
class _TableFormatter:
    earlier: Callable[[pa.Table], str | None] | None

    def __call__(self, table: pa.Table) -> str | None:
        """Render a marked table, or part of one, as HTML. Others go to the earlier formatter."""
        marked = json.loads((table.schema.metadata or {}).get(_MARK, "[]"))
        if not marked or not set(_columns(table)) <= set(marked):
            return self.earlier(table) if self.earlier else None
        as_text = _values_text if json.loads(table.schema.metadata[_USER_COLUMNS]) else figures_text
        rows = as_text(table[:_MOST_ROWS])
        return render("table.html", rows=rows, n_hidden=max(0, len(table) - _MOST_ROWS))
