"""The trees on real tables of everyday size: ``python benchmarks/everyday.py``.

It takes every table of 1,000 rows or more in the folders that docs/accuracy.md describes. We start
from the user's dataframe. scikit-learn is given a ready array, made before its clock starts.
"""

import argparse
import os
import statistics
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import parallel_config
from measure import print_machine, print_row, timed
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hedgerow as hr

_FEWEST_ROWS = 1_000
_IDENTIFIERS = ["Instance_name"]
"""We would leave such a column out. One-hot, it would only slow scikit-learn down."""
_SIZES = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 32, 64, 128]}


class Table(NamedTuple):
    name: str
    X: pd.DataFrame
    y: pd.Series
    are_classes: bool

    def ready(self) -> tuple[np.ndarray, np.ndarray]:
        """One-hot columns, as scikit-learn's trees are meant to take categories, in their type."""
        target = self.y.factorize()[0] if self.are_classes else self.y.to_numpy(float)
        return pd.get_dummies(self.X).to_numpy(np.float32, na_value=np.nan), target


def tables(uci: Path | None, others: Path | None) -> Iterator[Table]:
    arff = sorted(uci.glob("*/data.arff.gz")) if uci else []
    parquet = [*others.glob("rare/*.parquet"), *others.glob("numeric/*.parquet")] if others else []
    for path in arff + sorted(parquet):
        if path in arff:
            name, frame = path.parent.name, hr.read_table(path).to_pandas()
        else:
            name, frame = path.stem, pd.read_parquet(path).drop(columns="fold")
        frame = frame.drop(columns=_IDENTIFIERS, errors="ignore")
        if len(frame) >= _FEWEST_ROWS:
            yield Table(name, frame.iloc[:, :-1], frame.iloc[:, -1], path.parent.name != "numeric")


def milliseconds(work: Callable[[], Any], budget: float = 0.1) -> float:
    return 1e3 * timed(work, budget)[1]["seconds"]


def _c45(table: Table) -> tuple[float, float] | None:
    if not table.are_classes:
        return None
    X, y = table.ready()
    for _ in range(2):  # the first fit of a process reads its columns without the kernels
        hr.C45Classifier().fit(table.X, table.y)
    ours = milliseconds(lambda: hr.C45Classifier().fit(table.X, table.y))
    return ours, milliseconds(lambda: DecisionTreeClassifier(random_state=0).fit(X, y))


def _tuned(table: Table) -> tuple[float, float]:
    X, y = table.ready()
    kind = hr.TreeClassifier if table.are_classes else hr.TreeRegressor
    peer = (DecisionTreeClassifier if table.are_classes else DecisionTreeRegressor)(random_state=0)
    kind().fit(table.X, table.y)
    ours = milliseconds(lambda: kind().fit(table.X, table.y))
    # The grid search gets every core, as processes or as threads, whichever is the faster.
    search, theirs = GridSearchCV(peer, _SIZES, cv=5, n_jobs=-1), []
    for backend in "loky", "threading":
        with parallel_config(backend):
            search.fit(X[::20], y[::20])  # this starts its workers
            theirs.append(milliseconds(lambda: search.fit(X, y)))
    return ours, min(theirs)


_FITS = {
    "c45": (_c45, "`C45Classifier`", "scikit-learn's tree"),
    "tuned": (_tuned, "self-tuning tree", "grid search"),
}


def fits(name: str, found: list[Table]) -> None:
    measure, ours, theirs = _FITS[name]
    print_row(["table", "rows × columns", f"{ours}, ms", f"{theirs}, ms", "ratio"], heading=True)
    ratios = []
    for table in found:
        if times := measure(table):
            ratios.append(times[1] / times[0])
            shape = "{:,} × {}".format(*table.X.shape)
            print_row([table.name, shape, *(f"{time:.1f}" for time in (*times, ratios[-1]))])
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}\n")


def _interfaces(kind: Any, table: Table) -> dict[str, float]:
    X, arrow, array = table.X, pa.table(table.X), table.ready()[0]
    model, on_array, row = kind().fit(X, table.y), kind().fit(array, table.y), arrow.to_pylist()[0]
    calls = {
        "fit, pandas": lambda: kind().fit(X, table.y),
        "fit, Arrow": lambda: kind().fit(arrow, table.y),
        "fit, array": lambda: kind().fit(array, table.y),
        "predict, pandas": lambda: model.predict(X),
        "predict, Arrow": lambda: model.predict(arrow),
        "predict, array": lambda: on_array.predict(array),
        "predict, one dict": lambda: model.predict(row),
        "explain, one dict": lambda: model.explain(row),
    }
    for name in [name for name in calls if not name.startswith("fit")]:
        calls[name]()
    return {name: milliseconds(call, 0.02) for name, call in calls.items()}


def sweep(found: list[Table]) -> None:
    """Every model through every interface: the geometric mean over every third table, in ms."""
    models = {
        True: ["C45Classifier", "TreeClassifier", "RuleClassifier", "KNNClassifier"],
        False: ["TreeRegressor", "LinearTreeRegressor", "KNNRegressor"],
    }
    times = pd.DataFrame(
        {"model": f"`{name}`", **_interfaces(getattr(hr, name), table)}
        for table in found[::3]
        for name in models[table.are_classes]
    )
    print_row(times.columns, heading=True)
    for name, row in times.groupby("model", sort=False).agg(statistics.geometric_mean).iterrows():
        print_row([name, *(f"{time:.3g}" for time in row)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="any of c45, tuned and sweep; by default all")
    parser.add_argument("--uci", type=Path, default=os.environ.get("HEDGEROW_UCI"))
    parser.add_argument("--tables", type=Path, default=os.environ.get("HEDGEROW_TABLES"))
    options = parser.parse_args()
    if not (options.uci or options.tables):
        parser.error("Give --uci or --tables.")
    warnings.simplefilter("ignore")
    print_machine()
    real = list(tables(options.uci, options.tables))
    for part in options.parts or [*_FITS, "sweep"]:
        sweep(real) if part == "sweep" else fits(part, real)
