"""A finished neighbours model: the training rows, and how they are compared and vote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import slices
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.decisions import Cutoff, decide_all, payoffs_of
from hedgerow.core.model import Predictions
from hedgerow.errors import HedgerowError, count
from hedgerow.io.text import number_text
from hedgerow.neighbors.adjustment.fit import Adjuster, training_of
from hedgerow.neighbors.adjustment.schedules import Adjustment
from hedgerow.neighbors.checks import check_mask
from hedgerow.neighbors.intervals import LocalBands, local_bands
from hedgerow.neighbors.row_weights import RowWeights
from hedgerow.neighbors.search.nearest import without_own
from hedgerow.neighbors.shortlist import shortlists
from hedgerow.neighbors.smoothing import Smoothing
from hedgerow.neighbors.space import Space
from hedgerow.neighbors.voting import Voting
from hedgerow.schema import Schema, printable

_SHOWN_WEIGHTS = 12
"""The printed model names this many of the heaviest feature weights, to stay short."""
_VOTES_AT_ONCE = 10_000_000
"""The most probabilities held at once where only labels are wanted, which bounds memory."""


@dataclass(frozen=True, eq=False)
class Choices:
    """The settings in force, whether given or chosen."""

    k: int
    weights: str
    scale: str
    feature_weights: Floats
    space: Space
    curve: Floats
    """Leave-one-out accuracy, or root mean squared error, for k from 1.

    It is NaN for a k that was not tried, and empty if k was given.
    """
    n_scored: int = 0
    """The number of rows that leave-one-out scored."""
    chosen: tuple[str, ...] = ()
    """The settings that were left to "auto"."""
    n_copies: int = 0
    """The number of rows that were copies of others, and that leave-one-out set aside."""
    smoothing: Smoothing | None = None
    """The smoothing of the probabilities, or None for the plain shares of the vote."""
    ties_to_first: bool = False
    """Whether a tied vote goes to the first class, and not to that with the nearest member."""
    adjustment: Adjustment = field(default_factory=Adjustment)

    @property
    def k_scores(self) -> dict[int, float]:
        """The score of each k that was tried."""
        return {k: score for k, score in enumerate(self.curve.tolist(), 1) if score == score}

    def settings(self) -> dict[str, Any]:
        """The settings under the names of the estimators' attributes."""
        return {
            "k": self.k,
            "p": self.space.p,
            "weights": self.weights,
            "scale": self.scale,
            "feature_weights": self.feature_weights.copy(),
            "smoothing": self.smoothing.share if self.smoothing else 0.0,
            "adjust": self.adjustment.share,
            "k_scores": self.k_scores,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors:
    schema: Schema
    values: Floats
    targets: Floats
    rows: Ints
    """Each row's position in the user's table, in which rows without a label also count."""
    identifiers: dict[str, list[str | None]]
    class_weights: Floats
    """What a vote for each class counts for. Empty for regression."""
    costs: Floats
    """The cost of predicting each class (columns) for each true class (rows), or empty."""
    choices: Choices
    cutoff: Cutoff | None = field(default=None, kw_only=True)
    row_weights: RowWeights | None = field(default=None, kw_only=True)
    sampling: Sampling = field(default=Sampling(), kw_only=True)
    """The training rows' groups or times, by which the intervals hold rows out."""
    fits_spread: bool = field(default=True, kw_only=True)
    """False for a model from a format 1 or 2 file, whose intervals follow its neighbours alone."""
    n_weightless: int = field(default=0, kw_only=True)
    """The number of labelled rows that training left out because their weight was 0."""
    _votings: list[Voting] = field(default_factory=list, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_votings": []}

    @property
    def used(self) -> list[int]:
        return np.flatnonzero(self.choices.space.factors).tolist()

    def voting(self, n_jobs: int | None) -> Voting:
        """The search and vote over the training rows, which is built on first use and not saved.

        Its targets are less what each row is worth by any adjustment.
        """
        if not self._votings:
            voting = Voting(
                self.choices.space,
                self.values,
                self.targets - self.choices.adjustment.worth(self.values),
                self.class_weights,
                n_jobs,
                self.row_weights,
            )
            self._votings.append(voting)
        return self._votings[0]

    importance_meaning: ClassVar[str] = "weight in the distance"
    edits: ClassVar[tuple[str, ...]] = ()
    sizes: ClassVar[tuple[tuple[int, float], ...]] = ()

    @property
    def importances(self) -> Floats:
        weights = self.choices.feature_weights * (self.choices.space.factors > 0)
        return weights / (weights.sum() or 1)

    @property
    def size(self) -> tuple[int, str]:
        return self.choices.k, "neighbours"

    def with_cutoff(self, cutoff: Cutoff | None) -> "Neighbors":
        return replace(self, cutoff=cutoff)

    def settings(self) -> dict[str, Any]:
        by_column = self.schema.by_column(self.choices.feature_weights)
        return self.choices.settings() | {"feature_weights": by_column}

    def feature_name(self, feature: int) -> str:
        return self.schema.features[feature].name

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        n_classes = len(self.schema.classes)
        if not with_probabilities and n_classes and values.shape[1] * n_classes > _VOTES_AT_ONCE:
            every = np.arange(values.shape[1])
            labels = [
                self.predict(values.take(every[rows], axis=1), True, n_jobs).classes
                for rows in slices(values.shape[1], _VOTES_AT_ONCE // n_classes)
            ]
            return Predictions(np.concatenate(labels), np.empty((0, n_classes)))
        k = self.choices.k
        weighted = self.choices.weights == "distance"
        found = [
            model.voting(n_jobs).predict(values[:, [query]], k, weighted, n_jobs)
            for query, model in enumerate(self._one_for_each(values))
        ]
        if found:
            return self.decided(values, *map(np.concatenate, zip(*found, strict=True)))
        return self.decided(values, *self.voting(n_jobs).predict(values, k, weighted, n_jobs))

    @property
    def spread_features(self) -> set[int]:
        return self._bands.bands.spread_features

    def interval(
        self, values: Floats, coverage: float, n_jobs: int | None, with_spread: bool = True
    ) -> Floats:
        """Each row's prediction interval, which is wider where nearby rows' targets differ more."""
        worth = self.choices.adjustment.worth(values)
        return self._bands.around(self.voting(n_jobs), values, worth, coverage, n_jobs, with_spread)

    @cached_property
    def _bands(self) -> LocalBands:
        self.require_rows("predict_interval")
        k = self.choices.k
        by_distance = self.choices.weights == "distance"
        n_categories = self.schema.n_categories if self.fits_spread else None
        voting = self.voting(None)
        rows = self.values, self.targets, self.sampling
        return local_bands(voting, *rows, k, by_distance, n_categories, self._readjusting())

    def _readjusting(self) -> Callable[[Ints], Adjustment]:
        """Give a function that fits this model's adjustment afresh, to some of its rows."""
        adjustment = self.choices.adjustment
        if not adjustment.schedules:
            return lambda _: adjustment
        repeats, votes = self.voting(None).weights
        sampling = self.sampling._replace(counts=repeats.astype(float))
        table = training_of(self.schema, self.values, self.targets, votes, sampling)
        return partial(Adjuster(table, self.used, True, None).fit, adjustment.share)

    def decided(self, values: Floats, winners: Ints, outputs: Floats) -> Predictions:
        """Turn the votes on encoded rows into predictions, by each setting that follows a vote."""
        if self.choices.adjustment.schedules:
            outputs = outputs + self.choices.adjustment.worth(values)[:, None]
            if self.schema.target and self.schema.target.never_negative:
                outputs = outputs.clip(0)
        if self.choices.ties_to_first:
            winners = outputs.argmax(axis=1)
        if self.choices.smoothing:
            winners, outputs = self.choices.smoothing.applied(winners, outputs)
        payoffs = payoffs_of(self.costs, self.cutoff)
        return Predictions(decide_all(outputs, payoffs) if len(payoffs) else winners, outputs)

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    def allowed_rows(self, where: Any) -> Flags:
        """Turn a user's mask over the training table into one of only the rows that were kept."""
        n_rows = self.n_rows + self.schema.n_unlabelled + self.n_weightless
        n_rows = max(n_rows, int(self.rows.max()) + 1)  # format 2 did not count weightless rows
        return check_mask(where, n_rows, "rows of the training table") & self._kept_rows(n_rows)

    def _kept_rows(self, n_table_rows: int) -> Flags:
        """Flag the rows of the training table that the model holds."""
        is_kept = np.zeros(n_table_rows, np.bool_)
        is_kept[self.rows] = True
        return is_kept

    def nearest_rows(
        self, values: Floats, k: int, n_jobs: int | None, where: Flags | None = None
    ) -> tuple[Floats, Ints]:
        """The distances of each row's ``k`` nearest training rows, and their original positions.

        Only the rows that ``where`` flags, by those positions, are searched.
        """
        space = self.choices.space
        if where is None:
            positions, search = self.rows, self.voting(n_jobs).search
        else:
            allowed = np.flatnonzero(where[self.rows])
            positions = self.rows[allowed]
            search = space.search(self.values.take(allowed, axis=1), n_jobs)
        distances, rows = search.nearest_rows(space.points(values), k, n_jobs)
        return distances, positions[rows]

    def nearest_others(
        self, k: int, n_jobs: int | None, where: Flags | None = None
    ) -> tuple[Floats, Ints]:
        """The distances and positions of each training row's ``k`` nearest other rows."""
        self.require_rows("kneighbors without X")
        distances, rows = self.nearest_rows(self.values, k + 1, n_jobs, where)
        return without_own(distances, rows, self.rows)

    def require_rows(self, purpose: str) -> None:
        """Raise an error that names ``purpose`` if the training rows are spread over shards."""
        if self.n_rows > len(self.targets):
            raise HedgerowError(f"{purpose} is not supported for a model in shards.")

    def around(self, codes: Floats) -> "Neighbors":
        """Give a model in this process that predicts one encoded row just as this one does."""
        return next(self._one_for_each(codes[:, None]), self)

    def _one_for_each(self, values: Floats) -> Iterator["Neighbors"]:
        """Yield for each query a model of only its likely neighbours, if the queries are few."""
        if not self._votings:
            yield from map(
                self._of_rows, shortlists(self.choices.space, self.values, values, self.choices.k)
            )

    def _of_rows(self, rows: Ints) -> "Neighbors":
        return replace(
            self,
            values=self.values.take(rows, axis=1),
            targets=self.targets[rows],
            rows=self.rows[rows],
            identifiers={
                name: [cells[row] for row in rows] for name, cells in self.identifiers.items()
            },
            row_weights=self.row_weights and self.row_weights.take(rows),
            sampling=self.sampling.take(rows),
        )

    def __repr__(self) -> str:
        return "\n".join(self.text_lines())

    def text_lines(self) -> Iterator[str]:
        choices, p = self.choices, self.choices.space.p
        metric = {1: "Manhattan", 2: "Euclidean", np.inf: "largest difference"}.get(p, "Minkowski")
        settings = {
            "k": str(choices.k),
            **({"metric": "cosine"} if choices.space.cosine else {"p": f"{p:g} ({metric})"}),
            "weights": choices.weights,
            "scale": choices.scale,
            "feature_weights": self._weights_text(),
        }
        if share := choices.adjustment.share:
            n_columns = count(len(choices.adjustment.schedules), "column")
            settings["adjust"] = f"for {n_columns}, by {share:.0%} of an additive fit"
        elif "adjust" in choices.chosen:
            settings["adjust"] = "no"
        lines = [f"Nearest neighbours among {count(self.n_rows, 'row')}"]
        for name, text in settings.items():
            lines.append(f"  {name} = {text}" + ("  [auto]" if name in choices.chosen else ""))
        if choices.smoothing:
            lines.append(f"  smoothing = {choices.smoothing.share:.2%} toward the class shares")
        if len(choices.curve):
            score = choices.curve[choices.k - 1]
            measure = (
                f"accuracy {score:.1%}" if self.schema.classes else f"RMSE {number_text(score)}"
            )
            copies = f", leaving out {count(choices.n_copies, 'copy', 'copies')}"
            method = "Held-out" if self.sampling.has_dependent_rows else "Leave-one-out"
            lines.append(
                f"{method} {measure} on {count(choices.n_scored, 'row')}"
                f"{copies if choices.n_copies else ''}. "
                "It guided these choices, so it flatters them."
            )
        return iter(lines)

    def _weights_text(self) -> str:
        weights = self.choices.feature_weights
        if (weights == 1).all():
            return "none"
        heaviest = np.argsort(-weights, kind="stable")[:_SHOWN_WEIGHTS]
        shown = [
            f"{printable(self.feature_name(index))} {weights[index]:.2g}" for index in heaviest
        ]
        if n_hidden := len(weights) - len(shown):
            shown.append(f"and {n_hidden:,} lighter")
        return ", ".join(shown)
