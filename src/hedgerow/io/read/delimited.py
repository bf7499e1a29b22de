"""CSV and its relatives, with every cell as text.

``find_layout`` works out the encoding, dialect and header from the first lines, and checks the
quoting of the whole file. Arrow then parses it. A dialect that Arrow cannot parse is first
rewritten as standard CSV, and Python's ``csv`` module names the line at fault if parsing fails.
"""

import codecs
import csv
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hedgerow.errors import DataError, count, notify, quietly, quote
from hedgerow.io.cells import UNTYPED
from hedgerow.io.read.dialect import (
    WHITE_SPACE,
    Dialect,
    find_dialect,
    has_row_names,
    quotes_all_text,
    scan_quotes,
)
from hedgerow.io.read.layout import column_names, find_header
from hedgerow.io.read.source import Options, Source

_HEAD_LINES = 60  # The layout is detected from this many lines, which leaves room for titles.
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "\\s+": WHITE_SPACE}
_OFTEN_UNQUOTED = "\t|"
_SAMPLE_BYTES = 1 << 18
_LINES_PER_BLOCK = 1_000
_BLOCK_BYTES = 2 << 20
_BLOCKS_PER_CHUNK = 6


@dataclass(frozen=True)
class CsvLayout:
    """The encoding, dialect and header of a delimited file: all that is needed to parse it."""

    encoding: str
    dialect: Dialect
    header: list[str]
    header_lines: int
    """The number of lines up to and including the header."""
    multiline: bool = False
    """Whether a quoted cell may hold a line break."""
    unquoted_na: bool = False
    """Whether all text is quoted, so that NA without quotes is a missing value."""


def read_delimited(source: Source, options: Options) -> Iterator[pa.Table]:
    layout = find_layout(source, options)
    if not layout.dialect.padded and layout.dialect.quotes != "escaped":
        yield from _read_tables(source, layout, options.whole)
        return
    # Arrow skips no padding, and its escape character would swallow every backslash.
    with tempfile.TemporaryDirectory() as folder:
        copy = Source(Path(folder, "table"), source.name)
        yield from _read_tables(copy, _write_standard(source, layout, copy.path), options.whole)


def _read_tables(source: Source, layout: CsvLayout, whole: bool) -> Iterator[pa.Table]:
    """Yield a file's chunks with their column names, without blank rows or unused columns."""
    names = column_names(layout.header)
    unused = _unused_columns(source, layout, whole)
    kept = [index for index in range(len(names)) if index not in unused]
    metadata = {UNTYPED: layout.dialect.delimiter.encode()}
    schema = pa.schema([pa.field(names[index], pa.string(), metadata=metadata) for index in kept])
    n_blank = 0
    yield schema.empty_table()
    for chunk in _parse(source, layout, whole):
        filled = _without_blank_rows(chunk, layout)
        n_blank += len(chunk) - len(filled)
        columns = filled.select(kept).columns
        if layout.unquoted_na:
            columns = list(map(_empty_as_null, columns))
        yield pa.Table.from_arrays(columns, schema=schema)
    if n_blank:
        rows = count(n_blank, "row")
        notify(f"Passed over {rows} of {source.name} with nothing but empty cells.")


def _unused_columns(source: Source, layout: CsvLayout, whole: bool) -> set[int]:
    """The indices of the columns with no name and no values, as spreadsheets leave them."""
    unused = {index for index, name in enumerate(layout.header) if not name.strip()}
    chunks = _parse(source, layout, whole)
    while unused and (chunk := next(chunks, None)) is not None:
        unused = {i for i in unused if pc.all(_is_blank(chunk[i], layout), min_count=0).as_py()}
    return unused


def _write_standard(source: Source, layout: CsvLayout, path: Path) -> CsvLayout:
    """Write the file again with doubled quotes and no padding, and give the copy's layout."""
    dialect = layout.dialect
    with source.text(layout.encoding) as text, path.open("w", encoding="utf-8", newline="") as copy:
        copy.write("\n" * layout.header_lines)  # so that messages count lines as in the original
        lines = islice(text, layout.header_lines, None)
        if dialect.padded:
            csv.writer(copy, delimiter=dialect.delimiter).writerows(dialect.reader(lines))
        else:
            copy.writelines(dialect.with_doubled_quotes(lines))
    return replace(layout, encoding="utf-8", dialect=Dialect(dialect.delimiter))


