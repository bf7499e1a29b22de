"""A confusion matrix, cut into blocks that fit the width of a page."""

from collections.abc import Sequence

from rich.cells import cell_len

_PAGE_WIDTH, _LONGEST_WORD = 85, 32
"""The widths of the page and of the widest cell, in characters of the matrix's small type."""


def matrix_blocks(rows: Sequence[Sequence[str]]) -> list[list[list[str]]]:
    """Cut a confusion matrix into blocks that fit the page, numbering the classes if need be."""
    if len(blocks := _blocks(rows)) == 1:
        return blocks
    headings, *body = rows
    numbers = [str(number) for number in range(1, len(body) + 1)]
    if list(headings[1 : len(body) + 1]) != [row[0] for row in body]:
        return blocks
    numbered = [
        [f"{number}. {name}", *("·" if cell == "0" else cell for cell in cells)]
        for number, (name, *cells) in zip(numbers, body, strict=True)
    ]
    return _blocks([[headings[0], *numbers, *headings[len(body) + 1 :]], *numbered])


def _blocks(rows: Sequence[Sequence[str]]) -> list[list[list[str]]]:
    """Cut a table into page-wide blocks of columns, each of which repeats the first column."""
    names, *columns = zip(*rows, strict=True)
    blocks: list[list[Sequence[str]]] = []
    room = 0.0
    for column in columns:
        if _width(column) > room:
            blocks.append([names])
            room = _PAGE_WIDTH - _width(names)
        blocks[-1].append(column)
        room -= _width(column)
    return [list(map(list, zip(*block, strict=True))) for block in blocks]


def _width(column: Sequence[str]) -> float:
    return 1.5 + min(_LONGEST_WORD, max(map(cell_len, column)))
