"""Standard streams that report every failed write, and that outlast the reader of a pipe."""

import io
import os
import sys
from pathlib import Path
from typing import TextIO


class _TextStream(io.TextIOWrapper):
    """A stream that discards text once its pipe is closed, so that the command can finish.

    The command then saves its files and gives its own status. Writing rows to ``buffer`` still
    raises ``BrokenPipeError``, which stops a command whose input may never end.
    """

    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except BrokenPipeError:
            discard_output(self)
            return len(text)

    def flush(self) -> None:
        try:
            super().flush()
        except BrokenPipeError:
            discard_output(self)


def discard_output(stream: TextIO) -> None:
    """Send whatever is still written to a stream to the null device."""
    with Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), stream.fileno())


def reopen() -> None:
    """Replace standard output and standard error with streams that are flushed line by line.

    Under ``PYTHONUNBUFFERED``, Python's own streams lose the rest of a write that the system takes
    only in part, as on a full disk. A buffered stream writes the rest, or raises the error.
    """
    sys.stdout = _reopened(sys.stdout)
    sys.stderr = _reopened(sys.stderr)


def _reopened(stream: TextIO | None) -> TextIO:
    if stream is None:  # the process was started with this stream closed
        return _TextStream(Path(os.devnull).open("wb"), "utf-8", "backslashreplace")
    binary = os.fdopen(stream.fileno(), "wb", closefd=False)
    return _TextStream(binary, stream.encoding, "backslashreplace", line_buffering=True)
