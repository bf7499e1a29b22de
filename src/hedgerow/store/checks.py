"""Reading typed fields from a model file's JSON, and refusing a file that is inconsistent."""

import math
from typing import Any

from hedgerow.errors import ModelFileError


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ModelFileError(f"it is damaged or inconsistent: {otherwise}")


def is_a(value: Any, *kinds: type | None) -> bool:
    """Whether a value has exactly one of these JSON types. A number must be finite in 64 bits."""
    if type(value) is float and not math.isfinite(value):
        return False
    if type(value) is int and not -(2**63) <= value < 2**64:
        return False
    return type(value) in kinds or (value is None and None in kinds)


def field(record: Any, name: str, *kinds: type | None) -> Any:
    require(isinstance(record, dict) and name in record, f"{name!r} is missing")
    require(is_a(record[name], *kinds), f"{name!r} has a value of the wrong type")
    return record[name]


def items(record: Any, name: str, *kinds: type | None) -> tuple[Any, ...]:
    values = tuple(field(record, name, list))
    are_right = all(is_a(value, *kinds) for value in values)
    require(are_right, f"{name!r} holds a value of the wrong type")
    return values
