"""The test that a categorical column offers at one node, with a branch for each category."""

from hedgerow._runtime.jit import Floats, Record, inline
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree.criteria.entropy import information, xlogx
from hedgerow.tree.criteria.histogram import Histogram
from hedgerow.tree.grow.candidates import offer
from hedgerow.tree.grow.settings import GrowSettings


@inline
def score_branches(
    tally: Histogram,
    line: int,
    known: Floats,
    weight: float,
    table: Floats,
    settings: GrowSettings,
    candidate: Record,
) -> None:
    """``known`` is the weight of each class without the column's gaps, and ``weight`` is all."""
    candidate.offered = False
    after = branches = 0.0
    n_heavy = 0
    for place in range(tally.starts[line] + 1, tally.starts[line + 1]):
        after += tally.information[place]
        branches += tally.wholes[place]
        n_heavy += int(tally.weights[place] > max(settings.min_cases - EPSILON, 0.0))
    if n_heavy >= 2:
        gaps = tally.weights[tally.starts[line]]
        gain = information(known, table) - after
        if gain * (weight - gaps) / weight < EPSILON:
            gain = 0.0
        offer(candidate, gain, xlogx(weight, table) - branches - xlogx(gaps, table), weight)
