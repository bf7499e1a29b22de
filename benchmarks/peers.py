"""Other libraries' models, set up as by a competent user, for tables with no recorded peers."""

from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

PEERS = (
    "scikit-learn tree, tuned",
    "scikit-learn neighbours, k tuned",
    "logistic or ridge regression",
    "random forest",
    "LightGBM, tuned",
)
_SIZES = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1_024]}
_NEIGHBOURS = {"n_neighbors": [1, 3, 5, 9, 15, 25, 41, 65, 101]}


class _StoppedBoosting(BaseEstimator):
    """The mean of four LightGBM models of 8 leaves, each stopped early on an inner fold."""

    def __init__(self, are_classes: bool) -> None:
        self.are_classes = are_classes

    def fit(self, X: Any, y: Any) -> "_StoppedBoosting":
        import lightgbm

        if self.are_classes:
            self.classes_, y = np.unique(y, return_inverse=True)
        settings = {"num_leaves": 8, "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
        self.boosters_ = [
            lightgbm.train(
                settings | {"objective": "binary" if self.are_classes else "regression"},
                lightgbm.Dataset(X[train], y[train]),
                2_000,
                [lightgbm.Dataset(X[held], y[held])],
                callbacks=[lightgbm.early_stopping(30, verbose=False)],
            )
            for train, held in KFold(4, shuffle=True, random_state=0).split(X)
        ]
        return self

    def _mean(self, X: Any) -> Any:
        return np.mean([booster.predict(X, num_threads=1) for booster in self.boosters_], axis=0)

    def predict(self, X: Any) -> Any:
        return self.classes_[1 * (self._mean(X) > 0.5)] if self.are_classes else self._mean(X)

    def predict_proba(self, X: Any) -> Any:
        return np.column_stack([1 - self._mean(X), self._mean(X)])


def _estimators(are_classes: bool) -> tuple[Any, ...]:
    """One estimator for each of ``PEERS``."""
    scoring = "neg_log_loss" if are_classes else "r2"
    tuning = {"scoring": scoring, "cv": KFold(5, shuffle=True, random_state=0)}
    if are_classes:
        one_tree = tree.DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=20, random_state=0
        )
        return (
            GridSearchCV(one_tree, _SIZES, **tuning),
            GridSearchCV(neighbors.KNeighborsClassifier(), _NEIGHBOURS, **tuning),
            linear_model.LogisticRegressionCV(max_iter=1_000, **tuning),
            ensemble.RandomForestClassifier(min_samples_leaf=5, random_state=0),
            _StoppedBoosting(True),
        )
    one_tree = tree.DecisionTreeRegressor(min_samples_leaf=5, random_state=0)
    return (
        GridSearchCV(one_tree, _SIZES, **tuning),
        GridSearchCV(neighbors.KNeighborsRegressor(), _NEIGHBOURS, **tuning),
        linear_model.RidgeCV(np.logspace(-2, 4, 13)),
        ensemble.RandomForestRegressor(min_samples_leaf=3, max_features=1 / 3, random_state=0),
        _StoppedBoosting(False),
    )


def _encoder() -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def tuned_rate_tree(X: Any, rates: Any, exposures: Any, power: float) -> Any:
    """Fit a tree whose size and least leaf have the best Tweedie deviance on inner folds.

    It grows by Poisson deviance, the nearest criterion that scikit-learn has.
    """
    encoder = _encoder()
    values = encoder.fit_transform(X)

    def fitted(rows: Any, n_leaves: int, min_leaf: int) -> Any:
        settings = {"max_leaf_nodes": n_leaves, "min_samples_leaf": min_leaf, "random_state": 0}
        model = tree.DecisionTreeRegressor(criterion="poisson", **settings)
        return model.fit(values[rows], rates[rows], exposures[rows])

    def deviance(settings: tuple[int, int]) -> float:
        predicted = np.empty(len(rates))
        for train, held in KFold(5, shuffle=True, random_state=0).split(values):
            predicted[held] = fitted(train, *settings).predict(values[held]).clip(1e-12)
        return mean_tweedie_deviance(rates, predicted, sample_weight=exposures, power=power)

    best = min(product([2, 4, 8, 16, 32, 128, 512], [20, 200]), key=deviance)
    return make_pipeline(encoder, fitted(slice(None), *best))


class Peer:
    """One of ``PEERS``, on one-hot categories and on standardised numbers, filled with medians."""

    def __init__(self, name: str, are_classes: bool) -> None:
        self._pipeline = make_pipeline(_encoder(), _estimators(are_classes)[PEERS.index(name)])

    def fit(self, table: pa.Table, target: str) -> None:
        frame = table.to_pandas()
        self._pipeline.fit(frame.drop(columns=target), frame[target].to_numpy())
        self.classes_ = getattr(self._pipeline, "classes_", None)
        chosen = getattr(self._pipeline[-1], "best_estimator_", None)
        self.n_leaves = chosen.get_n_leaves() if hasattr(chosen, "tree_") else np.nan

    def predict(self, table: pa.Table) -> Any:
        return self._pipeline.predict(table.to_pandas())

    def predict_proba(self, table: pa.Table) -> Any:
        return self._pipeline.predict_proba(table.to_pandas())
