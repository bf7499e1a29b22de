"""The explanation of any additive model's prediction: a base value, and a contribution per term."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hedgerow.core.losses.base import LOG, Link
from hedgerow.explain.base import Explanation, Row
from hedgerow.explain.layout import Grid, Line
from hedgerow.io.text import number_text


@dataclass(frozen=True)
class Contribution:
    """What one condition or term of a model does to one row's prediction."""

    column: str | None
    text: str
    """The condition or term, in words."""
    value_text: str
    """The row's own value in the column, as it is printed."""
    amount: float


@dataclass(frozen=True, repr=False, kw_only=True)
class AdditiveExplanation(Explanation):
    """A prediction as a base value and contributions, beside the fields of every ``Explanation``.

    Attributes
    ----------
    base : float
        The prediction before any contribution.
    contributions : tuple of Contribution
        Each with a ``column``, a ``text`` and an ``amount``.
    link : str
        The name of the link. Under ``"log"`` the amounts are factors that multiply ``base``.
        Otherwise they are added to it.
    """

    base: float
    contributions: tuple[Contribution, ...]
    link: str

    _base_text: ClassVar[str] = "the base value"

    @classmethod
    def of(
        cls, row: Row, link: Link, base: float, terms: Iterable[Contribution], **fields: Any
    ) -> Self:
        """Explain a row from a base value and terms, which under the log link are factors.

        ``fields`` are those that a subclass adds.
        """
        return cls(
            **row.common_fields(),
            base=base,
            contributions=tuple(terms),
            link=link.name,
            **fields,
        )

    def _reasons(self) -> list[Line]:
        return [Grid(self._rows(), "><<", "  ")]

    def _rows(self) -> list[tuple[str, str, str]]:
        rows = [(self._number_text(self.base), self._base_text, "")]
        for part in self.contributions:
            own_value = f"this row: {part.value_text}" if part.value_text else ""
            rows.append((self._amount_text(part.amount), part.text, own_value))
        return rows

    def _number_text(self, number: float) -> str:
        return number_text(number)

    def _amount_text(self, amount: float) -> str:
        if self.link == LOG.name:
            return f"x {self._number_text(amount)}"
        return f"{'-' if amount < 0 else '+'} {self._number_text(abs(amount))}"
