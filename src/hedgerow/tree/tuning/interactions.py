"""Finding a first split that pays only after a second, as in XOR, which greedy search misses.

Each feature is halved, at its median or into its commonest category and the rest. Then there
is a z-score for the product of every two halvings. If the best pair stands far
above chance, and above any single feature, the first split is that of one of the two, found among
the rows in one half of the other.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread, slices
from hedgerow.core.samples import Samples
from hedgerow.core.thresholds import midpoints
from hedgerow.tree.arrays import LEAF, MEMBER, Nodes, compact, graft, link
from hedgerow.tree.grow.grower import CELLS_TO_SHARE_A_TREE, Finished, grow, has_many_counts
from hedgerow.tree.grow.settings import BY_GAIN, GrowSettings

_MOST_FEATURES = 100
"""Wider tables are not searched, since the time grows as the square of the number of features."""
_ROWS_AT_ONCE = 2_048
"""The products of this many rows stay in the cache."""
_MARGIN_OVER_CHANCE = 12.0
"""How far a squared z-score must exceed the largest that chance gives among so many pairs."""


def interacting_split(samples: Samples, settings: GrowSettings) -> Nodes | None:
    """Find a root split on one of two features that clearly interact, or return None.

    The result is a tree of one split, whose statistics mean nothing. No value may be missing.
    """
    n_features = len(samples.values)
    if not 2 <= n_features <= _MOST_FEATURES or settings.max_depth < 2:
        return None
    values, targets, weights = samples.values, samples.labels, samples.weights
    unequal_weights = weights if np.ptp(weights) else None
    halves = np.array(
        [
            _half(*column, unequal_weights)
            for column in zip(values, samples.n_categories, strict=True)
        ]
    )
    outcome = _half(targets.astype(float), samples.n_classes, unequal_weights)
    residuals = outcome - np.average(outcome, weights=weights)
    effects = weights * residuals
    variances = weights * residuals**2
    means = np.einsum("ir,r->i", halves, weights)[:, None] / weights.sum()
    # The last row of each sum is that of the features alone, and the others are those of pairs.
    effect, variance = np.zeros((2, n_features + 1, n_features))
    with blas_on_one_thread():
        for rows in slices(len(weights), _ROWS_AT_ONCE):
            centred = halves[:, rows] - means
            partners = np.vstack([centred, np.ones(centred.shape[1])])
            effect += (partners * effects[rows]) @ centred.T
            variance += (partners**2 * variances[rows]) @ (centred**2).T
    scores = effect**2 / (variance + 1e-9)
    alone = scores[-1]
    together = np.triu(scores[:-1], 1).round(6)
    if together.max() <= max(_MARGIN_OVER_CHANCE + 4 * math.log(n_features), 2 * alone.max()):
        return None
    feature, partner = divmod(int(together.argmax()), n_features)
    alone_in_half = Samples(
        np.ascontiguousarray(values[feature, None]),
        samples.n_categories[feature, None].copy(),
        np.zeros(1, np.bool_),
        targets.copy(),
        weights,
        samples.n_classes,
    ).weighted(weights * halves[partner])
    stump = compact(
        grow(alone_in_half, settings._replace(selection=BY_GAIN, max_depth=1), ThreadPool()).tree
    )
    if stump.nodes[0].column == LEAF:
        return None
    stump.nodes[0].column = feature
    return stump


def _half(codes: Floats, n_categories: int, weights: Floats | None) -> Flags:
    """Mark about half of the rows: those up to the median, or in the commonest category."""
    if n_categories:
        return codes == np.bincount(codes.astype(np.int64), weights).argmax()
    if weights is None:
        median = np.sort(codes)[(len(codes) - 1) // 2]
    else:
        median = np.quantile(codes, 0.5, weights=weights, method="inverted_cdf")
    return codes <= median if median < codes.max() else codes < median


def grow_each_below(
    stump: Nodes,
    samples: Samples,
    settings: GrowSettings,
    folds: list[Floats],
    pool: ThreadPool,
    finish: Callable[[Nodes], Finished],
) -> list[Finished]:
    """Grow a tree for each fold and a last on all rows, each starting with the stump's split."""
    is_large = samples.values.size >= CELLS_TO_SHARE_A_TREE or has_many_counts(samples)
    across, within = (ThreadPool(), pool) if is_large else (pool, ThreadPool())
    return across.map(
        lambda held: finish(
            _grown_below(stump, samples.weighted(samples.weights - held), settings, within)
        ),
        [*folds, np.zeros(1)],
    )


def carried_over(stump: Nodes, codes: Floats) -> tuple[Nodes, Flags]:
    """Fit a stump's split to other rows' codes in its feature, and mark those that go right."""
    nodes, members = stump.nodes.copy(), stump.members
    root = nodes[0]
    if root.n_members:
        on_right = members["category"][members["branch"] == 1]
        present = np.unique(codes)
        goes_right = np.isin(codes, on_right)
        members = np.empty(len(present), MEMBER)
        members["category"] = present
        members["branch"] = np.isin(present, on_right)
        root.n_members = len(present)
    else:
        goes_right = codes > midpoints(nodes["threshold"], nodes["above"])[0]
        root.threshold = np.where(goes_right, -np.inf, codes).max(initial=-np.inf)
        root.above = np.where(goes_right, codes, np.inf).min(initial=np.inf)
    link(nodes)
    return Nodes(nodes, members, np.zeros_like(stump.stats)), goes_right


def joined_stumps(stumps: Sequence[Nodes]) -> Nodes:
    """Combine the stumps that ``carried_over`` gave for the parts of a table."""
    nodes = stumps[0].nodes.copy()
    members = np.unique(np.concatenate([stump.members for stump in stumps]))
    nodes["threshold"][0] = max(stump.nodes["threshold"][0] for stump in stumps)
    nodes["above"][0] = min(stump.nodes["above"][0] for stump in stumps)
    nodes["n_members"][0] = len(members)
    link(nodes)
    return Nodes(nodes, members, stumps[0].stats)


def _grown_below(stump: Nodes, samples: Samples, settings: GrowSettings, pool: ThreadPool) -> Nodes:
    """Grow a tree that starts with the stump's split, or freely if a side would be too light."""
    stump, goes_right = carried_over(stump, samples.values[stump.nodes[0].column])
    sides = [samples.weighted(samples.weights * side) for side in (~goes_right, goes_right)]
    if min(side.weights.sum() for side in sides) < settings.min_branch_weight:
        return grow(samples, settings, pool).tree
    below = settings._replace(max_depth=settings.max_depth - 1)
    subtrees = [
        (np.array([1 + index]), grow(side, below, pool).tree) for index, side in enumerate(sides)
    ]
    tree = graft(stump, subtrees)
    tree.stats[1:3] = [subtree.stats[0] for _, subtree in subtrees]
    tree.stats[0] = tree.stats[1] + tree.stats[2]
    return tree
