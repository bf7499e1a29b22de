"""Class labels to and from JSON. A label of a type that JSON lacks is a record naming that type."""

from typing import Any

from hedgerow.errors import ModelFileError
from hedgerow.schema import Label, Value
from hedgerow.store.checks import field, require
from hedgerow.store.parameters import TIME_TYPES, pack_time, unpack_time
from hedgerow.store.parameters import pack as pack_number
from hedgerow.store.parameters import unpack as unpack_number


def pack(label: Label) -> Any:
    if isinstance(label, Value):
        return label
    kind = type(label).__name__
    if isinstance(label, bytes):
        return {"type": kind, "value": label.hex()}
    if kind == "Interval":
        ends = pack_number([label.left, label.right])
        return {"type": kind, "value": ends, "closed": label.closed}
    if kind == "Period":
        return {"type": kind, "value": label.ordinal, "frequency": label.freqstr}
    return pack_time(label)


def unpack(record: Any) -> Label:
    if not isinstance(record, dict):
        return record
    kind = field(record, "type", str)
    if kind in TIME_TYPES:
        return unpack_time(record)
    if kind == "bytes":
        return bytes.fromhex(field(record, "value", str))
    require(kind in ("Interval", "Period"), "a class has an unknown type")
    try:
        import pandas
    except ImportError:
        raise ModelFileError("its classes are pandas objects. Install pandas") from None
    if kind == "Period":
        frequency = field(record, "frequency", str)
        return pandas.Period(ordinal=field(record, "value", int), freq=frequency)
    left, right = unpack_number(field(record, "value", list))
    return pandas.Interval(left, right, field(record, "closed", str))
