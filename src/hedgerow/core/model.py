"""The protocol that every fitted model meets.

What only some models offer, such as rules, pictures or exports, is a single-dispatch function in
the layer that offers it. A model with no entry there is refused by name.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.decisions import Cutoff
from hedgerow.schema import Schema


class Predictions(NamedTuple):
    """A model's answers for some rows, with classes in the order of its schema."""

    classes: Ints
    """Each row's class code. It is 0 for a numeric target."""
    values: Floats
    """Each row's probabilities, which may be left out if not asked for, or its one number."""


class Model(Protocol):
    """A frozen dataclass that answers encoded rows. ``str`` gives it as text."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    importance_meaning: ClassVar[str]
    """What ``importances`` are shares of."""

    @property
    def schema(self) -> Schema: ...

    @property
    def used(self) -> list[int]:
        """The features that its answers depend on."""

    @property
    def size(self) -> tuple[int, str]:
        """How much there is to read, such as ``(8, "leaves")``."""

    @property
    def sizes(self) -> tuple[tuple[int, float], ...]:
        """If it chose its own size: the held-out accuracy at each size that it tried."""

    @property
    def importances(self) -> Floats:
        """A share for each feature."""

    @property
    def edits(self) -> tuple[str, ...]:
        """What was changed by hand, which its learner would not do again."""

    @property
    def cutoff(self) -> Cutoff | None: ...

    def with_cutoff(self, cutoff: Cutoff | None) -> "Model":
        """A copy that decides by this cut-off, and no longer by any costs."""

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        """Answer encoded rows, given as an array with a row for each feature."""

    def text_lines(self) -> Iterator[str]:
        """The model under a heading. A large one is not spelled out all at once."""

    def settings(self) -> dict[str, Any]:
        """The settings in force that it may have chosen for itself."""


AnyModel = TypeVar("AnyModel", bound=Model)
