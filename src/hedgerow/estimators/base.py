"""scikit-learn's conventions, as a thin layer over a learner and its fitted model."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from operator import attrgetter, is_
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import r2_score

from hedgerow import dispatch, store
from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Codebook
from hedgerow.codebook.frames.frame import is_distributed
from hedgerow.codebook.frames.streams import read_once
from hedgerow.core.fitted import Fitted
from hedgerow.core.intervals.extrapolation import clipped_features
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.core.score_summary import ScoreSummary
from hedgerow.draw.html import notebook_html
from hedgerow.drift.watch import announce_unusual_rows
from hedgerow.estimators.docstrings import with_shared_entries
from hedgerow.explain import Explanation, explain_row, explained_rows
from hedgerow.io.atomic import PathLike
from hedgerow.rules.cutoff import with_cutoff
from hedgerow.schema import Kind, WeightKind

Kinds = Mapping[str | int, Kind] | None
Missing = Iterable[Any] | None
Reason = TypeVar("Reason", bound=Explanation, covariant=True)

_getter_of = cache(attrgetter)


class Estimator(BaseEstimator, Generic[Reason]):
    """The base class of every hedgerow model, which fits, explains, prints and saves."""

    _learner_type: ClassVar[type[Learner]]
    _fitted: Fitted
    scorecard_: ScoreSummary | None
    weight_kind_: WeightKind | None

    # With scikit-learn's metadata routing, groups that are meant for a splitter stay with it.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__:
            cls.__doc__ = with_shared_entries(cls.__doc__)

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments untouched, as scikit-learn asks."""
        self.__dict__.update(
            {name: arguments[name] for name in self._learner_type.parameter_names()}
        )

    def to_learner(self) -> Learner:
        """Give the learner: this estimator's current parameters, checked and frozen.

        Returns
        -------
        Learner
        """
        names = self._learner_type.parameter_names()
        return self._learner_type(**{name: getattr(self, name) for name in names})

    def to_fitted(self) -> Fitted:
        """Give the fitted model with the current parameters, which say how new rows are read.

        Returns
        -------
        Fitted

        Raises
        ------
        NotFittedError
        """
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted = self._fitted
        parameters = _getter_of(*self._learner_type.parameter_names())
        unchanged = all(map(is_, parameters(self), parameters(fitted.learner)))
        if not unchanged or fitted.scorecard is not self.scorecard_:
            self._fitted = replace(fitted, learner=self.to_learner(), scorecard=self.scorecard_)
        return self._fitted

    @classmethod
    def from_fitted(cls, fitted: Fitted) -> Self:
        """Wrap a fitted model in an estimator that has its learner's parameters.

        Parameters
        ----------
        fitted : Fitted

        Returns
        -------
        Estimator
        """
        learner = fitted.learner
        parameters = {name: getattr(learner, name) for name in learner.parameter_names()}
        return cls(**parameters)._set_fitted(fitted)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Learn from a table.

        Parameters
        ----------
        X : table
            A pandas, polars, pyarrow or Dask table, a NumPy array, a list of dicts, or a SciPy
            sparse matrix.
        y : array or str
            The targets, or the name of the column that holds them. Each of the other arguments
            may also name a column, and the model then remembers that name.
        sample_weight : array or str, optional
            How much each row counts; see ``weight_kind``. A row of weight 0 is left out.
        exposure : array or str, optional
            With a loss but squared, what each target is a total over, such as years. The model
            then predicts the rate per unit.
        groups : array or str, optional
            Each row's group, such as its patient. Tuning and intervals then hold out whole groups.
            The column is not a feature.
        time : array or str, optional
            Each row's date or period. Tuning and intervals then predict later rows from earlier
            ones. The column stays a feature.

        Returns
        -------
        self
        """
        if getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        metadata = Metadata(sample_weight, exposure, groups, time)
        return self._set_fitted(dispatch.fit(self.to_learner(), X, y, metadata))

    def _set_fitted(self, fitted: Fitted) -> Self:
        """Take on a fitted model, and set the attributes that end in an underscore."""
        schema = fitted.schema
        self._fitted = fitted
        self.scorecard_ = fitted.scorecard
        self.weight_kind_ = schema.weight_kind
        self.codebook_ = Codebook(schema, fitted.learner.hints)
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], object)
        if schema.classes:
            self.classes_ = fitted.labels[fitted.class_order]
        self.__dict__.update({f"{name}_": value for name, value in fitted.model.settings().items()})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __str__(self) -> str:
        return str(self._fitted) if self.__sklearn_is_fitted__() else repr(self)

    def _predict(self, X: Any, as_probabilities: bool) -> Any:
        fitted = self.to_fitted()
        if is_distributed(X):
            from hedgerow.distributed.predict import predict_lazily

            return predict_lazily(fitted, X, "probabilities" if as_probabilities else "prediction")
        values = fitted.encode(X)
        announce_unusual_rows(fitted.model, values, clipped_features(fitted.model))
        return fitted.as_output(fitted.predict(values, as_probabilities), as_probabilities)

    @overload
    def explain(self, X: Any, row: int) -> Reason: ...
    @overload
    def explain(self, X: Mapping[str, str | float | None], row: None = None) -> Reason: ...
    @overload
    def explain(self, X: Any, row: None = None) -> Reason | list[Reason]: ...
    def explain(self, X: Any, row: int | None = None) -> Reason | list[Reason]:
        """Explain the prediction for a row. Print the result, or call its ``to_dict``.

        Parameters
        ----------
        X : dict or table
        row : int, optional
            The row of the table, from 0.

        Returns
        -------
        Explanation or list of Explanation
            A list only for a table of several rows without ``row``.
        """
        fitted = self.to_fitted()
        rows = explained_rows(fitted, X, row)
        reasons = [
            cast(Reason, explain_row(fitted.model, each, fitted.learner.n_jobs)) for each in rows
        ]
        return reasons[0] if len(reasons) == 1 else reasons

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Give a notebook the fitted model to display, or the parameters if it is not fitted."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_
        return lambda: notebook_html(self._fitted.model)

    def save(self, path: PathLike) -> None:
        """Write a model file for ``hedgerow.load``. A failure leaves any earlier file whole.

        Parameters
        ----------
        path : str or path
            A neighbours model that was fitted on a cluster takes a folder.
        """
        store.save(self.to_fitted(), path)


class Classifier(ClassifierMixin, Estimator[Reason]):
    """An estimator whose target is classes."""

    def with_cutoff(
        self,
        p: float | None = None,
        *,
        share: float | None = None,
        recall: float | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Make a copy that predicts the positive class wherever its probability reaches a cut-off.

        Nothing is learned again, and the probabilities stay as they are.

        Parameters
        ----------
        p : float, optional
            The probability. It takes the place of any costs.
        share : float, optional
            Instead of ``p``: flag as many rows as can be, up to this share. Rows with equal
            probabilities, such as those of one leaf, are flagged together or not at all.
        recall : float, optional
            Instead of ``p``: take the highest cut-off that finds this share of the positive rows.
        X : table, optional
            The rows for ``share`` or ``recall``. The default, the training rows, is not available
            for neighbours, nor for an ID3 or C4.5 tree that divided rows among its branches.
        y, sample_weight : array or str, optional
            For ``recall``, the targets and weights of ``X``. By default, the columns of training.

        Returns
        -------
        estimator
            Its parameter ``cutoff`` is the probability.
        """
        return self.from_fitted(
            with_cutoff(self.to_fitted(), p, share, X, recall, y, sample_weight)
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row.

        Parameters
        ----------
        X : table or dict
            Columns are matched by name. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
            For a Dask DataFrame, a lazy Series.
        """
        return self._predict(X, False)

    def predict_proba(self, X: Any) -> Floats:
        """Give each row's probabilities, in the order of ``classes_``.

        Parameters
        ----------
        X : table or dict
            Columns are matched by name. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            For a Dask DataFrame, a lazy DataFrame.
        """
        return self._predict(X, True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy: the share of rows that are predicted rightly.

        Parameters
        ----------
        X : table
        y : array or str
            The targets, or the name of their column. Rows without one are left out.
        sample_weight : array or str, optional

        Returns
        -------
        float
        """
        fitted = self.to_fitted()
        table = fitted.labelled_as_given(X, y, sample_weight)
        is_right = fitted.predict(table.values, False).classes == table.labels
        return float(np.average(is_right, weights=table.weights))


class Regressor(RegressorMixin, Estimator[Reason]):
    """An estimator whose target is a number."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Give a prediction interval for each row, from the errors on rows held out in training.

        It is wider for the kinds of row whose errors were larger.

        Parameters
        ----------
        X : table or dict
        coverage : float, default=0.9
            The share of new rows that should fall in their ranges, if they are like the old.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.

        Raises
        ------
        DataError
            If training had too few rows for this coverage: 0.9 needs 19, and 0.99 needs 199.
        """
        fitted = self.to_fitted()
        X = read_once(X)
        intervals = fitted.intervals_for(X)
        values = intervals.encode(X)
        bounds = intervals.bounds(values, coverage)
        announce_unusual_rows(fitted.model, values, fitted.model.used)
        return bounds

    def predict(self, X: Any) -> Floats:
        """Predict the numeric target of each row.

        Parameters
        ----------
        X : table or dict
            Columns are matched by name. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
            For a Dask DataFrame, a lazy Series.
        """
        return self._predict(X, False)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Give R², the share of the target's variance that the predictions account for.

        Parameters
        ----------
        X : table
        y : array or str
            The targets, or the name of their column. Rows without one are left out.
        sample_weight : array or str, optional
        exposure : array or str, optional
            By default, the column that training used. The score is then that of the rates.

        Returns
        -------
        float
        """
        fitted = self.to_fitted()
        table = fitted.labelled_as_given(X, y, sample_weight, exposure)
        predicted = fitted.predict(table.values).values[:, 0]
        return float(r2_score(table.labels, predicted, sample_weight=table.weights))
