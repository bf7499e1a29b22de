"""Setting the probability from which a fitted model predicts the positive class."""

import math
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import check_share
from hedgerow.core.metadata import Metadata
from hedgerow.core.model import Model
from hedgerow.core.thresholds import round_thresholds
from hedgerow.errors import DataError, HedgerowError, notify, quote
from hedgerow.rules.table import counts_whole_rows, rules_of
from hedgerow.schema import plain_label
from hedgerow.scorecard.card.model import PointsCard

_APART = 1e-9
"""Probabilities closer than this count as equal, since rounding errors could swap them."""


class TrainingScores(NamedTuple):
    """The probabilities of the positive class that a model gives its training rows."""

    scores: Floats
    weights: Floats
    """The weight of the rows that get each probability."""
    positive_weights: Floats


@singledispatch
def training_scores(model: Model, positive: int) -> TrainingScores | None:
    """Count a model's training rows by their probability, if it has kept what that takes."""
    if not counts_whole_rows(model):
        return None
    rules = rules_of(model)
    counts = np.array([list(rule.counts.values()) for rule in rules])
    scores = np.array([rule.probabilities[model.schema.classes[positive]] for rule in rules])
    return TrainingScores(scores, counts.sum(axis=1), counts[:, positive])


@training_scores.register
def _scores_of_totals(card: PointsCard, positive: int) -> TrainingScores:
    points, weights, positive_weights = card.totals
    return TrainingScores(card.probability(points), weights, positive_weights)


def with_cutoff(
    fitted: Fitted,
    p: float | None,
    share: float | None,
    X: Any,
    recall: float | None = None,
    y: Any = None,
    sample_weight: Any = None,
) -> Fitted:
    """Copy a model with the cut-off ``p``, or with one that is chosen by ``share`` or ``recall``.

    It flags at most ``share`` of the rows, or at least ``recall`` of the positive ones. The rows
    are those of ``X``, or by default the training rows.
    """
    name = fitted.learner.name
    classes = fitted.target.classes
    rules = rules_of(fitted.model)
    if len(classes) != 2:
        raise HedgerowError(f"A cut-off needs two classes, and this {name} has {len(classes)}.")
    if sum(each is not None for each in (p, share, recall)) != 1 or not (p is None or X is None):
        raise HedgerowError(
            "Give either a probability, or one of share= and recall= with or without rows X."
        )
    if (y is not None or sample_weight is not None) and (recall is None or X is None):
        raise HedgerowError("y and sample_weight go with recall= and rows X.")
    counts = np.array([list(rule.counts.values()) for rule in rules]).reshape(-1, 2)
    positive = fitted.target.positive
    if positive is None:  # a format 1 file names none
        positive = fitted.learner.positive_code(classes, counts.sum(axis=0))

    def training(wanted: str) -> TrainingScores:
        if (found := training_scores(fitted.model, positive)) is None:
            raise HedgerowError(
                f"This {name} keeps no count of its training rows by probability, so a {wanted} "
                "needs rows: give X, or DATA on the command line."
            )
        return found

    if share is not None:
        check_share("share", share)
        if X is None:
            scores, weights, _ = training("share")
        else:
            scores = fitted.predict(fitted.encode(X)).values[:, positive]
            weights = np.ones(len(scores))
        p = _cutoff_for(share, scores, weights)
    if recall is not None:
        check_share("recall", recall)
        if X is None:
            scores, _, found = training("recall")
        else:
            table = fitted.labelled(X, y, Metadata(sample_weight))
            scores = fitted.predict(table.values).values[:, positive]
            found = table.weights * (table.labels == positive)
        p = _cutoff_finding(recall, scores, found, quote(classes[positive]))
    learner = fitted.with_settings(positive=plain_label(classes[positive]), cutoff=p).learner
    model = learner.finished(fitted.model, counts.sum(axis=0))
    assert model.cutoff
    return Fitted(learner, model, fitted.scorecard and fitted.scorecard.with_cutoff(model.cutoff))


def _cutoff_finding(recall: float, scores: Floats, found: Floats, label: str) -> float:
    """Find the highest cut-off that flags ``recall`` of the positive weight, which is ``found``.

    It is rounded down to the six decimals that can be printed, unless that would flag more rows.
    """
    if not recall:
        raise HedgerowError("recall must be above 0, since any cut-off finds at least none.")
    if not found.any():
        raise DataError(f"None of the rows is {label}, so no cut-off reaches a recall.")
    order = np.argsort(-scores)
    recalls = np.cumsum(found[order]) / found.sum()
    highest = float(scores[order[np.argmax(recalls >= recall * (1 - _APART))]])
    if highest < _APART:
        most = found[scores >= _APART].sum() / found.sum()
        raise DataError(
            f"No cut-off reaches a recall of {recall:.4g} without flagging every row, since the "
            f"model gives some rows that are {label} a probability of 0. "
            f"The most is {math.floor(most * 1e4) / 1e4:g}."
        )
    rounded = math.floor(highest * 1e6 + 1e-7) / 1e6
    next_lower = scores[scores < highest - _APART].max(initial=0)
    return rounded if rounded > next_lower + _APART else highest


def _cutoff_for(share: float, scores: Floats, weights: Floats) -> float:
    """Find a round cut-off that flags as many rows as it can without exceeding ``share``."""
    if not len(scores):
        raise HedgerowError("There are no rows to take a share of.")
    order = np.argsort(-scores)
    scores = np.append(1, scores[order])
    flagged = np.cumsum(weights[order]) / weights.sum()
    n_within = np.count_nonzero(flagged <= share + 1e-12)
    if n_within == len(flagged):
        return 0.0
    below = scores[n_within + 1] + _APART
    if not (scores >= below + _APART).any():
        raise HedgerowError(
            f"Over {share:.4g} of the rows have probability 1, so no cut-off flags fewer."
        )
    if scores[1] < below + _APART:
        notify(f"The rows of highest probability are over {share:.4g} of all, so none is flagged.")
    above = scores[scores >= below + _APART].min()
    return float(round_thresholds(np.array([below]), np.array([above]), np.zeros(1, np.bool_))[0])
