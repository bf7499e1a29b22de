"""How well scores put the rows of one class first. No result depends on the order of tied rows.

Throughout, ``hits`` is 1 for a row of that class and 0 for any other.
"""

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.draw.curves import Curves


def mean_ranks(values: Floats) -> Floats:
    """Rank from 1, with ties sharing their mean."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[positions]


def _cumulative(scores: Floats, hits: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the distinct scores, highest first, and the rows and hits down to each, after a 0."""
    negated, positions, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    rows, found = (np.append(0.0, np.cumsum(n)) for n in (counts, np.bincount(positions, hits)))
    return -negated, rows, found


def auc(scores: Floats, hits: Floats) -> float:
    """Measure the area under the ROC curve."""
    _, rows, found = _cumulative(scores, hits)
    return float(np.trapezoid(found, rows - found) / (found[-1] * (rows[-1] - found[-1])))


def average_precision(scores: Floats, hits: Floats) -> float:
    """Average the precision at each threshold, weighted by the recall that it adds."""
    _, rows, found = _cumulative(scores, hits)
    return float(np.diff(found) @ (found[1:] / rows[1:]) / found[-1])


def gains_table(scores: Floats, hits: Floats) -> pa.Table:
    """Cut the ranked rows into tenths. Tied rows across a cut share their hits in proportion."""
    thresholds, rows, found = _cumulative(scores, hits)
    edges = np.unique(np.arange(11) * len(scores) // 10)
    expected = np.append(0, np.cumsum(thresholds * np.diff(rows)))
    sizes, captured = np.diff(edges), np.interp(edges, rows, found)
    share, gain = edges[1:] / len(scores), captured[1:] / found[-1]
    rate = np.diff(captured) / sizes
    return pa.table(
        {
            "tenth": np.arange(1, len(edges)),
            "rows": sizes,
            "positives": np.diff(captured),
            "min_probability": thresholds[np.searchsorted(rows, edges[1:]) - 1],
            "mean_probability": np.diff(np.interp(edges, rows, expected)) / sizes,
            "rate": rate,
            "lift": rate / hits.mean(),
            "share": share,
            "gain": gain,
            "cumulative_lift": gain / share,
        }
    )


def gains_text(gains: pa.Table) -> list[list[str]]:
    """Give the cells of a gains table as they are shown, under a row of headings."""
    shown = {
        "tenth": ("tenth", "d"),
        "rows": ("rows", ","),
        "min_probability": ("probability from", ".1%"),
        "mean_probability": ("predicted rate", ".1%"),
        "rate": ("actual rate", ".1%"),
        "lift": ("lift", ".2f"),
        "gain": ("gain", ".1%"),
        "cumulative_lift": ("cumulative lift", ".2f"),
    }
    return [[heading for heading, _ in shown.values()]] + [
        [format(row[name], style) for name, (_, style) in shown.items()]
        for row in gains.to_pylist()
    ]


def curves_of(name: str, scores: Floats, hits: Floats) -> Curves:
    """Give the points of one class's curves."""
    (_, rows, found), tenths = _cumulative(scores, hits), gains_table(scores, hits)
    recall, precision = found / found[-1], found[1:] / rows[1:]
    return Curves(
        name=name,
        rate=float(hits.mean()),
        roc=((rows - found) / (rows[-1] - found[-1]), recall),
        precision_recall=(recall, np.append(precision[0], precision)),
        calibration=(tenths["mean_probability"].to_numpy(), tenths["rate"].to_numpy()),
        gains=(rows / rows[-1], recall),
    )
