"""The steps of tuning: set copies aside, race the distances on a sample, then choose k among all.

Samples depend on what rows hold, not on their order.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.folds import shuffled_rows
from hedgerow.core.weights import Weighting
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.space import ColumnStats, Space, row_keys, space_for
from hedgerow.neighbors.tuning.adjusting import adjusted, adjuster_for
from hedgerow.neighbors.tuning.candidates import Candidate, Rows, Validation, k_worth_trying, race
from hedgerow.neighbors.tuning.relevance import weight_candidates
from hedgerow.repeats.copies import find_copies
from hedgerow.schema import Schema

_RACE_ROWS, _RACE_CELLS = 20_000, 2_000_000
"""Distances are compared on a sample of at most this size, since each needs a search of its own."""
_LEAST_SCORED, _MOST_SCORED, _SHARE_SCORED = 2_000, 20_000, 0.1
"""k is chosen on a tenth of the rows, within these bounds: enough to be steady, and still quick."""
_FINAL_WORK = 3e10
"""A bound on the time to choose k, as rows scored times rows times columns."""
_WEIGHTS = ("uniform", "distance")
_EVERY_K = 40
"""Beyond this, and in the race, one more neighbour changes too little to try every k."""
_RACE_K_STEP, _FINAL_K_STEP = 1.4, 1.1
"""The ratio of each k to the last: coarse for comparing distances, and fine for the final k."""
_MINORITY_VOTERS, _LARGEST_K = 25, 300
"""k may grow, up to a limit, until a typical row has this many neighbours of the minority."""


@dataclass(frozen=True)
class UserSettings:
    """The user's settings. None stands for "auto"."""

    k: int | None
    p: float | None
    weights: str | None
    scale: str | None
    feature_weights: Floats | None
    cosine: bool = False
    ties_to_first: bool = False
    adjust: bool | None = False


def choose(
    schema: Schema,
    table: Rows,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
    may_have_copies: bool = True,
) -> Choices:
    """Choose the settings left to "auto", by leave-one-out on the rows that are not copies.

    A row's copies would predict it perfectly, so they are set aside. The model keeps them, so its k
    is larger by the mean number of rows per original.
    """
    values, targets = table.values, table.targets
    are_classes, copies = bool(len(weighting.class_weights)), None
    if may_have_copies and any(value is None for value in vars(settings).values()):
        keys = row_keys(values, stats.n_categories)
        copies = find_copies(*keys, targets, are_classes, table.sampling)
    if copies is None:
        return _choose(schema, table, stats, settings, weighting, n_jobs)
    rows = np.repeat(copies.first_rows, copies.n_originals.astype(np.int64))
    factor = copies.row_weight
    mean_votes = np.bincount(copies.distinct, table.votes) / np.bincount(copies.distinct)
    table = table._replace(votes=mean_votes[copies.distinct])
    if are_classes:  # a class that was copied more has that many more votes
        labels = targets.astype(np.int64)
        n_classes = len(weighting.class_weights)
        every = np.bincount(labels, minlength=n_classes)
        originals = np.bincount(labels[rows], minlength=n_classes)
        rates = every.clip(1) / originals.clip(1) / factor
        weighting = replace(weighting, class_weights=weighting.class_weights * rates)
    scaled = replace(settings, k=settings.k and max(1, round(settings.k / factor)))
    best = _choose(schema, table.take(rows), stats, scaled, weighting, n_jobs)
    ks = np.arange(1, round(len(best.curve) * factor) + 1)
    return replace(
        best,
        k=settings.k or round(best.k * factor),
        curve=best.curve[(ks / factor).round().astype(np.int64).clip(1) - 1],
        n_copies=len(targets) - len(rows),
    )


