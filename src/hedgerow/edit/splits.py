"""The split that an edit asks for, and a tree with that split in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Encoder, Hints
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.edit.rows import EditRows
from hedgerow.errors import HedgerowError, quietly, quote, quote_some
from hedgerow.schema import UNSEEN, Schema
from hedgerow.tree import Tree
from hedgerow.tree.arrays import LEAF, Nodes, blank, compact, graft, link
from hedgerow.tree.evidence import Evidence
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.tuning.one_path import sized_locally
from hedgerow.tree.tuning.recode import category_weights, recoding_for


def feature_named(schema: Schema, column: Any) -> int:
    names = [each.name for each in schema.columns]
    name = names[column_positions(names, [column])[0]]
    if name not in schema.feature_index:
        raise HedgerowError(
            f"Training left out the column {quote(name)}, so it cannot be split on."
        )
    return schema.feature_index[name]


def split_for(tree: Tree, index: int, feature: int, at: Any, rows: EditRows) -> Nodes:
    """A tree of one split on the rows that reach a node: at ``at``, or else the best."""
    samples, (starts, stops) = rows.evidence.samples, tree.depth_first_ranges
    positions = starts[tree.leaves_of(samples.values)]
    here = samples.weighted(
        samples.weights * ((positions >= starts[index]) & (positions < stops[index]))
    )
    if at is None:
        return _best(tree.schema, feature, here, rows)
    stump = _given(tree.schema, feature, at, rows.learner.hints)
    if feature in dict(tree.monotone) and (np.diff(stump.members["branch"]) < 0).any():
        raise HedgerowError(
            "A constrained column must be split by its order: list its lower categories."
        )

    def loss(branch: int) -> tuple[float, float]:
        """With missing values on this branch: the training loss, and less that branch's weight."""
        nodes = stump.nodes.copy()
        nodes["missing_branch"][0] = branch
        trial = rows.objective.tree(
            Nodes(
                nodes,
                stump.members,
                np.ones_like(tree.arrays.stats, shape=(3, tree.arrays.stats.shape[1])),
            )
        )
        leaves, targets = trial.leaves_of(here.values), rows.objective.scaled(here.labels)
        if len(np.unique(leaves)) < 2:
            return np.inf, 0.0
        counted = rows.objective.tree(
            trial.arrays._replace(
                stats=rows.objective.node_stats(trial, leaves, targets, here.weights)
            )
        )
        return round(float(counted.losses[1:].sum()), 6), -float(counted.weights[1 + branch])

    if len(stump.members):
        known = here.values[feature] >= 0
        sides = stump.members["branch"][here.values[feature, known].astype(np.int64)]
        stump.nodes["other_branch"][0] = np.bincount(sides, here.weights[known], 2).argmax()
    stump.nodes["missing_branch"][0] = min((0, 1), key=loss)
    return stump


def given_codes(schema: Schema, feature: int, at: Any, hints: Hints) -> Floats:
    """The codes of a threshold, or of a list of categories."""
    column, cells = (
        schema.features[feature],
        list(at) if isinstance(at, list | tuple | set) else [at],
    )
    alone = replace(schema, columns=(column,), named=True)
    with quietly():
        codes: Floats = Encoder(alone).encode(
            {column.name: cells}, replace(hints, strict=False), 1
        )[0]
    if column.categories and UNSEEN in codes:
        raise HedgerowError(
            f"{quote(cells[int(np.argmax(codes == UNSEEN))])} is not a category of "
            f"{quote(column.name)}, which has {quote_some(column.categories, 20)}."
        )
    if np.isnan(codes).any() or not (len(codes) == 1 or (column.categories and len(codes))):
        wanted = "a list of its categories" if column.categories else "one threshold"
        raise HedgerowError(f"To split {quote(column.name)}, at must be {wanted}, not {quote(at)}.")
    return codes


def _given(schema: Schema, feature: int, at: Any, hints: Hints) -> Nodes:
    column, codes = schema.features[feature], given_codes(schema, feature, at, hints)
    nodes, members, stats = blank(3, len(column.categories), 0)
    nodes["column"], nodes["n_children"][0], nodes["n_members"][0] = (
        (feature, LEAF, LEAF),
        2,
        len(members),
    )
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


def _best(schema: Schema, feature: int, here: Samples, rows: EditRows) -> Nodes:
    column, codes = schema.features[feature], here.values[feature, None].copy()
    if column.categories:
        codes[codes == UNSEEN] = np.nan
    alone = replace(schema, columns=(replace(column, gaps=int(np.isnan(codes).sum())),))
    samples = here._replace(values=codes, n_categories=alone.n_categories)
    recoding = recoding_for(alone, category_weights(codes, here.weights, alone.n_categories))
    learner, evidence = replace(rows.learner, max_depth=1, max_leaves=None), rows.evidence
    objective = replace(rows.objective, schema=alone)
    total = float(evidence.samples.weights.sum())
    plan = learner.plan(objective, recoding, total, evidence.row_weight, evidence.mean_weight)
    plan = replace(plan, min_weight=plan.min_weight or max(1.0, float(here.weights.sum()) / 50))
    stump = (
        sized_locally(plan, Evidence(samples), ThreadPool()).tree.arrays
        if len(here.labels)
        else None
    )
    if stump is None or len(stump.nodes) == 1:
        raise HedgerowError(f"No split on {quote(column.name)} parts the rows of that node.")
    nodes = stump.nodes.copy()
    nodes["column"][0] = feature
    return stump._replace(nodes=nodes)


def with_split(tree: Tree, index: int, stump: Nodes) -> tuple[Tree, int]:
    """The tree with a node's split replaced, and that node's index. Its figures are stale.

    What lies below the node stays if the split is on the same feature as before.
    """
    width, old = tree.arrays.stats.shape[1], tree.arrays.nodes[index]
    # Until the tree is recounted, the statistics carry each node's source in the old tree.
    sources = np.repeat(np.arange(len(tree), dtype=float)[:, None], width, axis=1)
    shoot = stump._replace(stats=np.full((3, width), float(index)))
    grafted = graft(tree.arrays._replace(stats=sources), [(np.array([index]), shoot)])
    if old["column"] == stump.nodes["column"][0]:
        grafted.nodes["first_child"][index] = old["first_child"]
    arrays = compact(grafted)
    origins = arrays.stats[:, 0].astype(np.int64)
    arrays = arrays._replace(stats=tree.arrays.stats[origins])
    return tree.rearranged(arrays, origins), int(np.argmax(origins == index))
