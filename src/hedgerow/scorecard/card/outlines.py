"""From chosen steps to the outlines of a card's groups, and tidying the card that results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hedgerow.schema import Schema
from hedgerow.scorecard.binning import Term, n_bins_of
from hedgerow.scorecard.card.candidates import CUT, MISSING, QUADRANT, SPECIAL, Candidates
from hedgerow.scorecard.card.lines import BOTH, Figures, Group
from hedgerow.scorecard.card.model import Card
from hedgerow.scorecard.card.regression import Outline
from hedgerow.scorecard.card.search import Choice
from hedgerow.scorecard.smooth import SmoothFit

AnyCard = TypeVar("AnyCard", bound=Card)


def outlines_of(smooth: SmoothFit, candidates: Candidates, choice: Choice) -> list[Outline]:
    """Merge each column's fine bins into lines. Each cut keeps the direction it was chosen with."""
    steps = [candidates.steps[index] for index in choice.steps]
    signs = np.sign(choice.coefficients).astype(np.int64)
    terms = smooth.terms
    outlines = []
    for term in dict.fromkeys(step.term for step in steps if step.kind != QUADRANT):
        (binning,) = terms[term]
        cuts = [index for index, step in enumerate(steps) if (step.term, step.kind) == (term, CUT)]
        lines = sum((steps[index].holds for index in cuts), np.zeros(binning.n_bins, np.int64))
        # A special code has a line of its own, whether or not the search would pay for it.
        apart = [step for step in candidates.steps if (step.term, step.kind) == (term, SPECIAL)]
        apart += [step for step in steps if (step.term, step.kind) == (term, MISSING)]
        for line, step in enumerate(apart, len(cuts) + 1):
            lines[step.holds] = line
        effects = np.zeros(lines.max() + 1)
        effects[lines] = sum(
            coefficient * step.holds
            for step, coefficient in zip(steps, choice.coefficients, strict=True)
            if step.term == term
        )
        outlines.append(Outline((binning.regrouped(lines),), signs[cuts], effects))
    for step, coefficient in zip(steps, choice.coefficients, strict=True):
        if step.kind == QUADRANT:
            sides = zip(terms[step.term], divmod(int(step.holds.argmax()), 3), strict=True)
            pair = tuple(binning.regrouped(np.arange(3) == side) for binning, side in sides)
            effects = coefficient * (np.arange(4) == BOTH)
            outlines.append(Outline(pair, np.array([step.sign]), effects))
    return outlines


def constrained_outline(term: Term, directions: Mapping[int, int]) -> Outline:
    """Outline lines that exist already, with only the signs that ``directions`` demand."""
    effects = np.zeros(n_bins_of(term))
    if len(term) == 1:
        (binning,) = term
        return Outline(
            term, np.full(binning.n_ordinary - 1, directions.get(binning.feature, 0)), effects
        )
    signs = {
        directions[side.feature] * (-1 if side.bin_of_slot[side.ordinary_slots[0]] else 1)
        for side in term
        if side.feature in directions
    }
    return Outline(term, np.array([sum(signs)]), effects)


def tidied(card: AnyCard) -> AnyCard:
    """Merge neighbouring lines of equal numbers, drop what does nothing, and sort the groups."""
    groups = [
        group if group.is_pair else _merged(group, card.schema)
        for group in card.groups
        if np.ptp(group.amounts[[0, BOTH]] if group.is_pair else group.amounts)
    ]
    groups.sort(key=lambda group: (group.is_pair, -float(f"{card.spread(group):.6g}")))
    return replace(card, groups=tuple(groups))


def _merged(group: Group, schema: Schema) -> Group:
    """Merge a column's neighbouring lines of equal numbers. Unordered ones are sorted first."""
    (binning,) = group.term
    order = np.arange(len(group.amounts))
    if binning.is_categorical and not schema.features[binning.feature].ordered:
        order[: binning.n_ordinary] = np.argsort(group.amounts[: binning.n_ordinary], kind="stable")
    amounts = group.amounts[order]
    is_first = np.append(True, np.diff(amounts) != 0)
    is_first[binning.n_ordinary :] = True
    lines = (np.cumsum(is_first) - 1)[np.argsort(order)]
    figures = Figures(*(np.bincount(lines, each).astype(float) for each in group.figures))
    return Group((binning.regrouped(lines),), amounts[is_first], figures)
