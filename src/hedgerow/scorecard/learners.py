"""The learners of scorecards.

::

    bin the features finely, and fit the smooth model
    choose the few steps that copy it best
    fit a regression on those steps, and round its coefficients
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Training
from hedgerow.codebook.learn import Task
from hedgerow.core.learner import ClassLearner, Learner, check_min_leaf, check_whole
from hedgerow.core.losses import LOG_LOSS, Loss, loss_for
from hedgerow.core.model import Model
from hedgerow.core.monotone import check_monotone, directions_of
from hedgerow.errors import DataError, HedgerowError, count, quote
from hedgerow.schema import Label, Schema
from hedgerow.scorecard.binning import Term
from hedgerow.scorecard.card.candidates import candidates_of
from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard
from hedgerow.scorecard.card.outlines import constrained_outline, outlines_of, tidied
from hedgerow.scorecard.card.regression import Outline, fit_regression
from hedgerow.scorecard.card.rounding import (
    PointScale,
    number_card,
    points_card,
    with_base_shared_out,
)
from hedgerow.scorecard.card.search import Limits, choose_steps, price_of
from hedgerow.scorecard.intervals import with_intervals
from hedgerow.scorecard.likelihood import Likelihood
from hedgerow.scorecard.local import local_likelihood
from hedgerow.scorecard.one_class import OneClassLearner
from hedgerow.scorecard.quantiles import FeatureBins, bins_for
from hedgerow.scorecard.smooth import fit_smooth
from hedgerow.scorecard.special import check_special, special_codes

_MIN_ROWS = 5
"""The least rows in a line, unless ``min_leaf`` says otherwise."""
_MOST_POINTS_TO_DOUBLE = 10_000
_MOST_POINTS = 1e9


@dataclass(frozen=True, kw_only=True, eq=False)
class CardLearner(Learner):
    model_kind: ClassVar[str] = "scorecard"

    max_columns: int | None = None
    max_lines: int | None = None
    max_pairs: int | None = None
    min_leaf: float | None = None
    monotone: Any = None
    special: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_columns", self.max_columns, 1)
        check_whole("max_lines", self.max_lines, 2)
        check_whole("max_pairs", self.max_pairs, 0)
        check_min_leaf(self.min_leaf)
        check_monotone(self.monotone)
        check_special(self.special)

    @property
    def fitting_loss(self) -> Loss:
        return self.loss_function or LOG_LOSS

    def prepared(self, schema: Schema, totals: Floats, lowest_target: float) -> Schema:
        """Check that the target suits a card, and give the schema with its positive class."""
        raise NotImplementedError

    def directions(self, schema: Schema) -> dict[int, int]:
        """The direction in which each constrained feature may move the number, or class 1."""
        toward = -1 if schema.positive == 0 else 1
        constraints = directions_of(self.monotone or {}, schema)
        return {feature: toward * direction for feature, direction in constraints}

    def fit(self, training: Training, may_have_copies: bool = True) -> Model:
        self.check_size(float(training.sampling.counts_of(len(training.rows)).sum()))
        return super().fit(training, may_have_copies)

    def check_size(self, n_rows: float) -> None:
        """Refuse a ``min_leaf`` that leaves no room for two lines in a table of so many rows."""
        if self._is_too_small(n_rows):
            raise HedgerowError(
                f"min_leaf asks for {self.min_rows(n_rows):,.0f} rows in each line, and a column "
                f"needs two lines, but the table has {n_rows:,.0f} rows."
            )

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> Learner:
        """Also allow for a fold that lacks a class, or that is too small for ``min_leaf``."""
        if len(kept) == 1 < len(classes):
            return OneClassLearner()
        if self._is_too_small(n_rows):
            return replace(self, min_leaf=n_rows // 2 or None).for_fold(classes, kept, n_rows)
        return super().for_fold(classes, kept, n_rows)

    def _is_too_small(self, n_rows: float) -> bool:
        """Whether a table of so many rows cannot hold two lines of the user's ``min_leaf``."""
        return bool(self.min_leaf) and 2 * self.min_rows(n_rows) > n_rows

    def min_rows(self, n_rows: float) -> float:
        """The least rows in a line, for a table of so many."""
        if self.min_leaf is None:
            return _MIN_ROWS
        return math.ceil(self.min_leaf * n_rows - 1e-9) if self.min_leaf < 1 else self.min_leaf

    def fine_bins(
        self,
        schema: Schema,
        values: Floats,
        targets: Floats,
        weights: Floats,
        by_category: Mapping[int, Floats] | None = None,
    ) -> list[FeatureBins]:
        """Bin the features by all the table's rows, or by those that ``sampled_rows`` chooses.

        A sample needs the whole table's ``category_weights``, in ``by_category``.
        """
        special = special_codes(self.special, schema, self.hints)
        return bins_for(schema, values, targets, weights, special, by_category)

    def _learn(self, training: Training, may_have_copies: bool) -> Card:
        schema = self.prepared(training.schema, training.totals, float(training.labels.min()))
        features = self.fine_bins(schema, training.values, training.labels, training.weights)
        with local_likelihood(
            training, self.fitting_loss, may_have_copies, self.n_jobs
        ) as likelihood:
            return self.card_of(schema, likelihood, features)

    def card_of(self, schema: Schema, likelihood: Likelihood, features: list[FeatureBins]) -> Card:
        """Choose a card's lines and fit their numbers. The rows may be anywhere."""
        min_rows = self.min_rows(likelihood.n_rows)
        with_pairs = self.max_pairs != 0 and self.max_columns != 1
        smooth = fit_smooth(likelihood, features, with_pairs)
        outlines = []
        least_saving = 0.0
        if smooth.features:
            limits = Limits(
                self.max_columns or math.inf,
                self.max_lines or math.inf,
                math.inf if self.max_pairs is None else self.max_pairs,
                min_rows,
            )
            candidates = candidates_of(smooth, likelihood, limits.min_rows, self.directions(schema))
            outlines = outlines_of(smooth, candidates, choose_steps(candidates, limits))
            # The smooth fit blurs a sharp jump, and so suggests steps beside it that are not there.
            # A step must therefore earn its price on the rows themselves, too.
            least_saving = price_of(candidates) * smooth.dispersion
        return self.presented(tidied(self.numbered(schema, likelihood, outlines, least_saving)))

    def edited(
        self, card: Card, terms: Sequence[Term], rows: Training, are_training_rows: bool
    ) -> Card:
        """Make a card of these terms in place of ``card``, with its numbers fitted to the rows."""
        self.prepared(card.schema, rows.totals, float(rows.labels.min()))
        return self._renumbered(card.schema, terms, rows, True)

    def _renumbered(
        self, schema: Schema, terms: Sequence[Term], rows: Training, may_have_copies: bool
    ) -> Card:
        directions = self.directions(schema)
        outlines = [constrained_outline(term, directions) for term in terms]
        with local_likelihood(rows, self.fitting_loss, may_have_copies, self.n_jobs) as likelihood:
            return self.presented(self.numbered(schema, likelihood, outlines))

    def numbered(
        self,
        schema: Schema,
        likelihood: Likelihood,
        outlines: Sequence[Outline],
        least_saving: float = 0.0,
    ) -> Card:
        """Fit the numbers of lines that are chosen already."""
        raise NotImplementedError

    def presented(self, card: Card) -> Card:
        """Put the last touches to a card whose groups are final."""
        return replace(card, monotone=directions_of(self.monotone or {}, card.schema))


