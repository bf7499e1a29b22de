"""A card's lines as a table, for a spreadsheet or a model's documentation."""

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.scorecard.card.lines import Group
from hedgerow.scorecard.card.model import Card

_ABSENT_CLASS = 0.5
"""A line without one of the classes counts this many rows of it, to keep its logarithm finite."""


def points_table(card: Card) -> pa.Table:
    """List each printed line with its training figures."""
    schema = card.schema
    lines = card.lines
    amounts = np.array([line.amount for line in lines], int if schema.classes else float)
    table = {
        "column": pa.array([line.column for line in lines], pa.string()),
        "condition": pa.array([line.condition for line in lines], pa.string()),
        card.amount_name: amounts,
        "rows": np.array([round(line.rows) for line in lines], np.int64),
    }
    if schema.has_weighted_figures:
        name = "exposure" if schema.has_exposure else "weight"
        table[name] = np.array([line.weight for line in lines], float)
    means = pa.array([line.mean for line in lines], pa.float64(), from_pandas=True)
    table["rate" if schema.classes or schema.has_exposure else "mean"] = means
    if schema.classes:
        by_group = [_woe_and_iv(card, group) for group in card.groups]
        figures = np.array([by_group[line.group][:, line.bin] for line in lines]).reshape(-1, 2)
        table |= {"woe": figures[:, 0], "iv": figures[:, 1]}
    else:
        table["base"] = np.full(len(lines), card.base)
    return pa.table(table)


def _woe_and_iv(card: Card, group: Group) -> Floats:
    """Each bin's weight of evidence for the positive class, and its information value."""
    everyone = card.figures
    absent = _ABSENT_CLASS * everyone.weights / everyone.rows
    positives = group.figures.totals
    negatives = group.figures.weights - positives
    positives, negatives = (
        np.where(own > 1e-9 * absent, own, absent) for own in (positives, negatives)
    )
    positive_shares = positives / everyone.totals
    negative_shares = negatives / (everyone.weights - everyone.totals)
    woe = np.log(positive_shares / negative_shares)
    return np.array([woe, (positive_shares - negative_shares) * woe]) * (group.figures.weights > 0)
