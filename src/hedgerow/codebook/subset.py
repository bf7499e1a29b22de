"""Some rows of an encoded table, as if a model had learned from those alone.

Only each column's kind and spelling come from the whole table.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hedgerow.codebook.learn import Training
from hedgerow.schema import UNSEEN, Column, Schema, Target, fingerprint_of


@dataclass(frozen=True)
class Subset:
    training: Training
    features: list[int]
    """For each of its features, the index of that feature in the whole table."""
    recodings: list[NDArray[np.float64] | None]
    """For each of its features, the new code of each old category, if they differ."""
    classes: NDArray[np.int64]
    """For each of its classes, the code of that class in the whole table."""

    def encode(self, whole: Training, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """Other rows of the whole table, as a model of this subset reads them."""
        values = whole.values[np.ix_(np.array(self.features, np.int64), rows)]
        for codes, recoding in zip(values, self.recodings, strict=True):
            _recode(codes, recoding)
        return values


def subset_of(whole: Training, rows: NDArray[np.int64]) -> Subset:
    """``rows`` index the encoded rows. A column with no value among them is left out."""
    values, columns = whole.values.take(rows, axis=1), {}
    features, recodings = [], []
    for feature, (column, codes) in enumerate(zip(whole.schema.features, values, strict=True)):
        columns[column.name], recoding = _describe(column, codes)
        if columns[column.name].kind != "ignore":
            _recode(codes, recoding)
            features.append(feature)
            recodings.append(recoding)
    assert whole.schema.target
    target, labels, classes = _narrow_target(whole.schema.target, whole.labels[rows])
    schema: Schema = replace(
        whole.schema,
        columns=tuple(columns.get(column.name, column) for column in whole.schema.columns),
        target=target,
        n_rows=len(rows),
        fingerprint=fingerprint_of(labels),
    )
    training = replace(
        whole,
        schema=schema,
        values=values if len(features) == len(values) else values[features],
        labels=labels,
        weights=whole.weights[rows],
        rows=whole.rows[rows],
        total_weight=float(whole.weights[rows].sum()),
        sampling=whole.sampling.take(rows),
    )
    return Subset(training, features, recodings, classes)


def _describe(
    column: Column, codes: NDArray[np.float64]
) -> tuple[Column, NDArray[np.float64] | None]:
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
    """Classes that do not occur are dropped. If they were declared, they are still counted."""
    target = replace(target, gaps=0)
    if not target.classes:
        return target, labels, np.zeros(1, np.int64)
    kept, codes = np.unique(labels.astype(np.int64), return_inverse=True)
    classes = tuple(target.classes[code] for code in kept)
    n_declared = target.n_declared if target.declared else len(classes)
    return replace(target, classes=classes, n_declared=n_declared), codes.astype(float), kept
