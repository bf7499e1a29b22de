"""The recommended tree: its size and smoothing are chosen on inner folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hedgerow.tasks.weights import rescaled
from hedgerow._runtime.jit import Flags, Floats, Indices, foresee
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.schema import Schema
from hedgerow.tasks.weights import Weighting
from hedgerow.tree.evidence import Evidence
from hedgerow.tree.fit import Recipe, fit_nodes, two_way
from hedgerow.tree.grow.grower import STEPS_PER_CELL
from hedgerow.tree.grow.settings import BY_GAIN
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.model import Tree, textbook_tree
from hedgerow.tree.predict import predict
from hedgerow.tree.prune.cost_complexity import collapsed_at, leaf_losses, within_budget

_ALPHAS = np.array([0, 0.75, 1, *(base * 2.0**power for power in range(60) for base in (1.5, 2))])
"""The penalties per leaf that are tried, in training errors."""
_SHRINKAGES = (2.0, 5.0, 10.0, 20.0, 40.0, 80.0)
_USUAL_SHRINKAGE = 10.0
_FOLD_SHARE = 0.9
_SMALLEST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Trial:
    """A tree, and rows that it was not grown from."""

    tree: Tree
    values: Floats
    labels: Indices
    weights: Floats

    def losses(self, collapsed: Flags, probabilities: Floats, weighting: Weighting) -> Floats:
        """The Brier score, log-loss, errors and weight, each summed over the rows."""
        predicted, answers = predict(
            self.tree.router.pruned(collapsed, probabilities), self.values, True, 1
        )
        weights, rows = (
            self.weights * weighting.class_weights[self.labels],
            np.arange(len(predicted)),
        )
        log_loss = -_dot(weights, np.log(answers[rows, self.labels].clip(_SMALLEST_PROBABILITY)))
        if len(weighting.costs):
            # Judge the probabilities where the costs put the line between classes.
            answers *= weighting.cost_weights
            answers /= answers.sum(axis=1, keepdims=True)
        answers[rows, self.labels] -= 1
        brier = _dot(
            weights * weighting.cost_weights[self.labels], np.einsum("ij,ij->i", answers, answers)
        )
        errors = _dot(self.weights, predicted != self.labels)
        return np.array([brier, log_loss, errors, self.weights.sum()])


def _dot(weights: Floats, values: Floats) -> float:
    """``@`` would wake BLAS's threads, which then spin on the cores that the pool needs."""
    return float((weights * values).sum())


Grower = Callable[[Recipe], tuple[Tree, Sequence[Trial]]]
"""Grows a recipe's tree on all the rows, and on each fold."""


class _Sized(NamedTuple):
    tree: Tree
    shrinkage: float
    brier: float


def recommended_tree(
    grower: Grower,
    schema: Schema,
    weighting: Weighting,
    max_leaves: int | None,
    max_depth: int | None,
    row_weight: float,
    pool: ThreadPool,
) -> Tree:
    """The grower's weights count evidence. The tree's counts are ``row_weight`` times those."""
    full, trials = grower(two_way(schema, max_depth))
    tree, shrinkage, _ = _size(full, trials, weighting, pool)
    if max_leaves is not None and tree.n_leaves > max_leaves:
        # Gain ratio likes lopsided splits, which a tight budget may not afford. Gain competes.
        candidates = []
        for whole, folds in ((full, trials), grower(two_way(schema, max_depth, BY_GAIN))):
            folds = [replace(trial, tree=within_budget(trial.tree, max_leaves)) for trial in folds]
            candidates.append(_size(within_budget(whole, max_leaves), folds, weighting, pool))
        by_gain = round(candidates[1].brier, 6) < round(candidates[0].brier, 6)
        larger = tuple(size for size in tree.sizes if size[0] > max_leaves)
        tree, shrinkage, _ = candidates[by_gain]
        tree = replace(tree, sizes=tree.sizes + larger, by_gain=by_gain)
    counts = rescaled(tree.arrays.stats, row_weight)
    tree = replace(tree, arrays=tree.arrays._replace(stats=counts), row_weight=row_weight)
    answers = replace(tree.answers, probabilities=tree.shrunk(shrinkage, row_weight))
    return replace(tree, answers=answers)


