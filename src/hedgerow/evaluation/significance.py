"""Whether a model's lead over the baseline, or its shortfall, could be chance.

The unit of evidence is a *draw*: a row together with its copies, or a whole group. Every
statistic is in standard errors. The bars are above the usual 2 because folds share training rows,
and ``benchmarks/honesty.py`` measures how often noise passes them and how often a signal does.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, plain
from hedgerow.core.wilson import wilson_bound
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.ranking import Roc, mean_ranks

_Z95 = 1.959963984540054
_NO_VARIANCE = 1e-24
"""A variance below this is only rounding error."""
_CLEAR_LEAD = 3.0
_CLEAR_SHORTFALL = 2.5
_CLEAR_RANKING = 3.5
"""Two rows in different folds each help to score the other, which can double the variance."""
_CLEAR_ASSOCIATION, _LEAD_PER_ASSOCIATION = 2.4, 0.4
"""A weaker association counts if the model's loss is also lower, by this share of the association
beyond 1.96. A well calibrated model leads by more, and a model of noise mostly trails."""
_LARGE_SAVING = 0.05
"""As a share of the baseline's loss. A small leaf in which no rare event happened to fall saves a
little on each of its rows, which looks like a steady lead."""
_SLIGHT_EXCESS, _ROWS_OF_EXCESS = 0.01, 8
"""The baseline knows the scored rows' own mean, so even a constant model loses a little more. A
shortfall must exceed this share of the baseline's loss, and the loss of this many rows."""


def leads(savings: Floats, outcomes: Outcomes, bar: float = _CLEAR_LEAD) -> bool:
    """Say whether the savings over a rival, row by row, are clearly above zero.

    It is McNemar's test when the savings are 1, 0 or -1, and the rows are unweighted.
    """
    if _is_dominated(outcomes):
        return False
    if outcomes.groups is not None:  # n groups that all agree reach only the root of n
        bar = min(bar, max(_Z95, 0.8 * math.sqrt(len(np.unique(outcomes.groups)))))
    return _standard_score(outcomes.masses * savings, outcomes) > bar


def saves_much(losses: Floats, baseline_losses: Floats, outcomes: Outcomes) -> bool:
    """Say whether the losses are below the baseline's clearly, and by a good share."""
    masses = outcomes.masses
    is_large = bool(masses @ losses < (1 - _LARGE_SAVING) * (masses @ baseline_losses))
    return is_large and leads(baseline_losses - losses, outcomes)


def trails(losses: Floats, baseline_losses: Floats, outcomes: Outcomes) -> bool:
    """Say whether the losses exceed the baseline's clearly, and more than slightly."""
    masses = outcomes.masses
    margin = max(_SLIGHT_EXCESS, _ROWS_OF_EXCESS / _effective_draws(outcomes))
    is_large = bool(masses @ losses > (1 + min(margin, 0.5)) * (masses @ baseline_losses))
    return is_large and leads(losses - baseline_losses, outcomes, _CLEAR_SHORTFALL)


def follows_targets(predicted: Floats, truth: Floats, savings: Floats, outcomes: Outcomes) -> bool:
    """Say whether a regressor's predictions clearly rise and fall with the targets, and save loss.

    Comparing losses row by row is a weak test by itself, and misses signals that this one finds.
    """
    # Pooling hides a weak signal behind the folds' own means, and tiny folds hide any.
    pooled = [np.arange(len(truth))]
    for strata in _rows_by_fold(outcomes), pooled:
        if _is_borne_out(_association([(predicted, truth)], strata, outcomes), savings, outcomes):
            return True
    return False


def ranks_above_chance(savings: Floats, outcomes: Outcomes) -> bool:
    """Say whether the AUC is clearly above a half, by a rank-sum test stratified by fold.

    Rows are compared only within a fold, because each fold's model has its own prior: pooled, even
    a constant model's AUC is not a half. ``savings`` are those of its log-loss on the baseline's.
    """
    folds = _rows_by_fold(outcomes)
    masses = outcomes.masses

    def ranks_and_hits(code: int) -> tuple[Floats, Floats]:
        scores, hits, _ = outcomes.against_rest(code)
        ranks = np.empty(len(scores))
        for rows in folds:
            ranks[rows] = mean_ranks(scores[rows], masses[rows])
        return ranks, hits

    association = _association(map(ranks_and_hits, outcomes.present), folds, outcomes)
    if _is_dominated(outcomes):
        return False
    return association.exceeds(_CLEAR_RANKING) or _is_borne_out(association, savings, outcomes)


class _Association(NamedTuple):
    """The covariance of predictions and targets, measured against two estimates of its error."""

    against_shuffling: float
    against_draws: float

    def exceeds(self, bar: float) -> bool:
        """Either estimate alone is fooled by one small leaf, or by one huge target."""
        return self.against_shuffling > bar and self.against_draws > _Z95


def _is_borne_out(association: _Association, savings: Floats, outcomes: Outcomes) -> bool:
    """Say whether an association is clear, and the savings in loss are in keeping with it."""
    bar = min(_Z95, _LEAD_PER_ASSOCIATION * (association.against_shuffling - _Z95))
    return association.exceeds(_CLEAR_ASSOCIATION) and leads(savings, outcomes, bar)


