"""The first screen: what the model does, how well, and what to worry about."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from hedgerow.core.figures import class_text
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.core.score_summary import Ranking
from hedgerow.drift.measure import Drift
from hedgerow.errors import count, quote_some
from hedgerow.neighbors.model import Neighbors
from hedgerow.report.groups import Groups
from hedgerow.report.refits import Refits
from hedgerow.report.scoring import Scoring
from hedgerow.report.slider import Slider
from hedgerow.rules import RuleList
from hedgerow.schema import printable
from hedgerow.scorecard.card.model import Card
from hedgerow.tree import Tree
from hedgerow.tree.linear.model import LinearTree

_NAMED_COLUMNS = 3
"""The most columns that a list names, so that the opening fits on one screen."""


class Opening(NamedTuple):
    purpose: str
    performance: list[str]
    worries: list[str]
    """What was found wrong, the gravest first."""
    limits: list[str]
    """What could not be checked, or else that the checks found nothing."""


def opening_of(
    fitted: Fitted, scoring: Scoring, slider: Slider | None, refits: Refits | None
) -> Opening:
    worries = _leaks(fitted.model) + _worries(fitted.model, scoring, slider)
    performance = _performance(fitted.model, scoring, slider)
    if refits:
        (worries if refits.loses else performance).append(refits.comparison_text)
    if refits and refits.is_unstable:
        worries.append(f"It depends much on which rows trained it. {refits.stability.verdict}")
    return Opening(
        _purpose(fitted),
        performance,
        worries,
        _limits(scoring, bool(worries)),
    )


def _purpose(fitted: Fitted) -> str:
    model, schema = fitted.model, fitted.schema
    target = printable(fitted.target.name)
    if schema.positive is not None:
        target = f"whether {target} is “{printable(schema.classes[schema.positive])}”"
    elif schema.classes:
        target = f"{target}, one of {count(len(schema.classes), 'class', 'classes')},"
    elif fitted.learner.predicts_rates and schema.has_exposure:
        target = f"{target} per unit of {printable(schema.exposure_column or 'exposure')}"
    if not model.used:
        return f"This model predicts {target} from no column: every row gets the same answer."
    used = np.array(model.used)
    heaviest = used[np.argsort(-model.importances[used], kind="stable")[:_NAMED_COLUMNS]]
    *others, last = (printable(schema.features[index].name) for index in heaviest)
    columns = f"{', '.join(others)} and {last}" if others else last
    if len(used) > _NAMED_COLUMNS:
        is_even = np.ptp(model.importances[used]) < 1e-9
        columns = f"{len(used):,} columns" + ("" if is_even else f", chiefly {columns}")
    return f"This model predicts {target} {_method(model)}, using {columns}."


def _performance(model: Model, scoring: Scoring, slider: Slider | None) -> list[str]:
    """Say where the score is from and what it is. Two classes lead with the ranking."""
    if scoring.cards:
        lines = [_score_text(model, scoring), _source_text(scoring)]
    else:
        edited = "was edited by hand, and " if scoring.is_edited else ""
        lines = [f"It {edited}has no held-out score yet."]
    if slider:
        rows = "the rows scored" if slider.is_of_new_rows else "its training rows"
        lines.append(_decisions_text(model, slider.ranking, rows))
    elif scoring.ranking:
        lines.append(_decisions_text(model, scoring.ranking, "the rows scored", "about "))
    return lines


def _score_text(model: Model, scoring: Scoring) -> str:
    card = scoring.cards[0]
    if card.held_out is None:
        return card.verdict
    text = _ranking_text(model, scoring.ranking) if scoring.ranking else card.held_out.headline
    if card.held_out.caveat is None:
        return f"{text} {card.verdict}"
    return text if card.held_out.caveat else f"{text} It is clearly better than using no model."


def _source_text(scoring: Scoring) -> str:
    if given := scoring.labelled:
        kind = "given" if scoring.may_be_training_rows else "new"
        return f"That score is from {count(len(given.scored), f'{kind} row')}."
    source = "That score is from cross-validation on the training rows"
    if scoring.lacks_labels:
        return f"{source}, and not from the rows given, which have no labels."
    return f"{source}."


def _quoted(model: Model, ranking: Ranking) -> str:
    return f"“{class_text(ranking.name, model.schema.target_name)}”"


def _ranking_text(model: Model, ranking: Ranking) -> str:
    n_rows, n_hits = ranking.rows[-1], ranking.hits[-1]
    # With under ten rows, the groups are not tenths.
    top = "tenth of the rows" if len(ranking.actual) == 10 else "row"
    gain = np.interp(n_rows / len(ranking.actual), (0, *ranking.rows), (0, *ranking.hits)) / n_hits
    return (
        f"In the {top} that it ranked highest, {ranking.actual[0]:.1%} were "
        f"{_quoted(model, ranking)}, against {n_hits / n_rows:.1%} of all rows. "
        f"That is {gain:.0%} of the cases."
    )


def _decisions_text(model: Model, ranking: Ranking, rows: str, about: str = "") -> str:
    flagged, found = ranking.answered
    start = f"At its cut-off of {model.cutoff.text} it" if model.cutoff else "It"
    if not flagged:
        return f"{start} flags none of {rows}."
    return (
        f"{start} flags {about}{flagged / ranking.rows[-1]:.1%} of {rows}, and so finds "
        f"{found / ranking.hits[-1]:.1%} of the {_quoted(model, ranking)} cases. "
        f"Of those that it flags, {found / flagged:.1%} are such cases."
    )


def _leaks(model: Model) -> list[str]:
    """Warn of the columns in use that predict the target too well. Unused ones cannot harm it."""
    used = (model.schema.features[feature] for feature in model.used)
    names = [column.name for column in used if column.may_leak]
    if not names:
        return []
    subject = f"{quote_some(names)} {'alone' if len(names) == 1 else 'each'}"
    return [
        f"{subject} predicts the target almost perfectly, which may be target leakage. "
        "If that is known only after the outcome, every score here is too good."
    ]


def _worries(model: Model, scoring: Scoring, slider: Slider | None) -> list[str]:
    worries = []
    drift = scoring.drift
    if drift and (labels := scoring.unknown_labels()):
        rows = count(drift.n_unknown_labels, "row has a label", "rows have labels")
        worries.append(
            f"{rows} that the model does not know: {quote_some(labels)}. "
            "It can never be right for those, which distorts every score."
        )
    if not scoring.cards:
        worries.append("Every figure here is from its training rows, and those flatter a model.")
    elif (held_out := scoring.cards[0].held_out) and held_out.caveat:
        worries.append(held_out.caveat)
    ranking = slider.ranking if slider else scoring.ranking
    if ranking and not ranking.answered[0]:
        worries.append(
            f"It answers {_quoted(model, ranking)} for no row. "
            f"To act on its ranking, it needs a {'lower ' if model.cutoff else ''}cut-off."
        )
    if drift and drift.outcome and drift.outcome.drifted:
        worries.append(f"The outcomes have moved away from it: {drift.outcome.finding}.")
    if scoring.groups:
        worries += _mispredicted_groups(scoring.groups)
    if drift:
        worries += _drifted_columns(model, drift, scoring)
    if scoring.may_be_training_rows:
        worries.append(
            "The score takes the rows given as held out. "
            "This model cannot tell if it was trained on some of them."
        )
    return worries


def _mispredicted_groups(groups: Groups) -> list[str]:
    """Describe the group that is furthest from its prediction, and name any others that are far."""
    if not groups.mispredicted:
        return []
    rows = groups.scores.text_rows()
    (name, _, actual, predicted, *_), *others = (rows[index + 1] for index in groups.mispredicted)
    scores = groups.scores
    where = f"{printable(scores.column)} is {'in ' if scores.period else ''}{name}"
    text = f"It is clearly off where {where}: it predicts {predicted}, against {actual} actual."
    if others:
        text += f" It is also off for {quote_some([row[0] for row in others])}."
    return [text]


def _drifted_columns(model: Model, drift: Drift, scoring: Scoring) -> list[str]:
    """Describe the drifted columns that the model leans on most. Unused ones cannot harm it."""
    drifted = [column for column in drift.columns if column.drifted and column.used]
    drifted.sort(key=lambda column: -model.importances[model.schema.feature_index[column.name]])
    lines = []
    for column in drifted[:_NAMED_COLUMNS]:
        new = f" (new: {quote_some(column.unseen_examples)})" if column.unseen_examples else ""
        finding = f"{printable(column.name)} has drifted: {column.finding}{new}."
        lines.append(f"{finding} {scoring.typical[column.name]}".strip())
    if others := [column.name for column in drifted[_NAMED_COLUMNS:]]:
        lines.append(f"Of the columns that it uses, {quote_some(others)} drifted too.")
    return lines


def _limits(scoring: Scoring, has_worries: bool) -> list[str]:
    drift = scoring.drift
    if drift is None:
        return ["It has not been tried on later data, so nothing shows that it still holds."]
    limits = []
    if not drift.drifted:
        limits.append(drift.verdict)
    elif not drift.drifted_in_use:
        limits.append(f"No column that it uses has drifted in {count(drift.n_rows, 'new row')}.")
    if scoring.lacks_labels:
        limits.append("The new rows have no labels, so they cannot show if it is still right.")
    elif not has_worries:
        limits[0] = f"The checks on this page found nothing. {limits[0]}"
    return limits


@singledispatch
def _method(model: Model) -> str:
    return "with {:,} {}".format(*model.size)


@_method.register
def _tree_method(tree: Tree) -> str:
    return f"by sorting rows into {count(tree.n_leaves, 'segment')}"


@_method.register
def _linear_method(tree: LinearTree) -> str:
    if tree.n_leaves == 1:
        return "with one formula"
    return f"with a formula for each of {tree.n_leaves:,} segments"


@_method.register
def _card_method(card: Card) -> str:
    action = {"points": "adding up points", "amount": "adding up amounts"}.get(
        card.amount_name, "multiplying factors"
    )
    return f"by {action} from a card of {count(card.size[0], 'line')}"


@_method.register
def _rules_method(model: RuleList) -> str:
    return f"with a list of {count(model.size[0], 'rule')}"


@_method.register
def _neighbors_method(model: Neighbors) -> str:
    method = f"from the {count(model.size[0], 'most similar training row')}"
    if model.choices.adjustment.schedules:
        return f"{method}, adjusted for how they differ"
    return method
