"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_LARGE_BYTES = 64 << 20  # A smaller file takes too little of the page cache to matter.


def write_behind(file: BinaryIO) -> None:
    """Ask Linux to write out a large file's cached pages and free them, while writing goes on."""
    if sys.platform == "linux" and file.tell() > _LARGE_BYTES:
        with suppress(OSError):  # the call is only a hint to the system
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces ``path`` if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device has nothing to lose
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
