"""JSON: an object on each line, or one array of objects."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from hedgerow.errors import DataError, quote
from hedgerow.io.cells import EXACT_INTEGERS, as_unambiguous_text
from hedgerow.io.read.layout import column_names
from hedgerow.io.read.source import CHUNK_ROWS, Options, Source


def read_jsonl(source: Source, options: Options) -> Iterator[pa.Table]:
    encoding = source.encoding(options.encoding)
    array = _array_records(source, encoding)
    # A first pass finds every key and its type, so that all chunks share a schema.
    found: dict[str, set[type]] = defaultdict(set)
    for record in _line_records(source, encoding) if array is None else array:
        for key, cell in record.items():
            huge = type(cell) is int and abs(cell) > EXACT_INTEGERS
            found[key].add(str if huge else type(cell))
    types = {key: _arrow_type(seen - {type(None)}) for key, seen in found.items()}
    names = column_names(list(types))
    records = _line_records(source, encoding) if array is None else iter(array)
    while chunk := list(islice(records, CHUNK_ROWS)):
        columns = [_column([row.get(key) for row in chunk], kind) for key, kind in types.items()]
        yield pa.Table.from_arrays(columns, names)


def _array_records(source: Source, encoding: str) -> list[dict[str, Any]] | None:
    """The records of a file that is one JSON array, or None for any other file."""
    with source.text(encoding) as text:
        while (first := text.read(1)).isspace():
            pass
        if first != "[":
            return None
        text.seek(0)
        try:
            records = json.load(text, object_pairs_hook=_refuse_duplicate_keys)
        except UnicodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise DataError(f"this is not one JSON array of objects ({error}).") from None
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"item {number} of the array is not a JSON object: {quote(record)}.")
    return records


def _line_records(source: Source, encoding: str) -> Iterator[dict[str, Any]]:
    """Read the records of a JSON Lines file. A file of one object of nested values is refused."""
    records = _decode_lines(source, encoding)
    first = list(islice(records, 2))
    cells = list(first[0].values()) if len(first) == 1 else []
    if cells and all(isinstance(cell, dict | list) for cell in cells):
        raise DataError(
            "this is one JSON object of nested values, not an object for each row. From pandas, "
            'write it with to_json(orient="records", date_format="iso").'
        )
    return chain(first, records)


def _decode_lines(source: Source, encoding: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_duplicate_keys)
    with source.text(encoding) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                record = decoder.decode(line)
                if not isinstance(record, dict):
                    raise ValueError("JSON Lines has one {...} on each line")
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise DataError(
                    f"line {number} is not one JSON object ({reason}): {quote(line.strip())}."
                ) from None
            yield record


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("it has two keys of one name")
    return record


def _arrow_type(seen: set[type]) -> pa.DataType:
    """The type for a column whose values have these Python types. A mixture becomes text."""
    if seen == {bool}:
        return pa.bool_()
    if seen == {int}:
        return pa.int64()
    return pa.float64() if seen and seen <= {int, float} else pa.string()


def _column(cells: list[Any], kind: pa.DataType) -> pa.Array:
    return pa.array(list(map(_as_text, cells)) if kind == pa.string() else cells, kind)


def _as_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return (
        as_unambiguous_text(cell)
        if isinstance(cell, float)
        else json.dumps(cell, ensure_ascii=False)
    )
