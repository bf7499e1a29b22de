"""Any scikit-learn estimator as a learner, so that it can be scored on the same folds as ours."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import _safe_indexing, get_tags

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Training
from hedgerow.codebook.subset import Subset, subset_of
from hedgerow.core.learner import ClassLearner, Learner
from hedgerow.core.losses import SQUARED, Loss
from hedgerow.core.model import Predictions
from hedgerow.errors import HedgerowError, quote
from hedgerow.evaluation.run import FoldResult
from hedgerow.schema import Schema

_MOST_CATEGORIES = 64
"""A column's rarer categories share one indicator, which bounds the width of the dense matrix."""
_ROWS_FOR_CODES = 20_000
"""On more rows, scikit-learn's boosted trees get a code for each category and not an indicator,
which is many times as fast. On fewer they would overfit a column of many categories."""


def boosting_for(learner: Learner) -> Any:
    """Make the boosted trees that show what an unreadable model could do on a learner's task.

    scikit-learn's defaults overfit a small or noisy table, and so would flatter our models. Only
    regressors stop early, since a classifier that does fails on a class of one row.
    """
    settings = {
        "learning_rate": 0.05,
        "max_leaf_nodes": 8,
        "max_features": 0.3,
        "l2_regularization": 20,
        "random_state": 0,
    }
    if learner.task == "classes":
        return HistGradientBoostingClassifier(max_iter=300, early_stopping=False, **settings)
    loss = "poisson" if learner.predicts_rates else "squared_error"
    return HistGradientBoostingRegressor(loss, max_iter=1_000, early_stopping=True, **settings)


@dataclass(frozen=True, kw_only=True, eq=False)
class NumberReader(Learner):
    """The settings by which a table is read and scored when no regressor of ours is compared."""

    name: ClassVar[str] = "compare"
    loss: Loss = SQUARED

    @property
    def loss_function(self) -> Loss:
        return self.loss


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassReader(ClassLearner):
    """The settings by which a table is read and scored when no classifier of ours is compared."""

    name: ClassVar[str] = "compare"


def task_of(estimator: Any) -> str:
    """Say whether an estimator predicts "classes" or "numbers". Refuse one that cannot compete."""
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise HedgerowError(f"{quote(estimator)} is not a scikit-learn classifier or regressor.")
    if is_regressor(estimator):
        return "numbers"
    if not hasattr(estimator, "predict_proba"):
        raise HedgerowError(
            f"{type(estimator).__name__} has no predict_proba, and the scores need probabilities. "
            "Wrap it in scikit-learn's CalibratedClassifierCV."
        )
    return "classes"


@dataclass(frozen=True)
class Challenger:
    """An estimator from another library, with what it needs to be fitted to a fold."""

    estimator: Any
    X: Any
    """The user's own table."""
    learner: Learner
    """The settings whose class weights and costs apply to the estimator's probabilities."""

    def __call__(self, whole: Training, train: Ints, test: Ints) -> FoldResult:
        """Fit a copy of the estimator to the ``train`` rows, and predict the ``test`` rows."""
        subset = subset_of(whole, train)
        try:
            predictions = self._fit_and_predict(whole, subset, test)
        except MemoryError:
            raise
        except Exception as error:
            raise HedgerowError(f"It failed with {type(error).__name__}: {error}") from error
        if not np.isfinite(predictions.values).all():
            raise HedgerowError("Some of its predictions are missing or infinite.")
        classes = whole.schema.classes
        if classes:
            settings = self.learner.for_fold(classes, subset.classes.tolist(), len(train))
            weighting = settings.weighting(subset.training.schema.classes, subset.training.totals)
            if not weighting.are_even:
                outputs = weighting.outputs(predictions.values)
                predictions = Predictions(outputs.classes, outputs.values)
        return FoldResult(subset.classes, predictions, (0, ""))

    def _fit_and_predict(self, whole: Training, subset: Subset, test: Ints) -> Predictions:
        table = subset.training
        estimator = clone(self.estimator)
        if _reads_tables(estimator):
            seen, unseen = (self._as_given(whole, rows) for rows in (table.rows, whole.rows[test]))
        else:
            allows_missing = get_tags(estimator).input_tags.allow_nan
            declared = getattr(estimator, "categorical_features", None)
            takes_codes = len(table.rows) > _ROWS_FOR_CODES and str(declared) == "from_dtype"
            encoder = _encoder(table.schema, allows_missing, takes_codes)
            if takes_codes:
                estimator.set_params(categorical_features=np.sort(table.schema.n_categories > 0))
            seen = encoder.fit_transform(table.values.T)
            unseen = encoder.transform(subset.encode(whole, test).T)
        weights = {}
        if np.ptp(table.weights) or table.sampling.counts is not None:
            weights[_weight_parameter(estimator)] = table.weights / table.mean_weight
        if not table.schema.classes:
            numbers = estimator.fit(seen, table.labels, **weights).predict(unseen)
            return Predictions(np.zeros(len(test), np.int64), np.reshape(numbers, (len(test), 1)))
        # The classes are numbered in sorted order, as in scikit-learn's cross_val_predict.
        order = np.argsort(np.array(table.schema.classes, object))
        ranks = np.argsort(order)
        estimator.fit(seen, ranks[table.labels.astype(np.int64)], **weights)
        probabilities: Floats = np.asarray(estimator.predict_proba(unseen), float)
        return Predictions(order[np.ravel(estimator.predict(unseen))], probabilities[:, ranks])

    def _as_given(self, whole: Training, rows: Ints) -> Any:
        """Select rows of the user's table, without the target, weights, exposures or groups."""
        schema = whole.schema
        roles = schema.weight_column, schema.exposure_column, schema.group_column
        names = [column.name for column in schema.columns if column.name not in roles]
        return _safe_indexing(_safe_indexing(self.X, whole.frame.find(names), axis=1), rows)


def _reads_tables(estimator: Any) -> bool:
    """Whether the estimator, or any part of it, picks its own columns or declares it takes text."""
    parts = [estimator, *estimator.get_params().values()]
    return any(
        isinstance(part, ColumnTransformer) or get_tags(part).input_tags.string
        for part in parts
        if hasattr(part, "__sklearn_tags__") and not isinstance(part, type)
    )


def _encoder(schema: Schema, allows_missing: bool, takes_codes: bool) -> ColumnTransformer:
    """Make the transformer from our codes to a matrix of numbers that any estimator can take.

    Numbers stay as they are, dates and times are standardised, and categories become indicators.
    With ``takes_codes`` they become codes instead, in the last columns.
    """

    def filled() -> Any:
        return (
            "passthrough"
            if allows_missing
            else SimpleImputer(strategy="median", add_indicator=True)
        )

    features = list(enumerate(schema.features))
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    if takes_codes:
        categories = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=np.nan,
            max_categories=_MOST_CATEGORIES,
        )
    return make_column_transformer(
        (filled(), [i for i, column in features if column.kind == "number"]),
        (
            make_pipeline(StandardScaler(), filled()),
            [i for i, column in features if column.is_temporal],
        ),
        (categories, [i for i, column in features if column.categories]),
    )


def _weight_parameter(estimator: Any) -> str:
    """Name the argument of ``fit`` that takes sample weights to the estimator's last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    return "sample_weight"
