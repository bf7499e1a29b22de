"""The command line's output: results to standard output, notices and progress to standard error."""

import json
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hedgerow._runtime import progress
from hedgerow.errors import Notice

_BAR_DELAY = 1.0
"""The seconds before a task gets a progress bar, so that quick tasks do not flicker."""
_LOG_EVERY = 10.0
"""Seconds between lines of progress, where standard error is not a terminal."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def json_text(value: object) -> str:
    return json.dumps(value, indent=2, default=str)


@contextmanager
def terminal() -> Iterator[None]:
    said: set[str] = set()

    def show_once(message: Warning | str, category: type[Warning], *_where: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"{'note' if issubclass(category, Notice) else 'warning'}: {message}")

    with (
        warnings.catch_warnings(),
        progress.reporting_to(_Bars().task),
        progress.announcing_compiles(say),
    ):
        warnings.simplefilter("always", Notice)
        warnings.showwarning = show_once  # type: ignore[assignment]
        yield


class _Bars:
    """A display of the progress of the outermost running task, once that has taken a while."""

    def __init__(self) -> None:
        self._busy = False

    @contextmanager
    def task(self, title: str, total: float | None) -> Iterator[progress.Advance]:
        if self._busy:
            yield progress.ignore
            return
        self._busy = True
        try:
            with (_bar if sys.stderr.isatty() else _log)(title, total) as advance:
                yield advance
        finally:
            self._busy = False


@contextmanager
def _bar(title: str, total: float | None) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    item = bar.add_task(title, total=total)
    timer = threading.Timer(_BAR_DELAY, bar.start)
    timer.start()
    try:
        yield lambda amount: bar.advance(item, amount)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()


@contextmanager
def _log(title: str, total: float | None) -> Iterator[progress.Advance]:
    done = 0.0
    logged = time.monotonic()
    lock = threading.Lock()

    def advance(amount: float) -> None:
        nonlocal done, logged
        with lock:
            done += amount
            if time.monotonic() - logged > _LOG_EVERY:
                logged = time.monotonic()
                say(f"{title}: {min(done / total, 1):.0%}" if total else f"{title}: {done:,.0f}")

    yield advance
