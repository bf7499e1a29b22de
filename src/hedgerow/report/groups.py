"""The scores of each group of rows, and the groups that the model clearly gets wrong."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow.core.model import Model
from hedgerow.drift.calibration import class_weights_of
from hedgerow.evaluation import Evaluation
from hedgerow.evaluation.group_scores import GroupScore, GroupScores, score_groups
from hedgerow.evaluation.grouping import Grouping
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.results import outcomes_of
from hedgerow.evaluation.significance import leads
from hedgerow.report.labels import Labels

_FALSE_ALARMS = 0.01
"""The chance that any group of a calibrated model passes the test."""
_LARGE_ERROR = 0.1
"""As for outcome drift: a share of a rate or its odds, or of the targets' standard deviation."""


class Groups(NamedTuple):
    scores: GroupScores
    source: str
    """The rows that were scored, in a sentence."""
    mispredicted: list[int]
    """The positions of the groups whose mean is far from that predicted, the furthest first."""
    is_tested: bool = True
    """False under class weights, which move the probabilities from the rates on purpose."""

    def text_rows(self) -> list[list[str]]:
        rows = self.scores.text_rows()
        for index in self.mispredicted:
            group = self.scores.groups[index]
            rows[index + 1][-1] = f"predicted too {'low' if _error(group) > 0 else 'high'}"
        return rows if any(row[-1] for row in rows) else [row[:-1] for row in rows]

    def relabelled(self, labels: Labels) -> "Groups":
        name = self.scores.column
        return self._replace(scores=replace(self.scores, column=labels.get(name, name)))


def groups_of(model: Model, result: Evaluation, grouping: Grouping | None) -> Groups | None:
    if grouping is None:
        return None
    outcomes = outcomes_of(result)
    scores = score_groups(outcomes, grouping)
    source = result.scorecard().heading
    if len(np.unique(class_weights_of(model))) > 1:
        return Groups(scores, source, [], is_tested=False)
    codes = np.unique(grouping.codes[outcomes.rows], return_inverse=True)[1]
    actual = outcomes.targets == outcomes.positive if outcomes.classes else outcomes.targets
    errors = (actual - outcomes.values[:, outcomes.positive or 0]) / outcomes.unit
    bar = -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * len(scores.groups)))
    mispredicted = []
    for index, group in enumerate(scores.groups):
        if group.uncertain or abs(_error(group)) <= _LARGE_ERROR * _size(group, outcomes):
            continue
        own_errors = np.where(codes == index, math.copysign(1, _error(group)) * errors, 0)
        if leads(own_errors, outcomes, bar * _understatement(group, outcomes)):
            mispredicted.append(index)
    mispredicted.sort(key=lambda index: -abs(_error(scores.groups[index])))
    return Groups(scores, source, mispredicted)


def _error(group: GroupScore) -> float:
    return group.actual - group.predicted


def _size(group: GroupScore, outcomes: Outcomes) -> float:
    """The amount of which a large error is a share."""
    if outcomes.classes:
        return group.predicted * (1 - group.predicted)
    if outcomes.loss.takes_exposure:
        return group.predicted
    return outcomes.unit * float(np.std(outcomes.targets / outcomes.unit))


def _understatement(group: GroupScore, outcomes: Outcomes) -> float:
    """How many times its standard error may be too small, if a group happens to lack events.

    Such rows vary less than the predictions imply, just when their mean is too low.
    """
    means = np.array([group.predicted, group.actual])
    implied, seen = means * (1 - means) if outcomes.classes else outcomes.loss.variance(means)
    return math.sqrt(max(1, implied / seen)) if seen else math.inf
