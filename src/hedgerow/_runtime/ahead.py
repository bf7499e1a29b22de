"""Compiling kernels side by side, in other processes, shortly before they are needed.

Numba compiles on one core, and only when a kernel is first called. So at the first kernel that the
cache lacks, a tiny job of the same kind is *rehearsed* in plain Python, which shows the kernels and
signatures to come::

    this process:  the largest kernel, and then the others as the real job reaches them
    each worker:   its share of the others, last first, into the cache

Nothing waits for a worker. If one is slow or fails, this process compiles what is still missing.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from hedgerow._runtime import jit
from hedgerow._runtime.threads import thread_count

_MOST_WORKERS = 3
"""The most worker processes. Each takes a second to start, and 200 MB."""
_MOST_SECONDS = 3.0
"""The longest wait for a rehearsal, which may be blocked by a lock that the real job holds."""

Call = tuple[jit.Compiled, tuple[Any, ...]]
"""A kernel, and Numba's types of its arguments."""


@contextmanager
def compiling_ahead(tiny_job: Callable[[], object], n_jobs: int | None) -> Iterator[None]:
    """Compile the kernels that ``tiny_job`` calls in worker processes, if one is not cached.

    The workers start at the first such kernel within this context, and end with the context.
    """
    once = threading.Lock()
    with ExitStack() as workers:

        def start(first: jit.Compiled, arguments: tuple[Any, ...]) -> None:
            from hedgerow._runtime.cache import folders

            if _is_saved(_call(first, arguments)) or not once.acquire(blocking=False):
                return
            n_workers = min(thread_count(n_jobs) - 1, _MOST_WORKERS)
            if not n_workers or not folders()[1] or not (calls := _missing_calls(tiny_job)):
                return
            largest = max(calls, key=_size)
            others = [call for call in reversed(calls) if call is not largest]
            for index in range(min(n_workers, len(others))):
                with suppress(OSError):
                    workers.enter_context(_worker(others[index::n_workers]))
            _compile([largest])

        with jit.before_first_calls(start):
            yield


def _compile(calls: list[Call]) -> None:
    from hedgerow._runtime.compiler import load_without_blas

    load_without_blas()
    for kernel, signature in calls:
        kernel.dispatcher.compile(signature)


def _call(kernel: jit.Compiled, arguments: tuple[Any, ...]) -> Call:
    return kernel, tuple(map(kernel.dispatcher.typeof_pyval, arguments))


def _is_saved(call: Call) -> bool:
    from hedgerow._runtime.compiler import is_saved

    return is_saved(call[0].dispatcher, call[1])


def _missing_calls(job: Callable[[], object]) -> list[Call]:
    """Rehearse a job in plain Python, and list its kernel calls that are not cached, in order."""
    calls: dict[Call, None] = {}

    def note(kernel: jit.Compiled, arguments: tuple[Any, ...]) -> None:
        calls[_call(kernel, arguments)] = None

    def rehearse() -> None:
        with suppress(NotImplementedError), jit.rehearsing(note):  # up to any vector instructions
            job()

    # The real job is in the middle of a call, and may hold a lock that the tiny one needs.
    (thread := threading.Thread(target=rehearse, daemon=True)).start()
    thread.join(_MOST_SECONDS)
    return [call for call in list(calls) if not _is_saved(call)]


def _size(call: Call) -> int:
    """The bytes of bytecode in a kernel and its helpers, as a measure of its time to compile."""
    from hedgerow._runtime.cache import compiled_methods

    reached = set()
    waiting = [call[0].py_func, *compiled_methods(call[1])]
    while waiting:
        if (function := waiting.pop()) not in reached:
            reached.add(function)
            called = map(function.__globals__.get, function.__code__.co_names)
            waiting += (each.py_func for each in called if isinstance(each, jit.Compiled))
    return sum(len(function.__code__.co_code) for function in reached)


@contextmanager
def _worker(calls: list[Call]) -> Iterator[None]:
    """Run a process that compiles these calls into the cache, and kill it when the context ends."""
    with tempfile.TemporaryFile() as order:
        pickle.dump(calls, order)
        order.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=order,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
    with process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    _compile(pickle.load(sys.stdin.buffer))
