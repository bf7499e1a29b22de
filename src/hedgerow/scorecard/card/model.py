"""Fitted scorecards. What they print is what they compute: each keeps its rounded numbers only."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Cutoff, decide_all, no_costs, payoffs_of
from hedgerow.core.intervals import ErrorBands
from hedgerow.core.losses import IDENTITY, LOG, LOGIT, Link, Loss
from hedgerow.core.model import Predictions
from hedgerow.errors import count
from hedgerow.schema import Schema
from hedgerow.scorecard.binning import Term, summed_effects
from hedgerow.scorecard.card import text
from hedgerow.scorecard.card.lines import Figures, Group, Line
from hedgerow.scorecard.rows import BLOCK_ROWS


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Card:
    """A base value and some groups of lines. A row takes one line from each column's group."""

    importance_meaning: ClassVar[str] = "spread of the lines, over the training rows"
    sizes: ClassVar[tuple[tuple[int, float], ...]] = ()

    schema: Schema
    groups: tuple[Group, ...]
    """The columns, the most important first, and then the pairs."""
    base: float
    """The points, amount or rate that every row starts from."""
    figures: Figures
    """Those of all the training rows."""
    monotone: tuple[tuple[int, int], ...] = ()
    """Each constrained feature, and the direction in which it may move the prediction."""
    edits: tuple[str, ...] = ()

    @property
    def link(self) -> Link:
        raise NotImplementedError

    @property
    def amount_name(self) -> str:
        """What the lines' numbers are: "points", "amount" or "factor"."""
        raise NotImplementedError

    @property
    def intercept(self) -> float:
        """The linear predictor of a row whose lines all have an effect of 0."""
        raise NotImplementedError

    def effects_of(self, amounts: Floats) -> Floats:
        """Convert printed numbers to what they add to the linear predictor."""
        raise NotImplementedError

    @property
    def cutoff(self) -> Cutoff | None:
        return None

    def with_cutoff(self, cutoff: Cutoff | None) -> Self:
        return self

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        raise NotImplementedError

    @cached_property
    def terms(self) -> list[Term]:
        return [group.term for group in self.groups]

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        """The printed lines, in order."""
        return tuple(
            Line(
                index,
                line,
                group.columns(self.schema),
                group.condition(self.schema, line),
                float(group.amounts[line]),
                float(group.figures.rows[line]),
                weight := float(group.figures.weights[line]),
                float(group.figures.totals[line]) / weight if weight else math.nan,
            )
            for index, group in enumerate(self.groups)
            for line in group.printed_bins
        )

    @cached_property
    def used(self) -> list[int]:
        return sorted({binning.feature for term in self.terms for binning in term})

    @property
    def size(self) -> tuple[int, str]:
        return sum(len(group.printed_bins) for group in self.groups), "lines"

    def mean_effect(self, group: Group) -> float:
        """What a group adds to the linear predictor of the training rows, on average."""
        return float(np.average(self.effects_of(group.amounts), weights=group.figures.weights))

    def spread(self, group: Group) -> float:
        """The mean absolute deviation of what a group adds, over the training rows."""
        deviations = np.abs(self.effects_of(group.amounts) - self.mean_effect(group))
        return float(np.average(deviations, weights=group.figures.weights))

    @cached_property
    def importances(self) -> Floats:
        spreads = np.zeros(len(self.schema.features))
        for group in self.groups:
            spreads[[side.feature for side in group.term]] += self.spread(group) / len(group.term)
        return spreads / (spreads.sum() or 1)

    def settings(self) -> dict[str, Any]:
        return {}

    def _summed(self, addends: Floats, values: Floats, n_jobs: int | None) -> Floats:
        """Add up the first number and, for each encoded row, those of its bins."""
        blocks = slices(values.shape[1], BLOCK_ROWS)
        if len(blocks) < 2:
            return summed_effects(self.terms, addends, values)
        with ThreadPool(n_jobs) as pool:
            return np.concatenate(
                pool.map(lambda rows: summed_effects(self.terms, addends, values[:, rows]), blocks)
            )

    def text_lines(self) -> Iterator[str]:
        n_lines, n_columns = count(self.size[0], "line"), count(len(self.used), "column")
        yield f"A scorecard of {n_lines} on {n_columns}:" if self.groups else "A scorecard:"
        yield from str(self).split("\n")


