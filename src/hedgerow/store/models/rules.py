"""A list of rules to and from JSON and arrays.

A condition with neither bounds nor codes is "is missing" if it has ``or_gap``, and otherwise
"is not missing".
"""

import math
from typing import Any

import numpy as np

from hedgerow.rules import RuleList
from hedgerow.rules.model import only_missing, smoothed
from hedgerow.schema import Schema
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, items, require
from hedgerow.store.schema import check_codes, prediction_arrays, read_counts, read_predictions
from hedgerow.tree import Condition


def pack(model: RuleList) -> Packed:
    def condition(part: Condition) -> dict[str, Any]:
        bounds = {
            name: bound if math.isfinite(bound) else None
            for name, bound in (("above", part.above), ("up_to", part.up_to))
        }
        return {
            "column": part.column,
            **bounds,
            "codes": part.codes or (),
            "or_gap": part.or_gap,
            "or_unseen": part.or_unseen,
        }

    rules = [{"conditions": list(map(condition, premise))} for premise in model.premises]
    return {"rules": rules}, {"counts": model.counts} | prediction_arrays(model.outputs)


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> RuleList:
    premises = tuple(
        tuple(_condition(schema, part) for part in items(rule, "conditions", dict))
        for rule in items(details, "rules", dict)
    )
    require(
        premises and not premises[-1] and all(premises[:-1]),
        "the last rule, and only it, must be the default",
    )
    counts = read_counts(schema, archive, len(premises))
    probabilities = smoothed(counts) if details.get("from_counts") else None
    return RuleList(
        schema, premises, counts, read_predictions(schema, archive, len(counts), probabilities)
    )


def _condition(schema: Schema, record: dict[str, Any]) -> Condition:
    require(
        field(record, "column", str) in schema.feature_index,
        "a rule tests a column that does not exist",
    )
    column = schema.features[schema.feature_index[record["column"]]]
    codes = items(record, "codes", int)
    bounds = {
        name: record[name]
        for name in ("above", "up_to")
        if field(record, name, float, None) is not None
    }
    or_gap = field(record, "or_gap", bool)
    if or_gap and not codes and not bounds:
        return only_missing(column)
    fits = codes and not bounds if column.categories else not codes
    require(fits, "a condition does not fit its column")
    require(
        list(codes) == sorted(set(codes))
        and all(0 <= code < len(column.categories) for code in codes),
        "a category is out of range",
    )
    check_codes(column, np.array(list(bounds.values())), "a threshold")
    # In earlier files, an unseen category counts as missing.
    or_unseen = field(record, "or_unseen", bool) if "or_unseen" in record else or_gap
    return Condition(column, **bounds, codes=codes or None, or_gap=or_gap, or_unseen=or_unseen)
