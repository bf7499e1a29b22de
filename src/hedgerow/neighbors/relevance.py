"""Feature relevance scores, which tuning tries as the features' weights in the distance.

``values`` is an encoded table with shape (feature, row). ``n_categories`` is 0 for a numeric
feature.
"""

import numpy as np

from hedgerow._runtime.jit import Floats, Ints

_BINS = 8
_RIDGE_ALPHA = 0.3
MAX_ONE_HOT = 24
"""The most categories of one feature that are one-hot encoded for the ridge regression."""


def _binned(values: Floats, is_category: bool) -> Ints:
    """Each value's quantile bin or category, numbered from 0. Missing values get their own."""
    known = np.sort(values[~np.isnan(values)])
    if not is_category and len(known):
        edges = np.unique(known[len(known) * np.arange(1, _BINS) // _BINS])
        bins = np.searchsorted(edges, values) + np.searchsorted(edges[:1], values, "right")
        values = np.where(np.isnan(values), np.nan, bins)
    return np.unique(np.nan_to_num(values, nan=-1), return_inverse=True)[1]


def _entropy(codes: Ints) -> float:
    """The entropy of the codes' distribution, in nats."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-shares @ np.log(shares))


def mutual_information(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """Each feature's mutual information with the target, less that of chance, from 0 to 1."""
    labels = _binned(targets, are_classes)
    shuffles = np.random.default_rng(0).permuted(np.tile(labels, (3, 1)), axis=1)
    information = np.zeros(len(values))
    for feature, column in enumerate(values):
        joint = _binned(column, bool(n_categories[feature])) * (labels.max() + 1)
        by_chance = np.mean([_entropy(joint + shuffled) for shuffled in shuffles])
        information[feature] = max(0.0, by_chance - _entropy(joint + labels))
    return _normalized(information)


def linear_effects(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """The size of each feature's term in a ridge regression on the target, from 0 to 1.

    Correlated features share their effect, where each would get all of its mutual information.
    """
    blocks = [
        _standardized(column, bool(size)) for column, size in zip(values, n_categories, strict=True)
    ]
    design, response = np.hstack(blocks), _standardized(targets, are_classes)
    gram = design.T @ design / len(targets) + _RIDGE_ALPHA * np.eye(design.shape[1])
    coefficients = np.linalg.solve(gram, design.T @ response / len(targets))
    parts = np.split(coefficients, np.cumsum([block.shape[1] for block in blocks])[:-1])
    effects = [np.linalg.norm(block @ part) for block, part in zip(blocks, parts, strict=True)]
    return _normalized(np.array(effects))


def _standardized(codes: Floats, is_category: bool) -> Floats:
    """A feature as centred columns with a total variance of 1.

    A numeric feature is mean-imputed. A categorical one is one-hot encoded.
    """
    if is_category:
        _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
        block = 1.0 * (inverse[:, None] == np.argsort(-counts, kind="stable")[:MAX_ONE_HOT])
    else:
        known = ~np.isnan(codes)
        scaled = np.where(known, codes, 0) / (np.abs(codes[known]).max(initial=0) or 1)
        block = np.where(known, scaled, scaled.sum() / max(1, known.sum()))[:, None]
    block = (block - block.mean(axis=0)) * (np.ptp(block, axis=0) > 0)
    return block / (np.sqrt(block.var(axis=0).sum()) or 1)


def _normalized(scores: Floats) -> Floats:
    """Scores scaled to a maximum of 1, and rounded, as BLAS's last bits vary with the CPU."""
    return (scores / scores.max()).round(4) if scores.any() else np.ones(len(scores))
