"""Conditions in words, with each long set of categories given a name and spelled out once."""

from typing import NamedTuple

from hedgerow.schema import printable
from hedgerow.tree import Condition

_LONGEST_IN_PLACE = 50
"""The characters in the longest set of categories that is written out inside a condition."""


class NamedSet(NamedTuple):
    name: str
    column: str
    members: list[str]


class Wording:
    """The writer of a page's conditions, which numbers long sets of categories as they come."""

    def __init__(self) -> None:
        self._sets: dict[tuple[str, ...], NamedSet] = {}

    @property
    def sets(self) -> list[NamedSet]:
        return list(self._sets.values())

    def condition(self, condition: Condition) -> str:
        def set_text(members: list[str]) -> str:
            if len(text := ", ".join(members)) <= _LONGEST_IN_PLACE:
                return f"{{{text}}}"
            new = NamedSet(
                f"set\N{NO-BREAK SPACE}{len(self._sets) + 1}", printable(condition.column), members
            )
            return self._sets.setdefault((condition.column, *members), new).name

        return condition.text(len(condition.feature.categories), set_text)

    def conditions(self, conditions: tuple[Condition, ...]) -> list[str]:
        """Write a rule's conditions, bracketing any with "or missing" if there are several."""
        return [
            f"({self.condition(part)})"
            if part.names_missing and len(conditions) > 1
            else self.condition(part)
            for part in conditions
        ]
