"""The trees of the inner folds, and how they do on the rows that were held out from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.sampling import Sampling
from hedgerow.tree.model import Tree
from hedgerow.tree.prune.cost_complexity import collapsed_at, sums_by_alpha
from hedgerow.tree.tuning.objectives import Objective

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


def held_weight(folds: Sequence[FoldTree]) -> float:
    return sum(float(fold.weights.sum()) for fold in folds)


def summed_losses(
    folds: Sequence[FoldTree], alphas: Floats, shrinkages: Floats, objective: Objective
) -> Floats:
    """Sum the folds' three held-out losses, with shape (n_alphas, n_shrinkages, 3)."""
    if objective.caps_amounts:
        folds = _with_capped_amounts(folds)
    losses = np.sum([_losses(fold, alphas, shrinkages, objective) for fold in folds], 0)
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


def _losses(fold: FoldTree, alphas: Floats, shrinkages: Floats, objective: Objective) -> Floats:
    """Do as ``summed_losses`` does, for one fold."""
    tree = fold.tree
    losses = np.empty((len(tree), len(shrinkages), 3))
    for nodes, part in tree.parts():
        leaves = fold.leaves if part is tree else part.leaves_of(fold.values)
        stats = objective.node_stats(part, leaves, fold.targets, fold.weights)
        own = objective.held_out_losses(part.shrunk(shrinkages), stats)
        if part is tree:
            losses = own
        else:
            losses[nodes] = own
    return sums_by_alpha(tree, alphas, losses.reshape(len(tree), -1)).reshape(len(alphas), -1, 3)


def held_out_predictions(fold: FoldTree, alpha: float, shrinkage: float) -> Floats:
    """Predict a fold's held-out rows with its tree, at this penalty per leaf and shrinkage."""
    tree = fold.tree
    nodes = np.arange(len(tree))
    collapsed = collapsed_at(tree, alpha)
    for level in tree.levels[1:]:
        parents = tree.parents[level]
        nodes[level] = np.where(collapsed[parents], nodes[parents], nodes[level])
    return tree.shrunk(shrinkage)[nodes, 0][fold.leaves]
