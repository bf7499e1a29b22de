"""What the user says about columns, to settle what the values alone cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from hedgerow.errors import HedgerowError, quote
from hedgerow.io.cells import as_text
from hedgerow.schema import Kind


@dataclass(frozen=True)
class Hints:
    kinds: Mapping[str | int, Kind] | None = None
    missing: Iterable[Any] | None = None
    decimal: str | None = None
    date_order: str | None = None
    strict: bool = False
    exposures: bool = False
    """Whether sample weights have a unit of their own, and so are never rescaled."""

    def __post_init__(self) -> None:
        if self.kinds is not None and not isinstance(self.kinds, Mapping):
            raise HedgerowError("kinds must map columns to kinds, as in {'zip': 'category'}.")
        for name, kind in (self.kinds or {}).items():
            if kind not in get_args(Kind):
                raise HedgerowError(
                    f"The kind of {quote(name)} must be one of {', '.join(get_args(Kind))}, "
                    f"not {quote(kind)}."
                )
        if self.decimal not in (None, ".", ","):
            raise HedgerowError(f"decimal must be '.' or ',', not {quote(self.decimal)}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise HedgerowError(
                f"date_order must be 'dmy', 'mdy' or 'ymd', not {quote(self.date_order)}."
            )

    def style(self, kind: Kind) -> str | None:
        """The user's option for text of this kind that reads two ways."""
        return {"number": self.decimal, "date": self.date_order}.get(kind)

    @cached_property
    def markers(self) -> frozenset[str]:
        """The user's own words for a missing value, in lower case."""
        given = () if self.missing is None else self.missing
        many = isinstance(given, Iterable) and not isinstance(given, str)
        return frozenset(as_text(mark).strip().lower() for mark in (given if many else [given]))

    @cached_property
    def number_markers(self) -> list[float]:
        """Those of them that are numbers, such as -999."""
        numerals = (
            mark for mark in self.markers if mark.removeprefix("-").replace(".", "", 1).isdecimal()
        )
        return [float(numeral) for numeral in numerals]
