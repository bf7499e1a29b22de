"""The protocol that every fitted model meets.

What only some models offer, such as rules, pictures or exports, is a single-dispatch function in
the layer that offers it. A model with no entry there is refused by name.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.decisions import Cutoff
from hedgerow.schema import Schema

Size = tuple[int, *tuple[float, ...]]
"""A size that a model tried, and then its held-out scores at that size."""


class Predictions(NamedTuple):
    """A model's predictions for some rows, with classes in the order of its schema."""

    classes: Ints
    """Each row's class code. It is 0 for a numeric target."""
    values: Floats
    """Each row's probabilities, which may be left out if not asked for, or its one number."""


class Model(Protocol):
    """A frozen dataclass that predicts encoded rows. ``str`` gives the model as text."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    importance_meaning: ClassVar[str]
    """What ``importances`` are shares of."""

    @property
    def schema(self) -> Schema: ...

    @property
    def used(self) -> list[int]:
        """The indices of the features that the model's predictions depend on."""

    @property
    def size(self) -> tuple[int, str]:
        """The size of the model and its unit, such as ``(8, "leaves")``."""

    @property
    def sizes(self) -> tuple[Size, ...]:
        """The held-out scores at each size that the model tried, if it chose its own size."""

    @property
    def importances(self) -> Floats:
        """Each feature's share of the model's total importance."""

    @property
    def edits(self) -> tuple[str, ...]:
        """A description of each change made by hand, which fitting again would not repeat."""

    @property
    def cutoff(self) -> Cutoff | None: ...

    def with_cutoff(self, cutoff: Cutoff | None) -> "Model":
        """Make a copy that chooses its class by this cut-off, and no longer by any costs."""

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        """Predict encoded rows, given as an array with one row for each feature."""

    def text_lines(self) -> Iterator[str]:
        """Yield a heading and then the printed model, one line at a time."""

    def settings(self) -> dict[str, Any]:
        """The values of the settings that the model may have tuned, by the parameter's name."""


AnyModel = TypeVar("AnyModel", bound=Model)
