"""Training and scoring on a local cluster of two processes: ``python benchmarks/cluster.py``."""

import argparse
import logging
import os
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import run
from typing import Any

import dask
import dask.dataframe as dd
import psutil
from distributed import Client
from measure import megabytes, print_machine, print_row, reset_peak
from workloads import trees

import hedgerow as hr
from hedgerow._runtime import progress

_WORKERS, _MEMORY = 2, 900_000_000
_FILE_ROWS = 200_000


def cluster(memory: int | str) -> Client:
    return Client(
        n_workers=_WORKERS,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )


def write_files(folder: str, name: str, n_files: int) -> None:
    Path(folder).mkdir()
    for number in range(n_files):
        X, y = trees.WORKLOADS[name](_FILE_ROWS, seed=100 + number)
        X.assign(y=y).to_parquet(
            Path(folder, f"{number:04}.parquet"), use_dictionary=name != "numeric"
        )


def measured(work: Callable[[], Any]) -> tuple[Any, float, list[tuple[str, float]], float]:
    """The result, the seconds, each pass with its seconds, and the bytes sent on loopback."""
    passes = []

    @contextmanager
    def listener(title: str, _total: float | None) -> Iterator[progress.Advance]:
        begun = time.perf_counter()
        yield lambda _amount: None
        if title != "Growing the tree" or time.perf_counter() - begun > 0.1:
            passes.append((title, time.perf_counter() - begun))

    def sent() -> int:
        """Dask's own count leaves out its shuffle."""
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    before, start = sent(), time.perf_counter()
    with progress.reporting_to(listener):
        result = work()
    return result, time.perf_counter() - start, passes, sent() - before


def agreement(_folder: str, _kind: Any) -> None:
    warnings.filterwarnings("ignore", "Sending large graph")  # these tables start in the client
    print_row(["200,000 rows, 20,000 to a task", "model", "local", "cluster"], heading=True)
    with cluster("auto"), dask.config.set({"hedgerow.rows-per-task": 20_000}):
        for name, table in trees.WORKLOADS.items():
            (X, y), new = table(), table(seed=1)
            spread = dd.from_pandas(X.assign(y=y), npartitions=4)
            for kind in (hr.C45Classifier, hr.TreeClassifier):
                print_row(
                    [
                        name,
                        kind.__name__,
                        *(
                            f"{model.score(*new):.2%}"
                            for model in (kind().fit(X, y), kind().fit(spread, "y"))
                        ),
                    ]
                )


def overhead(folder: str, kind: Any) -> None:
    write_files(f"{folder}/fits", "numeric", 10)
    kind().fit(dd.read_parquet(f"{folder}/fits").partitions[:2].compute(), "y")  # warm
    start = time.perf_counter()
    kind().fit(dd.read_parquet(f"{folder}/fits").compute(), "y")
    local = time.perf_counter() - start
    print_row(
        ["2,000,000 numeric rows, from Parquet", "seconds", "against local", "passes", "MB moved"],
        heading=True,
    )
    print_row(["local, 2 threads", f"{local:.1f}", "", "", ""])
    with cluster("auto"):
        for title, rows in (
            ("warm-up", 20_000),
            ("cluster, default settings", None),
            ("cluster, 250,000 rows to a task", 250_000),
        ):
            files = dd.read_parquet(f"{folder}/fits")
            files = files.partitions[:2] if title == "warm-up" else files
            with dask.config.set({"hedgerow.rows-per-task": rows}):
                _, seconds, passes, moved = measured(lambda files=files: kind().fit(files, "y"))
            if title != "warm-up":
                print_row(
                    [
                        title,
                        f"{seconds:.1f}",
                        f"{seconds / local:.1f}×",
                        len(passes),
                        f"{moved / 1e6:.0f}",
                    ]
                )


def beyond_memory(folder: str, kind: Any) -> None:
    n_files = -(-3 * _WORKERS * _MEMORY // (_FILE_ROWS * 21 * 8))
    write_files(f"{folder}/large", "numeric", n_files)
    size = sum(file.stat().st_size for file in Path(folder, "large").iterdir())
    print_row(
        [
            f"{n_files * _FILE_ROWS:,} rows, {size / 1e9:.1f} GB, "
            f"on {_WORKERS} workers of {_MEMORY / 1e9} GB",
            "",
        ],
        heading=True,
    )
    with cluster(_MEMORY) as client:
        reset_peak()
        files, workers = dd.read_parquet(f"{folder}/large"), client.run(os.getpid)
        model, seconds, passes, moved = measured(lambda: kind().fit(files, "y"))
        print_row(
            [
                f"`{kind.__name__}.fit`",
                f"{seconds:.0f} s, {len(passes)} passes, {moved / 1e9:.2f} GB moved",
            ]
        )
        by_step = defaultdict(list)
        for title, taken in passes:
            by_step[title.partition(" level")[0].lower()].append(taken)
        for step, times in by_step.items():
            print_row([f"of which: {step} ({len(times)})", f"{sum(times):.0f} s"])
        print_row(
            [
                "the tree",
                f"{model.n_leaves_:,} leaves, {model.score(*trees.numeric(seed=1)):.1%} "
                "right on new rows",
            ]
        )
        counts, seconds, _, _ = measured(lambda: model.predict(files).value_counts().compute())
        print_row([f"`predict`, {counts.sum():,} rows", f"{seconds:.0f} s"])
        print_row(
            ["peak memory of the client, with the scheduler in it", f"{megabytes('VmHWM'):.0f} MB"]
        )
        print_row(
            ["workers restarted", len(set(workers.values()) - set(client.run(os.getpid).values()))]
        )


_PARTS = {part.__name__: part for part in (agreement, overhead, beyond_memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=_PARTS, help="by default each, in a process of its own"
    )
    parser.add_argument("--model", default="C45Classifier", help="the classifier that is timed")
    options = parser.parse_args()
    if part := options.part:
        with tempfile.TemporaryDirectory() as scratch:
            _PARTS[part](scratch, getattr(hr, options.model))
        print()
    else:
        print_machine()
        for part in _PARTS:
            run([sys.executable, __file__, part, "--model", options.model], check=True)
