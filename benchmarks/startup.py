"""Starting, compiling and stopping, as whole processes: ``python benchmarks/startup.py``."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_machine, print_row
from workloads import trees

from hedgerow.datasets import example_path

_HEDGEROW = [sys.executable, "-m", "hedgerow"]
_LONG_WORK = {
    "fit": (
        "model = hr.C45Classifier().fit(X[:50_000], y[:50_000]); print(flush=True); model.fit(X, y)"
    ),
    "search": (
        "index = hr.NeighborIndex(X[:500_000]); index.query(X[:999]); "
        "print(flush=True); index.query(X)"
    ),
}


def seconds(command: list[str], cache: str | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(
        command,
        env=os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {}),
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start


def seconds_to_stop(work: str, delay: float) -> float:
    rows = "X = np.random.default_rng(0).random((3_000_000, 20)); y = X[:, :9].sum(axis=1) > 4.5"
    command = [sys.executable, "-c", f"import numpy as np, hedgerow as hr; {rows}; {work}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(delay)
        start = time.perf_counter()
        child.send_signal(signal.SIGINT)
        if b"KeyboardInterrupt" not in child.communicate()[1]:
            raise AssertionError("The work was over before Ctrl-C.")
        return time.perf_counter() - start


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    print_machine()
    print_row(["command", "empty cache", "warm"], heading=True)
    with tempfile.TemporaryDirectory() as folder:
        X, y = trees.mixed(20_000)
        X.assign(y=y).to_csv(table := f"{folder}/table.csv", index=False)
        commands = {
            "`import hedgerow`": [sys.executable, "-c", "import hedgerow"],
            "`hedgerow --help`": [*_HEDGEROW, "--help"],
            "`hedgerow demo tennis`": [*_HEDGEROW, "demo", "tennis"],
            "`hedgerow train`, penguins": [
                *_HEDGEROW,
                "train",
                str(example_path("penguins")),
                "--target",
                "species",
            ],
            "`hedgerow compare`, 20,000 rows, 2 folds": [
                *_HEDGEROW,
                "compare",
                table,
                "--target",
                "y",
                "--folds",
                "2",
            ],
        }
        for number, (title, command) in enumerate(commands.items()):
            cache = str(Path(folder, str(number)))
            cold = seconds(command, cache)
            warm = statistics.median(seconds(command, cache) for _ in range(3))
            print_row([title, f"{cold:.2f} s", f"{warm:.2f} s"])
    for name, work in _LONG_WORK.items():
        print_row(
            [
                f"from Ctrl-C to exit, {name} on 3,000,000 rows",
                "",
                f"{max(seconds_to_stop(work, delay) for delay in (1, 4)):.2f} s",
            ]
        )


if __name__ == "__main__":
    main()
