"""What a branch or a rule asks of one column."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.schema import UNSEEN, Column, printable

_SHOWN_CATEGORIES = 20


@dataclass(frozen=True, repr=False)
class Condition:
    """A range of a number or date, or a set of categories. ``str`` gives it in words."""

    feature: Column
    above: float = -math.inf
    up_to: float = math.inf
    codes: tuple[int, ...] | None = None
    or_gap: bool = False
    """Whether a missing value, or a category that training never saw, meets it too."""

    def holds(self, values: Floats) -> Flags:
        """Which of a column's codes meet it."""
        if self.codes is None:
            met = (values > self.above) & (values <= self.up_to)
            return met | np.isnan(values) if self.or_gap else met
        return self._by_code[np.fmax(values, UNSEEN).astype(np.int64)]

    @cached_property
    def _by_code(self) -> Flags:
        met = np.zeros(len(self.feature.categories) + 1, np.bool_)
        met[list(self.codes or ())], met[-1] = True, self.or_gap
        return met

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
        return self.text()

    def text(self, most: int = _SHOWN_CATEGORIES) -> str:
        """In words, naming at most this many categories. ``value`` has them all."""
        name = printable(self.column)
        texts = list(map(self.feature.text, self._operands[: max(2, most)]))
        if self.operator == "between":
            text = f"{texts[0]} < {name} <= {texts[1]}"
        elif self.operator == "in":
            texts = [repr(text) if "," in text else text for text in texts]
            if (more := len(self._operands) - len(texts)) > 0:
                texts.append(f"and {more:,} more")
            text = f"{name} in {{{', '.join(texts)}}}"
        else:
            text = f"{name} {self.operator} {texts[0]}"
        return f"{text} or missing" if self.or_gap else text


def merged(conditions: tuple[Condition, ...], new: Condition | None) -> tuple[Condition, ...]:
    """Add a condition, joining it with any on the same column into one range or set."""
    if new is None:
        return conditions
    for position, old in enumerate(conditions):
        if old.column == new.column:
            codes = (
                None if new.codes is None else tuple(sorted(set(new.codes) & set(old.codes or ())))
            )
            both = replace(
                old, above=max(old.above, new.above), up_to=min(old.up_to, new.up_to), codes=codes
            )
            return (*conditions[:position], both, *conditions[position + 1 :])
    return (*conditions, new)
