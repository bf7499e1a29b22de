"""Starting, compiling and stopping, as whole processes: ``python benchmarks/startup.py``.

Commands run on penguins unless they say otherwise. Arguments choose among the parts ``warm``,
``cold``, ``larger``, ``compiling`` and ``stopping``.
"""

import compileall
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from measure import print_machine, print_row
from workloads import trees

import hedgerow
from hedgerow.datasets import example_path

_HEDGEROW = [sys.executable, "-m", "hedgerow"]
_YARDSTICK = [sys.executable, "-c", "import sklearn.base"]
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


def _row(title: str, command: list[str], caches: Sequence[str | None] = (None,) * 3) -> None:
    """A run with each cache. The yardstick runs just before each, so both meet the same noise."""
    pairs = [(seconds(_YARDSTICK), seconds(command, cache)) for cache in caches]
    yardstick, time = map(statistics.median, zip(*pairs, strict=True))
    print_row([title, f"{time:.2f}", f"{time / yardstick:.2f}"])


def warm(folder: Path) -> None:
    model, table = str(folder / "model"), str(example_path("penguins"))
    train = [*_HEDGEROW, "train", table, "--target", "species"]
    seconds([*train, "-o", model])
    _row("`--help`", [*_HEDGEROW, "--help"])
    _row("`show`", [*_HEDGEROW, "show", model])
    _row("`predict`", [*_HEDGEROW, "predict", model, table])
    _row("`explain`", [*_HEDGEROW, "explain", model, table, "--row", "3"])
    _row("`train`", train)


def cold(folder: Path) -> None:
    train = [*_HEDGEROW, "train", str(example_path("penguins")), "--target", "species"]
    _row("`train`, empty cache", train, [str(folder / f"cache{run}") for run in range(3)])


def larger(folder: Path) -> None:
    X, y = trees.mixed(20_000)
    X.assign(y=y).to_csv(table := str(folder / "table.csv"), index=False)
    for model in "tree", "c45", "knn":
        command = [*_HEDGEROW, "train", table, "--target", "y", "--model", model]
        for state in "empty cache", "warm":
            _row(f"`train -m {model}`, 20,000 rows, {state}", command, [str(folder / model)])


def compiling(folder: Path) -> None:
    _row("`compile`", [*_HEDGEROW, "compile"], [str(folder / "all")])


def stopping(_folder: Path) -> None:
    for name, work in _LONG_WORK.items():
        longest = max(seconds_to_stop(work, delay) for delay in (1, 4))
        print_row([f"from Ctrl-C to exit, {name} on 3,000,000 rows", f"{longest:.2f}", ""])


_PARTS = {part.__name__: part for part in (warm, cold, larger, compiling, stopping)}

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    compileall.compile_dir(hedgerow.__path__[0], quiet=1)  # as pip does
    print_machine()
    print_row(["command", "seconds", "times `import sklearn.base`"], heading=True)
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in sys.argv[1:] or _PARTS:
            _PARTS[chosen](Path(temporary))