def _choose(
    schema: Schema,
    table: Rows,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
) -> Choices:
    """Choose the distance on a sample, and then k, the vote, and any smoothing or adjustment."""
    values, targets = table.values, table.targets
    chosen = tuple(name for name, value in vars(settings).items() if value is None)
    order = (
        shuffled_rows(row_keys(values, stats.n_categories)[0], targets) if chosen else np.arange(0)
    )
    sample = order[: max(2_000, min(_RACE_ROWS, _RACE_CELLS // (1 + values.size // len(targets))))]
    if settings.k and len(sample) <= settings.k:
        sample = order
    few = table.take(sample)
    candidates = _candidates(few, stats, settings, bool(len(weighting.class_weights)), chosen)
    best = replace(candidates[0], ties_to_first=settings.ties_to_first)
    largest_k = _largest_k(table, settings, weighting)
    if not chosen or len(targets) <= best.k:
        if settings.adjust:
            return replace(best, adjustment=adjuster_for(schema, table, best, n_jobs).fit(1.0))
        return best

    votes = [settings.weights] if settings.weights else _WEIGHTS
    validation = Validation(table, order, weighting, votes, _smooths(settings, weighting))
    if len(candidates) > 1:
        ks = _ks(settings, 1, _RACE_K_STEP, _largest_k(few, settings, weighting))
        best = race(
            candidates, replace(validation, table=few, order=np.arange(len(sample))), ks, n_jobs
        )
        largest_k = min(largest_k, k_worth_trying(best.k * len(order) / len(sample)))
    most = min(_MOST_SCORED, _SHARE_SCORED * len(order), _FINAL_WORK / (1 + values.size))
    n_scored = int(max(_LEAST_SCORED, most))
    if not (settings.k and settings.weights):
        ks = _ks(settings, _EVERY_K, _FINAL_K_STEP, largest_k)
        # Weighing votes by distance acts like a smaller k, so where k is free neither is plainer.
        final = Candidate(best, validation, rough=False, favours_first_vote=bool(settings.k))
        final.score(n_scored, ks, n_jobs)
        best = final.best
    if settings.adjust is not False:
        # Adjusted neighbours may come from farther away, so the race does not limit their k.
        ks = _ks(settings, _EVERY_K, _FINAL_K_STEP, _largest_k(table, settings, weighting))
        adjuster = adjuster_for(schema, table, best, n_jobs)
        best = adjusted(best, adjuster, validation, n_scored, ks, bool(settings.adjust), n_jobs)
    return replace(best, curve=np.empty(0)) if settings.k else best


def _candidates(
    table: Rows,
    stats: ColumnStats,
    settings: UserSettings,
    are_classes: bool,
    chosen: tuple[str, ...],
) -> list[Choices]:
    """List initial choices for each distance that the settings allow, the plain one first."""
    if settings.feature_weights is None:
        weightings = weight_candidates(table.values, stats.n_categories, table.targets, are_classes)
    else:
        weightings = [settings.feature_weights]
    scales = [settings.scale] if settings.scale else stats.scales
    powers = [settings.p] if settings.p else [2.0, 1.0]
    k, votes = settings.k or 1, settings.weights or "uniform"
    candidates: dict[tuple[float, bytes], Choices] = {}
    for feature_weights, scale, p in product(weightings, scales, powers):
        space = space_for(stats, p, scale, feature_weights, settings.cosine)
        start = Choices(k, votes, scale, feature_weights, space, np.empty(0), chosen=chosen)
        candidates.setdefault(_fingerprint(space), start)
    return list(candidates.values())


def _ks(settings: UserSettings, every: int, step: float, largest: int) -> Ints:
    """The values of k to try: the user's, or all up to ``every`` and then in ratios of ``step``."""
    if settings.k:
        return np.array([settings.k])
    ks = [1]
    while ks[-1] < largest:
        ks.append(min(largest, ks[-1] + 1 if ks[-1] < every else math.ceil(ks[-1] * step)))
    return np.array(ks)


def _smooths(settings: UserSettings, weighting: Weighting) -> bool:
    """Whether to smooth: a user who gives k or the kind of vote gets its plain shares."""
    return len(weighting.class_weights) > 1 and not (settings.k or settings.weights)


def _largest_k(table: Rows, settings: UserSettings, weighting: Weighting) -> int:
    """The largest k to try. The probability of a rare class takes many neighbours to estimate."""
    n_rows = len(table.targets)
    most = max(_EVERY_K, math.isqrt(n_rows) // 5)
    if _smooths(settings, weighting):
        n_minority = max(1, n_rows - int(np.bincount(table.targets.astype(np.int64)).max()))
        most = max(most, min(_MINORITY_VOTERS * n_rows // n_minority, _LARGEST_K, n_rows // 4))
    return min(n_rows - 1, most)


def _fingerprint(space: Space) -> tuple[float, bytes]:
    """A key that is equal for spaces that differ only by an overall factor."""
    return space.p, (space.factors / (space.factors.max(initial=0) or 1)).round(12).tobytes()
