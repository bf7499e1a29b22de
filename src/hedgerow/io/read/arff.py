"""Weka's ARFF files, dense or sparse, with the types that their headers declare."""

import datetime as dt
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hedgerow.errors import DataError, count, quote
from hedgerow.io.read.layout import column_names
from hedgerow.io.read.source import Options, Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+(?: +[^\s{{}},%'\"]+)*")
"""A token of a line. Unlike Weka's, it may be several unquoted words, such as ``light rain``."""
_WEKA_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
_UNCLEAR_YEARS = range(2045, 2069)
"""The years that ``strptime`` gives for two digits that could be in either century."""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(.+)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_PARTS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip

Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class _ArffAttribute:
    name: str
    parse: Callable[[str], Any]
    type: pa.DataType
    expects: str
    nominal: list[str] | None = None

    def column(self, cells: list[Any]) -> pa.Array:
        values = pa.array(cells, self.type)
        if self.nominal is None:
            return values
        return pa.DictionaryArray.from_arrays(values, pa.array(self.nominal, pa.string()))


def read_arff(source: Source, options: Options) -> Iterator[pa.Table]:
    with source.text(source.encoding(options.encoding)) as text:
        stripped = enumerate(map(str.strip, text), 1)
        lines = ((number, line) for number, line in stripped if line[:1] not in ("", "%"))
        attributes = _header(lines)
        names = column_names([attribute.name for attribute in attributes])
        columns: list[list[Any]] = [[] for _ in attributes]
        for number, line in lines:
            try:
                tokens = _row(line, len(attributes))
                for attribute, token, cells in zip(attributes, tokens, columns, strict=True):
                    cells.append(_cell(attribute, token))
            except DataError as error:
                raise DataError(f"line {number} {error}") from None
    yield pa.Table.from_arrays(list(map(_ArffAttribute.column, attributes, columns)), names)


def _header(lines: Lines) -> list[_ArffAttribute]:
    """Parse the attributes that the header declares, consuming ``lines`` through ``@data``."""
    attributes: list[_ArffAttribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        try:
            if declared := _ATTRIBUTE.fullmatch(line):
                attributes.append(_attribute(_unquote(declared[1]), declared[2]))
            elif not line.lower().startswith("@relation"):
                raise DataError(f"should declare an attribute, but says {quote(line)}.")
        except DataError as error:
            raise DataError(f"line {number} {error}") from None
    raise DataError("the ARFF header has no @data line, so there are no data rows.")


def _attribute(name: str, declaration: str) -> _ArffAttribute:
    with_commas = "," in _TOKEN.findall(declaration)
    tokens = _tokens(declaration, _TOKEN if with_commas else _WEKA_TOKEN)
    if tokens[:1] == ["{"] and tokens[-1] == "}":
        values = [_unquote(token) for token in tokens[1:-1]]
        codes = {value: code for code, value in enumerate(values)}
        if len(codes) < len(values):
            raise DataError(f"declares a value of {quote(name)} twice.")
        return _ArffAttribute(name, codes.__getitem__, pa.int32(), "a declared value", values)
    kind, rest = re.split(r"[^A-Za-z]", declaration + " ", maxsplit=1)
    if kind.lower() in ("numeric", "real", "integer"):
        return _ArffAttribute(name, float, pa.float64(), "a number")
    if kind.lower() == "string":
        return _ArffAttribute(name, str, pa.string(), "text")
    if kind.lower() == "date":
        java = _unquote(next(iter(_tokens(rest)), "yyyy-MM-dd'T'HH:mm:ss"))
        pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", _date_part, java)

        def parse(text: str) -> dt.datetime:
            date = dt.datetime.strptime(text, pattern)
            if "%y" in pattern and date.year in _UNCLEAR_YEARS:
                raise DataError(
                    f"has {quote(text)} for {quote(name)}, which could be in {date.year - 100} or "
                    f"{date.year}. Write the year in four digits."
                )
            return date

        return _ArffAttribute(name, parse, pa.timestamp("us"), f"a date like {java}")
    raise DataError(f"gives {quote(name)} the type {quote(declaration)}, which is not supported.")


def _date_part(part: re.Match[str]) -> str:
    """Translate one field or quoted literal of a Java date format to ``strptime``'s notation."""
    if part[1] is None and part[0] not in _JAVA_DATE_PARTS:
        raise DataError(f"has a date format with {part[0]!r}, which is not supported.")
    return _JAVA_DATE_PARTS[part[0]] if part[1] is None else part[1]


def _tokens(text: str, pattern: re.Pattern[str] = _TOKEN) -> list[str]:
    return [token for token in pattern.findall(text) if token[0] not in ",%"]


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) < 2 or token[-1] != token[0]:
        raise DataError(f"has a quote that is not closed: {quote(token)}.")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _row(line: str, width: int) -> list[str | None]:
    """Split a data line into one token per attribute, with None where a sparse row has none."""
    if line.startswith("{"):
        return _sparse_row(line, width)
    tokens = _tokens(line)
    if "{" in tokens:
        raise DataError("gives its row a weight. Put weights in a column of their own.")
    if len(tokens) < width:
        tokens = _tokens(line, _WEKA_TOKEN)
    if len(tokens) != width:
        raise DataError(f"is ragged: it has {count(len(tokens), 'value')} for {width} attributes.")
    return list(tokens)


def _sparse_row(line: str, width: int) -> list[str | None]:
    pair = rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^\s,{{}}]++)\s*+,?"
    if not re.fullmatch(rf"{{(?:{pair})*+\s*}}\s*(%.*)?", line):
        raise DataError(f"is not a sparse row without a weight: {quote(line)}.")
    row: list[str | None] = [None] * width
    position = 1
    while found := re.compile(pair).match(line, position):
        if int(found[1]) >= width:
            raise DataError(f"names attribute {found[1]}, but the last is {width - 1}.")
        row[int(found[1])] = found[2]
        position = found.end()
    return row


def _cell(attribute: _ArffAttribute, token: str | None) -> Any:
    """Parse a token as its attribute's type. A missing value gives None."""
    if token is None:  # a sparse row leaves out 0, or the first declared value
        return None if attribute.type == pa.string() or attribute.nominal == [] else 0
    if token == "?":  # only when unquoted: a quoted '?' is a value
        return None
    text = _unquote(token)
    try:
        return attribute.parse(text)
    except DataError:
        raise
    except (KeyError, ValueError, re.error):
        raise DataError(
            f"has {quote(text)} for {quote(attribute.name)}, which is not {attribute.expects}."
        ) from None
