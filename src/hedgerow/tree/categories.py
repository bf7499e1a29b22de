"""The test that a categorical column offers at one node, from its class counts."""

from hedgerow._jit import Floats, Indices, Record, helper
from hedgerow.decide import EPSILON
from hedgerow.tree.choose import offer
from hedgerow.tree.entropy import information, xlogx
from hedgerow.tree.nodes import clear, total
from hedgerow.tree.settings import Settings


@helper
def score_branches(
    bins: Floats,
    filled: Indices,
    counts: Floats,
    table: Floats,
    settings: Settings,
    known: Floats,
    candidate: Record,
) -> None:
    """Score a branch for each category.

    ``bins[0]`` holds the class weights of the gaps, and ``bins[code + 1]`` those of a category.
    ``filled`` lists the bins of the categories that occur.
    """
    candidate.offered = False
    if len(filled) < 2:
        return
    clear(known)
    after = branches = 0.0
    n_heavy = 0
    for place in range(len(filled)):
        weight = terms = 0.0
        for label in range(len(counts)):
            weight += bins[filled[place], label]
        whole = xlogx(weight, table)
        for label in range(len(counts)):
            part = bins[filled[place], label]
            known[label] += part
            terms += whole if part == weight else xlogx(part, table)
        after += whole - terms
        branches += whole
        n_heavy += int(settings.min_cases - weight < EPSILON)
    if n_heavy >= 2:
        weight, known_weight = total(counts), total(known)
        gain = information(known, table) - after
        if gain * known_weight / weight < EPSILON:
            gain = 0.0
        split = xlogx(weight, table) - branches - xlogx(weight - known_weight, table)
        offer(candidate, gain, split, weight)
