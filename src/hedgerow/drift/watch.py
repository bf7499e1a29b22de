"""The drift check that ``predict`` makes on a sample of each batch."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.intervals.extrapolation import Extrapolation
from hedgerow.core.model import Model
from hedgerow.drift.shift import FAR, Shift, Threshold, find_shifts
from hedgerow.drift.summary import Baseline, sample_rows
from hedgerow.errors import notify, quote

LEAST_ROWS = 100
"""The smallest batch that is checked. Fewer rows could show only a very large change."""
_SAMPLE_ROWS = 1_000
"""The rows sampled from a chunk: enough to show a large shift, and quick beside predicting."""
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
    """The histograms of a batch's features, summed over its chunks, to be checked for drift.

    Every chunk is sampled and weighted by its size, so the order of the rows does not matter.
    """

    n_rows: int = 0
    counts: Floats | float = 0.0
    squared_weights: float = 0.0

    @classmethod
    def of(cls, baseline: Baseline, values: Floats) -> "Watch":
        """Bin a sample of one chunk of encoded rows."""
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
        """Word the drift notice for one partition, without figures, so that all partitions agree.

        Tables are often sorted, so a partition's distribution, or its lack of missing values, says
        nothing of the whole table, and is not checked.
        """
        found = [
            quote(name)
            for name, shift in self._shifts(baseline, FAR._replace(psi=math.inf)).items()
            if max(shift.missing_now - shift.missing_then, shift.out_of_range, shift.unseen)
            >= FAR.rate
        ]
        return _message("A partition is", found) if found else None

    def _shifts(self, baseline: Baseline, threshold: Threshold) -> dict[str, Shift]:
        """The shifts that reach the threshold, by column name."""
        if self.n_rows < LEAST_ROWS:
            return {}
        # The counts are scaled to sum to Kish's effective sample size.
        counts = np.asarray(self.counts) * self.n_rows / self.squared_weights
        shifts = find_shifts(baseline, counts, threshold)
        pairs = zip(baseline.columns, shifts.values(), strict=True)
        return {column.name: shift for column, shift in pairs if shift.finding}


def _message(subject: str, found: list[str]) -> str:
    if len(found) > _MOST_NAMED:
        found = [*found[:_MOST_NAMED], f"and {len(found) - _MOST_NAMED:,} more"]
    return (
        f"{subject} far from the training rows in {'; '.join(found)}. The predictions "
        "may be wrong. hedgerow.drift or `hedgerow drift` gives the figures."
    )
