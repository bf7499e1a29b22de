"""Training rows weighed as evidence, in which a row and its copies count as one."""

from typing import NamedTuple

import numpy as np

from hedgerow._jit import Floats
from hedgerow.copies import find_copies
from hedgerow.folds import held_back_weights
from hedgerow.tree.workspace import Cases


class Evidence(NamedTuple):
    cases: Cases
    """With copies, equal rows are merged, and the weights add up to the number of originals."""
    row_weight: float = 1.0
    """The sample weight that a weight of 1 in ``cases`` stands for."""
    n_originals: Floats | None = None

    def held_back_weights(self) -> list[Floats]:
        """For each inner fold, how much of each row it holds back. Copies go together."""
        values, labels, weights = self.cases.values, self.cases.labels, self.cases.weights
        if self.n_originals is None:
            return held_back_weights(values, labels, weights)
        folds = held_back_weights(values, labels, self.n_originals)
        return [weights * (held / self.n_originals) for held in folds]


def evidence_in(cases: Cases) -> Evidence:
    copies = find_copies(
        cases.values, cases.n_categories, cases.labels.astype(float), True, cases.weights
    )
    if copies is None:
        return Evidence(cases)
    rows, row_weight = copies.first_rows, copies.row_weight
    merged = cases._replace(
        values=cases.values if len(rows) == len(cases.labels) else cases.values.take(rows, axis=1),
        labels=cases.labels[rows],
        weights=copies.weights / row_weight,
    )
    return Evidence(merged, row_weight, copies.n_originals)


def as_sample_weights(counts: Floats, row_weight: float) -> Floats:
    """Counts of evidence in the data's own weights, with whole numbers whole again."""
    if row_weight == 1:
        return counts
    scaled = counts * row_weight
    return np.where(np.isclose(scaled, scaled.round(), rtol=1e-11, atol=0), scaled.round(), scaled)
