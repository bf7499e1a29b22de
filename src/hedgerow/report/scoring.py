"""The scores and the drift that a report shows, from the saved score and any table given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.codebook import Frame, as_frame
from hedgerow.codebook.learn import given_weights
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata
from hedgerow.core.score_summary import ScoreSummary
from hedgerow.drift.measure import Drift, measure_drift
from hedgerow.errors import DataError, quietly
from hedgerow.evaluation import cross_validate, score_fitted
from hedgerow.evaluation.overlap import GivenRows, lacks_folds, metadata_to_score, read_given


@dataclass(frozen=True)
class Scoring:
    cards: list[ScoreSummary]
    """The score on the rows given, if there is one, and then the saved score."""
    is_edited: bool
    labelled: GivenRows | None = None
    """The rows given, if they have labels and are not all training rows."""
    drift: Drift | None = None
    lacks_labels: bool = False
    has_weights: bool = False
    """Whether the labelled rows came with weights."""

    @property
    def may_be_training_rows(self) -> bool:
        """Whether the rows given were taken as new because the model cannot recognise its own."""
        given = self.labelled
        return given is not None and not (given.overlap or given.are_recognisable)

    @property
    def charted(self) -> ScoreSummary | None:
        """The first score that has the data for charts."""
        for card in self.cards:
            if card.held_out and (card.held_out.rankings or card.held_out.scatter):
                return card
        return None

    @property
    def headline(self) -> str:
        """How well the model does, in one sentence."""
        if not self.cards:
            edited = "was edited by hand, and " if self.is_edited else ""
            return f"It {edited}has no held-out score yet."
        card = self.cards[0]
        return card.held_out.headline if card.held_out else card.verdict


def gather_scoring(fitted: Fitted, X: Any, y: Any, sample_weight: Any) -> Scoring:
    """Score a model on new rows, and measure their drift, alongside its saved score.

    Training rows are cross-validated instead, unless a score is saved: that used the user's folds.
    """
    edited = bool(fitted.model.edits)
    saved = [fitted.scorecard] if fitted.scorecard and not edited else []
    if X is None:
        return Scoring(saved, edited)
    frame = as_frame(X)
    if y is None and not _has_labels(fitted, frame):
        with quietly():
            drift = measure_drift(fitted, frame, None, sample_weight)
        return Scoring(saved, edited, drift=drift, lacks_labels=True)
    metadata = metadata_to_score(fitted, frame, Metadata(sample_weight))
    given = read_given(fitted, frame, y, metadata)
    weights = metadata.sample_weight
    with quietly():
        if not given.are_all_training:
            cards = [score_fitted(fitted, given).scorecard(), *saved]
            drift = _drift_of_new_rows(fitted, given, weights)
            has_weights = weights is not None or metadata.exposure is not None
            return Scoring(cards, edited, given, drift, has_weights=has_weights)
        if saved or edited or lacks_folds(fitted, metadata):
            return Scoring(saved, edited)
        scores = cross_validate(fitted.learner, frame, given.y, metadata)
        return Scoring([scores.scorecard()], edited)


def _has_labels(fitted: Fitted, frame: Frame) -> bool:
    try:
        frame.find([fitted.target.name])
    except DataError:
        return False
    with quietly():
        cells = target_cells(frame, fitted.target.name)[0]
        return not np.isnan(encode_target(fitted.target, cells, fitted.learner.hints)).all()


def _drift_of_new_rows(fitted: Fitted, given: GivenRows, sample_weight: Any) -> Drift:
    """Measure drift on the rows given, leaving out any training rows, which would hide it."""
    frame, y = given.table.frame, given.y
    if given.overlap is None:
        return measure_drift(fitted, frame, y, sample_weight)
    rows = np.delete(np.arange(frame.n_rows), np.delete(given.table.rows, given.scored))
    if not isinstance(y, str):
        y = target_cells(frame, y)[0].data.take(rows)
    if sample_weight is not None:
        sample_weight = given_weights(frame, sample_weight, fitted.learner.hints)[rows]
    return measure_drift(fitted, frame.take(rows), y, sample_weight)
