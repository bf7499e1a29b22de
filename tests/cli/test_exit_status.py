"""The exit status and the message when a write fails, a pipe closes or the user slips."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow as hr
from hedgerow.datasets import example_path

PENGUINS = example_path("penguins")
HEDGEROW = [sys.executable, "-m", "hedgerow"]
POSIX = pytest.mark.skipif(os.name == "nt", reason="needs POSIX's signals, pipes and limits")
BUFFERING = pytest.mark.parametrize("unbuffered", ["", "1"])


@pytest.fixture(autouse=True)
def model(penguins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hr.ID3Classifier().fit(penguins, "species").save("model")


def after(setup, *arguments, **options):
    """Run the command line in a new process, after some lines of Python."""
    code = f"{setup}\nfrom hedgerow.cli import main\nmain()"
    command = [sys.executable, "-B", "-c", code, *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)


@POSIX
@BUFFERING
@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "model", PENGUINS],
        ["predict", "model", PENGUINS, "--format", "jsonl"],
        ["predict", "model", PENGUINS, "--format", "parquet"],
        ["show", "model"],
    ],
)
def test_output_that_is_cut_short_is_an_error(arguments, unbuffered, monkeypatch):
    """The limit falls within the last write, after which no other write could fail."""
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    size = len(subprocess.run([*HEDGEROW, *arguments], capture_output=True, check=True).stdout) - 2
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    with Path("out").open("wb") as file:
        done = after(limit, *arguments, stdout=file)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "error: File too large.")
    assert "Traceback" not in done.stderr


def into_a_closed_pipe(*arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        done = subprocess.run([*HEDGEROW, *arguments], stdout=pipe, stderr=pipe, check=False)
    return done.returncode


@POSIX
@BUFFERING
def test_a_closed_pipe_changes_neither_the_status_nor_the_files(penguins, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    table = penguins.to_pandas()
    table[table["species"] == "Gentoo"].to_csv("new.csv", index=False)
    assert into_a_closed_pipe("drift", "model", "new.csv") == 3
    assert into_a_closed_pipe("drift", "model", PENGUINS, "--json") == 0
    assert into_a_closed_pipe("show", "model", "--typo") == 2
    tennis = example_path("tennis")
    assert into_a_closed_pipe("train", tennis, "-t", "PlayTennis", "-m", "id3", "-o", "new") == 0
    assert hr.load("new").n_leaves_ == 5


@POSIX
@pytest.mark.parametrize("module", ["cyclopts", "numpy", "hedgerow.dispatch"])
def test_ctrl_c_during_an_import(module):
    """An extension module turns whatever interrupts its loading into an ImportError."""
    interrupting = f"""if 1:
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt(event, details):
            if event == "import" and details[0] == {module!r}:
                try:
                    signal.raise_signal(signal.SIGINT)
                except KeyboardInterrupt:
                    raise ImportError from None
        sys.addaudithook(interrupt)"""
    done = after(interrupting, "show", "model")
    assert done.returncode == 128 + signal.SIGINT
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("predict model --intervl 0.9 data.csv", "--intervl. Did you mean --interval?"),
        ("predict --intervl 0.9 model data.csv", "--intervl"),
        ("predict model data.csv --intervl 0.9", "--intervl. Did you mean --interval?"),
        ("drift model --jsn data.csv", "--jsn"),
        ("report model -o page.html --jbs 2", "--jbs"),
        ("train --max-dept 3 data.csv -t y", "--max-dept"),
        ("predict model data.csv --reasons 0.9", "does not take '0.9' after --reasons."),
        ("predict model data.csv more.csv", "does not take 'more.csv'."),
    ],
)
def test_a_mistyped_option_is_named(command, words, cli):
    done = cli(*command.split(), fails=True)
    assert done.status == 2
    assert words in done.err