class Totals(NamedTuple):
    """The totals of points that the training rows have, in rising order."""

    points: Ints
    weights: Floats
    positive_weights: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PointsCard(Card):
    """A card of whole points, whose total alone gives the probability of the positive class."""

    points_to_double: float
    log_odds_at_zero: float
    totals: Totals
    costs: Floats = field(default_factory=no_costs)
    given_cutoff: Cutoff | None = None
    class_weights: Floats = field(default_factory=lambda: np.empty(0))
    """The class weights that have moved the odds, or empty."""

    @property
    def link(self) -> Link:
        return LOGIT

    @property
    def amount_name(self) -> str:
        return "points"

    @property
    def positive(self) -> int:
        return self.schema.positive or 0

    @property
    def intercept(self) -> float:
        return self.log_odds_at_zero + float(self.effects_of(np.array(self.base)))

    def effects_of(self, amounts: Floats) -> Floats:
        return amounts * (math.log(2) / self.points_to_double)

    @property
    def cutoff(self) -> Cutoff | None:
        return self.given_cutoff

    @cached_property
    def payoffs(self) -> Floats:
        return payoffs_of(self.costs, self.cutoff)

    def with_cutoff(self, cutoff: Cutoff | None) -> Self:
        return replace(self, given_cutoff=cutoff)

    @cached_property
    def _addends(self) -> Floats:
        return np.concatenate([[self.base], *(group.amounts for group in self.groups)])

    @cached_property
    def possible_totals(self) -> Ints:
        """Every whole number from the sum of the groups' lowest points to that of their highest."""
        lowest, highest = (
            int(self.base + sum(extreme(group.amounts) for group in self.groups))
            for extreme in (min, max)
        )
        return np.arange(lowest, highest + 1)

    def points(self, values: Floats, n_jobs: int | None = 1) -> Ints:
        """Add up each encoded row's points."""
        return self._summed(self._addends, values, n_jobs).astype(np.int64)

    def probability(self, points: Ints | Floats) -> Floats:
        """The probability of the positive class at each total."""
        return LOGIT.inverse(self.log_odds_at_zero + self.effects_of(points.astype(float)))

    @cached_property
    def predictions_by_total(self) -> Predictions:
        """The prediction at each of ``possible_totals``."""
        positive = self.probability(self.possible_totals)[:, None]
        probabilities = np.where(np.arange(2) == self.positive, positive, 1 - positive)
        return Predictions(decide_all(probabilities, self.payoffs), probabilities)

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        positions = self.points(values, n_jobs) - self.possible_totals[0]
        classes, probabilities = self.predictions_by_total
        wanted = positions if with_probabilities else positions[:0]
        return Predictions(classes[positions], probabilities.take(wanted, axis=0))

    def __repr__(self) -> str:
        return text.points_card_text(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumberCard(Card):
    """A card of amounts that add to a base amount, or of factors that multiply a base rate."""

    loss: Loss
    bands: ErrorBands = field(default_factory=lambda: ErrorBands(np.ones(1), np.zeros(0), 0.0))

    @property
    def link(self) -> Link:
        return self.loss.link

    @property
    def amount_name(self) -> str:
        return "factor" if self.link.name == LOG.name else "amount"

    @property
    def intercept(self) -> float:
        return float(self.link.apply(np.array(self.base)))

    def effects_of(self, amounts: Floats) -> Floats:
        return self.link.apply(amounts)

    @cached_property
    def _addends(self) -> Floats:
        amounts = np.concatenate([[self.base], *(group.amounts for group in self.groups)])
        return self.effects_of(amounts)

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        numbers = self.link.inverse(self._summed(self._addends, values, n_jobs))
        return Predictions(np.zeros(len(numbers), np.int64), numbers[:, None])

    @property
    def spread_features(self) -> set[int]:
        return self.bands.spread_features

    def error_scales(self, predicted: Floats) -> Floats:
        """How the size of an error grows with the prediction, as the loss assumes."""
        if self.link.name == IDENTITY.name:
            return np.ones(len(predicted))
        return np.sqrt(
            self.loss.variance(predicted / (self.figures.totals / self.figures.weights or 1))
        )

    def interval(
        self, values: Floats, coverage: float, n_jobs: int | None, with_spread: bool = True
    ) -> Floats:
        predicted = self.predict(values, True, n_jobs).values[:, 0]
        bands = self.bands if with_spread else self.bands.without_spread()
        bands = replace(bands, scales=self.error_scales(predicted))
        return bands.around(predicted, slice(None), values, coverage).clip(self.loss.lowest_target)

    def __repr__(self) -> str:
        return text.number_card_text(self)
