"""The lines of an explanation, which print as text and display in a notebook as HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from textwrap import wrap
from xml.etree.ElementTree import Element, SubElement, tostring

from hedgerow.io.text import aligned

_CELL, _LINE = 60, 100


@dataclass(frozen=True)
class Grid:
    """Cells in columns. ``sides`` and ``indent`` are those of ``aligned``."""

    rows: Sequence[Sequence[str]]
    sides: str
    indent: str
    is_headed: bool = False

    def __str__(self) -> str:
        rows = self.rows if self.is_headed else list(chain(*map(_folded, self.rows)))
        return aligned(rows, self.sides, self.indent)


def _folded(cells: Sequence[str]) -> Iterable[Sequence[str]]:
    """A row whose long cells run over several lines, so that they do not widen all the others."""
    columns = (
        wrap(cell, _CELL, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        if len(cell) > _CELL
        else [cell]
        for cell in cells
    )
    return zip_longest(*columns, fillvalue="")


@dataclass(frozen=True)
class Flow:
    """Parts that follow each other, where a line may end only between two of them."""

    parts: Sequence[str]
    indent: str

    def __str__(self) -> str:
        first, *rest = self.parts
        lines = [self.indent + first]
        for part in rest:
            if len(lines[-1]) + len(part) < _LINE:
                lines[-1] += f" {part}"
            else:
                lines.append(f"{self.indent}  {part}")
        return "\n".join(lines)


Line = str | Grid | Flow


def lines_html(lines: Sequence[Line]) -> str:
    """The first line, which is the answer, is bold. Notebooks seek no maths in these classes."""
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
        row, tag = SubElement(table, "tr"), "th" if grid.is_headed and not number else "td"
        for index, cell in enumerate(cells):
            side = "left" if grid.sides[index : index + 1] == "<" else "right"
            SubElement(row, tag, style=f"text-align:{side}").text = cell
    return table
