"""The training histograms that drift is measured against, to and from JSON."""

from dataclasses import replace
from typing import Any

from hedgerow.drift.summary import FIRST, MOST_EDGES, SUMMARY_ROWS
from hedgerow.schema import Column, Histogram, Schema
from hedgerow.store.checks import field, items, require

_OPTIONAL = ("left_out", "sizes")


def pack(schema: Schema) -> list[dict[str, Any]]:
    return [
        {name: value for name, value in vars(histogram).items() if value or name not in _OPTIONAL}
        for histogram in schema.summary
    ]


def unpack(schema: Schema, header: dict[str, Any]) -> Schema:
    """Add the file's training histograms to the schema. It has one for every feature, or none."""
    if "summary" not in header or not (records := items(header, "summary", dict)):
        return schema
    require(len(records) == len(schema.features), "the summary does not fit the columns")
    summary = tuple(map(_histogram, schema.features, records))
    require(len({sum(each.counts) for each in summary}) == 1, "the summary's totals differ")
    return replace(schema, summary=summary)


def _histogram(column: Column, record: dict[str, Any]) -> Histogram:
    edges, counts = items(record, "edges", float), items(record, "counts", int)
    left_out, sizes = (items(record, name, int) if name in record else () for name in _OPTIONAL)
    n_singletons = field(record, "n_singletons", int)
    n_categories = len(column.categories)
    require(
        len(edges) <= MOST_EDGES and list(edges) == sorted(set(edges)),
        "the summary's bins are out of order or too many",
    )
    require(
        not n_categories or all(edge.is_integer() and 0 <= edge < n_categories for edge in edges),
        "the summary names a category that does not exist",
    )
    require(
        len(counts) == FIRST + len(edges) + 1
        and min(counts) >= 0
        and 0 < sum(counts) <= SUMMARY_ROWS
        and 0 <= n_singletons <= min(n_categories, sum(counts))
        and len(left_out) in (0, len(counts))
        and all(0 <= count < 2**63 for count in left_out),
        "the summary's counts are invalid",
    )
    require(
        len(sizes) in (0, n_categories) and min(sizes, default=0) >= 0 and sum(sizes) < 2**62,
        "the summary's sizes of categories are invalid",
    )
    return Histogram(edges, counts, n_singletons, left_out, sizes)
