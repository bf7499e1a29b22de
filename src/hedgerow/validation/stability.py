"""How much a model would change if it had been fitted on other rows.

Each refit takes a random half of the rows. A statistic of half a sample differs from that of the
whole by as much as the whole's differs from the truth (the delete-half jackknife). A bootstrap
sample has that spread too, but its repeated rows would mislead a model that tunes itself.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import singledispatch
from itertools import chain, islice
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow.codebook import Training
from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import check_whole
from hedgerow.core.metadata import Metadata
from hedgerow.core.model import Model
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.errors import DataError, HedgerowError, count, quietly, quote
from hedgerow.evaluation import splits
from hedgerow.evaluation.observations import Observations
from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score
from hedgerow.evaluation.run import fit_part, read_observations
from hedgerow.io.text import number_text, shortened
from hedgerow.rules.table import rules_of
from hedgerow.schema import plain_data, printable
from hedgerow.scorecard.card.model import Card

_NEAR = 0.05
"""Two thresholds count as the same if at most this share of the rows lies between them."""
_FARTHEST = float(np.nextafter(ANY_VALUE, 0))
"""A threshold this far out only separates the missing values from the others."""


@dataclass(frozen=True)
class Recurrence:
    """How often one of a model's thresholds recurs in the refits.

    Attributes
    ----------
    column : str
    threshold : float, datetime, time or timedelta
    text : str
        The threshold as it is printed.
    share : float
        The share of the refits that cut the column within 5% of its rows of this threshold.
    """

    column: str
    threshold: Any
    text: str
    share: float


@dataclass(frozen=True, repr=False)
class Stability:
    """How a model changes when it is fitted again on resampled rows. Print it to read it.

    Attributes
    ----------
    columns : dict
        The share of the refits that use each column, from the highest.
    used : tuple of str
        The columns that the model itself uses.
    thresholds : tuple of Recurrence
        One for each threshold of the model itself. Neighbours have none.
    flipped : float or None
        For classes, the share of the model's decisions that a refit changes, on average.
    movement : float
        The mean change in a row's predicted number. For classes, it is the probability that moves
        from some classes to others.
    n_refits, n_rows : int
    verdict : str
    """

    n_refits: int
    n_rows: int
    columns: dict[str, float]
    used: tuple[str, ...]
    thresholds: tuple[Recurrence, ...]
    flipped: float | None
    movement: float

    @property
    def verdict(self) -> str:
        if self.flipped is None:
            return f"A refit moves a prediction by {number_text(self.movement)} on average."
        return (
            f"A refit changes {self.flipped:.1%} of the decisions, and moves a probability by "
            f"{100 * self.movement:.1f} percentage points on average."
        )

    def column_rows(self) -> list[list[str]]:
        """Give the figures of the columns that the model or any refit uses, as text.

        Returns
        -------
        list of list of str
            The headings, and then a row for each column.
        """
        return [["column", "in the model", "in refits"]] + [
            [printable(name), "yes" if name in self.used else "no", f"{share:.0%}"]
            for name, share in self.columns.items()
            if share or name in self.used
        ]

    def threshold_rows(self) -> list[list[str]]:
        """Give the figures of the thresholds as text.

        Returns
        -------
        list of list of str
            The headings, and then a row for each threshold.
        """
        return [["column", "threshold", "in refits"]] + [
            [printable(each.column), each.text, f"{each.share:.0%}"] for each in self.thresholds
        ]

    def to_dict(self) -> dict[str, Any]:
        """Give every attribute as plain data, which JSON can hold.

        Returns
        -------
        dict
        """
        return {"verdict": self.verdict, **plain_data(self)}

    def __repr__(self) -> str:
        parts = [
            f"Fitted again {count(self.n_refits, 'time')}, each on a random half of "
            f"{count(self.n_rows, 'row')}.\n{self.verdict}",
            shortened(self.column_rows(), "<<"),
        ]
        if self.thresholds:
            heading = f"The model's thresholds, and how often one within {_NEAR:.0%} of the rows"
            parts.append(f"{heading} recurs:\n{shortened(self.threshold_rows(), '<')}")
        return "\n\n".join(parts)


@singledispatch
def thresholds_of(model: Model) -> dict[str, set[float]]:
    """Give the encoded values at which a model cuts each of its ordered columns, by name."""
    found: dict[str, set[float]] = {}
    for rule in rules_of(model):
        for condition in rule.conditions:
            bounds = {each for each in (condition.above, condition.up_to) if abs(each) < _FARTHEST}
            found.setdefault(condition.column, set()).update(bounds)
    return found


@thresholds_of.register
def _thresholds_of_card(card: Card) -> dict[str, set[float]]:
    found: dict[str, set[float]] = {}
    for binning in chain.from_iterable(card.terms):
        name = card.schema.features[binning.feature].name
        bounds = binning.thresholds[np.abs(binning.thresholds) < _FARTHEST]
        found.setdefault(name, set()).update(bounds.tolist())
    return found


def measure_stability(
    fitted: Fitted, X: Any, y: Any, metadata: Metadata, n_refits: int, seed: int
) -> Stability:
    """Refit a model's learner on halves of a table, and compare each refit with the model."""
    fitted.schema.require_columns("stability")
    learner = fitted.learner
    if fitted.model.edits:
        raise HedgerowError(
            "This model was edited by hand, and refits would not repeat the edits. "
            "Check the stability of the model that it was made from."
        )
    metadata = metadata_to_score(fitted, X, metadata)
    check_for_validation(fitted, metadata)
    if fitted.schema.positive is not None:
        learner = learner.with_positive(fitted.schema.classes[fitted.schema.positive])
    observed = read_observations(learner, X, y, metadata)
    whole = observed.table
    every_row = np.arange(len(whole.rows))
    shares = whole.weights / whole.weights.sum()
    original = fitted.predict(fitted.encode(whole.frame).take(whole.rows, axis=1))
    codes = _class_codes(fitted, whole)
    uses: Counter[str] = Counter()
    cuts = []
    flipped = 0.0
    movement = 0.0
    with quietly(), task("Refitting", n_refits) as advance:
        for table, rows in islice(_halves(observed, seed), n_refits):
            subset, model = fit_part(learner, table, rows, observed.originals is not None)
            uses.update(model.schema.features[feature].name for feature in model.used)
            cuts.append(thresholds_of(model))
            refit = model.predict(subset.encode(whole, every_row), True, learner.n_jobs)
            changes = original.values.copy()
            changes[:, codes[subset.classes]] -= refit.values
            movement += float(shares @ np.abs(changes).sum(axis=1))
            flipped += float(shares @ (codes[subset.classes][refit.classes] != original.classes))
            advance(1)
    names = sorted(whole.schema.feature_index, key=lambda name: -uses[name])
    has_classes = bool(fitted.schema.classes)
    return Stability(
        n_refits=n_refits,
        n_rows=round(observed.repeats.sum()),
        columns={name: uses[name] / n_refits for name in names},
        used=tuple(fitted.schema.features[feature].name for feature in fitted.model.used),
        thresholds=tuple(_recurrences(fitted.model, cuts, whole, names)),
        flipped=flipped / n_refits if has_classes else None,
        movement=movement / n_refits / (2 if has_classes else 1),
    )


