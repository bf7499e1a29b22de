"""Numba, set up for our kernels.

Kernels allocate nothing: their callers own every array. So they compile without reference
counting, which would otherwise cost an atomic operation per array per call.
"""

import os
import sys
from functools import cache
from typing import Any

import numba
from numba.core import event
from numba.core.registry import cpu_target
from numba.extending import overload

from hedgerow._runtime.cache import KernelCache
from hedgerow._runtime.compile_events import CompileListener

DISABLED = bool(numba.config.DISABLE_JIT)
CACHE_DIR: str = numba.config.CACHE_DIR

_STOCK_NUMBA = numba.version_info.short != (0, 68) or bool(os.environ.get("HEDGEROW_STOCK_NUMBA"))
"""Whether to do without ``pipelines``, which is used only with the release it was tested on."""

_KERNEL: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_HELPER = _KERNEL | {"no_cpython_wrapper": True}
if not _STOCK_NUMBA:
    from hedgerow._runtime.pipelines import HelperPipeline, KernelPipeline

    _KERNEL |= {"pipeline_class": KernelPipeline, "no_rewrites": True}
    _HELPER |= {"pipeline_class": HelperPipeline, "no_rewrites": True}
_OPTIONS = {"kernel": _KERNEL, "helper": _HELPER, "inline": _HELPER | {"forceinline": True}}
_kernels: list[Any] = []

event.register("numba:compile", CompileListener())


@cache
def dispatcher_of(function: Any, role: str) -> Any:
    """Make Numba's dispatcher for a function, with the options and the disk cache of its role."""
    dispatcher = numba.njit(**_OPTIONS[role])(function)
    if role == "kernel" and not DISABLED:
        mode = "_checked" if numba.config.BOUNDSCHECK else ""
        if _STOCK_NUMBA:
            mode += "_stock"
        dispatcher._cache = KernelCache(function, mode)
        _kernels.append(dispatcher)
    return dispatcher


def load_without_blas() -> None:
    """Load Numba's compiler without SciPy's BLAS, which no kernel uses, in half the time.

    This is only for our own processes: other compiled code would get a slower ``np.correlate``.
    """
    name = "scipy.linalg.cython_blas"
    if name not in sys.modules:
        sys.modules[name] = None  # type: ignore[assignment]
        try:
            cpu_target.target_context.refresh()
        finally:
            del sys.modules[name]


def cpu_name() -> str:
    """LLVM's name of the CPU that kernels are compiled for."""
    return cpu_target.target_context.codegen().magic_tuple()[1]


def saved_kernels() -> dict[str, bool]:
    """For each kernel and signature that this process has used: whether the cache has it."""
    return {
        f"{dispatcher.py_func.__module__}.{dispatcher.__name__}{signature}": is_saved(
            dispatcher, signature
        )
        for dispatcher in _kernels
        for signature in dispatcher.signatures
    }


def is_saved(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    return dispatcher._cache.has(signature, dispatcher.targetctx)


def overload_with_methods(function: Any, name: str) -> None:
    """Compile calls of ``function`` as calls of the method ``name`` of its first argument."""

    def register(role: str) -> None:
        def choose(*types: Any) -> Any:
            method = getattr(types[0].instance_class, name)
            return method.py_func if method.role == role else None

        overload(function, jit_options=_OPTIONS[role], strict=False)(choose)

    register("helper")
    register("inline")
