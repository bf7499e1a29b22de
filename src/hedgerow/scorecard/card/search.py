"""Choosing the steps that copy the smooth fit best for their number, within the user's limits.

::

    cost = error + a price for each step and each column + a price for each change of direction
    repeat while the cost falls:  add a step, or else drop one, or exchange one for another
    if a limit is reached:  try doing without each column in turn, and without all the pairs

The error of every move follows from one inverse of the chosen steps' Gram matrix. The other parts
of a move's cost are only estimated, so a move is checked before it is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.scorecard.card.candidates import QUADRANT, SPECIAL, Candidates

_LEAST_PRICE = 0.3
"""A step must save this chi-square. The smooth fit is shrunk already, so little of it is noise."""
_SHARE_PRICE = 0.003
"""A step must also save this share of all that the smooth fit explains, to be worth reading."""
_LEAST_UNEXPLAINED = 0.15
"""That price is scaled by the share left unexplained, but by no less than this: where little noise
is left, a card's own coarseness is most of its error."""
_ZIGZAG_PRICE = 6.0
"""The further chi-square that a column must save to change direction."""
_MOVES_CHECKED = 6
"""The search ends if this many of the most promising moves all fail."""
_DROPS_CHECKED = 20
"""A card that is too long loses one of this many steps, those that lower its error least."""
_INDEPENDENT_SHARE = 1e-6
"""A step may be added only if the chosen ones leave this share of its variance unexplained."""


class Limits(NamedTuple):
    columns: float = math.inf
    lines: float = math.inf
    pairs: float = math.inf
    min_rows: float = 0.0


class Choice(NamedTuple):
    """A set of steps, with its least-squares fit."""

    steps: Ints
    """Positions among the candidates, in rising order."""
    coefficients: Floats
    inverse: Floats
    """The inverse of the steps' Gram matrix."""
    cost: float


class _Sizes(NamedTuple):
    """The sizes of some sets of steps, as arrays with one element for each set."""

    columns: Ints
    lines: Ints
    pairs: Ints
    prices: Ints
    """The number of things that have a price: columns, and steps other than special codes."""


def choose_steps(candidates: Candidates, limits: Limits) -> Choice:
    """Find the best set of steps within the limits."""
    free = _Search(candidates, Limits(min_rows=limits.min_rows))
    no_steps = free.fitted(np.empty(0, np.int64))
    best = free.improved(no_steps)
    search = _Search(candidates, limits)
    if search.fits(best.steps):
        return best
    starts = no_steps, search.pruned(best)
    best = min(map(search.improved, starts), key=lambda choice: choice.cost)
    while True:
        alternatives = (search.without(best, banned) for banned in search.parts_of(best))
        better = next((each for each in alternatives if _is_better(each.cost, best.cost)), None)
        if better is None:
            return best
        best = better


def price_of(candidates: Candidates) -> float:
    """The chi-square that a step must save."""
    unexplained = candidates.noise / (candidates.noise + candidates.total)
    share = _SHARE_PRICE * max(_LEAST_UNEXPLAINED, unexplained)
    return max(_LEAST_PRICE, share * candidates.total)


def _is_better(cost: float, rival: float) -> bool:
    return cost < rival - 1e-7 * abs(rival)


