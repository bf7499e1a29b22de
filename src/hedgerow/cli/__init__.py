"""The command line's process: Ctrl-C, the standard streams and the exit status.

This module imports little, so that Ctrl-C is handled before the slow imports begin.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and give its exit status."""
    from hedgerow.cli.commands import run_command

    return run_command(arguments)


def main() -> None:
    """Run the command in ``sys.argv``, and end the process with its status."""
    _on_interrupt(lambda *_: os._exit(INTERRUPTED))  # nothing needs cleaning up yet
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it runs after every other clean-up
    # Imports and the compiler make millions of lasting objects, which the collector would go
    # through again and again.
    gc.set_threshold(200_000, 20, 50)

    from hedgerow.cli import commands, streams

    streams.reopen()
    commands.keep_pandas_unloaded(sys.argv[1:])
    statuses.append(_run_until_interrupted(sys.argv[1:]))
    sys.exit(statuses[0])


def _on_interrupt(handler: Callable[..., object]) -> None:
    """Set the handler of Ctrl-C, unless the process was started with Ctrl-C ignored."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handler)


def _run_until_interrupted(arguments: Sequence[str]) -> int:
    """Run a command that Ctrl-C unwinds, so that it removes its unfinished files.

    A library that is interrupted while it loads may raise another error, such as ``ImportError``.
    So the signal itself decides the status.
    """
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    try:
        _on_interrupt(interrupt)
        status = run(arguments)
        _on_interrupt(lambda *_: os._exit(INTERRUPTED))
    except BaseException:
        if not was_interrupted:
            raise
        return INTERRUPTED
    return INTERRUPTED if was_interrupted else status


def _leave(statuses: list[int]) -> None:
    """End the process with the command's status, skipping the interpreter's shutdown.

    The shutdown takes time, and aborts if one of Arrow's threads is still releasing a Python
    object.
    """
    for status in statuses:
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError, ValueError):  # the command has reported a failed write
                stream.flush()
        os._exit(status)
