"""Setting the probability from which a fitted model predicts the positive class."""

from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import check_share
from hedgerow.core.thresholds import round_thresholds
from hedgerow.errors import HedgerowError, notify
from hedgerow.rules.table import counts_whole_rows, rules_of
from hedgerow.schema import plain_label

_APART = 1e-9
"""Probabilities closer than this count as equal, since rounding errors could swap them."""


def with_cutoff(fitted: Fitted, p: float | None, share: float | None, X: Any) -> Fitted:
    """Copy a model with the cut-off ``p``, or with one that flags at most ``share`` of the rows.

    The rows are those of ``X``, or by default the training rows.
    """
    name = fitted.learner.name
    classes = fitted.target.classes
    rules = rules_of(fitted.model)
    if len(classes) != 2:
        raise HedgerowError(f"A cut-off needs two classes, and this {name} has {len(classes)}.")
    if (p is None) == (share is None) or (X is not None and share is None):
        raise HedgerowError("Give either a probability, or share= with or without rows X.")
    counts = np.array([list(rule.counts.values()) for rule in rules]).reshape(-1, 2)
    positive = fitted.target.positive
    if positive is None:  # a format 1 file names none
        positive = fitted.learner.positive_code(classes, counts.sum(axis=0))
    if share is not None:
        check_share("share", share)
        if X is not None:
            scores = fitted.predict(fitted.encode(X)).values[:, positive]
            p = _cutoff_for(share, scores, np.ones(len(scores)))
        elif counts_whole_rows(fitted.model):
            scores = np.array([rule.probabilities[classes[positive]] for rule in rules])
            p = _cutoff_for(share, scores, counts.sum(axis=1))
        else:
            raise HedgerowError(
                f"This {name} keeps no count of its training rows by probability, so a share needs "
                "rows: give X, or DATA on the command line."
            )
    learner = fitted.with_settings(positive=plain_label(classes[positive]), cutoff=p).learner
    model = learner.finished(fitted.model, counts.sum(axis=0))
    assert model.cutoff
    return Fitted(learner, model, fitted.scorecard and fitted.scorecard.with_cutoff(model.cutoff))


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
