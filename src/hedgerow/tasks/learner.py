"""A learner is frozen settings with a ``fit`` that gives a frozen model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import thread_count
from hedgerow.codebook import Hints
from hedgerow.codebook.learn import Task, Training
from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import Kind, Label
from hedgerow.tasks.model import Model
from hedgerow.tasks.weights import Weighting, restricted, weighting_for


@dataclass(frozen=True, kw_only=True, eq=False)
class Learner:
    """The settings that every learner has. The estimators' docstrings describe them.

    Making a learner checks its settings.
    """

    name: ClassVar[str]
    """That of its estimator, as model files and messages give it."""
    model_kind: ClassVar[str]
    """What model files call the model that it gives."""
    task: ClassVar[Task] = "numbers"

    kinds: Mapping[str | int, Kind] | None = None
    missing: Iterable[Any] | None = None
    decimal: str | None = None
    date_order: str | None = None
    strict: bool = False
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        self.hints  # noqa: B018
        thread_count(self.n_jobs)

    @cached_property
    def hints(self) -> Hints:
        return Hints(self.kinds, self.missing, self.decimal, self.date_order, bool(self.strict))

    @classmethod
    @cache
    def parameter_names(cls) -> tuple[str, ...]:
        return tuple(sorted(setting.name for setting in fields(cls)))

    def fit(self, training: Training, may_have_copies: bool = True) -> Model:
        """Learn from encoded rows. The folds of a table without copies need not look for any."""
        raise NotImplementedError

    def weighting(self, classes: tuple[Label, ...], totals: Floats) -> Weighting:
        """The class weights and costs, given the total sample weight of each class."""
        return weighting_for(None, None, classes, totals)

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> Self:
        """These settings for a fold with ``n_rows``, which has only the ``kept`` classes."""
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassLearner(Learner):
    task: ClassVar[Task] = "classes"

    class_weight: Any = None
    costs: Any = None

    def weighting(self, classes: tuple[Label, ...], totals: Floats) -> Weighting:
        return weighting_for(self.class_weight, self.costs, classes, totals)

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> Self:
        return replace(self, **restricted(self.class_weight, self.costs, classes, kept))


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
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