def _association(
    pairs: Iterable[tuple[Floats, Floats]], strata: list[Ints], outcomes: Outcomes
) -> _Association:
    """Sum the covariances within the strata, over pairs of predictions and targets."""
    masses, counts = outcomes.masses, outcomes.observations
    products = np.zeros(len(masses))
    deviation = 0.0
    leverages = np.zeros(len(masses))
    for rows in strata:
        leverages[rows] = masses[rows] / counts[rows] / masses[rows].sum()
    for predictions, targets in pairs:
        scores, residuals = np.zeros((2, len(masses)))
        variance = 0.0
        for rows in strata:
            if not np.ptp(predictions[rows]):
                continue
            shares = masses[rows] / masses[rows].sum()
            n_rows = counts[rows].sum()
            scores[rows] = predictions[rows] - shares @ predictions[rows]
            residuals[rows] = masses[rows] * (targets[rows] - shares @ targets[rows])
            squares = (residuals[rows] ** 2 / counts[rows]).sum() * n_rows / (n_rows - 1)
            variance += (shares @ scores[rows] ** 2) * squares
        products += scores * residuals
        inflation = min(_design_effect(each, outcomes) for each in (masses * scores, residuals))
        deviation += math.sqrt(variance * max(1, inflation))  # at most, however classes correlate
    against_shuffling = float(products.sum()) / deviation if deviation else 0.0
    # A heavy row pulls its stratum's means toward itself, which hides how much it decides.
    variance = _variance_of_sum(products / (1 - leverages).clip(1e-12), outcomes)
    against_draws = float(products.sum()) / math.sqrt(variance) if variance else 0.0
    return _Association(against_shuffling, against_draws)


def accuracy_interval(right: Flags, outcomes: Outcomes) -> tuple[float, float]:
    """Give Wilson's 95% interval, widened for unequal weights and for rows that go together."""
    share = float(np.average(right, weights=outcomes.masses))
    return _wilson_interval(share, _effective_rows(right.astype(float) - share, outcomes))


def auc_interval(roc: Roc, outcomes: Outcomes) -> tuple[float, float]:
    """Give a 95% interval for the AUC: Wilson's, for a share that has DeLong's variance.

    Unlike the AUC plus or minus 1.96 standard errors, it stays within 0 and 1, and leans toward a
    half as the AUC's own distribution does. A perfect ranking has no variance to go by. It gets
    the most that an AUC can have: that of a share of the rarer class's draws.
    """
    _, hits, masses = roc.scored
    auc = roc.auc
    n_draws = [_effective_draws(outcomes, masses * each) for each in (1 - hits, hits)]
    n_rows = min(n_draws)
    if n_rows >= 2:
        unbiasing = np.sqrt([n / (n - 1) for n in n_draws])[hits.astype(np.int64)]
        variance = _variance_of_sum(outcomes.shares * roc.influences() * unbiasing, outcomes)
        if variance > _NO_VARIANCE:
            n_rows = auc * (1 - auc) / variance
    return _wilson_interval(auc, n_rows)


def _wilson_interval(share: float, n_rows: float) -> tuple[float, float]:
    low, high = (float(plain(wilson_bound)(share, n_rows, z)) for z in (-_Z95, _Z95))
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def _effective_rows(deviations: Floats, outcomes: Outcomes) -> float:
    """The number of independent, unweighted rows whose mean would be as precise."""
    masses = outcomes.masses
    variance = _variance_of_sum(masses * deviations, outcomes)
    n_draws = _effective_draws(outcomes)
    if not variance:
        return n_draws
    n_rows = masses.sum() * (masses @ deviations**2) / variance
    most = min(_effective_by_weights(outcomes), outcomes.n_rows - outcomes.n_copies)
    return float(np.clip(n_rows, 1 if outcomes.groups is None else n_draws, most))


def _effective_by_weights(outcomes: Outcomes) -> float:
    """Kish's effective sample size of the rows, as if they were independent."""
    return float(outcomes.masses.sum() ** 2 / (outcomes.masses**2 / outcomes.observations).sum())


def _is_dominated(outcomes: Outcomes) -> bool:
    """Say whether a few heavy rows leave too little information for any clear lead.

    n unweighted rows can lead by at most the root of n standard errors. Heavy rows also choose
    the baseline, which a test of the other rows cannot see.
    """
    return bool(np.ptp(outcomes.masses)) and _effective_by_weights(outcomes) < _CLEAR_LEAD**2


def _effective_draws(outcomes: Outcomes, masses: Floats | None = None) -> float:
    """Kish's effective sample size of the draws, by ``masses`` or else by the rows' own."""
    masses = outcomes.masses if masses is None else masses
    return float(masses.sum() ** 2 / _variance_of_sum(masses, outcomes))


def _standard_score(terms: Floats, outcomes: Outcomes) -> float:
    variance = _variance_of_sum(terms, outcomes)
    return float(terms.sum()) / math.sqrt(variance) if variance else 0.0


def _design_effect(terms: Floats, outcomes: Outcomes) -> float:
    """Give the variance of a sum over draws as a multiple of that over independent rows."""
    if outcomes.draws is None:
        return 1.0
    return _variance_of_sum(terms, outcomes) / float((terms**2 / outcomes.observations).sum() or 1)


def _variance_of_sum(terms: Floats, outcomes: Outcomes) -> float:
    """Estimate the variance of a sum of one term for each row, if each draw's mean is 0."""
    if outcomes.draws is None:
        return float((terms**2 / outcomes.observations).sum())
    sums = np.bincount(outcomes.draws, terms)
    return float(sums @ sums)


def _rows_by_fold(outcomes: Outcomes) -> list[Ints]:
    order = np.argsort(outcomes.folds, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(outcomes.folds[order])) + 1)
