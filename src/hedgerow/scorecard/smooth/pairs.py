"""Finding pairs of features that act together, from the residuals of an additive fit.

Each feature of a pair is cut in two, which makes four quadrants. The pair counts if the residuals
differ between the quadrants more than two separate steps could explain.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, expect, kernel, run
from hedgerow.scorecard.binning import UNSEEN_SLOT, Binning, Term, starts_of
from hedgerow.scorecard.likelihood import Likelihood, ScaledTarget
from hedgerow.scorecard.quantiles import FeatureBins
from hedgerow.scorecard.rows import BinnedRows, Sums
from hedgerow.scorecard.smooth.priors import PAIR, Basis

LOW, HIGH, NEITHER = range(3)
"""The bins of one side of a pair. Missing numbers and special codes are on neither side."""
QUADRANTS = ((LOW, LOW), (LOW, HIGH), (HIGH, LOW), (HIGH, HIGH))

_PAIRS_PER_ROUND = 6
_DAMPING_ROWS = 3.0
"""Each quadrant's information is raised by that of this many rows with large residuals, so that a
few of those cannot make a contrast."""
_CUT_PENALTY = 1.2
"""Neighbouring cuts test nearly the same thing, so their logarithm counts this, and not 2."""
_MARGIN = 3.0
"""With this further chi-square, about one table of pure noise in fifty shows a pair."""
_MOST_CATEGORIES = 16
"""A feature with more joins no pair. Its line would be too long, and its best cut mostly luck."""


class FoundPair(NamedTuple):
    term: Term
    margin: float
    """How far its chi-square is above what the best of so many pairs and cuts reaches by chance."""


class _Cut(NamedTuple):
    start: int
    """The position of the feature's first effect."""
    order: Ints
    n_low: int
    """The number of the ordered bins that are on the low side."""


def quadrant_bin(first_side: int, second_side: int) -> int:
    return 3 * first_side + second_side


def pair_basis() -> Basis:
    shapes = np.zeros((9, len(QUADRANTS)))
    for index, sides in enumerate(QUADRANTS):
        shapes[quadrant_bin(*sides), index] = 1
    return Basis(shapes, np.full(len(QUADRANTS), PAIR))


def ordered_bins(bins: FeatureBins, effects: Floats, weights: Floats) -> Ints:
    """List a feature's bins in the order in which they may be cut.

    Categories without an order of their own are sorted by effect, with missing as one of them.
    """
    ordinary = np.arange(bins.n_ordinary)
    if bins.positions is not None:
        return ordinary
    occupied = np.append(ordinary, len(effects) - 1)
    occupied = occupied[weights[occupied] > 0]
    return occupied[np.argsort(effects[occupied].round(9), kind="stable")]


def find_pairs(
    likelihood: Likelihood,
    features: Sequence[FeatureBins],
    terms: Sequence[Term],
    effects: Floats,
    information: Floats,
    dispersion: float,
) -> list[FoundPair]:
    """Find the clearest pairs among the features, which are the first of the fit's terms."""
    if len(features) < 2:
        return []
    measure = partial(_sums, likelihood.target, effects)
    gradient, squares, fourth_powers = likelihood.rows.total(terms, measure)
    damping = _DAMPING_ROWS * float(fourth_powers / (squares or 1)) / dispersion + 1e-9
    starts = starts_of(terms)
    orders = [
        ordered_bins(bins, effects[start:stop], information[0, start:stop])
        for bins, start, stop in zip(features, starts, starts[1:], strict=False)
    ]
    orders = [
        order if bins.positions is not None or len(order) <= _MOST_CATEGORIES else order[:1]
        for bins, order in zip(features, orders, strict=True)
    ]
    lengths = np.array([len(order) for order in orders])
    order = np.concatenate([start + own for start, own in zip(starts, orders, strict=False)])
    firsts, seconds = np.triu_indices(len(features), 1)
    best = np.zeros((len(firsts), 3))
    scratch = np.zeros((2, lengths.max() + 1, lengths.max() + 1))
    bounds = np.append(0, np.cumsum(lengths))
    expect(2 * len(order) ** 2)
    run(_best_contrasts, gradient, information, order, bounds, damping, scratch, best)
    n_cuts = ((lengths[firsts] - 1) * (lengths[seconds] - 1)).clip(1)
    margins = (
        best[:, 0] / dispersion - 2 * np.log(len(firsts)) - _CUT_PENALTY * np.log(n_cuts) - _MARGIN
    )
    found: list[FoundPair] = []
    taken: set[int] = set()
    for index in np.argsort(-margins.round(6), kind="stable")[: np.count_nonzero(margins > 0)]:
        pair = firsts[index], seconds[index]
        # Pairs that share a feature often show the same thing. The next round can tell.
        if taken.isdisjoint(pair) and len(found) < _PAIRS_PER_ROUND:
            taken.update(pair)
            cuts = [
                _Cut(starts[own], orders[own], int(n_low))
                for own, n_low in zip(pair, best[index, 1:], strict=True)
            ]
            for side, own in enumerate(pair):
                if features[own].positions is None:
                    cuts[side] = _regrouped(
                        cuts[side], cuts[1 - side], gradient, information, damping
                    )
            term = tuple(
                _side(features[own].binning, cut) for own, cut in zip(pair, cuts, strict=True)
            )
            found.append(FoundPair(term, float(margins[index])))
    return found