def check_refits(n_refits: Any, seed: Any) -> None:
    check_whole("n_refits (--refits)", n_refits or 0, 2)
    check_whole("seed", seed, 0)


def _class_codes(fitted: Fitted, table: Training) -> Ints:
    """Give the model's code for each of the table's classes, or one 0 for a numeric target."""
    if not fitted.schema.classes:
        return np.zeros(1, np.int64)
    lookup = Lookup(fitted.schema.classes)
    for label in table.schema.classes:
        if not lookup.code(label) >= 0:
            raise DataError(
                f"The table has the class {quote(label)}, which the model does not know. "
                "Give the rows that it was trained on."
            )
    return np.array([lookup.code(label) for label in table.schema.classes], np.int64)


def _halves(observed: Observations, seed: int) -> Iterator[tuple[Training, Ints]]:
    """Yield a table and a half of its rows, without end. Each half is followed by the other.

    A group, or a row and its copies, stays whole, and each class keeps its share.
    """
    table = observed.table
    units = observed.originals
    if table.sampling.groups is not None:
        units = np.unique(table.sampling.groups, return_inverse=True)[1]
    random = np.random.default_rng(seed)
    while True:
        turn = int(random.integers(2**32))
        if units is None and table.sampling.counts is not None:
            pieces, folds = observed.divided(2, turn)
        else:
            pieces = observed
            are_classes = bool(table.schema.classes)
            folds = splits.by_original(table.labels, are_classes, 2, turn, units).folds
        for fold in np.unique(folds):
            yield pieces.table, np.flatnonzero(folds == fold)


def _recurrences(
    model: Model, cuts: list[dict[str, set[float]]], table: Training, names: list[str]
) -> Iterator[Recurrence]:
    """Yield the recurrence of each of a model's thresholds, for the columns in ``names``."""
    own = thresholds_of(model)
    for name in filter(own.get, names):
        column = model.schema.features[model.schema.feature_index[name]]
        values = table.values[table.schema.feature_index[name]]
        thresholds = sorted(own[name])
        shares_below = _distribution(values, table.weights)
        places = shares_below(thresholds)
        n_near = np.zeros(len(thresholds))
        for refit in cuts:
            others = shares_below(list(refit.get(name, ())))
            n_near += (np.abs(places[:, None] - others) <= _NEAR).any(axis=1)
        for code, times in zip(thresholds, n_near.tolist(), strict=True):
            yield Recurrence(name, column.value(code), column.text(code), times / len(cuts))


def _distribution(values: Floats, weights: Floats) -> Callable[[list[float]], Floats]:
    """Make the function that gives the share of the known values' weight up to each threshold."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered = values[order]
    shares = np.append(0, np.cumsum(weights[order])) / weights[order].sum()
    return lambda thresholds: shares[np.searchsorted(ordered, thresholds, side="right")]
