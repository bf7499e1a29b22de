"""The steps that a card may be made of, and how well any set of them copies the smooth fit.

A *step* is an indicator over the bins of one term: above a cut in a feature's order, one value that
is kept apart, or one quadrant of a pair. A column with ``n`` steps prints as ``n + 1`` lines.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.core.losses import LOG_LOSS
from hedgerow.scorecard.binning import Term, starts_of
from hedgerow.scorecard.likelihood import Likelihood, without_intercept
from hedgerow.scorecard.quantiles import FeatureBins
from hedgerow.scorecard.rows import BinnedRows, Sums
from hedgerow.scorecard.smooth import SmoothFit
from hedgerow.scorecard.smooth.pairs import HIGH, QUADRANTS, ordered_bins, quadrant_bin
from hedgerow.scorecard.smooth.priors import Basis, Design

CUT, MISSING, SPECIAL, QUADRANT = range(4)
"""The kinds of step."""
_MILDNESS = 0.6
"""The share of the smooth fit's effects at which the information of two classes is taken."""


class Step(NamedTuple):
    kind: int
    term: int
    holds: Flags
    """Whether it holds in each bin of its term."""
    sign: int = 0
    """The sign that a monotone constraint demands of its coefficient, or 0."""
    rows_below: float = np.nan
    """For a cut, the number of rows below it in the feature's order."""


class Candidates(NamedTuple):
    """Every step, in order of term, and the least-squares problem of copying the smooth fit.

    Errors are squared distances from the smooth fit's linear predictor, in units of chi-square.
    """

    steps: list[Step]
    gram: Floats
    """The products of the steps with each other, after centring."""
    products: Floats
    """Their products with the smooth fit."""
    total: float
    """The error of a card without steps."""
    noise: float
    """The error of the rows themselves, on the same scale: their effective number."""
    kinds: Ints
    signs: Ints
    rows_below: Floats
    columns: Ints
    """The two columns that each step uses, as rows. They are equal unless it is a quadrant."""
    has_direction: Flags
    """Whether each step is a cut in a feature's own order, so that it goes up or down."""
    opening_lines: Ints
    """For each column, the lines that it takes before any cut: one, and those of special codes."""


def candidates_of(
    smooth: SmoothFit, likelihood: Likelihood, min_rows: float, directions: Mapping[int, int]
) -> Candidates:
    """List the steps that leave ``min_rows`` on each side."""
    terms = smooth.terms
    starts = starts_of(terms)
    (counts,) = likelihood.rows.total(terms, _counts)
    n_features = len(smooth.features)
    steps: list[Step] = []
    bases = []
    for index, term in enumerate(terms):
        own = slice(starts[index], starts[index + 1])
        if index < n_features:
            direction = directions.get(term[0].feature, 0)
            bins = smooth.features[index]
            found = _feature_steps(
                index, bins, smooth.effects[own], counts[own], direction, min_rows
            )
        else:
            found = _quadrant(index, term, smooth.effects[own], counts[own], directions, min_rows)
        shapes = np.array([step.holds for step in found], float).reshape(-1, len(counts[own])).T
        bases.append(Basis(shapes, np.zeros(len(found), np.int64)))
        steps += found
    design = Design(bases)
    information = _information(smooth, likelihood)
    effects = smooth.effects.copy()
    effects[0] -= information[0] @ effects / information[0, 0]
    products = information @ effects
    column_of = {bins.binning.feature: column for column, bins in enumerate(smooth.features)}
    ends = np.array([[column_of[term[side].feature] for side in (0, -1)] for term in terms])
    kinds = np.array([step.kind for step in steps], np.int64)
    columns = ends[[step.term for step in steps]].T
    is_ordered = np.array([bins.positions is not None for bins in smooth.features])
    return Candidates(
        steps,
        without_intercept(design.information(information)),
        design.by_coefficient(products)[1:],
        float(effects @ products),
        likelihood.n_observations,
        kinds,
        np.array([step.sign for step in steps], np.int64),
        np.array([step.rows_below for step in steps]),
        columns,
        (kinds == CUT) & is_ordered[columns[0]],
        1 + np.bincount(columns[0, kinds == SPECIAL], minlength=n_features),
    )


def _counts(rows: BinnedRows) -> Sums:
    return (rows.by_bin(rows.counts),)


def _information(smooth: SmoothFit, likelihood: Likelihood) -> Floats:
    """Give the weights of the least-squares problem, as a matrix over the bins.

    Where the smooth fit is nearly sure of a class, its own information is nearly 0, as if a card
    could not go wrong there. A card is less sure, so the information is that of a milder fit.
    """
    if likelihood.target.loss != LOG_LOSS:
        return smooth.information
    effects = _MILDNESS * smooth.effects
    effects[0] += (1 - _MILDNESS) * likelihood.intercept
    return likelihood.derivatives(smooth.terms, effects).information


def _feature_steps(
    term: int, bins: FeatureBins, effects: Floats, counts: Floats, direction: int, min_rows: float
) -> list[Step]:
    """List one feature's steps.

    A bin outside the feature's order stands beside the bin that is nearest in effect, and shares
    that bin's line unless a step sets it apart. One without rows stands beside the median row's.
    """
    order = ordered_bins(bins, effects, counts)
    below = np.cumsum(counts[order])
    if not len(order) or below[-1] < min_rows:
        return []
    ranks = np.abs(effects[:, None] - effects[order]).round(9).argmin(axis=1)
    by_effect = np.argsort(effects[order].round(9), kind="stable")
    ranks[counts == 0] = by_effect[
        np.searchsorted(np.cumsum(counts[order][by_effect]), below[-1] / 2)
    ]
    ranks[order] = np.arange(len(order))
    cuts = np.flatnonzero((below >= min_rows) & (below[-1] - below >= min_rows))
    above = ranks > cuts[:, None]
    steps = [
        Step(CUT, term, holds, direction, below[cut])
        for cut, holds in zip(cuts, above, strict=True)
    ]
    for apart in range(bins.n_ordinary, len(counts)):
        if counts[apart] >= min_rows and apart not in order:
            kind = MISSING if apart == len(counts) - 1 else SPECIAL
            steps.append(Step(kind, term, np.arange(len(counts)) == apart))
    return steps


def _quadrant(
    index: int,
    pair: Term,
    effects: Floats,
    counts: Floats,
    directions: Mapping[int, int],
    min_rows: float,
) -> list[Step]:
    """Give a pair's smallest quadrant among those whose points would keep to ``directions``.

    Any quadrant can express the pair, but a large one would stand in for its columns' own steps,
    and so hide what each of them does.
    """
    parities = {sides: 1 if sides[0] == sides[1] else -1 for sides in QUADRANTS}
    contrast = sum(parity * effects[quadrant_bin(*sides)] for sides, parity in parities.items())
    for sides in sorted(QUADRANTS, key=lambda sides: counts[quadrant_bin(*sides)]):
        signs = {
            directions[binning.feature] * (1 if side == HIGH else -1)
            for binning, side in zip(pair, sides, strict=True)
            if binning.feature in directions
        }
        holds = np.arange(len(counts)) == quadrant_bin(*sides)
        is_large_enough = min(counts @ holds, counts @ ~holds) >= min_rows
        if is_large_enough and all(sign * parities[sides] * contrast > 0 for sign in signs):
            return [Step(QUADRANT, index, holds, sum(signs))]
    return []
