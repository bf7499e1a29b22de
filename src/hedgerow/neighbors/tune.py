"""Choosing the settings that the user left to "auto", by leave-one-out.

One search scores every k and both ways of voting. Distances compete on a sample of the rows, and
the winner then chooses k among all of them. Samples depend on what rows hold, not on their order.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hedgerow._jit import Floats, Ints
from hedgerow._progress import task
from hedgerow.copies import find_copies
from hedgerow.folds import shuffled_rows
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.poll import Poll
from hedgerow.neighbors.relevance import MOST_FLAGS, linear_effects, mutual_information
from hedgerow.neighbors.search import foresee
from hedgerow.neighbors.space import Space, Spreads, space_for
from hedgerow.stakes import Stakes

_CONTEST_ROWS, _CONTEST_SCORED = 20_000, 1_500
_CONTEST_CELLS = 2_000_000
_FINAL_SCORED = 20_000
_FINAL_WORK = 3e10
"""Rows scored, times rows, times columns."""
_ROWS_FOR_MORE_RIVALS = 500
_MOST_LINEAR_TERMS = 1_000
_WEIGHTS = ("uniform", "distance")


@dataclass(frozen=True)
class Wishes:
    """The user's settings. None stands for "auto"."""

    k: int | None
    p: float | None
    weights: str | None
    scale: str | None
    feature_weights: Floats | None


def choose(
    values: Floats,
    targets: Floats,
    spreads: Spreads,
    wishes: Wishes,
    stakes: Stakes,
    n_jobs: int | None,
    may_have_copies: bool = True,
) -> Choices:
    """A row's copies would answer for it in leave-one-out, so only originals take part.

    The model keeps the copies. Its k is therefore larger by the mean number of rows per original.
    """
    are_classes, copies = bool(len(stakes.worths)), None
    if may_have_copies and any(wish is None for wish in vars(wishes).values()):
        copies = find_copies(values, spreads.n_categories, targets, are_classes)
    if copies is None:
        return _choose(values, targets, spreads, wishes, stakes, n_jobs)
    rows, factor = (
        np.repeat(copies.first_rows, copies.n_originals.astype(np.int64)),
        copies.row_weight,
    )
    if are_classes:  # a class that was copied more has that many more votes
        labels, n_classes = targets.astype(np.int64), len(stakes.worths)
        every, originals = (
            np.bincount(some, minlength=n_classes) for some in (labels, labels[rows])
        )
        stakes = replace(
            stakes, worths=stakes.worths * (every.clip(1) / originals.clip(1) / factor)
        )
    scaled = replace(wishes, k=wishes.k and max(1, round(wishes.k / factor)))
    best = _choose(values.take(rows, axis=1), targets[rows], spreads, scaled, stakes, n_jobs)
    ks = np.arange(1, round(len(best.curve) * factor) + 1)
    return replace(
        best,
        k=wishes.k or round(best.k * factor),
        curve=best.curve[(ks / factor).round().astype(np.int64).clip(1) - 1],
        n_copies=len(targets) - len(rows),
    )


