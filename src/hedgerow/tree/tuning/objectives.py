"""What differs between kinds of target while a tree chooses its own size."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, expect, kernel, run
from hedgerow.core.decisions import Answers, majority, no_costs
from hedgerow.core.losses import Loss
from hedgerow.core.weights import rescaled
from hedgerow.schema import Schema
from hedgerow.tree.arrays import ONE_PATH, Nodes, total
from hedgerow.tree.criteria.deviance import CRITERIA, Poisson, SquaredError
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.regression import RegressionTree
from hedgerow.tree.structure import Structure

_SMALLEST_PROBABILITY = 1e-6
_LARGE_TABLE, _SLIGHT_SHARE = 50_000, 0.002


class Objective(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]
    selections: ClassVar[tuple[int, ...]]
    """How splits are chosen. Those after the first compete only under a budget of leaves."""
    usual_alpha: ClassVar[float]
    """The penalty per leaf where no rows can be held back."""

    def scaled(self, targets: Floats) -> Floats:
        """The targets as the grower and the losses take them."""

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings: ...

    def slight_error(self, targets: Floats, weights: Floats) -> float:
        """The training error of a node that the chosen tree is unlikely to split. 0 will do."""

    def tree(self, nodes: Nodes) -> Tree:
        """A grown tree as a model, whose answers are still to be set."""

    def alphas(self, root_loss: float) -> Floats:
        """The rising penalties per leaf to try. The last leaves only the root."""

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        """The statistics of some rows at each node, given their leaves."""

    def held_out_losses(self, answers: Floats, stats: Floats) -> Floats:
        """For each node and each set of answers: the loss that sizes, smooths, and is shown.

        ``answers`` is of shape (n_sets, n_nodes, n_outputs), and the result (n_nodes, n_sets, 3).
        """

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """The index of the best alpha, from the summed losses of held-out rows of this weight."""

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        """The held-out log-likelihood that one tree gains over another, from their three losses."""

    def score(self, losses: Floats, weight: float) -> Floats:
        """The figure to show at each alpha."""


@dataclass(frozen=True)
class ClassObjective:
    """Trees are pruned by entropy and judged by their probabilities, not by their errors."""

    schema: Schema
    class_weights: Floats
    """What the held-out rows of each class count for."""

    selections: ClassVar[tuple[int, ...]] = BY_C45, BY_GAIN
    usual_alpha: ClassVar[float] = 6.0
    _NATS_PER_DOUBLING: ClassVar[float] = 5.0
    _CLEAR_NATS: ClassVar[float] = 3.0
    _BITS_BY_CHANCE: ClassVar[float] = 8.0
    _NATS_PER_LEAF: ClassVar[float] = 1 / 3

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings:
        return GrowSettings(
            selection,
            min_weight or 2.0,
            mdl_penalty=True,
            category_subsets=True,
            # C4.5 wants more rows beside a threshold in a large node, unless the user says how few.
            n_declared_classes=2**40 if min_weight else len(self.schema.classes),
        )

    def slight_error(self, targets: Floats, weights: Floats) -> float:
        return 0.0

    def scaled(self, targets: Floats) -> Floats:
        return targets

    def tree(self, nodes: Nodes) -> Tree:
        return Tree(self.schema, nodes, Answers(nodes.stats, no_costs()), routing=ONE_PATH)

    def alphas(self, root_loss: float) -> Floats:
        """In bits."""
        doublings = 2.0 ** np.arange(-1, np.log2(max(root_loss, 8)) + 1)
        return np.outer(doublings, [1, 1.5]).ravel()

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        width = len(self.schema.classes)
        counts = np.bincount(leaves * width + targets.astype(np.int64), weights, len(tree) * width)
        return tree.subtree_sums(counts.reshape(-1, width).astype(float))

    def held_out_losses(self, answers: Floats, stats: Floats) -> Floats:
        """The Brier score, the log-loss and the errors."""
        losses = np.zeros((len(stats), len(answers), 3))
        expect(answers.size)
        run(_class_losses, answers, stats, self.class_weights, losses)
        return losses

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """The least Brier score, scaled to nats of log-loss, with a charge for each leaf.

        Few held-out rows judge noisily, so straying from the usual alpha is charged too. The root
        wins unless a tree beats it: clearly, or with splits that gain more than chance's do.
        """
        nats = losses[:, 0] * (losses[:, 1].min() / (losses[:, 0].min() or 1))
        costs = nats + self._NATS_PER_LEAF * n_leaves
        costs += self._NATS_PER_DOUBLING * np.abs(np.log2(alphas / self.usual_alpha))
        is_strong = n_leaves[np.searchsorted(alphas, self._BITS_BY_CHANCE)] > n_leaves[-1]
        lead = 1e-9 * nats[-1] if is_strong else min(self._CLEAR_NATS, nats[-1] / 10)
        costs[nats >= nats[-1] - lead] = np.inf
        return int(np.flatnonzero(costs <= costs.min() * (1 + 1e-9))[-1])

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        """It is per free probability, since noise gains more among more classes."""
        return float(rival[1] - losses[1]) / max(1, len(self.class_weights) - 1)

    def score(self, losses: Floats, weight: float) -> Floats:
        """The accuracy."""
        return 1 - losses[:, 2] / weight


@kernel
def _class_losses(answers: Floats, stats: Floats, class_weights: Floats, losses: Floats) -> None:
    """The errors are of the answers as they are. The rest are after the class weights."""
    for node in range(len(stats)):
        for turn in range(len(answers) if total(stats[node]) else 0):
            answer, loss, scale, squares = answers[turn, node], losses[node, turn], 0.0, 0.0
            for label in range(len(answer)):
                weighted = answer[label] * class_weights[label]
                scale, squares = scale + weighted, squares + weighted * weighted
            for label in range(len(answer)):
                weight = stats[node, label] * class_weights[label]
                if weight > 0:
                    share = answer[label] * class_weights[label] / scale
                    loss[0] += weight * (1 - 2 * share + squares / (scale * scale))
                    loss[1] -= weight * math.log(max(share, _SMALLEST_PROBABILITY))
            loss[2] = total(stats[node]) - stats[node, majority(answer)]


@dataclass(frozen=True)
class NumberObjective:
    """Trees grow on a target with no unit, and are pruned and judged by their deviance."""

    schema: Schema
    loss: Loss
    centre: float
    scale: float

    selections: ClassVar[tuple[int, ...]] = (BY_GAIN,)
    usual_alpha: ClassVar[float] = 0.0
    _VARIANCES_PER_LEAF: ClassVar[float] = 2 / 3
    """The charge for a leaf, in mean held-out deviances: a third of a nat, as for classes."""
    _SLIGHT: ClassVar[float] = 0.01
    """A smaller tree may give up this share of the best tree's gain over the mean."""

    @classmethod
    def of(cls, schema: Schema, loss: Loss, mean: float, deviation: float) -> "NumberObjective":
        """Standardise a target of this mean and deviation. Rates cannot be centred, only scaled."""
        if loss.takes_exposure:
            return cls(schema, loss, 0.0, mean or 1.0)
        return cls(schema, loss, mean, deviation or 1.0)

    @property
    def _criterion(self) -> Poisson | SquaredError:
        return CRITERIA[self.loss]

    def scaled(self, targets: Floats) -> Floats:
        return (targets - self.centre) / self.scale

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings:
        return GrowSettings(
            selection,
            min_weight or 5.0,
            mdl_penalty=True,
            category_subsets=True,
            criterion=self._criterion,
        )

    def slight_error(self, targets: Floats, weights: Floats) -> float:
        """On a large table, nine in ten nodes of the full tree have less than this."""
        if len(targets) <= _LARGE_TABLE:
            return 0.0
        root = self._criterion.root_stats(targets, weights, 0)
        share = _SLIGHT_SHARE / len(targets) ** 0.25
        return share * float(self._criterion.deviance(root[None])[0])

    def tree(self, nodes: Nodes) -> Tree:
        weights, sums, _ = nodes.stats.T
        deviations = np.sqrt(self._criterion.deviance(nodes.stats) / weights)
        stats = np.column_stack([weights, sums / weights, deviations])
        answers = Answers(stats[:, 1:2].copy(), no_costs())
        return RegressionTree(
            self.schema,
            nodes._replace(stats=stats),
            answers,
            routing=ONE_PATH,
            loss=self.loss,
        )

    def in_own_units(
        self, tree: RegressionTree, shrinkage: float, row_weight: float
    ) -> RegressionTree:
        """The tree with its final answers, and with figures in the user's units and weights."""
        weights, means, deviations = tree.arrays.stats.T
        spread = self.scale ** (1 - self.loss.variance_power / 2)
        stats = np.column_stack(
            [rescaled(weights, row_weight), self.centre + self.scale * means, spread * deviations]
        )
        answers = Answers(self.centre + self.scale * tree.shrunk(shrinkage), no_costs())
        return replace(
            tree,
            arrays=tree.arrays._replace(stats=stats),
            answers=answers,
            shrinkage=shrinkage,
            row_weight=row_weight,
        )

    def alphas(self, root_loss: float) -> Floats:
        """In units of the target's variance, from a millionth of that."""
        return 2.0 ** np.arange(-20, np.log2(max(root_loss, 1)) + 1, 0.5)

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        """The criterion's three sums."""
        terms = weights, weights * targets, weights * self.loss.target_term(targets)
        return tree.subtree_sums(
            np.column_stack([np.bincount(leaves, term, len(tree)) for term in terms])
        )

    def held_out_losses(self, answers: Floats, stats: Floats) -> Floats:
        """The deviance, for all three."""
        weights, targets, target_terms = stats.T
        deviance = self.loss.summed_deviance(weights, targets, target_terms, answers[:, :, 0])
        return deviance.T[:, :, None].repeat(3, axis=2)

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """The smallest tree that is only slightly worse than the best, with a charge for each leaf.

        Where the best leaves little error, that error limits what may be given up.
        """
        deviance, best = losses[:, 0], losses[:, 0].min()
        allowed = min(self._SLIGHT * (deviance[-1] - best), 0.25 * best) + 1e-9 * deviance[-1]
        costs = deviance + self._VARIANCES_PER_LEAF * max(best, 0) / weight * n_leaves
        return int(np.flatnonzero(costs <= costs.min() + max(allowed, 0))[-1])

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        return float(weight / 2 * (1 - losses[0] / rival[0])) if rival[0] else 0.0

    def score(self, losses: Floats, weight: float) -> Floats:
        """R², or for Poisson loss the share of the deviance that the tree accounts for."""
        return 1 - losses[:, 0] / losses[-1, 0] if losses[-1, 0] > 0 else np.zeros(len(losses))
