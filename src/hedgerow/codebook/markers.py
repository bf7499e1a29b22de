"""The user's own markers of a missing value: the ``missing`` option, for all columns or for one."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from hedgerow.codebook.parse.spellings import fold
from hedgerow.errors import DataError, HedgerowError, quote, quote_some
from hedgerow.io.cells import as_text

UNREADABLE = "unreadable"
"""The marker that makes every cell missing that does not fit its column's kind."""

_SHAPES = (
    "missing must be a list of values, as in ['unknown', -999], or map columns to such lists, as "
    "in {'months': [-7, -9]}"
)


@dataclass(frozen=True)
class Markers:
    """The values that the user declared to mean missing, as trimmed text in lower case."""

    shared: frozenset[str]
    """The markers that hold in every column."""
    by_column: Mapping[str | int, frozenset[str]]
    """The further markers of single columns, by name or, where there are no names, by position."""

    @classmethod
    def from_option(cls, missing: Any) -> Self:
        """Validate and parse the ``missing`` option. A mapping's key None means every column."""
        if not isinstance(missing, Mapping):
            return cls(_as_markers(missing), {})
        for key in missing:
            if isinstance(key, bool) or not isinstance(key, str | Integral | None):
                raise HedgerowError(f"{_SHAPES}. {quote(key)} is not the name of a column.")
        by_column = {key: _as_markers(values) for key, values in missing.items()}
        return cls(by_column.pop(None, frozenset()), by_column)

    def __bool__(self) -> bool:
        return bool(self.shared or self.by_column)

    def own(self, name: str) -> frozenset[str]:
        """The markers that were given for this column alone."""
        if name in self.by_column:
            return self.by_column[name]
        keys = self._keys_by_folded_name.get(fold(name), [])
        return frozenset().union(*(self.by_column[key] for key in keys))

    @cached_property
    def _keys_by_folded_name(self) -> dict[str, list[str | int]]:
        """The keys of ``by_column`` under each folded name that they match. Key 0 matches x0."""
        keys: dict[str, list[str | int]] = {}
        for key in self.by_column:
            names = [key] if isinstance(key, str) else [str(key), f"x{key}"]
            for name in names:
                keys.setdefault(fold(name), []).append(key)
        return keys

    def check_columns(self, names: Sequence[str], target: Any = None) -> None:
        """Raise an error if a key of ``missing`` matches none of these columns, or several.

        ``target`` is the name of a target that is given apart from the columns.
        """
        matches: dict[str | int, list[str]] = {key: [] for key in self.by_column}
        for position, name in enumerate(names if matches else ()):
            keys = [name] if name in matches else self._keys_by_folded_name.get(fold(name), [])
            for key in keys:
                if isinstance(key, str) or key == position or str(key) == name:
                    matches[key].append(name)
        for key, columns in matches.items():
            if not columns and key != target:
                raise DataError(
                    f"missing (--missing) has markers for {quote(key)}, but no column has that "
                    f"name. The columns are {quote_some(names, 20)}."
                )
            if len(columns) > 1:
                raise DataError(
                    f"missing (--missing) has markers for {quote(key)}, which may be any of "
                    f"{quote_some(columns)}. Give each its own list, which may be empty."
                )


def is_one_value(value: Any) -> bool:
    """Whether something is a single cell, and not a collection or a stream of them."""
    return isinstance(value, str | bytes) or not hasattr(value, "__iter__")


def _as_markers(given: Any) -> frozenset[str]:
    if given is None:
        return frozenset()
    values = [given] if is_one_value(given) else given
    # An iterator would be used up by its first reading, and a mapping would give only its keys.
    is_list = isinstance(values, Collection) and not isinstance(values, Mapping)
    is_flat = is_list and getattr(values, "ndim", 1) == 1 and all(map(is_one_value, values))
    if not is_flat or any(map(callable, values)):
        raise HedgerowError(f"{_SHAPES}, not {quote(given)}.")
    return frozenset(as_text(value).strip().lower() for value in values)


def numeric_markers(markers: frozenset[str]) -> list[float]:
    """The values of the markers that are plain numerals, such as -999."""
    return sorted(
        float(marker)
        for marker in markers
        if marker.removeprefix("-").replace(".", "", 1).isdecimal()
    )


def date_markers(markers: frozenset[str]) -> list[float]:
    """The markers that are ISO dates, such as 9999-12-31, as seconds since 1970 (UTC)."""
    seconds = []
    for marker in markers:
        with suppress(ValueError):
            moment = dt.datetime.fromisoformat(marker.upper())
            seconds.append(moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp())
    return sorted(seconds)
