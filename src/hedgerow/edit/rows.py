"""The rows that an edit is given, and a tree's counts and predictions worked out from them."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hedgerow._runtime.jit import Flags
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata
from hedgerow.core.samples import samples_of
from hedgerow.edit.table import EditTable, read_edit_table
from hedgerow.errors import HedgerowError
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.tree import Tree
from hedgerow.tree.grow.settings import BY_GUIDE
from hedgerow.tree.learners import SelfSizingLearner
from hedgerow.tree.regression import RegressionTree
from hedgerow.tree.tuning.fold_trees import FoldTree
from hedgerow.tree.tuning.guide import blended_targets
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.sizing import USUAL_SHRINKAGE, Sized


@dataclass(frozen=True)
class EditRows:
    learner: SelfSizingLearner
    table: EditTable
    effective: EffectiveRows
    objective: Objective

    def recounted(self, tree: Tree, is_new: bool = False) -> Tree:
        """Copy a tree with its counts and predictions taken from these rows, before constraints.

        ``is_new`` says that one of the splits has just been made, so the leaves have new numbers.
        """
        samples = self.effective.samples
        objective = self.objective
        targets = objective.scaled(samples.labels)
        leaves = tree.leaves_of(samples.values)
        is_empty = tree.subtree_sums(np.bincount(leaves, minlength=len(tree))) == 0
        if is_empty.any():
            raise HedgerowError(_empty_branches(tree, is_empty, is_new))
        stats = objective.node_stats(tree, leaves, targets, samples.weights)
        counted = objective.tree(tree.arrays._replace(stats=stats))
        fold_tree = FoldTree(
            counted, samples.values, targets, samples.weights, self.effective.sampling
        )
        sized = Sized(counted, tree.shrinkage or USUAL_SHRINKAGE, [fold_tree])
        if tree.selection == BY_GUIDE:
            blend = blended_targets(objective, self.effective, samples._replace(labels=targets))
            stats = objective.node_stats(tree, leaves, blend, samples.weights)
            sized = sized._replace(blended=objective.tree(tree.arrays._replace(stats=stats)))
        new = self.learner.with_predictions(sized, objective, self.effective.row_weight)
        new = replace(new, selection=tree.selection, monotone=tree.monotone, edits=tree.edits)
        if self.table.are_training_rows and not tree.schema.classes:
            # Errors on the training rows are too small for intervals, so the held-out ones stay.
            return replace(cast(RegressionTree, new), bands=cast(RegressionTree, tree).bands)
        return new.with_cutoff(tree.cutoff)


def _empty_branches(tree: Tree, is_empty: Flags, is_new: bool) -> str:
    highest = np.flatnonzero(is_empty & ~is_empty[tree.parents])
    conditions = [str(tree.node(int(index)).condition) for index in highest]
    message = f"That leaves a branch empty: no row reaches {' or '.join(conditions)}."
    if is_new:
        return message
    numbers = ", ".join(map(str, np.sort(tree.leaf_numbers[is_empty & tree.is_leaf])))
    return (
        f"{message} Those are the leaves numbered {numbers}. "
        "Merge them, the last first, or give more rows."
    )


def read_rows(
    fitted: Fitted, learner: SelfSizingLearner, X: Any, y: Any, given: Metadata
) -> EditRows:
    table = read_edit_table(fitted, X, y, given)
    effective = learner.effective(samples_of(table.labelled), table.labelled.sampling, True)
    return EditRows(learner, table, effective, learner.objective_for(fitted.schema, effective))
