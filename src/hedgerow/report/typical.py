"""The typical values of a drifted column, in training and in the new rows."""

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.thresholds import round_thresholds
from hedgerow.drift.summary import FIRST, category_sizes
from hedgerow.io.text import number_text
from hedgerow.schema import Column, Histogram, Schema

_ROUNDING = 0.005
"""How far an estimated median may move to a round number, as a share of three bins' width."""


def typical_text(schema: Schema, feature: int, codes: Floats) -> str:
    """Compare a feature's new codes with training's in a sentence, which is empty if none can.

    A model keeps only a histogram of each feature, and a format 1 file not even that.
    """
    known = codes[~np.isnan(codes)]
    if not (schema.summary and len(known) and any(schema.summary[feature].counts[FIRST:])):
        return ""
    column, histogram = schema.features[feature], schema.summary[feature]
    if column.categories:
        return _category_text(column, histogram, known)
    medians = _median(column, histogram), float(np.quantile(known, 0.5, method="higher"))
    then, now = map(column.text if column.is_temporal else number_text, medians)
    return f"Its median was about {then} in training, and is {now} now."


def _category_text(column: Column, histogram: Histogram, known: Floats) -> str:
    """Describe the category whose share of the known values has changed most."""
    sizes = np.array(histogram.sizes or histogram.counts[FIRST + 1 :])
    if len(sizes) != len(column.categories):  # in a format 2 file, many categories share bins
        return ""
    then = sizes / sizes.sum()
    now = category_sizes(known, len(sizes)) / len(known)
    code = int(np.abs(now - then).argmax())
    return (
        f"“{column.text(code)}” was {then[code]:.1%} of its values in training, "
        f"and is {now[code]:.1%} now."
    )


def _median(column: Column, histogram: Histogram) -> float:
    """Estimate the median from a histogram, as a round number within the bin that holds it."""
    bounds = np.array([column.low, *histogram.edges, column.high], float)
    totals = np.cumsum([0, *histogram.counts[FIRST:]])
    half = totals[-1] / 2
    upper = int(np.searchsorted(totals, half, "right"))
    low, high = bounds[upper - 1 : upper + 1]
    estimate = np.interp(half, totals[upper - 1 : upper + 1], [low, high])
    slack = _ROUNDING * np.ptp(bounds[max(0, upper - 2) : upper + 2])
    below = max(low, estimate - slack)
    above = np.nextafter(min(high, estimate + slack), np.inf)
    is_date = np.array([column.kind == "date"])
    return float(round_thresholds(np.array([below]), np.array([above]), is_date)[0])
