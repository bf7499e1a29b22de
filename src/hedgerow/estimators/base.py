"""What all estimators share: reading tables, labels, saving, and scikit-learn's conventions."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from hedgerow import store
from hedgerow._files import PathLike
from hedgerow._jit import Floats, Ints
from hedgerow._threads import thread_count
from hedgerow.codebook import Codebook, Encoder, Hints, Tally, as_frame
from hedgerow.codebook.learn import read_weights
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.errors import DataError
from hedgerow.schema import Kind

Kinds = Mapping[str | int, Kind] | None
Missing = Iterable[Any] | None

_NO_HINTS = Hints()


class Estimator(BaseEstimator):
    """A model that takes a table as it is."""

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
        vars(self).pop("feature_names_in_", None)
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

    def _labelled(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Floats, Floats, Floats]:
        """The codes, targets and weights of the rows that have a target."""
        frame, target = as_frame(X), self._fitted.schema.target
        targets = encode_target(target, target_cells(frame, y)[0], self._hints())
        weights = read_weights(frame, sample_weight, self._hints())
        kept = ~np.isnan(targets) & (weights > 0)
        if not kept.any():
            raise DataError(f"No row has a value for the target, {target.name!r}.")
        return self._encode(frame).compress(kept, axis=1), targets[kept], weights[kept]

    def _by_column(self, by_feature: Floats) -> Floats:
        """Spread figures over all the input's columns, with 0 for those left out."""
        figures = np.zeros(self.n_features_in_)
        figures[[column.kind != "ignore" for column in self._model.schema.columns]] = by_feature
        return figures

    def save(self, path: PathLike) -> None:
        """Write the model to a file for ``hedgerow.load``. A failure leaves any earlier file whole."""
        name = next(
            cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("hedgerow.")
        )
        store.save(path, store.Saved(name, self.get_params(deep=False), self._fitted))


class Classifier(ClassifierMixin, Estimator):
    def _adopt(self, model: Any) -> Self:
        self._labels = np.array(model.schema.classes, model.schema.target.dtype)
        self._sorted = np.argsort(self._labels)
        self.classes_ = self._labels[self._sorted]
        return super()._adopt(model)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of a table, or of one dict."""
        winners = self._answer(self._encode(X), False)[0]
        return self._labels.take(winners)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, in the order of ``classes_``."""
        return self._answer(self._encode(X), True)[1].take(self._sorted, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows that are predicted rightly. ``y`` may name a column."""
        values, labels, weights = self._labelled(X, y, sample_weight)
        return float(np.average(self._answer(values, False)[0] == labels, weights=weights))
