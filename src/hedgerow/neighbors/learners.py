"""The nearest-neighbour learners."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.codebook.learn import Task
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.learner import ClassLearner, Learner, check_choice
from hedgerow.errors import DataError, HedgerowError, quote, quote_some
from hedgerow.neighbors.checks import check_k
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.row_weights import row_weights
from hedgerow.neighbors.search.metric import check_metric, check_p
from hedgerow.neighbors.space import SCALES, column_stats
from hedgerow.neighbors.tuning import UserSettings, choose
from hedgerow.neighbors.tuning.candidates import Rows
from hedgerow.repeats.counting import written_out_in_proportion
from hedgerow.schema import Label, Schema

_TEXTBOOK_K = 5


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _textbook(given: UserSettings, schema: Schema) -> UserSettings:
    """Fill in the settings that were not given, with the defaults of scikit-learn."""
    equal = np.ones(schema.n_sparse_columns or len(schema.features))
    return UserSettings(
        given.k or min(_TEXTBOOK_K, schema.n_rows),
        given.p or 2.0,
        given.weights or "uniform",
        given.scale or "none",
        equal if given.feature_weights is None else given.feature_weights,
        ties_to_first=True,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighborsLearner(Learner):
    """The settings and the fit that the classifier and the regressor share."""

    model_kind: ClassVar[str] = "neighbors"
    keeps_sparse: ClassVar[bool] = True
    merges_repeats: ClassVar[bool] = False

    k: Any = "auto"
    p: Any = "auto"
    weights: str = "auto"
    scale: str = "auto"
    feature_weights: Any = "auto"
    metric: str = "minkowski"
    tune: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("tune", self.tune, (True, False))
        check_choice("weights", self.weights, ("auto", "uniform", "distance"))
        check_choice("scale", self.scale, ("auto", *SCALES))
        if isinstance(self.feature_weights, str):
            check_choice("feature_weights", self.feature_weights, ("auto", "none"))
        check_metric(self.metric, None if _is_auto(self.p) else check_p(self.p))

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> Learner:
        if isinstance(self.k, Integral) and int(self.k) > n_rows:
            return replace(self, k=n_rows).for_fold(classes, kept, n_rows)
        return super().for_fold(classes, kept, n_rows)

    def _learn(self, training: Training, may_have_copies: bool) -> Neighbors:
        schema, sampling = training.schema, training.sampling
        tuned = written_out_in_proportion(training)
        values, targets = tuned.values, tuned.labels
        settings = self.user_settings(replace(schema, n_rows=len(targets)))
        weighting = self.weighting(schema.classes, training.totals)
        with ThreadPool(self.n_jobs, values.size) as pool:
            stats = column_stats(values, schema, pool, settings.scale)
        votes = (tuned.weights / tuned.weights.max()).clip(1e-100)
        table = Rows(values, targets, votes, tuned.sampling)
        choices = choose(schema, table, stats, settings, weighting, self.n_jobs, may_have_copies)
        rows = training.values, training.labels, training.rows, training.identifiers()
        return Neighbors(
            schema,
            *rows,
            weighting.class_weights,
            weighting.costs,
            choices,
            row_weights=row_weights(training.weights, sampling.counts),
            sampling=Sampling(groups=sampling.groups, times=sampling.times),
            n_weightless=max(0, training.frame.n_rows - len(training.rows) - schema.n_unlabelled),
        )

    def user_settings(self, schema: Schema) -> UserSettings:
        """Check and collect the user's settings, with None for each that is left to tuning.

        Under the cosine, columns are not scaled unless the user asks.
        """
        settings = UserSettings(
            None if _is_auto(self.k) else check_k(self.k, schema.n_rows),
            None if _is_auto(self.p) else check_p(self.p),
            None if _is_auto(self.weights) else self.weights,
            None if _is_auto(self.scale) else self.scale,
            None if _is_auto(self.feature_weights) else self._given_feature_weights(schema),
        )
        if not self.tune:
            settings = _textbook(settings, schema)
        if schema.n_sparse_columns and settings.p not in (None, 1, 2):
            raise HedgerowError(f"Sparse rows take p=1, p=2 or metric='cosine', not p={self.p:g}.")
        if self.metric != "cosine":
            return settings
        if names := [column.name for column in schema.features if column.categories]:
            raise DataError(
                "metric='cosine' takes only numbers, but there are categories in "
                f"{quote_some(names)}. Ignore those columns, or use metric='minkowski'."
            )
        return replace(settings, p=2.0, scale=settings.scale or "none", cosine=True)

    def _given_feature_weights(self, schema: Schema) -> Floats:
        given, n_columns = self.feature_weights, schema.n_columns
        if isinstance(given, str) or given is None:
            given = np.ones(n_columns)
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            names = [column.name for column in schema.columns]
            names = names or [f"x{index}" for index in range(n_columns)]
            given = dict(given)
            positions = column_positions(names, given)
            by_position = dict(zip(positions, given.values(), strict=True))
            given = [by_position.get(position, 1) for position in range(n_columns)]
        try:
            weights = np.array(given, float)
        except (TypeError, ValueError):
            weights = np.full(0, np.nan)
        if weights.shape != (n_columns,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise HedgerowError(
                f"feature_weights must give a number of at least 0 for each of the {n_columns} "
                f"columns, not {quote(self.feature_weights)}."
            )
        ignored = [at for at, column in enumerate(schema.columns) if column.kind == "ignore"]
        return np.delete(weights, ignored)


@dataclass(frozen=True, kw_only=True, eq=False)
class AveragingNeighborsLearner(NeighborsLearner):
    """The learner of a regressor that averages the targets of the nearest rows."""

    name: ClassVar[str] = "KNNRegressor"

    adjust: bool | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("adjust", self.adjust, ("auto", True, False))

    def user_settings(self, schema: Schema) -> UserSettings:
        """Also settle ``adjust``. Under "auto", it is tuned only if another setting is.

        Nor is it tuned under the cosine, for which the user has said that sizes do not matter.
        """
        settings = super().user_settings(schema)
        if _is_auto(self.adjust):
            is_tuned = any(value is None for value in vars(settings).values())
            may_adjust = is_tuned and not settings.cosine and not schema.n_sparse_columns
            return replace(settings, adjust=None if may_adjust else False)
        if self.adjust and schema.n_sparse_columns:
            raise HedgerowError(
                "adjust=True needs a table or a dense array, and not a sparse matrix."
            )
        return replace(settings, adjust=bool(self.adjust))


@dataclass(frozen=True, kw_only=True, eq=False)
class VotingNeighborsLearner(NeighborsLearner, ClassLearner):
    name: ClassVar[str] = "KNNClassifier"
    task: ClassVar[Task] = "classes"
