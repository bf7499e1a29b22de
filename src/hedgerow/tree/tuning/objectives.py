"""The losses, penalties and defaults by which a tree sizes itself, for classes and for numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, expect, kernel, run
from hedgerow.core.decisions import Outputs, majority, no_costs
from hedgerow.core.losses import LOG_LOSS, Loss
from hedgerow.core.weights import rescaled
from hedgerow.schema import Schema
from hedgerow.tree.arrays import ONE_PATH, Nodes, total
from hedgerow.tree.criteria.deviance import SquaredError, Tweedie, criterion_for
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.regression import RegressionTree
from hedgerow.tree.structure import Structure

_SMALLEST_PROBABILITY = 1e-6
"""The log-loss clips probabilities at this, so that one row cannot make it infinite."""
_LARGE_TABLE = 20_000
"""Up to this many rows, a regression tree is quick enough to grow in full."""
_NEGLIGIBLE_ROWS = 0.28
"""In a larger table, a node stays a leaf if it has no more error than this many average rows, times
the cube root of the number of rows. Most nodes of a full tree have less."""


class Objective(Protocol):
    """The parts of growing, pruning and scoring a tree that depend on the kind of target."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    selections: ClassVar[tuple[int, ...]]
    """The rules for choosing splits. Those after the first are tried only under ``max_leaves``."""
    usual_alpha: ClassVar[float]
    """The penalty per leaf that is used when no rows can be held out."""
    guide_margin: ClassVar[float]
    """The unguided tree must beat the guided by this many roots of the held-out nats that are at
    stake. Chance moves a held-out loss by about one such root."""

    @property
    def caps_amounts(self) -> bool:
        """Whether the largest held-out amounts are capped, so that none decides the size alone."""

    @property
    def trusts_clear_splits(self) -> bool:
        """Whether pruning keeps a split that clearly lowers the training loss, even if its rows are
        so few that none of them was held out to confirm it.
        """

    @property
    def schema(self) -> Schema: ...

    @property
    def guide_loss(self) -> Loss | None:
        """The loss of the smooth fit that may guide the tree, or None if there can be none."""

    def scaled(self, targets: Floats) -> Floats:
        """Convert the targets to the scale that growing and the losses work in."""

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings: ...

    def guided_settings(self, min_weight: float | None) -> GrowSettings:
        """The settings for growing on a guide's blended targets, which are numbers."""

    def guided_stats(self, sums: Floats) -> Floats:
        """Convert the statistics of nodes that grew by ``guided_settings`` to the usual ones."""

    def fixed_pruning(self, tree: Tree) -> tuple[float, float] | None:
        """The alpha and shrinkage of a grown tree, or None if held-out rows are to choose them."""

    def negligible_error(self, n_rows: int, root_stats: Callable[[], Floats]) -> float:
        """The training error below which a node is probably not worth splitting, or 0."""

    def tree(self, nodes: Nodes) -> Tree:
        """Wrap grown nodes as a ``Tree`` whose predictions are not yet shrunk."""

    def alphas(self, root_loss: float) -> Floats:
        """The rising penalties per leaf to try. The last leaves only the root."""

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        """Sum the criterion's statistics at each node, over rows that end in these leaves."""

    def held_out_losses(self, outputs: Floats, stats: Floats) -> Floats:
        """Compute three losses of held-out rows, for each node and each set of predictions.

        The first chooses the size, the second the shrinkage, and the third is shown to the user.
        ``outputs`` has shape (n_sets, n_nodes, n_outputs), and the result (n_nodes, n_sets, 3).
        """

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """The index of the best alpha, from the summed losses of held-out rows of this weight."""

    def under_budget(self) -> "Objective":
        """The objective for a tree that a budget has made smaller than it would have chosen."""

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        """The held-out log-likelihood that one tree gains over another, from their three losses."""

    def scores(self, losses: Floats, weight: float) -> Floats:
        """Convert the held-out losses at each alpha to a row of the scores in the size table.

        The last losses are those of the root alone.
        """


