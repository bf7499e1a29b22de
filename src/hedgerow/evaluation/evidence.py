"""Whether a lead could be chance. A group is one draw, and so is a row with its copies."""

import math

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, plain
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.ranking import mean_ranks
from hedgerow.tasks.wilson import wilson_bound

_Z95 = 1.959963984540054
_CLEAR_LEAD = 3.0
"""In standard errors. Folds share training rows, so the usual 2 would be fooled too often."""
_CLEAR_RANKING = 4.0
"""Two rows in different folds each help to score the other, which can double the variance."""


def leads(savings: Floats, outcomes: Outcomes, paired_ranks: bool = False) -> bool:
    """Say whether the savings over a rival, row by row, are clearly above zero.

    It is McNemar's test when savings are 1, 0 or -1. Squared errors are so skewed that a few rows
    would settle it, so ``paired_ranks`` tests their signed ranks.
    """
    sums, groups = _by_draw(savings, outcomes.draws), outcomes.groups
    if sums.sum() <= 0:
        return False
    if paired_ranks:
        sums = np.sign(sums) * mean_ranks(np.abs(sums))
    needed = (
        _CLEAR_LEAD if groups is None else min(_CLEAR_LEAD, max(_Z95, 0.8 * math.sqrt(len(sums))))
    )
    return bool(sums.sum() > needed * math.sqrt(sums @ sums))


def ranks_above_chance(outcomes: Outcomes) -> bool:
    """Say whether the AUC is clearly above a half, by a rank-sum test stratified by fold.

    Rows are compared only within a fold, because each fold's model has its own prior: pooled, even
    a constant model's AUC is not a half. The statistic must stand out both from its variance under
    shuffled labels and from its spread over the draws, as either alone is fooled by a small leaf.
    """
    order = np.argsort(outcomes.folds, kind="stable")
    folds = np.split(order, np.flatnonzero(np.diff(outcomes.folds[order])) + 1)
    products, deviation = np.zeros(len(order)), 0.0
    for code in outcomes.present:
        scores, hits = outcomes.against_rest(code)
        ranks, variance = np.zeros(len(order)), 0.0
        for rows in folds:
            ranks[rows] = (mean_ranks(scores[rows]) - 0.5) / len(rows) - 0.5
            hits[rows] -= hits[rows].mean()
            variance += (ranks[rows] ** 2).sum() * (hits[rows] ** 2).sum() / max(1, len(rows) - 1)
        products += ranks * hits
        inflation = min(_design_effect(each, outcomes.draws) for each in (ranks, hits))
        deviation += math.sqrt(variance * max(1, inflation))  # at most, however classes correlate
    return bool(products.sum() > _CLEAR_RANKING * deviation) and leads(products, outcomes)


def accuracy_interval(right: Flags, outcomes: Outcomes) -> tuple[float, float]:
    """Give Wilson's 95% interval, widened for rows that are right or wrong together."""
    share, n_rows = float(right.mean()), _effective_rows(right, outcomes)
    low, high = (float(plain(wilson_bound)(share, n_rows, z)) for z in (-_Z95, _Z95))
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def _effective_rows(right: Flags, outcomes: Outcomes) -> float:
    if outcomes.draws is None:
        return len(right)
    n_draws = len(np.unique(outcomes.draws))
    effect = _design_effect(right - right.mean(), outcomes.draws)
    if not effect:
        return n_draws
    # Originals that are copied unevenly count for less than their number.
    least = 1 if outcomes.groups is None else n_draws
    return float(np.clip(len(right) / effect, least, len(right) - outcomes.n_copies))


def _design_effect(deviations: Floats, draws: Ints | None) -> float:
    """Give the variance of a sum over draws as a multiple of that over independent rows."""
    sums = _by_draw(deviations, draws)
    return float(sums @ sums / (deviations @ deviations or 1))


def _by_draw(values: Floats, draws: Ints | None) -> Floats:
    if draws is None:
        return values
    return np.bincount(np.unique(draws, return_inverse=True)[1], values).astype(float)
