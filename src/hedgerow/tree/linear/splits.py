"""Finding the split of a node after which two formulas fit best.

Each cut between a feature's ``groups`` is scored by a stepwise regression on either side, from sums
of the groups' Gram matrices. To keep those small, they hold only the node's terms and the most
promising others, with one input for all of a categorical feature's effects, and one for the
smallest terms of a long formula.

A split's score is a BIC: n ln(RSS), plus the costs of the terms and of the split. The threshold
of the best is then moved to where the two sides' formulas fit best.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, helper, kernel, run
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.tree.linear.designs import Design
from hedgerow.tree.linear.groups import Groupings
from hedgerow.tree.linear.regression import Fit, log_rows, search_cost, term_cost
from hedgerow.tree.linear.stepwise import USUAL_TERMS, Selection, new_selection, select

_MAX_FEATURES = 32
"""At most this many features are tried for a split, to bound the time: those in the formula, then
those with the largest step in the residuals."""
_WORKING_COLUMNS = 14
"""Splits are scored by regressions on about this many columns, to keep Gram matrices small."""
_SPLIT_COST = 2.0
"""A split costs this times ln(n) in the BIC."""
_TIE = 1e-6
"""Scores and weights this close count as equal, so that rounding error decides no split."""


class Split(NamedTuple):
    feature: int
    goes_right: Flags
    """Whether each of the node's rows goes right."""
    saved: float
    """The residual sum of squares (RSS) that the split removes."""
    gains: dict[int, float]
    """For each feature that was tried, how far its best split lowers the BIC."""


def split_cost(weight: float, n_features: int) -> float:
    return _SPLIT_COST * log_rows(weight) + float(search_cost(n_features))


def best_split(
    samples: Samples,
    groupings: Groupings,
    fit: Fit,
    min_leaf: float,
    max_terms: int | None,
    pool: ThreadPool,
) -> Split | None:
    """Find the split after which two formulas fit a node best, or None if none pays its cost."""
    values, y, weights = samples.values, samples.labels, samples.weights
    weight = float(weights.sum())
    tried = _features_to_try(groupings, fit)
    if not len(tried):
        return None
    design = _working_design(samples, fit)
    last_groups = groupings.last_groups[tried]
    grams = design.grams(values, y, weights, groupings.groups[tried], last_groups.max() + 1, pool)
    rules = _backward_search(design.size - 2, weight, max_terms)
    swept = np.empty((design.size, design.size))
    bics, cuts = np.empty(len(tried)), np.zeros((len(tried), 2), np.int64)
    jit.expect(grams.size * 10)
    run(_best_cuts, grams, last_groups, min_leaf, rules, swept, bics, cuts)
    bics += groupings.costs[tried]
    before, cost = run(_fit_side, grams[0], int(last_groups[0]), 0, 0, rules, swept)
    to_beat = weight * math.log(before) + cost - split_cost(weight, len(values))
    if (least := bics.min()) >= to_beat:
        return None

    best = (bics <= least + _TIE * weight).argmax()
    feature = int(tried[best])
    cut, missing_side = cuts[best].tolist()
    groups = groupings.groups[feature]
    goes_right = (groups > cut) | (groups == 0) if missing_side else groups > cut
    after, sides = 0.0, []
    for side in range(2):
        after += run(_fit_side, grams[best], cut, missing_side, side, rules, swept)[0]
        sides.append(swept[-1, :-1] * rules.chosen)
    if samples.n_categories[feature]:  # the first category goes left, so the tree reads in order
        goes_right ^= goes_right[np.where(groups, values[feature], np.inf).argmin()]
    else:
        extra_losses = (y - design.predict(values, sides[0])) ** 2
        extra_losses -= (y - design.predict(values, sides[1])) ** 2
        extra_losses /= after / weight * log_rows(weight)
        order = values[feature].argsort()
        jit.expect(len(order) * 3)
        run(_move_threshold, values[feature], order, weights, extra_losses, min_leaf, goes_right)
    gains = dict(zip(tried.tolist(), (to_beat - bics).tolist(), strict=True))
    return Split(feature, goes_right, before - after, gains)


def _features_to_try(groupings: Groupings, fit: Fit) -> Ints:
    features = (groupings.last_groups > 1).nonzero()[0]
    if len(features) <= _MAX_FEATURES:
        return features
    is_new = ~np.isin(features, fit.columns.features[fit.chosen])
    order = np.lexsort((-groupings.steps[features].astype(np.float32), is_new))
    return features[order[:_MAX_FEATURES]]


def _backward_search(n_inputs: int, weight: float, max_terms: int | None) -> Selection:
    """The rules of a regression that starts from every input, each of which is a term."""
    costs, inputs = np.full(n_inputs, term_cost(weight)), np.arange(n_inputs)
    most = n_inputs if max_terms is None else max_terms
    return new_selection(costs, np.zeros(n_inputs), inputs, most, most, starting=1 + inputs)


