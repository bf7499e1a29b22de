"""Tables and numbers as plain text."""

import math
from collections.abc import Sequence

from rich.cells import cell_len


def number_text(value: float) -> str:
    """Write four significant digits, or every whole digit, as in 0.01235, 12.35 and 28,013.

    Only magnitudes below 1e-9 or from 1e15 get an exponent.
    """
    if not 1e-9 <= abs(value) < 1e15:
        return f"{value + 0.0:.4g}"
    decimals = max(0, 3 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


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
