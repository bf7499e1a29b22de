"""Binnings of single features, and the sums over them that every additive model here is.

A *term* is a tuple of binnings: one for a feature alone, and two for a pair of features, whose bins
are all the combinations of theirs. An additive model has an *effect* for each bin of each term.
Its effects are one array: the intercept first, and then each term's bins in turn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, expect, kernel, run
from hedgerow.scorecard.ranges import Grid, find_ranges, grid_of

Bins = NDArray[np.uint8]
MOST_BINS = 256
"""The most bins in a term, so that a row's bin takes one byte."""

UNSEEN_SLOT, MISSING_SLOT = -2, -1
_BLOCK = 1_024
"""Numbers are binned this many at a time, so that each step finds them in the cache."""


@dataclass(frozen=True, eq=False)
class Binning:
    """A map from the values of one feature to bins, for scorecards and for trees.

    A value first falls in a *slot*. A categorical feature has a slot for each category. Any other
    has one for each range between its thresholds, and then one for each special code. The last two
    slots are for an unseen category and for a missing value. Several slots may share a bin.
    """

    feature: int
    is_categorical: bool
    thresholds: Floats
    """The upper ends of all the ranges but the last, in rising order. Each belongs to its range."""
    special: Floats
    """The codes that are kept apart from the feature's order. A category has its slot already."""
    bin_of_slot: NDArray[Any]
    is_whole: bool = False
    """Whether the feature held only whole numbers, so that "over 1" may be written "2 or more"."""

    @cached_property
    def n_bins(self) -> int:
        return int(self.bin_of_slot.max()) + 1

    @property
    def n_ranges(self) -> int:
        return 0 if self.is_categorical else len(self.thresholds) + 1

    @property
    def special_slots(self) -> Ints:
        if self.is_categorical:
            return self.special.astype(np.int64)
        return self.n_ranges + np.arange(len(self.special))

    @property
    def ordinary_slots(self) -> Ints:
        """The slots of the ranges, or of the categories that are not special."""
        slots = np.arange(len(self.bin_of_slot) + UNSEEN_SLOT)
        return np.delete(slots, self.special_slots)

    @cached_property
    def n_ordinary(self) -> int:
        """The number of bins up to the last that has an ordinary slot. Those come first."""
        return int(self.bin_of_slot[self.ordinary_slots].max(initial=0)) + 1

    def regrouped(self, new_bins: Ints | Flags) -> "Binning":
        """Send each bin to a new one, and drop the thresholds that then separate nothing."""
        bin_of_slot = new_bins.astype(np.uint8)[self.bin_of_slot]
        is_kept = np.ones(len(bin_of_slot), np.bool_)
        separates = np.diff(bin_of_slot[: self.n_ranges]) != 0
        is_kept[: len(separates)] = separates
        return replace(
            self, thresholds=self.thresholds[separates], bin_of_slot=bin_of_slot[is_kept]
        )

    @cached_property
    def _grid(self) -> Grid:
        return grid_of(self.thresholds)

    def add_to(self, bins: NDArray[Any], values: Floats) -> None:
        """Combine each encoded row's bin with the one in ``bins``, as its last digit."""
        codes = writable(values[self.feature], float)
        expect(len(codes))
        if self.is_categorical:
            run(_bin_categories, codes, self.bin_of_slot, self.n_bins, bins)
        else:
            rule = self._grid, self.special, self.bin_of_slot, self.n_bins
            run(_bin_numbers, codes, *rule, np.empty(_BLOCK, np.uint32), bins)


Term = tuple[Binning, ...]


def n_bins_of(term: Term) -> int:
    return math.prod(binning.n_bins for binning in term)


def starts_of(terms: Sequence[Term]) -> Ints:
    """The position of each term's first effect, and then the number of effects."""
    return np.cumsum([1, *map(n_bins_of, terms)])


def bins_of(term: Term, values: Floats) -> Bins:
    """Find each encoded row's bin in one term."""
    bins = np.full(values.shape[1], 0, np.uint8)
    for binning in term:
        binning.add_to(bins, values)
    return bins


def binned(terms: Sequence[Term], values: Floats) -> Bins:
    """Find each encoded row's bin in each term, as a row for each term."""
    bins = np.empty((len(terms), values.shape[1]), np.uint8)
    for index, term in enumerate(terms):
        bins[index] = bins_of(term, values)
    return bins


def summed_effects(terms: Sequence[Term], effects: Floats, values: Floats) -> Floats:
    """Add up the intercept and the effects of each encoded row's bins."""
    return sum_over_bins(binned(terms, values), starts_of(terms), effects)


def sum_over_bins(bins: Bins, starts: Ints, effects: Floats) -> Floats:
    """Add up the intercept and the effects of rows that are binned already, a row for each term."""
    totals = np.full(bins.shape[1], effects[0])
    expect(bins.size)
    run(_add_effects, bins, starts, effects, totals)
    return totals


@kernel
def _add_effects(bins: Bins, starts: Ints, effects: Floats, totals: Floats) -> None:
    for term in range(len(bins)):
        own_bins = bins[term]
        own_effects = effects[starts[term] :]
        for row in range(len(totals)):
            totals[row] += own_effects[own_bins[row]]


@kernel
def _bin_categories(codes: Floats, bin_of_slot: Bins, n_bins: int, bins: Bins) -> None:
    first_added = len(bin_of_slot) + UNSEEN_SLOT
    for row in range(len(codes)):
        code = codes[row]
        slot = code if code >= 0 else float(first_added + int(code != code))
        bins[row] = int(bins[row]) * n_bins + bin_of_slot[np.uint32(slot)]


@kernel
def _bin_numbers(
    codes: Floats,
    grid: Grid,
    special: Floats,
    bin_of_slot: Bins,
    n_bins: int,
    slots: Indices,
    bins: Bins,
) -> None:
    missing_slot = len(bin_of_slot) + MISSING_SLOT
    first_special = missing_slot - 1 - len(special)
    for start in range(0, len(codes), _BLOCK):
        block, own = codes[start : start + _BLOCK], bins[start:]
        find_ranges(block, grid, slots)
        for index in range(len(special)):
            for row in range(len(block)):
                if block[row] == special[index]:
                    slots[row] = first_special + index
        for row in range(len(block)):
            if block[row] != block[row]:
                slots[row] = missing_slot
        for row in range(len(block)):
            own[row] = int(own[row]) * n_bins + bin_of_slot[slots[row]]
