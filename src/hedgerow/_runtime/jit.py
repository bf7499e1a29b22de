"""Compile kernels with Numba, or run them as plain Python while that is quicker.

Kernels allocate nothing: their callers own every array. So they compile without reference
counting, which would otherwise cost an atomic operation per array per call.
"""

import gc
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import caching, event, serialize
from numba.extending import is_jitted
from numpy.typing import NDArray

from hedgerow._runtime import progress
from hedgerow.errors import HedgerowError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
"""Unsigned, so that Numba does not test each index for counting from the end."""
Hashes = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]
"""An array made with a ``record`` type."""
Record = Any

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KERNEL_OPTIONS: dict[str, Any] = _OPTIONS.copy()
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
if numba.version_info.short == (0, 68):  # with a release that is not tested, compiling is slower
    from hedgerow._runtime.pipelines import HelperPipeline, KernelPipeline

    _KERNEL_OPTIONS |= {"pipeline_class": KernelPipeline, "no_rewrites": True}
    _HELPER_OPTIONS |= {"pipeline_class": HelperPipeline, "no_rewrites": True}

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(
    rb"\n *(?:from (hedgerow[\w.]*|\.[\w.]*) import (\([^)]*|.*)|import (hedgerow\S*))"
)

_plain_steps_left = 150_000.0
"""About a second of plain Python. Compiling the kernels of a job takes ten."""


class _CompileListener(event.Listener):
    """Announces compiling, and puts off full garbage collections, which would be a tenth of it.

    Numba compiles one kernel at a time, with its helpers nested inside.
    """

    def __init__(self) -> None:
        self._thresholds: list[tuple[int, int, int]] = []

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            self._thresholds.append(gc.get_threshold())
            progress.compiling()
            gc.set_threshold(20_000, 10, 1_000)

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            gc.set_threshold(*self._thresholds.pop())


def _is_ours(compiling: Any) -> bool:
    """Numba reports all compiling in the process, of functions with no module too."""
    function = getattr(compiling.data.get("dispatcher"), "py_func", None)
    return str(getattr(function, "__module__", "")).startswith("hedgerow.")


event.register("numba:compile", _CompileListener())


def record(**fields: Any) -> np.dtype[Any]:
    """The type of an array whose items have named fields, in kernels and in plain Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def enlarged(array: NDArray[Any], size: int) -> NDArray[Any]:
    """A copy with zeros added, to give a kernel the room that it asked for."""
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    copy_into(larger, array)
    return larger


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """To the start of ``target``, as bytes. NumPy would copy records a field at a time."""
    target[: len(source)].view(np.uint8)[:] = np.ascontiguousarray(source).view(np.uint8)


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
def _stamp(file: Path) -> str:
    """Changes with any file from which this one may get a helper or a constant, at any remove."""
    reached, waiting = {file}, [file]
    while waiting:
        new = _scanned(waiting.pop())[1] - reached
        reached |= new
        waiting += new
    return f"{zlib.crc32(str(sorted(_scanned(path)[0] for path in reached)).encode()):08x}"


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


class _KernelCache(caching.FunctionCache):
    """A cache whose failures cost only the time to compile again."""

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


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled function that Python calls, through ``run``. It is cached on disk."""
    if numba.config.DISABLE_JIT:
        return function
    # Numba names the cache after the function, and would miss a change in a helper's file.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ += f"{checked}_{_stamp(Path(function.__code__.co_filename))}"
    compiled = numba.njit(**_KERNEL_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write to
        compiled._cache = _KernelCache(function)
    return compiled


def helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled function that only other compiled functions call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inline(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper that is called so often that the call itself would show."""
    return numba.njit(**_HELPER_OPTIONS, forceinline=True)(function)


def expect(steps: float) -> None:
    """Announce about this many inner-loop steps. Once they add up, kernels are compiled."""
    global _plain_steps_left
    _plain_steps_left -= steps + 500


def foresee(steps: float) -> None:
    """If this many steps to come would add up, spend no time on the first of them in Python."""
    if steps > _plain_steps_left:
        expect(steps)


def run(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call a kernel. Compiled or plain, it gives the same bits."""
    if _plain_steps_left < 0 and not numba.config.DISABLE_JIT:
        return function(*args, **kwargs)
    try:
        with np.errstate(all="ignore"):
            return plain(function)(*args, **kwargs)
    except NotImplementedError:  # what Numba's intrinsics raise in plain Python
        if not numba.config.DISABLE_JIT:
            raise
        raise HedgerowError(
            "This work uses vector instructions, so it must be compiled. Unset NUMBA_DISABLE_JIT."
        ) from None


@cache
def plain(compiled: Any) -> Any:
    """The Python original of a kernel, calling the originals of its helpers."""
    if not is_jitted(compiled):  # under NUMBA_DISABLE_JIT
        return compiled
    original = compiled.py_func
    scope = dict(original.__globals__)
    for name in original.__code__.co_names:
        if is_jitted(scope.get(name)):
            scope[name] = plain(scope[name])
    return FunctionType(original.__code__, scope, original.__name__)
