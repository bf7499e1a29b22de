"""Accuracy and size with no tuning: ``python benchmarks/accuracy.py FOLDER``.

FOLDER holds the UCI tables, each with ``data.arff.gz`` and ``folds.txt``, and ``accuracy.csv``
with the peers' figures on the same folds.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import print_row
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hedgerow as hr

_FEWEST_ROWS = 30
"""Smaller tables are teaching examples."""
_OURS = {
    "tree": hr.TreeClassifier,
    "c45": hr.C45Classifier,
    "rules": hr.RuleClassifier,
    "knn": hr.KNNClassifier,
}
_LINES = [
    ("`TreeClassifier`", "tree", "leaves", "c50_tree_leaves"),
    ("`C45Classifier`", "c45", "leaves", "c50_tree_leaves"),
    ("C5.0 tree", "c50_tree", "leaves", "c50_tree_leaves"),
    ("scikit-learn tree, `ccp_alpha` tuned", "sklearn_tree_tuned", "leaves", "c50_tree_leaves"),
    ("`RuleClassifier`", "rules", "rules", "c50_rules_rules"),
    ("C5.0 rules", "c50_rules", "rules", "c50_rules_rules"),
    ("Weka's PART", "part", "rules", "c50_rules_rules"),
    ("`KNNClassifier`", "knn", None, None),
    ("scikit-learn neighbours, k tuned", "sklearn_knn_tuned", None, None),
    ("random forest, 100 trees", "forest", None, None),
]


def score_table(root: Path, name: str) -> dict[str, float]:
    warnings.simplefilter("ignore")
    table = hr.read_table(root / name / "data.arff.gz")
    folds = np.loadtxt(root / name / "folds.txt")
    figures = {}
    for key, kind in _OURS.items():
        result = hr.evaluate(kind(n_jobs=1), table, table.column_names[-1], cv=folds)
        figures |= {
            f"{key}_acc": result.accuracy,
            f"{key}_{result.size[1]}": result.size[0],
            f"{key}_loss": result.log_loss,
        }
    X = table.to_pandas()
    y, texts = X.pop(X.columns[-1]).astype(str), X.select_dtypes("category").columns
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        remainder="passthrough",
    )
    forest = make_pipeline(encoder, RandomForestClassifier(random_state=0))
    return figures | {
        "forest_acc": np.mean(cross_val_predict(forest, X, y, cv=PredefinedSplit(folds)) == y)
    }


def classification(root: Path) -> None:
    peers = pd.read_csv(root / "accuracy.csv", index_col="dataset").query(f"rows >= {_FEWEST_ROWS}")
    names = peers.sort_values("rows", ascending=False).index
    with ProcessPoolExecutor() as pool:
        figures = peers.join(pd.DataFrame(pool.map(partial(score_table, root), names), names))
    print_row(
        [f"mean of {len(figures)} tables", "accuracy", "size against C5.0", "log-loss"],
        heading=True,
    )
    for title, key, unit, yardstick in _LINES:
        size = (
            f"{np.exp(np.log(figures[f'{key}_{unit}'] / figures[yardstick]).mean()):.3f}"
            if unit
            else ""
        )
        loss = f"{figures[f'{key}_loss'].mean():.3f}" if key in _OURS else ""
        print_row([title, f"{figures[f'{key}_acc'].mean():.2%}", size, loss])
    print()
    columns = {
        "tree": "leaves",
        "c50_tree": "leaves",
        "rules": "rules",
        "c50_rules": "rules",
        "knn": None,
        "forest": None,
    }
    print_row(
        ["table", "tree (leaves)", "C5.0", "rules (rules)", "C5.0", "neighbours", "forest"],
        heading=True,
    )
    for name, row in figures.iterrows():
        print_row(
            [
                name,
                *(
                    f"{row[f'{key}_acc']:.1%}" + (f" ({row[f'{key}_{unit}']:.0f})" if unit else "")
                    for key, unit in columns.items()
                ),
            ]
        )


def _product(n_rows: int) -> tuple[Any, Any]:
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 12))
    return X, X[:, 0] * X[:, 1] + 0.05 * np.random.default_rng(1).normal(size=n_rows)


def regression() -> None:
    tables = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "Friedman 1, 15 of 20 columns irrelevant": datasets.make_friedman1(
            1_000, 20, noise=1, random_state=0
        ),
        "linear, 25 of 30 columns irrelevant": datasets.make_regression(
            1_000, 30, n_informative=5, noise=10, random_state=0
        ),
        "a product of 2 of 12 columns": _product(1_000),
    }
    tuned = GridSearchCV(
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        {"kneighborsregressor__n_neighbors": range(1, 31)},
    )
    folds = KFold(10, shuffle=True, random_state=0)
    print_row(["R², 10 folds", "`KNNRegressor`", "scikit-learn, k tuned"], heading=True)
    for name, (X, y) in tables.items():
        print_row(
            [
                name,
                *(
                    f"{cross_val_score(model, X, y, cv=folds, n_jobs=-1).mean():.3f}"
                    for model in (hr.KNNRegressor(n_jobs=1), tuned)
                ),
            ]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        default=os.environ.get("HEDGEROW_UCI"),
        help="without it, only regression is run",
    )
    if folder := parser.parse_args().folder:
        classification(Path(folder))
        print()
    regression()
