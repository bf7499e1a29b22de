"""The user's options for reading columns, which decide what the values alone cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from hedgerow.codebook.markers import UNREADABLE, Markers, date_markers, numeric_markers
from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import Kind


@dataclass(frozen=True)
class Hints:
    kinds: Mapping[str | int, Kind] | None = None
    missing: Iterable[Any] | None = None
    decimal: str | None = None
    date_order: str | None = None
    strict: bool = False
    keeps_weight_unit: bool = False
    """Whether sample weights have a unit of their own, and so are never rescaled."""
    own_markers: frozenset[str] = frozenset()
    """The markers of the one column that is being read. ``for_column`` sets them."""

    def __post_init__(self) -> None:
        if self.kinds is not None and not isinstance(self.kinds, Mapping):
            raise HedgerowError("kinds must map columns to kinds, as in {'zip': 'category'}.")
        for name, kind in (self.kinds or {}).items():
            if not isinstance(kind, str) or kind not in get_args(Kind):
                raise HedgerowError(
                    f"The kind of {quote(name)} must be one of {', '.join(get_args(Kind))}, "
                    f"not {quote(kind)}."
                )
        self.given_markers  # noqa: B018 (reading the property validates ``missing``)
        if not isinstance(self.strict, int | np.bool_ | None):
            raise HedgerowError(f"strict must be True or False, not {quote(self.strict)}.")
        if not isinstance(self.decimal, str | None) or self.decimal not in (None, ".", ","):
            raise HedgerowError(f"decimal must be '.' or ',', not {quote(self.decimal)}.")
        orders = (None, "dmy", "mdy", "ymd")
        if not isinstance(self.date_order, str | None) or self.date_order not in orders:
            raise HedgerowError(
                f"date_order must be 'dmy', 'mdy' or 'ymd', not {quote(self.date_order)}."
            )

    def style(self, kind: Kind) -> str | None:
        """The decimal mark or date order that the user gave for this kind of column, if any."""
        return {"number": self.decimal, "date": self.date_order}.get(kind)

    @cached_property
    def given_markers(self) -> Markers:
        return Markers.from_option(self.missing)

    def for_column(self, name: str) -> Self:
        """The hints for reading one column, with its own missing-value markers added."""
        if not self.given_markers.by_column:
            return self
        own = self.given_markers.own(name)
        return self if own == self.own_markers else replace(self, own_markers=own)

    @cached_property
    def markers(self) -> frozenset[str]:
        """The user's own words for a missing value, in lower case."""
        return self.given_markers.shared | self.own_markers

    @property
    def skips_unreadable(self) -> bool:
        """Whether text that does not fit the column's kind is a missing value, and not an error."""
        return UNREADABLE in self.own_markers

    def missing_codes(self, kind: Kind) -> list[float]:
        """The codes of the numbers or dates that mean a missing value, such as -999.

        Only a column's own markers are read as dates. Shared ones match a date by its text alone.
        """
        if kind == "date":
            return date_markers(self.own_markers)
        return numeric_markers(self.markers) if kind == "number" else []