def _working_design(samples: Samples, fit: Fit) -> Design:
    """Make the small design that scores splits: the node's terms, then other promising columns."""
    columns, coefficients = fit.columns, fit.coefficients[1:]
    features = columns.features[fit.chosen]
    sizes = np.bincount(features, minlength=len(samples.values))
    n_terms = int(np.count_nonzero(sizes))
    others = fit.promising[sizes[columns.features[fit.promising]] == 0]
    others = others[: max(_WORKING_COLUMNS - n_terms, 2)]
    positions = (sizes > 0).cumsum()[features]
    is_merged = sizes[features] > 1
    if n_terms > USUAL_TERMS:
        terms = Design(columns, fit.chosen, positions, coefficients, n_terms + 2)
        gram = terms.gram(samples.values, samples.labels, samples.weights)
        variations = (gram.diagonal() - gram[:, 0] ** 2 / gram[0, 0])[1:-1].astype(np.float32)
        ranks = 1 + (-variations).argsort(kind="stable").argsort()
        positions, n_terms = np.minimum(ranks[positions - 1], USUAL_TERMS), USUAL_TERMS
        is_merged |= positions == USUAL_TERMS
    size = n_terms + len(others) + 2
    return Design(
        columns,
        np.concatenate([fit.chosen, others]),
        np.concatenate([positions, np.arange(n_terms + 1, size - 1)]),
        np.concatenate([np.where(is_merged, coefficients, 1.0), np.ones(len(others))]),
        size,
    )


@kernel
def _best_cuts(
    all_grams: Floats,
    last_groups: Ints,
    min_leaf: float,
    rules: Selection,
    swept: Floats,
    bics: Floats,
    cuts: Ints,
) -> None:
    """Find each feature's best cut: its BIC, its last left group, and the side of missing values.

    The Gram matrices of each feature's groups after the first are replaced by their running sums.
    """
    for feature in range(len(all_grams)):
        grams = all_grams[feature]
        _accumulate(grams[1:])
        missing, weight = grams[0, 0, 0], grams[0, 0, 0] + grams[-1, 0, 0]
        bics[feature] = math.inf
        for cut in range(1, last_groups[feature]):
            for missing_side in range(2 if missing > 0 else 1):
                left = grams[cut, 0, 0] + missing * (1 - missing_side)
                if min(left, weight - left) < min_leaf - _TIE:
                    continue
                rss = cost = 0.0
                for side in range(2):
                    side_rss, side_cost = _fit_side(grams, cut, missing_side, side, rules, swept)
                    rss, cost = rss + side_rss, cost + side_cost
                bic = weight * math.log(rss) + cost
                if bic < bics[feature] - _TIE * weight:
                    bics[feature], cuts[feature, 0], cuts[feature, 1] = bic, cut, missing_side


@helper
def _accumulate(grams: Floats) -> None:
    for group in range(1, len(grams)):
        for i in range(grams.shape[1]):
            for j in range(i + 1):
                grams[group, i, j] += grams[group - 1, i, j]


@kernel
def _fit_side(
    grams: Floats, cut: int, missing_side: int, side: int, rules: Selection, swept: Floats
) -> tuple[float, float]:
    """Run the regression of the left (0) or right (1) side of a cut. Returns its RSS and cost.

    ``grams[0]`` is that of the missing values. The rest are running sums over the other groups.
    """
    head, known, missing = grams[cut], grams[-1], grams[0]
    sign, has_missing = 1 - 2 * side, int(side == missing_side)
    for i in range(len(swept)):
        for j in range(i + 1):
            swept[i, j] = sign * head[i, j] + side * known[i, j] + has_missing * missing[i, j]
    return select(swept, rules)


@kernel
def _move_threshold(
    values: Floats,
    order: Ints,
    weights: Floats,
    extra_losses: Floats,
    min_leaf: float,
    goes_right: Flags,
) -> None:
    """Move a numeric split to where the two formulas fit best, by changing ``goes_right``.

    ``order`` sorts the values, with the missing ones last. ``extra_losses`` is what each row loses
    by going left. The move must save more than 1 in all.
    """
    weight = left = loss = present_loss = 0.0
    for row in range(len(values)):
        weight += weights[row]
        if not goes_right[row] and values[row] == values[row]:
            present_loss += weights[row] * extra_losses[row]
        elif not goes_right[row]:
            left += weights[row]
    least, threshold = math.inf, math.nan
    for at in range(len(order) - 1):
        row = order[at]
        left += weights[row]
        loss += weights[row] * extra_losses[row]
        is_allowed = min(left, weight - left) >= min_leaf - 2 * _TIE
        if is_allowed and values[row] < values[order[at + 1]] and loss < least - _TIE:
            least, threshold = loss, values[row]
    if present_loss - least > 1:
        for row in range(len(values)):
            if values[row] == values[row]:
                goes_right[row] = values[row] > threshold
