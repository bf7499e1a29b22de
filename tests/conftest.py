import os
from dataclasses import dataclass
from pathlib import Path

import pytest

import hedgerow as hr
from hedgerow._runtime import jit
from hedgerow.cli import run

jit.expect(float("inf"))  # test the compiled kernels; test_kernels.py covers the plain ones


def pytest_generate_tests(metafunc):
    """A test that takes ``uci`` runs on each folder of the tables named by HEDGEROW_UCI."""
    if "uci" in metafunc.fixturenames:
        root = os.environ.get("HEDGEROW_UCI")
        folders = sorted(path.parent for path in Path(root).glob("*/data.arff.gz")) if root else []
        absent = pytest.param(
            None, marks=pytest.mark.skip("HEDGEROW_UCI does not name the UCI tables")
        )
        metafunc.parametrize(
            "uci", [pytest.param(folder, id=folder.name) for folder in folders] or [absent]
        )


@pytest.fixture(scope="session")
def penguins():
    return hr.load_example("penguins")


@pytest.fixture(scope="session")
def tennis():
    return hr.load_example("tennis")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. ``fails=None`` allows either end."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        capfd.readouterr()
        outcome = Outcome(run(list(map(str, arguments))), *capfd.readouterr())
        assert fails in (None, bool(outcome.status)), outcome.err
        return outcome

    return command
