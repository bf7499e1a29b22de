"""Choosing the settings that the user left to "auto", by leave-one-out.

One search scores every k and both ways of voting. Distances compete on a sample of the rows, and
the winner then chooses k among all of them. Samples depend on what rows hold, not on their order.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.relevance import MAX_ONE_HOT, linear_effects, mutual_information
from hedgerow.neighbors.row_weights import RowWeights
from hedgerow.neighbors.search.exact import announce_work
from hedgerow.neighbors.smoothing import Smoothing, best_smoothing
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
_MINORITY_VOTERS, _LARGEST_K = 25, 300
"""k may grow, up to a limit, until a typical row has this many neighbours of the minority."""
_MOST_SCORES = 1_000_000
"""Rows scored, times the values of k, where smoothing is chosen too."""


@dataclass(frozen=True)
class UserSettings:
    """The user's settings. None stands for "auto"."""

    k: int | None
    p: float | None
    weights: str | None
    scale: str | None
    feature_weights: Floats | None
    cosine: bool = False


class _Rows(NamedTuple):
    """The rows that tuning works on."""

    values: Floats
    targets: Floats
    votes: Floats
    """Their sample weights."""

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(self.values.take(rows, axis=1), self.targets[rows], self.votes[rows])


def choose(
    values: Floats,
    targets: Floats,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
    may_have_copies: bool = True,
    votes: Floats | None = None,
) -> Choices:
    """A row's copies would answer for it in leave-one-out, so only originals take part.

    The model keeps the copies. Its k is therefore larger by the mean number of rows per original.
    ``votes`` holds what each row's vote counts for.
    """
    are_classes, copies = bool(len(weighting.class_weights)), None
    if may_have_copies and any(wish is None for wish in vars(settings).values()):
        copies = find_copies(values, stats.n_categories, targets, are_classes)
    table = _Rows(values, targets, np.ones(len(targets)) if votes is None else votes)
    if copies is None:
        return _choose(table, stats, settings, weighting, n_jobs)
    rows = np.repeat(copies.first_rows, copies.n_originals.astype(np.int64))
    factor = copies.row_weight
    mean_votes = np.bincount(copies.distinct, table.votes) / np.bincount(copies.distinct)
    table = table._replace(votes=mean_votes[copies.distinct])
    if are_classes:  # a class that was copied more has that many more votes
        labels, n_classes = targets.astype(np.int64), len(weighting.class_weights)
        every = np.bincount(labels, minlength=n_classes)
        originals = np.bincount(labels[rows], minlength=n_classes)
        rates = every.clip(1) / originals.clip(1) / factor
        weighting = replace(weighting, class_weights=weighting.class_weights * rates)
    scaled = replace(settings, k=settings.k and max(1, round(settings.k / factor)))
    best = _choose(table.take(rows), stats, scaled, weighting, n_jobs)
    ks = np.arange(1, round(len(best.curve) * factor) + 1)
    return replace(
        best,
        k=settings.k or round(best.k * factor),
        curve=best.curve[(ks / factor).round().astype(np.int64).clip(1) - 1],
        n_copies=len(targets) - len(rows),
    )


