"""Finding the split of a node after which two formulas fit best.

For each feature, the rows are put into a few ordered *groups*, and the missing values into one
more. Each cut between groups is scored by a stepwise regression on either side, from sums of the
groups' Gram matrices. To keep those small, they hold only the node's terms and the most promising
others, with one column for all of a categorical feature's effects, and one for the smallest terms
of a long formula.

A split's score is a BIC: n ln(RSS), plus the costs of the terms and of the split. The threshold
of the best is then moved to where the two sides' formulas fit best.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, helper, kernel, run
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.tree.criteria.deviance import PRIOR_ROWS
from hedgerow.tree.linear.columns import design_of
from hedgerow.tree.linear.regression import Fit, log_rows, search_cost, sum_of_squares, term_cost
from hedgerow.tree.linear.stepwise import (
    USUAL_TERMS,
    Selection,
    combine,
    gram_matrices,
    new_selection,
    select,
)

Bins = NDArray[np.int32]
"""The bin of each feature and row: 0 for a missing value, else 1 plus its category or quantile."""

_BINS = 256
"""A numeric feature is cut into at most this many quantiles, once for the whole tree."""
_GROUPS = 8
"""A node merges the bins into about this many groups, since each cut costs two regressions."""
_MAX_FEATURES = 32
"""At most this many features are tried for a split, to bound the time: those in the formula, then
those with the largest step in the residuals."""
_WORKING_COLUMNS = 14
"""Splits are scored by regressions on about this many columns, to keep Gram matrices small."""
_SPLIT_COST = 2.0
"""A split costs this times ln(n) in the BIC. A set of categories costs 1 more for each category
beyond two."""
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


class _Grouping(NamedTuple):
    """One feature's bins merged into a few ordered groups, between which a split may cut."""

    feature: int
    group_of: Ints
    """The group of each bin. Missing values are group 0."""
    step: float
    """The RSS that the best step in the residuals would remove."""
    cost: float


def bin_features(samples: Samples) -> Bins:
    bins = np.zeros(samples.values.shape, np.int32)
    for values, n_categories, out in zip(samples.values, samples.n_categories, bins, strict=True):
        known = np.flatnonzero(~np.isnan(values))
        if n_categories:
            out[known] = values[known] + 1
        elif len(known):
            levels, level_of = np.unique(values[known], return_inverse=True)
            if len(levels) > _BINS:
                weights = np.bincount(level_of, samples.weights[known]).astype(float)
                level_of = _quantiles(weights, _BINS)[level_of]
            out[known] = level_of + 1
    return bins


def split_cost(weight: float, n_features: int) -> float:
    return _SPLIT_COST * log_rows(weight) + float(search_cost(n_features))


