"""Checksums of the source files that a kernel's machine code depends on.

An install with only ``.pyc`` files has no imports to read. There a kernel depends on all of them.
"""

import re
import time
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FunctionType

from hedgerow._runtime import IMPORTED_AT

_PACKAGE = Path(__file__).parents[1]
_PYC_HEADER_BYTES = 16
"""The size of a ``.pyc`` header, which checksums skip as it holds a time stamp (PEP 552)."""
_IMPORT = re.compile(
    rb"\n *(?:from (hedgerow[\w.]*|\.[\w.]*) import (\([^)]*|.*)|import (hedgerow\S*))"
)


def file_of(function: FunctionType) -> str:
    """The file that a function was loaded from, which is a ``.pyc`` if there is no source."""
    return function.__globals__.get("__file__", function.__code__.co_filename)


@cache
def _bytecode_files() -> frozenset[Path]:
    """The ``.pyc`` files that stand in for this package's source files."""
    return frozenset(file for file in _PACKAGE.rglob("*.pyc") if file.parent.name != "__pycache__")


@cache
def _scanned(file: Path) -> tuple[int, frozenset[Path]]:
    """A source file's checksum, and the files of this package that it imports."""
    source = file.read_bytes()
    if file.suffix == ".pyc":
        return zlib.crc32(source[_PYC_HEADER_BYTES:]), _bytecode_files()
    modules: set[Path] = set()
    for found in _IMPORT.finditer(b"\n" + source):
        name = (found[1] or found[3]).decode()
        dots = len(name) - len(name.lstrip("."))
        module = (file.parents[dots - 1] if dots else _PACKAGE.parent).joinpath(*name.split("."))
        modules.add(module)
        if module.is_dir():
            modules |= {module / part for part in re.findall(r"\w+", (found[2] or b"").decode())}
    files = {path / "__init__.py" if path.is_dir() else path.with_suffix(".py") for path in modules}
    # The package's own __init__ names every module, for type checkers, and defines no kernel.
    files.discard(_PACKAGE / "__init__.py")
    return zlib.crc32(source), frozenset(filter(Path.is_file, files))


def stamp_of(files: Iterable[str]) -> str | None:
    """A checksum of some source files and of all that they import, directly or not.

    None if one has been edited since this process may have imported it.
    """
    reached = set(map(Path, files))
    waiting = list(reached)
    try:
        while waiting:
            new = _scanned(waiting.pop())[1] - reached
            reached |= new
            waiting += new
        if any(map(_was_edited, reached)):
            return None
    except OSError:
        return None
    return f"{zlib.crc32(str(sorted(_scanned(path)[0] for path in reached)).encode()):08x}"


@cache
def _was_edited(file: Path) -> bool:
    """Whether a file changed after this package was imported. It is cached, like the checksum."""
    return IMPORTED_AT < file.stat().st_mtime <= time.time()
