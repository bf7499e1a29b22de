"""An estimator's parameters as JSON, which has no infinity and only text for keys."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hedgerow.codebook.markers import is_one_value
from hedgerow.io.cells import as_text
from hedgerow.store.checks import field, require

_ISO: dict[str, Any] = {"datetime": dt.datetime, "date": dt.date, "time": dt.time}
_MICROSECOND = dt.timedelta(microseconds=1)
TIME_TYPES = (*_ISO, "timedelta")


def pack_parameter(name: str, value: Any) -> Any:
    """Convert a parameter to JSON. ``missing`` given by column is wrapped in ``by_column``."""
    if name != "missing":
        return pack(value)
    if isinstance(value, Mapping):
        return {"by_column": pack({key: _listed(markers) for key, markers in value.items()})}
    return pack(_listed(value))


def unpack_parameter(name: str, packed: Any) -> Any:
    """Convert a parameter back from JSON.

    Earlier releases took ``missing`` in any shape, and used each item's text as a marker. So a dict
    outside ``by_column`` stands for its keys, and its model predicts as it always did.
    """
    if name == "missing" and isinstance(packed, dict) and "by_column" in packed:
        return unpack(field(packed, "by_column", dict))
    value = unpack(packed)
    if name == "anchor" and isinstance(value, list):
        return tuple(value)
    if name != "missing" or is_one_value(value):
        return value
    return [item if is_one_value(item) else as_text(item) for item in value]


def _listed(markers: Any) -> Any:
    """Convert missing-value markers to text or a list where ``pack`` would misread them."""
    if isinstance(markers, bytes):
        return as_text(markers)
    return list(markers) if hasattr(markers, "to_dict") else markers


def pack(value: Any) -> Any:
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        pairs = value.T.items() if getattr(value, "ndim", 1) == 2 else value.items()
        return {"pairs": [[pack(key), pack(item)] for key, item in pairs]}
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "mM":
        value = value.astype(f"{value.dtype.kind}8[us]")  # a finer unit would give integers
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dt.date | dt.time | dt.timedelta) and value == value:  # NaT is no date
        return pack_time(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    return [pack(item) for item in value] if isinstance(value, Iterable) else as_text(value)


def pack_time(value: dt.date | dt.time | dt.timedelta) -> dict[str, Any]:
    """Convert a date, time or duration to a record that names its type."""
    if isinstance(value, dt.timedelta):
        return {"type": "timedelta", "value": value // _MICROSECOND}
    name = next(name for name, kind in _ISO.items() if isinstance(value, kind))
    return {"type": name, "value": value.isoformat()}


def unpack_time(record: dict[str, Any]) -> Any:
    kind = field(record, "type", str)
    require(kind in TIME_TYPES, "a value has an unknown type")
    if kind == "timedelta":
        return field(record, "value", int) * _MICROSECOND
    return _ISO[kind].fromisoformat(field(record, "value", str))


def unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "type" in value:
        return unpack_time(value)
    if "number" in value:
        return float(field(value, "number", str))
    pairs = unpack(field(value, "pairs", list))
    are_pairs = all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
    require(are_pairs, "a parameter is malformed")
    return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