def find_layout(source: Source, options: Options) -> CsvLayout:
    """Detect whatever ``options`` leaves open: the encoding, the dialect and the header."""
    encoding = source.encoding(options.encoding)
    with source.text(encoding) as text:
        lines = list(islice(text, (options.header_row or 0) + _HEAD_LINES))
    if any("\0" in line for line in lines):
        raise DataError(
            "this is not a text table: it has NUL bytes. If it is UTF-16, say so with --encoding."
        )
    delimiter = "\t" if options.delimiter is None and source.suffix == ".tsv" else options.delimiter
    delimiter = _DELIMITER_NAMES.get(delimiter or "", delimiter)
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)):
        delimiter = delimiter or stated[1]
        lines[0] = ""
    if (n_above := max(0, (options.header_row or 0) - 1)) >= len(lines):
        raise DataError(f"there are no data rows: the file has {count(len(lines), 'line')}.")
    is_character = delimiter and len(delimiter.encode()) == 1 and delimiter not in '"\r\n'
    if delimiter and not is_character and delimiter != WHITE_SPACE:
        raise DataError(
            f"the delimiter must be one ASCII character or {WHITE_SPACE!r}, not {delimiter!r}."
        )
    csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
    dialect = find_dialect(lines[n_above:], delimiter)
    layout = CsvLayout(encoding, dialect, *_header(lines, dialect, options.header_row))
    if not source.has_quotes():
        return layout
    regular, multiline = scan_quotes(_body_blocks(source, layout), dialect.delimiter)
    if not regular or (multiline and dialect.delimiter in _OFTEN_UNQUOTED):
        layout = _choose_quoting(source, layout, lines, options.header_row)
    if layout.dialect.quotes == "literal":
        return layout
    return replace(layout, multiline=multiline, unquoted_na=_has_unquoted_na(source, layout))


def _header(lines: list[str], dialect: Dialect, header_row: int | None) -> tuple[list[str], int]:
    """The header's cells, and the number of lines up to and including it."""
    above = max(0, (header_row or 0) - 1)
    reader = dialect.reader(lines[above:])
    rows, ends = zip(*[(row, above + reader.line_num) for row in reader], strict=True)
    if header_row == 0:
        return [f"x{index}" for index in range(max(map(len, rows)))], int(not lines[0])
    index = 0 if header_row else find_header(rows)
    header, end = rows[index] or [""], ends[index]
    # The last of many rows may be cut short inside a quoted cell.
    body = rows[index + 1 : -1 if len(lines) >= _HEAD_LINES else None]
    if body and has_row_names([header, *body], lines[end], dialect.delimiter):
        notify("The header is one cell short, so the first column was taken for row names.")
        return ["", *header], end
    return header, end


def _body_blocks(source: Source, layout: CsvLayout) -> Iterator[bytes]:
    """Yield the lines below the header as blocks of bytes, in an ASCII-compatible encoding."""
    if layout.encoding not in ("utf-8", "cp1252"):
        with source.text(layout.encoding) as text:
            lines = islice(text, layout.header_lines, None)
            while some := "".join(islice(lines, _LINES_PER_BLOCK)):
                yield some.encode()
        return
    with source.text("latin-1") as text:
        start = sum(map(len, islice(text, layout.header_lines)))
    with source.path.open("rb") as stream:
        if not start and stream.read(3) == codecs.BOM_UTF8:
            start = 3
        stream.seek(start)
        while block := stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES):
            yield block


