"""A row sketch to and from JSON and arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.row_sketch import MOST_FILTER_BYTES, RowFilter, RowSketch
from hedgerow.schema import Schema
from hedgerow.store.archive import Archive
from hedgerow.store.checks import field, is_a, items, require


def pack(sketch: RowSketch | None) -> tuple[list[dict[str, Any]] | None, dict[str, NDArray[Any]]]:
    if sketch is None:
        return None, {}
    records = [vars(row_filter).copy() for row_filter in sketch.filters]
    arrays = {
        f"row_filter_{index}": np.frombuffer(record.pop("bits"), np.uint8)
        for index, record in enumerate(records)
    }
    return records, arrays


def unpack(schema: Schema, records: Any, archive: Archive) -> RowSketch | None:
    if records is None:
        return None
    require(is_a(records, list) and len(records) in (1, 2), "the row sketch is malformed")
    filters = tuple(
        _filter(schema, record, archive.array(f"row_filter_{index}", np.uint8, None))
        for index, record in enumerate(records)
    )
    require(len(filters[0].features) == len(schema.features), "the row sketch lacks features")
    return RowSketch(filters)


def _filter(schema: Schema, record: dict[str, Any], bits: NDArray[np.uint8]) -> RowFilter:
    row_filter = RowFilter(
        items(record, "features", int),
        field(record, "checksum", int),
        bits.tobytes(),
        field(record, "highest_hash", int),
        field(record, "repeat_rate", float),
    )
    features = list(row_filter.features)
    require(
        features == sorted(set(features).intersection(range(len(schema.features)))),
        "the row sketch names a feature that does not exist",
    )
    require(
        len(bits) <= MOST_FILTER_BYTES
        and bits.any()
        and min(row_filter.checksum, row_filter.highest_hash) >= 0
        and 0 <= row_filter.repeat_rate <= 1,
        "the row sketch is invalid",
    )
    return row_filter
