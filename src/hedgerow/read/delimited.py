"""CSV and its relatives, with every cell as text."""

import csv
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hedgerow._cells import UNTYPED
from hedgerow.errors import DataError, count, notify, quote
from hedgerow.read.layout import column_names, find_header
from hedgerow.read.source import Options, Source

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 60
_BLOCK_BYTES, _BLOCKS_PER_CHUNK = 2 << 20, 6


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    header: list[str]
    header_lines: int
    """The lines up to and including the header."""
    has_quotes: bool
    spaced: bool
    """Whether a space comes between a delimiter and an opening quote."""


def read_delimited(source: Source, options: Options, respaced: bool = False) -> Iterator[pa.Table]:
    layout = find_layout(source, options)
    if layout.spaced and not respaced:
        yield from _without_spaces_before_quotes(source, options, layout)
        return
    names = column_names(layout.header)
    # A column with no name and no values is only a spreadsheet's margin.
    margin = {place for place, name in enumerate(layout.header) if not name.strip()}
    if margin:
        for chunk in _chunks(source, layout, options.whole):
            margin = {
                place for place in margin if pc.all(_blank(chunk[place])).as_py() in (1, None)
            }
            if not margin:
                break
    kept = [place for place in range(len(names)) if place not in margin]
    mark = {UNTYPED: layout.delimiter.encode()}
    schema = pa.schema([pa.field(names[place], pa.string(), metadata=mark) for place in kept])
    quotes_checked, n_blank = not layout.has_quotes, 0
    yield schema.empty_table()
    for chunk in _chunks(source, layout, options.whole):
        # An unclosed quote in the last column swallows the rows below it, with no ragged row.
        if not quotes_checked and pc.any(pc.match_substring_regex(chunk[-1], "[\r\n]")).as_py():
            _refuse_bad_line(source, layout)
            quotes_checked = True
        filled = _without_blank_rows(chunk)
        n_blank += len(chunk) - len(filled)
        yield pa.Table.from_arrays(filled.select(kept).columns, schema=schema)
    if n_blank:
        notify(
            f"Passed over {count(n_blank, 'row')} of {source.name} with nothing but empty cells."
        )


def _without_spaces_before_quotes(
    source: Source, options: Options, layout: Layout
) -> Iterator[pa.Table]:
    """Arrow takes the quotes of ``1, "Leeds, UK"`` for text, so such a file is written again."""
    with tempfile.TemporaryDirectory() as folder:
        with (
            source.text(layout.encoding) as text,
            (path := Path(folder, "table")).open("w", encoding="utf-8", newline="") as copy,
        ):
            rows = csv.reader(
                islice(text, layout.header_lines, None),
                delimiter=layout.delimiter,
                skipinitialspace=True,
                strict=True,
            )
            csv.writer(copy, delimiter=layout.delimiter).writerows(chain([layout.header], rows))
        again = replace(options, encoding="utf-8", delimiter=layout.delimiter, header_row=1)
        yield from read_delimited(Source(path, source.name), again, respaced=True)


def find_layout(source: Source, options: Options) -> Layout:
    encoding = source.encoding(options.encoding)
    with source.text(encoding) as text:
        lines = list(islice(text, (options.header_row or 0) + _HEAD_LINES))
    if any("\0" in line for line in lines):
        raise DataError(
            "this is not a text table: it has NUL bytes. If it is UTF-16, say so with --encoding."
        )
    delimiter = options.delimiter
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)):
        delimiter, lines[0] = delimiter or stated[1], ""
    above = max(0, (options.header_row or 0) - 1)
    if above >= len(lines):
        raise DataError(f"there are no data rows: the file has {count(len(lines), 'line')}.")
    delimiter = {"\\t": "\t", "tab": "\t"}.get(delimiter or "", delimiter) or _sniff(lines[above:])
    if len(delimiter.encode()) != 1:
        raise DataError(f"the delimiter must be one ASCII character, not {delimiter!r}.")
    csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
    spaced = any(
        re.match(' +"', cell)
        for row in csv.reader(lines[above:], delimiter=delimiter)
        for cell in row
    )
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=spaced)
    rows, ends = zip(*[(row, above + reader.line_num) for row in reader], strict=True)
    if options.header_row == 0:
        names = [f"x{place}" for place in range(max(map(len, rows)))]
        return Layout(encoding, delimiter, names, int(not lines[0]), source.has_quotes(), spaced)
    header = 0 if options.header_row else find_header(rows)
    return Layout(
        encoding, delimiter, rows[header] or [""], ends[header], source.has_quotes(), spaced
    )


def _sniff(lines: list[str]) -> str:
    sample = "".join(line for line in lines if line.strip())[:_HEAD_BYTES]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    delimiter = (dialect and dialect.delimiter) or ","
    semicolons = {len(row) for row in csv.reader(sample.splitlines()[:-1], delimiter=";")}
    if delimiter == "," and len(semicolons) == 1 and semicolons != {1} and len(lines) > 2:
        raise DataError(
            "both commas and semicolons split the lines evenly. Set delimiter (--delimiter)."
        )
    return delimiter


def _chunks(source: Source, layout: Layout, whole: bool) -> Iterator[pa.Table]:
    """A ``whole`` file is parsed on all cores. Otherwise only a few blocks are held at a time."""
    names = [str(place) for place in range(len(layout.header))]
    blank = f" \t\xa0{layout.delimiter}"
    options = (
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=layout.header_lines,
            encoding=layout.encoding,
            block_size=max(_BLOCK_BYTES * (4 if whole else 1), 200 * len(names)),
            use_threads=whole,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=layout.has_quotes,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=not source.is_ascii(),
        ),
    )
    try:
        with (pa.memory_map if whole else pa.OSFile)(str(source.path)) as file:
            if whole:
                yield pyarrow.csv.read_csv(file, *options)
                return
            blocks = pyarrow.csv.open_csv(file, *options)
            while some := list(islice(blocks, _BLOCKS_PER_CHUNK)):
                yield pa.Table.from_batches(some).combine_chunks()
    except pa.ArrowInvalid:
        if _refuse_bad_line(source, layout):
            raise


def _refuse_bad_line(source: Source, layout: Layout) -> int:
    """Name the line with a stray quote or too few or many cells, or else count the rows."""
    n_rows, line = 0, layout.header_lines + 1
    with source.text(layout.encoding) as text:
        lines = islice(text, layout.header_lines, None)
        reader = csv.reader(lines, delimiter=layout.delimiter, strict=True)
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    n_rows += 1
                    if len(row) != len(layout.header):
                        shown = quote(layout.delimiter.join(row))
                        raise DataError(
                            f"line {line} is ragged: it has {count(len(row), 'cell')} where the "
                            f"header has {len(layout.header)}: {shown}. "
                            "Mend the line, or set header_row (--header-row) or delimiter "
                            "(--delimiter) if the header was misread."
                        )
                line = layout.header_lines + reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"line {line} has a quote that is not closed ({error}).") from None
    return n_rows


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(cells).fill_null(True)


def _without_blank_rows(chunk: pa.Table) -> pa.Table:
    if chunk.num_columns == 1:  # empty lines are gone already, so a null was written as ""
        return chunk.filter(pc.invert(pc.utf8_is_space(chunk[0]).fill_null(False)))
    blank = _blank(chunk[0])
    for cells in chunk.columns[1:]:
        if not pc.any(blank).as_py():
            return chunk
        blank = pc.and_(blank, _blank(cells))
    return chunk.filter(pc.invert(blank))
