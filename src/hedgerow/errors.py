"""The errors and notices that hedgerow gives."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any


class HedgerowError(ValueError):
    """A mistake in what the user gave. The message says what to change."""


class DataError(HedgerowError):
    """A table or file that is wrong, or that can be read in more than one way."""


class ModelFileError(HedgerowError):
    """A model or index file that is damaged, inconsistent, too large or from a newer release."""


class MissingToolError(HedgerowError):
    """An extra or a compiler that is not installed. The message says what to install."""


class MismatchError(HedgerowError):
    """An export that gave a different prediction from its model. ``rows`` counts from 1."""

    def __init__(self, message: str, rows: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.rows = list(rows)


def raise_together(errors: Sequence[DataError], most: int = 20) -> None:
    """Raise one ``DataError`` that lists up to ``most`` columns' errors, if there are any."""
    if len(errors) > 1:
        lines = [f"- {error}" for error in errors[:most]]
        if len(errors) > most:
            lines.append(f"- and {len(errors) - most:,} more.")
        raise DataError("\n".join([f"{len(errors):,} columns cannot be read:", *lines]))
    if errors:
        raise errors[0]


def needs(module: str, extra: str) -> Any:
    """Import an optional dependency, or raise an error that says which extra to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingToolError(
            f"This needs {module.partition('.')[0]}, from hedgerow's {extra} extra. To install it, "
            f'run pip install ".[{extra}]" in hedgerow\'s source folder ({error}).'
        ) from None


class Notice(UserWarning):
    """A warning that something was left out, merged or assumed."""


_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Suppress notices in the block, as for folds, which would repeat those of the whole table."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def notify(message: str) -> None:
    """Warn with a ``Notice`` that points at the user's line of code, not at hedgerow's."""
    if _quiet.get():
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("hedgerow.", "functools")):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, Notice, stacklevel=level)


def quote(value: object) -> str:
    """Format a user's value for a message: its ``repr``, cut to 80 characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def quote_some(values: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(quote(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def count(number: int, noun: str, plural: str = "") -> str:
    """Format a number with its noun in the singular or plural: "1 row", "2 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
