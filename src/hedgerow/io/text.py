"""Tables as plain text."""

from collections.abc import Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], sides: str = "<", indent: str = "") -> str:
    """``sides`` has < or > for each of the first columns. The others go right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, index: int) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if sides[index : index + 1] == "<" else padding + cell

    return "\n".join(
        (indent + "  ".join(map(padded, row, range(len(row))))).rstrip() for row in rows
    )
