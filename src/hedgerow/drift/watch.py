"""The check that ``predict`` makes of a batch, on a sample of its rows."""

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from hedgerow._runtime.jit import Floats
from hedgerow.core.intervals.extrapolation import Extrapolation
from hedgerow.core.model import Model
from hedgerow.drift.shift import FAR, Shift, Threshold, find_shifts
from hedgerow.drift.summary import Baseline, sample_rows
from hedgerow.errors import notify, quote

LEAST_ROWS = 100
"""A smaller batch is not checked."""
_SAMPLE_ROWS = 1_000
_MOST_NAMED = 5
_BASELINES: WeakKeyDictionary[Model, Baseline] = WeakKeyDictionary()


def baseline_of(model: Model) -> Baseline:
    """The training histograms of the features that a model uses."""
    if model not in _BASELINES:
        _BASELINES[model] = Baseline(model.schema, model.used)
    return _BASELINES[model]


def announce_unusual_rows(model: Model, values: Floats, ranged: list[int]) -> None:
    """Give a notice if a batch has drifted, or a row is far out in a ``ranged`` feature."""
    if values.shape[1] >= LEAST_ROWS:
        baseline = baseline_of(model)
        Watch.of(baseline, values).announce(baseline)
    if ranged:
        Extrapolation(model.schema, ranged).add(values).announce()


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
        shifts = self._shifts(baseline, FAR)
        if found := [f"{quote(name)} ({shift.finding})" for name, shift in shifts.items()]:
            notify(_message("These rows are", found))

    def message_for_part(self, baseline: Baseline) -> str | None:
        """The notice for one partition of a table. It has no figures, so that all read alike.

        Tables are often sorted, and then a part's distribution or its lack of missing values says
        nothing of the whole's.
        """
        found = [
            quote(name)
            for name, shift in self._shifts(baseline, FAR._replace(psi=math.inf)).items()
            if max(shift.missing_now - shift.missing_then, shift.out_of_range, shift.unseen)
            >= FAR.rate
        ]
        return _message("A partition is", found) if found else None

    def _shifts(self, baseline: Baseline, threshold: Threshold) -> dict[str, Shift]:
        """Those that reach the threshold, by the column's name."""
        if self.n_rows < LEAST_ROWS:
            return {}
        # The counts are scaled to sum to Kish's effective sample size.
        shifts = find_shifts(baseline, self.counts * self.n_rows / self.squared_weights, threshold)
        pairs = zip(baseline.columns, shifts.values(), strict=True)
        return {column.name: shift for column, shift in pairs if shift.finding}


def _message(subject: str, found: list[str]) -> str:
    if len(found) > _MOST_NAMED:
        found = [*found[:_MOST_NAMED], f"and {len(found) - _MOST_NAMED:,} more"]
    return (
        f"{subject} far from the training rows in {'; '.join(found)}. The predictions "
        "may be wrong. hedgerow.drift or `hedgerow drift` gives the figures."
    )