@dataclass(frozen=True)
class ClassObjective:
    """The objective for classes: prune by entropy, and judge by probabilities, not by errors."""

    schema: Schema
    class_weights: Floats
    """The weight of each class in the held-out losses."""

    selections: ClassVar[tuple[int, ...]] = BY_C45, BY_GAIN
    caps_amounts: ClassVar[bool] = False
    trusts_clear_splits: ClassVar[bool] = False
    """Such splits stay anyway, since ``choose`` charges for pruning beyond the usual alpha."""
    usual_alpha: ClassVar[float] = 6.0
    """In bits, the penalty per leaf that is assumed until held-out rows favour another."""
    _NATS_PER_DOUBLING: ClassVar[float] = 5.0
    """The charge for each doubling or halving of the usual alpha, since few rows judge noisily."""
    _CLEAR_NATS: ClassVar[float] = 3.0
    """The held-out loss that a tree must save on the root, so that noise alone gives one leaf."""
    _BITS_BY_CHANCE: ClassVar[float] = 16.0
    """Noise seldom leaves a split at this alpha, so a tree with one need only beat the root."""
    _NATS_PER_LEAF: ClassVar[float] = 1 / 3
    """The held-out loss that each leaf must save, so that the smaller of two similar trees wins."""
    guide_margin: ClassVar[float] = 3.0
    """It is wide, since a guided tree of classes is also shallower and more stable."""
    _GUIDED_SHARE: ClassVar[float] = 0.006
    """A guided tree's alpha, as a share of all that its splits gain."""
    _GUIDED_BITS: ClassVar[tuple[float, float]] = 1.5, 4.0
    """The bounds on that alpha. Below, the labels' noise would split; above, large tables would
    lose splits that are well supported."""
    _GUIDED_SHRINKAGE: ClassVar[float] = 40.0
    """A guided tree's shrinkage in rows."""

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings:
        return GrowSettings(
            selection,
            min_weight or 2.0,  # C4.5's default
            mdl_penalty=True,
            category_subsets=True,
            n_declared_classes=2**40,  # turns off C4.5's larger minimum beside a threshold
        )

    @property
    def guide_loss(self) -> Loss | None:
        """Log-loss, for two classes. With more, a fit for each class made the trees worse."""
        return LOG_LOSS if len(self.schema.classes) == 2 else None

    def guided_settings(self, min_weight: float | None) -> GrowSettings:
        """Grow by squared error, which for probabilities is the Gini index.

        Blended targets hold little noise, so a feature pays no penalty for its many thresholds.
        """
        return _number_settings(SquaredError(), min_weight)._replace(mdl_penalty=False)

    def guided_stats(self, sums: Floats) -> Floats:
        weights, of_class_1, _ = sums.T
        return np.column_stack([weights - of_class_1, of_class_1]).clip(0)

    def fixed_pruning(self, tree: Tree) -> tuple[float, float] | None:
        """Prune a guided tree by a rule, since a choice by held-out rows makes it less stable.

        Such a tree hardly overfits, so its size is a matter of what is worth reading.
        """
        if tree.selection != BY_GUIDE:
            return None
        gain = tree.losses[0] - tree.losses[tree.is_leaf].sum()
        alpha = np.clip(self._GUIDED_SHARE * gain, *self._GUIDED_BITS)
        return float(alpha), self._GUIDED_SHRINKAGE

    def negligible_error(self, n_rows: int, root_stats: Callable[[], Floats]) -> float:
        return 0.0

    def scaled(self, targets: Floats) -> Floats:
        return targets

    def tree(self, nodes: Nodes) -> Tree:
        return Tree(self.schema, nodes, Outputs(nodes.stats, no_costs()), routing=ONE_PATH)

    def alphas(self, root_loss: float) -> Floats:
        """The penalties per leaf to try, in bits: two for each doubling, from half a bit."""
        doublings = 2.0 ** np.arange(-1, np.log2(max(root_loss, 8)) + 2)
        return np.outer(doublings, [1, 1.5]).ravel()

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        width = len(self.schema.classes)
        if width == 2:  # a blended target counts partly toward each class
            parts = weights * (1 - targets), weights * targets
            return _summed_at_nodes(tree, leaves, parts)
        counts = np.bincount(leaves * width + targets.astype(np.int64), weights, len(tree) * width)
        return tree.subtree_sums(counts.reshape(-1, width).astype(float))

    def held_out_losses(self, outputs: Floats, stats: Floats) -> Floats:
        """Compute the Brier score, log-loss and errors, for each node and set of predictions."""
        losses = np.zeros((len(stats), len(outputs), 3))
        expect(outputs.size)
        run(_class_losses, outputs, stats, self.class_weights, losses)
        return losses

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """Find the alpha with the least held-out loss in nats, plus a charge per leaf.

        Two classes go by log-loss, since the Brier score hardly sees a rare class's rate double.
        More go by the Brier score, scaled to nats, since a leaf that lacks one class of many would
        rule the log-loss. Straying from the usual alpha is charged too. The root wins unless a tree
        beats its Brier score clearly, or at all with splits that gain more than noise would.
        """
        brier, log_loss, _ = losses.T
        nats = brier * (log_loss.min() / (brier.min() or 1))
        costs = log_loss if len(self.class_weights) == 2 else nats
        costs = costs + self._NATS_PER_LEAF * n_leaves
        costs += self._NATS_PER_DOUBLING * np.abs(np.log2(alphas / self.usual_alpha))
        is_strong = n_leaves[np.searchsorted(alphas, self._BITS_BY_CHANCE)] > n_leaves[-1]
        lead = 1e-9 * nats[-1] if is_strong else min(self._CLEAR_NATS, nats[-1] / 10)
        costs[nats >= nats[-1] - lead] = np.inf
        return int(np.flatnonzero(costs <= costs.min() * (1 + 1e-9))[-1])

    def under_budget(self) -> "ClassObjective":
        return self

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        """The log-loss saved on a rival, per free probability: more classes let noise gain more."""
        return float(rival[1] - losses[1]) / max(1, len(self.class_weights) - 1)

    def scores(self, losses: Floats, weight: float) -> Floats:
        """The held-out accuracy at each alpha, and the skill: the share of the log-loss saved."""
        return np.column_stack([1 - losses[:, 2] / weight, _share_saved(losses[:, 1])])


