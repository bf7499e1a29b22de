"""The lines of an explanation, which print as text and display in a notebook as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from hedgerow.io.text import aligned


@dataclass(frozen=True)
class Grid:
    """Cells in columns. ``sides`` and ``indent`` are those of ``aligned``."""

    rows: Sequence[Sequence[str]]
    sides: str
    indent: str
    is_headed: bool = False

    def __str__(self) -> str:
        return aligned(self.rows, self.sides, self.indent)


Line = str | Grid


def lines_html(lines: Sequence[Line]) -> str:
    """The first line, which is the answer, is bold. Notebooks seek no maths in these classes."""
    root = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
    SubElement(SubElement(root, "p"), "b").text = str(lines[0])
    for line in lines[1:]:
        if isinstance(line, Grid):
            root.append(_table(line))
        else:
            SubElement(root, "p").text = line.strip()
    return tostring(root, encoding="unicode", method="html")


def _table(grid: Grid) -> Element:
    table = Element("table", style="margin-left:1em")
    for number, cells in enumerate(grid.rows):
        row, tag = SubElement(table, "tr"), "th" if grid.is_headed and not number else "td"
        for index, cell in enumerate(cells):
            side = "left" if grid.sides[index : index + 1] == "<" else "right"
            SubElement(row, tag, style=f"text-align:{side}").text = cell
    return table
