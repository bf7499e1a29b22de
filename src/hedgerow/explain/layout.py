"""The lines of an explanation, which print as text and display in a notebook as HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from textwrap import TextWrapper
from xml.etree.ElementTree import Element, SubElement, tostring

from hedgerow.io.text import aligned

_CELL_WIDTH = 60
_LINE_WIDTH = 100
"""Longer cells and lines are wrapped, so that they fit a terminal."""


@dataclass(frozen=True)
class Grid:
    """A table of text cells. ``sides`` has "<" or ">" for each column, to align it."""

    rows: Sequence[Sequence[str]]
    sides: str
    indent: str
    is_headed: bool = False

    def __str__(self) -> str:
        rows = self.rows if self.is_headed else list(chain(*map(_folded, self.rows)))
        return aligned(rows, self.sides, self.indent)


def _folded(cells: Sequence[str]) -> Iterable[Sequence[str]]:
    """Wrap a table row's long cells onto further rows, so that they do not widen their columns."""
    wrapper = TextWrapper(
        _CELL_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    columns = (wrapper.wrap(cell) if len(cell) > _CELL_WIDTH else [cell] for cell in cells)
    return zip_longest(*columns, fillvalue="")


@dataclass(frozen=True)
class Flow:
    """Pieces of text that print in sequence, with line breaks only between pieces."""

    parts: Sequence[str]
    indent: str

    def __str__(self) -> str:
        first, *rest = self.parts
        lines = [self.indent + first]
        for part in rest:
            if len(lines[-1]) + len(part) < _LINE_WIDTH:
                lines[-1] += f" {part}"
            else:
                lines.append(f"{self.indent}  {part}")
        return "\n".join(lines)


Line = str | Grid | Flow


def lines_html(lines: Sequence[Line]) -> str:
    """Render an explanation's lines as HTML, with the first, the prediction, in bold."""
    # These classes stop a notebook from reading dollar signs as mathematics.
    root = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
    SubElement(SubElement(root, "p"), "b").text = str(lines[0])
    for line in lines[1:]:
        if isinstance(line, Grid):
            root.append(_table(line))
        else:
            SubElement(root, "p").text = str(line).strip()
    return tostring(root, encoding="unicode", method="html")


def _table(grid: Grid) -> Element:
    table = Element("table", style="margin-left:1em")
    for number, cells in enumerate(grid.rows):
        row = SubElement(table, "tr")
        tag = "th" if grid.is_headed and not number else "td"
        for index, cell in enumerate(cells):
            side = "left" if grid.sides[index : index + 1] == "<" else "right"
            SubElement(row, tag, style=f"text-align:{side}").text = cell
    return table
