"""Running a pass over the partitions. Dask schedules it, and redoes what a lost worker held."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, TypeVar

import dask
import numpy as np
from dask.base import persist
from dask.delayed import delayed
from dask.sizeof import sizeof
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, as_completed, get_client, metrics
from numpy.typing import NDArray

from hedgerow._runtime.progress import task
from hedgerow.distributed.memory import MemoryMonitor
from hedgerow.errors import HedgerowError, quietly

Lazy = Any
"""A ``dask.delayed`` value."""

Holder = TypeVar("Holder", bound=type)

_WORKING_COPIES = 6
"""The number of copies of its rows, roughly, that a worker holds while it grows a subtree."""
_SHARE_OF_MEMORY = 0.15
"""The share of a worker's memory for running tasks. Results may fill 70%, and 95% is fatal."""
_MOST_BYTES = 1 << 30
"""The most bytes of rows in one task, which also applies if the workers have no memory limit."""
_POLL_SECONDS = 1.0
_ADVICE = (
    "The likeliest cause is lack of memory: give each worker more, or lower "
    "hedgerow.rows-per-task in Dask's configuration. The workers' logs say more."
)


def client() -> Client | None:
    """The current Dask client, or None if work goes to Dask's default scheduler."""
    try:
        return get_client()
    except ValueError:
        return None


def with_known_size(kind: Holder) -> Holder:
    """Tell Dask how to measure a dataclass of arrays, so that it spills them to disk in time."""
    sizeof.register(kind)(lambda value: sum(map(sizeof, vars(value).values())))
    return kind


def runs_within(sizes: NDArray[np.number], most: float) -> list[range]:
    """Split consecutive items into ranges whose sizes add up to at most ``most``.

    An item that alone exceeds ``most`` gets a range to itself.
    """
    starts = [0]
    load = 0
    for index, size in enumerate(sizes.tolist()):
        if load and size and load + size > most:
            starts.append(index)
            load = 0
        load += size
    return [range(*ends) for ends in pairwise([*starts, len(sizes)])]


