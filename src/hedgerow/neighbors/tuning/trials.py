"""Scoring distances by leave-one-out. One search scores every k, vote and smoothing."""

from collections.abc import Sequence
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
from hedgerow.neighbors.tuning.significance import is_clear_gain
from hedgerow.neighbors.voting import HeldOutScores, Voting

_FIRST_ROUND, _LAST_ROUND = 256, 2_048
"""The rows that a race scores every candidate on, and its finalists."""
_CLEAR = 2.0
"""In standard errors."""
_LEAST_K_KEPT, _K_HEADROOM = 40, 3
"""After a round, k need only go up to the first, or to the second times the best k so far."""
_SMALL_CELLS = 2_500_000
_FOLDS = 5


class Rows(NamedTuple):
    """The rows that tuning works on."""

    values: Floats
    targets: Floats
    votes: Floats
    """Their sample weights."""
    sampling: Sampling = Sampling()

    def take(self, rows: Ints) -> "Rows":
        """Some of the rows, in the order given."""
        values = self.values.take(rows, axis=1)
        return Rows(values, self.targets[rows], self.votes[rows], self.sampling.take(rows))


@dataclass(frozen=True)
class Judge:
    """What candidates are scored on, and by. ``order`` lists the table's rows as if shuffled."""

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
        """Which rows are of a class that has over half of them."""
        if not len(self.weighting.class_weights):
            return np.zeros(len(self.order), np.bool_)
        labels = self.table.targets.astype(np.int64)
        return (2 * np.bincount(labels) > len(labels))[labels]

    @cached_property
    def held_out(self) -> list[Flags]:
        """With groups or times, the rows that each fold holds out. Otherwise there are no folds.

        Leaving out one row would let the rest of its group, or later rows, answer for it.
        """
        values, targets, votes, sampling = self.table
        if not sampling.has_dependent_rows:
            return []
        return [each > 0 for each in held_out_shares(values, targets, votes, sampling, _FOLDS)]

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
        labels, votes = self.table.targets[order].astype(np.int64), self.table.votes[order]
        totals = np.bincount(labels, votes, len(class_weights)).clip(votes[0]) * class_weights
        return totals / totals.sum()

    @cached_property
    def unit(self) -> float:
        """A power of two to divide targets by, which is exact and keeps their squares finite."""
        if len(self.weighting.class_weights):
            return 1.0
        return float(2.0 ** (np.frexp(np.abs(self.table.targets).max())[1] - 1))


