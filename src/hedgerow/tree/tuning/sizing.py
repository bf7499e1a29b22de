"""Trees that choose their own size and smoothing on inner folds.

::

    for each fold:  grow a tree on the other rows, and send the fold's rows down it
    sum their losses at each penalty per leaf (alpha) and each shrinkage
    prune the tree of all the rows at the best alpha, and shrink its predictions

Under a budget of leaves, each tree is first cut to its best subtree within the budget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.model import Size
from hedgerow.tree.model import Tree
from hedgerow.tree.prune.cost_complexity import collapsed_at, sums_by_alpha, within_budget
from hedgerow.tree.tuning.objectives import Objective

_SHRINKAGES = np.array([2.0, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0])
"""The strengths of hierarchical shrinkage that are tried, in rows."""
USUAL_SHRINKAGE = 10.0
"""The shrinkage that is used when no rows are held out to choose one."""
_FOLD_SHARE = 0.9
"""A fold's tree sees this share of the rows, so its penalty per leaf is scaled down to match."""
_NATS_FOR_A_FIRST_SPLIT = 0.5
"""The held-out log-likelihood that a lone split must gain, for each unit of 1 + ln(features).
The more features there are to choose from, the more the best split of pure noise gains."""
_CAPPED_SHARE = 0.01
"""At most this share of the positive held-out amounts is capped, or else the largest alone. The cap
is at least this share of the others' total, since a smaller amount cannot decide the size."""


@dataclass(frozen=True)
class FoldTree:
    """One fold of cross-validation: a tree, and the held-out rows to score it on."""

    tree: Tree
    values: Floats
    targets: Floats
    weights: Floats
    sampling: Sampling = Sampling()  # noqa: RUF009

    @cached_property
    def leaves(self) -> Ints:
        return self.tree.leaves_of(self.values)


Grower = Callable[[int], tuple[Tree, Sequence[FoldTree]]]
"""Given a rule for choosing splits, grows the tree of all the rows and the tree of each fold."""


class Sized(NamedTuple):
    """A pruned tree, with the shrinkage, held-out loss and folds from choosing its size."""

    tree: Tree
    shrinkage: float
    loss: float
    fold_trees: Sequence[FoldTree]
    alpha: float
    """The penalty per leaf at which the folds' trees are pruned as much as ``tree`` was."""


def sized_tree(grower: Grower, objective: Objective, max_leaves: int | None) -> Sized:
    """Grow a tree, and prune it to the size within ``max_leaves`` that cross-validates best."""
    first, *others = objective.selections
    grown = {first: grower(first)}
    unlimited = _size(*grown[first], objective)
    if unlimited.tree.n_leaves == 1 and max_leaves != 1:
        return _with_first_split(unlimited, grown[first][0], objective)
    if max_leaves is None or unlimited.tree.n_leaves <= max_leaves:
        return unlimited
    # Gain ratio favours lopsided splits, which may waste a small budget, so plain gain competes.
    candidates = []
    for whole, folds in [grown[first], *map(grower, others)]:
        folds = [replace(fold, tree=within_budget(fold.tree, max_leaves)) for fold in folds]
        candidates.append(_size(within_budget(whole, max_leaves), folds, objective))
    best = min(candidates, key=lambda candidate: round(candidate.loss, 6))
    larger = tuple(size for size in unlimited.tree.sizes if size[0] > max_leaves)
    return best._replace(tree=replace(best.tree, sizes=best.tree.sizes + larger))


def _size(tree: Tree, folds: Sequence[FoldTree], objective: Objective) -> Sized:
    """Prune a tree at the penalty per leaf that does best on the folds, and pick its shrinkage."""
    if not folds:
        pruned = tree.pruned(collapsed_at(tree, objective.usual_alpha))
        return Sized(pruned, USUAL_SHRINKAGE, 0.0, folds, 0.0)
    alphas = objective.alphas(float(tree.losses[0]))
    n_leaves = sums_by_alpha(tree, alphas, np.ones((len(tree), 1)))[:, 0]
    by_shrinkage = _summed_losses(folds, _FOLD_SHARE * alphas, objective)
    losses = by_shrinkage.min(axis=1)
    weight = sum(float(fold.weights.sum()) for fold in folds)
    best = objective.choose(losses, alphas, n_leaves * weight / tree.weights[0], weight)
    best_shrinkage = by_shrinkage[:, :, 1].round(6).argmin(axis=1)
    scores = objective.scores(by_shrinkage[np.arange(len(alphas)), best_shrinkage], weight)
    # Where several alphas give one size, the table shows the one that was or would be chosen.
    ranked = sorted(range(len(alphas)), key=lambda index: (index == best, -losses[index, 0]))
    sizes = {int(n_leaves[index]): _size_row(n_leaves[index], scores[index]) for index in ranked}
    table = tuple(sorted(sizes.values()))
    pruned = replace(tree.pruned(collapsed_at(tree, alphas[best])), sizes=table)
    return Sized(
        pruned,
        float(_SHRINKAGES[best_shrinkage[best]]),
        float(losses[best, 0]),
        folds,
        _FOLD_SHARE * alphas[best],
    )


