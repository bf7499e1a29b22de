"""How much each column says about the target, as candidates for its weight in the distance."""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints

_BINS = 8
_RIDGE = 0.3
MOST_FLAGS = 24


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
    return _scaled(information)


def linear_effects(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """How much each column moves a ridge regression. Columns that repeat each other share it."""
    blocks = [
        _as_numbers(column, bool(size)) for column, size in zip(values, n_categories, strict=True)
    ]
    design, wanted = np.hstack(blocks), _as_numbers(targets, are_classes)
    products = design.T @ design / len(targets) + _RIDGE * np.eye(design.shape[1])
    slopes = np.linalg.solve(products, design.T @ wanted / len(targets))
    parts = np.split(slopes, np.cumsum([block.shape[1] for block in blocks])[:-1])
    effects = np.array(
        [np.linalg.norm(block @ part) for block, part in zip(blocks, parts, strict=True)]
    )
    return _scaled(effects)


def _as_numbers(codes: Floats, is_category: bool) -> Floats:
    """Centred, with a total variance of 1: a number itself, or its commonest categories' flags."""
    if is_category:
        _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
        block = 1.0 * (places[:, None] == np.argsort(-counts, kind="stable")[:MOST_FLAGS])
    else:
        known = ~np.isnan(codes)
        scaled = np.where(known, codes, 0) / (np.abs(codes[known]).max(initial=0) or 1)
        block = np.where(known, scaled, scaled.sum() / max(1, known.sum()))[:, None]
    block = (block - block.mean(axis=0)) * (np.ptp(block, axis=0) > 0)
    return block / (np.sqrt(block.var(axis=0).sum()) or 1)


def _scaled(amounts: Floats) -> Floats:
    """The most is 1. Rounding hides the last bits, which a matrix product does not fix."""
    return (amounts / amounts.max()).round(4) if amounts.any() else np.ones(len(amounts))
