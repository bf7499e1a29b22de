"""Compile kernels with Numba, or run them as plain Python while that is quicker.

Kernels allocate nothing: their callers own every array. So they compile without reference
counting, which would otherwise cost an atomic operation per array per call.
"""

import gc
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted
from numpy.typing import NDArray

from hedgerow import _progress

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
    from hedgerow._pipelines import HelperPipeline, KernelPipeline

    _KERNEL_OPTIONS |= {"pipeline_class": KernelPipeline, "no_rewrites": True}
    _HELPER_OPTIONS |= {"pipeline_class": HelperPipeline, "no_rewrites": True}

_plain_steps_left = 150_000.0
"""About a second of plain Python. Compiling the kernels of a job takes ten."""


class _CompileListener(event.Listener):
    """Announces compiling, and puts off full garbage collections, which would be a tenth of it.

    Numba compiles one kernel at a time, with its helpers nested inside.
    """

    def __init__(self) -> None:
        self._thresholds: list[tuple[int, int, int]] = []

    def on_start(self, started: Any) -> None:
        self._thresholds.append(gc.get_threshold())
        if started.data["dispatcher"].py_func.__module__.startswith("hedgerow."):
            _progress.compiling()
            gc.set_threshold(20_000, 10, 1_000)

    def on_end(self, _ended: Any) -> None:
        gc.set_threshold(*self._thresholds.pop())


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
def _stamp(folder: Path) -> str:
    """Changes with any source file whose helpers a kernel in this folder may call."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    sources = b"".join(map(Path.read_bytes, files))
    return f"{zlib.crc32(sources + str(numba.config.BOUNDSCHECK).encode()):08x}"


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled function that Python calls, through ``run``. It is cached on disk."""
    # Numba names the cache after the function, and would miss a change in a helper's file.
    function.__qualname__ += f"_{_stamp(Path(function.__code__.co_filename).parent)}"
    compiled = numba.njit(**_KERNEL_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write to
        compiled.enable_caching()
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
    if _plain_steps_left < 0:
        return function(*args, **kwargs)
    with np.errstate(all="ignore"):
        return plain(function)(*args, **kwargs)


@cache
def plain(compiled: Any) -> Any:
    """The Python original of a kernel, calling the originals of its helpers."""
    original = compiled.py_func
    scope = dict(original.__globals__)
    for name in original.__code__.co_names:
        if is_jitted(scope.get(name)):
            scope[name] = plain(scope[name])
    return FunctionType(original.__code__, scope, original.__name__)
