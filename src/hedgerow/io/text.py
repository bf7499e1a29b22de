"""Tables and numbers as plain text."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

MOST_PRINTED = 40
"""The most rows of a result's table that are printed."""


def number_text(value: float) -> str:
    """Write four significant digits, or every whole digit, as in 0.01235, 12.35 and 28,013.

    Only magnitudes below 1e-9 or from 1e15 get an exponent.
    """
    if not 1e-9 <= abs(value) < 1e15:
        return f"{value + 0.0:.4g}"
    decimals = max(0, 3 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def decimal_text(figure: float | None) -> str:
    return "-" if figure is None else f"{round(figure, 3) + 0.0:,.3f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def aligned(rows: Sequence[Sequence[str]], sides: str = "<", indent: str = "") -> str:
    """Lay out rows of cells as a text table with aligned columns.

    ``sides`` has < (left) or > (right) for each of the first columns. The others align right.
    """
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, index: int) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if sides[index : index + 1] == "<" else padding + cell

    return "\n".join(
        (indent + "  ".join(map(padded, row, range(len(row))))).rstrip() for row in rows
    )


def shortened(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Lay out the headings and first rows of a result's table, and say how many are left out."""
    hidden = len(rows) - 1 - MOST_PRINTED
    rest = f"\n  and {hidden:,} more, which to_dict() and --json give" if hidden > 0 else ""
    return aligned(rows[: MOST_PRINTED + 1], sides, "  ") + rest
