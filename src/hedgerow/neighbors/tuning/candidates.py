"""Scoring distances by leave-one-out. One search scores every k, vote and smoothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import held_out_shares
from hedgerow.core.weights import Weighting
from hedgerow.neighbors.model import Choices
from hedgerow.neighbors.row_weights import RowWeights
from hedgerow.neighbors.smoothing import Smoothing, log_losses, smoothing_shares
from hedgerow.neighbors.space import Space
from hedgerow.neighbors.tuning.significance import is_clear_gain
from hedgerow.neighbors.voting import HeldOutScores, Voting

_FIRST_ROUND, _LAST_ROUND = 256, 2_048
"""The rows scored in a race's first and last rounds. A few hundred expose a poor distance."""
_CLEAR = 2.0
"""A candidate leaves the race once it trails the leader by this many standard errors."""
_LEAST_K_KEPT, _K_HEADROOM = 40, 3
"""After a round, k goes up to 40 or three times the best k so far, since long lists are slow."""
_SMALL_CELLS = 2_500_000
"""Up to this many cells, the searches of all the candidates fit in memory together."""
FOLDS = 5
"""The folds that replace leave-one-out where rows have groups or times. Each needs a search."""


class Rows(NamedTuple):
    """The encoded training rows, with their targets and weights, on which neighbours are tuned."""

    values: Floats
    targets: Floats
    votes: Floats
    """The rows' sample weights."""
    sampling: Sampling = Sampling()

    def take(self, rows: Ints) -> "Rows":
        values = self.values.take(rows, axis=1)
        return Rows(values, self.targets[rows], self.votes[rows], self.sampling.take(rows))


