"""What is known of how a table's rows were sampled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sampling(NamedTuple):
    """The counts, groups and times that say which rows are independent observations.

    By default, each row is exactly one.
    """

    counts: NDArray[np.float64] | None = None
    """The whole number of observations that each row stands for. They share its weight evenly."""
    groups: NDArray[np.int64] | None = None
    """Each row's group code. A group's rows, like a patient's visits, are held out together."""
    times: NDArray[np.float64] | None = None
    """When each row was observed. A held-out row is predicted from earlier rows only."""
    are_counts_given: bool = False
    """Whether the user gave the counts, perhaps rounded. If not, they count repeated rows."""

    @property
    def has_dependent_rows(self) -> bool:
        """Whether rows may be held out only by group or by time, and not at random."""
        return self.groups is not None or self.times is not None

    def counts_of(self, n_rows: int) -> NDArray[np.float64]:
        """The number of observations in each of the table's ``n_rows`` rows."""
        return np.ones(n_rows) if self.counts is None else self.counts

    def take(self, rows: NDArray[np.int64]) -> "Sampling":
        return self._replace(
            counts=None if self.counts is None else self.counts[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )

    def held_out(self, rows: NDArray[np.int64]) -> "Sampling":
        """Select the sampling of held-out rows, given their positions in the table.

        With times, several folds hold out the same late row, so each row is made its own group.
        """
        held = self.take(rows)
        return held if self.times is None else held._replace(groups=rows)


def joined(parts: Sequence[Sampling]) -> Sampling:
    """Concatenate the counts, groups and times of consecutive parts of one table."""
    counts, groups, times, _ = zip(*parts, strict=True)
    return parts[0]._replace(
        counts=None if counts[0] is None else np.concatenate(counts),
        groups=None if groups[0] is None else np.concatenate(groups),
        times=None if times[0] is None else np.concatenate(times),
    )
