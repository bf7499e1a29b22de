"""The explanation of a scorecard's prediction: the printed lines that a row meets, added up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from hedgerow.core.losses import LOG
from hedgerow.explain.base import Row, explain_row
from hedgerow.explain.card_changes import fewest_changes
from hedgerow.explain.changes import Counterfactual
from hedgerow.explain.contributions import AdditiveExplanation, Contribution
from hedgerow.explain.layout import Grid, Line
from hedgerow.io.text import number_text
from hedgerow.schema import Column, Value, printable
from hedgerow.scorecard.binning import bins_of
from hedgerow.scorecard.card.lines import value_text
from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard
from hedgerow.scorecard.card.text import decision_text, probability_text


@dataclass(frozen=True, repr=False, kw_only=True)
class CardExplanation(AdditiveExplanation):
    """The lines of a scorecard that a row meets, beside the fields of every ``Explanation``.

    Attributes
    ----------
    base : float
        The printed amount or rate that every row starts from.
    contributions : tuple of Contribution
        One line of each column, and any lines of pairs. Each ``amount`` is the printed number.
    link : str
        Under ``"log"`` the amounts multiply ``base``. Otherwise they are added to it.
    """

    _base_text: ClassVar[str] = "to start from"

    def _number_text(self, number: float) -> str:
        return f"{number:,.15g}"

    def _reasons(self) -> list[Line]:
        result = float(self.prediction)
        text = number_text(result) if self.link == LOG.name else f"{result:,.12g}"
        return [Grid([*self._rows(), (f"= {text}", printable(self.target), "")], "><<", "  ")]


@dataclass(frozen=True, repr=False, kw_only=True)
class PointsExplanation(CardExplanation):
    """A row's points on a scorecard, beside the fields of every ``Explanation``.

    Attributes
    ----------
    contributions : tuple of Contribution
        One line of each column, and any lines of pairs. Each ``amount`` is the printed points.
    points : int
        Their total, with ``base``, which is 0 unless the card has no column's lines.
    positive : label
        The class whose odds are ``2 ** ((points - even_points) / points_to_double)``.
    even_points, points_to_double : float
    decision : str
        The totals at which the card predicts the positive class, in words.
    counterfactual : Counterfactual or None
        The fewest ``changes`` that would change the prediction, or None if none were found.
    """

    points: int
    positive: Value
    even_points: float
    points_to_double: float
    decision: str
    counterfactual: Counterfactual | None

    def _reasons(self) -> list[Line]:
        rows = self._rows()[0 if self.base else 1 :]
        return [
            Grid([*rows, (f"= {self.points:,}", "points", "")], "><<", "  "),
            self._odds_text(),
            self.decision,
            str(self.counterfactual or "No change to this row was found that changes the answer."),
        ]

    def _odds_text(self) -> str:
        """Work out the probability from the total, with enough decimals to repeat it by hand."""
        decimals = max(0, 4 - math.floor(math.log10(abs(self.points_to_double))))
        even = f"{'+' if self.even_points < 0 else '-'} {abs(self.even_points):,.{decimals}f}"
        doublings = (self.points - self.even_points) / self.points_to_double
        odds = number_text(2 ** min(abs(doublings), 1_000))
        return (
            f"The odds of {printable(self.positive)} are "
            f"2 ^ (({self.points:,} {even}) / {self.points_to_double:g}), which is "
            f"{f'1 to {odds}' if doublings < 0 else f'{odds} to 1'}, "
            f"or {probability_text(self.probabilities[self.positive])}."
        )


@explain_row.register
def _explain_number(card: NumberCard, row: Row, n_jobs: int | None) -> CardExplanation:
    return CardExplanation.of(row, card.link, card.base, _lines_met(card, row))


@explain_row.register
def _explain_points(card: PointsCard, row: Row, n_jobs: int | None) -> PointsExplanation:
    return PointsExplanation.of(
        row,
        card.link,
        card.base,
        _lines_met(card, row),
        points=int(card.points(row.codes[:, None])[0]),
        positive=card.schema.classes[card.positive],
        even_points=-card.log_odds_at_zero * card.points_to_double / math.log(2),
        points_to_double=card.points_to_double,
        decision=decision_text(card),
        counterfactual=fewest_changes(card, row),
    )


def _lines_met(card: Card, row: Row) -> Iterator[Contribution]:
    bins = [bins_of(term, row.codes[:, None])[0] for term in card.terms]
    for line in card.lines:
        if line.bin == bins[line.group]:
            columns = (card.schema.features[side.feature] for side in card.terms[line.group])
            own_values = " and ".join(_own_value(column, row) for column in columns)
            yield Contribution(line.column, line.text, own_values, line.amount)


def _own_value(column: Column, row: Row) -> str:
    """Write the row's value as the card writes its thresholds, with any unit."""
    code = row.code(column)
    return row.text(column) if column.categories or math.isnan(code) else value_text(column, code)
