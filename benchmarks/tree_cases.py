"""The tree cases of the speed benchmark. Each gives a dict of figures for one contender."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from measure import timed
from workloads import trees

Table = Callable[..., trees.Workload]


_MANY_LEAVES = 1_000
"""The size of a peer's histogram tree where ours chooses its own size."""


class _HistogramTree:
    """One histogram tree of xgboost or LightGBM, with its own handling of categories.

    It is a regression on the class's number, since a classifier would grow a tree for each class.
    """

    def __init__(self, who: str, max_leaves: int) -> None:
        one_tree = {"n_estimators": 1, "learning_rate": 1}
        if who == "xgboost":
            from xgboost import XGBRegressor

            growth = {"max_leaves": max_leaves, "max_depth": 0, "grow_policy": "lossguide"}
            growth["max_cached_hist_node"] = 8_192  # by default 20,000 leaves take over 5 GB
            self._model = XGBRegressor(
                tree_method="hist", enable_categorical=True, **one_tree, **growth
            )
        else:
            from lightgbm import LGBMRegressor

            self._model = LGBMRegressor(num_leaves=max_leaves, verbose=-1, **one_tree)

    def fit(self, X: pd.DataFrame, y: Any) -> "_HistogramTree":
        coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        self._types = coded.select_dtypes("category").dtypes.to_dict()
        self._model.fit(coded, y)
        return self

    def predict(self, X: pd.DataFrame) -> Any:
        return self._model.predict(X.astype(self._types))


def make(who: str, X: pd.DataFrame, threads: int | None = None, leaves: int | None = None) -> Any:
    """A model that starts from the user's dataframe. scikit-learn gets codes for strings."""
    if who.startswith("hedgerow"):
        import hedgerow as hr

        return hr.C45Classifier(n_jobs=threads)
    if who != "scikit-learn":
        return _HistogramTree(who, leaves or _MANY_LEAVES)
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder
    from sklearn.tree import DecisionTreeClassifier

    model = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
    texts = X.select_dtypes(exclude="number").columns.tolist()
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return (
        make_pipeline(make_column_transformer((encoder, texts), remainder="passthrough"), model)
        if texts
        else model
    )


def fit(table: Table, who: str) -> dict[str, Any]:
    (X, y), (new, truth) = table(), table(5_000, 1)
    rows = 25_000 if who.startswith("hedgerow") else 200
    make(who, X).fit(X[:rows], y[:rows])
    model, figures = timed(lambda: make(who, X).fit(X, y))
    accuracy = float(np.mean(np.rint(model.predict(new)) == truth))
    if who == "hedgerow" and not np.array_equal(
        model.predict_proba(new), make(who, X, 1).fit(X, y).predict_proba(new)
    ):
        raise AssertionError("One thread gives another tree.")
    return figures | {"check": f"{accuracy:.1%} right", "table": X.size * 8 / 1e6}


def predict(table: Table, who: str) -> dict[str, Any]:
    (X, y), (new, truth) = table(), table(seed=1)
    model = make(who, X).fit(X, y)
    model.predict(new)
    said, figures = timed(lambda: model.predict(new), 2)
    return figures | {"check": f"{np.mean(np.rint(said) == truth):.1%} right"}


def one_row(table: Table, as_array: bool, who: str) -> dict[str, Any]:
    frame, y = table(20_000)
    X = frame.to_numpy() if as_array else frame
    model, rows = make(who, frame).fit(X, y), [X[place : place + 1] for place in range(300)]
    model.predict(rows[0])
    said, figures = timed(lambda: [model.predict(row)[0] for row in rows], 1)
    if said != model.predict(X[:300]).tolist():
        raise AssertionError("Rows give other answers one at a time.")
    return {"seconds": figures["seconds"] / len(rows), "check": "as in a batch"}


def _outliers(n_rows: int = 100_000, seed: int = 0) -> trees.Workload:
    X, y = trees.numeric(n_rows, seed)
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.01, X * 1e12), y


def _timestamps(n_rows: int = 100_000, seed: int = 0) -> trees.Workload:
    X, y = trees.numeric(n_rows, seed)
    return 1.7e9 + X * 1e5, y


def _duplicates(n_rows: int = 200_000, seed: int = 0) -> trees.Workload:
    X, y = trees.numeric(200)
    rows = np.random.default_rng(seed).integers(200, size=n_rows)
    return X.iloc[rows].reset_index(drop=True), y[rows]


def _many_classes(n_rows: int = 30_000, seed: int = 0) -> trees.Workload:
    X, _ = trees.numeric(n_rows, seed)
    first, second = (np.clip(X[name] * 3 + 5, 0, 9).astype(int).to_numpy() for name in ("x0", "x1"))
    random = np.random.default_rng(seed)
    return X, np.where(
        random.random(n_rows) < 0.05, random.integers(100, size=n_rows), 10 * first + second
    )


def _wide(n_rows: int = 2_000, seed: int = 0) -> trees.Workload:
    X, y = trees.numeric(n_rows, seed)
    noise = np.random.default_rng(seed + 7).standard_normal((n_rows, 4_980))
    return pd.DataFrame(np.hstack([X, noise])).add_prefix("x"), y


_CLIFFS = {
    "outliers": _outliers,
    "timestamps": _timestamps,
    "duplicates": _duplicates,
    "100 classes": _many_classes,
}
_HISTOGRAMS, _ONE = ("xgboost", "LightGBM"), ("scikit-learn",)
_ALL = _ONE + _HISTOGRAMS

CASES = {
    **{f"fit, {name}": (partial(fit, table), _ALL) for name, table in trees.WORKLOADS.items()},
    **{
        f"predict, {name}": (partial(predict, table), _ALL)
        for name, table in trees.WORKLOADS.items()
    },
    "one row, array": (partial(one_row, trees.numeric, True), _ONE),
    "one row, mixed dataframe": (partial(one_row, trees.mixed, False), _ONE),
    **{f"fit, {name}": (partial(fit, table), _ALL) for name, table in _CLIFFS.items()},
    "fit, 5,000 columns": (partial(fit, _wide), _ONE),  # histograms of so many take gigabytes
    **{
        f"fit, {name}, ten times the rows": (
            partial(
                fit, partial(lambda table, n_rows=2_000_000, seed=0: table(n_rows, seed), table)
            ),
            _HISTOGRAMS,
        )
        for name, table in trees.WORKLOADS.items()
    },
}
