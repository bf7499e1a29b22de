"""``similar``: the training rows that are most like a few given fields."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.options import AsJson
from hedgerow.cli.terminal import print_json
from hedgerow.errors import HedgerowError, quote


def similar(
    model: Path,
    /,
    *fields: str,
    k: Annotated[int, Parameter(name=["--k", "-k"])] = 5,
    as_json: AsJson = False,
) -> None:
    """List the training rows of a knn model that are nearest by the columns given.

    Parameters
    ----------
    model
        A saved knn model.
    fields
        COLUMN=VALUE, for any of the columns.
    k
        How many rows to list (5).
    """
    from hedgerow import dispatch
    from hedgerow.explain.neighbors import cell_text
    from hedgerow.explain.similar import similar_rows
    from hedgerow.io.text import aligned
    from hedgerow.schema import plain_data, printable

    for field in fields or [""]:
        if "=" not in field:
            instead = f", not {quote(field)}" if fields else ""
            raise HedgerowError(f"Give one or more fields as COLUMN=VALUE{instead}.")
    fitted = dispatch.load(model)
    table = similar_rows(fitted.model, fitted, dict(field.split("=", 1) for field in fields), k)
    if as_json:
        print_json(plain_data(table.to_pylist()))
        return

    lines = [list(map(printable, table.column_names))]
    for row, distance, *cells in map(dict.values, table.to_pylist()):
        texts = ["missing" if cell is None else cell_text(cell) for cell in cells]
        lines.append([str(row), "unknown" if distance is None else f"{distance:.4g}", *texts])
    print(aligned(lines, "<"))
