"""Reading a million rows and scoring ten million: ``python benchmarks/large_files.py``."""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measure import in_own_process, megabytes, print_machine, print_row, timed
from workloads import trees

import hedgerow as hr
from hedgerow.cli import run
from hedgerow.codebook import Hints, learn


def one(work: str, folder: Path) -> dict[str, float]:
    if work == "pandas.read_csv":
        return timed(lambda: pd.read_csv(folder / "million.csv"), 6)[1]
    if work == "read and encode":
        return timed(lambda: learn(hr.read_table(folder / "million.csv"), None, None, Hints()), 6)[
            1
        ]
    start = time.perf_counter()
    if run(
        [
            "predict",
            str(folder / "model"),
            str(folder / "ten.csv"),
            "-o",
            str(folder / f"out.{work}"),
        ]
    ):
        raise AssertionError("Scoring failed.")
    figures = {"seconds": time.perf_counter() - start, "megabytes": megabytes("VmHWM")}
    with (folder / "out.csv").open("rb") as scored:
        if (
            sum(block.count(b"\n") for block in iter(lambda: scored.read(1 << 24), b""))
            != 10_000_001
        ):
            raise AssertionError("Rows were lost.")
    return figures


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder, (X, y) = Path(name), trees.mixed(1_000_000)
        X.to_csv(folder / "million.csv", index=False)
        hr.TreeClassifier().fit(X[:100_000], y[:100_000]).save(folder / "model")
        header, _, body = (folder / "million.csv").read_bytes().partition(b"\n")
        with (folder / "ten.csv").open("wb") as ten:
            ten.writelines([header + b"\n", *[body] * 10])
        print_row(["16 columns", "seconds", "peak MB"], heading=True)
        titles = {
            "pandas.read_csv": "1,000,000 rows: `pandas.read_csv`",
            "read and encode": "1,000,000 rows: read and encode",
        }
        titles |= {
            kind: f"10,000,000 rows: `hedgerow predict` to {kind}, whole process"
            for kind in ("csv", "parquet")
        }
        for work, title in titles.items():
            figures = in_own_process(__file__, work, name)
            print_row([title, f"{figures['seconds']:.2f}", f"{figures['megabytes']:.0f}"])


if __name__ == "__main__":
    print(json.dumps(one(sys.argv[1], Path(sys.argv[2])))) if sys.argv[1:] else main()
