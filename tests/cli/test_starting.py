"""What a command imports and compiles, and ``hedgerow compile``."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed

import hedgerow as hr
from hedgerow.datasets import example_path

PENGUINS = example_path("penguins")


def finished(*arguments, status=0, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def imported_by(*command):
    lines = finished("-X", "importtime", "-m", "hedgerow", *command).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}


HEAVY = {"numba", "pandas._libs", "scipy", "sklearn"}


@pytest.mark.parametrize(
    "name",
    [
        "TreeClassifier",
        "C45Classifier",
        "RuleClassifier",
        "KNNClassifier",
        "TreeRegressor",
        "LinearTreeRegressor",
        "KNNRegressor",
    ],
)
def test_a_few_rows_need_no_compiler_however_large_the_model(name, tmp_path):
    table, model, rows = mixed(40_000), tmp_path / "model", tmp_path / "rows.csv"
    target = "y" if "Classifier" in name else "size"
    getattr(hr, name)(**({"k": 9, "p": 2} if "KNN" in name else {})).fit(table, target).save(model)
    table[:5].to_csv(rows, index=False)
    assert not HEAVY & imported_by("predict", model, rows)
    assert not HEAVY & imported_by("explain", model, rows, "--row", 2)
    assert not HEAVY & imported_by("show", model)


def test_training_imports_neither_pandas_nor_scikit_learn():
    found = imported_by("train", PENGUINS, "--target", "species", "--no-score")
    assert "pyarrow.lib" in found
    assert not {"pandas._libs", "sklearn"} & found


def test_nothing_is_compiled_after_compile():
    assert " kernels for " in finished("-m", "hedgerow", "compile").stdout
    assert finished(Path(__file__).parents[1] / "all_uses.py").stdout == ""


def test_compile_says_when_it_cannot_keep_anything(tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "cache"
    error = finished("-m", "hedgerow", "compile", status=1, NUMBA_CACHE_DIR=folder).stderr
    assert error.startswith(f"error: Cannot write to {folder}")
    error = finished("-m", "hedgerow", "compile", status=1, NUMBA_DISABLE_JIT=1).stderr
    assert "NUMBA_DISABLE_JIT" in error
