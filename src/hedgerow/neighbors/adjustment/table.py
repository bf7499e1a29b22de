"""An adjustment's schedules as a table, by which a person can check each adjustment."""

import math

import pyarrow as pa

from hedgerow.neighbors.adjustment.schedules import Adjustment
from hedgerow.schema import UNSEEN, Schema

_COLUMNS = pa.schema(
    {"column": pa.string(), "value": pa.string(), "number": pa.float64(), "amount": pa.float64()}
)


def adjustment_table(adjustment: Adjustment, schema: Schema) -> pa.Table:
    """List the amount of each value in each schedule, and then that of a missing value."""
    lines = []
    for schedule in adjustment.schedules:
        column = schema.features[schedule.feature]
        for code, amount in zip(schedule.codes.tolist(), schedule.amounts.tolist(), strict=True):
            if column.categories:
                text = "(unseen)" if code == UNSEEN else column.text(code)
                lines.append((column.name, text, None, amount))
            else:
                shown = math.floor(code) if column.kind == "date" else float(f"{code:.6g}")
                lines.append((column.name, column.text(shown), code, amount))
        lines.append((column.name, "(missing)", None, schedule.if_missing))
    return pa.Table.from_pylist(
        [dict(zip(_COLUMNS.names, line, strict=True)) for line in lines], _COLUMNS
    )
