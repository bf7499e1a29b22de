"""Progress reports from long work. Nothing is shown unless a listener is set."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

_compile_listeners: list[Callable[[str], None]] = []
"""The listeners for compiling. They are global, since any thread may first need a kernel."""


def ignore(_amount: float) -> None:
    """Discard a progress report. This is the ``Advance`` where no listener is set."""


def task(title: str, total: float | None) -> AbstractContextManager[Advance]:
    """Start reporting on a piece of work. It yields a function to call with each amount done."""
    listener = _listener.get()
    return listener(title, total) if listener else nullcontext(ignore)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def announcing_compiles(listener: Callable[[str], None]) -> Iterator[None]:
    _compile_listeners.append(listener)
    try:
        yield
    finally:
        _compile_listeners.clear()


def compiling() -> None:
    """Tell each listener, once only, that kernels are being compiled."""
    while _compile_listeners:
        _compile_listeners.pop()(
            "Compiling for this machine. It takes some seconds, and is kept for later runs."
        )
