"""The check that ``predict`` makes of a batch, on a sample of its rows."""

from dataclasses import dataclass
from typing import Any

from hedgerow._runtime.jit import Floats
from hedgerow.errors import notify, quote
from hedgerow.tasks.drift.shift import FAR, find_shifts
from hedgerow.tasks.drift.summary import Baseline, sample_rows

LEAST_ROWS = 100
"""A smaller batch is not checked."""
_SAMPLE_ROWS = 1_000
_MOST_NAMED = 5


@dataclass
class Watch:
    """What the chunks of one batch have shown of the features in a baseline.

    Every chunk is sampled and weighted by its size, so the order of the rows does not matter.
    """

    n_rows: int = 0
    counts: Any = 0.0
    squared_weights: float = 0.0

    @classmethod
    def of(cls, baseline: Baseline, values: Floats) -> "Watch":
        """Look at one chunk of encoded rows."""
        n_rows = values.shape[1]
        rows = sample_rows(n_rows, _SAMPLE_ROWS, seed=1)
        weight = n_rows / max(len(rows), 1)
        return cls(n_rows, weight * baseline.count(values, rows), weight * n_rows)

    def add(self, other: "Watch") -> None:
        self.n_rows += other.n_rows
        self.counts = self.counts + other.counts
        self.squared_weights += other.squared_weights

    def announce(self, baseline: Baseline) -> None:
        """Give one notice if any column is far from training."""
        if message := self.message(baseline):
            notify(message)

    def message(self, baseline: Baseline) -> str | None:
        if self.n_rows < LEAST_ROWS:
            return None
        # The counts are scaled to sum to Kish's effective sample size.
        shifts = find_shifts(baseline, self.counts * self.n_rows / self.squared_weights, FAR)
        found = [
            f"{quote(column.name)} ({shift.finding})"
            for column, shift in zip(baseline.columns, shifts.values(), strict=True)
            if shift.finding
        ]
        if len(found) > _MOST_NAMED:
            found[_MOST_NAMED:] = [f"and {len(found) - _MOST_NAMED:,} more"]
        if not found:
            return None
        return (
            f"These rows are far from the training rows in {'; '.join(found)}. The predictions "
            "may be wrong. hedgerow.drift or `hedgerow drift` gives the figures."
        )
