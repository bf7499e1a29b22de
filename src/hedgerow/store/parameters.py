"""An estimator's parameters as JSON, which has no infinity and only text for keys."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from hedgerow.io.cells import as_text
from hedgerow.store.checks import field, require


def pack(value: Any) -> Any:
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        pairs = value.T.items() if getattr(value, "ndim", 1) == 2 else value.items()
        return {"pairs": [[pack(key), pack(item)] for key, item in pairs]}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    return [pack(item) for item in value] if isinstance(value, Iterable) else as_text(value)


def unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "number" in value:
        return float(field(value, "number", str))
    pairs = unpack(field(value, "pairs", list))
    are_pairs = all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
    require(are_pairs, "a parameter is malformed")
    return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
