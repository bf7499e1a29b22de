"""Fitting a neighbours model to a sparse matrix."""

from dataclasses import fields
from typing import Any

import numpy as np

from hedgerow import limits
from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.learn import Training, check_labelled, check_size, read_target, read_weights
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata, with_groups_or_times, with_weight_kind
from hedgerow.errors import DataError, HedgerowError
from hedgerow.neighbors.checks import sparse_rows
from hedgerow.neighbors.sparse.model import SparseNeighbors, frame_of
from hedgerow.neighbors.sparse.space import sparse_spreads
from hedgerow.neighbors.sparse.values import SparseValues
from hedgerow.neighbors.tuning.relevance import binned, normalized, weight_candidates
from hedgerow.schema import Schema, fingerprint_of

_CHANCE = 3
"""Among many thousands of columns, chance reaches this many of its standard deviations."""
_LEAST_WEIGHT = 0.001
"""The least feature weight. With 0 for rare columns, many rows would be left with no values."""


def fit_sparse(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Fitted:
    """Fit a neighbours learner to a sparse matrix.

    The arguments are those of an estimator's ``fit``.
    """
    for name in ("kinds", "missing"):
        if getattr(learner, name) is not None:
            raise HedgerowError(f"{name} is not supported for a sparse matrix.")
    metadata.check(learner)
    for name, given in ({"y": y} | metadata._asdict()).items():
        if isinstance(given, str):
            raise DataError(f"A sparse matrix has no column names, so {name} must be an array.")
    matrix, hints = sparse_rows(X, "X"), learner.hints
    frame, n_columns = frame_of(matrix), matrix.shape[1]
    check_size(frame.n_rows, n_columns)
    if n_columns > limits.SPARSE_COLUMNS:
        raise DataError(
            f"The matrix has {n_columns:,} columns; the limit is {limits.SPARSE_COLUMNS:,}."
        )
    weights = read_weights(frame, metadata.sample_weight, hints)
    target, labels, _ = read_target(frame, y, learner.task, hints, {}, weights)
    rows = np.flatnonzero(~np.isnan(labels) & (weights > 0))
    check_labelled(target, len(rows))
    labels, total = labels[rows], float(weights.sum())
    schema = Schema(
        (), target, False, len(rows), fingerprint_of(labels), n_sparse_columns=n_columns
    )
    values: Any = SparseValues(matrix).take(rows)
    table = Training(schema, values, labels, weights[rows], rows, total, frame)
    model = learner.fit(
        with_groups_or_times(with_weight_kind(table, y, metadata, learner), metadata, hints)
    )
    parts = {part.name: getattr(model, part.name) for part in fields(model) if part.init}
    return Fitted(learner, SparseNeighbors(**parts))


@weight_candidates.register(SparseValues)
def _weights(values: SparseValues, _: Ints, targets: Floats, are_classes: bool) -> list[Floats]:
    groups = binned(targets, are_classes)
    relevance = normalized(_variance_explained(values.without_outliers(), groups))
    return [np.ones(len(values)), *np.clip([np.sqrt(relevance), relevance], _LEAST_WEIGHT, 1)]


def _variance_explained(values: SparseValues, groups: Ints) -> Floats:
    """The share of each column's variance that lies between groups of rows, beyond chance."""
    from scipy import sparse

    n_rows, sizes = values.shape[1], np.bincount(groups)
    deviations = sparse_spreads(values)[0]
    scaled = values.matrix.copy()
    scaled.data /= np.where(deviations > 0, deviations, np.inf)[scaled.indices]
    members = sparse.csr_array((sizes[groups] ** -0.5, (groups, np.arange(n_rows))))
    between = (members @ scaled).power(2).sum(axis=0) - scaled.sum(axis=0) ** 2 / n_rows
    freedom = len(sizes) - 1  # by chance, ``between`` is about chi-squared
    return (between - freedom - _CHANCE * np.sqrt(2 * freedom) - 1e-6).clip(0) / n_rows
