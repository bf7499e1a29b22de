"""Restricting an encoded table to some rows, as if a model had learned from those alone.

Only each column's kind and spelling come from the whole table.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hedgerow.codebook.learn import Training
from hedgerow.schema import UNSEEN, Column, Schema, Target, fingerprint_of


@dataclass(frozen=True)
class Subset:
    """A training table of some rows, and how its features and codes map to the whole table's."""

    training: Training
    features: list[int]
    """The index in the whole table of each of the subset's features."""
    recodings: list[NDArray[np.float64] | None]
    """For each of the subset's features, the new code of each old category, if they differ."""
    classes: NDArray[np.int64]
    """The code in the whole table of each of the subset's classes."""

    def encode(self, whole: Training, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """Recode rows of the whole table for a model that was fitted on this subset."""
        values = whole.values[np.ix_(np.array(self.features, np.int64), rows)]
        for codes, recoding in zip(values, self.recodings, strict=True):
            _recode(codes, recoding)
        return values


def subset_of(whole: Training, rows: NDArray[np.int64]) -> Subset:
    """Restrict a table and its schema to some encoded rows. Columns left empty are dropped."""
    part = whole.take(rows)
    values = part.values
    columns = {}
    features = []
    recodings = []
    for feature, (column, codes) in enumerate(zip(whole.schema.features, values, strict=True)):
        columns[column.name], recoding = _describe(column, codes)
        if columns[column.name].kind != "ignore":
            _recode(codes, recoding)
            features.append(feature)
            recodings.append(recoding)
    assert whole.schema.target
    target, labels, classes = _narrow_target(whole.schema.target, part.labels)
    schema: Schema = replace(
        whole.schema,
        columns=tuple(columns.get(column.name, column) for column in whole.schema.columns),
        target=target,
        n_rows=len(rows),
        fingerprint=fingerprint_of(labels),
    )
    training = replace(
        part,
        schema=schema,
        values=values if len(features) == len(values) else values[features],
        labels=labels,
        total_weight=float(part.weights.sum()),
    )
    return Subset(training, features, recodings, classes)


def _describe(
    column: Column, codes: NDArray[np.float64]
) -> tuple[Column, NDArray[np.float64] | None]:
    """Describe a column from these codes alone, and give the new code of each old category."""
    known = codes[~np.isnan(codes)]
    if not len(known):
        return Column(column.name, "ignore", notes=("empty",)), None
    column = replace(column, gaps=len(codes) - len(known))
    if not column.categories:
        return replace(column, low=float(known.min()) + 0.0, high=float(known.max()) + 0.0), None
    occurs = np.bincount(known.astype(np.int64), minlength=len(column.categories)) > 0
    if column.declared or occurs.all():
        return column, None
    categories = tuple(column.categories[code] for code in np.flatnonzero(occurs))
    return replace(column, categories=categories), np.where(occurs, np.cumsum(occurs) - 1, UNSEEN)


def _recode(codes: NDArray[np.float64], recoding: NDArray[np.float64] | None) -> None:
    if recoding is not None:
        known = ~np.isnan(codes)
        codes[known] = recoding[codes[known].astype(np.int64)]


def _narrow_target(
    target: Target, labels: NDArray[np.float64]
) -> tuple[Target, NDArray[np.float64], NDArray[np.int64]]:
    """Drop the classes that do not occur in ``labels``. Declared classes are still counted.

    Return the new target, the recoded labels, and the old code of each class that remains.
    """
    target = replace(target, gaps=0)
    if not target.classes:
        return target, labels, np.zeros(1, np.int64)
    kept, codes = np.unique(labels.astype(np.int64), return_inverse=True)
    classes = tuple(target.classes[code] for code in kept)
    n_declared = target.n_declared if target.declared else len(classes)
    return replace(target, classes=classes, n_declared=n_declared), codes.astype(float), kept
