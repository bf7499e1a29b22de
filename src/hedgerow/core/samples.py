"""The encoded training rows, in the form that learners pass to their kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.codebook import Training
from hedgerow.schema import Schema


class Samples(NamedTuple):
    """The training set."""

    values: Floats
    """The encoded features, of shape (n_features, n_rows)."""
    n_categories: Ints
    """Each feature's number of categories, or 0 for a numeric feature."""
    has_missing: Flags
    labels: NDArray[Any]
    """Each row's class code, as uint32, or its numeric target."""
    weights: Floats
    n_classes: int
    """The number of classes, or 0 if the target is a number."""

    def weighted(self, weights: Floats) -> "Samples":
        """Copy the samples with new weights, dropping the rows that then weigh nothing."""
        kept = weights > 0
        reweighted = self._replace(weights=weights)
        return reweighted if kept.all() else reweighted.take(np.flatnonzero(kept))

    def take(self, rows: Ints) -> "Samples":
        """Select some of the rows, by index."""
        values = self.values.take(rows, axis=1)
        return self._replace(values=values, labels=self.labels[rows], weights=self.weights[rows])


def samples_of(training: Training) -> Samples:
    return samples_for(training.schema, training.values, training.labels, training.weights)


def samples_for(schema: Schema, values: Floats, labels: Floats, weights: Floats) -> Samples:
    has_missing = np.array([column.gaps > 0 for column in schema.features], np.bool_)
    return Samples(
        values,
        schema.n_categories,
        has_missing,
        labels.astype(np.uint32) if schema.classes else labels,
        weights,
        len(schema.classes),
    )
