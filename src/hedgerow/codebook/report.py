"""The column report, which shows how each column was read."""

from rich.cells import cell_len

from hedgerow.errors import count
from hedgerow.io.text import aligned
from hedgerow.schema import Column, Schema, Value, printable

HEADINGS = ("column", "kind", "gaps", "values")
ReportRow = tuple[tuple[str, str, str, str], tuple[str, ...]]
"""A column's cells under ``HEADINGS``, and its notes."""

_SHOWN_CATEGORIES = 6
_SHOWN_LETTERS = 24


def report_rows(schema: Schema) -> list[ReportRow]:
    """The report's row for each column, and then for the target."""
    roles = {
        schema.group_column: "groups",
        schema.weight_column: "weights",
        schema.exposure_column: "exposure",
    }
    rows = [_column_row(column, roles.get(column.name)) for column in schema.columns]
    if n_columns := schema.n_sparse_columns:
        rows.append(((f"x0 to x{n_columns - 1}", "number", "0", "a sparse matrix"), ()))
    if target := schema.target:
        values = _listed(target.classes, "class", "classes") if target.classes else "numbers"
        rows.append(((printable(target.name), "target", f"{target.gaps:,}", values), target.notes))
    return rows


def report_text(schema: Schema) -> str:
    rows = [(HEADINGS, ()), *report_rows(schema)]
    starts = aligned([cells[:3] for cells, _ in rows], "<<>").split("\n")
    width = len(starts[0])
    lines = []
    for start, (cells, notes) in zip(starts, rows, strict=True):
        lines.append(f"{start}{' ' * (width - cell_len(start))}  {cells[3]}")
        lines += [f"{'':<{width}}  note: {printable(note)}" for note in notes]
    return "\n".join(lines)


def _column_row(column: Column, role: str | None) -> ReportRow:
    name = printable(column.name)
    if role:
        return (name, role, "", "not a feature"), ()
    if column.kind == "ignore":
        return (name, "left out", "", column.notes[0] if column.notes else ""), ()
    if column.low is None or column.high is None:
        values = _listed(column.categories, "category", "categories")
    else:
        values = f"{column.text(column.low)} to {column.text(column.high)}"
    return (name, column.kind, f"{column.gaps:,}", values), column.notes


def _listed(values: tuple[Value, ...], noun: str, plural: str) -> str:
    texts = [printable(value) for value in values[:_SHOWN_CATEGORIES]]
    shown = ", ".join(t if len(t) <= _SHOWN_LETTERS else f"{t[:_SHOWN_LETTERS]}..." for t in texts)
    if len(values) == len(texts):
        return shown
    return f"{shown}, ... ({count(len(values), noun, plural)})"
