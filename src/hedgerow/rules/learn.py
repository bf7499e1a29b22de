"""Learning a list of rules that chooses its own length.

::

    grow and size the default tree, and keep the trees of its inner folds
    for each fold:  build lists from its tree at falling penalties, and score the fold's rows
    build the list of all the rows down to the best penalty, and smooth its probabilities

A large table's trees are cut back, to bound the search. If that leaves many rows for each leaf, the
list can hardly overfit. It then takes the usual penalty, and one tree supplies its candidates.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.core.folds import N_FOLDS
from hedgerow.core.learner import ClassLearner, check_min_leaf, check_whole
from hedgerow.core.samples import Samples, samples_of
from hedgerow.core.weights import rescaled
from hedgerow.repeats.effective import EffectiveRows, effective_rows_of, leaf_weight
from hedgerow.rules.candidates import Candidates
from hedgerow.rules.draft import MOST_RULES, NO_CLASS, RuleLimits
from hedgerow.rules.model import Premise, RuleList, smoothed
from hedgerow.rules.search import drafts
from hedgerow.schema import Schema
from hedgerow.tree import Tree
from hedgerow.tree.learners import ClassTreeLearner
from hedgerow.tree.prune.cost_complexity import collapsed_at, sums_by_alpha
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.one_path import sized_locally
from hedgerow.tree.tuning.plan import Plan
from hedgerow.tree.tuning.recode import recoding_of

_PENALTIES = np.array([np.inf, 64, 32, 16, 12, 8, 6, 4, 3, 2])
"""The bits that a rule must save, in the order tried. The first leaves only the default."""
_SMOOTHINGS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
"""The numbers of rows, shared out like the whole table's, to try adding to each rule's counts."""
_USUAL_PENALTY = 3.0
_USUAL_SMOOTHING = 8.0
_UNTUNED_PENALTIES = np.array([32.0, 8.0, _USUAL_PENALTY])
"""The longer steps by which a list that is not cross-validated reaches the usual penalty."""
_NATS_PER_DOUBLING = 4.0
"""The charge for each doubling away from the usual penalty, as a few held-out rows are noisy."""
_NATS_PER_RULE = 2.2
"""The charge for each rule, so that the shorter list wins when the gain is slight."""
_USUAL_MIN_WEIGHT = 3.0
"""The least rows that a rule decides by default, so that no rule is about one or two rows."""
_TREES_IN_POOL = 3
"""How many trees supply the final list's candidates. More add variety, but take longer."""
_LARGE_TABLE = 20_000
_FEWEST_LEAVES = 300
"""The search costs rows times paths times rules, so it takes fewer leaves from a larger table."""
_ALPHAS_TO_CUT_AT = 400
_PLENTY_PER_LEAF = 150
"""With fewer rows for each leaf of a cut tree, lists at the usual penalty grew too long."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RuleLearner(ClassLearner):
    """The settings and fit of a rule list. Class weights and costs move only its predictions."""

    name: ClassVar[str] = "RuleClassifier"
    model_kind: ClassVar[str] = "rules"

    max_rules: int | None = None
    min_leaf: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_rules", self.max_rules, 0)
        check_min_leaf(self.min_leaf)

    def _learn(self, training: Training, may_have_copies: bool) -> RuleList:
        schema = training.schema
        totals = training.totals
        effective = effective_rows_of(samples_of(training), training.sampling, may_have_copies)
        samples = effective.samples
        unit = effective.mean_weight / effective.row_weight
        min_weight = leaf_weight(self.min_leaf, float(samples.weights.sum()), unit)
        limits = RuleLimits(
            MOST_RULES if self.max_rules is None else min(int(self.max_rules), MOST_RULES),
            min_weight or _USUAL_MIN_WEIGHT,
            self._default_class(schema, totals),
        )
        tree_learner = ClassTreeLearner(class_weight=self.class_weight)
        objective = tree_learner.objective(schema, totals)
        plan = Plan(objective, recoding_of(schema, samples), None, None, min_weight)
        with ThreadPool(self.n_jobs, N_FOLDS * samples.values.size) as threads:
            premises, counts, smoothing = _learned_list(plan, effective, limits, threads)
        weighting = self.weighting(schema.classes, totals)
        return RuleList(
            schema,
            (*premises, ()),
            rescaled(counts, effective.row_weight),
            weighting.outputs(smoothed(counts, smoothing)),
        )

    def _default_class(self, schema: Schema, totals: Floats) -> int:
        """Choose the class that ``max_rules`` leaves to the default: the negative or commonest."""
        if self.max_rules is None:
            return NO_CLASS
        if len(totals) == 2:
            return 1 - self.positive_code(schema.classes, totals)
        return int(totals.argmax())


def _learned_list(
    plan: Plan, effective: EffectiveRows, limits: RuleLimits, threads: ThreadPool
) -> tuple[list[Premise], Floats, float]:
    """Give the rules' premises, the counts of each rule and of the default, and their smoothing."""
    samples = effective.samples
    trees = _trees(plan, effective, threads)
    order = _order_by_leaf(samples, trees[0])
    n_leaves = _most_leaves(len(samples.labels))
    is_tuned = min(trees[0].n_leaves, samples.weights.sum() / _PLENTY_PER_LEAF) < 2 * n_leaves
    if is_tuned:
        trees = [_cut_back(tree, n_leaves) for tree in trees]
    else:
        trees = [_cut_back(trees[0], 2 * n_leaves)]
    candidates = Candidates(trees, samples.values, order, threads)
    rows = samples._replace(values=samples.values[:0]).take(order)  # the bits stand for the values
    penalties, smoothing = _UNTUNED_PENALTIES, _USUAL_SMOOTHING
    if is_tuned:
        weights = [held[order] for held in effective.held_out_weights()]
        folds = list(zip(trees[1:], weights, strict=True))
        losses = _held_out_losses(candidates, folds, rows, plan.objective, limits, threads)
        penalties, smoothing = _choose(losses)
    pool = candidates.pool(trees[:_TREES_IN_POOL], rows, threads)
    *_, draft = drafts(pool, candidates.bits, rows, limits, penalties)
    return candidates.premises(draft.rules), draft.counted(rows.weights), smoothing


