"""Trees that choose their own size and smoothing on inner folds.

::

    for each fold:  grow a tree on the other rows, and send the fold's rows down it
    sum their losses at each penalty per leaf (alpha) and each shrinkage
    prune the tree of all the rows at the best alpha, and shrink its predictions
    do the same with guided trees (see ``guide``), and keep that tree unless it is clearly worse

Under a budget of leaves, each tree is first cut to its best subtree within the budget.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.model import Size
from hedgerow.tree.grow.settings import BY_GUIDE
from hedgerow.tree.model import Tree
from hedgerow.tree.prune.cost_complexity import collapsed_at, sums_by_alpha, within_budget
from hedgerow.tree.tuning.fold_trees import FoldTree, held_weight, summed_losses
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
_ROOM_TO_PRUNE = 1.5
"""A partly grown tree must have this many times the chosen leaves. With fewer, the nodes that were
left unsplit might have been chosen, so the tree is grown again."""
_LESS_NEGLIGIBLE = 4
"""The second try splits nodes with at least this many times less error."""
_LEAST_NOISE, _USUAL_NOISE = 0.05, 0.4
"""What is negligible suits a tree that leaves the second share of the root's error unexplained. If
it leaves under the first, even small errors matter, and it is grown again with the limit scaled."""
GUIDED_LEVELS = 9
"""The most levels in a guided tree. Where a table needs more, the unguided tree wins."""
_ROWS_FOR_THE_GUIDE = 2_000.0
"""A guided node of this many rows predicts halfway between its blended targets and its own. A much
larger one predicts what its rows show, whatever the smooth fit has missed."""
_LITTLE_NOISE = 0.2
"""A tree that leaves under this share of the root's loss was not kept small by noise."""
_LEAKED_NATS = 1.0
"""A guided tree must save this much held-out loss on its root, since the held-out rows had a part
in the smooth fit's priors."""
_SMALLER = 2
"""An unguided tree with this many times fewer leaves need only be better, and not clearly so."""
_MOST_SCORE_LOST = 0.02
"""It also wins if its held-out accuracy or R² is higher by this much. That decides on small tables,
where nothing is clear and the smooth fit may be too sure of itself."""
_ROWS_OF_NOISE = 25.0
"""A split clearly saves only what is left once each leaf is charged its own mean loss on this many
rows. That is more than noise gains, and a leaf that is built around one outlier pays dearly."""
_DISPUTED_SHARE = 0.1
"""Held-out rows dispute a saving if they lose this share of it."""
_CLEAR_ERRORS = 4.0
"""A guided node's trust in its blended targets is halved if its rows differ from them by this many
standard errors, and soon gone beyond that. The smooth fit's sample may lack a rare value."""


Grower = Callable[[int, float], tuple[Tree, Sequence[FoldTree]]]
"""Grows the tree of all the rows and the tree of each fold, given the rule for choosing splits and
the error up to which a node stays a leaf."""


class Sized(NamedTuple):
    """A pruned tree, with the shrinkage and the folds from choosing its size."""

    tree: Tree
    shrinkage: float
    fold_trees: Sequence[FoldTree] = ()
    alpha: float = 0.0
    """The penalty per leaf at which the folds' trees are pruned as much as ``tree`` was."""
    blended: Tree | None = None
    """A guided tree with the statistics of its blended targets, once ``tree`` has its rows' own."""

    def counted(self, stats: Floats, objective: Objective) -> "Sized":
        """Give a guided tree the statistics of its rows' own targets."""
        counted = objective.tree(self.tree.arrays._replace(stats=stats))
        return self._replace(tree=replace(self.tree, arrays=counted.arrays), blended=self.tree)

    def outputs(self) -> Floats:
        """Compute each node's shrunk prediction."""
        outputs = self.tree.shrunk(self.shrinkage)
        if self.blended is None:
            return outputs
        weights = self.tree.weights[:, None]
        gaps = self.blended.shrunk(self.shrinkage) - outputs
        variances = self.tree.variances_around(outputs + gaps / 2).clip(1e-100)
        surprise = (weights * gaps**2 / variances).max(axis=1, keepdims=True) / _CLEAR_ERRORS**2
        trust = _ROWS_FOR_THE_GUIDE / (_ROWS_FOR_THE_GUIDE + weights) / (1 + surprise**4)
        return outputs + trust * gaps


class _Scored(NamedTuple):
    """A sized tree, with the three held-out losses of its folds' trees and of their roots."""

    sized: Sized
    losses: Floats
    root_losses: Floats

    @property
    def unexplained(self) -> float:
        """The share of the roots' held-out loss that the trees leave."""
        return float(self.losses[0] / (self.root_losses[0] or 1))


