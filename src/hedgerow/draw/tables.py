"""Arrow tables of rules, sizes and gains that a notebook displays as tables.

An Arrow table cannot be subclassed or given methods. So ours carry a mark in their metadata, and
IPython gets a formatter that renders marked tables and leaves all others as they were.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from hedgerow.draw.html import render
from hedgerow.tree.text import figures_text

_MARK = b"hedgerow.columns"
_MOST_ROWS = 200


def displayed(table: pa.Table) -> pa.Table:
    """Mark a table of figures, and teach any running IPython to show it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["text/html"]
        earlier = formatter.for_type(pa.Table)
        if not isinstance(earlier, _TableFormatter):
            formatter.for_type(pa.Table, _TableFormatter(earlier))
    return table.replace_schema_metadata({_MARK: json.dumps(_columns(table))})


def _columns(table: pa.Table) -> list[str]:
    return [f"{field.name}: {field.type}" for field in table.schema]


@dataclass(frozen=True)
class _TableFormatter:
    earlier: Callable[[pa.Table], str | None] | None

    def __call__(self, table: pa.Table) -> str | None:
        """Rows and columns may have been picked out, but other columns are not ours to format."""
        marked = json.loads((table.schema.metadata or {}).get(_MARK, "[]"))
        if not marked or not set(_columns(table)) <= set(marked):
            return self.earlier(table) if self.earlier else None
        rows = figures_text(table[:_MOST_ROWS])
        return render("table.html", rows=rows, n_hidden=max(0, len(table) - _MOST_ROWS))