def best_split(
    samples: Samples, bins: Bins, fit: Fit, min_leaf: float, max_terms: int | None, pool: ThreadPool
) -> Split | None:
    """Find the split after which two formulas fit a node best, or None if none pays its cost."""
    weights = samples.weights
    weight = float(samples.weights.sum())
    excess = weights * (samples.labels - fit.predictions)
    groupings = [
        _group(feature, bins[feature], weights, excess, n_categories > 0)
        for feature, n_categories in enumerate(samples.n_categories)
    ]
    groupings = [grouping for grouping in groupings if grouping.group_of.max() > 1]
    if len(groupings) > _MAX_FEATURES:
        used = set(fit.columns.features[fit.chosen])
        groupings.sort(key=lambda g: (g.feature not in used, -np.float32(g.step)))
        del groupings[_MAX_FEATURES:]
    design = _working_design(samples, fit)
    log_n = log_rows(weight)
    costs = np.full(len(design) - 2, term_cost(weight))

    def rules() -> Selection:
        most = len(costs) if max_terms is None else max_terms
        selection = new_selection(costs, 0 * costs, np.arange(len(costs)), most, most)
        return selection._replace(starting=1 + np.arange(len(costs)))

    def regress(groups: Ints, n_groups: int) -> tuple[float, float, list[Floats]]:
        rss = 0.0
        cost = 0.0
        predictions = []
        selection = rules()
        for gram in gram_matrices(design, weights, groups, n_groups):
            more_rss, more_cost = run(select, gram, selection)
            used = np.flatnonzero(selection.chosen)
            predictions.append(combine(design, used, gram[-1, used]))
            rss, cost = rss + more_rss, cost + more_cost
        return rss, cost, predictions

    def score(grouping: _Grouping) -> tuple[float, int, bool]:
        groups = grouping.group_of[bins[grouping.feature]]
        grams = gram_matrices(design, weights, groups, grouping.group_of.max() + 1)
        np.cumsum(grams[1:], axis=0, out=grams[1:])
        jit.expect(grams.size * 10)
        bic, cut, missing_right = run(_best_cut, grams, min_leaf, rules(), np.empty_like(grams[0]))
        return bic + grouping.cost, cut, missing_right

    scores = pool.map(score, groupings)
    before, cost, _ = regress(np.zeros(len(weights), np.int64), 1)
    least = min((bic for bic, _, _ in scores), default=math.inf)
    to_beat = weight * math.log(before) + cost - split_cost(weight, len(bins))
    if least >= to_beat:
        return None
    grouping, (_, cut, missing_right) = next(
        pair for pair in zip(groupings, scores, strict=True) if pair[1][0] <= least + _TIE * weight
    )
    feature = grouping.feature
    groups = grouping.group_of[bins[grouping.feature]]
    goes_right = np.where(groups == 0, missing_right, groups > cut)
    after, _, sides = regress(goes_right.astype(np.int64), 2)
    if samples.n_categories[feature]:  # the first category goes left, so the tree reads in order
        goes_right ^= goes_right[np.nanargmin(samples.values[feature])]
    else:
        left, right = ((samples.labels - side) ** 2 for side in sides)
        extra_losses = (left - right) / (after / weight * log_n)
        _move_threshold(samples.values[feature], weights, extra_losses, min_leaf, goes_right)
    gains = {
        each.feature: float(to_beat - bic)
        for each, (bic, _, _) in zip(groupings, scores, strict=True)
    }
    return Split(feature, goes_right, before - after, gains)


def _quantiles(weights: Floats, count: int) -> Ints:
    """Assign ordered levels with these weights to ``count`` quantiles, each by its middle."""
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.minimum((middles * count + _TIE).astype(np.int64), count - 1)


def _group(
    feature: int, bins: Bins, weights: Floats, excess: Floats, is_categorical: bool
) -> _Grouping:
    """Merge a feature's bins into groups, cut at quantiles and at the residuals' best step."""
    sizes, sums = np.bincount(bins, weights).astype(float), np.bincount(bins, excess)
    group_of = np.zeros(len(sizes), np.int64)
    order = 1 + np.flatnonzero(sizes[1:])
    if len(order) < 2:
        return _Grouping(feature, group_of, 0.0, 0.0)
    if is_categorical:
        keys = (sums[order] / (sizes[order] + PRIOR_ROWS)).round(9)
        order = order[np.argsort(keys, kind="stable")]
    sizes, sums = sizes[order], sums[order]
    left, right = np.cumsum(sizes)[:-1], np.cumsum(sizes[::-1])[-2::-1]
    surplus = np.cumsum(sums)[:-1] - left * (sums.sum() / sizes.sum())
    steps = surplus * surplus * (1 / left + 1 / right)
    is_cut = (np.diff(_quantiles(sizes, _GROUPS)) > 0) | (len(order) <= _GROUPS)
    is_cut[np.argmax(steps >= steps.max() * (1 - _TIE))] = True
    group_of[order] = np.cumsum(np.append(1, is_cut))
    cost = len(order) - 2.0 if is_categorical else 0.0
    return _Grouping(feature, group_of, steps.max(), cost)


