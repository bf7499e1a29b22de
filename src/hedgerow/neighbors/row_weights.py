"""What sample weights mean to neighbours: repeats of a row, or the strength of its vote."""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints


class RowWeights(NamedTuple):
    repeats: Ints
    """How many of the k neighbours each row can stand for."""
    votes: Floats
    """What all of a row's repeats count for together."""

    def take(self, rows: Ints) -> "RowWeights":
        return RowWeights(self.repeats[rows], self.votes[rows])


def unweighted(n_rows: int) -> RowWeights:
    """The weights under which each row is one neighbour with one vote."""
    return RowWeights(np.ones(n_rows, np.int64), np.ones(n_rows))


def row_weights(sample_weight: Floats, counts: Floats | None) -> RowWeights | None:
    """Convert sample weights: counts become repeats, and importance weights scale a row's one vote.

    Without counts, equal weights of any size give None.
    """
    if counts is not None:
        return RowWeights(counts.astype(np.int64), sample_weight)
    if not np.ptp(sample_weight):
        return None
    votes = (sample_weight / sample_weight.max()).clip(1e-100)
    return RowWeights(np.ones(len(votes), np.int64), votes)
