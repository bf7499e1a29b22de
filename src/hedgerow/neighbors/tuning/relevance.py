"""Feature relevance scores, which tuning tries as the features' weights in the distance.

``values`` is an encoded table with shape (feature, row). ``n_categories`` is 0 for a numeric
feature.
"""

from functools import singledispatch
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import blas_on_one_thread
from hedgerow.neighbors.outliers import find_outliers

_BINS = 8
"""The quantile bins of a number for mutual information. More would be too thin on small tables."""
_RIDGE_ALPHA = 0.3
"""The ridge penalty on standardised terms, which makes correlated features share their effect."""
_MAX_ONE_HOT = 24
"""The most categories of one feature that are one-hot encoded for the ridge regression."""
_ROWS_FOR_MORE_CANDIDATES = 500
"""A classifier tries the ridge weights only from this many rows. Fewer cannot tell them apart."""
_MOST_LINEAR_TERMS = 1_000
"""The most terms of the ridge regression, whose time grows with their cube."""


@singledispatch
def weight_candidates(
    values: Any, n_categories: Ints, targets: Floats, are_classes: bool
) -> list[Floats]:
    """List the sets of feature weights that tuning tries, with equal weights first."""
    candidates = [np.ones(len(values))]
    if len(values) > 1:
        information = mutual_information(values, n_categories, targets, are_classes)
        candidates += [np.sqrt(information), information]
        enough = not are_classes or len(targets) >= _ROWS_FOR_MORE_CANDIDATES
        if enough and n_categories.clip(1, _MAX_ONE_HOT).sum() <= _MOST_LINEAR_TERMS:
            candidates.append(linear_effects(values, n_categories, targets, are_classes))
    return candidates


def binned(values: Floats, is_category: bool) -> Ints:
    """Each value's quantile bin or category, numbered from 0. Missing values get their own."""
    is_missing = np.isnan(values)
    if is_category:
        bins = np.where(is_missing, 0, values + 1).astype(np.int64)
    else:
        known = np.sort(values[~is_missing])
        bins = (~is_missing).astype(np.int8)
        if len(known):
            edges = np.unique(known[len(known) * np.arange(1, _BINS) // _BINS])
            bins += values >= edges[0]
            for edge in edges:
                bins += values > edge
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def _entropy(codes: Ints) -> float:
    """The entropy of the codes' distribution, in nats."""
    is_compact = codes.max() < 8 * len(codes)
    counts = np.bincount(codes) if is_compact else np.unique(codes, return_counts=True)[1]
    shares = counts[counts > 0] / len(codes)
    return float(-shares @ np.log(shares))


def mutual_information(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """Each feature's mutual information with the target, less that of chance, from 0 to 1."""
    labels = binned(targets, are_classes)
    shuffles = np.random.default_rng(0).permuted(np.tile(labels, (3, 1)), axis=1)
    information, n_labels = np.zeros(len(values)), labels.max() + 1
    for feature, column in enumerate(values):
        joint = binned(column, bool(n_categories[feature])) * n_labels
        by_chance = np.mean([_entropy(joint + shuffled) for shuffled in shuffles])
        information[feature] = max(0.0, by_chance - _entropy(joint + labels))
    return normalized(information)


def linear_effects(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Floats:
    """The size of each feature's term in a ridge regression on the target, from 0 to 1.

    Correlated features share their effect, where each would get all of its mutual information.
    """
    blocks = [
        _standardized(column if size else _without_outliers(column), bool(size))
        for column, size in zip(values, n_categories, strict=True)
    ]
    design = np.vstack(blocks)
    response = _standardized(targets, are_classes)
    with blas_on_one_thread():
        gram = design @ design.T / len(targets)
        ridge = gram + _RIDGE_ALPHA * np.eye(len(gram))
        coefficients = np.linalg.solve(ridge, design @ response.T / len(targets))
        owners = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        squares = (gram * (owners == owners[:, None])) @ coefficients * coefficients
    return normalized(np.sqrt(np.bincount(owners, squares.sum(axis=1)).clip(0)))


def _without_outliers(values: Floats) -> Floats:
    """A numeric feature with its outliers made missing, since one would hide its effect."""
    return np.where(find_outliers(values), np.nan, values)


def _standardized(codes: Floats, is_category: bool) -> Floats:
    """A feature as centred terms with a total variance of 1, with shape (term, row).

    A numeric feature is mean-imputed. A categorical one is one-hot encoded.
    """
    if is_category:
        bins = binned(codes, True)
        counts = np.bincount(bins)
        commonest = np.argsort(-counts, kind="stable")[:_MAX_ONE_HOT, None]
        shares = counts[commonest] / len(bins)
        block = (bins == commonest) - shares
        variance = (shares * (1 - shares)).sum()
    else:
        known = ~np.isnan(codes)
        scaled = np.where(known, codes, 0) / (np.abs(codes[known]).max(initial=0) or 1)
        block = np.where(known, scaled, scaled.sum() / max(1, known.sum()))[None]
        block = (block - block.mean()) * (np.ptp(block) > 0)
        variance = block.var()
    block /= np.sqrt(variance) or 1
    return block


def normalized(scores: Floats) -> Floats:
    """Scores scaled to a maximum of 1, and rounded, as BLAS's last bits vary with the CPU."""
    return (scores / scores.max()).round(4) if scores.any() else np.ones(len(scores))
