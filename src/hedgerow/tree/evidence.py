"""Training rows weighed as evidence, in which a row and its copies count as one."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.folds import held_back_weights
from hedgerow.tree.grow.workspace import Samples


class Evidence(NamedTuple):
    samples: Samples
    """With copies, equal rows are merged, and the weights add up to the number of originals."""
    row_weight: float = 1.0
    """The sample weight that a weight of 1 in ``samples`` stands for."""
    n_originals: Floats | None = None

    def held_back_weights(self) -> list[Floats]:
        """For each inner fold, how much of each row it holds back. Copies go together."""
        values, labels, weights = self.samples.values, self.samples.labels, self.samples.weights
        if self.n_originals is None:
            return held_back_weights(values, labels, weights)
        folds = held_back_weights(values, labels, self.n_originals)
        return [weights * (held / self.n_originals) for held in folds]


def evidence_in(samples: Samples, may_have_copies: bool) -> Evidence:
    if not may_have_copies:
        return Evidence(samples)
    copies = find_copies(
        samples.values, samples.n_categories, samples.labels.astype(float), True, samples.weights
    )
    if copies is None:
        return Evidence(samples)
    rows, row_weight = copies.first_rows, copies.row_weight
    merged = samples._replace(
        values=samples.values
        if len(rows) == len(samples.labels)
        else samples.values.take(rows, axis=1),
        labels=samples.labels[rows],
        weights=copies.weights / row_weight,
    )
    return Evidence(merged, row_weight, copies.n_originals)