def sized_tree(
    grower: Grower,
    objective: Objective,
    max_leaves: int | None,
    negligible_error: float,
    has_guide: Callable[[], bool],
) -> Sized:
    """Grow a tree, and prune it to the size within ``max_leaves`` that cross-validates best.

    Nodes of negligible error are not split, unless that leaves the tree too small to prune.
    """
    first, *others = objective.selections
    error = negligible_error
    while True:
        whole, folds = grower(first, error)
        if not folds:
            whole = within_budget(whole, max_leaves or whole.n_leaves)
            return Sized(whole.pruned(collapsed_at(whole, objective.usual_alpha)), USUAL_SHRINKAGE)
        best = _size_within(whole, folds, objective, max_leaves)
        if (lower := _error_to_regrow(whole, best, error, negligible_error, max_leaves)) is None:
            break
        error = lower
    if best.sized.tree.n_leaves == 1 and max_leaves != 1:
        best = _with_first_split(best, whole, objective)
    if _is_settled(best, max_leaves):
        return best.sized
    if max_leaves:
        for selection in others:
            other = _size_within(*grower(selection, error), objective, max_leaves)
            best = min(best, other, key=lambda scored: round(scored.losses[0], 6))
    if best.sized.tree.n_leaves <= 2**GUIDED_LEVELS and has_guide():
        guided = _size_within(*grower(BY_GUIDE, 0.0), objective, max_leaves)
        if _prefers_guided(guided, best, objective):
            return guided.sized
    return best.sized


def _error_to_regrow(
    grown: Tree, scored: _Scored, error: float, first_error: float, max_leaves: int | None
) -> float | None:
    """Give a lower negligible error if the last left too few leaves to choose from, or else None.

    The third try splits every node.
    """
    if not error or _ROOM_TO_PRUNE * (max_leaves or math.inf) <= grown.n_leaves:
        return None
    scaled = first_error * scored.unexplained
    if (
        _ROOM_TO_PRUNE * scored.sized.tree.n_leaves <= grown.n_leaves
        and _LEAST_NOISE * error <= scaled
    ):
        return None
    return min(error / _LESS_NEGLIGIBLE, scaled / _USUAL_NOISE) if error == first_error else 0.0


def has_large_leaves(weight: float, n_leaves: float) -> bool:
    """Whether a tree's leaves have so many rows that they say more than a guide's sample does."""
    return weight > _ROWS_FOR_THE_GUIDE * n_leaves


def _is_settled(scored: _Scored, max_leaves: int | None) -> bool:
    """Whether chance had so little part in a tree that no other way of growing it is worth trying.

    Its leaves must be large, because of the budget or because little is left to explain.
    """
    tree = scored.sized.tree
    if not has_large_leaves(tree.weights[0], tree.n_leaves):
        return False
    is_held_back = max_leaves and tree.sizes[-1][0] > _SMALLER * max_leaves
    fills_budget = is_held_back and _SMALLER * tree.n_leaves > (max_leaves or 0)
    return bool(fills_budget) or scored.unexplained < _LITTLE_NOISE


def _prefers_guided(guided: _Scored, plain: _Scored, objective: Objective) -> bool:
    """Whether the guided tree beats its root, and the unguided one is not clearly better."""
    weight = held_weight(plain.sized.fold_trees)
    saved = partial(objective.nats_saved, weight=weight)
    if guided.sized.tree.n_leaves == 1 or saved(guided.losses, guided.root_losses) < _LEAKED_NATS:
        return False
    lead = saved(plain.losses, guided.losses)
    if lead > _LEAKED_NATS and _SMALLER * plain.sized.tree.n_leaves <= guided.sized.tree.n_leaves:
        return False  # the smooth fit has blurred a sharp jump into several steps
    losses = np.array([guided.losses, plain.losses, plain.root_losses])
    guided_score, plain_score, _ = objective.scores(losses, weight)[:, 0]
    if plain_score - guided_score > _MOST_SCORE_LOST + 1e-9:
        return False
    explained = saved(plain.losses, plain.root_losses)
    unexplained = saved(np.zeros(3), plain.losses)
    margin = objective.guide_margin * math.sqrt(max(0, min(explained, unexplained)))
    return lead <= margin


def _size_within(
    tree: Tree, folds: Sequence[FoldTree], objective: Objective, max_leaves: int | None
) -> _Scored:
    """Size a tree freely and then, if it has too many leaves, among its subtrees that have not."""
    unlimited = _size(tree, folds, objective)
    if max_leaves is None or unlimited.sized.tree.n_leaves <= max_leaves:
        return unlimited
    folds = [replace(fold, tree=within_budget(fold.tree, max_leaves)) for fold in folds]
    scored = _size(within_budget(tree, max_leaves), folds, objective.under_budget())
    larger = tuple(size for size in unlimited.sized.tree.sizes if size[0] > max_leaves)
    limited = replace(scored.sized.tree, sizes=scored.sized.tree.sizes + larger)
    return scored._replace(sized=scored.sized._replace(tree=limited))


