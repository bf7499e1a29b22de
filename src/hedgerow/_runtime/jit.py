"""Compile kernels with Numba, or run them as plain Python while that is quicker.

Numba is imported only when a kernel is first loaded or compiled, which ``compiler`` does.

This module also exports the array types, so that a module of kernels needs no other import.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from hedgerow._runtime import lazy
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
from hedgerow.errors import HedgerowError

__all__ = ["Flags", "Floats", "Hashes", "Indices", "Ints", "Record", "Records"]
__all__ += ["copy_into", "enlarged", "record"]
__all__ += [
    "bound",
    "dispatched",
    "expect",
    "foresee",
    "helper",
    "inline",
    "kernel",
    "plain",
    "run",
]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Role = Literal["kernel", "helper", "inline"]
Listener = Callable[[Any, tuple[Any, ...]], None]
"""A function that is called with a kernel and its arguments."""

_compiler: Any = lazy.LazyModule("hedgerow._runtime.compiler")

_rehearsal: ContextVar[Listener | None] = ContextVar("rehearsal", default=None)
_first_call_listeners: list[Listener] = []

_plain_steps_left = 150_000.0
"""The budget for plain Python: about a second. Compiling the kernels of a job takes ten."""


class Compiled:
    """A function that can run as plain Python, or be compiled by Numba when first needed."""

    def __init__(self, function: Any, role: Role) -> None:
        self.py_func, self.role = function, role
        update_wrapper(self, function)

    @cached_property
    def dispatcher(self) -> Any:
        """Numba's dispatcher, which compiles the function for each signature."""
        return _compiler.dispatcher_of(self.py_func, self.role)

    @cached_property
    def plain(self) -> Any:
        """The function as plain Python, in which its helpers are plain Python too."""
        original = self.py_func
        scope = dict(original.__globals__)
        for name in original.__code__.co_names:
            if isinstance(scope.get(name), Compiled) and scope[name] is not self:
                scope[name] = scope[name].plain
        function = FunctionType(original.__code__, scope, original.__name__, original.__defaults__)
        scope.update((name, function) for name, value in list(scope.items()) if value is self)
        return function

    @property
    def _numba_type_(self) -> Any:
        """The dispatcher's Numba type, through which compiled code can call this function."""
        return self.dispatcher._numba_type_

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self.dispatcher if self.role == "kernel" else self.plain)(*args, **kwargs)

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function to be compiled and cached on disk. Python calls it through ``run``."""
    return Compiled(function, "kernel")


def helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function to be compiled for calls from other compiled functions only."""
    return Compiled(function, "helper")


def inline(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a helper to be inlined, because it is called so often that calls would cost time."""
    return Compiled(function, "inline")


def dispatched(declaration: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function through which kernels call a named tuple's method, which Numba cannot do.

    After ``area = dispatched(Shape.area)``, ``area(shape)`` means ``shape.area()``. Each class
    marks its own ``area`` as ``helper`` or ``inline``. The method is chosen while compiling, so
    the call costs nothing extra, and a kernel is compiled and cached apart for each class.
    """

    def call(*args: Any) -> Any:
        return getattr(type(args[0]), declaration.__name__).plain(*args)

    lazy.before_compiling(lambda: _compiler.overload_with_methods(call, declaration.__name__))
    return call  # type: ignore[return-value]


def expect(steps: float) -> None:
    """Charge this many inner-loop steps to the plain Python budget. Beyond it, kernels compile."""
    global _plain_steps_left
    _plain_steps_left -= steps + 500


def foresee(steps: float) -> None:
    """Switch to compiled kernels now if this many steps would exceed the plain Python budget."""
    if steps > _plain_steps_left:
        expect(steps)


def is_plain() -> bool:
    """Whether the work so far is so little that kernels still run as plain Python."""
    return _plain_steps_left >= 0


@contextmanager
def rehearsing(listener: Listener) -> Iterator[None]:
    """Run this thread's kernels as plain Python, and tell a listener of each call."""
    token = _rehearsal.set(listener)
    try:
        yield
    finally:
        _rehearsal.reset(token)


@contextmanager
def before_first_calls(listener: Listener) -> Iterator[None]:
    """Tell a listener, in any thread, of each kernel that is about to be loaded or compiled."""
    _first_call_listeners.append(listener)
    try:
        yield
    finally:
        _first_call_listeners.remove(listener)


def run(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call a kernel, as plain Python or compiled. The result has the same bits either way."""
    if listener := _rehearsal.get():
        listener(function, args)
    elif _plain_steps_left < 0 and not _compiler.DISABLED:
        dispatcher = function.dispatcher  # type: ignore[attr-defined]
        if _first_call_listeners and not dispatcher.overloads:
            _first_call_listeners[-1](function, args)
        return dispatcher(*args, **kwargs)
    try:
        with np.errstate(all="ignore"):
            return plain(function)(*args, **kwargs)
    except NotImplementedError:  # what intrinsics raise in plain Python
        if not _compiler.DISABLED:
            raise
        raise HedgerowError(
            "This work uses vector instructions, so it must be compiled. Unset NUMBA_DISABLE_JIT."
        ) from None


def bound(function: Callable[..., Result], *args: Any) -> Callable[[], Result]:
    """Bind a kernel to its arguments, so that repeated calls need not look up their types."""
    if is_plain() or _rehearsal.get() or _compiler.DISABLED:
        return partial(run, function, *args)
    dispatcher = function.dispatcher  # type: ignore[attr-defined]
    return partial(dispatcher.compile(tuple(map(dispatcher.typeof_pyval, args))), *args)


def plain(compiled: Any) -> Any:
    """The Python original of a kernel, calling the originals of its helpers."""
    return compiled.plain