@dataclass(frozen=True, kw_only=True, eq=False)
class PointsCardLearner(CardLearner, ClassLearner):
    name: ClassVar[str] = "ScorecardClassifier"
    task: ClassVar[Task] = "classes"

    points_to_double: float = 20
    anchor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            _is_number(self.points_to_double)
            and 1 <= abs(self.points_to_double) <= _MOST_POINTS_TO_DOUBLE
        ):
            raise HedgerowError(
                f"points_to_double must be a number from 1 to {_MOST_POINTS_TO_DOUBLE:,}, or its "
                f"negative, not {quote(self.points_to_double)}."
            )
        anchor = self.anchor
        is_pair = (
            isinstance(anchor, tuple | list) and len(anchor) == 2 and all(map(_is_number, anchor))
        )
        if anchor is not None and not (
            is_pair and abs(anchor[0]) <= _MOST_POINTS and 1e-9 <= anchor[1] <= 1 - 1e-9
        ):
            raise HedgerowError(
                "anchor must be a total of points and the probability that it stands for, as in "
                f"(600, 0.02), not {quote(anchor)}."
            )

    def prepared(self, schema: Schema, totals: Floats, lowest_target: float) -> Schema:
        assert schema.target
        name = quote(schema.target.name)
        if (n_classes := int(np.count_nonzero(totals))) < 2:
            raise DataError(f"A scorecard needs two classes, and {name} has only one class.")
        if len(totals) > 2:
            raise DataError(
                f"Only binary classification is supported by a scorecard, and {name} has "
                f"{count(n_classes, 'class', 'classes')}. Use TreeClassifier (--model tree)."
            )
        positive = self.positive_code(schema.classes, totals)
        return replace(schema, target=replace(schema.target, positive=positive))

    def numbered(
        self,
        schema: Schema,
        likelihood: Likelihood,
        outlines: Sequence[Outline],
        least_saving: float = 0.0,
    ) -> Card:
        regression = fit_regression(likelihood, outlines, least_saving)
        _, weight, of_class_1 = (each[0] for each in regression.figures)
        weighting = self.weighting(schema.classes, np.array([weight - of_class_1, of_class_1]))
        terms = [outline.term for outline in outlines]
        scale = PointScale(self.points_to_double, self.anchor)
        return points_card(schema, likelihood, terms, regression, scale, weighting)

    def presented(self, card: Card) -> Card:
        return with_base_shared_out(cast(PointsCard, super().presented(card)))


