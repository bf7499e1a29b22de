"""The condition that a branch or a rule puts on one column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.schema import UNSEEN, Column, printable

MANY_CATEGORIES = 32
"""A feature with more categories than this may have its rare ones pooled. The branch that takes all
unlisted categories may then be the smaller one."""
_SHOWN_CATEGORIES = 20
"""A printed set names at most this many categories, so that its line stays readable."""
_ALWAYS_LISTED = 4
"""A set of up to this many is listed. A longer one may be printed as ``not in`` the others."""


@dataclass(frozen=True, repr=False)
class Condition:
    """A range of a number or date, or a set of categories. ``str`` gives it in words.

    Attributes
    ----------
    column : str
    operator : {"=", "in", "<=", ">", "between", "is missing", "is not missing"}
    value : object
        The category or threshold; a tuple of them for ``in`` and ``between``.
    or_gap : bool
        Whether a missing value meets it too.
    or_unseen : bool
        Whether a category that training never saw meets it too.
    """

    feature: Column
    above: float = -math.inf
    up_to: float = math.inf
    codes: tuple[int, ...] | None = None
    or_gap: bool = False
    or_unseen: bool = False
    missing_is_unreachable: bool = field(default=False, compare=False)
    """Whether an earlier split keeps all missing values away, so that they need no mention."""
    is_smaller: bool = field(default=False, compare=False)
    """Whether the condition leads to the smaller branch of a split. Readers assume that missing
    values and new categories take the larger, so the text must name any that come here."""
    ruled_out: frozenset[int] = field(default=frozenset(), compare=False)
    """The categories that earlier splits keep away, which the text need not exclude again."""

    def below(self, path: Sequence["Condition"]) -> "Condition":
        """Narrow a branch's categories, for display, to those that come down the ``path`` to it.

        The conditions of the path must have been narrowed in the same way.
        """
        earlier = next((each for each in reversed(path) if each.column == self.column), None)
        if earlier is None or not self.codes or self.operator == "is not missing":
            return self
        arriving = set(earlier.codes or ())
        codes = tuple(code for code in self.codes if code in arriving)
        ruled_out = frozenset(range(len(self.feature.categories))) - arriving
        if not 0 < len(codes) < len(arriving):
            return self
        or_unseen = self.or_unseen and earlier.or_unseen
        return replace(self, codes=codes, or_unseen=or_unseen, ruled_out=ruled_out)

    def holds(self, values: Floats) -> Flags:
        """Mark the encoded values that meet the condition."""
        if self.codes is None:
            met = (values > self.above) & (values <= self.up_to)
            return met | np.isnan(values) if self.or_gap else met
        return self._by_code[np.fmax(values, UNSEEN - 1).astype(np.int64)]

    @cached_property
    def _by_code(self) -> Flags:
        met = np.zeros(len(self.feature.categories) + 2, np.bool_)
        met[list(self.codes or ())] = True
        met[-2:] = self.or_gap, self.or_unseen
        return met

    @property
    def takes_no_value(self) -> bool:
        """Whether only a missing value can meet the condition."""
        return self.codes == () or self.above >= self.up_to

    @property
    def column(self) -> str:
        return self.feature.name

    @property
    def operator(self) -> str:
        if self.takes_no_value:
            return "is missing"
        if self.codes is not None and (
            self.or_gap or len(self.codes) < len(self.feature.categories)
        ):
            return "=" if len(self.codes) == 1 else "in"
        if self.above == -math.inf:
            return "is not missing" if self.up_to == math.inf else "<="
        return ">" if self.up_to == math.inf else "between"

    @property
    def value(self) -> Any:
        values = tuple(map(self.feature.value, self._operands))
        return values[0] if len(values) == 1 else values

    @property
    def _operands(self) -> tuple[float, ...]:
        if self.operator.startswith("is"):
            return ()
        if self.codes is not None:
            return self.codes
        return tuple(bound for bound in (self.above, self.up_to) if math.isfinite(bound))

    def __repr__(self) -> str:
        return self.text()

    def text(
        self, most: int = _SHOWN_CATEGORIES, set_text: Callable[[list[str]], str] | None = None
    ) -> str:
        """Write the condition in words, naming at most ``most`` categories.

        ``set_text`` writes the set of those categories, by default in braces.
        """
        name = printable(self.column)
        operator = self.operator
        operands = self._operands
        if not operands:
            return f"{name} {operator}"
        n_others = len(self.feature.categories) - len(operands) - len(self.ruled_out)
        is_long = (
            n_others < len(operands) > _ALWAYS_LISTED
            or len(self.feature.categories) > MANY_CATEGORIES
        )
        if self.or_unseen and n_others and (is_long or self.is_smaller):
            others = np.flatnonzero(~self._by_code[:-2]).tolist()
            operands = tuple(code for code in others if code not in self.ruled_out)
            operator = "!=" if n_others == 1 else "not in"
        texts = list(map(self.feature.text, operands[: max(2, most)]))
        if operator == "between":
            text = f"{texts[0]} < {name} <= {texts[1]}"
        elif operator.endswith("in"):
            texts = [repr(text) if "," in text else text for text in texts]
            if (more := len(operands) - len(texts)) > 0:
                texts.append(f"and {more:,} more")
            members = set_text(texts) if set_text else f"{{{', '.join(texts)}}}"
            text = f"{name} {operator} {members}"
        else:
            text = f"{name} {operator} {texts[0]}"
        return f"{text} or missing" if self.names_missing else text

    @property
    def names_missing(self) -> bool:
        """Whether the condition's text ends in "or missing".

        That of a larger branch does not, if no training value was missing.
        """
        is_needed = self.feature.gaps > 0 or self.is_smaller
        return (
            self.or_gap and is_needed and not (self.missing_is_unreachable or self.takes_no_value)
        )


def merged(conditions: tuple[Condition, ...], new: Condition | None) -> tuple[Condition, ...]:
    """Add a condition, joining it with any on the same column into one range or set."""
    if new is None:
        return conditions
    for position, old in enumerate(conditions):
        if old.column == new.column:
            both = Condition(
                old.feature,
                max(old.above, new.above),
                min(old.up_to, new.up_to),
                None if new.codes is None else tuple(sorted({*new.codes} & {*(old.codes or ())})),
                old.or_gap and new.or_gap,
                old.or_unseen and new.or_unseen,
                is_smaller=old.is_smaller or new.is_smaller,
            )
            return (*conditions[:position], both, *conditions[position + 1 :])
    return (*conditions, new)