def _choose(
    values: Floats,
    targets: Floats,
    spreads: Spreads,
    wishes: Wishes,
    stakes: Stakes,
    n_jobs: int | None,
) -> Choices:
    n_categories = spreads.n_categories
    chosen = tuple(name for name, wish in vars(wishes).items() if wish is None)
    order = shuffled_rows(values, targets) if chosen else np.arange(0)
    sample = order[: max(2_000, min(_CONTEST_ROWS, _CONTEST_CELLS // (1 + len(values))))]
    if wishes.k and len(sample) <= wishes.k:
        sample = order
    few, their_targets = values.take(sample, axis=1), targets[sample]

    weightings = [
        np.ones(len(values)) if wishes.feature_weights is None else wishes.feature_weights
    ]
    if wishes.feature_weights is None and len(values) > 1:
        information = mutual_information(few, n_categories, their_targets, bool(len(stakes.worths)))
        weightings += [np.sqrt(information), information]
        # Few rows of classes cannot tell many rivals apart.
        enough = not len(stakes.worths) or len(sample) >= _ROWS_FOR_MORE_RIVALS
        if enough and n_categories.clip(1, MOST_FLAGS).sum() <= _MOST_LINEAR_TERMS:
            weightings.append(
                linear_effects(few, n_categories, their_targets, bool(len(stakes.worths)))
            )
    scales = [wishes.scale] if wishes.scale else ["standard", "range"]
    rivals: dict[tuple[float, bytes], Choices] = {}
    for weighting, scale, p in product(weightings, scales, [wishes.p] if wishes.p else [2.0, 1.0]):
        space = space_for(spreads, p, scale, weighting)
        start = Choices(
            wishes.k or 1,
            wishes.weights or "uniform",
            scale,
            weighting,
            space,
            np.empty(0),
            0,
            chosen,
        )
        rivals.setdefault(_fingerprint(space), start)
    best = next(iter(rivals.values()))
    if not chosen or len(targets) <= (wishes.k or 1):
        return best

    if len(rivals) > 1:
        scored, results = np.arange(min(len(sample), _CONTEST_SCORED)), []
        foresee(len(rivals) * len(scored) * few.size)
        with task("Choosing the distance", len(rivals)) as advance:
            for rival in rivals.values():
                results.append(_score(rival, few, their_targets, scored, wishes, stakes, n_jobs))
                advance(1)
        best = min(results, key=lambda result: result[0])[1]
        if len(scored) == len(targets):
            return best
    if wishes.k and wishes.weights:
        return best
    n_scored = int(min(_FINAL_SCORED, max(_CONTEST_SCORED, _FINAL_WORK / (1 + values.size))))
    return _score(best, values, targets, order[:n_scored], wishes, stakes, n_jobs)[1]


def _fingerprint(space: Space) -> tuple[float, bytes]:
    """Equal for spaces that differ only by an overall factor."""
    return space.p, (space.factors / (space.factors.max(initial=0) or 1)).round(12).tobytes()


def _score(
    choices: Choices,
    values: Floats,
    targets: Floats,
    rows: Ints,
    wishes: Wishes,
    stakes: Stakes,
    n_jobs: int | None,
) -> tuple[float, Choices]:
    """The least loss of a distance, and the k and votes that give it."""
    most = min(len(targets) - 1, max(40, math.isqrt(len(targets)) // 5))
    ks = range(wishes.k, wishes.k + 1) if wishes.k else range(1, most + 1)
    votes = [wishes.weights] if wishes.weights else list(_WEIGHTS)
    # Targets are divided by a power of two, which is exact and keeps their squares finite.
    unit = 1.0 if len(stakes.worths) else 2.0 ** (np.frexp(np.abs(targets).max())[1] - 1)
    poll = Poll(choices.space, values, targets / unit, stakes.worths, n_jobs)
    winners, squares = poll.leave_one_out(rows, ks, [way == "distance" for way in votes], n_jobs)
    if len(stakes.worths):
        labels = targets[rows].astype(np.int64)
        wrong = winners != labels[:, None]
        curves = 1 - wrong.mean(axis=1)
        # Errors alone are too coarse to choose by. With costs, only the probabilities decide.
        squares += 0 if len(stakes.costs) else wrong
        losses = np.einsum("r,wrk->wk", stakes.worths[labels], squares) / len(rows)
    else:
        losses = squares.mean(axis=1)
        curves = np.sqrt(losses) * unit
    way, place = np.unravel_index(losses.argmin(), losses.shape)
    curve = np.empty(0) if wishes.k else curves[way]
    return float(losses[way, place]), replace(
        choices, k=ks[place], weights=votes[way], curve=curve, n_scored=len(rows)
    )
