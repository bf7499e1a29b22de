"""Ranked reasons: the columns that raised a row's prediction most, with their conditions.

What is raised is the probability of the positive class, or the predicted number.
"""

from numbers import Integral

import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import HedgerowError, count, quote
from hedgerow.reasons import cards, linear, rules, trees  # noqa: F401 (they register)
from hedgerow.reasons.base import rank, rank_by_leaf, reason_names

__all__ = ["check_reasons", "has_reasons", "rank_by_leaf", "reason_columns", "reason_names"]

MOST_REASONS = 1_000


def has_reasons(model: Model) -> bool:
    """Say whether this kind of model can rank reasons."""
    return rank.dispatch(type(model)) is not rank.dispatch(object)


def check_reasons(fitted: Fitted, n: int, most: int = MOST_REASONS) -> None:
    """Refuse a number of reasons that is out of range, or a model that cannot rank any."""
    name = fitted.learner.name
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= most:
        raise HedgerowError(
            f"The number of reasons must be a whole number from 1 to {most:,}, not {quote(n)}."
        )
    if not has_reasons(fitted.model):
        raise HedgerowError(
            f"{name} has no ranked reasons (see explain). Only trees, rules and scorecards do."
        )
    if (n_classes := len(fitted.schema.classes)) not in (0, 2):
        raise HedgerowError(
            f"Ranked reasons need a target of two classes or of numbers, and this {name} has "
            f"{count(n_classes, 'class', 'classes')}. Use explain."
        )
    if n_classes and fitted.schema.positive is None:
        raise HedgerowError(
            f"This {name} is from a file of format 1, which names no positive class to give "
            "reasons for. Train it again."
        )


def reason_columns(fitted: Fitted, values: Floats, n: int) -> dict[str, pa.Array]:
    """Give encoded rows' strongest reasons, as columns that store each distinct text once."""
    check_reasons(fitted, n)
    codes, texts = rank(fitted.model, values, n, fitted.learner.n_jobs)
    distinct = pa.array([*texts, None], pa.string()).dictionary_encode()
    return dict(zip(reason_names(n), map(distinct.take, codes), strict=True))
