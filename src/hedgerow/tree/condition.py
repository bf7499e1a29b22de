"""What a branch or a rule asks of one column."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow.schema import Column, printable


@dataclass(frozen=True, repr=False)
class Condition:
    """A range of a number or date, or a set of categories. ``str`` gives it in words."""

    feature: Column
    above: float = -math.inf
    up_to: float = math.inf
    codes: tuple[int, ...] | None = None

    @property
    def column(self) -> str:
        return self.feature.name

    @property
    def operator(self) -> str:
        """One of ``=``, ``in``, ``<=``, ``>`` and ``between``."""
        if self.codes is not None:
            return "=" if len(self.codes) == 1 else "in"
        if self.above == -math.inf:
            return "<="
        return ">" if self.up_to == math.inf else "between"

    @property
    def value(self) -> Any:
        """The category or threshold; a tuple of them for ``in`` and ``between``."""
        values = tuple(map(self.feature.value, self._operands))
        return values[0] if len(values) == 1 else values

    @property
    def _operands(self) -> tuple[float, ...]:
        if self.codes is not None:
            return self.codes
        return tuple(bound for bound in (self.above, self.up_to) if math.isfinite(bound))

    def __repr__(self) -> str:
        name, texts = printable(self.column), list(map(self.feature.text, self._operands))
        if self.operator == "between":
            return f"{texts[0]} < {name} <= {texts[1]}"
        if self.operator == "in":
            return f"{name} in {{{', '.join(repr(t) if ',' in t else t for t in texts)}}}"
        return f"{name} {self.operator} {texts[0]}"