def _size(tree: Tree, folds: Sequence[FoldTree], objective: Objective) -> _Scored:
    """Prune a tree at the penalty per leaf that does best on the folds, and pick its shrinkage."""
    alphas = objective.alphas(float(tree.losses[0]))
    shrinkages = _SHRINKAGES
    if fixed := objective.fixed_pruning(tree):
        alphas = np.union1d(alphas, fixed[0])
        shrinkages = np.array(fixed[1:])
    weight = held_weight(folds)
    n_leaves = sums_by_alpha(tree, alphas, np.ones((len(tree), 1)))[:, 0]
    by_shrinkage = summed_losses(folds, _FOLD_SHARE * alphas, shrinkages, objective)
    losses = by_shrinkage.min(axis=1)
    if fixed:
        best = int(np.searchsorted(alphas, fixed[0]))
    else:
        best = _chosen(tree, losses, alphas, n_leaves, objective, weight)
    best_shrinkage = by_shrinkage[:, :, 1].round(6).argmin(axis=1)
    scores = objective.scores(by_shrinkage[np.arange(len(alphas)), best_shrinkage], weight)
    # Where several alphas give one size, the table shows the one that was or would be chosen.
    ranked = sorted(range(len(alphas)), key=lambda index: (index == best, -losses[index, 0]))
    sizes = {int(n_leaves[index]): _size_row(n_leaves[index], scores[index]) for index in ranked}
    sizes[1] = _size_row(1, scores[-1])  # at a lower alpha, a fold's tree may still have a split
    table = tuple(sorted(sizes.values()))
    pruned = replace(tree.pruned(collapsed_at(tree, alphas[best])), sizes=table)
    shrinkage = float(shrinkages[best_shrinkage[best]])
    sized = Sized(pruned, shrinkage, folds, _FOLD_SHARE * alphas[best])
    return _Scored(sized, losses[best], losses[-1])


def _chosen(
    tree: Tree,
    losses: Floats,
    alphas: Floats,
    n_leaves: Floats,
    objective: Objective,
    weight: float,
) -> int:
    """Find the best alpha, given the losses at each on held-out rows of this weight.

    Where only a part of the table is held out, it may lack a few rows that stand far from the rest.
    So a larger tree is credited with what it clearly saves on the other rows, unless the held-out
    ones dispute that.
    """
    held_share = weight / tree.weights[0]
    choose = partial(objective.choose, alphas=alphas, n_leaves=held_share * n_leaves, weight=weight)
    best = choose(losses)
    if held_share > 0.99 or not objective.trusts_clear_splits or not tree.losses[0]:
        return best
    cautious = tree.losses * (1 + _ROWS_OF_NOISE / tree.weights) / tree.losses[0]
    training_losses = losses[-1, 0] * sums_by_alpha(tree, alphas, cautious[:, None])[:, 0]
    saved = (1 - held_share) * (training_losses[best] - training_losses)
    is_credited = losses[:, 0] - losses[best, 0] < _DISPUTED_SHARE * saved
    is_credited &= (saved > 0) & (alphas < alphas[best])
    credited = np.minimum(losses, losses[best] - saved[:, None]).clip(0)
    return choose(np.where(is_credited[:, None], credited, losses))


def _with_first_split(root: _Scored, grown: Tree, objective: Objective) -> _Scored:
    """Keep the first split of a tree that was pruned to its root, if it alone predicts better.

    Noise on many thresholds can gain as much in training as one real but weak split. No alpha then
    keeps the real split without the others, and the root wins.
    """
    if len(grown) == 1:
        return root
    folds = [replace(fold, tree=_stump(fold.tree)) for fold in root.sized.fold_trees]
    weight = held_weight(folds)
    alphas = np.array([0.0, 1 + 2 * max(float(fold.tree.losses[0]) for fold in folds)])
    with_split, without = summed_losses(folds, alphas, _SHRINKAGES, objective)
    best_shrinkage = int(with_split[:, 1].round(6).argmin())
    losses = with_split[best_shrinkage]
    needed = _NATS_FOR_A_FIRST_SPLIT * (1 + np.log(len(grown.schema.features)))
    if objective.nats_saved(losses, without[best_shrinkage], weight) < needed:
        return root
    scores = objective.scores(np.array([losses, without[best_shrinkage]]), weight)[0]
    others = [size for size in root.sized.tree.sizes if size[0] != 2]
    tree = replace(_stump(grown), sizes=tuple(sorted([*others, _size_row(2, scores)])))
    sized = Sized(tree, float(_SHRINKAGES[best_shrinkage]), folds)
    return root._replace(sized=sized, losses=losses)


def _size_row(n_leaves: float, scores: Floats) -> Size:
    return int(n_leaves), *map(float, scores)


def _stump(tree: Tree) -> Tree:
    return tree.pruned(tree.depths > 0)
