"""The column report: what was made of each column."""

from rich.cells import cell_len

from hedgerow.errors import count
from hedgerow.io.text import aligned
from hedgerow.schema import Column, Schema, Target, Value, printable

HEADINGS = ("column", "kind", "gaps", "values")

_SHOWN_CATEGORIES = 6
_SHOWN_LETTERS = 24


def report_rows(schema: Schema) -> list[tuple[tuple[str, str, str, str], tuple[str, ...]]]:
    """For each column and then the target: the cells under ``HEADINGS``, and its notes."""
    rows: list[tuple[tuple[str, str, str, str], tuple[str, ...]]] = [
        (
            (printable(column.name), column.kind, f"{column.gaps:,}", _values(column)),
            column.notes,
        )
        if column.kind != "ignore"
        else ((printable(column.name), "left out", "", column.notes[0] if column.notes else ""), ())
        for column in schema.columns
    ]
    if n_columns := schema.n_sparse_columns:
        rows.append(((f"x0 to x{n_columns - 1}", "number", "0", "a sparse matrix"), ()))
    if target := schema.target:
        rows.append(
            ((printable(target.name), "target", f"{target.gaps:,}", _classes(target)), target.notes)
        )
    return rows


def report_text(schema: Schema) -> str:
    rows = [(HEADINGS, ()), *report_rows(schema)]
    starts = aligned([cells[:3] for cells, _ in rows], "<<>").split("\n")
    width, lines = len(starts[0]), []
    for start, (cells, notes) in zip(starts, rows, strict=True):
        lines.append(f"{start}{' ' * (width - cell_len(start))}  {cells[3]}")
        lines += [f"{'':<{width}}  note: {printable(note)}" for note in notes]
    return "\n".join(lines)


def _values(column: Column) -> str:
    if column.low is None or column.high is None:
        return _listed(column.categories, "category", "categories")
    return f"{column.text(column.low)} to {column.text(column.high)}"


def _classes(target: Target) -> str:
    return _listed(target.classes, "class", "classes") if target.classes else "numbers"


def _listed(values: tuple[Value, ...], noun: str, plural: str) -> str:
    texts = [printable(value) for value in values[:_SHOWN_CATEGORIES]]
    shown = ", ".join(t if len(t) <= _SHOWN_LETTERS else f"{t[:_SHOWN_LETTERS]}..." for t in texts)
    return (
        shown if len(values) == len(texts) else f"{shown}, ... ({count(len(values), noun, plural)})"
    )
