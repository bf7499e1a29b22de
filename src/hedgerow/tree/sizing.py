"""The recommended tree: its size and smoothing are chosen on held-back rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, foresee
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.schema import Schema
from hedgerow.tasks.weights import Weighting
from hedgerow.tree.arrays import compact
from hedgerow.tree.evidence import Evidence, as_sample_weights
from hedgerow.tree.fit import Recipe, fit_nodes, two_way
from hedgerow.tree.grow.grower import STEPS_PER_CELL
from hedgerow.tree.grow.settings import BY_GAIN
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.model import Tree
from hedgerow.tree.predict import predict
from hedgerow.tree.prune.cost_complexity import cuts_at_price, leaf_losses, within_budget

_PRICES = np.array([0, 0.75, 1, *(base * 2.0**power for power in range(60) for base in (1.5, 2))])
"""What a leaf must save, in training errors."""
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

    def losses(self, cut: Flags, probabilities: Floats, weighting: Weighting) -> Floats:
        """The Brier score, log-loss, errors and weight, each summed over the rows."""
        said, answers = predict(self.tree.router.cut_back(cut, probabilities), self.values, True, 1)
        weights, rows = self.weights * weighting.class_weights[self.labels], np.arange(len(said))
        log_loss = -_dot(weights, np.log(answers[rows, self.labels].clip(_SMALLEST_PROBABILITY)))
        if len(weighting.costs):
            # Judge the probabilities where the costs put the line between classes.
            answers *= weighting.cost_weights
            answers /= answers.sum(axis=1, keepdims=True)
        answers[rows, self.labels] -= 1
        brier = _dot(
            weights * weighting.cost_weights[self.labels], np.einsum("ij,ij->i", answers, answers)
        )
        errors = _dot(self.weights, said != self.labels)
        return np.array([brier, log_loss, errors, self.weights.sum()])


def _dot(weights: Floats, values: Floats) -> float:
    """``@`` would wake BLAS's threads, which then spin on the cores that the team needs."""
    return float((weights * values).sum())


Grower = Callable[[Recipe], tuple[Tree, Sequence[Trial]]]
"""Grows a recipe's tree on all the rows, and on each fold."""


def recommended_tree(
    grower: Grower,
    schema: Schema,
    weighting: Weighting,
    max_leaves: int | None,
    max_depth: int | None,
    pool: ThreadPool,
) -> Tree:
    tree, trials = grower(two_way(schema, max_depth))
    sized, _ = _size(tree, trials, weighting, pool)
    if max_leaves is None or sized.n_leaves <= max_leaves:
        return sized
    # Gain ratio likes lopsided tests, which a tight budget may not afford. Plain gain competes.
    rivals = []
    for whole, folds in ((tree, trials), grower(two_way(schema, max_depth, BY_GAIN))):
        folds = [replace(trial, tree=within_budget(trial.tree, max_leaves)) for trial in folds]
        rivals.append(_size(within_budget(whole, max_leaves), folds, weighting, pool))
    by_gain = round(rivals[1][1], 6) < round(rivals[0][1], 6)
    best = rivals[by_gain][0]
    larger = tuple(size for size in sized.sizes if size[0] > max_leaves)
    return replace(best, sizes=best.sizes + larger, by_gain=by_gain)


def with_row_weight(tree: Tree, row_weight: float) -> Tree:
    """A tree that was grown on evidence, with the same answers and the data's own counts."""
    counts = as_sample_weights(tree.arrays.counts, row_weight)
    return replace(tree, arrays=tree.arrays._replace(counts=counts), row_weight=row_weight)


def local_grower(
    schema: Schema, evidence: Evidence, weighting: Weighting, pool: ThreadPool
) -> Grower:
    samples, folds = evidence.samples, evidence.held_back_weights()
    foresee(len(folds) * samples.values.size * STEPS_PER_CELL)

    def grow_on(recipe: Recipe, samples: Samples, pool: ThreadPool) -> Tree:
        return Tree(
            schema,
            fit_nodes(recipe, schema, samples, weighting, pool),
            weighting.costs,
            unseen_as_missing=True,
        )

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


def _size(
    tree: Tree, trials: Sequence[Trial], weighting: Weighting, pool: ThreadPool
) -> tuple[Tree, float]:
    """Prune a tree at the price that suits the trials best. Also gives their Brier score."""
    if not trials:
        return replace(tree, shrinkage=_USUAL_SHRINKAGE), 0.0
    losses, cuts = leaf_losses(tree), list[tuple[Flags, int]]()
    while not cuts or cuts[-1][1] > 1:
        cuts.append(cuts_at_price(tree, losses, _PRICES[len(cuts)]))

    prices = _FOLD_SHARE * _PRICES[: len(cuts)]
    by_price = [_losses_by_price(trial, prices, weighting, pool) for trial in trials]
    brier, _, errors, weight = np.sum(by_price, axis=0).T
    best = int(np.flatnonzero(brier <= brier.min() * (1 + 1e-9))[-1])
    by_shrinkage = [_losses_by_shrinkage(trial, prices[best], weighting, pool) for trial in trials]
    log_loss = np.sum(by_shrinkage, axis=0)[:, 1]
    # Where several prices give one size, the table shows the price that was or would be chosen.
    ranked = sorted(range(len(cuts)), key=lambda place: (place == best, -brier[place]))
    sizes = {cuts[place][1]: float(1 - errors[place] / weight[place]) for place in ranked}
    sized = replace(
        tree,
        arrays=compact(tree.arrays, cuts[best][0]),
        shrinkage=_SHRINKAGES[int(log_loss.round(6).argmin())],
        sizes=tuple(sorted(sizes.items())),
    )
    return sized, float(brier[best])


def _losses_by_price(
    trial: Trial, prices: Floats, weighting: Weighting, pool: ThreadPool
) -> list[Floats]:
    own, probabilities = leaf_losses(trial.tree), trial.tree.shrunk(_USUAL_SHRINKAGE)
    found = [cuts_at_price(trial.tree, own, price) for price in prices]
    cuts = {n_leaves: cut for cut, n_leaves in reversed(found)}
    losses = pool.map(lambda cut: trial.losses(cut, probabilities, weighting), cuts.values())
    by_size = dict(zip(cuts, losses, strict=True))
    return [by_size[n_leaves] for _, n_leaves in found]


def _losses_by_shrinkage(
    trial: Trial, price: float, weighting: Weighting, pool: ThreadPool
) -> list[Floats]:
    cut = cuts_at_price(trial.tree, leaf_losses(trial.tree), price)[0]
    return pool.map(
        lambda shrinkage: trial.losses(cut, trial.tree.shrunk(shrinkage), weighting), _SHRINKAGES
    )
