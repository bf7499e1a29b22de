"""The regression trees' speed and memory: ``python benchmarks/regression.py [--tables FOLDER]``."""

import argparse
import json
import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import in_own_process, print_machine, print_row, timed
from workloads import trees

_ROUNDS = 3
"""The contenders take turns, so that a slow spell of the machine does not fall on one alone."""


def generated(kind: str, n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, Any]:
    """A workload's features, with a target of steps, slopes and noise."""
    X, labels = getattr(trees, kind)(n_rows, seed)
    numbers = X.select_dtypes("number").iloc[:, :3]
    slopes = ((numbers - numbers.mean()) / numbers.std()).fillna(0).sum(axis=1).to_numpy()
    return X, 2.0 * labels + slopes + np.random.default_rng(seed).normal(size=n_rows)


def fitted(who: str, X: pd.DataFrame, y: Any) -> Any:
    """Scikit-learn is given codes for strings, made before its clock starts."""
    if who == "cubist":
        from cubist import Cubist

        return Cubist().fit(X.add_prefix("x_"), y)  # it cannot have a column called y
    if who == "scikit-learn":
        from sklearn.tree import DecisionTreeRegressor

        return DecisionTreeRegressor(min_samples_leaf=5).fit(X, y)
    import hedgerow as hr

    return getattr(hr, who)().fit(X, y)


def one(who: str, source: str, n_rows: str) -> dict[str, float]:
    warnings.simplefilter("ignore")
    if Path(source).is_dir():
        frames = [
            pd.read_parquet(path).drop(columns="fold") for path in Path(source).glob("*.parquet")
        ]
        frames = [
            frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))
            for frame in frames
        ]
        tables = [(frame.iloc[:, :-1], frame.iloc[:, -1].astype(float)) for frame in frames]
    else:
        tables = [generated(source, int(n_rows))]
    if who == "cubist":  # it crashes on some tables' own category names

        def plain(x: pd.Series) -> pd.Series:
            return (
                x
                if x.dtype.kind in "fi"
                else pd.Series([f"c{code}" for code in x.factorize()[0]], dtype=object)
            )

        tables = [(X.apply(plain), y) for X, y in tables]
    if who == "scikit-learn":
        tables = [
            (X.apply(lambda x: x if x.dtype.kind in "fi" else x.factorize()[0]), y)
            for X, y in tables
        ]
    for X, y in tables:
        fitted(who, X[:20_000], y[:20_000]) if who.endswith("Regressor") else None
    figures = timed(lambda: [fitted(who, X, y) for X, y in tables], 3, least_runs=3)[1]
    return figures | {"table": sum(8 * X.size for X, _ in tables) / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, default=os.environ.get("HEDGEROW_TABLES"))
    parser.add_argument("--only", nargs="+", help="time only these contenders")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(one(*options.one)))
        return
    ours = ["TreeRegressor", "LinearTreeRegressor"]
    cases = [
        ("numeric", 200_000, [*ours, "scikit-learn"]),
        ("mixed", 200_000, [*ours, "scikit-learn"]),
    ]
    cases += [("mixed", 20_000, ours), ("mixed", 2_000_000, ours), ("numeric", 2_000_000, ours)]
    if options.tables:
        cases.append((options.tables / "numeric", 0, ours + ["cubist"] * bool(find_spec("cubist"))))
    print_machine()
    print_row(["table", "model", "seconds", "memory over the table's"], heading=True)
    for source, n_rows, contenders in cases:
        runs = {who: [] for who in contenders if who in (options.only or contenders)}
        for _ in range(_ROUNDS if n_rows <= 200_000 else 1):
            for who, own in runs.items():
                own.append(in_own_process(__file__, "--one", who, str(source), str(n_rows)))
        name = f"{source}, {n_rows:,} rows" if n_rows else "the real tables, in all"
        for who, own in runs.items():
            found = pd.DataFrame(own).median()
            print_row([name, who, f"{found.seconds:.3g}", f"{found.megabytes / found.table:.1f}"])


if __name__ == "__main__":
    main()