class _Search:
    def __init__(self, candidates: Candidates, limits: Limits) -> None:
        self.candidates = candidates
        self.limits = limits
        self.price = price_of(candidates)
        self.is_pair = candidates.kinds == QUADRANT
        self.is_priced = candidates.kinds != SPECIAL
        self.variances = candidates.gram.diagonal().copy()
        self.uses = np.zeros((len(self.is_pair), len(candidates.opening_lines)), np.int64)
        """Whether each step uses each column."""
        self.uses[np.arange(len(self.is_pair)), candidates.columns] = 1

    def fitted(self, steps: Ints) -> Choice:
        """Fit some steps, leaving out any that would break a monotone constraint."""
        candidates = self.candidates
        inverse = np.linalg.inv(candidates.gram[steps][:, steps]).astype(float)
        coefficients = inverse @ candidates.products[steps]
        wrong = candidates.signs[steps] * coefficients / np.sqrt(np.abs(inverse.diagonal()))
        if wrong.min(initial=0) < 0:
            return self.fitted(np.delete(steps, wrong.argmin()))
        has_direction = candidates.has_direction[steps]
        columns = candidates.columns[0, steps[has_direction]]
        rises = coefficients[has_direction] > 0
        n_turns = np.count_nonzero((columns[1:] == columns[:-1]) & (rises[1:] != rises[:-1]))
        error = candidates.total - coefficients @ candidates.products[steps]
        cost = error + self._price_of(steps) + _ZIGZAG_PRICE * n_turns
        return Choice(steps, coefficients, inverse, float(cost))

    def _price_of(self, steps: Ints) -> float:
        """The price of some steps and of the columns that they use. Special codes are free."""
        n_priced = np.count_nonzero(self.is_priced[steps]) + self.uses[steps].any(axis=0).sum()
        return float(self.price * n_priced)

    def fits(self, steps: Ints) -> bool:
        return bool(self._within_limits(self._sizes(steps, np.zeros((1, len(steps)), np.int64))[0]))

    def improved(self, choice: Choice, banned: Flags | None = None) -> Choice:
        """Take moves for as long as one lowers the cost. No ``banned`` step is added."""
        while True:
            n_steps = len(choice.steps)
            keep_all = np.zeros((1, n_steps), np.int64)
            better = self._best_move(choice, keep_all, banned) or self._best_move(
                choice, np.eye(n_steps, dtype=np.int64), banned
            )
            if better is None:
                return choice
            choice = better

    def pruned(self, choice: Choice) -> Choice:
        """Drop the least useful columns, pairs and steps, until the limits are met."""
        while not self.fits(choice.steps):
            steps = choice.steps
            uses = self.uses[steps].T > 0
            if np.count_nonzero(uses.any(axis=1)) > self.limits.columns:
                options = uses[uses.any(axis=1)]
            else:
                weakest = np.argsort(choice.coefficients**2 / choice.inverse.diagonal())
                if np.count_nonzero(self.is_pair[steps]) > self.limits.pairs:
                    weakest = weakest[self.is_pair[steps[weakest]]]
                options = np.eye(len(steps), dtype=np.bool_)[np.sort(weakest[:_DROPS_CHECKED])]
            smaller = (self.fitted(steps[~dropped]) for dropped in options)
            choice = min(smaller, key=lambda each: each.cost)
        return choice

    def parts_of(self, choice: Choice) -> list[Flags]:
        """Mark the steps of each column that a choice uses, and those of any pairs."""
        parts = [*(self.uses.T > 0), self.is_pair]
        return [part for part in parts if part[choice.steps].any()]

    def without(self, choice: Choice, banned: Flags) -> Choice:
        """Search afresh for what could replace some steps, and then let them return if they can."""
        rest = self.fitted(choice.steps[~banned[choice.steps]])
        return self.improved(self.improved(rest, banned))

    def _best_move(self, choice: Choice, drops: Ints, banned: Flags | None) -> Choice | None:
        """Find a move that lowers the cost. A row of ``drops`` marks one step to drop, or none."""
        changes = self._estimated_changes(choice, drops)
        if banned is not None:
            changes[:, :-1][:, banned] = np.inf
        changes = (changes / self.price).round(6)  # so that ties go to the first
        for _ in range(_MOVES_CHECKED if changes.size else 0):
            row, added = divmod(int(changes.argmin()), changes.shape[1])
            if changes[row, added] >= 0:
                break
            changes[row, added] = np.inf
            steps = choice.steps[drops[row] == 0]
            if added < len(self.is_pair):
                steps = np.sort(np.append(steps, added))
            moved = self.fitted(steps)
            if _is_better(moved.cost, choice.cost):
                return moved
        return None

    def _estimated_changes(self, choice: Choice, drops: Ints) -> Floats:
        """Estimate the change in cost of each drop (rows) with each added step, or none (last)."""
        candidates = self.candidates
        steps = choice.steps
        overlaps = candidates.gram[steps]
        regressions = choice.inverse @ overlaps
        pivots = choice.inverse.diagonal()
        ratios = choice.coefficients / pivots
        # What each candidate would still find to explain, and what is left of its own variance.
        products = candidates.products - choice.coefficients @ overlaps
        products = products + drops @ (ratios[:, None] * regressions)
        variances = self.variances - (overlaps * regressions).sum(axis=0)
        variances = variances + drops @ (regressions**2 / pivots[:, None])
        is_allowed = variances > _INDEPENDENT_SHARE * self.variances
        savings = products**2 / np.where(is_allowed, variances, 1)

        are_close = np.abs(candidates.rows_below[steps, None] - candidates.rows_below) < (
            self.limits.min_rows
        )
        are_close &= candidates.columns[0, steps, None] == candidates.columns[0]
        is_allowed &= (1.0 - drops) @ are_close == 0
        is_allowed &= candidates.signs * products >= 0
        dropped, added = self._sizes(steps, drops)
        is_allowed &= self._within_limits(added)

        losses = (drops @ (ratios * choice.coefficients))[:, None] - self._price_of(steps)
        turn_costs, turn_savings = self._turns(choice, products > 0)
        losses -= (drops @ turn_savings)[:, None]
        with_step = losses - savings + self.price * added.prices + turn_costs
        return np.hstack(
            [np.where(is_allowed, with_step, np.inf), losses + self.price * dropped.prices]
        )

    def _turns(self, choice: Choice, rises: Flags) -> tuple[Floats, Floats]:
        """Price the changes of direction that each candidate, and each chosen step, adds."""
        candidates = self.candidates
        has_direction = candidates.has_direction[choice.steps]
        cuts = choice.steps[has_direction]
        signs = np.append(np.sign(choice.coefficients[has_direction]), 0)
        columns = np.append(candidates.columns[0, cuts], -1)
        every = np.arange(len(self.is_pair))
        before, after = (
            signs[at] * (columns[at] == candidates.columns[0]) * candidates.has_direction
            for at in (cuts.searchsorted(every) - 1, cuts.searchsorted(every, "right"))
        )
        if_rising, if_falling = (
            _ZIGZAG_PRICE * (1.0 * (before == other) + (after == other) - (before * after < 0))
            for other in (-1, 1)
        )
        own = np.where(choice.coefficients > 0, if_rising[choice.steps], if_falling[choice.steps])
        return np.where(rises, if_rising, if_falling), own

    def _sizes(self, steps: Ints, drops: Ints) -> tuple[_Sizes, _Sizes]:
        """Measure the card after each drop, and after each drop with each added step."""
        kept = 1.0 - drops
        is_pair = self.is_pair
        first, second = self.candidates.columns
        opening_lines = self.candidates.opening_lines
        is_unused = kept @ self.uses[steps] == 0
        is_unprinted = (kept * ~is_pair[steps]) @ self.uses[steps] == 0
        n_columns = np.count_nonzero(~is_unused, axis=1, keepdims=True)
        n_steps = kept @ self.is_priced[steps, None]
        dropped = _Sizes(
            n_columns,
            n_steps + ~is_unprinted @ opening_lines[:, None],
            kept @ is_pair[steps, None],
            n_steps + n_columns,
        )
        new_columns = 1 * is_unused[:, first] + (is_unused[:, second] & is_pair)
        new_lines = self.is_priced + (is_unprinted * opening_lines)[:, first] * ~is_pair
        added = _Sizes(
            dropped.columns + new_columns,
            dropped.lines + new_lines,
            dropped.pairs + is_pair,
            dropped.prices + self.is_priced + new_columns,
        )
        return dropped, added

    def _within_limits(self, sizes: _Sizes) -> Flags:
        limits = self.limits
        return (
            (sizes.columns <= limits.columns)
            & (sizes.lines <= limits.lines)
            & (sizes.pairs <= limits.pairs)
        )
