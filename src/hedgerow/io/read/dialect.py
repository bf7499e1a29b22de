"""How a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hedgerow.errors import DataError, notify

WHITE_SPACE = "whitespace"
"""The value of the ``delimiter`` option for cells separated by any run of spaces and tabs."""

_SAMPLE_CHARACTERS = 1 << 16  # This bounds the time that detecting the delimiter takes.
_QUOTED = re.compile(r'"(?:[^"]|"")*+(?:"|\Z)')
_QUOTED_OR_TAB = re.compile(rf"({_QUOTED.pattern})|\t")
_NUMBER = re.compile(r"[-+]?\.?\d[\d.]*([eE][-+]?\d+)?|NA|\?")
_UNQUOTED_WORD = re.compile(r"(?<![\w.])(?!(?:NA|(?i:nan|inf|true|false))\b)[^\W\d_]")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    padded: bool = False
    """Whether spaces after a delimiter are padding, as in ``1, "Leeds, UK"``.

    If the delimiter is a space, any run of spaces and tabs then separates two cells.
    """
    quotes: Literal["doubled", "escaped", "literal"] = "doubled"
    """Whether a quote in a quoted cell is doubled or escaped, or all quotes are literal text."""

    @property
    def is_standard(self) -> bool:
        return not self.padded and self.quotes == "doubled"

    def with_doubled_quotes(self, lines: Iterable[str]) -> Iterable[str]:
        """The lines, with each backslash-escaped quote rewritten as a doubled one."""
        if self.quotes != "escaped":
            return lines
        # Only a quote's backslash goes. R writes the others, as in C:\data, without escaping them.
        return (
            re.sub(r'\\[\\"]', lambda pair: pair[0].replace('\\"', '""'), line) for line in lines
        )

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        """Make a ``csv.reader`` of the lines. A strict one refuses text after a closing quote."""
        lines = self.with_doubled_quotes(lines)
        if self.delimiter == " " and self.padded:
            lines = (re.sub(r" +(?=[\r\n]*$)", "", _tabs_as_spaces(line)) for line in lines)
        elif self.delimiter != " " and strict:
            padding = re.compile(rf'" +(?={re.escape(self.delimiter)}|[\r\n]*$)')
            lines = (padding.sub('"', line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.padded,
            quoting=csv.QUOTE_NONE if self.quotes == "literal" else csv.QUOTE_MINIMAL,
            strict=strict,
        )


def _tabs_as_spaces(line: str) -> str:
    """The line with a space for each tab that is not inside quotes."""
    return _QUOTED_OR_TAB.sub(lambda found: found[1] or " ", line) if "\t" in line else line


def find_dialect(lines: list[str], delimiter: str | None) -> Dialect:
    """Detect the padding, and the delimiter unless it is given, from a file's first lines."""
    filled = [line for line in lines if line.strip()]
    if not delimiter and _mixes_tabs_and_spaces(filled):
        notify(
            "Took runs of tabs and spaces for the delimiter. If they are not, set delimiter "
            "(--delimiter)."
        )
        delimiter = WHITE_SPACE
    if delimiter == WHITE_SPACE:
        return Dialect(" ", padded=True)
    if not delimiter and _is_space_separated(filled):
        notify("Took spaces for the delimiter. If they are not, set delimiter (--delimiter).")
        delimiter = " "
    delimiter = delimiter or _sniff_delimiter(filled)
    if delimiter == " ":
        return Dialect(" ", padded=not _is_table(filled, Dialect(" ")))
    cells = (cell for row in Dialect(delimiter).reader(lines) for cell in row)
    return Dialect(delimiter, padded=any(re.match(' +"', cell) for cell in cells))


def _sniff_delimiter(lines: list[str]) -> str:
    """Choose the comma, semicolon, tab or bar that splits the lines most consistently."""
    sample = "".join(lines)[:_SAMPLE_CHARACTERS]
    if not re.search("[;\t|]", sample):
        return ","
    import clevercsv  # imported late, since that takes a tenth of a second

    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    delimiter = (dialect and dialect.delimiter) or ","
    semicolons = {len(row) for row in csv.reader(sample.splitlines()[:-1], delimiter=";")}
    if delimiter == "," and len(semicolons) == 1 and semicolons != {1} and len(lines) > 2:
        raise DataError(
            "both commas and semicolons split the lines evenly. Set delimiter (--delimiter)."
        )
    return delimiter