def _working_design(samples: Samples, fit: Fit) -> Floats:
    """Build the small design that scores splits: the node's terms, then other promising columns."""
    columns = fit.columns
    terms = np.unique(fit.columns.features[fit.chosen])
    others = fit.promising[~np.isin(columns.features[fit.promising], terms)]
    which = np.append(fit.chosen, others[: max(_WORKING_COLUMNS - len(terms), 2)])
    design = design_of(columns, which, samples.values, samples.labels)
    parts = [1 + np.flatnonzero(columns.features[fit.chosen] == term) for term in terms]
    merged = [
        design[part[0]] if len(part) == 1 else combine(design, part, fit.coefficients[part])
        for part in parts
    ]
    if len(merged) > USUAL_TERMS:
        sums = [combine(design, part, fit.coefficients[part]) for part in parts]
        order = np.argsort(
            [-np.float32(sum_of_squares(each, samples.weights)) for each in sums], kind="stable"
        )
        rest = np.concatenate([parts[index] for index in order[USUAL_TERMS - 1 :]])
        merged = [merged[index] for index in order[: USUAL_TERMS - 1]]
        merged.append(combine(design, rest, fit.coefficients[rest]))
    return np.vstack([design[0], *merged, design[1 + len(fit.chosen) :]])


@kernel
def _best_cut(
    grams: Floats, min_leaf: float, rules: Selection, scratch: Floats
) -> tuple[float, int, bool]:
    """Find the best cut between groups: its BIC, last left group, and whether missing goes right.

    ``grams[0]`` is that of the missing values. The rest are running sums over the other groups.
    """
    last = len(grams) - 1
    missing, weight = grams[0, 0, 0], grams[0, 0, 0] + grams[last, 0, 0]
    best, best_cut, best_right = math.inf, 0, False
    for cut in range(1, last):
        for right in range(2 if missing > 0 else 1):
            left = grams[cut, 0, 0] + missing * (1 - right)
            if min(left, weight - left) >= min_leaf - _TIE:
                _mix(grams, cut, 1.0, 0.0, 1.0 - right, scratch)
                left_rss, left_cost = select(scratch, rules)
                _mix(grams, cut, -1.0, 1.0, float(right), scratch)
                right_rss, right_cost = select(scratch, rules)
                bic = weight * math.log(left_rss + right_rss) + left_cost + right_cost
                if bic < best - _TIE * weight:
                    best, best_cut, best_right = bic, cut, right == 1
    return best, best_cut, best_right


@helper
def _mix(grams: Floats, cut: int, head: float, known: float, missing: float, out: Floats) -> None:
    """Set ``out`` to the Gram matrix of one side of a cut, as a weighted sum of three matrices.

    ``head`` weighs the groups up to the cut, ``known`` all groups, and ``missing`` missing values.
    """
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = head * grams[cut, i, j] + known * grams[-1, i, j] + missing * grams[0, i, j]


def _move_threshold(
    values: Floats, weights: Floats, extra_losses: Floats, min_leaf: float, goes_right: Flags
) -> None:
    """Move a numeric split to where the two formulas fit best, by changing ``goes_right``.

    ``extra_losses`` is what each row loses by going left. The move must save more than 1 in all.
    """
    missing = np.isnan(values)
    level_of = np.unique(values[~missing], return_inverse=True)[1]
    left = np.cumsum(np.bincount(level_of, weights[~missing]))[:-1]
    left += weights[missing & ~goes_right].sum()
    losses = np.cumsum(np.bincount(level_of, (weights * extra_losses)[~missing]))[:-1]
    losses[np.minimum(left, weights.sum() - left) < min_leaf - 2 * _TIE] = np.inf
    if losses[level_of[~goes_right[~missing]].max()] - losses.min() > 1:
        goes_right[~missing] = level_of > np.argmax(losses <= losses.min() + _TIE)