def _summed_at_nodes(tree: Structure, leaves: Ints, terms: Sequence[Floats]) -> Floats:
    """Sum each term over the rows at each node, given the rows' leaves."""
    by_leaf = [np.bincount(leaves, term, len(tree)) for term in terms]
    return tree.subtree_sums(np.column_stack(by_leaf))


def _number_settings(criterion: SquaredError | Tweedie, min_weight: float | None) -> GrowSettings:
    return GrowSettings(
        BY_GAIN,
        min_weight or 5.0,  # the mean of fewer rows is mostly noise
        mdl_penalty=True,
        category_subsets=True,
        criterion=criterion,
    )


def _share_saved(losses: Floats) -> Floats:
    """The share of the last loss, which is the root's, that each of these losses saves."""
    return 1 - losses / losses[-1] if losses[-1] > 0 else np.zeros(len(losses))


@kernel
def _class_losses(outputs: Floats, stats: Floats, class_weights: Floats, losses: Floats) -> None:
    """Write the Brier score, log-loss and errors of each node and set of outputs to ``losses``.

    The first two apply the class weights. The errors do not.
    """
    for node in range(len(stats)):
        for index in range(len(outputs) if total(stats[node]) else 0):
            output = outputs[index, node]
            loss = losses[node, index]
            scale = squares = 0.0
            for label in range(len(output)):
                weighted = output[label] * class_weights[label]
                scale, squares = scale + weighted, squares + weighted * weighted
            for label in range(len(output)):
                weight = stats[node, label] * class_weights[label]
                if weight > 0:
                    share = output[label] * class_weights[label] / scale
                    loss[0] += weight * (1 - 2 * share + squares / (scale * scale))
                    loss[1] -= weight * math.log(max(share, _SMALLEST_PROBABILITY))
            loss[2] = total(stats[node]) - stats[node, majority(output)]


