"""The Bloom filters that recognise a model's training rows, to and from JSON and arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.repeats.recognition import MOST_FILTER_BYTES
from hedgerow.schema import RowFilter, Schema
from hedgerow.store.archive import Archive
from hedgerow.store.checks import field, items, require


def pack(schema: Schema) -> tuple[list[dict[str, Any]], dict[str, NDArray[Any]]]:
    records = [vars(row_filter).copy() for row_filter in schema.row_filters]
    arrays = {
        f"row_filter_{index}": np.frombuffer(record.pop("bits"), np.uint8)
        for index, record in enumerate(records)
    }
    return records, arrays


def unpack(schema: Schema, records: tuple[Any, ...], archive: Archive) -> Schema:
    filters = tuple(
        _filter(schema, record, archive.array(f"row_filter_{index}", np.uint8, None))
        for index, record in enumerate(records)
    )
    if filters:
        require(len(filters[0].features) == len(schema.features), "the row sketch lacks features")
    return replace(schema, row_filters=filters)


def _filter(schema: Schema, record: dict[str, Any], bits: NDArray[np.uint8]) -> RowFilter:
    row_filter = RowFilter(
        items(record, "features", int),
        field(record, "checksum", int),
        bits.tobytes(),
        field(record, "highest_hash", int),
        field(record, "repeat_rate", float),
    )
    features = list(row_filter.features)
    existing = sorted(set(features).intersection(range(len(schema.features))))
    require(features == existing, "the row sketch names a feature that does not exist")
    require(
        len(bits) <= MOST_FILTER_BYTES
        and bits.any()
        and min(row_filter.checksum, row_filter.highest_hash) >= 0
        and 0 <= row_filter.repeat_rate <= 1,
        "the row sketch is invalid",
    )
    return row_filter
