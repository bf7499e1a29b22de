"""How much each column says about the target, as candidates for its weight in the distance."""

import numpy as np

from hedgerow._jit import Floats, Ints

_BINS = 8


def _binned(values: Floats, is_category: bool) -> Ints:
    """Small whole numbers: a number's quantile or a category, with one more for gaps."""
    known = np.sort(values[~np.isnan(values)])
    if not is_category and len(known):
        edges = np.unique(known[len(known) * np.arange(1, _BINS) // _BINS])
        sides = np.searchsorted(edges, values) + np.searchsorted(edges[:1], values, "right")
        values = np.where(np.isnan(values), np.nan, sides)
    return np.unique(np.nan_to_num(values, nan=-1), return_inverse=True)[1]


def _entropy(codes: Ints) -> tuple[float, int]:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-shares @ np.log(shares)), len(shares)


def mutual_information(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """Each column's, less what it has with shuffled targets, and scaled so that the most is 1."""
    labels = _binned(targets, are_classes)
    shuffles = np.random.default_rng(0).permuted(np.tile(labels, (3, 1)), axis=1)
    information = np.zeros(len(values))
    for line, column in enumerate(values):
        cells = _binned(column, bool(n_categories[line])) * (labels.max() + 1)
        by_chance = np.mean([_entropy(cells + shuffled)[0] for shuffled in shuffles])
        information[line] = max(0.0, by_chance - _entropy(cells + labels)[0])
    return information / information.max() if information.any() else np.ones(len(values))
