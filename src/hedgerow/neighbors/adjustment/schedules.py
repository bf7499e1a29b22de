"""The amounts that each feature's values are worth, in the target's units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats

_LARGEST_WORTH = 1e290
"""Amounts must add up to less than this, so that sums over many neighbours stay finite."""


class Schedule(NamedTuple):
    """The amounts of one feature. Only the difference between two of them has a meaning."""

    feature: int
    codes: Floats
    """Some of a number's values in rising order, or every category's code from the unseen one."""
    amounts: Floats
    """The amount at each code. It is linear between two codes, and constant beyond the ends."""
    if_missing: float

    def amounts_of(self, values: Floats) -> Floats:
        """Look up the amount of each encoded row."""
        codes = values[self.feature]
        # Interpolating the position, between halved codes, keeps every slope finite.
        steps = np.arange(len(self.codes))
        positions = np.interp(codes / 2, self.codes / 2, steps).clip(0, steps[-1])
        return np.where(np.isnan(codes), self.if_missing, np.interp(positions, steps, self.amounts))


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A schedule for each feature that neighbours are adjusted for. By default there are none."""

    schedules: tuple[Schedule, ...] = ()
    share: float = 0.0
    """The share of the additive fit's effects that the amounts are."""

    def worth(self, values: Floats) -> Floats:
        """Add up the amounts of each encoded row."""
        totals = np.zeros(values.shape[1])
        for schedule in self.schedules:
            totals += schedule.amounts_of(values)
        return totals

    @property
    def is_in_range(self) -> bool:
        """Whether the amounts are small enough to add up."""
        sizes = (np.abs([*each.amounts, each.if_missing]).max() for each in self.schedules)
        return sum(map(float, sizes)) < _LARGEST_WORTH