@dataclass(frozen=True)
class NumberObjective:
    """The objective for numbers: standardise the target, then prune and judge by deviance."""

    schema: Schema
    loss: Loss
    centre: float
    scale: float
    gain_tolerance: float = 0.01
    """To be smaller, a tree may give up this share of the best tree's gain over the mean."""

    selections: ClassVar[tuple[int, ...]] = (BY_GAIN,)
    usual_alpha: ClassVar[float] = 0.0
    guide_margin: ClassVar[float] = 1.0
    _VARIANCES_PER_LEAF: ClassVar[float] = 2 / 3
    """The charge for a leaf, in mean held-out deviances: a third of a nat, as for classes."""
    _ROWS_TO_TELL: ClassVar[float] = 10_000.0
    """More held-out rows than this tell smaller differences apart, so a tree may give up less, in
    proportion to their standard error."""

    @classmethod
    def of(cls, schema: Schema, loss: Loss, mean: float, deviation: float) -> "NumberObjective":
        """Standardise a target of this mean and deviation. Rates cannot be centred, only scaled."""
        if loss.takes_exposure:
            return cls(schema, loss, 0.0, mean or 1.0)
        return cls(schema, loss, mean, deviation or 1.0)

    @property
    def caps_amounts(self) -> bool:
        """Whether the loss is one for skewed amounts: gamma or Tweedie."""
        return self.loss.variance_power > 1

    @property
    def trusts_clear_splits(self) -> bool:
        """False under gamma and Tweedie loss, where a leaf around one huge amount seems to help."""
        return not self.caps_amounts

    @property
    def _criterion(self) -> SquaredError | Tweedie:
        return criterion_for(self.loss)

    def scaled(self, targets: Floats) -> Floats:
        scaled = targets - self.centre
        scaled /= self.scale
        return scaled

    def settings(self, selection: int, min_weight: float | None) -> GrowSettings:
        return _number_settings(self._criterion, min_weight)

    @property
    def guide_loss(self) -> Loss:
        return self.loss

    def guided_settings(self, min_weight: float | None) -> GrowSettings:
        return _number_settings(self._criterion, min_weight)

    def guided_stats(self, sums: Floats) -> Floats:
        return sums

    def fixed_pruning(self, tree: Tree) -> None:
        return None

    def negligible_error(self, n_rows: int, root_stats: Callable[[], Floats]) -> float:
        """The deviance below which a node of a large table stays a leaf, or 0 for a small table."""
        if n_rows <= _LARGE_TABLE:
            return 0.0
        share = _NEGLIGIBLE_ROWS * n_rows ** (1 / 3) / n_rows
        return share * float(self._criterion.deviance(root_stats()[None])[0])

    def tree(self, nodes: Nodes) -> Tree:
        weights, sums, _ = nodes.stats.T
        deviations = np.sqrt(self._criterion.deviance(nodes.stats) / weights)
        stats = np.column_stack([weights, sums / weights, deviations])
        outputs = Outputs(stats[:, 1:2].copy(), no_costs())
        nodes = nodes._replace(stats=stats)
        return RegressionTree(self.schema, nodes, outputs, routing=ONE_PATH, loss=self.loss)

    def in_original_units(
        self, tree: RegressionTree, outputs: Floats, row_weight: float
    ) -> RegressionTree:
        """Set the tree's predictions, and restore the user's target units and weights."""
        weights, means, deviations = tree.arrays.stats.T
        spread = self.scale ** (1 - self.loss.variance_power / 2)
        stats = np.column_stack(
            [rescaled(weights, row_weight), self.centre + self.scale * means, spread * deviations]
        )
        return replace(
            tree,
            arrays=tree.arrays._replace(stats=stats),
            outputs=Outputs(self.centre + self.scale * outputs, no_costs()),
            row_weight=row_weight,
        )

    def alphas(self, root_loss: float) -> Floats:
        """The penalties per leaf to try, in target variances, rising from about a millionth."""
        return 2.0 ** np.arange(-20, np.log2(max(root_loss, 1)) + 2, 0.5)

    def node_stats(self, tree: Structure, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
        """Sum the weights, the weighted targets and the loss's target term at each node."""
        terms = weights, weights * targets, weights * self.loss.target_term(targets)
        return _summed_at_nodes(tree, leaves, terms)

    def held_out_losses(self, outputs: Floats, stats: Floats) -> Floats:
        """Compute the held-out deviance at each node, repeated to serve as all three losses."""
        weights, targets, target_terms = stats.T
        deviance = self.loss.summed_deviance(weights, targets, target_terms, outputs[:, :, 0])
        return deviance.T[:, :, None].repeat(3, axis=2)

    def choose(self, losses: Floats, alphas: Floats, n_leaves: Floats, weight: float) -> int:
        """Find the largest alpha whose deviance, plus a charge per leaf, is near the best.

        It may give up at most a quarter of the best deviance, so that a nearly exact fit stays so.
        """
        deviance = losses[:, 0]
        best = deviance.min()
        allowed = min(self.gain_tolerance * (deviance[-1] - best), 0.25 * best)
        allowed *= min(1, math.sqrt(self._ROWS_TO_TELL / weight))
        allowed += 1e-9 * deviance[-1]
        costs = deviance + self._VARIANCES_PER_LEAF * max(best, 0) / weight * n_leaves
        return int(np.flatnonzero(costs <= costs.min() + max(allowed, 0))[-1])

    def under_budget(self) -> "NumberObjective":
        """Give up nothing more to be smaller."""
        return replace(self, gain_tolerance=0.0)

    def nats_saved(self, losses: Floats, rival: Floats, weight: float) -> float:
        return float(weight / 2 * (1 - losses[0] / rival[0])) if rival[0] else 0.0

    def scores(self, losses: Floats, weight: float) -> Floats:
        """R², or under other losses the share of the deviance that the tree accounts for."""
        return _share_saved(losses[:, 0])[:, None]
