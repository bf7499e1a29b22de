"""Choosing the settings that the user left to "auto", by leave-one-out.

One search scores every k and both ways of voting. Distances compete on a sample of the rows, and
the winner then chooses k among all of them. Samples depend on what rows hold, not on their order.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.relevance import MAX_ONE_HOT, linear_effects, mutual_information
from hedgerow.neighbors.search.exact import announce_work
from hedgerow.neighbors.space import ColumnStats, Space, space_for
from hedgerow.neighbors.voting import Voting
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.folds import shuffled_rows
from hedgerow.tasks.weights import Weighting

_CONTEST_ROWS, _CONTEST_SCORED = 20_000, 1_500
_CONTEST_CELLS = 2_000_000
_FINAL_SCORED = 20_000
_FINAL_WORK = 3e10
"""Rows scored, times rows, times columns."""
_ROWS_FOR_MORE_RIVALS = 500
_MOST_LINEAR_TERMS = 1_000
_WEIGHTS = ("uniform", "distance")


@dataclass(frozen=True)
class UserSettings:
    """The user's settings. None stands for "auto"."""

    k: int | None
    p: float | None
    weights: str | None
    scale: str | None
    feature_weights: Floats | None


def choose(
    values: Floats,
    targets: Floats,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
    may_have_copies: bool = True,
) -> Choices:
    """A row's copies would answer for it in leave-one-out, so only originals take part.

    The model keeps the copies. Its k is therefore larger by the mean number of rows per original.
    """
    are_classes, copies = bool(len(weighting.class_weights)), None
    if may_have_copies and any(wish is None for wish in vars(settings).values()):
        copies = find_copies(values, stats.n_categories, targets, are_classes)
    if copies is None:
        return _choose(values, targets, stats, settings, weighting, n_jobs)
    rows = np.repeat(copies.first_rows, copies.n_originals.astype(np.int64))
    factor = copies.row_weight
    if are_classes:  # a class that was copied more has that many more votes
        labels, n_classes = targets.astype(np.int64), len(weighting.class_weights)
        every = np.bincount(labels, minlength=n_classes)
        originals = np.bincount(labels[rows], minlength=n_classes)
        votes = every.clip(1) / originals.clip(1) / factor
        weighting = replace(weighting, class_weights=weighting.class_weights * votes)
    scaled = replace(settings, k=settings.k and max(1, round(settings.k / factor)))
    best = _choose(values.take(rows, axis=1), targets[rows], stats, scaled, weighting, n_jobs)
    ks = np.arange(1, round(len(best.curve) * factor) + 1)
    return replace(
        best,
        k=settings.k or round(best.k * factor),
        curve=best.curve[(ks / factor).round().astype(np.int64).clip(1) - 1],
        n_copies=len(targets) - len(rows),
    )


def _choose(
    values: Floats,
    targets: Floats,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
) -> Choices:
    chosen = tuple(name for name, wish in vars(settings).items() if wish is None)
    order = shuffled_rows(values, targets) if chosen else np.arange(0)
    sample = order[: max(2_000, min(_CONTEST_ROWS, _CONTEST_CELLS // (1 + len(values))))]
    if settings.k and len(sample) <= settings.k:
        sample = order
    few, their_targets = values.take(sample, axis=1), targets[sample]

    if settings.feature_weights is None:
        are_classes = bool(len(weighting.class_weights))
        weight_candidates = _weight_candidates(few, stats.n_categories, their_targets, are_classes)
    else:
        weight_candidates = [settings.feature_weights]
    scales = [settings.scale] if settings.scale else ["standard", "range"]
    powers = [settings.p] if settings.p else [2.0, 1.0]
    k, votes = settings.k or 1, settings.weights or "uniform"
    candidates: dict[tuple[float, bytes], Choices] = {}
    for feature_weights, scale, p in product(weight_candidates, scales, powers):
        space = space_for(stats, p, scale, feature_weights)
        start = Choices(k, votes, scale, feature_weights, space, np.empty(0), chosen=chosen)
        candidates.setdefault(_fingerprint(space), start)
    best = next(iter(candidates.values()))
    if not chosen or len(targets) <= k:
        return best

    if len(candidates) > 1:
        scored, results = np.arange(min(len(sample), _CONTEST_SCORED)), []
        announce_work(len(candidates) * len(scored) * few.size)
        with task("Choosing the distance", len(candidates)) as advance:
            for each in candidates.values():
                results.append(
                    _score(each, few, their_targets, scored, settings, weighting, n_jobs)
                )
                advance(1)
        best = min(results, key=lambda result: result[0])[1]
        if len(scored) == len(targets):
            return best
    if settings.k and settings.weights:
        return best
    n_scored = int(min(_FINAL_SCORED, max(_CONTEST_SCORED, _FINAL_WORK / (1 + values.size))))
    return _score(best, values, targets, order[:n_scored], settings, weighting, n_jobs)[1]


def _weight_candidates(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> list[Floats]:
    """The feature weights that are worth trying, equal ones first."""
    candidates = [np.ones(len(values))]
    if len(values) > 1:
        information = mutual_information(values, n_categories, targets, are_classes)
        candidates += [np.sqrt(information), information]
        # Few rows of classes cannot tell many candidates apart.
        enough = not are_classes or len(targets) >= _ROWS_FOR_MORE_RIVALS
        if enough and n_categories.clip(1, MAX_ONE_HOT).sum() <= _MOST_LINEAR_TERMS:
            candidates.append(linear_effects(values, n_categories, targets, are_classes))
    return candidates


def _fingerprint(space: Space) -> tuple[float, bytes]:
    """Equal for spaces that differ only by an overall factor."""
    return space.p, (space.factors / (space.factors.max(initial=0) or 1)).round(12).tobytes()


def _score(
    choices: Choices,
    values: Floats,
    targets: Floats,
    rows: Ints,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
) -> tuple[float, Choices]:
    """The least loss of a distance, and the k and votes that give it."""
    most = min(len(targets) - 1, max(40, math.isqrt(len(targets)) // 5))
    ks = range(settings.k, settings.k + 1) if settings.k else range(1, most + 1)
    votes = [settings.weights] if settings.weights else list(_WEIGHTS)
    # Targets are divided by a power of two, which is exact and keeps their squares finite.
    unit = 1.0 if len(weighting.class_weights) else 2.0 ** (np.frexp(np.abs(targets).max())[1] - 1)
    voting = Voting(choices.space, values, targets / unit, weighting.class_weights, n_jobs)
    winners, squares = voting.leave_one_out(rows, ks, [way == "distance" for way in votes], n_jobs)
    if len(weighting.class_weights):
        labels = targets[rows].astype(np.int64)
        wrong = winners != labels[:, None]
        curves = 1 - wrong.mean(axis=1)
        # Errors alone are too coarse to choose by. With costs, only the probabilities decide.
        squares += 0 if len(weighting.costs) else wrong
        losses = np.einsum("r,wrk->wk", weighting.class_weights[labels], squares) / len(rows)
    else:
        losses = squares.mean(axis=1)
        curves = np.sqrt(losses) * unit
    way, position = np.unravel_index(losses.argmin(), losses.shape)
    curve = np.empty(0) if settings.k else curves[way]
    best = replace(choices, k=ks[position], weights=votes[way], curve=curve, n_scored=len(rows))
    return float(losses[way, position]), best
