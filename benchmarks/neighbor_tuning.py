"""Self-tuning neighbours against a random forest: ``python benchmarks/neighbor_tuning.py``.

It takes the tables of 1,000 rows or more from the folders that docs/accuracy.md describes.
hedgerow gets each table as it is. The forest of 100 trees gets a ready array, and all the cores.
"""

import argparse
import os
import statistics
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import print_machine, print_row, timed
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import hedgerow as hr

_FEWEST_ROWS = 1_000


def tables(uci: Path | None, folder: Path | None) -> Iterator[tuple[str, pa.Table]]:
    """Each table's name and rows. The target is the last column."""
    for path in sorted(uci.glob("*/data.arff.gz")) if uci else ():
        yield path.parent.name, hr.read_table(path)
    for path in sorted(folder.glob("*.parquet")) if folder else ():
        yield path.stem, pq.read_table(path).drop(["fold"])


def compare(table: pa.Table, are_classes: bool, budget: float) -> list[float]:
    """Seconds for hedgerow and then the forest: to fit, to predict every row, and one row."""
    target = table.column_names[-1]
    ours = hr.KNNClassifier() if are_classes else hr.KNNRegressor()
    forest = (RandomForestClassifier if are_classes else RandomForestRegressor)(n_jobs=-1)
    array = np.nan_to_num(ours.fit(table, target).codebook_.encode(table), nan=-1)
    y = np.array(table[target].to_pylist())
    y = np.unique(y, return_inverse=True)[1] if are_classes else y
    row = table.slice(0, 1).to_pylist()[0]
    ours.predict(table)
    works = [
        (lambda: ours.fit(table, target), budget),
        (lambda: forest.fit(array, y), budget),
        (lambda: ours.predict(table), budget / 4),
        (lambda: forest.predict(array), budget / 4),
        (lambda: ours.predict(row), budget / 4),
        (lambda: forest.predict(array[:1]), budget / 4),
    ]
    return [timed(*work)[1]["seconds"] for work in works]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uci", type=Path, default=os.environ.get("HEDGEROW_UCI"))
    parser.add_argument("--tables", type=Path, default=os.environ.get("HEDGEROW_TABLES"))
    parser.add_argument("--numeric", action="store_true", help="time the regressors instead")
    parser.add_argument("--only", nargs="+", help="run only these tables")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each fit's repeats")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = options.tables and options.tables / ("numeric" if options.numeric else "rare")
    print_machine()
    works = ["fit", "predict", "one row"]
    print_row(["table", "size", *(f"{work}, ms: ours, forest" for work in works)], heading=True)
    ratios = []
    for name, table in tables(None if options.numeric else options.uci, folder):
        if len(table) >= _FEWEST_ROWS and name in (options.only or [name]):
            times = 1000 * np.reshape(compare(table, not options.numeric, options.budget), (-1, 2))
            ratios.append(times[:, 1] / times[:, 0])
            cells = [f"{ours:,.2f}, {forest:,.2f}" for ours, forest in times]
            print_row([name, f"{len(table):,} x {table.num_columns - 1}", *cells])
    means = [f"{statistics.geometric_mean(each):.2f}" for each in np.transpose(ratios)]
    print_row(["times as fast, geometric mean", "", *means])


if __name__ == "__main__":
    main()
