"""A card's groups of lines, and each line's condition in words."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats
from hedgerow.schema import Column, Schema, printable
from hedgerow.scorecard.binning import MISSING_SLOT, UNSEEN_SLOT, Binning, Term

BOTH = 3
"""The bin of a pair in which both conditions hold. Each side has two bins, and holds in bin 1."""
_SMALL_NUMBERS = 100
"""Among whole numbers below this, "2 or more" reads best. Beyond it, "over 20,000" does."""
_ALWAYS_LISTED = 8
"""The line for new categories says "any other" in place of a list that is longer than this."""
_CONFUSING = re.compile(r"""^(new|missing|any other|new or missing)?$|^['"]|,|\(or """)
"""A category that could be taken for two, for one in quotes, or for the card's own words."""


class Figures(NamedTuple):
    """Sums over some training rows. Each field is a number, or an array with one for each bin."""

    rows: Floats
    weights: Floats
    """The sum of the sample weights, times any exposures."""
    totals: Floats
    """The weighted sum of the targets or, for classes, the weight of the positive class."""


@dataclass(frozen=True, eq=False)
class Group:
    """The lines of one column, of which a row meets exactly one, or the one line of a pair."""

    term: Term
    amounts: Floats
    """The printed points, amount or factor of each bin. A pair's is neutral but in ``BOTH``."""
    figures: Figures

    @property
    def is_pair(self) -> bool:
        return len(self.term) == 2

    @property
    def printed_bins(self) -> range:
        return range(BOTH, BOTH + 1) if self.is_pair else range(len(self.amounts))

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return tuple(schema.features[binning.feature].name for binning in self.term)

    def condition(self, schema: Schema, line: int) -> str:
        """Say which values meet a line. That of a pair names its two columns, too."""
        if self.is_pair:
            return " and ".join(
                _side_text(schema.features[side.feature], side) for side in self.term
            )
        (binning,) = self.term
        return _line_text(schema.features[binning.feature], binning, line)


class Line(NamedTuple):
    """One printed line of a card."""

    group: int
    bin: int
    columns: tuple[str, ...]
    condition: str
    amount: float
    rows: float
    weight: float
    mean: float
    """The training rows' mean target, rate or share of the positive class, or NaN without any."""

    @property
    def column(self) -> str:
        return " and ".join(self.columns)

    @property
    def text(self) -> str:
        """The condition, complete with its column."""
        return (
            self.condition
            if len(self.columns) > 1
            else f"{printable(self.column)}: {self.condition}"
        )


def value_text(column: Column, code: float) -> str:
    """Write a value with its unit, as in $38,500, 32% or 12 kg. A year gets no separator."""
    if column.has_times_of_day and code % 86_400 == 0:
        return f"{column.text(code)} 00:00:00"  # the date alone would seem to take in its whole day
    if column.kind != "number":
        return column.text(code)
    unit = printable(column.unit)
    size = abs(float(code))
    is_long = max(abs(column.low or 0), abs(column.high or 0)) >= 10_000
    digits = f"{size:,}".removesuffix(".0") if is_long or unit else column.text(size)
    sign = "-" if code < 0 else ""
    if unit and unicodedata.category(unit[-1]) == "Sc":
        return f"{sign}{unit}{digits}"
    return f"{sign}{digits}{' ' if unit[:1].isalpha() else ''}{unit}"


def _line_text(column: Column, binning: Binning, line: int) -> str:
    is_met = binning.bin_of_slot == line
    others = []
    if binning.is_categorical:
        main = _categories_text(column, is_met)
        if is_met[UNSEEN_SLOT] and is_met[:UNSEEN_SLOT].sum() > _ALWAYS_LISTED:
            main = "any other"
        elif is_met[UNSEEN_SLOT]:
            others.append("new")
    else:
        main = _range_text(column, binning, line) if is_met[: binning.n_ranges].any() else ""
        others += [
            value_text(column, code) for code in binning.special[is_met[binning.special_slots]]
        ]
    if is_met[MISSING_SLOT]:
        others.append("missing")
    if main and others:
        return f"{main} (or {' or '.join(others)})"
    return main or " or ".join(others)


def _categories_text(column: Column, is_met: NDArray[np.bool_]) -> str:
    """List categories, with the confusing ones in quotes."""
    names = map(column.text, np.flatnonzero(is_met[:UNSEEN_SLOT]).tolist())
    return ", ".join(repr(name) if _CONFUSING.search(name) else name for name in names)


def _range_text(column: Column, binning: Binning, line: int) -> str:
    """Write a line's range, without the special codes that lie in it and belong to other lines."""
    thresholds, codes = binning.thresholds, binning.special
    if not len(thresholds):
        return "any other" if len(codes) else "any value"
    ranges = np.flatnonzero(binning.bin_of_slot[: binning.n_ranges] == line)
    ends = [-math.inf, *thresholds.tolist(), math.inf]
    above, up_to = ends[ranges[0]], ends[ranges[-1] + 1]
    is_count = binning.is_whole and not column.unit
    if is_count and ((thresholds % 1 == 0) & (np.abs(thresholds) < _SMALL_NUMBERS)).all():
        text = _whole_range_text(column, above + 1, up_to)
    else:
        text = _plain_range_text(column, above, up_to)
    is_elsewhere = binning.bin_of_slot[binning.special_slots] != line
    excepted = codes[is_elsewhere & (above < codes) & (codes <= up_to)]
    if not len(excepted):
        return text
    return f"{text} except {' and '.join(value_text(column, code) for code in excepted)}"


def _plain_range_text(column: Column, above: float, up_to: float) -> str:
    if math.isinf(above):
        return f"up to {value_text(column, up_to)}"
    start = f"{'after' if column.kind in ('date', 'time') else 'over'} {value_text(column, above)}"
    return start if math.isinf(up_to) else f"{start} to {value_text(column, up_to)}"


def _whole_range_text(column: Column, lowest: float, highest: float) -> str:
    """Write a range of whole numbers. It is the one value of a count of 0, or of a flag."""
    if lowest == highest or (highest == 0 == column.low and math.isinf(lowest)):
        return value_text(column, highest)
    if math.isinf(lowest):
        return f"up to {value_text(column, highest)}"
    if math.isinf(highest):
        is_flag = (column.low, lowest, column.high) == (0, 1, 1)
        return value_text(column, lowest) + ("" if is_flag else " or more")
    return f"{value_text(column, lowest)} to {value_text(column, highest)}"


def _side_text(column: Column, side: Binning) -> str:
    """Write one condition of a pair. A new category, special code or missing number meets none."""
    name = printable(column.name)
    is_met = side.bin_of_slot == 1
    if not side.is_categorical:
        operator = "<=" if is_met[0] else ">"
        text = f"{name} {operator} {value_text(column, side.thresholds[0])}"
        excepted = side.special[(side.special <= side.thresholds[0]) == is_met[0]]
        codes = " or ".join(value_text(column, code) for code in excepted)
        return f"{text} (not {codes})" if codes else text
    listed = _categories_text(column, is_met)
    if not listed:
        return f"{name} is missing"
    text = f"{name} = {listed}" if is_met[:UNSEEN_SLOT].sum() == 1 else f"{name} in {{{listed}}}"
    return f"{text} (or missing)" if is_met[MISSING_SLOT] else text