class Trial:
    """One distance with the losses of the rows scored so far, each by (vote, row, k).

    With ``favours_first_vote``, another kind of vote is taken only for a clear gain.
    """

    def __init__(
        self, choices: Choices, judge: Judge, rough: bool, favours_first_vote: bool = False
    ) -> None:
        self._judge, self._rough = judge, rough
        self._favours_first_vote = favours_first_vote
        self._kept: Voting | None = None
        self._parts: list[tuple[Floats, Floats]] = []
        self.best, self.loss, self._terms = replace(choices, n_scored=0), np.inf, np.empty(0)

    def score(self, n_scored: int, ks: Ints, n_jobs: int | None) -> None:
        """Score more rows, and update ``best`` and ``loss``. ``ks`` may only lose its largest."""
        judge, class_weights = self._judge, self._judge.weighting.class_weights
        self._parts.append(self._row_losses(judge.queue[self.best.n_scored : n_scored], ks, n_jobs))
        errors, losses = (
            np.concatenate([array[..., : len(ks)] for array in arrays], axis=-2)
            for arrays in zip(*self._parts, strict=True)
        )
        shares = judge.shares(n_scored)
        errors = np.einsum("r,vrk->vk", shares, errors)
        if len(class_weights):
            shares = shares * class_weights[judge.table.targets[judge.queue[:n_scored]].astype(int)]
            scores = (1 - errors).round(12).clip(0, 1)
        else:
            scores = np.sqrt(errors) * judge.unit
        totals = np.einsum("r,svrk->vks", shares, losses)
        # The last bits of a logarithm vary with the CPU.
        totals = totals.round(10) if judge.smooths else totals
        vote, k, extra = np.unravel_index(totals.argmin(), totals.shape)
        if self._favours_first_vote:
            gains = shares * (losses[extra, 0, :, k] - losses[extra, vote, :, k])
            if not is_clear_gain(gains):
                vote = np.intp(0)
        self.loss = float(totals[vote, k, extra])
        self._terms = shares * losses[extra, vote, :, k]
        curve = np.full(ks[-1], np.nan)
        curve[ks - 1], share = scores[vote], float(smoothing_shares(ks)[extra, k])
        self.best = replace(
            self.best,
            k=int(ks[k]),
            weights=judge.votes[vote],
            curve=curve,
            n_scored=len(shares),
            smoothing=Smoothing(share, judge.prior) if judge.smooths else None,
        )

    def is_beaten_by(self, leader: "Trial") -> bool:
        """Whether its loss is clearly the larger, by a paired test on the rows scored."""
        differences = self._terms - leader._terms
        error = float(differences.std() * np.sqrt(len(differences)))
        return self.loss - leader.loss > _CLEAR * error

    def clearly_improves_on(self, plain: "Trial") -> bool:
        """Whether its gain on the rows scored is reason enough to leave the plain distance."""
        return self.loss < plain.loss and is_clear_gain(plain._terms - self._terms)

    def _voting(self, n_jobs: int | None) -> Voting:
        """It is kept for later rounds if all the candidates' searches fit in memory."""
        if self._kept:
            return self._kept
        voting = self._voting_of(self._judge.table, n_jobs)
        self._kept = voting if self._judge.is_small else None
        return voting

    def _voting_of(self, table: Rows, n_jobs: int | None) -> Voting:
        weights = RowWeights(np.ones(len(table.targets), np.int64), table.votes)
        class_weights, scaled = (
            self._judge.weighting.class_weights,
            table.targets / self._judge.unit,
        )
        return Voting(self.best.space, table.values, scaled, class_weights, n_jobs, weights)

    def _held_out_scores(self, rows: Ints, ks: Ints, n_jobs: int | None) -> HeldOutScores:
        """Predict each row from all the others, or from the last fold that holds it out."""
        judge, by_distance = self._judge, [vote == "distance" for vote in self._judge.votes]
        if not judge.held_out:
            return self._voting(n_jobs).leave_one_out(rows, ks, by_distance, n_jobs, self._rough)
        shape = (len(by_distance), len(rows), len(ks))
        scores = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
        is_waiting = np.ones(len(rows), np.bool_)
        for is_held in reversed(judge.held_out):
            positions = np.flatnonzero(is_waiting & is_held[rows])
            if not len(positions):
                continue
            is_waiting[positions] = False
            rest, queries = (
                judge.table.take(np.flatnonzero(~is_held)),
                judge.table.take(rows[positions]),
            )
            found = self._voting_of(rest, n_jobs).score_others(
                queries.values,
                queries.targets / judge.unit,
                np.minimum(ks, len(rest.targets)),
                by_distance,
                n_jobs,
            )
            for whole, part in zip(scores, found, strict=True):
                whole[:, positions] = part
        return scores

    def _row_losses(self, rows: Ints, ks: Ints, n_jobs: int | None) -> tuple[Floats, Floats]:
        """The errors to report, and for each smoothing the losses to choose by."""
        judge = self._judge
        winners, squares, true_shares = self._held_out_scores(rows, ks, n_jobs)
        if not len(judge.weighting.class_weights):
            return squares, squares[None]
        labels = judge.table.targets[rows].astype(np.int64)
        wrong = 1.0 * (winners != labels[:, None])
        # Errors alone are too coarse to choose by. With costs, only the probabilities decide.
        squares += 0 if len(judge.weighting.costs) else wrong
        if not judge.smooths:
            return wrong, squares[None]
        losses = log_losses(true_shares, judge.prior[labels], ks)
        losses += squares
        return wrong, losses


def race(candidates: list[Choices], judge: Judge, ks: Ints, n_jobs: int | None) -> Choices:
    """The best candidate by successive halving.

    The better half goes on to twice the rows, but for any that are clearly beaten already. The
    first candidate is the plain one. It stays in, and wins, unless a leader clearly improves on it.
    """
    n_rows, n_scored = len(judge.queue), _FIRST_ROUND
    trials = [Trial(each, judge, rough=judge.is_small) for each in candidates]
    plain: Trial | None = trials[0]
    side_by_side, within_each = (n_jobs, 1) if judge.is_small else (1, n_jobs)
    with (
        ThreadPool(side_by_side, judge.table.values.size * n_scored) as pool,
        task("Choosing the distance", None),
    ):
        while True:
            n_scored = n_rows if 2 * n_rows < 3 * n_scored else n_scored
            pool.map(partial(Trial.score, n_scored=n_scored, ks=ks, n_jobs=within_each), trials)
            trials = sorted(trials, key=lambda trial: trial.loss)[: max(2, len(trials) // 2)]
            trials = [trial for trial in trials if not trial.is_beaten_by(trials[0])]
            if plain and trials[0].clearly_improves_on(plain):
                plain = None
            if plain and plain not in trials:
                trials.append(plain)
            if len(trials) == 1 or n_scored >= min(n_rows, _LAST_ROUND):
                return (plain or trials[0]).best
            ks = ks[: 1 + np.searchsorted(ks, k_worth_trying(max(each.best.k for each in trials)))]
            n_scored *= 2


def k_worth_trying(best_k: float) -> int:
    """How far k need go, if this one was the best on some of the rows."""
    return max(_LEAST_K_KEPT, round(_K_HEADROOM * best_k))
