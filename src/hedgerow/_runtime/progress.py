"""How long work says how far it has come. Nothing is shown unless somebody listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

_compile_listeners: list[Callable[[str], None]] = []
"""Not a context variable, since any thread may be the first to need a kernel."""


def ignore(_amount: float) -> None:
    """The ``Advance`` of work that nobody watches."""


def task(title: str, total: float | None) -> AbstractContextManager[Advance]:
    """Open a piece of work. Any thread may call the result with an amount just done."""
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
    """Called whenever a kernel is compiled. A listener hears of it once."""
    while _compile_listeners:
        _compile_listeners.pop()(
            "Compiling for this machine. It takes some seconds, and is kept for later runs."
        )
