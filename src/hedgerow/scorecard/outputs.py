"""What a scorecard adds to the output of commands that take any model."""

from functools import singledispatch

import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.model import Model
from hedgerow.scorecard.card.model import Card, PointsCard
from hedgerow.scorecard.card.table import points_table


@singledispatch
def points_table_of(model: Model) -> pa.Table | None:
    """Give a model's points table, or None if it is no scorecard."""
    return None


points_table_of.register(Card, points_table)


@singledispatch
def points_column(model: Model, values: Floats) -> dict[str, Ints]:
    """Give the column ``points`` for some encoded rows, if the model has whole points."""
    return {}


@points_column.register
def _totals(card: PointsCard, values: Floats) -> dict[str, Ints]:
    return {"points": card.points(values)}
