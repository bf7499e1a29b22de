"""Reading a million rows and scoring ten million: ``python benchmarks/large_files.py``.

Given the ``src`` folder of another version, it scores with that too, using a model that the other
version trained, and checks that the two write the same bytes. It needs Linux or macOS.
"""

import filecmp
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measure import in_own_process, print_machine, print_row, timed
from workloads import trees

import hedgerow as hr
from hedgerow.codebook import Hints, learn

_READERS = {
    "`pandas.read_csv`": pd.read_csv,
    "read and encode": lambda path: learn(hr.read_table(path), None, None, Hints()),
}


def command(source: str | None, *arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a whole process."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "hedgerow", *map(str, arguments)],
        env=os.environ | ({"PYTHONPATH": source} if source else {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise AssertionError(f"{arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 977)


def write_files(folder: Path) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    X, y = trees.mixed(1_000_000)
    X.to_csv(folder / "million.csv", index=False)
    X[:100_000].assign(y=y[:100_000]).to_csv(folder / "training.csv", index=False)
    header, _, body = (folder / "million.csv").read_bytes().partition(b"\n")
    with (folder / "ten.csv").open("wb") as ten:
        ten.writelines([header + b"\n", *[body] * 10])


def score(folder: Path, other: str | None) -> None:
    versions = {"this version": None} | ({"the other": other} if other else {})
    model, training = folder / "model", folder / "training.csv"
    command(other, "train", training, "--target", "y", "--no-score", "-o", model)
    for source in versions.values():  # to fill the kernel cache
        command(source, "predict", model, training, "-o", folder / "first.csv")
    for kind in "csv", "parquet":
        for name, source in versions.items():
            output = folder / f"{name}.{kind}"
            seconds, peak = command(source, "predict", model, folder / "ten.csv", "-o", output)
            title = f"10,000,000 rows: `hedgerow predict` to {kind}, {name}"
            print_row([title, f"{seconds:.2f}", f"{peak:.0f}"])
    with (ours := folder / "this version.csv").open("rb") as scored:
        if sum(1 for _ in scored) != 10_000_001:
            raise AssertionError("Rows were lost.")
    if other and not filecmp.cmp(ours, folder / "the other.csv", shallow=False):
        raise AssertionError("The versions wrote different files.")


def main(other: str | None = None) -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        in_own_process(__file__, "write", name)
        print_row(["16 columns", "seconds", "peak MB"], heading=True)
        for reader in _READERS:
            found = in_own_process(__file__, reader, name)
            title = f"1,000,000 rows: {reader}"
            print_row([title, f"{found['seconds']:.2f}", f"{found['megabytes']:.0f}"])
        score(Path(name), other)


def one(work: str, folder: Path) -> dict[str, float] | None:
    if work == "write":
        return write_files(folder)
    return timed(lambda: _READERS[work](folder / "million.csv"), 6)[1]


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(one(sys.argv[1], Path(sys.argv[2]))))
    else:
        main(*sys.argv[1:])
