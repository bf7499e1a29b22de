"""The neighbour cases of the speed benchmark. Each gives a dict of figures for one contender."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from measure import timed
from scipy.spatial.distance import cdist
from workloads import neighbors, trees
from workloads.neighbors import Workload

_CHECKED = 40


def _search(who: str, X: Any, Q: Any, k: int, p: float) -> Any:
    """Build and query, from the user's arrays to the row numbers."""
    if who == "hedgerow":
        from hedgerow import NeighborIndex

        return NeighborIndex(X, p).query(Q, k)[1]
    if who == "SciPy":
        from scipy.spatial import cKDTree

        return cKDTree(X, balanced_tree=False).query(Q, k, p=p, workers=-1)[1]
    if X.dtype == np.uint8:  # the peers are much faster on floats, even counting the conversion
        X, Q = X.astype(np.float32), Q.astype(np.float32)
    if who == "faiss":
        import faiss

        index = faiss.IndexFlat(X.shape[1], {2: faiss.METRIC_L2, 1: faiss.METRIC_L1}[int(p)])
        index.add(X)
        return index.search(Q, k)[1]
    if who == "intelex":
        from sklearnex.neighbors import NearestNeighbors
    else:
        from sklearn.neighbors import NearestNeighbors
    return NearestNeighbors(n_neighbors=k, p=p, n_jobs=-1).fit(X).kneighbors(Q)[1]


def search(
    workload: Callable[[], Workload], who: str, k: int = neighbors.K, p: float = 2
) -> dict[str, Any]:
    X, _, Q = workload()
    _search(who, X, Q if who == "hedgerow" else Q[:20], k, p)
    rows, figures = timed(lambda: _search(who, X, Q, k, p))
    distances = cdist(Q[:_CHECKED].astype(float), X.astype(float), "minkowski", p=p)
    truth = np.argsort(distances, axis=1, kind="stable")[:, :k]
    if who == "hedgerow" and not np.array_equal(rows[:_CHECKED], truth):
        raise AssertionError("The neighbours differ from those of a direct computation.")
    found = np.take_along_axis(distances, rows[:_CHECKED], 1) <= np.take_along_axis(
        distances, truth[:, -1:], 1
    )
    return figures | {"check": f"{found.mean():.0%} exact"}


def choose_k(who: str) -> dict[str, Any]:
    """Both score k from 1 to 40 by leave-one-out on 2,000 of the rows, with one search."""
    X, y, _ = neighbors.embeddings(20_000, 0, dim=64)
    if who == "hedgerow":
        from hedgerow import KNNClassifier

        model = KNNClassifier(p=2, weights="uniform", scale="none", feature_weights="none")

        def best_k() -> int:
            return model.fit(X, y).k_
    else:
        from sklearn.neighbors import NearestNeighbors

        def best_k() -> int:
            rows = NearestNeighbors(n_jobs=-1).fit(X).kneighbors(X[:2_000], 41, False)[:, 1:]
            votes = np.eye(y.max() + 1)[y[rows]].cumsum(axis=1)
            return 1 + int((votes.argmax(axis=2) == y[:2_000, None]).mean(axis=0).argmax())

    best_k()
    k, figures = timed(best_k)
    return figures | {"check": f"k = {k}"}


def classify(table: Callable[[], tuple[pd.DataFrame, Any]], who: str) -> dict[str, Any]:
    X, y = table()
    if who == "hedgerow":
        from hedgerow import KNNClassifier

        model: Any = KNNClassifier(10, 2, "uniform", "standard", "none")
    else:
        from sklearn.compose import make_column_transformer
        from sklearn.impute import SimpleImputer
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        numbers = (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            X.select_dtypes("number").columns,
        )
        texts = OneHotEncoder(handle_unknown="ignore"), X.select_dtypes(exclude="number").columns
        model = make_pipeline(
            make_column_transformer(numbers, texts), KNeighborsClassifier(10, n_jobs=-1)
        )
    model.fit(X[5_000:], y[5_000:]).predict(X[: 5_000 if who == "hedgerow" else 10])
    said, figures = timed(lambda: model.fit(X[5_000:], y[5_000:]).predict(X[:5_000]))
    return figures | {"check": f"{np.mean(said == y[:5_000]):.1%} right"}


def _altered(change: Callable[[Any, np.random.Generator], Any]) -> Workload:
    X, y, Q = neighbors.tabular(100_000, 5_000)
    rows = change(np.vstack([X, Q]).astype(float), np.random.default_rng(0))
    return Workload(rows[: len(X)], y, rows[len(X) :])


def _outliers(rows: Any, random: np.random.Generator) -> Any:
    return np.where(random.random(rows.shape) < 0.001, rows * 1e6, rows)


def _timestamps(rows: Any, random: np.random.Generator) -> Any:
    return np.column_stack([rows, 1.7e9 + random.integers(30_000_000, size=len(rows))])


def _duplicates(rows: Any, random: np.random.Generator) -> Any:
    return rows[random.integers(50, size=len(rows))]


def _wide() -> Workload:
    rows = np.random.default_rng(0).standard_normal((6_000, 5_000), np.float32)
    return Workload(rows[:5_000], np.zeros(5_000, np.int64), rows[5_000:])


def _many_categories() -> tuple[pd.DataFrame, Any]:
    X, y = trees.mixed(55_000)
    return X.assign(
        shop=[f"s{code}" for code in np.random.default_rng(1).integers(1_000, size=len(X))]
    ), y


def _many_classes() -> tuple[pd.DataFrame, Any]:
    X = neighbors.tabular(105_000, 0).train
    return pd.DataFrame(X).add_prefix("x"), (np.clip(X[:, :2] * 3 + 5, 0, 9).astype(int) @ [10, 1])


_FLAT, _ONE = ("scikit-learn", "faiss", "intelex"), ("scikit-learn",)
_SOME_EMBEDDINGS = partial(neighbors.embeddings, 50_000, 2_000)

CASES = {
    "search, pixels": (partial(search, neighbors.pixels), _FLAT),
    "search, embeddings": (partial(search, neighbors.embeddings), _FLAT),
    "search, tabular": (partial(search, neighbors.tabular), (*_FLAT, "SciPy")),
    "search, spatial": (partial(search, neighbors.spatial), ("scikit-learn", "intelex", "SciPy")),
    "search, Manhattan": (partial(search, _SOME_EMBEDDINGS, p=1), _FLAT),
    "choosing k": (choose_k, _ONE),
    "search, p = 3": (partial(search, partial(neighbors.embeddings, 20_000, 400), p=3), _ONE),
    "search, k = 100": (partial(search, _SOME_EMBEDDINGS, k=100), _ONE),
    "search, outliers": (partial(search, partial(_altered, _outliers)), _ONE),
    "search, timestamps": (partial(search, partial(_altered, _timestamps)), _ONE),
    "search, duplicates": (partial(search, partial(_altered, _duplicates)), _ONE),
    "search, 5,000 columns": (partial(search, _wide), _ONE),
    "classify, 1,000 categories": (partial(classify, _many_categories), _ONE),
    "classify, 100 classes": (partial(classify, _many_classes), _ONE),
}
