"""Training rows weighed as evidence, in which a row and its copies count as one."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.folds import N_FOLDS, held_back_weights
from hedgerow.tree.grow.workspace import Samples


class Evidence(NamedTuple):
    samples: Samples
    """With copies, equal rows are merged, and the weights add up to the number of originals."""
    row_weight: float = 1.0
    """The sample weight that a weight of 1 in ``samples`` stands for."""
    n_originals: Floats | None = None

    def held_back_weights(self, n_folds: int = N_FOLDS) -> list[Floats]:
        """For each inner fold, how much of each row it holds back. Copies go together."""
        values, labels, weights = self.samples.values, self.samples.labels, self.samples.weights
        if self.n_originals is None:
            return held_back_weights(values, labels, weights, n_folds)
        folds = held_back_weights(values, labels, self.n_originals, n_folds)
        return [weights * (held / self.n_originals) for held in folds]


def evidence_in(samples: Samples, may_have_copies: bool) -> Evidence:
    """Uneven fractional weights count as their effective sample size (Kish 1965)."""
    values, labels, weights = samples.values, samples.labels, samples.weights
    are_classes, are_whole = samples.n_classes > 0, (weights == np.floor(weights)).all()
    copies = (
        find_copies(values, samples.n_categories, labels.astype(float), are_classes, weights)
        if may_have_copies
        else None
    )
    if copies is None and (are_whole or weights.mean() > 1 + 1e-9):
        return Evidence(samples)
    if copies is None:
        row_weight = float(np.average(weights, weights=weights / weights.max()))
        return Evidence(samples._replace(weights=weights / row_weight), row_weight)
    rows, row_weight = copies.first_rows, copies.row_weight
    if not are_whole:
        row_weight = float(
            np.average(copies.weights / copies.n_originals, weights=copies.weights / weights.max())
        )
    values = values if len(rows) == len(labels) else values.take(rows, axis=1)
    merged = samples._replace(
        values=values, labels=labels[rows], weights=copies.weights / row_weight
    )
    return Evidence(merged, row_weight, copies.n_originals)


def leaf_weight(min_leaf: float | None, total: float, row_weight: float) -> float | None:
    """``min_leaf``, a share or a sample weight, in rows of evidence that add up to ``total``."""
    return min_leaf and float(min_leaf * total if min_leaf < 1 else min_leaf / row_weight)
