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

_LARGE_BYTES = 64 << 20


def write_behind(file: BinaryIO) -> None:
    """Send what a large file has so far to the disk, so that its memory serves for the rest."""
    if sys.platform == "linux" and file.tell() > _LARGE_BYTES:
        with suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside ``path``, and move into its place only when all is written."""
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
