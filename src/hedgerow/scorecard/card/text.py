"""Printing a scorecard, so that a person can work out any prediction from the page alone."""

import math
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from hedgerow._runtime.jit import Ints
from hedgerow.core.figures import class_text
from hedgerow.core.monotone import monotone_notes
from hedgerow.io.text import aligned, number_text
from hedgerow.schema import printable
from hedgerow.scorecard.card.lines import Line

if TYPE_CHECKING:
    from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard

_CONDITION_WIDTH = 44
"""A longer condition, such as a list of categories, goes on over several rows."""
_HEADING_WIDTH = 14
_MOST_TOTALS = 9
"""The most totals whose probabilities are printed."""
_TAIL = 0.002
"""The printed totals may leave out this share of the training rows at each end."""


def amount_text(card: "Card", amount: float) -> str:
    """Write points, an amount or a factor in full, with as many decimals as the card's others."""
    numbers = [abs(line.amount) for line in card.lines] + [abs(amount)]
    if max(numbers) >= 1e15 or 0 < max(numbers) < 1e-9:
        return repr(amount)
    decimals = max(len(np.format_float_positional(each).partition(".")[2]) for each in numbers)
    return f"{amount + 0.0:,.{decimals}f}"


def probability_text(probability: float) -> str:
    """Write a percentage with one decimal, or with as many as tell it from 0 and from 100."""
    if math.isnan(probability):
        return "-"
    distance = min(probability, 1 - probability)
    decimals = min(6, max(1, -1 - math.floor(math.log10(distance)))) if distance > 0 else 1
    return f"{probability:.{decimals}%}"


def mean_heading(card: "Card") -> str:
    """What the lines' means are: the positive class, "rate" or "mean"."""
    schema = card.schema
    if schema.classes:
        return class_text(schema.classes[schema.positive or 0], schema.target_name)
    return "rate" if schema.has_exposure else "mean"


def _short_heading(card: "Card", otherwise: str) -> str:
    heading = mean_heading(card)
    return heading if len(heading) <= _HEADING_WIDTH else otherwise


def mean_text(card: "Card", mean: float) -> str:
    return probability_text(mean) if card.schema.classes or math.isnan(mean) else number_text(mean)


def points_instructions(card: "PointsCard") -> str:
    """Say how to use a card of points, or that it is empty."""
    positive = mean_heading(card)
    if not card.groups:
        probability = probability_text(float(card.probability(card.possible_totals)[0]))
        return f"{_empty_text(card)} Every row has a probability of {probability} of {positive}."
    side, verb = ("toward", "double") if card.points_to_double > 0 else ("against", "halve")
    points = f"{abs(card.points_to_double):g} more points {verb}"
    if abs(card.points_to_double) == 1:
        points = f"1 more point {verb}s"
    start = f" Start from {amount_text(card, card.base)}." if card.base else ""
    return f"Points {side} {positive}.{start} Add one line from each group. {points} the odds."


def number_instructions(card: "NumberCard") -> str:
    """Say how to use a card of amounts or factors, or that it is empty."""
    assert card.schema.target
    target = printable(card.schema.target.name)
    base = (
        np.format_float_positional(card.base, trim="-")
        if 1e-9 < card.base < 1
        else f"{card.base:,}".removesuffix(".0")
    )
    if not card.groups:
        return f"{_empty_text(card)} Every row's {target} is predicted to be {base}."
    verb = "multiply by" if card.amount_name == "factor" else "add"
    return f"To predict {target}, start from {base} and {verb} one line from each group."


def _empty_text(card: "Card") -> str:
    reason = (
        "" if card.edits else ": no column clearly bears on the target, within the card's limits"
    )
    return f"The card is empty{reason}."


def shown_totals(card: "PointsCard") -> Ints:
    """Choose a few round totals that span those of nearly all the training rows."""
    totals = card.totals
    shares = np.cumsum(totals.weights) / totals.weights.sum()
    low, high = totals.points[np.searchsorted(shares, [_TAIL, 1 - _TAIL])].tolist()
    steps = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    step = next(step for step in steps if -(-high // step) - low // step < _MOST_TOTALS)
    return step * np.arange(low // step, -(-high // step) + 1)


def decision_text(card: "PointsCard") -> str:
    """Say from which total the card predicts the positive class."""
    is_positive = card.predictions_by_total.classes == card.positive
    flagged = card.possible_totals[is_positive]
    cause = "By its costs, it" if len(card.costs) else "It"
    if card.cutoff:
        cause = f"By its cut-off of {100 * card.cutoff.probability:.6g}%, it"
    if not (len(flagged) or card.cutoff or len(card.costs)):
        return f"No total reaches 50%, so it predicts {mean_heading(card)} only if given a cut-off."
    if is_positive.all() or not is_positive.any():
        return f"{cause} {'always' if len(flagged) else 'never'} predicts {mean_heading(card)}."
    where = f"{flagged[0]:,} up" if is_positive[-1] else f"{flagged[-1]:,} down"
    return f"{cause} predicts {mean_heading(card)} from a total of {where}."


def notes(card: "Card") -> list[str]:
    """Describe the card's monotone constraints and edits, in a sentence each."""
    edits = [f"Edit {number}: {edit}." for number, edit in enumerate(card.edits, 1)]
    return monotone_notes(card.schema, card.monotone) + edits


def points_card_text(card: "PointsCard") -> str:
    parts = [points_instructions(card)]
    if card.groups:
        totals = shown_totals(card)
        scale = [
            ["total", *(f"{total:,}" for total in totals)],
            [_short_heading(card, "chance"), *map(probability_text, card.probability(totals))],
        ]
        parts += [*_table(card, _adding), "", aligned(scale), decision_text(card)]
    if len(card.class_weights):
        parts.append("The class weights move the probabilities, and not the lines' own rates.")
    return "\n".join(parts + notes(card))


def number_card_text(card: "NumberCard") -> str:
    action = _multiplying if card.amount_name == "factor" else _adding
    return "\n".join([number_instructions(card), *_table(card, action), *notes(card)])


def _adding(card: "Card", amount: float) -> str:
    return f"{'subtract' if amount < 0 else 'add'} {amount_text(card, abs(amount))}"


def _multiplying(card: "Card", amount: float) -> str:
    return f"multiply by {amount_text(card, amount)}"


def _table(card: "Card", action: Callable[["Card", float], str]) -> list[str]:
    """Lay out the columns' lines as a table, and each pair as a sentence below it."""
    headings = [
        "rows",
        *(["exposure"] if card.schema.has_exposure else []),
        _short_heading(card, "rate"),
    ]

    def figures(line: Line) -> list[str]:
        exposure = [number_text(line.weight)] if card.schema.has_exposure else []
        return [f"{line.rows:,.0f}", *exposure, mean_text(card, line.mean)]

    rows = [["", "", card.amount_name, *headings]]
    pairs: list[str] = []
    for line in card.lines:
        if len(line.columns) > 1:
            start = "and if" if pairs or len(rows) > 1 else "if"
            pairs.append(f"{start} {line.condition}, {action(card, line.amount)}")
            continue
        first, *rest = textwrap.wrap(
            line.condition, _CONDITION_WIDTH, break_long_words=False, break_on_hyphens=False
        ) or [""]
        name = "" if line.bin else printable(line.column)
        rows.append([name, first, amount_text(card, line.amount), *figures(line)])
        rows += [["", f"  {more}", *[""] * (1 + len(headings))] for more in rest]
    return ([aligned(rows, "<<")] if len(rows) > 1 else []) + pairs
