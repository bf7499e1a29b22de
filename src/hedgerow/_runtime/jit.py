"""Compile kernels with Numba, or run them as plain Python while that is quicker.

Kernels allocate nothing: their callers own every array. So they compile without reference
counting, which would otherwise cost an atomic operation per array per call.

This module also exports the array types, so that a module of kernels needs no other import.
"""

import os
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, overload

from hedgerow._runtime.arrays import (
    Flags,
    Floats,
    Hashes,
    Indices,
    Ints,
    Record,
    Records,
    copy_into,
    enlarged,
    record,
)
from hedgerow._runtime.cache import KernelCache, source_checksums
from hedgerow._runtime.compile_events import CompileListener
from hedgerow.errors import HedgerowError

__all__ = ["Flags", "Floats", "Hashes", "Indices", "Ints", "Record", "Records"]
__all__ += ["copy_into", "enlarged", "record"]
__all__ += ["dispatched", "expect", "foresee", "helper", "inline", "kernel", "plain", "run"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STOCK_NUMBA = numba.version_info.short != (0, 68) or bool(os.environ.get("HEDGEROW_STOCK_NUMBA"))
"""Whether to do without ``pipelines``, which is used only with the release it was tested on."""

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KERNEL_OPTIONS: dict[str, Any] = _OPTIONS.copy()
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
if not _STOCK_NUMBA:
    from hedgerow._runtime.pipelines import HelperPipeline, KernelPipeline

    _KERNEL_OPTIONS |= {"pipeline_class": KernelPipeline, "no_rewrites": True}
    _HELPER_OPTIONS |= {"pipeline_class": HelperPipeline, "no_rewrites": True}
_INLINE_OPTIONS = _HELPER_OPTIONS | {"forceinline": True}

_plain_steps_left = 150_000.0
"""About a second of plain Python. Compiling the kernels of a job takes ten."""

event.register("numba:compile", CompileListener())


def _compiled(function: Any, options: dict[str, Any]) -> Any:
    source_checksums(function.__code__.co_filename)  # of the sources as they are imported
    return numba.njit(**options)(function)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled function that Python calls, through ``run``. It is cached on disk."""
    compiled = _compiled(function, _KERNEL_OPTIONS)
    mode = "_checked" * bool(numba.config.BOUNDSCHECK) + "_stock" * _STOCK_NUMBA
    compiled._cache = KernelCache(function, mode)
    return compiled


def helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled function that only other compiled functions call."""
    return _compiled(function, _HELPER_OPTIONS)


def inline(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper that is called so often that the call itself would show."""
    return _compiled(function, _INLINE_OPTIONS)


def dispatched(declaration: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function through which kernels call a method of a named tuple, which Numba cannot do.

    After ``area = dispatched(Shape.area)``, ``area(shape)`` means ``shape.area()``. Each class
    marks its own ``area`` as ``helper`` or ``inline``. The method is chosen while compiling, so
    the call costs nothing extra, and a kernel is compiled and cached apart for each class.
    """

    def call(*args: Any) -> Any:
        return plain(getattr(type(args[0]), declaration.__name__))(*args)

    def register(options: dict[str, Any]) -> None:
        def choose(*types: Any) -> Any:
            method = getattr(types[0].instance_class, declaration.__name__)
            is_match = method.targetoptions.get("forceinline") == options.get("forceinline")
            return method.py_func if is_match else None

        overload(call, jit_options=options, strict=False)(choose)

    register(_HELPER_OPTIONS)
    register(_INLINE_OPTIONS)
    return call  # type: ignore[return-value]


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
    return FunctionType(original.__code__, scope, original.__name__, original.__defaults__)