def _with_first_split(root: Sized, grown: Tree, objective: Objective) -> Sized:
    """Keep the first split of a tree that was pruned to its root, if it alone predicts better.

    Noise on many thresholds can gain as much in training as one real but weak split. No alpha then
    keeps the real split without the others, and the root wins.
    """
    if len(grown) == 1 or not root.fold_trees:
        return root
    folds = [replace(fold, tree=_stump(fold.tree)) for fold in root.fold_trees]
    weight = sum(float(fold.weights.sum()) for fold in folds)
    alphas = np.array([0.0, 1 + max(float(fold.tree.losses[0]) for fold in folds)])
    with_split, without = _summed_losses(folds, alphas, objective)
    best_shrinkage = int(with_split[:, 1].round(6).argmin())
    losses = with_split[best_shrinkage]
    needed = _NATS_FOR_A_FIRST_SPLIT * (1 + np.log(len(grown.schema.features)))
    if objective.nats_saved(losses, without[best_shrinkage], weight) < needed:
        return root
    scores = objective.scores(np.array([losses, without[best_shrinkage]]), weight)[0]
    others = [size for size in root.tree.sizes if size[0] != 2]
    tree = replace(_stump(grown), sizes=tuple(sorted([*others, _size_row(2, scores)])))
    return Sized(tree, float(_SHRINKAGES[best_shrinkage]), float(losses[0]), folds, 0.0)


def _size_row(n_leaves: float, scores: Floats) -> Size:
    return int(n_leaves), *map(float, scores)


def _stump(tree: Tree) -> Tree:
    return tree.pruned(tree.depths > 0)


def _summed_losses(folds: Sequence[FoldTree], alphas: Floats, objective: Objective) -> Floats:
    if objective.caps_amounts:
        folds = _with_capped_amounts(folds)
    losses = np.sum([_losses(fold, alphas, objective) for fold in folds], 0)
    return losses.clip(0)  # with huge weights, rounding can leave less than 0


def _with_capped_amounts(folds: Sequence[FoldTree]) -> Sequence[FoldTree]:
    """Cap the largest held-out amounts, as actuaries cap large losses.

    A huge amount that falls in a cheap leaf costs more than all the splits save on the other rows.
    """
    exposures = [fold.weights / fold.sampling.counts_of(len(fold.weights)) for fold in folds]
    amounts = np.concatenate([fold.targets for fold in folds]) * np.concatenate(exposures)
    if not amounts.any():
        return folds
    usual = np.quantile(amounts[amounts > 0], 1 - _CAPPED_SHARE, method="lower")
    cap = max(usual, _CAPPED_SHARE * amounts[amounts <= usual].sum())
    return [
        replace(fold, targets=np.minimum(fold.targets, cap / exposure))
        for fold, exposure in zip(folds, exposures, strict=True)
    ]


def _losses(fold: FoldTree, alphas: Floats, objective: Objective) -> Floats:
    """Compute a fold's three held-out losses, with shape (n_alphas, n_shrinkages, 3)."""
    tree = fold.tree
    losses = np.empty((len(tree), len(_SHRINKAGES), 3))
    for nodes, part in tree.parts():
        leaves = fold.leaves if part is tree else part.leaves_of(fold.values)
        stats = objective.node_stats(part, leaves, fold.targets, fold.weights)
        losses[nodes] = objective.held_out_losses(part.shrunk(_SHRINKAGES), stats)
    return sums_by_alpha(tree, alphas, losses.reshape(len(tree), -1)).reshape(len(alphas), -1, 3)


def held_out_predictions(fold: FoldTree, sized: Sized) -> Floats:
    """Predict a fold's held-out rows with its tree, pruned and shrunk like the final tree."""
    tree = fold.tree
    nodes = fold.leaves.copy()
    collapsed = collapsed_at(tree, sized.alpha)
    while (is_below := collapsed[tree.parents[nodes]] & (nodes > 0)).any():
        nodes[is_below] = tree.parents[nodes[is_below]]
    return tree.shrunk(sized.shrinkage)[nodes, 0]
