"""The nearest-neighbour estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from sklearn.base import RegressorMixin

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Frame, Training, learn
from hedgerow.codebook.frame import is_distributed
from hedgerow.codebook.learn import Task
from hedgerow.draw import charts
from hedgerow.draw.regions import regions_chart
from hedgerow.errors import HedgerowError, quote
from hedgerow.estimators.base import Classifier, Estimator, Kinds, Missing
from hedgerow.estimators.parameters import check_choice, with_shared_docs
from hedgerow.explain import Explanation, explain_neighbors
from hedgerow.explain.base import Row
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.search.index import check_k
from hedgerow.neighbors.search.metric import check_p
from hedgerow.neighbors.space import SCALES, spreads_of
from hedgerow.neighbors.tuning import UserSettings, choose
from hedgerow.schema import Schema
from hedgerow.tasks.recognition import with_sketch

_PARAMETERS = """k
        How many neighbours answer, from 1 to the number of rows.
    p
        The Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``.
    weights
        ``"uniform"``, or ``"distance"`` to weigh each neighbour by 1 / distance.
    scale
        Divide each number's differences by its ``"standard"`` deviation, its ``"range"``, or
        ``"none"``.
    feature_weights
        ``"none"``, or what each column's term of the distance is multiplied by: a sequence, or a
        dict in which an absent column has 1."""


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class NeighborsEstimator(Estimator):
    """What both neighbours models offer.

    Attributes
    ----------
    k_, p_, weights_, scale_, feature_weights_
        The settings in force, whether given or chosen.
    k_scores_ : dict
        For each k tried, the leave-one-out accuracy or root mean squared error.
    """

    _model_type = Neighbors
    _task: ClassVar[Task]

    k: int | str
    p: float | str
    weights: str
    scale: str
    feature_weights: Any

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("weights", self.weights, ("auto", "uniform", "distance"))
        check_choice("scale", self.scale, ("auto", *SCALES))
        if isinstance(self.feature_weights, str):
            check_choice("feature_weights", self.feature_weights, ("auto", "none"))
        if not _is_auto(self.p):
            check_p(self.p)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows, and choose whatever is set to ``"auto"``.

        Parameters
        ----------
        X
            A pandas, polars, pyarrow or Dask table, a NumPy array, or a list of dicts.
        y
            The targets, or the name of the column that holds them.
        """
        self._check_parameters()
        if is_distributed(X):
            from hedgerow.distributed.neighbors.sharded import fit_sharded
            from hedgerow.distributed.table import read_distributed

            table = read_distributed(X, y, self._task, self._hints(), None)
            weighting = self._stakes(table.schema, table.survey.totals)
            return self._adopt(
                fit_sharded(table, self._wishes(table.schema), weighting, self.n_jobs)
            )
        training = learn(X, y, self._task, self._hints(), None, self.n_jobs)
        model = self._fit_encoded(training)
        return self._adopt(with_sketch(model, training.values, training.labels))

    def _fit_encoded(self, training: Training, may_have_copies: bool = True) -> Neighbors:
        schema, values, targets = training.schema, training.values, training.labels
        user_settings, weighting = self._wishes(schema), self._stakes(schema, training.totals)
        with ThreadPool(self.n_jobs, values.size) as pool:
            spreads = spreads_of(values, schema.n_categories, pool)
        choices = choose(
            values, targets, spreads, user_settings, weighting, self.n_jobs, may_have_copies
        )
        return Neighbors(
            schema,
            values,
            targets,
            training.rows,
            training.identifiers(),
            weighting.class_weights,
            weighting.costs,
            choices,
        )

    def _wishes(self, schema: Schema) -> UserSettings:
        return UserSettings(
            None if _is_auto(self.k) else check_k(self.k, schema.n_rows),
            None if _is_auto(self.p) else check_p(self.p),
            None if _is_auto(self.weights) else self.weights,
            None if _is_auto(self.scale) else self.scale,
            None if _is_auto(self.feature_weights) else self._given_feature_weights(schema),
        )

    def _given_feature_weights(self, schema: Schema) -> Floats:
        given, columns = self.feature_weights, schema.columns
        if isinstance(given, str) or given is None:
            return np.ones(len(schema.features))
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            names, given = [column.name for column in columns], dict(given)
            keys = [names[key] if key in range(len(names)) else str(key) for key in given]
            places = Frame(names, 0, lambda _: []).find(keys)
            by_place = dict(zip(places, given.values(), strict=True))
            given = [by_place.get(place, 1) for place in range(len(names))]
        try:
            weights = np.array(given, float)
        except (TypeError, ValueError):
            weights = np.full(0, np.nan)
        if weights.shape != (len(columns),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise HedgerowError(
                f"feature_weights must give a number of at least 0 for each of the {len(columns)} "
                f"columns, not {quote(self.feature_weights)}."
            )
        return weights[[column.kind != "ignore" for column in columns]]

    def _adopt(self, model: Neighbors) -> Self:
        super()._adopt(model)
        choices = model.choices
        self.k_ = choices.k
        self.p_ = choices.space.p
        self.weights_ = choices.weights
        self.scale_ = choices.scale
        self.feature_weights_ = self._by_column(choices.feature_weights)
        self.k_scores_ = dict(enumerate(choices.curve.tolist(), 1))
        return self

    def _size(self) -> tuple[int, str]:
        return self.k_, "neighbours"

    def _answer(self, values: Floats, with_probabilities: bool) -> tuple[Ints, Floats]:
        return self._model.answers(values, self.n_jobs)

    def _explain(self, row: Row) -> Explanation:
        return explain_neighbors(self._model.around(row.codes), row, self.n_jobs)

    def plot_scores(self, path: PathLike | None = None) -> Any:
        """A matplotlib figure of the score against k, also written to ``path`` if one is given."""
        return charts.finished(charts.k_chart(self._fitted), path)

    def plot_neighbors(
        self,
        X: Any,
        path: PathLike | None = None,
        *,
        row: int = 0,
        columns: Sequence[str] | None = None,
    ) -> Any:
        """A matplotlib figure of a row, its neighbours and the decision regions, in two columns."""
        if hasattr(self._fitted, "shards"):
            raise HedgerowError(
                "plot_neighbors is not supported for a model in shards. "
                "explain lists the neighbours."
            )
        return charts.finished(
            regions_chart(self._fitted, self._rows(X, row)[0], columns, self.n_jobs), path
        )

    def export(self, *_arguments: Any, **_options: Any) -> NoReturn:
        """Refused: only trees and rules can be exported."""
        raise HedgerowError(
            "A nearest-neighbours model cannot be exported: it is its training rows. Ship the "
            "model file, if those rows may be shared, or train a tree or rules."
        )

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[Floats, Ints]:
        """The distances to each row's ``k`` nearest training rows, and their row numbers from 0.

        The nearest comes first, and equal distances go by row number. ``k`` defaults to ``k_``.
        """
        model, values = self._fitted, self._encode(X)
        return model.nearest_rows(
            values, check_k(self.k_ if k is None else k, model.n_rows), self.n_jobs
        )


@with_shared_docs
class KNNClassifier(NeighborsEstimator, Classifier):
    __doc__ = f"""The nearest training rows vote. Each setting left at ``"auto"`` is chosen for you.

    Rows tied with the k-th share the votes that are left, and a tied vote goes to the class with
    the nearest member, so the order of the training rows never matters.

    Parameters
    ----------
    {_PARAMETERS}
    {{weighting}}
    {{shared}}

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.KNNClassifier(k=2).fit([[0], [3]], ["zebra", "ant"]).predict([[1]])
    array(['zebra'], dtype=object)
    """

    _task = "classes"

    def __init__(
        self,
        k: int | str = "auto",
        p: float | str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        feature_weights: Any = "auto",
        *,
        class_weight: Any = None,
        costs: Any = None,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


@with_shared_docs
class KNNRegressor(RegressorMixin, NeighborsEstimator):
    __doc__ = f"""The mean target of the nearest training rows.

    Settings at ``"auto"`` are chosen for you.

    Parameters
    ----------
    {_PARAMETERS}
    {{shared}}

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.KNNRegressor(k=2, weights="uniform").fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    _task = "numbers"

    def __init__(
        self,
        k: int | str = "auto",
        p: float | str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        feature_weights: Any = "auto",
        *,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> Floats:
        """The number for each row of a table, or for one dict."""
        return self._predict(X, False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a target. ``y`` may name a column."""
        from sklearn.metrics import r2_score

        values, targets, weights = self._labelled(X, y, sample_weight)
        return float(r2_score(targets, self._answer(values, False)[1][:, 0], sample_weight=weights))
