"""SPSS, SAS and Stata files, read by pyreadstat.

A column whose values all have labels becomes a dictionary column of those labels, in the order of
their codes. A column with labels for only some values, such as an age with 99 for "refused", keeps
its numbers. Either way the field's metadata pairs codes with labels, so that the codebook can use
whichever the column's kind calls for.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError, needs
from hedgerow.io.cells import EXACT_INTEGERS, VALUE_LABELS, as_text
from hedgerow.io.read.layout import column_names
from hedgerow.io.read.source import Options, Source
from hedgerow.schema import SECONDS_A_DAY

FORMATS = {
    "sav": "an SPSS",
    "por": "an SPSS portable",
    "sas7bdat": "a SAS",
    "xport": "a SAS transport",
    "dta": "a Stata",
}
"""The name of each format in messages, by pyreadstat's name for it."""


def read_statistical(source: Source, options: Options) -> Iterator[pa.Table]:
    """Read the whole file as one table. The values that it declares as missing are null."""
    pyreadstat = needs("pyreadstat", "stats")
    form = source.format()
    read = partial(getattr(pyreadstat, f"read_{form}"), source.path, output_format="dict")
    if options.encoding is not None and form != "por":
        read = partial(read, encoding=options.encoding)
    try:
        columns, metadata = _read_columns(read, is_stata=form == "dta")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise DataError(
            f"cannot be read as {FORMATS[form]} file ({error}). It may be damaged, or in another "
            "encoding, which encoding= or --encoding names."
        ) from None
    fields = []
    arrays = []
    for name, (key, cells) in zip(column_names(list(columns)), columns.items(), strict=True):
        is_ordinal = metadata.variable_measure.get(key) == "ordinal"
        labels = metadata.variable_value_labels.get(key, {})
        field, array = _with_labels(name, cells, labels, is_ordinal)
        fields.append(field)
        arrays.append(array)
    yield pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _read_columns(read: Callable[..., Any], is_stata: bool) -> tuple[dict[str, pa.Array], Any]:
    """Read each column as an Arrow array, and return them with pyreadstat's metadata."""
    # Stata has endless formats for a date, of which pyreadstat knows only a few.
    formats = read(metadataonly=True)[1].original_variable_types.values() if is_stata else []
    dates = [text for text in formats if text and text.lstrip("%-").startswith(("td", "d"))]
    lists, metadata = read(extra_date_formats=dates)
    columns = {
        name: _as_array(lists.pop(name), metadata.readstat_variable_types[name])
        for name in list(lists)
    }
    # These programs store a duration as they do a time of day, and pyreadstat drops its days.
    if times := [name for name, cells in columns.items() if pa.types.is_time(cells.type)]:
        for name, ticks in read(usecols=times, disable_datetime_conversion=True)[0].items():
            seconds = pc.divide(pa.array(ticks, pa.float64()), 1000.0 if is_stata else 1.0)
            if pc.min(seconds).as_py() < 0 or pc.max(seconds).as_py() >= SECONDS_A_DAY:
                microseconds = pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64())
                columns[name] = microseconds.cast(pa.duration("us"))
    return columns, metadata


def _as_array(cells: list[Any], stored_as: str) -> pa.Array:
    """Convert a column to Arrow, with whole floats as integers and empty text as null."""
    array = pa.array(cells, from_pandas=True)
    if pa.types.is_string(array.type):
        return pc.if_else(pc.equal(array, ""), None, array)
    if not pa.types.is_floating(array.type):
        return array
    is_whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), EXACT_INTEGERS))
    if pc.all(is_whole).as_py():
        return array.cast(pa.int64())
    return array.cast(pa.float32()) if stored_as == "float" else array


def _with_labels(
    name: str, cells: pa.Array, labels: dict[Any, str], is_ordinal: bool
) -> tuple[pa.Field, pa.Array]:
    """Build a column's field and cells. If every code has a label, the cells become the labels."""
    occurring = cells.drop_null().unique().sort() if labels else cells[:0]
    codes = occurring.to_pylist()
    # Two codes with one label stay two categories.
    n_uses = Counter(labels.values())
    named = {
        code: labels[code] if n_uses[labels[code]] == 1 else f"{labels[code]} ({as_text(code)})"
        for code in codes
        if labels.get(code)
    }
    if not named:
        return pa.field(name, cells.type), cells
    if len(named) == len(codes):
        positions = pc.index_in(cells, occurring)
        cells = pa.DictionaryArray.from_arrays(positions, list(named.values()), ordered=is_ordinal)
    pairs = json.dumps(list(named.items()))
    return pa.field(name, cells.type, metadata={VALUE_LABELS: pairs}), cells
