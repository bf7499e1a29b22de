"""The disk cache of compiled kernels.

Numba's own cache notices a change only in the kernel's file, and loads damaged machine code. This
one checks what it loads, and names each cache file after all that the code depends on::

    module.kernel[_Class...][_checked][_stock]_stamp-line.python.nbi

``Class`` is the class of any argument with compiled methods, such as a split criterion. ``stamp``
is a checksum of the kernel's source file, those classes' files, and all that they import.
"""

import pickle
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import types
from numba.core import caching, serialize
from numba.extending import is_jitted

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(
    rb"\n *(?:from (hedgerow[\w.]*|\.[\w.]*) import (\([^)]*|.*)|import (hedgerow\S*))"
)


@cache
def _scanned(file: Path) -> tuple[int, frozenset[Path]]:
    """A source file's checksum, and the files of this package that it imports."""
    source = file.read_bytes()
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


@cache
def source_checksums(file: str) -> frozenset[int]:
    """The checksums of a source file and of all that it imports, directly or not.

    Call this while the file is being imported. It may be edited before a kernel is compiled.
    """
    reached, waiting = {Path(file)}, [Path(file)]
    while waiting:
        new = _scanned(waiting.pop())[1] - reached
        reached |= new
        waiting += new
    return frozenset(_scanned(path)[0] for path in reached)


def _compiled_methods(argument_types: Iterable[Any]) -> Iterator[Any]:
    """The Python originals of the compiled methods of all named tuples among some arguments."""
    for kind in argument_types:
        if isinstance(kind, types.BaseNamedTuple):
            yield from (m.py_func for m in vars(kind.instance_class).values() if is_jitted(m))
            yield from _compiled_methods(kind.types)


class _Checksummed(caching.CompileResultCacheImpl):
    """Numba would load damaged machine code, and the process would crash."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, saved: tuple[int, bytes]) -> Any:
        checksum, content = saved
        if zlib.crc32(content) != checksum:
            raise pickle.UnpicklingError("the checksum is wrong")
        return super().rebuild(context, pickle.loads(content))


class _CacheFiles(caching.FunctionCache):
    """The files of one variant of a kernel. A failure costs only the time to compile again."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            self._remove(current=True)
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._remove(current=False)
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be removed
            self._remove(current=True)

    def _remove(self, current: bool) -> None:
        """Delete this kernel's files: the current ones, or those compiled from other sources."""
        base = self._impl.filename_base  # module.function_stamp-line.python
        name, python = base.rpartition("_")[0], base.rpartition(".")[2]
        with suppress(OSError):
            for file in Path(self.cache_path).glob(f"{name}_{'[0-9a-f]' * 8}-*.{python}.*nb[ic]"):
                if file.name.startswith(f"{base}.") == current:
                    file.unlink(missing_ok=True)


class KernelCache(caching.NullCache):
    """Finds the files for each signature of a kernel. ``mode`` names how it is compiled."""

    def __init__(self, function: Any, mode: str) -> None:
        self._function, self._mode = function, mode

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(RuntimeError):  # Numba found no folder that it may write to
            return self._files(signature).load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(RuntimeError):
            self._files(signature).save_overload(signature, compiled)

    def _files(self, signature: Any) -> _CacheFiles:
        functions = [self._function, *_compiled_methods(signature)]
        name = "_".join(dict.fromkeys(each.__qualname__.split(".")[0] for each in functions))
        checksums = {c for each in functions for c in source_checksums(each.__code__.co_filename)}
        # Numba names the files after the function that it is given.
        stamp = zlib.crc32(str(sorted(checksums)).encode())
        renamed = FunctionType(self._function.__code__, self._function.__globals__)
        renamed.__qualname__ = f"{name}{self._mode}_{stamp:08x}"
        return _CacheFiles(renamed)
