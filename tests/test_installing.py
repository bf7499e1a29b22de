"""The package works when installed away from the checkout, even where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed

ROOT = Path(__file__).parents[1]


def sh(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def wheel(folder):
    sh(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_train_show_and_predict(source, tmp_path):
    site = tmp_path / "site"
    sh(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        site,
        source(tmp_path),
    )
    mixed(40).to_csv(tmp_path / "table.csv", index=False)
    # Files stand where caches would go, which stops even root from writing there.
    for folder in [tmp_path, *(path.parent for path in site.glob("hedgerow/**/__init__.py"))]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__")
    )
    options = {"cwd": tmp_path, "env": os.environ | blocked | {"PYTHONPATH": str(site)}}
    program = site / "bin" / "hedgerow"
    assert sh(
        sys.executable, "-c", "import hedgerow; print(hedgerow.__file__)", **options
    ).stdout.startswith(str(site))
    assert (
        "accuracy"
        in sh(
            program,
            "train",
            "table.csv",
            "--target",
            "y",
            "--model",
            "c45",
            "--folds",
            2,
            "-o",
            "m",
            **options,
        ).stdout
    )
    assert "A tree with" in sh(program, "show", "m", **options).stdout
    mixed(50_000).to_csv(tmp_path / "new.csv", index=False)
    scored = sh(program, "predict", "m", "new.csv", **options)
    assert (len(scored.stdout.splitlines()), scored.stderr.count("Compiling")) == (50_001, 1)
    sh(program, "export", "m", "-o", "m.py", "--verify", "table.csv", **options)
    sh(program, "report", "m", "-o", "m.html", **options)
    assert "Outlook" in sh(program, "demo", "tennis", **options).stdout
