"""What differs between kinds of target while a tree chooses its own size."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import reweighted
from hedgerow.tree.arrays import Nodes
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings
from hedgerow.tree.structure import Structure

_SMALLEST_PROBABILITY = 1e-6


class Objective(Protocol):
    selections: ClassVar[tuple[int, ...]]
    """How splits are chosen. Those after the first compete only under a budget of leaves."""
    usual_alpha: ClassVar[float]
    """The penalty per leaf where no rows can be held back."""

    def scaled(self, targets: Floats) -> Floats:
        """The targets as the grower and the losses take them."""

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings: ...

    def summarised(self, nodes: Nodes) -> Nodes:
        """A grown tree with the statistics that a ``Structure`` expects."""

    def alphas(self, root_loss: float) -> Floats:
        """The rising penalties per leaf to try. The last leaves only the root."""

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        """The statistics of some rows at each node, given their leaves."""

    def held_out_losses(self, answers: Floats, stats: Floats) -> Floats:
        """For each node: the loss that sizes the tree, that which smooths it, and that shown."""

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats) -> int:
        """The index of the best alpha, from the summed ``held_out_losses`` at each."""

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
    _NATS_PER_DOUBLING: ClassVar[float] = 8.0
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

    def scaled(self, targets: Floats) -> Floats:
        return targets

    def summarised(self, nodes: Nodes) -> Nodes:
        return nodes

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
        errors = stats.sum(axis=1) - stats[np.arange(len(stats)), answers.argmax(axis=1)]
        answers, stats = reweighted(answers, self.class_weights), stats * self.class_weights
        brier = (stats * (1 - 2 * answers + (answers**2).sum(axis=1, keepdims=True))).sum(axis=1)
        log_loss = -(stats * np.log(answers.clip(_SMALLEST_PROBABILITY))).sum(axis=1)
        return np.column_stack([brier, log_loss, errors])

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats) -> int:
        """The least Brier score, scaled to nats of log-loss, with a charge for each leaf.

        Few held-out rows judge noisily, so straying from the usual alpha is charged too. The root
        wins if no tree beats it.
        """
        brier = losses[:, 0]
        if brier[-1] <= brier.min() * (1 + 1e-9):
            return len(alphas) - 1
        costs = brier * (losses[:, 1].min() / (brier.min() or 1)) + self._NATS_PER_LEAF * n_leaves
        costs += self._NATS_PER_DOUBLING * np.abs(np.log2(alphas / self.usual_alpha))
        costs[brier >= brier[-1] * (1 - 1e-9)] = np.inf
        return int(np.flatnonzero(costs <= costs.min() * (1 + 1e-9))[-1])

    def score(self, losses: Floats, weight: float) -> Floats:
        """The accuracy."""
        return 1 - losses[:, 2] / weight
