"""A learner is frozen settings with a ``fit`` that gives a frozen model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import check_jobs
from hedgerow.codebook import Hints
from hedgerow.codebook.learn import Task, Training
from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.core.decisions import Cutoff
from hedgerow.core.losses import SQUARED, Loss
from hedgerow.core.model import Model
from hedgerow.core.weights import Weighting, recoding_hint, restricted, weighting_for
from hedgerow.errors import HedgerowError, quote, quote_some
from hedgerow.schema import Kind, Label


@dataclass(frozen=True, kw_only=True, eq=False)
class Learner:
    """The settings that every learner has. The estimators' docstrings describe them.

    Making a learner checks its settings.
    """

    name: ClassVar[str]
    """The name of the learner's estimator, as model files and messages give it."""
    model_kind: ClassVar[str]
    """The name that model files give to the kind of model that this learner fits."""
    task: ClassVar[Task] = "numbers"
    keeps_sparse: ClassVar[bool] = False
    """Whether the learner takes a sparse matrix as it is. Other learners make it dense."""
    merges_repeats: ClassVar[bool] = True
    """Whether the learner may be given equal rows as one row with their count."""

    weight_kind: str = "auto"
    kinds: Mapping[str | int, Kind] | None = None
    missing: Iterable[Any] | None = None
    decimal: str | None = None
    date_order: str | None = None
    strict: bool = False
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        self.hints  # noqa: B018
        check_jobs(self.n_jobs)
        check_choice("weight_kind", self.weight_kind, ("auto", "importance", "counts"))

    @property
    def loss_function(self) -> Loss | None:
        """The loss by which a numeric target is fitted and scored. It is None for classes."""
        return SQUARED if self.task == "numbers" else None

    @property
    def predicts_rates(self) -> bool:
        """Whether the learner's predictions are rates per unit of exposure."""
        return self.loss_function is not None and self.loss_function.takes_exposure

    @cached_property
    def hints(self) -> Hints:
        reading = self.kinds, self.missing, self.decimal, self.date_order, self.strict
        return Hints(*reading, keeps_weight_unit=self.predicts_rates)

    @classmethod
    @cache
    def parameter_names(cls) -> tuple[str, ...]:
        return tuple(sorted(setting.name for setting in fields(cls)))

    def fit(self, training: Training, may_have_copies: bool = True) -> Model:
        """Fit a model to encoded rows. Without ``may_have_copies``, it does not look for copied
        rows.
        """
        return self.finished(self._learn(training, may_have_copies), training.totals)

    def _learn(self, training: Training, may_have_copies: bool) -> Model:
        raise NotImplementedError

    def finished(self, model: Model, totals: Floats) -> Model:
        """Apply to a fitted model the settings that play no part in fitting, such as a cut-off."""
        return model

    def positive_code(self, classes: tuple[Label, ...], totals: Floats) -> int:
        """Give the code of the positive class: by default the rarest, or the last of a tie."""
        return len(totals) - 1 - int(totals[::-1].argmin())

    def with_positive(self, label: Label) -> Self:
        return self

    def weighting(self, classes: tuple[Label, ...], totals: Floats) -> Weighting:
        """The class weights and costs, given the total sample weight of each class."""
        return weighting_for(None, None, classes, totals)

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> "Learner":
        """Adapt the settings to a fold of ``n_rows`` rows, which has only the ``kept`` classes."""
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassLearner(Learner):
    task: ClassVar[Task] = "classes"

    class_weight: Any = None
    costs: Any = None
    positive: Any = None
    cutoff: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cutoff is not None:
            check_share("cutoff", self.cutoff)

    def positive_code(self, classes: tuple[Label, ...], totals: Floats) -> int:
        if self.positive is None:
            return super().positive_code(classes, totals)
        if not (code := Lookup(classes).code(self.positive)) >= 0:
            raise HedgerowError(
                f"positive is {quote(self.positive)}, "
                f"but the classes are {quote_some(classes, 10)}.{recoding_hint(classes)}"
            )
        return int(code)

    def finished(self, model: Model, totals: Floats) -> Model:
        schema = model.schema
        if len(schema.classes) > 2 and not (self.positive is self.cutoff is None):
            raise HedgerowError(f"positive and cutoff need two classes, not {len(schema.classes)}.")
        if len(schema.classes) != 2 or not schema.target:
            return model
        positive = self.positive_code(schema.classes, totals)
        model = replace(
            model, schema=replace(schema, target=replace(schema.target, positive=positive))
        )
        return (
            model
            if self.cutoff is None
            else model.with_cutoff(Cutoff(positive, float(self.cutoff)))
        )

    def with_positive(self, label: Label) -> Self:
        return replace(self, positive=label)

    def weighting(self, classes: tuple[Label, ...], totals: Floats) -> Weighting:
        return weighting_for(self.class_weight, self.costs, classes, totals)

    def for_fold(self, classes: tuple[Label, ...], kept: list[int], n_rows: int) -> "Learner":
        return replace(self, **restricted(self.class_weight, self.costs, classes, kept))


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise HedgerowError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {quote(value)}."
        )


def check_whole(name: str, value: Any, least: int) -> None:
    """Refuse a parameter that is neither None nor a whole number of at least ``least``."""
    if value is not None and (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**62
    ):
        raise HedgerowError(
            f"{name} must be a whole number of at least {least}, not {quote(value)}."
        )


def check_share(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise HedgerowError(f"{name} must be a number from 0 to 1, not {quote(value)}.")


def check_min_leaf(value: Any) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real | None)
        or not (value is None or 0 < float(value) < 2**62)
    ):
        raise HedgerowError(
            f"min_leaf must be a number of rows, or a share below 1, not {quote(value)}."
        )


def check_between(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise HedgerowError(
            f"{name} must be a number above {low:g} and below {high:g}, not {quote(value)}."
        )
