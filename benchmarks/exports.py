"""Size and speed of exports: ``python benchmarks/exports.py [--old SRC] [--spark]``.

``--old`` names the ``src`` folder of an earlier release, whose ``verify`` is timed too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import print_row

import hedgerow as hr

_BY_HAND = """SELECT *, CASE
  WHEN a <= 0 AND b <= 0 AND shop IN ('north', 'east') THEN 'no'
  WHEN a <= 0 AND b <= 0 THEN 'yes'
  WHEN a <= 0 AND c <= 0 THEN 'no'
  WHEN a <= 0 THEN 'yes'
  WHEN d <= 0 AND plan = 'gold' THEN 'no'
  WHEN d <= 0 THEN 'yes'
  WHEN b <= 1 THEN 'no'
  ELSE 'yes' END AS prediction FROM data"""


def table_of(n_rows: int, missing: float = 0.02) -> pa.Table:
    """Six columns, whose target is what the hand-written query answers."""
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=n_rows).round(2) for name in "abcd"}
    columns["shop"] = random.choice(["north", "east", "south", "west"], n_rows)
    columns["plan"] = random.choice(["basic", "gold"], n_rows)
    with duckdb.connect() as database:
        database.register("data", pa.table(columns))
        y = database.execute(_BY_HAND).fetchnumpy()["prediction"]
    blanked = {
        name: pa.array(cells, mask=random.random(n_rows) < missing)
        for name, cells in columns.items()
    }
    return pa.table(blanked | {"y": y})


def models() -> dict[str, Any]:
    table = table_of(5_000, missing=0)
    return {
        "TreeClassifier": hr.TreeClassifier(max_leaves=8).fit(table, "y"),
        "C45Classifier": hr.C45Classifier().fit(table, "y"),
    }


def query_of(model: Any, dialect: str, folder: Path) -> str:
    model.export(folder / "model.sql", dialect=dialect)
    return (folder / "model.sql").read_text()


def fastest(work: Any) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_duckdb(folder: Path) -> None:
    database = duckdb.connect()
    database.from_arrow(table_of(1_000_000).drop_columns("y")).create("data")

    def seconds(query: str) -> float:
        return fastest(lambda: database.execute(f"CREATE OR REPLACE TABLE scored AS {query}"))

    by_hand = seconds(_BY_HAND)
    print_row(["a million DuckDB rows", "leaves", "lines", "characters", "s", "ratio"], True)
    print_row(["by hand", 8, _BY_HAND.count("\n") + 1, len(_BY_HAND), f"{by_hand:.3f}", 1])
    for name, model in models().items():
        taken = seconds(query := query_of(model, "duckdb", folder))
        sizes = model.n_leaves_, query.count("\n"), len(query)
        print_row([name, *sizes, f"{taken:.3f}", f"{taken / by_hand:.1f}"])


def in_spark(folder: Path) -> None:
    from pyspark.sql import SparkSession

    local = dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
    builder = SparkSession.builder.master("local[2]")
    spark = builder.config(map=local | {"spark.ui.enabled": "false"}).getOrCreate()
    pq.write_table(table := table_of(2_000_000), folder / "data.parquet")
    spark.read.parquet(str(folder / "data.parquet")).createOrReplaceTempView("data")
    print_row(["two million Spark rows", "s", "same count in every leaf"], True)
    for name, model in models().items():
        start, scored = time.perf_counter(), spark.sql(query_of(model, "spark", folder))
        counts = dict(scored.groupBy("leaf").count().collect())
        taken, expected = time.perf_counter() - start, np.unique_counts(model.apply(table))
        print_row([name, f"{taken:.1f}", counts == dict(zip(*expected, strict=True))])


def verify_times(folder: Path) -> dict[str, float]:
    table = table_of(100_000)
    return {
        f"{name}, {dialect if to == 'sql' else to}": fastest(
            partial(model.export, folder / "model", to, dialect=dialect, verify=table)
        )
        for name, model in models().items()
        for to, dialect in (("sql", "sqlite"), ("sql", "duckdb"), ("python", "sqlite"))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old")
    parser.add_argument("--spark", action="store_true")
    parser.add_argument("--verify-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", hr.Notice)
    with tempfile.TemporaryDirectory() as scratch:
        if options.verify_only:
            print(json.dumps(verify_times(Path(scratch))))
            return
        in_duckdb(Path(scratch))
        if options.spark:
            in_spark(Path(scratch))
        old = {}
        if options.old:
            command = [sys.executable, __file__, "--verify-only"]
            environment = os.environ | {"PYTHONPATH": options.old}
            old = json.loads(subprocess.check_output(command, env=environment))
        print_row(["verify on 100,000 rows", "s", "old s", "ratio"], True)
        for name, taken in verify_times(Path(scratch)).items():
            before = old.get(name, np.nan)
            print_row([name, f"{taken:.2f}", f"{before:.2f}", f"{taken / before:.2f}"])


if __name__ == "__main__":
    main()
