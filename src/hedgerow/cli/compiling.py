"""The ``compile`` command."""

import signal

from hedgerow._runtime.progress import task
from hedgerow.errors import HedgerowError, count


def compile(*, jobs: int | None = None) -> None:
    """Compile all the numerical code now, so that no later command waits for it.

    This is useful when building a container image. The code is cached beside the package, or else
    in the user's cache folder. Set NUMBA_CACHE_DIR to choose another folder.

    Parameters
    ----------
    jobs
        The number of processes. By default, all usable cores.
    """
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    from hedgerow._runtime import cache, compiler
    from hedgerow._runtime.threads import thread_count
    from hedgerow.cli.exercises import EXERCISES, exercise

    if compiler.DISABLED:
        raise HedgerowError("Nothing is compiled while NUMBA_DISABLE_JIT is set.")
    folders, writable = cache.folders()
    if writable != folders[0] and (compiler.CACHE_DIR or not writable):
        raise HedgerowError(f"Cannot write to {folders[0]}. Set NUMBA_CACHE_DIR to another folder.")
    saved: dict[str, bool] = {}
    pool = ProcessPoolExecutor(
        min(thread_count(jobs), len(EXERCISES)),
        get_context("spawn"),
        signal.signal,
        (signal.SIGINT, signal.SIG_DFL),  # so that Ctrl-C ends them at once, and without a word
    )
    try:
        with task("Compiling", len(EXERCISES)) as advance:
            for found in pool.map(exercise, EXERCISES):
                saved |= found
                advance(1)
    except BrokenExecutor:
        raise HedgerowError("A process was stopped. If memory is short, try --jobs 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)
    if not all(saved.values()):
        raise HedgerowError(f"Some kernels could not be saved in {writable}. Is the disk full?")
    print(f"{count(len(saved), 'kernel')} for {compiler.cpu_name()} are in {writable}.")