def local_grower(
    schema: Schema, evidence: Evidence, weighting: Weighting, pool: ThreadPool
) -> Grower:
    samples, folds = evidence.samples, evidence.held_back_weights()
    foresee(len(folds) * samples.values.size * STEPS_PER_CELL)

    def grow_on(recipe: Recipe, samples: Samples, pool: ThreadPool) -> Tree:
        nodes = fit_nodes(recipe, schema, samples, weighting, pool)
        return textbook_tree(schema, nodes, weighting.costs, routing=2)

    def grow_all(recipe: Recipe) -> tuple[Tree, list[Trial]]:
        trials = []
        with task("Choosing the tree's size", len(folds) + 1) as advance:
            for held in folds:
                rest, back = samples.weighted(samples.weights - held), samples.weighted(held)
                trials.append(
                    Trial(grow_on(recipe, rest, pool), back.values, back.labels, back.weights)
                )
                advance(1)
            return grow_on(recipe, samples, pool), trials

    return grow_all


def _size(tree: Tree, trials: Sequence[Trial], weighting: Weighting, pool: ThreadPool) -> _Sized:
    """Prune a tree at the alpha that suits the trials best."""
    if not trials:
        return _Sized(tree, _USUAL_SHRINKAGE, 0.0)
    losses, path = leaf_losses(tree), list[tuple[Flags, int]]()
    while not path or path[-1][1] > 1:
        path.append(collapsed_at(tree, losses, _ALPHAS[len(path)]))
    alphas = _FOLD_SHARE * _ALPHAS[: len(path)]
    by_alpha = [_losses_by_alpha(trial, alphas, weighting, pool) for trial in trials]
    brier, _, errors, weight = np.sum(by_alpha, axis=0).T
    best = int(np.flatnonzero(brier <= brier.min() * (1 + 1e-9))[-1])
    by_shrinkage = [_losses_by_shrinkage(trial, alphas[best], weighting, pool) for trial in trials]
    log_loss = np.sum(by_shrinkage, axis=0)[:, 1]
    # Where several alphas give one size, the table shows the one that was or would be chosen.
    ranked = sorted(range(len(path)), key=lambda index: (index == best, -brier[index]))
    sizes = {path[index][1]: float(1 - errors[index] / weight[index]) for index in ranked}
    pruned = replace(tree.pruned(path[best][0]), sizes=tuple(sorted(sizes.items())))
    return _Sized(pruned, _SHRINKAGES[int(log_loss.round(6).argmin())], float(brier[best]))


def _losses_by_alpha(
    trial: Trial, alphas: Floats, weighting: Weighting, pool: ThreadPool
) -> list[Floats]:
    own, probabilities = leaf_losses(trial.tree), trial.tree.shrunk(_USUAL_SHRINKAGE)
    found = [collapsed_at(trial.tree, own, alpha) for alpha in alphas]
    subtrees = {n_leaves: collapsed for collapsed, n_leaves in reversed(found)}
    losses = pool.map(
        lambda collapsed: trial.losses(collapsed, probabilities, weighting), subtrees.values()
    )
    by_size = dict(zip(subtrees, losses, strict=True))
    return [by_size[n_leaves] for _, n_leaves in found]


def _losses_by_shrinkage(
    trial: Trial, alpha: float, weighting: Weighting, pool: ThreadPool
) -> list[Floats]:
    collapsed = collapsed_at(trial.tree, leaf_losses(trial.tree), alpha)[0]
    return pool.map(
        lambda shrinkage: trial.losses(collapsed, trial.tree.shrunk(shrinkage), weighting),
        _SHRINKAGES,
    )
