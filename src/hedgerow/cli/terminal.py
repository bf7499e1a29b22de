"""Results go to standard output. Notices and progress go to standard error."""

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

_PATIENCE = 1.0
"""Seconds before a piece of work gets a bar."""
_LOG_EVERY = 10.0
"""Seconds between lines of progress, where standard error is not a terminal."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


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
    """Shows the outermost piece of work, once it has gone on for a while."""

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
    item, timer = bar.add_task(title, total=total), threading.Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda amount: bar.advance(item, amount)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()


@contextmanager
def _log(title: str, total: float | None) -> Iterator[progress.Advance]:
    done, logged, lock = 0.0, time.monotonic(), threading.Lock()

    def advance(amount: float) -> None:
        nonlocal done, logged
        with lock:
            done += amount
            if time.monotonic() - logged > _LOG_EVERY:
                logged = time.monotonic()
                say(f"{title}: {min(done / total, 1):.0%}" if total else f"{title}: {done:,.0f}")

    yield advance