def _regrouped(
    cut: _Cut, other: _Cut, gradient: Floats, information: Floats, damping: float
) -> _Cut:
    """Cut some categories again, in the order of what the other feature's cut does to each."""
    own, others = cut.start + cut.order, other.start + other.order
    gradients = gradient[np.ix_(own, others)] + gradient[np.ix_(others, own)].T
    totals, sizes = (
        np.add.reduceat(table, [0, other.n_low], axis=1)
        for table in (gradients, information[np.ix_(own, others)])
    )
    sizes = sizes + damping
    precisions = 1 / (1 / sizes).sum(axis=1)
    contrasts = (totals / sizes) @ [-1, 1]
    contrasts -= precisions @ contrasts / precisions.sum()
    ranked = np.argsort(contrasts.round(9), kind="stable")
    below = np.cumsum(precisions[ranked])[:-1]
    savings = np.cumsum((precisions * contrasts)[ranked])[:-1] ** 2 / (
        below * (precisions.sum() - below)
    )
    return _Cut(cut.start, cut.order[ranked], 1 + int(savings.argmax()))


def _side(binning: Binning, cut: _Cut) -> Binning:
    """Make the binning that cuts a feature in two."""
    sides = np.full(binning.n_bins, NEITHER)
    sides[cut.order[: cut.n_low]] = LOW
    sides[cut.order[cut.n_low :]] = HIGH
    side = binning.regrouped(sides)
    side.bin_of_slot[UNSEEN_SLOT] = NEITHER
    return side


def _sums(target: ScaledTarget, effects: Floats, rows: BinnedRows) -> Sums:
    gradients = target.row_terms(rows, effects)[0]
    squares = np.square(gradients / rows.counts)
    weighted = rows.counts * squares
    return rows.by_two_bins(gradients), weighted.sum(), (weighted * squares).sum()


@kernel
def _best_contrasts(
    gradient: Floats,
    information: Floats,
    order: Ints,
    bounds: Ints,
    damping: float,
    running: Floats,
    best: Floats,
) -> None:
    """For each pair of features, write its best chi-square and its two cuts to ``best``.

    ``running`` takes the sums of the gradient and the information below and left of each corner.
    """
    pair = 0
    for first in range(len(bounds) - 1):
        first_bins = order[bounds[first] : bounds[first + 1]]
        for second in range(first + 1, len(bounds) - 1):
            second_bins = order[bounds[second] : bounds[second + 1]]
            height, width = len(first_bins), len(second_bins)
            for i in range(height):
                row_gradient = row_information = 0.0
                for j in range(width):
                    row_gradient += gradient[first_bins[i], second_bins[j]]
                    row_information += information[first_bins[i], second_bins[j]]
                    running[0, i + 1, j + 1] = running[0, i, j + 1] + row_gradient
                    running[1, i + 1, j + 1] = running[1, i, j + 1] + row_information
            for i in range(1, height):
                for j in range(1, width):
                    contrast = variance = 0.0
                    for quadrant in range(4):
                        top, bottom = (i, height) if quadrant & 1 else (0, i)
                        left, right = (j, width) if quadrant & 2 else (0, j)
                        total = running[0, bottom, right] - running[0, top, right]
                        total += running[0, top, left] - running[0, bottom, left]
                        size = running[1, bottom, right] - running[1, top, right]
                        size += running[1, top, left] - running[1, bottom, left]
                        inverse = 1 / (size + damping)
                        contrast += total * inverse if quadrant % 3 else -total * inverse
                        variance += inverse
                    chi_square = contrast * contrast / variance
                    if chi_square > best[pair, 0] * (1 + 1e-9):
                        best[pair, 0], best[pair, 1], best[pair, 2] = chi_square, i, j
            pair += 1
