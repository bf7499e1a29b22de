"""Telling separate observations that share their features from copies, by their outcomes.

A survey that describes people only by place and year repeats its rows far more often than
independent features would, just as a copied table does. But a copy always has its original's
class, while people of one place and year respond differently. So the repeats beyond chance
are checked for differing classes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.repeats.copies import chance
from hedgerow.repeats.copies.chance import DistinctRows

_LEAST_DISAGREEMENT = 0.25
"""Repeats are observations if their classes differ this often, relative to unrelated rows.

Copies never differ. Observations differ less only if the features predict the class almost
perfectly.
"""


class Disagreement(NamedTuple):
    """For each distinct row, how its repeats beyond chance differ from it in class."""

    observed: Floats
    if_unrelated: Floats
    """The disagreement to expect if the features said nothing about the class."""

    def shows_observations(self, rows: Flags) -> bool:
        """Whether the repeats of these rows differ in class too often to be copies."""
        needed = _LEAST_DISAGREEMENT * self.if_unrelated[rows].sum()
        return bool(self.observed[rows].sum() >= needed > 0)


def disagreement_in(table: DistinctRows, in_any_class: Floats, expected: Floats) -> Disagreement:
    """Measure how often each row's repeats beyond chance differ from it in class.

    ``expected`` is the number of other rows that would share a row's features by chance. Each
    combination of features counts at most once, so that no large one decides alone.
    """
    counts, n_sharing = table.counts, in_any_class - 1
    other_classes = 1 - np.bincount(table.classes, counts)[table.classes] / counts.sum()
    weights = counts / in_any_class / (1 + np.maximum(expected, n_sharing))
    return Disagreement(
        weights * (in_any_class - counts - expected * other_classes),
        weights * (n_sharing - expected) * other_classes,
    )


def targets_differ_throughout(table: DistinctRows) -> bool:
    """Whether rows with equal features differ in their numeric target too often to be copies."""
    features = replace(table, values=table.values[:-1], is_numeric=table.is_numeric[:-1])
    expected = chance.repeats_by_frequency(features)[0]
    by_value = replace(features, classes=np.unique(table.values[-1], return_inverse=True)[1])
    disagreement = disagreement_in(by_value, chance.in_any_class(features), expected)
    return disagreement.shows_observations(np.ones(len(expected), np.bool_))


def has_own_target(table: DistinctRows) -> Flags:
    """Flag the rows whose numeric target no other row has, which cannot repeat by chance."""
    _, codes, sizes = np.unique(table.values[-1], return_inverse=True, return_counts=True)
    return sizes[codes] == 1
