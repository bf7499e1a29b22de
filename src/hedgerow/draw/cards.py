"""A scorecard as the texts of a sheet from which any prediction can be worked out by hand."""

import math
from collections.abc import Sequence
from functools import singledispatch
from itertools import groupby
from typing import NamedTuple

from hedgerow.core.model import Model
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.scorecard.card import text
from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard


class Measures(NamedTuple):
    """Some figures of each line of a card, on one set of rows."""

    source: str
    headings: list[str]
    cells: list[list[str]]


class SheetLine(NamedTuple):
    condition: str
    amount: str
    figures: list[list[str]]
    """The cells of each of the sheet's ``measures``."""


class Scale(NamedTuple):
    """How a total of points gives a probability."""

    positive: str
    probabilities: list[tuple[str, str]]
    """Some round totals, each with its probability."""
    notes: list[str]


class Sheet(NamedTuple):
    instructions: str
    amount_name: str
    measures: list[Measures]
    groups: list[tuple[str, list[SheetLine]]]
    """The heading and the lines of each column, and then of all the pairs."""
    scale: Scale | None


@singledispatch
def instructions(card: Card) -> str:
    """Say how to use a card, or that it is empty."""
    raise NotImplementedError


instructions.register(PointsCard, text.points_instructions)
instructions.register(NumberCard, text.number_instructions)


@singledispatch
def sheet_of(model: Model, others: Sequence[Measures] = ()) -> Sheet | None:
    """Give a scorecard's sheet, with any ``others`` beside training's figures, or else None."""
    return None


@sheet_of.register(Card)
def _card_sheet(card: Card, others: Sequence[Measures] = ()) -> Sheet:
    cells = [
        [size_text(card, line.rows, line.weight), mean_text(card, line.mean)] for line in card.lines
    ]
    measures = [Measures("training", measure_headings(card), cells), *others]
    lines = (
        SheetLine(line.condition, text.amount_text(card, line.amount), figures)
        for line, *figures in zip(card.lines, *(each.cells for each in measures), strict=True)
    )
    action = "multiply by" if card.amount_name == "factor" else "add"
    groups = []
    for columns, own in groupby(card.lines, lambda line: len(line.columns) == 1 and line.columns):
        heading = printable(columns[0]) if columns else f"Also {action} each of these that holds"
        groups.append((heading, [next(lines) for _ in own]))
    scale = _scale_of(card) if groups else None
    return Sheet(instructions(card), card.amount_name, measures, groups, scale)


def measure_headings(card: Card) -> list[str]:
    """Name a line's size and its mean."""
    schema = card.schema
    mean = "rate" if schema.classes or schema.has_exposure else "mean"
    return ["exposure" if schema.has_exposure else "rows", mean]


def mean_text(card: Card, mean: float) -> str:
    """Write a line's mean. Numbers all get the decimals of the largest, so that they line up."""
    largest = max((abs(line.mean) for line in card.lines if line.weight), default=0)
    if card.schema.classes or math.isnan(mean) or not 1e-9 <= largest < 1e15:
        return text.mean_text(card, mean)
    return f"{mean:,.{max(0, 3 - math.floor(math.log10(largest)))}f}"


def size_text(card: Card, rows: float, weight: float) -> str:
    return number_text(weight) if card.schema.has_exposure else f"{rows:,.0f}"


@singledispatch
def _scale_of(card: Card) -> Scale | None:
    return None


@_scale_of.register
def _points_scale(card: PointsCard) -> Scale:
    totals = text.shown_totals(card)
    probabilities = map(text.probability_text, card.probability(totals))
    even = -card.log_odds_at_zero * card.points_to_double / math.log(2)
    offset = f"{'+' if even < 0 else '−'} {abs(even):,.3f}"
    divisor = f"{card.points_to_double:g}".replace("-", "−")
    notes = [
        f"At any total, the odds are 2 to the power of (total {offset}) / {divisor}, "
        "and the probability is odds / (1 + odds).",
        text.decision_text(card),
    ]
    if len(card.class_weights):
        notes.append("The class weights move the probabilities, and not the lines' own rates.")
    pairs = zip((f"{total:,}" for total in totals), probabilities, strict=True)
    return Scale(text.mean_heading(card), list(pairs), notes)