def _choose(
    table: _Rows,
    stats: ColumnStats,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
) -> Choices:
    values, targets, _ = table
    chosen = tuple(name for name, wish in vars(settings).items() if wish is None)
    order = shuffled_rows(values, targets) if chosen else np.arange(0)
    sample = order[: max(2_000, min(_CONTEST_ROWS, _CONTEST_CELLS // (1 + len(values))))]
    if settings.k and len(sample) <= settings.k:
        sample = order
    few = table.take(sample)

    if settings.feature_weights is None:
        are_classes = bool(len(weighting.class_weights))
        weight_candidates = _weight_candidates(
            few.values, stats.n_categories, few.targets, are_classes
        )
    else:
        weight_candidates = [settings.feature_weights]
    scales = [settings.scale] if settings.scale else ["standard", "range"]
    powers = [settings.p] if settings.p else [2.0, 1.0]
    k, votes = settings.k or 1, settings.weights or "uniform"
    candidates: dict[tuple[float, bytes], Choices] = {}
    for feature_weights, scale, p in product(weight_candidates, scales, powers):
        space = space_for(stats, p, scale, feature_weights, settings.cosine)
        start = Choices(k, votes, scale, feature_weights, space, np.empty(0), chosen=chosen)
        candidates.setdefault(_fingerprint(space), start)
    best = next(iter(candidates.values()))
    if not chosen or len(targets) <= k:
        return best

    if len(candidates) > 1:
        scored, results = _scored_rows(few, np.arange(len(sample)), _CONTEST_SCORED, weighting), []
        announce_work(len(candidates) * len(scored.rows) * few.values.size)
        with task("Choosing the distance", len(candidates)) as advance:
            for each in candidates.values():
                results.append(_score(each, few, scored, settings, weighting, n_jobs))
                advance(1)
        best = min(results, key=lambda result: result[0])[1]
        if len(scored.rows) == len(targets):
            return best
    if settings.k and settings.weights:
        return best
    n_scored = int(min(_FINAL_SCORED, max(_CONTEST_SCORED, _FINAL_WORK / (1 + values.size))))
    if _smooths(settings, weighting):
        n_scored = min(n_scored, _MOST_SCORES // _largest_k(table, settings, weighting))
    scored = _scored_rows(table, order, n_scored, weighting)
    return _score(best, table, scored, settings, weighting, n_jobs)[1]


class _Scored(NamedTuple):
    """The rows that leave-one-out scores."""

    rows: Ints
    weights: Floats
    """The share of the table that each stands for."""


def _scored_rows(table: _Rows, order: Ints, size: int, weighting: Weighting) -> _Scored:
    """The first ``size`` rows of ``order``, with more of the minority if it is under half."""
    rows, weights = order[:size], table.votes[order[:size]]
    if len(weighting.class_weights) and size < len(order):
        labels = table.targets[order].astype(np.int64)
        is_common = labels == np.bincount(labels).argmax()
        common, others = order[is_common], order[~is_common]
        if 0 < len(others) < len(common):
            n_others = min(len(others), size // 2)
            sizes = np.array([n_others, size - n_others])
            rows = np.concatenate([others[:n_others], common[: size - n_others]])
            weights = table.votes[rows] * np.repeat([len(others), len(common)] / sizes, sizes)
    return _Scored(rows, weights / weights.sum())


def _smooths(settings: UserSettings, weighting: Weighting) -> bool:
    """Whether to smooth: a user who gives k or the kind of vote gets its plain shares."""
    return len(weighting.class_weights) > 1 and not (settings.k or settings.weights)


def _largest_k(table: _Rows, settings: UserSettings, weighting: Weighting) -> int:
    """The largest k to try. The probability of a rare class takes many neighbours to estimate."""
    n_rows = len(table.targets)
    most = max(40, math.isqrt(n_rows) // 5)
    if _smooths(settings, weighting):
        n_minority = max(1, n_rows - int(np.bincount(table.targets.astype(np.int64)).max()))
        most = max(most, min(_MINORITY_VOTERS * n_rows // n_minority, _LARGEST_K, n_rows // 4))
    return min(n_rows - 1, most)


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
    table: _Rows,
    scored: _Scored,
    settings: UserSettings,
    weighting: Weighting,
    n_jobs: int | None,
) -> tuple[float, Choices]:
    """The least loss of a distance, and the k, votes and smoothing that give it."""
    (values, targets, row_votes), class_weights = table, weighting.class_weights
    ks = range(settings.k or 1, (settings.k or _largest_k(table, settings, weighting)) + 1)
    votes = [settings.weights] if settings.weights else list(_WEIGHTS)
    # Targets are divided by a power of two, which is exact and keeps their squares finite.
    unit = 1.0 if len(class_weights) else 2.0 ** (np.frexp(np.abs(targets).max())[1] - 1)
    weights = RowWeights(np.ones(len(targets), np.int64), row_votes)
    voting = Voting(choices.space, values, targets / unit, class_weights, n_jobs, weights)
    by_distance = [way == "distance" for way in votes]
    winners, squares, true_shares = voting.leave_one_out(scored.rows, ks, by_distance, n_jobs)
    if len(class_weights):
        labels = targets[scored.rows].astype(np.int64)
        wrong, row_weights = winners != labels[:, None], scored.weights * class_weights[labels]
        curves = (1 - np.einsum("r,wrk->wk", scored.weights, wrong)).round(12).clip(0, 1)
        # Errors alone are too coarse to choose by. With costs, only the probabilities decide.
        squares += 0 if len(weighting.costs) else wrong
        losses = np.einsum("r,wrk->wk", row_weights, squares)
    else:
        losses = np.einsum("r,wrk->wk", scored.weights, squares)
        curves = np.sqrt(losses) * unit
    if smooths := _smooths(settings, weighting):
        prior = _class_shares(table, class_weights)
        found = [
            best_smoothing(each, prior[labels], row_weights, np.array(ks)) for each in true_shares
        ]
        log_losses, shares = np.swapaxes(found, 0, 1)
        losses += log_losses
    way, position = np.unravel_index(losses.argmin(), losses.shape)
    return float(losses[way, position]), replace(
        choices,
        k=ks[position],
        weights=votes[way],
        curve=np.empty(0) if settings.k else curves[way],
        n_scored=len(scored.rows),
        smoothing=Smoothing(float(shares[way, position]), prior) if smooths else None,
    )


def _class_shares(table: _Rows, class_weights: Floats) -> Floats:
    """Each class's share of the weighted rows. One that a sample lacks counts as a single row."""
    order = np.argsort(table.votes)  # so that row order cannot change a sum
    labels, votes = table.targets[order].astype(np.int64), table.votes[order]
    totals = np.bincount(labels, votes, len(class_weights)).clip(votes[0]) * class_weights
    return totals / totals.sum()
