"""A schema to and from JSON, and the class counts, probabilities and costs that models share."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.core.decisions import Outputs
from hedgerow.schema import (
    CATEGORICAL_KINDS,
    CODE_RANGES,
    ORDERED_KINDS,
    Column,
    Kind,
    Schema,
    Target,
    Value,
    WeightKind,
)
from hedgerow.store import labels
from hedgerow.store.archive import Archive
from hedgerow.store.checks import field, items, require

_STYLES = {"number": (".", ","), "date": ("dmy", "mdy", "ymd"), "duration": ("h:m", "m:s")}
_VALUE_TYPES = (str, int, float, bool)
_LABEL_TYPES = {
    "object": (*_VALUE_TYPES, dict),
    "datetime64[us]": (dict,),
    "timedelta64[us]": (dict,),
    "bool": (bool,),
    **{f"{sign}int{bits}": (int,) for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (float,) for bits in (16, 32, 64)},
}
_FIELD_TYPES: dict[str, tuple[type | None, ...]] = {
    "named": (bool,),
    "n_rows": (int,),
    "fingerprint": (int,),
    "stored_numbers": (bool,),
    "is_weighted": (bool,),
    "weight_column": (str, None),
    "weight_kind": (str, None),
    "has_exposure": (bool,),
    "held_out_by": (str, None),
    "exposure_column": (str, None),
    "group_column": (str, None),
    "time_column": (str, None),
}
"""The JSON types of the schema's fields that are stored as they are."""


def pack(schema: Schema) -> dict[str, Any]:
    assert schema.target
    record: dict[str, Any] = {
        "columns": [vars(column) for column in schema.columns],
        "target": vars(schema.target) | {"classes": list(map(labels.pack, schema.classes))},
        **{name: getattr(schema, name) for name in _FIELD_TYPES},
    }
    if schema.n_sparse_columns:
        record["n_sparse_columns"] = schema.n_sparse_columns
    return record


def unpack(record: dict[str, Any]) -> Schema:
    columns = items(record, "columns", dict)
    n_sparse = field(record, "n_sparse_columns", int) if "n_sparse_columns" in record else 0
    most = limits.SPARSE_COLUMNS if n_sparse else limits.COLUMNS
    require(0 < (n_sparse or len(columns)) <= most, "the number of columns is beyond the limits")
    require(not (n_sparse and columns), "it describes the columns of a sparse matrix")
    schema = Schema(
        tuple(map(_column, columns)),
        _target(field(record, "target", dict)),
        n_sparse_columns=n_sparse,
        **{name: field(record, name, *kinds) for name, kinds in _FIELD_TYPES.items()},
    )
    require(schema.held_out_by in (None, "groups", "time"), "it holds rows out in an unknown way")
    require(schema.weight_kind in (None, *get_args(WeightKind)), "the kind of weight is unknown")
    require(
        len({column.name for column in schema.columns}) == len(columns), "two columns have one name"
    )
    return schema


def check_codes(column: Column, codes: NDArray[np.float64], what: str) -> None:
    """Refuse encoded values that are not finite, or are dates or times too extreme to print."""
    low, high = CODE_RANGES.get(column.kind, (-np.inf, np.inf))
    require(
        np.all(np.isfinite(codes) & (codes >= low) & (codes <= high)), f"{what} is out of range"
    )


def read_counts(schema: Schema, archive: Archive, n_lines: int | None) -> NDArray[np.float64]:
    counts = archive.array("counts", np.float64, n_lines, len(schema.classes))
    require(
        counts.any() and ((counts >= 0) & (counts < 1e100)).all(), "the class counts are invalid"
    )
    return counts


def prediction_arrays(outputs: Outputs) -> dict[str, NDArray[np.float64]]:
    return {
        "probabilities": outputs.values,
        "costs": outputs.costs,
        "class_weights": outputs.class_weights,
    }


