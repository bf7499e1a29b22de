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
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.linear.columns import design_of
from hedgerow.tree.linear.regression import Fit, log_rows, search_cost, spread, term_cost
from hedgerow.tree.linear.stepwise import (
    USUAL_TERMS,
    Selection,
    combine,
    gram_matrices,
    new_selection,
    select,
)

Bins = NDArray[np.int32]
"""Of shape (n_features, n_rows): 0 for a missing value, else 1 plus its category or quantile."""

_BINS, _GROUPS = 256, 8
_MAX_FEATURES = 32
"""Of more than this, those in the formula and those with the best steps are tried."""
_WORKING_COLUMNS = 14
_SPLIT_COST = 2.0
"""Times ln(n). A set of categories costs 1 more for each category beyond two."""
_TIE = 1e-6


class Split(NamedTuple):
    feature: int
    goes_right: Flags
    """For each of the node's rows."""
    saved: float
    """The RSS that it removes."""
    gains: dict[int, float]
    """For each feature that was tried, how far its best split lowers the BIC."""


class _Grouping(NamedTuple):
    feature: int
    group_of: Ints
    """For each bin. Missing values are group 0."""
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
    """The best split of a node's rows, if any is worth its cost."""
    weights, weight = samples.weights, float(samples.weights.sum())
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
    design, log_n = _working_design(samples, fit), log_rows(weight)
    costs = np.full(len(design) - 2, term_cost(weight))

    def rules() -> Selection:
        most = len(costs) if max_terms is None else max_terms
        selection = new_selection(costs, 0 * costs, np.arange(len(costs)), most, most)
        return selection._replace(starting=1 + np.arange(len(costs)))

    def regress(groups: Ints, n_groups: int) -> tuple[float, float, list[Floats]]:
        rss, cost, predictions, selection = 0.0, 0.0, [], rules()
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
    feature, groups = grouping.feature, grouping.group_of[bins[grouping.feature]]
    goes_right = np.where(groups == 0, missing_right, groups > cut)
    after, _, sides = regress(goes_right.astype(np.int64), 2)
    if samples.n_categories[feature]:  # the first category goes left, so the tree reads in order
        goes_right ^= goes_right[np.nanargmin(samples.values[feature])]
    else:
        left, right = ((samples.labels - side) ** 2 for side in sides)
        regrets = (left - right) / (after / weight * log_n)
        _move_threshold(samples.values[feature], weights, regrets, min_leaf, goes_right)
    gains = {
        each.feature: float(to_beat - bic)
        for each, (bic, _, _) in zip(groupings, scores, strict=True)
    }
    return Split(feature, goes_right, before - after, gains)


def _quantiles(weights: Floats, count: int) -> Ints:
    """For each of some ordered levels, the quantile that its middle falls in."""
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.minimum((middles * count + _TIE).astype(np.int64), count - 1)


def _group(
    feature: int, bins: Bins, weights: Floats, excess: Floats, is_categorical: bool
) -> _Grouping:
    """Cut a feature's bins at some quantiles, and at the best step in the residuals."""
    sizes, sums = np.bincount(bins, weights).astype(float), np.bincount(bins, excess)
    group_of, order = np.zeros(len(sizes), np.int64), 1 + np.flatnonzero(sizes[1:])
    if len(order) < 2:
        return _Grouping(feature, group_of, 0.0, 0.0)
    if is_categorical:
        keys = (sums[order] / (sizes[order] + 5)).round(9)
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
    """The node's terms, then the most promising other columns."""
    columns, terms = fit.columns, np.unique(fit.columns.features[fit.chosen])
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
            [-np.float32(spread(each, samples.weights)) for each in sums], kind="stable"
        )
        rest = np.concatenate([parts[index] for index in order[USUAL_TERMS - 1 :]])
        merged = [merged[index] for index in order[: USUAL_TERMS - 1]]
        merged.append(combine(design, rest, fit.coefficients[rest]))
    return np.vstack([design[0], *merged, design[1 + len(fit.chosen) :]])


@kernel
def _best_cut(
    grams: Floats, min_leaf: float, rules: Selection, scratch: Floats
) -> tuple[float, int, bool]:
    """The least BIC, the last group on its left, and whether its missing values go right.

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
    """A weighted sum of three matrices: those up to a cut, of all known values, and of the rest."""
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = head * grams[cut, i, j] + known * grams[-1, i, j] + missing * grams[0, i, j]


def _move_threshold(
    values: Floats, weights: Floats, regrets: Floats, min_leaf: float, goes_right: Flags
) -> None:
    """Move the cut to the least sum of the left rows' ``regrets``, if that saves more than 1."""
    missing = np.isnan(values)
    level_of = np.unique(values[~missing], return_inverse=True)[1]
    left = np.cumsum(np.bincount(level_of, weights[~missing]))[:-1]
    left += weights[missing & ~goes_right].sum()
    losses = np.cumsum(np.bincount(level_of, (weights * regrets)[~missing]))[:-1]
    losses[np.minimum(left, weights.sum() - left) < min_leaf - 2 * _TIE] = np.inf
    if losses[level_of[~goes_right[~missing]].max()] - losses.min() > 1:
        goes_right[~missing] = level_of > np.argmax(losses <= losses.min() + _TIE)
