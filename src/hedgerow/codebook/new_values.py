"""Reading one column of new rows as training read it.

A cell's code follows from the cell, the model and the user's options. Other cells may resolve an
ambiguity that remains, or cause an error. They never change the code.
"""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from hedgerow.codebook import value_labels
from hedgerow.codebook.frames.cells import Cells
from hedgerow.codebook.frames.distinct import distinct_of
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.parse import ordered
from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.codebook.parse.styles import STYLE_NAMES, Known
from hedgerow.errors import DataError, count, notify, quote, quote_some
from hedgerow.schema import UNSEEN, Column

_EXAMPLES = 5
_LARGEST_RATIO = 5
"""Training values up to this may be ratios, such as 1.5 for 150%, or else percentages."""


@dataclass
class Tally:
    """The unseen categories, styles and assumptions collected over the chunks of one table."""

    n_rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[object]] = field(default_factory=dict)
    styles: dict[str, str] = field(default_factory=dict)
    """The decimal mark or date order of each column, proved or assumed."""
    assumptions: dict[str, str] = field(default_factory=dict)
    converted: set[str] = field(default_factory=set)
    """The columns whose text needed more parsing than plain numerals or ISO dates."""

    def add(self, other: "Tally") -> None:
        """Merge in the tally of another partition. Raise an error if their styles differ."""
        for name, style in other.styles.items():
            if self.styles.setdefault(name, style) != style:
                raise DataError(
                    f"Column {quote(name)} has {STYLE_NAMES[style]}, but was read with "
                    f"{STYLE_NAMES[self.styles[name]]} in an earlier partition. Spell it one way."
                )
        self.unseen += other.unseen
        self.examples = other.examples | self.examples
        self.assumptions |= other.assumptions

    def messages(self) -> list[str]:
        unseen = [
            f"Column {quote(name)}: unseen categories in {count(rows, 'row')}, such as "
            f"{quote_some(self.examples[name])}. Training never saw them; strict=True or --strict "
            "refuses them."
            for name, rows in sorted(self.unseen.items())
        ]
        return unseen + [
            f"Column {quote(name)}: {text}." for name, text in sorted(self.assumptions.items())
        ]

    def announce(self) -> None:
        for message in self.messages():
            notify(message)


def read_categories(
    column: Column,
    lookup: Lookup,
    cells: Cells,
    hints: Hints,
    tally: Tally,
    out: NDArray[np.float64],
) -> None:
    """Write a categorical column's codes to ``out``, and tally its unseen categories."""
    hints = value_labels.with_both_forms(cells, hints)
    cells = value_labels.as_trained(cells, column.categories)
    distinct = distinct_of(cells)
    found = distinct.as_list()
    codes = [np.nan] * len(found)
    for index, value in enumerate(found):
        if value is not None:
            codes[index], loosely = lookup.match(value, hints.markers)
            if loosely and distinct.counts[index]:
                category = quote(column.categories[int(codes[index])])
                tally.assumptions.setdefault(
                    column.name, f"values such as {quote(value)} are taken for {category}"
                )
    distinct.expand(codes, out)
    if UNSEEN in codes and (unseen := np.equal(codes, UNSEEN) & (distinct.counts > 0)).any():
        if hints.strict:
            raise DataError(
                f"{cells.at(distinct.first_row(unseen))} is an unseen category, which strict "
                f"mode refuses. Training saw {quote_some(column.categories, 10)}."
            )
        tally.unseen[column.name] += int(distinct.counts[unseen].sum())
        examples = [found[index] for index in np.flatnonzero(unseen)[:_EXAMPLES]]
        earlier = tally.examples.get(column.name, [])
        tally.examples[column.name] = list(dict.fromkeys(earlier + examples))[:_EXAMPLES]


def read_ordered(
    column: Column, cells: Cells, hints: Hints, tally: Tally, out: NDArray[np.float64]
) -> None:
    """Write the codes of numbers, dates, times or durations to ``out``, in training's style."""
    bounds = column.low or 0.0, column.high or 0.0
    known = Known(column.style, tally.styles.get(column.name), column.unit, bounds)
    reading = ordered.read_ordered(cells, column.kind, hints, known, out)
    ordered.refuse_unreadable(cells, column.kind, hints, reading, training=False)
    if error := ordered.ambiguity_error(cells, column.kind, reading):
        raise error
    ordered.refuse_infinity(cells, out)

    parsed = reading.parsed
    if parsed.style and tally.styles.setdefault(column.name, parsed.style) != parsed.style:
        raise DataError(
            f"Column {quote(cells.name)} has {STYLE_NAMES[parsed.style]} from about row "
            f"{cells.row_numbers[0]:,}, but was read with {STYLE_NAMES[tally.styles[column.name]]} "
            "above it. Spell it one way."
        )
    if parsed.ambiguous is not None and column.style and not hints.style(column.kind):
        example = quote(cells.value(reading.first_row(parsed.ambiguous)))
        tally.assumptions.setdefault(
            column.name,
            f"{example} reads two ways, and is read as in training, "
            f"with {STYLE_NAMES[column.style]}",
        )
    if notice := reading.skipped_notice():
        tally.assumptions.setdefault(column.name, notice)
    if parsed.unit == "%" and not column.unit:
        _read_percent_signs(column, bounds, cells, tally, out)
    elif column.unit == "%" and not parsed.unit:
        _refuse_fractions(bounds, cells, out)
    if parsed.note:
        tally.converted.add(column.name)


def _read_percent_signs(
    column: Column,
    bounds: tuple[float, float],
    cells: Cells,
    tally: Tally,
    out: NDArray[np.float64],
) -> None:
    """Scale new percentages in ``out`` to suit a column that was trained without % signs.

    The training range decides whether 12% is 12 or 0.12. If it cannot, raise an error.
    """
    low, high = bounds
    largest = max(map(abs, bounds))
    if largest <= 1:  # moving the decimal point gives the float that 0.123 would; dividing may not
        out[:] = [float(Decimal(repr(value)).scaleb(-2)) for value in out.tolist()]
    else:
        as_is, divided = (np.count_nonzero((low <= v) & (v <= high)) for v in (out, out / 100))
        if divided > as_is or (low < 1 and largest <= _LARGEST_RATIO):
            raise DataError(
                f"{cells.at(int(np.argmax(np.abs(out) > 0)))} is ambiguous: training had plain "
                f"numbers from {column.text(low)} to {column.text(high)}, so 12% may be 12 or "
                "0.12. Give plain numbers, as in training."
            )
    reading = f"12% is read as {0.12 if largest <= 1 else 12}, which suits the training values"
    tally.assumptions[column.name] = reading


def _refuse_fractions(bounds: tuple[float, float], cells: Cells, out: NDArray[np.float64]) -> None:
    """Raise an error if a column trained on percentages now has mostly fractions, such as 0.12."""
    largest = max(map(abs, bounds))
    sizes = np.abs(out)
    fractions = (sizes > 0) & ((sizes <= largest / 50) | ((sizes < 1) & (largest > 2)))
    if fractions.any() and 2 * np.count_nonzero(fractions) >= np.count_nonzero(sizes > 0):
        raise DataError(
            f"{cells.at(int(fractions.argmax()))} is ambiguous: training had percent signs, "
            "and this looks like a fraction, as a workbook stores one. Add the percent signs."
        )