def _trees(plan: Plan, effective: EffectiveRows, threads: ThreadPool) -> list[Tree]:
    """Grow the self-sizing tree and one tree per inner fold, all pruned at the same penalty."""
    sized = sized_locally(plan, effective, threads)
    grown = [fold_tree.tree for fold_tree in sized.fold_trees]
    return [sized.tree, *(tree.pruned(collapsed_at(tree, sized.alpha)) for tree in grown)]


def _most_leaves(n_rows: int) -> int:
    """The most leaves of each tree that supplies candidates. A lone tree may have twice as many."""
    return min(MOST_RULES, max(_FEWEST_LEAVES, MOST_RULES * _LARGE_TABLE // n_rows))


def _cut_back(tree: Tree, n_leaves: int) -> Tree:
    """Prune a tree by a rising penalty per leaf, until it has at most ``n_leaves``."""
    if tree.n_leaves <= n_leaves:
        return tree
    alphas = np.geomspace(0.1, 1 + tree.losses[0], _ALPHAS_TO_CUT_AT)
    sizes = sums_by_alpha(tree, alphas, np.ones((len(tree), 1)))[:, 0]
    return tree.pruned(collapsed_at(tree, alphas[np.argmax(sizes <= n_leaves)]))


def _order_by_leaf(samples: Samples, tree: Tree) -> Ints:
    """Order the rows by class and then by leaf, so that premises meet long runs of like rows."""
    leaves = tree.leaf_numbers[tree.leaves_of(samples.values)]
    return np.lexsort((leaves.astype(np.uint16), samples.labels.astype(np.uint16)))


def _held_out_losses(
    candidates: Candidates,
    folds: list[tuple[Tree, Floats]],
    samples: Samples,
    objective: Objective,
    limits: RuleLimits,
    threads: ThreadPool,
) -> Floats:
    """Cross-validate the list: give its log-loss and length for each penalty and smoothing.

    Each fold is a tree, and the weight of each row that the tree did not see.
    """
    shape = len(_PENALTIES), len(_SMOOTHINGS), 2

    def losses_of(fold: tuple[Tree, Floats]) -> Floats:
        tree, held = fold
        rows = samples._replace(weights=samples.weights - held)
        pool = candidates.pool([tree], rows, ThreadPool())
        lists = drafts(pool, candidates.bits, rows, limits, _PENALTIES)
        losses = np.empty(shape)
        for loss, draft in zip(losses, lists, strict=True):
            threads.check()
            counts = draft.counted(rows.weights)
            held_counts = draft.counted(held)
            predicted = np.array([smoothed(counts, each) for each in _SMOOTHINGS])
            loss[:, 0] = objective.held_out_losses(predicted, held_counts)[:, :, 1].sum(axis=0)
            loss[:, 1] = len(counts) * held.sum() / samples.weights.sum()
        advance(1)
        return losses

    with task("Choosing the number of rules", len(folds)) as advance:
        return sum(threads.map(losses_of, folds), np.zeros(shape))


def _choose(losses: Floats) -> tuple[Floats, float]:
    """Choose the penalties down to the best, and its smoothing, from the held-out losses.

    The default rule stands alone if no list pays for its rules.
    """
    log_loss, n_rules = losses.min(axis=1).T
    costs = log_loss + _NATS_PER_RULE * n_rules
    if losses.any():
        costs[costs >= costs[0] * (1 - 1e-9)] = np.inf
    costs += _NATS_PER_DOUBLING * np.abs(np.log2(_PENALTIES / _USUAL_PENALTY))
    best = int(costs.round(6).argmin())
    return _PENALTIES[: best + 1], _SMOOTHINGS[losses[best, :, 0].round(6).argmin()]