@dataclass(frozen=True, kw_only=True, eq=False)
class NumberCardLearner(CardLearner):
    name: ClassVar[str] = "ScorecardRegressor"

    loss: str | float = "squared"

    def __post_init__(self) -> None:
        loss_for(self.loss)
        super().__post_init__()

    @property
    def loss_function(self) -> Loss:
        return loss_for(self.loss)

    def prepared(self, schema: Schema, totals: Floats, lowest_target: float) -> Schema:
        assert schema.target
        self.loss_function.check_domain(schema.target.name, lowest_target)
        return schema

    def _learn(self, training: Training, may_have_copies: bool) -> NumberCard:
        card = cast(NumberCard, super()._learn(training, may_have_copies))
        return self.with_intervals(card, training, may_have_copies)

    def with_intervals(
        self, card: NumberCard, training: Training, may_have_copies: bool
    ) -> NumberCard:
        """Calibrate a card's intervals on cards that are fitted afresh to parts of these rows."""
        # A fold's lines are to hold the same share of its rows as this card's do of all the rows.
        share = self.min_leaf and self.min_rows(float(card.figures.rows)) / float(card.figures.rows)
        learner = replace(self, min_leaf=share)
        return with_intervals(
            card, training, may_have_copies, lambda part: CardLearner._learn(learner, part, False)
        )

    def edited(
        self, card: Card, terms: Sequence[Term], rows: Training, are_training_rows: bool
    ) -> Card:
        """Also calibrate the intervals again, on folds that all have the edited lines.

        Lines that were chosen on these same rows flatter such folds, so then no interval narrows.
        """
        old = cast(NumberCard, card)
        new = cast(NumberCard, super().edited(card, terms, rows, are_training_rows))
        new = with_intervals(
            new, rows, True, lambda part: self._renumbered(part.schema, terms, part, False)
        )
        if are_training_rows and _typical_error(new) < _typical_error(old):
            return replace(new, bands=old.bands)
        return new

    def numbered(
        self,
        schema: Schema,
        likelihood: Likelihood,
        outlines: Sequence[Outline],
        least_saving: float = 0.0,
    ) -> Card:
        terms = [outline.term for outline in outlines]
        return number_card(
            schema, likelihood, terms, fit_regression(likelihood, outlines, least_saving)
        )


def _typical_error(card: NumberCard) -> float:
    return float(np.abs(card.bands.quantiles[1:-1]).sum())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
