"""The scores and the drift that a report shows, from the saved score and any table given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hedgerow.codebook import Encoder, Frame
from hedgerow.codebook.learn import given_weights
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata
from hedgerow.core.score_summary import Ranking, ScoreSummary
from hedgerow.drift.measure import Drift, measure_drift
from hedgerow.errors import DataError, HedgerowError, quietly
from hedgerow.evaluation import cross_validate, score_fitted
from hedgerow.evaluation.grouping import Period, read_grouping
from hedgerow.evaluation.overlap import (
    GivenRows,
    check_for_validation,
    lacks_folds,
    metadata_to_score,
    read_given,
)
from hedgerow.report.groups import Groups, groups_of
from hedgerow.report.labels import Labels, relabelled_drift
from hedgerow.report.typical import typical_text
from hedgerow.schema import UNSEEN, value_text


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
    typical: Mapping[str, str] = field(default_factory=dict)
    """For each drifted column that the model uses, its typical values then and now."""
    groups: Groups | None = None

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
    def ranking(self) -> Ranking | None:
        """How the first score ranked the positive class, if there are two classes."""
        held_out = self.cards[0].held_out if self.cards else None
        return held_out.rankings[0] if held_out and held_out.gains and held_out.rankings else None

    @property
    def verdicts_differ(self) -> bool:
        """Whether one of two scores beat the baseline and the other fell short of it."""
        caveats = [card.held_out.caveat if card.held_out else None for card in self.cards]
        if None in caveats:  # an older file has only the words
            return len({card.verdict for card in self.cards}) > 1
        return len(set(map(bool, caveats))) > 1

    def unknown_labels(self) -> list[str]:
        """List the labels among the rows given that are none of the model's classes."""
        if self.labelled is None or not self.labelled.table.schema.classes:
            return []
        table = self.labelled.table
        cells = target_cells(table.frame, self.labelled.y)[0]
        rows = table.rows[table.labels == UNSEEN].tolist()
        return list(dict.fromkeys(value_text(cells.value(row)) for row in rows))

    def relabelled(self, labels: Labels) -> "Scoring":
        typical = {labels.get(name, name): text for name, text in self.typical.items()}
        drift = self.drift and relabelled_drift(self.drift, labels)
        groups = self.groups and self.groups.relabelled(labels)
        return replace(self, drift=drift, typical=typical, groups=groups)


def gather_scoring(
    fitted: Fitted, frame: Frame | None, y: Any, sample_weight: Any, by: Any, period: Period | None
) -> Scoring:
    """Score a model on new rows, and measure their drift, alongside its saved score.

    Training rows are cross-validated instead, unless a score is saved: that used the user's folds.
    Scores by group always need the cross-validation, since a saved score has no rows.
    """
    edited = bool(fitted.model.edits)
    saved = [fitted.scorecard] if fitted.scorecard and not edited else []
    has_labels = frame is not None and (y is not None or _has_labels(fitted, frame))
    if by is not None and not has_labels:
        raise HedgerowError("Scores by group (by, --by) need a table of rows with labels.")
    grouping = read_grouping(frame, by, period, fitted.learner.hints, fitted.schema)
    if frame is None:
        return Scoring(saved, edited)
    if not has_labels:
        with quietly():
            drift = measure_drift(fitted, frame, None, sample_weight)
            typical = _typical_values(fitted, frame, drift)
        return Scoring(saved, edited, drift=drift, lacks_labels=True, typical=typical)
    metadata = metadata_to_score(fitted, frame, Metadata(sample_weight))
    given = read_given(fitted, frame, y, metadata)
    weights = metadata.sample_weight
    with quietly():
        if not given.are_all_training:
            result = score_fitted(fitted, given)
            new, new_y, new_weights = _new_rows(fitted, given, weights)
            drift = measure_drift(fitted, new, new_y, new_weights)
            return Scoring(
                [result.scorecard(), *saved],
                edited,
                given,
                drift,
                has_weights=weights is not None or metadata.exposure is not None,
                typical=_typical_values(fitted, new, drift),
                groups=groups_of(fitted.model, result, grouping),
            )
        if grouping is None and (saved or edited or lacks_folds(fitted, metadata)):
            return Scoring(saved, edited)
        if edited:
            raise HedgerowError(
                "This model was edited by hand, so its scores by group need labelled rows that "
                "played no part in training or editing it."
            )
        check_for_validation(fitted, metadata)
        result = cross_validate(fitted.learner, frame, given.y, metadata)
        return Scoring(
            saved or [result.scorecard()], edited, groups=groups_of(fitted.model, result, grouping)
        )


def _has_labels(fitted: Fitted, frame: Frame) -> bool:
    try:
        frame.find([fitted.target.name])
    except DataError:
        return False
    with quietly():
        cells = target_cells(frame, fitted.target.name)[0]
        return not np.isnan(encode_target(fitted.target, cells, fitted.learner.hints)).all()


def _new_rows(fitted: Fitted, given: GivenRows, sample_weight: Any) -> tuple[Frame, Any, Any]:
    """Give the rows, targets and weights without any training rows, which would hide drift."""
    frame, y = given.table.frame, given.y
    if given.overlap is None:
        return frame, y, sample_weight
    rows = np.delete(np.arange(frame.n_rows), np.delete(given.table.rows, given.scored))
    if not isinstance(y, str):
        y = target_cells(frame, y)[0].data.take(rows)
    if sample_weight is not None:
        sample_weight = given_weights(frame, sample_weight, fitted.learner.hints)[rows]
    return frame.take(rows), y, sample_weight


def _typical_values(fitted: Fitted, frame: Frame, drift: Drift) -> dict[str, str]:
    schema = fitted.schema
    features = {name: schema.feature_index[name] for name in drift.drifted_in_use}
    if not features:
        return {}
    learner = fitted.with_settings(strict=False).learner
    encoder = Encoder(schema, sorted(features.values()), learner.name)
    values = encoder.encode(frame, learner.hints, learner.n_jobs)
    return {name: typical_text(schema, index, values[index]) for name, index in features.items()}
