"""Changing a scorecard's lines by hand. All of its numbers are then fitted again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, cast

import numpy as np

from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.edit.given_bins import binning_at, has_fractions
from hedgerow.edit.table import EditTable, feature_named, read_edit_table, refitted
from hedgerow.errors import HedgerowError, count, notify, quote_some
from hedgerow.schema import printable
from hedgerow.scorecard.binning import Binning, Term
from hedgerow.scorecard.card.lines import Line
from hedgerow.scorecard.card.model import Card
from hedgerow.scorecard.learners import CardLearner


def rebin(fitted: Fitted, column: Any, X: Any, y: Any, at: Any, given: Metadata) -> Fitted:
    """Copy a card with one column's lines set by hand. A column that the card lacks is added."""
    card, learner = _editable(fitted.learner, fitted)
    feature = feature_named(card.schema, column)
    table = read_edit_table(fitted, X, y, given)
    new = (binning_at(learner, table.labelled, feature, at),)
    terms = [new if len(term) == 1 and term[0].feature == feature else term for term in card.terms]
    terms = sorted(dict.fromkeys([*terms, new]), key=len)
    edited = _with_terms(card, learner, table, terms)
    lines = [line for line in edited.lines if line.group == terms.index(new)]
    _check_limits(edited, learner, lines)
    conditions = "; ".join(line.condition for line in lines)
    return _recorded(fitted, edited, f"rebinned {lines[0].column} as {conditions}", table)


def drop(fitted: Fitted, column: Any, X: Any, y: Any, given: Metadata) -> Fitted:
    """Copy a card without a column's lines, and without the pairs that use the column."""
    card, learner = _editable(fitted.learner, fitted)
    feature = feature_named(card.schema, column)
    name = card.schema.features[feature].name
    if feature not in card.used:
        notify(f"The card does not use {printable(name)}, so dropping it removes no line.")
    table = read_edit_table(fitted, X, y, given)
    terms = [term for term in card.terms if all(side.feature != feature for side in term)]
    return _recorded(fitted, _with_terms(card, learner, table, terms), f"dropped {name}", table)


@refitted.register
def _refit(learner: CardLearner, fitted: Fitted, X: Any, y: Any, given: Metadata) -> Fitted:
    card = cast(Card, fitted.model)
    table = read_edit_table(fitted, X, y, given)
    edit = f"fitted the lines again on {count(len(table.labelled.rows), 'row')}"
    return _recorded(fitted, _with_terms(card, learner, table, card.terms), edit, table)


@singledispatch
def _editable(learner: Learner, fitted: Fitted) -> tuple[Card, CardLearner]:
    raise HedgerowError(f"{learner.name} has no lines to rebin or drop. Only a scorecard has.")


@_editable.register
def _editable_card(learner: CardLearner, fitted: Fitted) -> tuple[Card, CardLearner]:
    return cast(Card, fitted.model), learner


def _with_terms(card: Card, learner: CardLearner, table: EditTable, terms: Sequence[Term]) -> Card:
    def reworded(binning: Binning) -> Binning:
        """Stop writing "over 1" as "2 or more" if the new rows have values between the two."""
        stays_whole = binning.is_whole and not has_fractions(table.labelled, binning.feature)
        return replace(binning, is_whole=stays_whole)

    terms = [tuple(map(reworded, term)) for term in terms]
    edited = learner.edited(card, terms, table.labelled, table.are_training_rows)
    return edited.with_cutoff(card.cutoff)


def _check_limits(card: Card, learner: CardLearner, lines: list[Line]) -> None:
    """Refuse new lines that are empty, or that break a limit which the user set."""
    smallest = min(lines, key=lambda line: line.rows)
    if not smallest.rows:
        raise HedgerowError(f"That leaves a line empty: no row has {smallest.text}.")
    if learner.min_leaf and smallest.rows < learner.min_rows(float(card.figures.rows)):
        raise HedgerowError(
            f"That leaves {count(round(smallest.rows), 'row')} with {smallest.text}, "
            "which is below min_leaf."
        )
    for name, size, noun in (
        ("max_columns", len(card.used), "column"),
        ("max_lines", card.size[0], "line"),
    ):
        if size > (getattr(learner, name) or np.inf):
            raise HedgerowError(
                f"That gives the card {count(size, noun)}, but its {name} is "
                f"{getattr(learner, name)}. Drop a column first, or raise the limit."
            )


def _recorded(fitted: Fitted, card: Card, edit: str, table: EditTable) -> Fitted:
    """Add an edit to a card's record, and drop the scores, which were those of the old card."""
    if unmet := [line.text for line in card.lines if not line.rows]:
        notify(f"No row meets {quote_some(unmet)}, so such values are not told from the others.")
    card = replace(card, edits=(*fitted.model.edits, printable(edit)))
    return Fitted(fitted.learner, table.remembered(card))
