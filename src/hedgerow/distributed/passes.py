"""Running a pass over the partitions. Dask schedules it, and redoes what a lost worker held."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import dask
import numpy as np
from dask.base import persist
from dask.delayed import delayed
from dask.sizeof import sizeof
from distributed import Client, as_completed, get_client
from numpy.typing import NDArray

from hedgerow._progress import task
from hedgerow.distributed.memory import MindingMemory
from hedgerow.errors import quietly

Lazy = Any
"""A ``dask.delayed`` value."""

Holder = TypeVar("Holder", bound=type)

_WORKING_COPIES = 6
"""A worker that grows a subtree holds about this many copies of its rows."""
_SHARE_OF_MEMORY = 0.15
"""Dask lets results fill 70% of a worker's memory, and ends the worker at 95%."""
_MOST_BYTES = 1 << 30


def client() -> Client | None:
    """Without one, work goes to whichever scheduler Dask is set to use."""
    try:
        return get_client()
    except ValueError:
        return None


def with_known_size(kind: Holder) -> Holder:
    """Let Dask weigh a dataclass of arrays, so that it moves them to disk before memory ends."""
    sizeof.register(kind)(lambda value: sum(map(sizeof, vars(value).values())))
    return kind


def runs_within(sizes: NDArray[np.number], most: float) -> list[range]:
    """Group neighbours so that a group's total passes ``most`` only if one item alone does."""
    starts, load = [0], 0
    for place, size in enumerate(sizes.tolist()):
        if load and size and load + size > most:
            starts.append(place)
            load = 0
        load += size
    return [range(*ends) for ends in pairwise([*starts, len(sizes)])]


class _Call:
    """Keeps Dask from searching the settings for collections, and workers from giving notices."""

    def __init__(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        self._function = function
        self._settings = settings
        self.__name__ = function.__name__.strip("_")

    def __call__(self, *arguments: Any) -> Any:
        with quietly():
            return self._function(*arguments, **self._settings)


def later(function: Callable[..., Any], *lazy: Any, **settings: Any) -> Lazy:
    return delayed(_Call(function, settings), pure=False)(*lazy)


def _same(value: Any) -> Any:
    return value


def shared(value: Any) -> Lazy:
    """A value that many tasks need, sent once."""
    return later(_same, value=value)


def reduced(
    merge: Callable[..., Any], parts: Sequence[Lazy], fan_in: int = 8, **settings: Any
) -> Lazy:
    """Merge lists of neighbouring parts, always in the same order."""
    while len(parts) > 1:
        parts = [
            later(merge, list(parts[start : start + fan_in]), **settings)
            for start in range(0, len(parts), fan_in)
        ]
    return parts[0]


def summed(parts: list[Any]) -> Any:
    return sum(parts[1:], parts[0])


def _nothing(_part: Any) -> None:
    return None


def compute(title: str, result: Any, steps: Sequence[Lazy]) -> Any:
    """Compute a lazy value or a list of them, counting ``steps`` as progress."""
    connected, whole = client(), later(_same, result)
    if connected is None:
        return whole.compute()
    connected.register_plugin(MindingMemory())
    futures = connected.compute([whole, *(later(_nothing, step) for step in steps)])
    try:
        with task(title, len(futures)) as advance:
            for future in as_completed(futures):
                if future.status != "finished":
                    future.result()  # raises a task's error at once
                advance(1)
        return futures[0].result()
    finally:
        for future in futures:
            future.release()


def kept(parts: Sequence[Lazy]) -> list[Lazy]:
    """Hold results on the workers, which move them to disk when memory is short."""
    return list(persist(*parts))


def rows_per_task(n_columns: int) -> int:
    """How many rows a worker can work on at once.

    ``hedgerow.rows-per-task`` in Dask's config sets it.
    """
    if chosen := dask.config.get("hedgerow.rows-per-task", None):
        return int(chosen)
    connected = client()
    workers = connected.run_on_scheduler(_worker_sizes) if connected else []
    sizes = [
        _SHARE_OF_MEMORY * memory / threads / _WORKING_COPIES
        for memory, threads in workers
        if memory
    ]
    return max(1_000, int(min([_MOST_BYTES, *sizes])) // (8 * (n_columns + 3)))


def _worker_sizes(dask_scheduler: Any) -> list[tuple[int, int]]:
    return [(worker.memory_limit, worker.nthreads) for worker in dask_scheduler.workers.values()]
