"""The split that an edit asks for, and a tree with that split in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Hints
from hedgerow.codebook.encode import encode_cells
from hedgerow.core.samples import Samples
from hedgerow.edit.rows import EditRows
from hedgerow.errors import HedgerowError, quote, quote_some
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.schema import UNSEEN, Schema
from hedgerow.tree import Tree
from hedgerow.tree.arrays import LEAF, Nodes, blank, compact, graft, link
from hedgerow.tree.tuning.one_path import sized_locally
from hedgerow.tree.tuning.recode import category_weights, recoding_for


def split_for(tree: Tree, index: int, feature: int, at: Any, rows: EditRows) -> Nodes:
    """Make the one-split tree for the node at ``index``: at ``at``, or else at the best place."""
    samples = rows.effective.samples
    starts, stops = tree.depth_first_ranges
    positions = starts[tree.leaves_of(samples.values)]
    here = samples.weighted(
        samples.weights * ((positions >= starts[index]) & (positions < stops[index]))
    )
    if at is None:
        return _best_stump(tree.schema, feature, here, rows)
    stump = _given_stump(tree.schema, feature, at, rows.learner.hints)
    if feature in dict(tree.monotone) and (np.diff(stump.members["branch"]) < 0).any():
        raise HedgerowError(
            "A constrained column must be split by its order: list its lower categories."
        )

    def loss(branch: int) -> tuple[float, float]:
        """Rank sending missing values down a branch: by training loss, then the heavier first."""
        nodes = stump.nodes.copy()
        nodes["missing_branch"][0] = branch
        no_stats = np.ones_like(tree.arrays.stats, shape=(3, tree.arrays.stats.shape[1]))
        candidate = rows.objective.tree(Nodes(nodes, stump.members, no_stats))
        leaves = candidate.leaves_of(here.values)
        if len(np.unique(leaves)) < 2:
            return np.inf, 0.0
        targets = rows.objective.scaled(here.labels)
        stats = rows.objective.node_stats(candidate, leaves, targets, here.weights)
        counted = rows.objective.tree(candidate.arrays._replace(stats=stats))
        return round(float(counted.losses[1:].sum()), 6), -float(counted.weights[1 + branch])

    if len(stump.members):
        known = here.values[feature] >= 0
        sides = stump.members["branch"][here.values[feature, known].astype(np.int64)]
        stump.nodes["other_branch"][0] = np.bincount(sides, here.weights[known], 2).argmax()
    stump.nodes["missing_branch"][0] = min((0, 1), key=loss)
    return stump


def given_codes(schema: Schema, feature: int, at: Any, hints: Hints) -> Floats:
    """Encode the threshold, or the list of categories, at which a user asks to split a feature."""
    column = schema.features[feature]
    cells = list(at) if isinstance(at, list | tuple | set) else [at]
    codes = encode_cells(schema, column, cells, hints)
    if column.categories and UNSEEN in codes:
        raise HedgerowError(
            f"{quote(cells[int(np.argmax(codes == UNSEEN))])} is not a category of "
            f"{quote(column.name)}, which has {quote_some(column.categories, 20)}."
        )
    if np.isnan(codes).any() or not (len(codes) == 1 or (column.categories and len(codes))):
        wanted = "a list of its categories" if column.categories else "one threshold"
        raise HedgerowError(f"To split {quote(column.name)}, at must be {wanted}, not {quote(at)}.")
    return codes


def _given_stump(schema: Schema, feature: int, at: Any, hints: Hints) -> Nodes:
    column = schema.features[feature]
    codes = given_codes(schema, feature, at, hints)
    nodes, members, stats = blank(3, len(column.categories), 0)
    nodes["column"] = (feature, LEAF, LEAF)
    nodes["n_children"][0] = 2
    nodes["n_members"][0] = len(members)
    members["category"] = np.arange(len(members))
    if not column.categories:
        nodes["threshold"][0] = codes[0]
    elif column.ordered and not isinstance(at, list | tuple | set):
        members["branch"] = members["category"] > codes[0]
    else:
        listed = np.isin(members["category"], codes)
        members["branch"] = listed != listed[0]
    link(nodes)
    return Nodes(nodes, members, stats)


def _best_stump(schema: Schema, feature: int, here: Samples, rows: EditRows) -> Nodes:
    column = schema.features[feature]
    codes = here.values[feature, None].copy()
    if column.categories:
        codes[codes == UNSEEN] = np.nan
    alone = replace(schema, columns=(replace(column, gaps=int(np.isnan(codes).sum())),))
    samples = here._replace(values=codes, n_categories=alone.n_categories)
    recoding = recoding_for(alone, category_weights(codes, here.weights, alone.n_categories))
    learner = replace(rows.learner, max_depth=1, max_leaves=None)
    effective = rows.effective
    objective = replace(rows.objective, schema=alone)
    total = float(effective.samples.weights.sum())
    plan = learner.plan(objective, recoding, total, effective.row_weight, effective.mean_weight)
    # By default each side gets a fiftieth of the rows, so that the split cuts off no mere sliver.
    plan = replace(plan, min_weight=plan.min_weight or max(1.0, float(here.weights.sum()) / 50))
    stump = None
    if len(here.labels):
        stump = sized_locally(plan, EffectiveRows(samples), ThreadPool()).tree.arrays
    if stump is None or len(stump.nodes) == 1:
        raise HedgerowError(f"No split on {quote(column.name)} parts the rows of that node.")
    nodes = stump.nodes.copy()
    nodes["column"][0] = feature
    return stump._replace(nodes=nodes)


def with_split(tree: Tree, index: int, stump: Nodes) -> tuple[Tree, int]:
    """Put a stump's split at a node, and give the new tree and the node's new index.

    The subtrees stay if the split is on the same feature as before. The counts are out of date.
    """
    width = tree.arrays.stats.shape[1]
    old = tree.arrays.nodes[index]
    # Until the tree is recounted, the statistics carry each node's source in the old tree.
    sources = np.repeat(np.arange(len(tree), dtype=float)[:, None], width, axis=1)
    subtree = stump._replace(stats=np.full((3, width), float(index)))
    grafted = graft(tree.arrays._replace(stats=sources), [(np.array([index]), subtree)])
    if old["column"] == stump.nodes["column"][0]:
        grafted.nodes["first_child"][index] = old["first_child"]
    arrays = compact(grafted)
    origins = arrays.stats[:, 0].astype(np.int64)
    arrays = arrays._replace(stats=tree.arrays.stats[origins])
    return tree.rearranged(arrays, origins), int(np.argmax(origins == index))