def read_predictions(
    schema: Schema, archive: Archive, size: int, probabilities: NDArray[np.float64] | None
) -> Outputs:
    """Read the class probabilities of each node or rule, with the costs and class weights.

    A format 1 file stores no probabilities, so the caller passes them in.
    """
    weights = np.empty(0)
    if probabilities is None:
        weights = read_class_weights(schema, archive)
        probabilities = archive.array("probabilities", np.float64, size, len(schema.classes))
        valid = ((probabilities >= 0) & (probabilities < 2)).all()
        require(
            valid and np.allclose(probabilities.sum(axis=1), 1, 1e-8),
            "the probabilities are invalid",
        )
    return Outputs(probabilities, read_costs(schema, archive), weights)


def read_class_weights(schema: Schema, archive: Archive) -> NDArray[np.float64]:
    weights = archive.array("class_weights", np.float64, None)
    in_range = ((weights > 0) & (weights < 1e100)).all()
    require(in_range and len(weights) in (0, len(schema.classes)), "the class weights are invalid")
    return weights


def read_costs(schema: Schema, archive: Archive) -> NDArray[np.float64]:
    costs = archive.array("costs", np.float64, None, None)
    n_classes = len(schema.classes)
    require(costs.shape in ((0, 0), (n_classes, n_classes)), "the costs do not fit the classes")
    require(((costs >= 0) & (costs < 1e100)).all(), "the costs are invalid")
    return costs


def _values(
    record: dict[str, Any], name: str, most: int, kinds: tuple[type, ...]
) -> tuple[Value, ...]:
    values = tuple(map(labels.unpack, items(record, name, *kinds)))
    require(
        len(values) <= most and len(set(values)) == len(values), f"{name} repeat or are too many"
    )
    return values


def _column(record: dict[str, Any]) -> Column:
    column = Column(
        field(record, "name", str),
        field(record, "kind", str),
        _values(record, "categories", limits.CATEGORIES, _VALUE_TYPES),
        field(record, "low", float, None),
        field(record, "high", float, None),
        field(record, "gaps", int),
        field(record, "style", str, None),
        _unit(record),
        items(record, "notes", str),
        field(record, "declared", bool),
        field(record, "ordered", bool),
        field(record, "identifier", bool),
        field(record, "converted", bool),
        "may_leak" in record and field(record, "may_leak", bool),
    )
    ordered = column.kind in ORDERED_KINDS
    require(column.kind in get_args(Kind), "a column's kind is unknown")
    require(column.style in (None, *_STYLES.get(column.kind, ())), "a column's style is unknown")
    require(
        bool(column.categories) == (column.kind in CATEGORICAL_KINDS),
        "a column's categories do not fit its kind",
    )
    require(
        (column.low is not None) == ordered == (column.high is not None),
        "a column's range does not fit its kind",
    )
    if ordered:
        check_codes(column, np.array([column.low, column.high]), "a column's range")
    return column


def _unit(record: dict[str, Any]) -> str:
    unit = field(record, "unit", str)
    require(len(unit) <= 12 and unit.isprintable() and "\\" not in unit, "a unit is invalid")
    return unit


def _target(record: dict[str, Any]) -> Target:
    dtype = field(record, "dtype", str)
    require(dtype in _LABEL_TYPES, "the labels' type is unknown")
    classes = _values(record, "classes", limits.CLASSES, _LABEL_TYPES[dtype])
    typed = np.array(classes, dtype)
    require(
        tuple(np.sort(typed)[np.argsort(typed).argsort()].tolist()) == classes,
        "the classes do not fit their type",
    )
    positive = field(record, "positive", int, None)
    require(
        positive is None or (len(classes) == 2 and positive in (0, 1)),
        "the positive class is invalid",
    )
    return Target(
        field(record, "name", str),
        classes,
        field(record, "n_declared", int),
        dtype,
        field(record, "gaps", int),
        items(record, "notes", str),
        field(record, "declared", bool),
        positive,
        field(record, "exact", bool),
        field(record, "never_negative", bool),
        unit=_unit(record) if "unit" in record else "",
    )