def _is_space_separated(lines: list[str]) -> bool:
    """Whether the lines are a table separated by spaces, and not just one column of word pairs."""
    delimited = [bool(re.search("[,;\t|]", _QUOTED.sub("", line))) for line in lines]
    if len(lines) < 2 or delimited[0] or all(delimited[1:]):
        return False
    for dialect in (Dialect(" "), Dialect(" ", padded=True)):
        if _is_table(lines, dialect):
            columns = list(zip(*list(dialect.reader(lines))[1:], strict=False))
            numeric = any(all(map(_NUMBER.fullmatch, cells)) for cells in columns)
            return len(columns) > 2 or (len(columns) == 2 and (numeric or lines[0][0] == '"'))
    return False


def _mixes_tabs_and_spaces(lines: list[str]) -> bool:
    """Whether the lines are a table when split at runs of tabs and spaces, but not at single tabs.

    Single tabs also count as failing if every row then has a run of spaces inside a cell.
    """
    bare = [_QUOTED.sub('""', line) for line in lines]
    if not any("\t" in line for line in bare) or re.search("[,;|]", bare[0]):
        return False
    has_runs = all(re.search(r"\S {2,}\S", line) for line in bare[1:])
    parted_by_tabs = "\t" in bare[0] and _is_table(lines, Dialect("\t")) and not has_runs
    runs = Dialect(" ", padded=True)
    return not parted_by_tabs and _is_table(lines, runs) and len(next(runs.reader(lines))) > 1


def _is_table(lines: list[str], dialect: Dialect) -> bool:
    """Whether the dialect splits the lines into named columns and rows of equal width."""
    rows = list(dialect.reader(lines))
    if len(rows) < len(lines):  # cells span lines, so the last row may be cut short
        rows.pop()
    if len(rows) < 2 or not all(rows[0][1:]):
        return False
    return len(set(map(len, rows))) == 1 or has_row_names(rows, lines[1], dialect.delimiter)


def has_row_names(rows: Sequence[Sequence[str]], first_line: str, delimiter: str) -> bool:
    """Whether each row starts with a name that the header leaves out, as R writes them.

    ``rows`` starts with the header, and ``first_line`` is the text of the row below it.
    """
    header, *body = (row for row in rows if row)
    names = [row[0] for row in body]
    if (
        {len(row) for row in body} != {len(header) + 1}
        or len(set(names)) < len(names)
        or not any(row[-1].strip() for row in body)
    ):
        return False
    # A decimal comma or a space in a name also adds a cell, so those delimiters need more proof.
    consecutive = len(names) > 2 and all(
        one.isdecimal() and len(one) < 19 and other == str(int(one) + 1)
        for one, other in pairwise(names)
    )
    return delimiter not in ", " or first_line.startswith('"') or consecutive


def quotes_all_text(sample: str, delimiter: str) -> bool:
    """Whether text is quoted even where nothing in it needs quotes, as by R's ``write.csv``."""
    needed = re.compile(rf'[{re.escape(delimiter)}"\r\n]|^$')
    return not _UNQUOTED_WORD.search(_QUOTED.sub("", sample)) and any(
        not needed.search(cell[1:-1]) for cell in _QUOTED.findall(sample)
    )


def scan_quotes(blocks: Iterator[bytes], delimiter: str) -> tuple[bool, bool]:
    """Whether all quotes follow RFC 4180, and whether a quoted cell may hold a line break.

    Under RFC 4180 quotes open and close in turn. The byte before one that opens, and after one that
    closes, is a delimiter, a line break or a quote. Blocks should end where lines do.
    """
    allowed = np.zeros(256, np.bool_)
    allowed[list(f'{delimiter}"\r\n'.encode())] = True
    inside = 0
    multiline = False
    for block in blocks:
        if b'"' not in block:
            continue
        codes = np.frombuffer(b"\n" + block + b"\n", np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        opening, closing = quotes[inside::2], quotes[1 - inside :: 2]
        if not (allowed[codes[opening - 1]].all() and allowed[codes[closing + 1]].all()):
            return False, True
        if not multiline:
            breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
            multiline = bool((np.searchsorted(quotes, breaks) % 2).any())
        inside = (inside + len(quotes)) % 2
    return not inside, multiline