def _choose_quoting(
    source: Source, layout: CsvLayout, lines: list[str], header_row: int | None
) -> CsvLayout:
    """Find the layout whose quoting gives every row the right width, or raise an error.

    Many programs write tabs or bars with no quoting at all. There a quote is only text, if each
    line is a whole row and parsing with quotes fails or would join such lines.
    """
    delimiter = layout.dialect.delimiter
    fitting: list[tuple[int, CsvLayout]] = []
    errors = []
    dialects = [layout.dialect, replace(layout.dialect, quotes="escaped")]
    if delimiter in _OFTEN_UNQUOTED and '"' not in "".join(lines[: layout.header_lines]):
        dialects.append(Dialect(delimiter, quotes="literal"))
    for dialect in dialects:
        if fitting and (dialect.quotes == "escaped" or len(layout.header) == 1):
            continue
        try:
            with quietly():
                header, header_lines = _header(lines, dialect, header_row)
            candidate = CsvLayout(layout.encoding, dialect, header, header_lines)
            fitting.append((_count_valid_rows(source, candidate), candidate))
        except DataError as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    _, chosen = max(fitting, key=lambda fit: fit[0])  # the layout with the most rows
    if chosen.dialect.quotes == "literal":
        notify(f"The quotes in {source.name} do not enclose cells, so they were kept as text.")
    return chosen


def _has_unquoted_na(source: Source, layout: CsvLayout) -> bool:
    """Whether the file quotes all its text, as R does, so that an unquoted NA is missing."""
    with source.text(layout.encoding) as text:
        lines = text.readlines(_SAMPLE_BYTES)[max(0, layout.header_lines - 1) :]
    sample = "".join(layout.dialect.with_doubled_quotes(lines))
    # The copy of a padded file keeps only the quotes that it needs.
    return not layout.dialect.padded and quotes_all_text(sample, layout.dialect.delimiter)


def _parse(source: Source, layout: CsvLayout, whole: bool) -> Iterator[pa.Table]:
    """Parse a file with Arrow: in one chunk on all cores if ``whole``, or else as a stream."""
    names = [str(index) for index in range(len(layout.header))]
    blank = f" \t\xa0{layout.dialect.delimiter}"
    options = (
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=layout.header_lines,
            encoding=layout.encoding,
            block_size=max(_BLOCK_BYTES * (4 if whole else 1), 200 * len(names)),
            use_threads=whole,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.dialect.delimiter,
            quote_char=False if layout.dialect.quotes == "literal" else '"',
            newlines_in_values=layout.multiline,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["NA" if layout.unquoted_na else ""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not layout.unquoted_na,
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
        if _count_valid_rows(source, layout):
            raise


def _count_valid_rows(source: Source, layout: CsvLayout) -> int:
    """Count the data rows, or raise an error at a line with a stray quote or the wrong width."""
    n_rows = 0
    line = layout.header_lines + 1
    with source.text(layout.encoding) as text:
        lines = islice(text, layout.header_lines, None)
        reader = layout.dialect.reader(lines, strict=True)
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    n_rows += 1
                    if len(row) != len(layout.header):
                        shown = quote(layout.dialect.delimiter.join(row))
                        raise DataError(
                            f"line {line} is ragged: it has {count(len(row), 'cell')} where the "
                            f"header has {len(layout.header)}: {shown}. "
                            "Mend the line, or set header_row (--header-row) or delimiter "
                            "(--delimiter) if the header was misread."
                        )
                line = layout.header_lines + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"line {line} has a quote that is not closed, or text after one that is ({error}). "
                "Put the whole cell in quotes, and double the quotes inside it."
            ) from None
    return n_rows


def _is_blank(cells: pa.ChunkedArray, layout: CsvLayout) -> pa.ChunkedArray:
    """Whether each cell is empty or only white space."""
    if layout.unquoted_na:  # a null was written as NA, and so is not blank
        return pc.or_(pc.utf8_is_space(cells), pc.equal(cells, "")).fill_null(False)
    return pc.utf8_is_space(cells).fill_null(True)


def _empty_as_null(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def _without_blank_rows(chunk: pa.Table, layout: CsvLayout) -> pa.Table:
    if chunk.num_columns == 1:  # empty lines are gone already, so a null was written as ""
        return chunk.filter(pc.invert(pc.utf8_is_space(chunk[0]).fill_null(False)))
    blank = _is_blank(chunk[0], layout)
    for cells in chunk.columns[1:]:
        if not pc.any(blank).as_py():
            return chunk
        blank = pc.and_(blank, _is_blank(cells, layout))
    return chunk.filter(pc.invert(blank))
