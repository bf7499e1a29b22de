"""Checks of estimators' parameters, and the docs of those that all share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

from hedgerow.errors import HedgerowError, quote

Class = TypeVar("Class", bound=type)

_SHARED = """kinds
        Overrides what is made of a column, by name or place: ``"number"``, ``"date"``, ``"time"``,
        ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter) or
        ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
    missing
        More values that mean a gap, such as ``["unknown", -999]``.
    decimal
        ``"."`` or ``","``: the decimal mark, where text such as ``1,250`` reads both ways.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``, where dates such as ``01/02/2024`` read two ways.
    strict
        Refuse a category that training never saw, instead of giving a notice.
    n_jobs
        The number of threads; by default, all the cores that this process may use. It never
        changes a result."""


_STAKES = """class_weight
        ``"balanced"``, or a dict of how much a row of each class counts. It moves the
        probabilities, and so the decisions.
    costs
        What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
        order of ``classes_`` with a row for each true class. The model answers the class of least
        expected cost, and its probabilities stay true to the data."""


def with_shared_docs(cls: Class) -> Class:
    cls.__doc__ = (cls.__doc__ or "").replace("{shared}", _SHARED).replace("{stakes}", _STAKES)
    return cls


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | bool | None) or value not in choices:
        raise HedgerowError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {quote(value)}."
        )


def check_whole(name: str, value: Any, least: int) -> None:
    """None is allowed too."""
    if value is not None and (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**62
    ):
        raise HedgerowError(
            f"{name} must be a whole number of at least {least}, not {quote(value)}."
        )


def check_between(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise HedgerowError(
            f"{name} must be a number above {low:g} and below {high:g}, not {quote(value)}."
        )
