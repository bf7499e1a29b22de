"""Tables as plain text."""

from collections.abc import Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], sides: str = "<", indent: str = "") -> str:
    """``sides`` has < or > for each of the first columns. The others go right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, place: int) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return cell + padding if sides[place : place + 1] == "<" else padding + cell

    return "\n".join(
        (indent + "  ".join(map(padded, row, range(len(row))))).rstrip() for row in rows
    )