class _Call:
    """A function bound to its keyword arguments, which runs with notices silenced.

    Binding the arguments keeps Dask from searching them for its own collections.
    """

    def __init__(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        self._function = function
        self._settings = settings
        self.__name__ = function.__name__.strip("_")

    def __call__(self, *arguments: Any) -> Any:
        with quietly():
            return self._function(*arguments, **self._settings)


def later(function: Callable[..., Any], *lazy: Any, **settings: Any) -> Lazy:
    """Make a Dask task that calls ``function`` on the results of ``lazy``, with ``settings``."""
    return delayed(_Call(function, settings), pure=False)(*lazy)


def _same(value: Any) -> Any:
    return value


def shared(value: Any) -> Lazy:
    """Wrap a value that many tasks need in a task of its own, so that it is sent only once."""
    return later(_same, value=value)


def reduced(
    merge: Callable[..., Any], parts: Sequence[Lazy], fan_in: int = 8, **settings: Any
) -> Lazy:
    """Merge lazy parts into one, ``fan_in`` at a time, and always in the same order."""
    while len(parts) > 1:
        parts = [
            later(merge, list(parts[start : start + fan_in]), **settings)
            for start in range(0, len(parts), fan_in)
        ]
    return parts[0]


def added_by_key(parts: list[dict[int, NDArray[Any]]]) -> dict[int, NDArray[Any]]:
    """Add up the arrays that several parts hold under each key."""
    return {key: np.sum([part[key] for part in parts], axis=0) for key in parts[0]}


def compute_sum(title: str, parts: Sequence[Lazy], fan_in: int = 8) -> Any:
    """Compute the sum of lazy arrays, showing progress under ``title``."""
    return compute(title, reduced(sum, parts, fan_in), parts)


def _nothing(_part: Any) -> None:
    return None


def compute(title: str, result: Any, steps: Sequence[Lazy]) -> Any:
    """Compute a lazy value or a list of them, counting ``steps`` as progress."""
    connected = client()
    whole = later(_same, result)
    if connected is None:
        return whole.compute()
    # A worker that dies now cannot confirm the plugin, but its replacement still gets it.
    with suppress(OSError):
        connected.register_plugin(MemoryMonitor())
    futures = connected.compute([whole, *(later(_nothing, step) for step in steps)])
    try:
        with task(title, len(futures)) as advance, watching(connected, futures) as progressed:
            for future in as_completed(futures):
                if future.status in ("error", "cancelled"):
                    future.result()  # raises a task's error at once
                progressed()
                advance(1)
            return futures[0].result()
    finally:
        for future in futures:
            future.release()


@contextmanager
def watching(connected: Client, futures: Sequence[Any]) -> Iterator[Callable[[], None]]:
    """Raise an error, instead of waiting for ever, if the cluster cannot finish these futures.

    Dask gives up only on a task that was running on each of several workers as they died. It waits
    for ever if no worker is left, and a local cluster stops replacing workers that die repeatedly.
    Call the function that this yields whenever a step is done.
    """
    watchdog = _Watchdog(connected, futures)
    watchdog.start()
    try:
        yield watchdog.progressed
    except KilledWorker as error:
        raise HedgerowError(f"Workers kept dying on one task. {_ADVICE}") from error
    except (CancelledError, RuntimeError, OSError) as error:
        # A shuffle that loses a worker at the wrong moment fails with one of these.
        if failure := watchdog.failure or watchdog.cause_of_failure():
            raise HedgerowError(failure) from error
        raise
    finally:
        watchdog.stopped.set()


class _Watchdog(threading.Thread):
    """A thread that polls the scheduler, and cancels the futures if the workers cannot finish."""

    def __init__(self, connected: Client, futures: Sequence[Any]) -> None:
        super().__init__(daemon=True)
        self._client = connected
        self._futures = futures
        self._timeout = parse_timedelta(dask.config.get("hedgerow.worker-timeout", "60s"))
        self._most_losses = 2 * (1 + dask.config.get("distributed.scheduler.allowed-failures"))
        self._began = self._last_progress = self._last_working = time.monotonic()
        self._had_workers = False
        self.stopped = threading.Event()
        self.failure: str | None = None

    def progressed(self) -> None:
        self._last_progress = time.monotonic()

    def run(self) -> None:
        while not self.stopped.wait(_POLL_SECONDS):
            # Without a scheduler, the client cancels the futures itself.
            with suppress(Exception):
                if failure := self._reason_to_give_up():
                    self.failure = failure
                    self._client.cancel(self._futures)
                    return

    def _reason_to_give_up(self) -> str | None:
        n_workers, n_working, ages = self._client.run_on_scheduler(_health)
        now = time.monotonic()
        # Workers that die together, as when a machine is lost, are one loss.
        losses = {int(age) for age in ages if age < now - self._last_progress}
        if len(losses) >= self._most_losses:
            return f"Workers kept dying, and the work made no progress in between. {_ADVICE}"
        self._had_workers |= bool(n_workers or ages)
        if n_working or not self._had_workers:  # the first workers may wait in a job queue
            self._last_working = now
        if now - self._last_working < self._timeout:
            return None
        state = "have all been paused" if n_workers else "are gone, and none has come back"
        return (
            f"The cluster's workers {state} for {self._timeout:g} seconds "
            f"(hedgerow.worker-timeout in Dask's configuration). {_ADVICE}"
        )

    def cause_of_failure(self) -> str | None:
        if self._client.status != "running":
            return "The connection to the cluster's scheduler was lost."
        with suppress(OSError):
            ages = self._client.run_on_scheduler(_health)[2]
            if any(age < time.monotonic() - self._began for age in ages):
                return f"Workers were dying, and Dask could not redo their work. {_ADVICE}"
        return None


def _health(dask_scheduler: Any) -> tuple[int, int, list[float]]:
    """The number of workers, the number not stuck in a pause, and the seconds since each death."""
    workers = dask_scheduler.workers.values()
    ages = [
        metrics.time() - moment
        for moment, event in dask_scheduler.get_events("all")
        if isinstance(event, dict)
        and event.get("action") == "remove-worker"
        and not event.get("expected")
    ]
    working = [worker for worker in workers if worker.status.name != "paused" or worker.executing]
    return len(workers), len(working), ages


def persisted(parts: Sequence[Lazy]) -> list[Lazy]:
    """Start computing lazy parts, and keep the results on the workers for later passes."""
    return list(persist(*parts))


def rows_per_task(n_columns: int) -> int:
    """The number of rows that fit in the memory of one task on the smallest worker.

    ``hedgerow.rows-per-task`` in Dask's configuration overrides it.
    """
    if chosen := dask.config.get("hedgerow.rows-per-task", None):
        return int(chosen)
    connected = client()
    workers = connected.run_on_scheduler(_worker_sizes) if connected else []
    per_thread = [_SHARE_OF_MEMORY * memory / threads for memory, threads in workers if memory]
    sizes = [size / _WORKING_COPIES for size in per_thread]
    return max(1_000, int(min([_MOST_BYTES, *sizes])) // (8 * (n_columns + 3)))


def _worker_sizes(dask_scheduler: Any) -> list[tuple[int, int]]:
    return [(worker.memory_limit, worker.nthreads) for worker in dask_scheduler.workers.values()]