@dataclass(frozen=True)
class Validation:
    """The rows and rules that candidates are scored by. ``order`` lists the rows as if shuffled."""

    table: Rows
    order: Ints
    weighting: Weighting
    votes: Sequence[str]
    smooths: bool

    @property
    def is_small(self) -> bool:
        """Whether all the candidates can be searched side by side, and by brute force."""
        return self.table.values.size <= _SMALL_CELLS

    @cached_property
    def is_common(self) -> Flags:
        """Flag the rows of the majority class, if one class has over half of the rows."""
        if not len(self.weighting.class_weights):
            return np.zeros(len(self.order), np.bool_)
        labels = self.table.targets.astype(np.int64)
        return (2 * np.bincount(labels) > len(labels))[labels]

    @cached_property
    def held_out(self) -> list[Flags]:
        """With groups or times, the rows that each fold holds out. Otherwise there are no folds.

        Leaving out one row would let the rest of its group, or later rows, predict it.
        """
        values, targets, votes, sampling = self.table
        if not sampling.has_dependent_rows:
            return []
        return [each > 0 for each in held_out_shares(values, targets, votes, sampling, FOLDS)]

    @cached_property
    def queue(self) -> Ints:
        """The rows in the order of scoring. A common class and the others take turns."""
        order = self.order
        if self.held_out:
            order = order[np.any(self.held_out, axis=0)[order]]
        is_common = self.is_common[order]
        turns = np.where(is_common, 2 * np.cumsum(is_common), 2 * np.cumsum(~is_common) - 1)
        return order[np.argsort(turns)]

    def shares(self, n_scored: int) -> Floats:
        """The share of the table that each of the first rows in the queue stands for."""
        rows = self.queue[:n_scored]
        strata = self.is_common[rows].astype(np.int64)
        sizes = np.bincount(self.is_common)[strata] / np.bincount(strata)[strata]
        weights = self.table.votes[rows] * sizes
        return weights / weights.sum()

    @cached_property
    def prior(self) -> Floats:
        """Each class's share of the weighted rows. One that a sample lacks counts as one row."""
        class_weights = self.weighting.class_weights
        order = np.argsort(self.table.votes)  # so that row order cannot change a sum
        labels = self.table.targets[order].astype(np.int64)
        votes = self.table.votes[order]
        totals = np.bincount(labels, votes, len(class_weights)).clip(votes[0]) * class_weights
        return totals / totals.sum()

    @cached_property
    def unit(self) -> float:
        """A power of two to divide targets by, which is exact and keeps their squares finite."""
        if len(self.weighting.class_weights):
            return 1.0
        return float(2.0 ** (np.frexp(np.abs(self.table.targets).max())[1] - 1))

    def voting_of(self, space: Space, table: Rows, n_jobs: int | None) -> Voting:
        """Build the search and vote over some of the rows, with their targets in ``unit``."""
        weights = RowWeights(np.ones(len(table.targets), np.int64), table.votes)
        scaled = table.targets / self.unit
        return Voting(space, table.values, scaled, self.weighting.class_weights, n_jobs, weights)

    def last_folds(self, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield for each fold which of ``rows`` it is the last to hold out, and its other rows."""
        is_waiting = np.ones(len(rows), np.bool_)
        for is_held in reversed(self.held_out):
            positions = np.flatnonzero(is_waiting & is_held[rows])
            is_waiting[positions] = False
            if len(positions):
                yield positions, np.flatnonzero(~is_held)


def curve_of(ks: Ints, scores: Floats) -> Floats:
    """Lay out the scores of ``ks`` by k from 1, with NaN for each k that was not tried."""
    curve = np.full(ks[-1], np.nan)
    curve[ks - 1] = scores
    return curve


class Candidate:
    """One candidate distance, with the losses of the rows scored so far, each by (vote, row, k).

    With ``favours_first_vote``, another kind of vote is taken only for a clear gain.
    """

    def __init__(
        self,
        choices: Choices,
        validation: Validation,
        rough: bool,
        favours_first_vote: bool = False,
    ) -> None:
        self._validation, self._rough = validation, rough
        self._favours_first_vote = favours_first_vote
        self._kept: Voting | None = None
        self._parts: list[tuple[Floats, Floats]] = []
        self.best = replace(choices, n_scored=0)
        self.loss = np.inf
        self._terms = np.empty(0)

    def score(self, n_scored: int, ks: Ints, n_jobs: int | None) -> None:
        """Score the queue up to ``n_scored`` rows, and update ``best`` and ``loss``.

        From one call to the next, ``ks`` may only lose its largest values.
        """
        validation, class_weights = self._validation, self._validation.weighting.class_weights
        self._parts.append(
            self._row_losses(validation.queue[self.best.n_scored : n_scored], ks, n_jobs)
        )
        errors, losses = (
            np.concatenate([array[..., : len(ks)] for array in arrays], axis=-2)
            for arrays in zip(*self._parts, strict=True)
        )
        shares = validation.shares(n_scored)
        errors = np.einsum("r,vrk->vk", shares, errors)
        if len(class_weights):
            shares = (
                shares
                * class_weights[validation.table.targets[validation.queue[:n_scored]].astype(int)]
            )
            scores = (1 - errors).round(12).clip(0, 1)
        else:
            scores = np.sqrt(errors) * validation.unit
        totals = np.einsum("r,svrk->vks", shares, losses)
        # The last bits of a logarithm vary with the CPU.
        totals = totals.round(10) if validation.smooths else totals
        vote, k, extra = np.unravel_index(totals.argmin(), totals.shape)
        if self._favours_first_vote:
            gains = shares * (losses[extra, 0, :, k] - losses[extra, vote, :, k])
            if not is_clear_gain(gains):
                vote = np.intp(0)
        self.loss = float(totals[vote, k, extra])
        self._terms = shares * losses[extra, vote, :, k]
        share = float(smoothing_shares(ks)[extra, k])
        self.best = replace(
            self.best,
            k=int(ks[k]),
            weights=validation.votes[vote],
            curve=curve_of(ks, scores[vote]),
            n_scored=len(shares),
            smoothing=Smoothing(share, validation.prior) if validation.smooths else None,
        )

    def is_beaten_by(self, leader: "Candidate") -> bool:
        """Whether this candidate's loss is clearly above the leader's, by a paired test."""
        differences = self._terms - leader._terms
        error = float(differences.std() * np.sqrt(len(differences)))
        return self.loss - leader.loss > _CLEAR * error

    def clearly_improves_on(self, plain: "Candidate") -> bool:
        """Whether this candidate beats the plain distance by enough to replace it."""
        return self.loss < plain.loss and is_clear_gain(plain._terms - self._terms)

    def _voting(self, n_jobs: int | None) -> Voting:
        """Build the search and vote for this distance.

        On a small table it is kept for later rounds.
        """
        if self._kept:
            return self._kept
        voting = self._validation.voting_of(self.best.space, self._validation.table, n_jobs)
        self._kept = voting if self._validation.is_small else None
        return voting

    def _held_out_scores(self, rows: Ints, ks: Ints, n_jobs: int | None) -> HeldOutScores:
        """Predict each row from all the others, or from the last fold that holds it out."""
        validation = self._validation
        by_distance = [vote == "distance" for vote in self._validation.votes]
        if not validation.held_out:
            return self._voting(n_jobs).leave_one_out(rows, ks, by_distance, n_jobs, self._rough)
        shape = (len(by_distance), len(rows), len(ks))
        scores = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
        for positions, others in validation.last_folds(rows):
            rest = validation.table.take(others)
            queries = validation.table.take(rows[positions])
            found = validation.voting_of(self.best.space, rest, n_jobs).score_others(
                queries.values,
                queries.targets / validation.unit,
                np.minimum(ks, len(rest.targets)),
                by_distance,
                n_jobs,
            )
            for whole, part in zip(scores, found, strict=True):
                whole[:, positions] = part
        return scores

    def _row_losses(self, rows: Ints, ks: Ints, n_jobs: int | None) -> tuple[Floats, Floats]:
        """Each row's error, to report, and its loss under each smoothing, to choose by."""
        validation = self._validation
        winners, squares, true_shares = self._held_out_scores(rows, ks, n_jobs)
        if not len(validation.weighting.class_weights):
            return squares, squares[None]
        labels = validation.table.targets[rows].astype(np.int64)
        wrong = 1.0 * (winners != labels[:, None])
        # Errors alone are too coarse to choose by. With costs, only the probabilities decide.
        squares += 0 if len(validation.weighting.costs) else wrong
        if not validation.smooths:
            return wrong, squares[None]
        losses = log_losses(true_shares, validation.prior[labels], ks)
        losses += squares
        return wrong, losses


def race(
    candidates: list[Choices], validation: Validation, ks: Ints, n_jobs: int | None
) -> Choices:
    """Pick the best candidate distance by successive halving.

    The better half goes on to twice the rows, but for any that are clearly beaten already. The
    first candidate is the plain one. It stays in, and wins, unless a leader clearly improves on it.
    """
    n_rows, n_scored = len(validation.queue), _FIRST_ROUND
    remaining = [Candidate(each, validation, rough=validation.is_small) for each in candidates]
    plain: Candidate | None = remaining[0]
    side_by_side, within_each = (n_jobs, 1) if validation.is_small else (1, n_jobs)
    with (
        ThreadPool(side_by_side, validation.table.values.size * n_scored) as pool,
        task("Choosing the distance", None),
    ):
        while True:
            n_scored = n_rows if 2 * n_rows < 3 * n_scored else n_scored
            pool.map(
                partial(Candidate.score, n_scored=n_scored, ks=ks, n_jobs=within_each), remaining
            )
            remaining = sorted(remaining, key=lambda each: each.loss)[: max(2, len(remaining) // 2)]
            remaining = [each for each in remaining if not each.is_beaten_by(remaining[0])]
            if plain and remaining[0].clearly_improves_on(plain):
                plain = None
            if plain and plain not in remaining:
                remaining.append(plain)
            if len(remaining) == 1 or n_scored >= min(n_rows, _LAST_ROUND):
                return (plain or remaining[0]).best
            ks = ks[
                : 1 + np.searchsorted(ks, k_worth_trying(max(each.best.k for each in remaining)))
            ]
            n_scored *= 2


def k_worth_trying(best_k: float) -> int:
    """The largest k to try next, given the best k on the rows scored so far."""
    return max(_LEAST_K_KEPT, round(_K_HEADROOM * best_k))
