"""Turning a fitted regression into a card of whole points, or of round amounts or factors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses import IDENTITY, LOGIT
from hedgerow.core.weights import Weighting
from hedgerow.schema import Schema
from hedgerow.scorecard.binning import Term, starts_of
from hedgerow.scorecard.card.lines import Figures, Group
from hedgerow.scorecard.card.model import NumberCard, PointsCard, Totals
from hedgerow.scorecard.card.regression import Regression, best_intercept
from hedgerow.scorecard.likelihood import Likelihood, without_intercept
from hedgerow.scorecard.rows import BinnedRows, Sums

_UNITS_IN_AN_ERROR = 30
"""A typical error is at least this many units of an amount's last digit, so rounding is cheap."""
_LEAST_DIGITS = 3
"""The significant digits of a factor, unless the errors are so small as to need more."""


class PointScale(NamedTuple):
    points_to_double: float
    anchor: tuple[float, float] | None
    """A total of points, and the probability that it is to stand for."""


def points_card(
    schema: Schema,
    likelihood: Likelihood,
    terms: Sequence[Term],
    regression: Regression,
    scale: PointScale,
    weighting: Weighting,
) -> PointsCard:
    """Make the card of a regression on class 1, with its points toward the positive class."""
    toward = 1 if schema.positive else -1
    unit = toward * math.log(2) / scale.points_to_double
    points = regression.design[:, 1:] @ _whole_steps(regression, unit)
    intercept = regression.coefficients[0]
    for bins in _bins_of_columns(terms):
        intercept += unit * points[bins].min()
        points[bins] -= points[bins].min()
    intercept = best_intercept(likelihood, terms, np.append(intercept, unit * points[1:]))
    class_weights = weighting.class_weights
    log_odds = toward * (intercept + math.log(class_weights[1] / class_weights[0]))
    if scale.anchor:
        total, probability = scale.anchor
        at_zero = float(LOGIT.apply(np.array(probability))) - toward * unit * total
        points[0] = round((log_odds - at_zero) / (toward * unit))
        log_odds = at_zero
    rows, weights, totals = regression.figures
    figures = Figures(rows, weights, totals if toward > 0 else (weights - totals).clip(0))
    card = PointsCard(
        schema=schema,
        groups=_groups(terms, points, figures),
        base=float(points[0]),
        figures=Figures(*(each[0] for each in figures)),
        points_to_double=float(scale.points_to_double),
        log_odds_at_zero=log_odds,
        totals=Totals(np.empty(0, np.int64), np.empty(0), np.empty(0)),
        costs=weighting.costs,
        class_weights=np.empty(0) if (class_weights == 1).all() else class_weights,
    )
    possible = card.possible_totals
    measure = partial(_by_total, np.append(points[0] - possible[0], points[1:]), len(possible))
    by_class = likelihood.rows.total(terms, measure)
    by_total = by_class[0] + by_class[1]
    occurs = by_total > 0
    totals_seen = Totals(possible[occurs], by_total[occurs], by_class[card.positive][occurs])
    return replace(card, totals=totals_seen)


def with_base_shared_out(card: PointsCard) -> PointsCard:
    """Spread the base points evenly over the columns, so that a total is just the sum of lines."""
    n_columns = sum(not group.is_pair for group in card.groups)
    if not n_columns:
        return card
    each, n_more = divmod(int(card.base), n_columns)
    groups = tuple(
        group if group.is_pair else replace(group, amounts=group.amounts + each + (index < n_more))
        for index, group in enumerate(card.groups)
    )
    return replace(card, groups=groups, base=0.0)


def _whole_steps(regression: Regression, unit: float) -> Floats:
    """Round the steps to whole units, and then let each make up for the others' rounding."""
    exact = regression.coefficients[1:] / unit
    steps = exact.round(6).round()
    signs = regression.signs[1:] * np.sign(unit)
    curvature = without_intercept(regression.information)
    while len(steps):
        slopes = curvature @ (steps - exact)
        moves = -np.sign(slopes)
        savings = np.abs(slopes) - (0.5 + 1e-6) * curvature.diagonal()
        savings[(signs * (steps + moves) < 0) | (exact == 0)] = 0
        best = savings.argmax()
        if savings[best] <= 1e-9:
            break
        steps[best] += moves[best]
    return steps


def _by_total(points: Floats, n_totals: int, rows: BinnedRows) -> Sums:
    """Sum the weight of each class at each total. ``points`` add up to 0 at the lowest."""
    totals = rows.predictor(points).astype(np.int64)
    weights = rows.weights * (1 - rows.targets), rows.weights * rows.targets
    return tuple(np.bincount(totals, each, n_totals).astype(float) for each in weights)


def number_card(
    schema: Schema, likelihood: Likelihood, terms: Sequence[Term], regression: Regression
) -> NumberCard:
    """Make a card in which each column's heaviest line has the amount 0, or the factor 1."""
    target = likelihood.target
    link = target.loss.link
    effects = regression.design @ regression.coefficients
    for bins in _bins_of_columns(terms):
        reference = effects[bins][regression.figures.weights[bins].astype(np.float32).argmax()]
        effects[0] += reference
        effects[bins] -= reference
    unit = math.sqrt(likelihood.n_observations / regression.information[0, 0]) / _UNITS_IN_AN_ERROR
    amounts = link.inverse(target.in_original_units(effects))
    if link == IDENTITY:
        decimals = -math.floor(math.log10(unit * target.scale))
        amounts = np.array([round(amount, decimals) + 0.0 for amount in amounts.tolist()])
        effects[1:] = amounts[1:] / target.scale
    else:
        digits = max(_LEAST_DIGITS, -math.floor(math.log10(unit)))
        amounts = np.array([_rounded(amount, digits) for amount in amounts.tolist()])
        effects[1:] = link.apply(amounts[1:])
    effects[0] = best_intercept(likelihood, terms, effects)
    base = float(link.inverse(target.in_original_units(effects))[0])
    return NumberCard(
        schema=schema,
        groups=_groups(terms, amounts, regression.figures),
        base=round(base, decimals) + 0.0 if link == IDENTITY else _rounded(base, digits + 1),
        figures=Figures(*(each[0] for each in regression.figures)),
        loss=target.loss,
    )


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _bins_of_columns(terms: Sequence[Term]) -> list[slice]:
    ranges = zip(terms, pairwise(starts_of(terms)), strict=True)
    return [slice(*ends) for term, ends in ranges if len(term) == 1]


def _groups(terms: Sequence[Term], amounts: Floats, figures: Figures) -> tuple[Group, ...]:
    return tuple(
        Group(term, amounts[start:stop], Figures(*(each[start:stop] for each in figures)))
        for term, (start, stop) in zip(terms, pairwise(starts_of(terms)), strict=True)
    )
