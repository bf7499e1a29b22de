"""Threads for kernels that release the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

from hedgerow.errors import HedgerowError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_THREADS = 200_000
"""Below this many cells of work, starting threads costs more than they save."""

_limiting = threading.Lock()
_limits: list[Any] = []
"""One limit on BLAS, repeated for each job that needs it now."""


@cache
def _usable_cores() -> int:
    import joblib

    return joblib.cpu_count()  # heeds affinity masks and container quotas


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise HedgerowError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """The number of threads for ``n_jobs``. None and -1 mean all usable cores, -2 all but one."""
    check_jobs(n_jobs)
    if n_jobs is None:
        return _usable_cores()
    return int(n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs))


class ThreadPool:
    """The threads of one job. They end with it, so a forked process inherits none.

    With one thread, or little work, tasks run in the caller's thread.
    """

    def __init__(self, n_jobs: int | None = 1, cells: float = float("inf")) -> None:
        check_jobs(n_jobs)
        self.size = thread_count(n_jobs) if cells >= _WORTH_THREADS else 1
        self._pool = ThreadPoolExecutor(self.size, "hedgerow") if self.size > 1 else None
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._ended = True
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, task: Callable[[Item], Result], item: Item) -> Future[Result]:
        if self._pool:
            return self._pool.submit(task, item)
        future: Future[Result] = Future()
        future.set_result(task(item))
        return future

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run a task on each item, and return the results in order or raise the earliest error.

        The calling thread works too, and so never waits for a thread to wake.
        """
        jobs = list(items)
        if not self._pool or len(jobs) == 1:
            return [task(job) for job in jobs]
        waiting = deque(range(len(jobs)))
        results = {}
        errors = dict[int, Exception]()

        def work(_thread: int) -> None:
            with suppress(IndexError):  # no job is left
                while not (errors or self._ended):
                    index = waiting.popleft()
                    try:
                        results[index] = task(jobs[index])
                    except Exception as error:
                        errors[index] = error

        self.together(work)
        if errors:
            raise errors[min(errors)]
        self.check()
        return [results[index] for index in range(len(jobs))]

    def map_evenly(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run a task on each of many small items, handing them to the threads in runs."""

        def do_run(run: slice) -> list[Result]:
            self.check()
            return [task(item) for item in items[run]]

        runs = slices(len(items), len(items) // (16 * self.size) + 1)
        return [result for results in self.map(do_run, runs) for result in results]

    def together(self, task: Callable[[int], object]) -> None:
        """Run one short task per thread, given its number. The caller does any that would wait."""
        futures = [self.submit(task, thread) for thread in range(1, self.size)]
        task(0)
        for thread, future in enumerate(futures, 1):
            if future.cancel():
                task(thread)
            else:
                future.result()

    def check(self) -> None:
        """Raise ``CancelledError`` if the pool has ended, so that Ctrl-C stops a long task."""
        if self._ended:
            raise CancelledError


@contextmanager
def in_background(task: Callable[[Item], object]) -> Iterator[Callable[[Item], None]]:
    """Yield a function that runs ``task`` on an item in another thread, one item at a time."""
    running: list[Future[object]] = []

    def finish() -> None:
        while running:
            running.pop().result()

    def start(item: Item) -> None:
        finish()
        running.append(thread.submit(task, item))

    with ThreadPoolExecutor(1, "hedgerow") as thread:
        yield start
        finish()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_on_one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, since its idle threads spin on cores that a pool needs."""
    with _limiting:  # jobs share one limit, since two at once could restore each other's
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _limiting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def slices(total: int, size: int) -> list[slice]:
    """Cut ``range(total)`` into pieces of at most ``size``."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
