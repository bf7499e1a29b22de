"""Stand-ins for what modules of kernels need of Numba, which is imported only when it is used.

Importing it takes as long as all the rest of a short command. A module that writes LLVM code takes
``intrinsic``, ``overload``, ``types``, ``cgutils`` and ``registry`` from here.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from importlib import import_module
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_registrations: list[Callable[[], object]] = []


class LazyModule:
    """A module that is imported when one of its names is first read."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # doctest and inspect probe every global
            raise AttributeError(name)
        value = vars(self)[name] = getattr(import_module(self.__name), name)
        return value


types: Any = LazyModule("numba.core.types")
cgutils: Any = LazyModule("numba.core.cgutils")
registry: Any = LazyModule("numba.core.registry")
_extending: Any = LazyModule("numba.extending")


class _Intrinsic:
    def __init__(self, definition: Callable[..., Any]) -> None:
        self._definition = definition
        update_wrapper(self, definition)

    @cached_property
    def _numba_type_(self) -> Any:
        """Register the intrinsic when compiled code first refers to it, and return its type."""
        self._real = _extending.intrinsic(self._definition)
        context = registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(self._real)

    def __call__(self, *_arguments: Any) -> Any:
        raise NotImplementedError(f"{self._definition.__name__} exists only as machine code.")


intrinsic: Any = _Intrinsic
"""A stand-in for Numba's ``intrinsic`` decorator that does not import Numba."""


def overload(function: Any, **options: Any) -> Callable[[Function], Function]:
    """Register a compiled form of ``function`` with Numba, once a kernel is to be compiled."""

    def defer(choose: Function) -> Function:
        before_compiling(lambda: _extending.overload(function, **options)(choose))
        return choose

    return defer


def before_compiling(register: Callable[[], object]) -> None:
    """Defer a registration with Numba until a kernel is about to be compiled."""
    _registrations.append(register)


def prepare_to_compile() -> None:
    """Run the deferred registrations. Numba calls this with its lock held."""
    while _registrations:
        _registrations.pop(0)()
