"""What all estimators share: reading tables, labels, saving, and scikit-learn's conventions."""

from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from hedgerow import store
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import thread_count
from hedgerow.codebook import Codebook, Encoder, Hints, Tally, as_frame
from hedgerow.codebook.frame import is_distributed
from hedgerow.codebook.learn import read_weights
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.draw.html import notebook_html
from hedgerow.errors import DataError, quietly
from hedgerow.explain import Explanation
from hedgerow.explain.base import Row
from hedgerow.io.atomic import PathLike
from hedgerow.schema import Kind, Schema
from hedgerow.tasks.scorecard import Scorecard
from hedgerow.tasks.weights import Weighting, weighting_for

Kinds = Mapping[str | int, Kind] | None
Missing = Iterable[Any] | None

_NO_HINTS = Hints()


class Estimator(BaseEstimator):
    """A model that takes a table as it is.

    Attributes
    ----------
    codebook_ : Codebook
        What was made of each column.
    scorecard_ : Scorecard or None
        A score to keep in the model file. ``hedgerow train`` sets it.
    """

    _model_type: ClassVar[type]

    kinds: Kinds
    missing: Missing
    decimal: str | None
    date_order: str | None
    strict: bool
    n_jobs: int | None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments untouched, as scikit-learn asks."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _hints(self) -> Hints:
        if (
            self.kinds is self.missing is self.decimal is self.date_order is None
            and not self.strict
        ):
            return _NO_HINTS
        return Hints(self.kinds, self.missing, self.decimal, self.date_order, bool(self.strict))

    def _check_parameters(self) -> None:
        self._hints()
        thread_count(self.n_jobs)

    def _adopt(self, model: Any) -> Self:
        """Become the fitted estimator of a model."""
        schema = model.schema
        self._model, self._encoder = model, Encoder(schema, model.used, type(self).__name__)
        self.codebook_, self.n_features_in_ = Codebook(schema), len(schema.columns)
        self.scorecard_: Scorecard | None = None
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], object)
        return self

    @property
    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __str__(self) -> str:
        return str(self._model) if self.__sklearn_is_fitted__() else repr(self)

    def _encode(self, X: Any, tally: Tally | None = None) -> Floats:
        self._fitted  # noqa: B018
        return self._encoder.encode(X, self._hints(), self.n_jobs, tally)

    def _answer(self, values: Floats, with_probabilities: bool) -> tuple[Ints, Floats]:
        """Each row's class and probabilities in the model's own order, or a column of numbers."""
        raise NotImplementedError

    def _shown(self, winners: Ints, answers: Floats, with_probabilities: bool) -> NDArray[Any]:
        """An answer as the user gets it."""
        return answers[:, 0]

    def _predict(self, X: Any, with_probabilities: bool) -> Any:
        if is_distributed(X):
            from hedgerow.distributed.predict import predict_lazily

            return predict_lazily(self, X, with_probabilities)
        winners, answers = self._answer(self._encode(X), with_probabilities)
        return self._shown(winners, answers, with_probabilities)

    def _stakes(self, schema: Schema, totals: Floats) -> Weighting:
        return weighting_for(
            getattr(self, "class_weight", None),
            getattr(self, "costs", None),
            schema.classes,
            totals,
        )

    def _size(self) -> tuple[int, str]:
        """How much there is to read, and in what unit."""
        raise NotImplementedError

    def _labelled(
        self, X: Any, y: Any, sample_weight: Any = None, encoder: Encoder | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The codes, targets and weights of the rows that have a target."""
        frame, target = as_frame(X), self._fitted.schema.target
        targets = encode_target(target, target_cells(frame, y)[0], self._hints())
        weights = read_weights(frame, sample_weight, self._hints())
        kept = ~np.isnan(targets) & (weights > 0)
        if not kept.any():
            raise DataError(f"No row has a value for the target, {target.name!r}.")
        values = (encoder or self._encoder).encode(frame, self._hints(), self.n_jobs)
        return values.compress(kept, axis=1), targets[kept], weights[kept]

    def _by_column(self, by_feature: Floats) -> Floats:
        """Spread figures over all the input's columns, with 0 for those left out."""
        figures = np.zeros(self.n_features_in_)
        figures[[column.kind != "ignore" for column in self._model.schema.columns]] = by_feature
        return figures

    def _rows(self, X: Any, row: int | None = None) -> list[Row]:
        """The rows of a table, or just one, as the model reads and answers them."""
        frame, schema = as_frame(X, one_row=True), self._fitted.schema
        if row is not None and row not in range(frame.n_rows):
            raise DataError(f"There is no row {row}: the rows run from 0 to {frame.n_rows - 1}.")
        places = range(frame.n_rows) if row is None else [row]
        # The whole table is read, as other rows may settle how this one's dates are written.
        with quietly():
            values = self._encode(frame).take(places, axis=1)
        unseen = self._encoder.unseen_values(frame, values, places)
        return list(map(Row, repeat(schema), values.T.copy(), unseen, *self._answer(values, True)))

    def _explain(self, row: Row) -> Explanation:
        raise NotImplementedError

    def explain(self, X: Any, row: int | None = None) -> Any:
        """The reason for an answer. Print it, or call its ``to_dict``.

        ``X`` is one dict, or a table with ``row`` counting from 0. A table of several rows
        without ``row`` gives a list.
        """
        explanations = list(map(self._explain, self._rows(X, row)))
        return explanations[0] if len(explanations) == 1 else explanations

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted model shows itself rather than its parameters."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_
        return lambda: notebook_html(self._model)

    def save(self, path: PathLike) -> None:
        """Write a model file for ``hedgerow.load``. A failure leaves any earlier file whole."""
        name = next(
            cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("hedgerow.")
        )
        saved = store.Saved(name, self.get_params(deep=False), self._fitted, self.scorecard_)
        if hasattr(saved.model, "shards"):
            from hedgerow.distributed.neighbors.folder import save_folder

            save_folder(path, saved)
        else:
            store.save(path, saved)


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    costs: Any

    def _shown(self, winners: Ints, answers: Floats, with_probabilities: bool) -> NDArray[Any]:
        return (
            answers.take(self._sorted, axis=1) if with_probabilities else self._labels.take(winners)
        )

    def _adopt(self, model: Any) -> Self:
        self._labels = np.array(model.schema.classes, model.schema.target.dtype)
        self._sorted = np.argsort(self._labels)
        self.classes_ = self._labels[self._sorted]
        return super()._adopt(model)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of a table, or of one dict. For a Dask DataFrame it is lazy."""
        return self._predict(X, False)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, in the order of ``classes_``."""
        return self._predict(X, True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows that are predicted rightly. ``y`` may name a column."""
        values, labels, weights = self._labelled(X, y, sample_weight)
        return float(np.average(self._answer(values, False)[0] == labels, weights=weights))
