"""The disk cache of compiled kernels.

Numba's own cache notices a change only in the kernel's file, loads damaged machine code, and cannot
be read where it cannot be written. This one has a checked file for each compiled signature::

    module.kernel[_Class...][_checked][_stock].python-stamp-key.kernel

``Class`` is the class of any argument with compiled methods, such as a split criterion. ``stamp``
is a checksum of the kernel's source file, those classes' files, and all that they import. ``key``
stands for the signature, the CPU and Numba's release.
"""

import hashlib
import os
import pickle
import secrets
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from hedgerow._runtime import lazy
from hedgerow._runtime.sources import file_of, stamp_of
from hedgerow._version import __version__

_SUBFOLDER = f"hedgerow-{__version__}"


@cache
def folders() -> tuple[list[Path], Path | None]:
    """The cache folders to read, in order, and the first of them that can be written to, if any."""
    first = numba.config.CACHE_DIR or Path(__file__).parents[1] / "__pycache__"
    candidates = [Path(each, _SUBFOLDER) for each in (first, user_cache_dir("numba", False))]
    for index, folder in enumerate(candidates):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # On Windows, tempfile would retry for ever where it may not write (CPython 66305).
            probe = folder / f"{secrets.token_hex(8)}.probe"
            probe.touch(exist_ok=False)
            probe.unlink()
            return candidates[: index + 1], folder
    return candidates, None


def compiled_methods(argument_types: Iterable[Any]) -> Iterator[Any]:
    """The Python originals of the compiled methods of all named tuples among some arguments."""
    for kind in argument_types:
        if isinstance(kind, types.BaseNamedTuple):
            methods = vars(kind.instance_class).values()
            yield from (method.py_func for method in methods if hasattr(method, "py_func"))
            yield from compiled_methods(kind.types)


class KernelCache(caching.NullCache):
    """The disk cache of one kernel. ``mode`` names how the kernel is compiled.

    A failure costs only the time to compile again.
    """

    def __init__(self, function: Any, mode: str) -> None:
        self._function, self._mode = function, mode

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._name(signature, context)
        for folder in folders()[0] if name else ():
            with suppress(Exception):  # a damaged pickle can raise anything
                return _loaded((folder / str(name)).read_bytes(), signature, context)
        lazy.prepare_to_compile()
        return None

    def has(self, signature: Any, context: Any) -> bool:
        """Whether the cache holds the kernel, compiled for this signature."""
        name = self._name(signature, context)
        return any((folder / name).exists() for folder in folders()[0]) if name else False

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name = self._name(signature, compiled.target_context)
        folder = folders()[1]
        if not name or not folder or compiled.library.has_dynamic_globals:
            return
        variant, stamp, _ = name.rsplit("-", 2)
        draft = folder / f"{name}.{os.getpid()}.part"
        try:
            for file in folder.glob(f"{variant}-*.kernel"):
                if not file.name.startswith(f"{variant}-{stamp}-"):
                    file.unlink(missing_ok=True)
            content = serialize.dumps(compiled._reduce())
            draft.write_bytes(_checksum(content) + content)
            draft.replace(folder / name)
        except Exception:  # a full disk, or a class that cannot be pickled
            with suppress(OSError):
                draft.unlink()

    def _name(self, signature: Any, context: Any) -> str | None:
        """The name of a signature's cache file, or None if the source has changed since import."""
        functions = [self._function, *compiled_methods(signature)]
        if not (stamp := stamp_of(map(file_of, functions))):
            return None
        module = self._function.__module__.removeprefix("hedgerow.")
        names = "_".join(dict.fromkeys(each.__qualname__.split(".")[0] for each in functions))
        facts = self._function.__code__.co_firstlineno, signature, numba.__version__
        key = hashlib.sha256(repr((facts, context.codegen().magic_tuple())).encode()).hexdigest()
        python = sys.implementation.cache_tag
        return f"{module}.{names}{self._mode}.{python}-{stamp}-{key[:16]}.kernel"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _loaded(saved: bytes, signature: Any, context: Any) -> Any:
    """Check a cache file's bytes, and rebuild the compiled kernel from them.

    Numba's own loader would first import its whole compiler, which takes longer than most commands.
    """
    checksum, content = saved[:4], saved[4:]
    if _checksum(content) != checksum:
        raise pickle.UnpicklingError("the checksum is wrong")
    if b"NRT_" in content:  # the code calls Numba's runtime, which is set up with the compiler
        context.refresh()
    compiled = CompileResult._rebuild(context, *pickle.loads(content))
    if compiled.signature.args != tuple(signature):
        raise pickle.UnpicklingError("two classes have the same name")
    return compiled
