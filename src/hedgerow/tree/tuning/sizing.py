"""Trees that choose their own size and smoothing on inner folds.

::

    for each fold:  grow a tree on the other rows, and send the fold's rows down it
    sum their losses at each penalty per leaf (alpha) and each shrinkage
    prune the tree of all the rows at the best alpha, and shrink its answers

Under a budget of leaves, each tree is first cut to its best subtree within the budget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook.sampling import Sampling
from hedgerow.tree.model import Tree
from hedgerow.tree.prune.cost_complexity import collapsed_at, sums_by_alpha, within_budget
from hedgerow.tree.tuning.objectives import Objective

_SHRINKAGES = np.array([2.0, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0])
USUAL_SHRINKAGE = 10.0
_FOLD_SHARE = 0.9
_NATS_FOR_A_FIRST_SPLIT = 1.0
"""The held-out log-likelihood that a lone split must gain. Noise seldom gains as much."""


@dataclass(frozen=True)
class Trial:
    """A tree, and rows that it was not grown from."""

    tree: Tree
    values: Floats
    targets: Floats
    weights: Floats
    sampling: Sampling = Sampling()  # noqa: RUF009

    @cached_property
    def leaves(self) -> Ints:
        return self.tree.leaves_of(self.values)


Grower = Callable[[int], tuple[Tree, Sequence[Trial]]]
"""Grows a tree on all the rows, and on each fold, given how splits are chosen."""


class Sized(NamedTuple):
    tree: Tree
    shrinkage: float
    loss: float
    trials: Sequence[Trial]
    alpha: float
    """That at which the trials' trees match ``tree``."""


def sized_tree(grower: Grower, objective: Objective, max_leaves: int | None) -> Sized:
    first, *others = objective.selections
    grown = {first: grower(first)}
    free = _size(*grown[first], objective)
    if free.tree.n_leaves == 1 and max_leaves != 1:
        return _with_first_split(free, grown[first][0], objective)
    if max_leaves is None or free.tree.n_leaves <= max_leaves:
        return free
    # Gain ratio likes lopsided splits, which a tight budget may not afford, so gain competes.
    candidates = []
    for whole, trials in [grown[first], *map(grower, others)]:
        trials = [replace(trial, tree=within_budget(trial.tree, max_leaves)) for trial in trials]
        candidates.append(_size(within_budget(whole, max_leaves), trials, objective))
    best = min(candidates, key=lambda candidate: round(candidate.loss, 6))
    larger = tuple(size for size in free.tree.sizes if size[0] > max_leaves)
    return best._replace(tree=replace(best.tree, sizes=best.tree.sizes + larger))


def _size(tree: Tree, trials: Sequence[Trial], objective: Objective) -> Sized:
    """Prune a tree at the alpha that suits the trials best."""
    if not trials:
        pruned = tree.pruned(collapsed_at(tree, objective.usual_alpha))
        return Sized(pruned, USUAL_SHRINKAGE, 0.0, trials, 0.0)
    alphas = objective.alphas(float(tree.losses[0]))
    n_leaves = sums_by_alpha(tree, alphas, np.ones((len(tree), 1)))[:, 0]
    by_shrinkage = np.sum([_losses(trial, _FOLD_SHARE * alphas, objective) for trial in trials], 0)
    by_shrinkage = by_shrinkage.clip(0)  # with huge weights, rounding can leave less
    losses, weight = by_shrinkage.min(axis=1), sum(float(trial.weights.sum()) for trial in trials)
    best = objective.choose(losses, alphas, n_leaves * weight / tree.weights[0], weight)
    smoothest = by_shrinkage[:, :, 1].round(6).argmin(axis=1)
    scores = objective.score(by_shrinkage[np.arange(len(alphas)), smoothest], weight)
    # Where several alphas give one size, the table shows the one that was or would be chosen.
    ranked = sorted(range(len(alphas)), key=lambda index: (index == best, -losses[index, 0]))
    sizes = {int(n_leaves[index]): float(scores[index]) for index in ranked}
    pruned = replace(
        tree.pruned(collapsed_at(tree, alphas[best])), sizes=tuple(sorted(sizes.items()))
    )
    return Sized(
        pruned,
        float(_SHRINKAGES[smoothest[best]]),
        float(losses[best, 0]),
        trials,
        _FOLD_SHARE * alphas[best],
    )


def _with_first_split(root: Sized, grown: Tree, objective: Objective) -> Sized:
    """Keep the first split of a tree that was pruned to its root, if it alone predicts better.

    Noise on many thresholds can gain as much in training as one real but weak split. No alpha then
    keeps the real split without the others, and the root wins.
    """
    if len(grown) == 1 or not root.trials:
        return root
    trials = [replace(trial, tree=_stump(trial.tree)) for trial in root.trials]
    weight = sum(float(trial.weights.sum()) for trial in trials)
    alphas = np.array([0.0, 1 + max(float(trial.tree.losses[0]) for trial in trials)])
    with_split, without = np.sum([_losses(trial, alphas, objective) for trial in trials], 0).clip(0)
    smoothest = int(with_split[:, 1].round(6).argmin())
    losses = with_split[smoothest]
    if objective.nats_saved(losses, without[smoothest], weight) < _NATS_FOR_A_FIRST_SPLIT:
        return root
    sizes = dict(root.tree.sizes) | {2: float(objective.score(losses[None], weight)[0])}
    tree = replace(_stump(grown), sizes=tuple(sorted(sizes.items())))
    return Sized(tree, float(_SHRINKAGES[smoothest]), float(losses[0]), trials, 0.0)


def _stump(tree: Tree) -> Tree:
    return tree.pruned(tree.depths > 0)


def _losses(trial: Trial, alphas: Floats, objective: Objective) -> Floats:
    """The trial's three losses at each alpha and each shrinkage."""
    tree = trial.tree
    losses = np.empty((len(tree), len(_SHRINKAGES), 3))
    for nodes, part in tree.parts():
        leaves = trial.leaves if part is tree else part.leaves_of(trial.values)
        stats = objective.node_stats(part, leaves, trial.targets, trial.weights)
        losses[nodes] = objective.held_out_losses(part.shrunk(_SHRINKAGES), stats)
    return sums_by_alpha(tree, alphas, losses.reshape(len(tree), -1)).reshape(len(alphas), -1, 3)


def held_out_predictions(trial: Trial, sized: Sized) -> Floats:
    """What a trial's tree predicts for its rows, once pruned and shrunk like the final one."""
    tree, nodes = trial.tree, trial.leaves.copy()
    collapsed = collapsed_at(tree, sized.alpha)
    while (is_below := collapsed[tree.parents[nodes]] & (nodes > 0)).any():
        nodes[is_below] = tree.parents[nodes[is_below]]
    return tree.shrunk(sized.shrinkage)[nodes, 0]
